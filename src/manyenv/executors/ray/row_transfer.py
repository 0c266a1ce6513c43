"""The rows of the buffers that travel with a request and its answer, as no memory is shared."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from manyenv.core.buffers import Arrays, Column, Role
from manyenv.core.commands import REST, SEEDED_RESET, STEP_THEN_RESET

Rows = slice | np.ndarray
_LARGE_BYTES = 100_000  # From this size on, Ray passes a value through its object store.


class RowData(NamedTuple):
    """Each column's rows, counted within the block, and their values."""

    numbers: dict[str, tuple[Rows, np.ndarray]]
    objects: dict[str, tuple[Rows, np.ndarray]]


class RowTransfer:
    """One block's arrays, on either side."""

    def __init__(self, columns: Mapping[str, Column], arrays: Arrays) -> None:
        self.arrays = arrays
        self.has_objects = any(column.dtype == object for column in columns.values())
        self._inbound, self._outcomes, self._shown, self._finals = (
            [name for name, column in columns.items() if column.role is role]
            for role in (Role.INPUT, Role.OUTCOME, Role.CURRENT, Role.FINAL)
        )

    def inputs(self, rows: Rows) -> RowData:
        seeded = (self.arrays["commands"][rows] == SEEDED_RESET).any()
        return self._pack({name: rows for name in self._inbound if seeded or name != "seeds"})

    def results(self, rows: Rows) -> RowData:
        """Not the observations of rows that rest, for which the pool may hold something newer."""
        arrays = self.arrays
        places, commands = np.arange(len(arrays["commands"]))[rows], arrays["commands"][rows]
        moved = commands != REST
        ended = (arrays["terminated"][rows] | arrays["truncated"][rows]) & (
            commands == STEP_THEN_RESET
        )
        chosen: dict[str, Rows] = dict.fromkeys(self._outcomes, rows)
        chosen |= dict.fromkeys(self._shown, rows if moved.all() else places[moved])
        return self._pack(
            chosen | (dict.fromkeys(self._finals, places[ended]) if ended.any() else {})
        )

    def observations(self) -> RowData:
        return self._pack(dict.fromkeys(self._shown, slice(None)))

    def _pack(self, chosen: dict[str, Rows]) -> RowData:
        row_data = RowData({}, {})
        for name, rows in chosen.items():
            array = self.arrays[name]
            part = row_data.objects if array.dtype == object else row_data.numbers
            part[name] = rows, array[rows]
        return row_data

    def unpack(self, *parts: dict[str, Any] | None) -> None:
        for part in filter(None, parts):
            for name, (rows, values) in part.items():
                self.arrays[name][rows] = values


def split_large(row_data: RowData) -> tuple[RowData, Any]:
    """What to pickle, and what to leave to Ray, which is quick with bytes and large arrays."""
    if sum(values.nbytes for _, values in row_data.numbers.values()) < _LARGE_BYTES:
        return row_data, None
    return RowData({}, row_data.objects), row_data.numbers


def local_rows(rows: np.ndarray | None, block: range) -> Rows:
    return slice(None) if rows is None else rows - block.start
