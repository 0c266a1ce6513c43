"""Where each of a compiled env's columns lies: in the state, among the constants, or in scratch."""

import hashlib
import math
from typing import Any, NamedTuple

import numpy as np

from manyenv.core.buffers import Column
from manyenv.pool.engine import Engine
from manyenv.pool.shard_access import ask_shards
from manyenv.sources.compiled.cache import kernel_for
from manyenv.sources.compiled.schema import GENERATOR, RESTART, TILE, Slot
from manyenv.sources.compiled.shard import export_columns
from manyenv.sources.compiled.source import CompiledSource

_LINE = 64
# These columns are the adapter's own. A name with a space cannot be that of an env's field.
SIGNATURE, ENDED, RETURNS, LENGTHS, ENDED_ROWS = (
    f"own {name}" for name in ("signature", "ended", "returns", "lengths", "ended rows")
)


def buffer(name: str) -> str:
    return f"buffer {name}"


class Place(NamedTuple):
    offset: int
    rows: int
    width: int  # Elements in a row.
    dtype: np.dtype


class Region:
    """Columns, one after another, in an array of uint32 words."""

    def __init__(self) -> None:
        self.places: dict[str, Place] = {}
        self._size = _LINE

    def add(self, name: str, rows: int, shape: tuple[int, ...], dtype: Any) -> None:
        place = self.places[name] = Place(self._size, rows, math.prod(shape), np.dtype(dtype))
        lines = -(-rows * place.width * place.dtype.itemsize // _LINE)
        # The spare lines keep columns of a power-of-two size off the same cache sets.
        self._size += (lines + (5 if lines >= 64 else 0)) * _LINE

    @property
    def words(self) -> int:
        return self._size // 4

    def pack(self, columns: dict[str, np.ndarray]) -> np.ndarray:
        """Add these columns, and return the region with their values in it."""
        for name, column in columns.items():
            self.add(name, len(column), column.shape[1:], column.dtype)
        memory = np.zeros(self.words, np.uint32)
        for name, column in columns.items():
            np.ndarray(column.shape, column.dtype, memory, self.places[name].offset)[...] = column
        return memory


class Plan:
    """Takes a copy of the pool's parameters and state as they are now.

    Attributes:
        table: The kernel's columns, in its order.
        shared: Those of them that all rows share.
        constants: The parameters, laid out as `parameters` says.
        first_values: The state before any reset, laid out as `firsts` says. Zeros are left out.
        signature: Tells a state of this layout from any other.
    """

    def __init__(self, engine: Engine) -> None:
        assert isinstance(engine.source, CompiledSource)
        schema, description = engine.source.schema, engine.description
        self.image = kernel_for(schema)
        self.description = description
        self.rows = engine.num_envs
        self.threads = engine.num_workers
        self.has_statistics = engine.has_statistics
        slots, buffers = schema.own_slots(), description.columns()
        self.table = [slot.name for slot in slots] + [buffer(name) for name in buffers]
        self._lay_out(slots, buffers)

        exports = ask_shards(engine, "to_jax()", export_columns)
        parameters, firsts = {}, {}
        self.shared: set[str] = set()
        for slot in slots:
            # `init` seeds every row, so a generator's first value does not matter.
            if slot.name in (GENERATOR, RESTART):
                continue
            column = _gather([(block, columns[slot.name]) for block, columns in exports])
            if not slot.writable:
                if len(column) == 1:
                    self.shared.add(slot.name)
                    column = column if slot.shape else np.repeat(column, TILE)
                parameters[slot.name] = column
            elif column.view(np.uint8).any():
                firsts[slot.name] = column
        self.parameters, self.firsts = Region(), Region()
        self.constants = self.parameters.pack(parameters)
        self.first_values = self.firsts.pack(firsts)

        layout = repr((schema.cls.__name__, description.action.space, self.state.places)).encode()
        self.signature = int.from_bytes(hashlib.sha256(layout).digest()[:7])

    def _lay_out(self, slots: list[Slot], buffers: dict[str, Column]) -> None:
        self.state, self.scratch = state, scratch = Region(), Region()
        rows = self.rows
        state.add(SIGNATURE, 1, (), np.int64)
        for slot in slots:
            if slot.writable:
                region = scratch if slot.name == RESTART else state
                region.add(slot.name, rows, slot.shape, slot.dtype)
        for name, column in buffers.items():
            # A row that rests shows its last observation again.
            region = state if name.startswith("observations") else scratch
            region.add(buffer(name), rows, column.shape, column.dtype)
        state.add(ENDED, rows, (), np.bool_)
        scratch.add(ENDED_ROWS, rows, (), np.int64)
        if self.has_statistics:
            state.add(RETURNS, rows, (), np.float64)
            state.add(LENGTHS, rows, (), np.int64)


def _gather(parts: list[tuple[range, np.ndarray]]) -> np.ndarray:
    """One column from each shard's part of it. If all rows are the same, just one of them."""
    first = parts[0][1][:1]
    if all(part.tobytes() == first.tobytes() * len(part) for _, part in parts):
        return first
    return np.concatenate([np.broadcast_to(p, (len(block), *p.shape[1:])) for block, p in parts])
