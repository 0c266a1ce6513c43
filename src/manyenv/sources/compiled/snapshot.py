"""Saves and loads compiled rows, as a copy of their columns."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays
from manyenv.core.packing import Places
from manyenv.sources.compiled.columns import ShardColumns
from manyenv.sources.compiled.env import CompiledEnv
from manyenv.sources.compiled.schema import CARRY, ELAPSED, GENERATOR, LIMIT, EnvSchema, Slot
from manyenv.state import blobs, columns, settings
from manyenv.state.columns import BYTES, Form

# Files depend on these names, and not on what the engine calls its slots.
_ENGINE = {GENERATOR: "generator", ELAPSED: "elapsed", LIMIT: "limit"}
# In a larger pool, snapshots are checkpoints, for which whole columns are quicker to copy.
_MOST_PACKED = 4096


class CompiledSnapshots:
    """An env is known by its fields and constants. Its code may be edited, moved or upgraded."""

    def __init__(
        self, schema: EnvSchema, env: CompiledEnv, own: ShardColumns, seeded: np.ndarray, first: int
    ) -> None:
        self._name = schema.cls.__name__
        self._columns = own
        self._seeded = seeded
        self._first = first
        self._moves = -1
        self._packer: ColumnPacker | None = None
        self._carries = {CARRY + name: f"carry.{name}" for name in schema.wide}
        names = _ENGINE | self._carries | {name: f"self.{name}" for name in schema.attributes}
        self._slots = {names[slot.name]: slot for slot in schema.own_slots() if slot.name in names}
        self._constants = settings.describe({k: getattr(env, k) for k in schema.constants})
        self._packed_constants = blobs.pack_plain(self._constants)
        self._forms: dict[str, Form] = {"seeded": columns.form_of(seeded), "constants": BYTES}
        for name, slot in self._slots.items():
            self._forms[name] = BYTES if _is_table(slot) else (slot.shape, slot.dtype)

    def save(self, rows: Sequence[int]) -> Arrays:
        index, count = columns.index_of(rows, self._first), len(rows)
        state = {
            "seeded": columns.read(self._seeded, index),
            "constants": columns.uniform(self._packed_constants, count),
        }
        for name, slot in self._slots.items():
            if self._columns.is_shared(slot.name):
                value = self._columns.get(slot.name, 0)
                state[name] = columns.uniform(_pack(value) if _is_table(slot) else value, count)
            else:
                column = columns.read(self._columns.whole(slot.name), index)
                state[name] = columns.of_bytes(map(_pack, column)) if _is_table(slot) else column
        return state

    def load(self, rows: Sequence[int], state: Arrays) -> None:
        # Those saved by code whose ints stayed within 64 bits have no carries.
        state = {name: np.zeros(len(rows), np.int64) for name in self._carries.values()} | state
        columns.require_forms(state, self._forms, self._name)
        for blob in columns.distinct(state["constants"]):
            saved = blobs.unpack(blob)
            # One that only a side has belongs to code that has since been edited.
            unshared = set(saved) ^ self._constants.keys() if isinstance(saved, dict) else ()
            settings.require_same(saved, self._constants, f"this {self._name}", unshared)
        values = {
            slot: self._unpack(name, slot, state[name]) if _is_table(slot) else state[name]
            for name, slot in self._slots.items()
        }
        index = columns.index_of(rows, self._first)
        self._seeded[index] = state["seeded"]
        for slot, column in values.items():
            # Sharing a parameter again keeps the kernel quick and the pool small.
            if not slot.writable and columns.is_constant(column):
                if self._shares(slot.name, column[0]):
                    continue
                if len(rows) == len(self._seeded):
                    self._columns.share(slot.name, column[0])
                    continue
            self._columns.whole(slot.name)[index] = column

    def packer(self) -> "ColumnPacker | None":
        if self._moves != self._columns.moves:
            own = self._columns
            varied = {
                name: slot for name, slot in self._slots.items() if not own.is_shared(slot.name)
            }
            live = {name: own.whole(slot.name) for name, slot in varied.items()}
            live["seeded"] = self._seeded
            shared = {k: v for k, v in self.save([self._first]).items() if k not in live}
            fits = len(self._seeded) <= _MOST_PACKED and not any(map(_is_table, varied.values()))
            self._moves, self._packer = own.moves, ColumnPacker(live, shared) if fits else None
        return self._packer

    def _shares(self, name: str, value: np.ndarray) -> bool:
        own = self._columns
        return own.is_shared(name) and own.get(name, 0).tobytes() == value.tobytes()

    def _unpack(self, name: str, slot: Slot, column: np.ndarray) -> np.ndarray:
        tables = {blob: blobs.unpack(blob) for blob in columns.distinct(column)}
        for table in tables.values():
            forms = {name: (slot.shape, slot.dtype)}
            columns.require_forms({name: np.asarray(table)[None]}, forms, self._name)
        if len(tables) == 1:
            return columns.uniform(tables[column[0]], len(column))
        return np.array([tables[blob] for blob in column])


class ColumnPacker:
    """All of a row's own state is in columns. What the rows share goes with the packer."""

    def __init__(self, live: Arrays, shared: Arrays) -> None:
        self.columns = live
        self.expand = lambda count, parts: {
            name: columns.select(column, np.zeros(count, int)) for name, column in shared.items()
        }

    def pack(self, places: Places) -> Sequence[Sequence[Any]]:
        return ()

    def unpack(self, places: Places, parts: Sequence[Sequence[Any]]) -> None:
        pass


def _is_table(slot: Slot) -> bool:
    """Saved as bytes, which any number of rows can refer to without a copy each."""
    return not slot.writable and bool(slot.shape)


def _pack(table: np.ndarray) -> bytes:
    return blobs.pack_plain(table.copy())
