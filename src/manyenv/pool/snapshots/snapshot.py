"""`manyenv.Snapshot`."""

import dataclasses
import os
from typing import Any

import numpy as np

from manyenv.pool.snapshots import file
from manyenv.pool.snapshots.contents import Contents
from manyenv.state.columns import select


class Snapshot:
    """Everything that decides the future of some rows. Get one from `Pool.snapshot`.

    It never changes, so it can be restored any number of times. `len(snapshot)` counts its rows,
    and `snapshot[rows]` selects some: by an integer, a slice, a list of integers or a mask.
    """

    def __init__(self, contents: Contents) -> None:
        self._contents = contents

    def __len__(self) -> int:
        return self._contents.count

    def __getitem__(self, rows: Any) -> "Snapshot":
        contents, places = self._contents, _read_places(rows, len(self))
        whole = contents.whole and len(places) == len(self) == len(np.unique(places))
        return Snapshot(
            dataclasses.replace(
                contents,
                count=len(places),
                columns={name: select(c, places) for name, c in contents.columns.items()},
                whole=whole,
                pool_wide=contents.pool_wide if whole else {},
            )
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file. If this fails or the process dies, a file already at `path` is intact."""
        file.write(self._contents, path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], allow_pickle: bool = False) -> "Snapshot":
        """Read a file. Raises `ValueError` if it is cut, altered or from a newer manyenv.

        Args:
            path: What `save` wrote.
            allow_pickle: Accept a file that holds pickled objects. Restoring those can run any
                code, so allow it only for files that you trust.
        """
        return cls(file.read(path, allow_pickle))

    def __repr__(self) -> str:
        identity = self._contents.identity
        return f"Snapshot({identity['env']}, {identity['kind']}, rows={len(self)})"


def contents_of(snapshot: Snapshot) -> Contents:
    return snapshot._contents  # noqa: SLF001


def _read_places(rows: Any, count: int) -> np.ndarray:
    if isinstance(rows, slice):
        places = np.arange(*rows.indices(count))
    else:
        places = np.atleast_1d(np.asarray(rows))
        if places.dtype == np.bool_ and places.shape == (count,) and np.ndim(rows):
            (places,) = places.nonzero()
        elif places.ndim != 1 or (places.size and places.dtype.kind not in "iu"):
            raise TypeError(
                f"select rows by an integer, a slice, a list of integers or {count} booleans; "
                f"got {rows!r:.80}"
            )
    if not len(places):
        raise ValueError("a snapshot needs at least one row, and this selects none")
    if len(outside := places[(places < -count) | (places >= count)]):
        raise IndexError(f"the snapshot has {count} rows, so there is no row {outside[0]}")
    return places.astype(np.int64) % count
