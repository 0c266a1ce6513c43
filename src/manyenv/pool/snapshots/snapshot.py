"""`manyenv.Snapshot`."""

import dataclasses
import os
from collections.abc import Iterable
from typing import Any

import numpy as np

from manyenv.pool.snapshots import file
from manyenv.pool.snapshots.contents import Contents, concatenate
from manyenv.pool.snapshots.packed import Format, PackedRow
from manyenv.state.columns import select


class Snapshot:
    """Everything that decides the future of some rows. Get one from `Pool.snapshot`.

    It never changes, so it can be restored any number of times. `len(snapshot)` counts its rows,
    and `snapshot[rows]` selects some: by an integer, a slice, a list of integers or a mask.
    """

    __slots__ = ("__weakref__", "_contents", "_format", "_rows", "_whole")
    _contents: Contents | None
    # Compiled rows are packed at first, and get their `Contents` only when those are needed.
    _format: Format | None
    _rows: list[PackedRow]
    _whole: bool

    def __init__(self, contents: Contents) -> None:
        self._contents, self._format = contents, None

    def __len__(self) -> int:
        return len(self._rows) if self._format else contents_of(self).count

    def __getitem__(self, rows: Any) -> "Snapshot":
        if self._format and type(rows) is int and 0 <= rows < len(self._rows):
            return packed(self._format, [self._rows[rows]], self._whole and len(self._rows) == 1)
        places = _read_places(rows, len(self))
        keeps_all = len(places) == len(self) == len(np.unique(places))
        if self._format:
            chosen = list(map(self._rows.__getitem__, places.tolist()))
            return packed(self._format, chosen, self._whole and keeps_all)
        contents = contents_of(self)
        whole = contents.whole and keeps_all
        return Snapshot(
            dataclasses.replace(
                contents,
                count=len(places),
                columns={name: select(c, places) for name, c in contents.columns.items()},
                whole=whole,
                pool_wide=contents.pool_wide if whole else {},
            )
        )

    @classmethod
    def concatenate(cls, snapshots: Iterable["Snapshot"]) -> "Snapshot":
        """One snapshot of all their rows, in order. They must be of the same env and settings.

        What belongs to a whole pool, such as a normaliser's statistics, is left out.
        """
        snapshots = list(snapshots)
        try:
            format, rows = snapshots[0]._format, []  # noqa: SLF001
            for each in snapshots:
                if each._format is not format:  # noqa: SLF001
                    break
                rows += each._rows  # noqa: SLF001
            else:
                return packed(format, rows, False)  # type: ignore[arg-type]
        except (AttributeError, IndexError):
            pass  # They are not packed, or are no snapshots.
        if not snapshots or not all(isinstance(each, Snapshot) for each in snapshots):
            raise TypeError(f"concatenate() takes a list of snapshots, got {snapshots!r:.80}")
        return cls(concatenate(list(map(contents_of, snapshots))))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write a file. If this fails or the process dies, a file already at `path` is intact."""
        file.write(contents_of(self), path)

    @classmethod
    def load(cls, path: str | os.PathLike[str], allow_pickle: bool = False) -> "Snapshot":
        """Read a file. Raises `ValueError` if it is cut, altered or from a newer manyenv.

        Args:
            path: What `save` wrote.
            allow_pickle: Accept a file that holds pickled objects. Restoring those can run any
                code, so allow it only for files that you trust.
        """
        return cls(file.read(path, allow_pickle))

    def __getstate__(self) -> dict[str, Any]:
        return {"_contents": contents_of(self)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._contents, self._format = state["_contents"], None

    def __repr__(self) -> str:
        identity = (self._format or contents_of(self)).identity
        return f"Snapshot({identity['env']}, {identity['kind']}, rows={len(self)})"


def packed(format: Format, rows: list[PackedRow], whole: bool) -> Snapshot:
    snapshot = Snapshot(None)  # type: ignore[arg-type]
    snapshot._format, snapshot._rows, snapshot._whole = format, rows, whole  # noqa: SLF001
    return snapshot


def packed_rows_of(snapshot: Snapshot) -> tuple[Format, list[PackedRow]] | None:
    return snapshot._format and (snapshot._format, snapshot._rows)  # noqa: SLF001


def contents_of(snapshot: Snapshot) -> Contents:
    contents, format = snapshot._contents, snapshot._format  # noqa: SLF001
    if contents is None:
        assert format is not None
        contents = snapshot._contents = format.expand(snapshot._rows, snapshot._whole)  # noqa: SLF001
    return contents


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
