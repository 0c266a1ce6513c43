"""A pool's batched infos as the one dict for each row that SB3 wants."""

from typing import Any

import numpy as np

from manyenv.core.batching import Info
from manyenv.core.infos import is_mask
from manyenv.core.values import on_host


def unbatch(batch: Info, rows: np.ndarray) -> list[Info]:
    """A new dict for each of `rows`. It goes by column, as a row at a time is far slower."""
    infos: list[Info] = [{} for _ in range(len(rows))]
    for key, column in batch.items():
        if is_mask(batch, key):
            continue
        holders, chosen = infos, rows
        if (mask := batch.get(f"_{key}")) is not None:
            (places,) = on_host(mask)[rows].nonzero()
            if len(places) < len(rows):
                holders, chosen = [infos[place] for place in places.tolist()], rows[places]
        for info, value in zip(holders, _entries(column, chosen), strict=True):
            info[key] = value
    return infos


def _entries(column: Any, rows: np.ndarray) -> list[Any]:
    if isinstance(column, dict):
        return unbatch(column, rows)
    entries = on_host(column)[rows]
    return entries.tolist() if entries.ndim == 1 else list(entries)
