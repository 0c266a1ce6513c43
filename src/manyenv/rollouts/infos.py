"""`info_keys`: gathers chosen entries of the infos into arrays."""

import warnings
from collections.abc import Iterable, Mapping
from types import MappingProxyType
from typing import Any, TypeVar

import numpy as np

from manyenv.core.agents import OWN_KEYS, Agent, AgentLayout, info_key
from manyenv.core.batching import Info
from manyenv.core.infos import is_mask
from manyenv.core.values import on_host

T = TypeVar("T")
NO_INFOS: Mapping[Any, Any] = MappingProxyType({})
# A policy gets the info of its observations. These tell of an episode that is gone.
_FINAL_KEYS = {
    mask + key for key in ("final_obs", "final_info", "final_state") for mask in ("", "_")
}
# The pool's entries about a step, which stay in the info where a row has been reset since.
_OF_THE_STEP = ("valid", "episode", "restarted", "episode_over")


def read_info_keys(keys: Iterable[Any] | None) -> tuple[Any, ...]:
    if isinstance(keys, str | bytes) or not isinstance(keys, Iterable | None):
        raise TypeError(f"info_keys must be a list of keys, such as [{keys!r:.80}]")
    return tuple(dict.fromkeys(keys or ()))


def with_infos(result: T, infos: Info) -> T:
    """`infos` is no field, so that a loop over the arrays of a result without any meets none."""
    if infos:
        vars(result)["infos"] = infos
    return result


def without_finals(info: Info) -> Info:
    return {key: value for key, value in info.items() if key not in _FINAL_KEYS}


class InfoTable:
    """`count` entries for each key, in a dtype that is wide enough for all of them.

    Attributes:
        values: An array for each key that has been seen, or a table if its values are dicts.
        given: For each such key, which entries were written.
    """

    def __init__(self, count: int) -> None:
        self.count = count
        self.values: dict[Any, Any] = {}
        self.given: dict[Any, np.ndarray] = {}

    def write(self, places: np.ndarray, batch: Any, rows: np.ndarray, keys: Iterable[Any]) -> None:
        """Copy row i of the mask `rows` to entry `places[i]`, for each key that the row has."""
        for key in keys:
            if key not in batch:
                continue
            mask = batch.get(f"_{key}")
            has = rows if mask is None else rows & on_host(mask)
            if not np.count_nonzero(has):
                continue
            value, own = batch[key], self.values.get(key)
            if own is not None and isinstance(own, InfoTable) != isinstance(value, Mapping):
                raise ValueError(f"info[{key!r}] is a dict at some steps, and not at others")
            if isinstance(value, Mapping):
                self.values[key] = own = own or InfoTable(self.count)
                own.write(places, value, has, [k for k in value if not is_mask(value, k)])
            else:
                value = on_host(value)[has]
                self.values[key] = own = _widened(own, value, self.count)
                own[places[has]] = value if own.shape[1:] == value.shape[1:] else _objects(value)
            self.given.setdefault(key, np.zeros(self.count, np.bool_))[places[has]] = True

    def clear(self, places: np.ndarray) -> None:
        for key, own in self.values.items():
            self.given[key][places] = False
            if isinstance(own, InfoTable):
                own.clear(places)
            else:
                own[places] = None if own.dtype == object else np.zeros((), own.dtype)

    def take_in(self, places: np.ndarray, other: "InfoTable") -> None:
        """Copy the entries of `other` to `places`."""
        self.write(
            places, other.batch((other.count,)), np.ones(other.count, np.bool_), other.values
        )

    def batch(self, shape: tuple[int, ...], keys: Iterable[Any] | None = None) -> Info:
        """Arrays that lead with `shape`. A key that some entries lack has a mask `_key`."""
        batch: Info = {}
        for key in self.values if keys is None else keys:
            own = self.values.get(key, np.zeros(self.count))
            given = self.given.get(key, np.zeros(self.count, np.bool_))
            is_table = isinstance(own, InfoTable)
            batch[key] = own.batch(shape) if is_table else own.reshape(*shape, *own.shape[1:])
            if not given.all():
                batch[f"_{key}"] = given.reshape(shape)
        return batch


class InfoRecorder:
    """Keeps a table for each agent, or one for an env without agents."""

    def __init__(self, keys: tuple[Any, ...], count: int, agents: AgentLayout | None) -> None:
        self.keys = keys
        self._agents: tuple[Any, ...] | None = tuple(agents.ids) if agents else None
        self.tables = [InfoTable(count) for _ in self._agents or (None,)]

    def write(self, places: np.ndarray, info: Info, rows: np.ndarray, keys: Any = None) -> None:
        for number, table in enumerate(self.tables):
            for batch in (info,) if self._agents is None else _of_agent(info, self._agents[number]):
                table.write(places, batch, rows, self.keys if keys is None else keys)

    def write_same_step(self, places: np.ndarray, info: Info, ended: Any, rows: Any = True) -> None:
        """The step's own info, which for the rows that `ended` is the final one."""
        self.write(places, info, rows & ~ended)
        if np.count_nonzero(ended := rows & ended):
            self.write(places, info.get("final_info", {}), ended)
            self.write(places, info, ended, [key for key in self.keys if key in _OF_THE_STEP])

    def clear(self, places: np.ndarray) -> None:
        for table in self.tables:
            table.clear(places)

    def take_in(self, places: np.ndarray, other: "InfoRecorder") -> None:
        for table, theirs in zip(self.tables, other.tables, strict=True):
            table.take_in(places, theirs)

    def batches(self, shape: tuple[int, ...], user: str) -> list[Info]:
        """One for each table."""
        for key in self.keys:
            if not any(key in table.values for table in self.tables):
                warnings.warn(f"{user} saw no info[{key!r}], so its entries are 0", stacklevel=2)
        return [table.batch(shape, self.keys) for table in self.tables]

    def flattened(self) -> "InfoRecorder":
        """With one table, whose entry `i * agents + agent` is that agent's entry i."""
        count, each = self.tables[0].count, len(self.tables)
        flat = InfoRecorder(self.keys, count * each, None)
        for number, table in enumerate(self.tables):
            flat.tables[0].take_in(np.arange(number, count * each, each), table)
        return flat


def _of_agent(info: Info, agent: Agent) -> list[Info]:
    """Its env's entries, its part of the pool's, and its own. The later win."""
    common, tables = {}, {}
    for key, value in info.items():
        if isinstance(value, dict) and agent in value and str(key).removeprefix("_") in OWN_KEYS:
            tables[key] = value[agent]
        elif not isinstance(value, dict) or str(key).removeprefix("_") not in OWN_KEYS:
            common[key] = value
    own = info.get(info_key(agent))
    return [common, tables, own if isinstance(own, dict) else {}]


def _widened(table: np.ndarray | None, values: np.ndarray, count: int) -> np.ndarray:
    """`table`, or a copy of it, that can hold `values` too."""
    if table is None:
        shape = (count, *values.shape[1:])
        return np.full(shape, None) if values.dtype == object else np.zeros(shape, values.dtype)
    if table.shape[1:] != values.shape[1:]:
        return _objects(table)
    if table.dtype == values.dtype:
        return table
    if {table.dtype.kind, values.dtype.kind} <= set("biufc"):
        dtype = np.result_type(table.dtype, values.dtype)
        parts = [part for part in (table, values) if part.dtype.kind in "iu"]
        # Floats cannot hold every 64-bit integer.
        if dtype.kind in "iu" or all(np.abs(part.astype(float)).max() < 2**53 for part in parts):
            return table.astype(dtype, copy=False)
    return table.astype(object, copy=False)


def _objects(values: np.ndarray) -> np.ndarray:
    is_flat = values.ndim == 1 and values.dtype == object
    return values if is_flat else np.fromiter(values, object, len(values))
