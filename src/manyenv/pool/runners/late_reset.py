"""A same-step reset that a runner carries out itself, in a second request."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from manyenv.core.buffers import Buffers
from manyenv.core.device import NumpyOps
from manyenv.core.infos import restrict
from manyenv.core.shard import InfoBlock, StepExtras


class LateReset:
    """Makes STEP and then a reset leave what STEP_THEN_RESET would have left.

    Call `hold` between the two requests, and `put_back` after the second. With `everyone`, the
    second request is for every row, and tells the others to rest.
    """

    def __init__(self, buffers: Buffers, ops: NumpyOps, restarted: np.ndarray | None) -> None:
        self._ops, self._count = ops, len(buffers.commands)
        outcomes = [*buffers.outcomes.values(), *(() if restarted is None else (restarted,))]
        self._outcomes = [(buffer, ops.xp.empty_like(buffer)) for buffer in outcomes]
        # The finals mean nothing after a plain reset, so a shard may write over them.
        self._shown = [
            (buffer, ops.xp.empty_like(buffer), buffers.finals[name])
            for name, buffer in buffers.current.items()
        ]

    def hold(self, rows: np.ndarray, extras: Iterable[StepExtras], everyone: bool = False) -> None:
        """Put the results of `rows` aside, and make their infos final."""
        put, choice = self._ops.put, self._choose(rows)
        for buffer, held in self._outcomes:
            if everyone:
                held[...] = buffer
            else:
                put(held, buffer, choice)
        for buffer, held, _ in self._shown:
            put(held, buffer, choice)
        for extra in extras:
            self._make_final(extra, rows)

    def put_back(self, rows: np.ndarray, everyone: bool = False) -> None:
        put, choice = self._ops.put, self._choose(rows)
        for buffer, held in self._outcomes:
            if everyone:
                buffer[...] = held
            else:
                put(buffer, held, choice)
        for _, held, final in self._shown:
            put(final, held, choice)

    def _choose(self, rows: np.ndarray) -> Any:
        ops = self._ops
        return rows if ops.xp is np else ops.choose(ops.send(self._mask(rows)))

    def _mask(self, rows: np.ndarray) -> np.ndarray:
        mask = np.zeros(self._count, np.bool_)
        mask[rows] = True
        return mask

    def _make_final(self, extra: StepExtras, rows: np.ndarray) -> None:
        if isinstance(extra.infos, dict):
            for row in extra.infos.keys() & rows.tolist():
                extra.final_infos[row] = extra.infos.pop(row)
            return
        blocks, extra.infos, extra.final_infos = extra.infos, [], list(extra.final_infos)
        ended = self._mask(rows)
        for block in blocks:
            moved = self._ops.send(ended[block.rows])
            for into, mask in (extra.final_infos, moved), (extra.infos, ~moved):
                into.append(InfoBlock(block.rows, restrict(block.values, mask, self._ops)))
