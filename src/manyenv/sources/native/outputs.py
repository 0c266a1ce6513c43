"""Collects the observations and infos of one run, and batches the infos as a pool would."""

from typing import Any

import numpy as np

from manyenv.core.batching import batch_column, put
from manyenv.core.copies import own_copy
from manyenv.core.infos import Info
from manyenv.core.layout import Layout, Path
from manyenv.core.values import own_info
from manyenv.sources.native.columns import ColumnArrays, ColumnValues
from manyenv.sources.native.kernel import callbacks, words
from manyenv.sources.native.kernel.plan import INFO, OutputColumn, Storage
from manyenv.sources.python.outputs import observation_writer

_EXACT_IN_FLOAT = 2**53


class OutputTable:
    """One of the kernel's two output tables, with all that it points to."""

    def __init__(self, layout: Layout, observations: list[np.ndarray], count: int) -> None:
        self._count = count
        self._observations = observations
        self.put_observation = observation_writer(layout, observations)
        self._table = np.array([0, *(leaf.ctypes.data for leaf in observations)], np.int64)
        self.address = self._table.ctypes.data
        # What came through Python, by path and place.
        self._others: dict[Path, dict[int, Any]] = {}
        callbacks.RECEIVERS[self.address] = self

    def lay_out(self, constants: list[Any]) -> None:
        """Make room for the columns of the program that has these constants."""
        self._constants = np.fromiter([None, *constants], object, 1 + len(constants))
        self._records = records = np.zeros((len(constants), words.RECORD_WORDS), np.int64)
        self._used = records[:, words.USED]
        self._table[words.COLUMNS] = records.ctypes.data
        self._columns = {
            index: ColumnArrays(column, records[index], self._count)
            for index, column in enumerate(constants)
            if type(column) is OutputColumn
        }

    def put_info(self, place: int, info: Any) -> None:
        for key, value in own_info(info).items():
            self._others.setdefault((INFO, key), {})[place] = value

    def put_entry(self, place: int, path: Path, value: Any) -> None:
        self._others.setdefault(path, {})[place] = own_copy(value)

    def take(self, places: np.ndarray | None) -> Info:
        """The batched infos of the run over `places`, which ascend, or over all if None."""
        used = self._used.nonzero()[0].tolist() if self._columns else []
        if not (used or self._others):
            return {}
        self._used.fill(0)
        root = _PathValues()
        for index in used:
            taken = self._columns[index].take(places, self._constants)
            root.at(taken.column.path).columns.append(taken)
        if self._others:
            self._take_others(root, places)
        info = root.entries.pop(INFO, None)
        for leaf, entry in root.entries.items():
            for taken in entry.columns:
                rows = taken.mask if places is None else places[taken.mask]
                self._observations[leaf][rows] = taken.batch()[taken.mask]
        count = self._count if places is None else len(places)
        return {} if info is None else info.batch_entries(count)

    def _take_others(self, root: "_PathValues", places: np.ndarray | None) -> None:
        others, self._others = self._others, {}
        for path, values in others.items():
            if places is not None:
                values = {int(places.searchsorted(place)): v for place, v in values.items()}
            root.at(path).others = values
        self.make_room()

    def make_room(self) -> None:
        for arrays in self._columns.values():
            arrays.make_room()


class _PathValues:
    """Everything that the rows gave at one path."""

    __slots__ = ("columns", "entries", "others")

    def __init__(self) -> None:
        self.columns: list[ColumnValues] = []
        self.others: dict[int, Any] = {}
        self.entries: dict[Any, _PathValues] = {}

    def at(self, path: Path) -> "_PathValues":
        entry = self
        for key in path:
            if key not in entry.entries:
                entry.entries[key] = _PathValues()
            entry = entry.entries[key]
        return entry

    def batch_entries(self, count: int) -> Info:
        batch: Info = {}
        for key, entry in self.entries.items():
            put(batch, key, *entry.batch(count))
        return batch

    def batch(self, count: int) -> tuple[Any, np.ndarray]:
        columns = self.columns
        if len(columns) == 1 and not self.others:
            (only,) = columns
            is_dict = only.column.form is Storage.DICT
            return self.batch_entries(count) if is_dict else only.batch(), only.mask
        if not self.others and (merged := _merge_numbers(columns)) is not None:
            return merged
        values = self.by_place()
        has = np.zeros(count, np.bool_)
        has[list(values)] = True
        return batch_column(dict(sorted(values.items())), count), has

    def by_place(self) -> dict[int, Any]:
        values: dict[int, Any] = {}
        for taken in self.columns:
            if taken.column.form is Storage.DICT:
                values |= {place: {} for place in taken.mask.nonzero()[0].tolist()}
            else:
                values |= taken.by_place()
        for key, entry in self.entries.items():
            for place, value in entry.by_place().items():
                values[place][key] = value
        return values | self.others


def _merge_numbers(columns: list[ColumnValues]) -> tuple[np.ndarray, np.ndarray] | None:
    """Numbers of several classes in one array, where the result is plain to see."""
    if not all(t.column.form is Storage.FIXED and t.column.cls is not np.ndarray for t in columns):
        return None
    dtypes = {taken.values.dtype for taken in columns}
    dtype = np.result_type(*dtypes)
    # With more kinds than two, NumPy's choice can depend on the order of the rows.
    if len(dtypes) > 2 and np.dtype(np.float64) not in dtypes:
        return None
    merged, has = np.zeros(len(columns[0].mask), dtype), np.zeros_like(columns[0].mask)
    for taken in columns:
        values = taken.values
        may_round = dtype.kind == "f" and values.dtype.kind in "iu"
        if may_round and not -_EXACT_IN_FLOAT <= values.min() <= values.max() <= _EXACT_IN_FLOAT:
            return None
        np.copyto(merged, values, where=taken.mask)
        has |= taken.mask
    return merged, has
