"""Where each of a compiled env's columns lies: in the state, among the constants, or in scratch."""

import hashlib
import math
from typing import Any, NamedTuple

import numpy as np

from manyenv.core.kernel import ExportsKernel, KernelColumn, Use
from manyenv.pool.engine import Engine
from manyenv.pool.shard_access import ask_shards

_LINE = 64
# These columns are our own. A name with a space cannot be that of an env's field.
SIGNATURE, ENDED, RETURNS, LENGTHS = (
    f"own {name}" for name in ("signature", "ended", "returns", "lengths")
)
TABLE, ENDS, ENDED_ROWS, ENDED_COUNTS, LAST_LENGTHS = (
    f"own {name}" for name in ("table", "ends", "ended rows", "ended counts", "last lengths")
)


def option(name: str) -> str:
    """The column for the values that a reset is given."""
    return f"given {name}"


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


class PureLayout:
    """Takes a copy of the pool's parameters and state as they are now.

    Attributes:
        table: The kernel's columns, in its order.
        shared: Those of them that all rows share.
        constants: The parameters, laid out as `parameters` says.
        first_values: The state before any reset, laid out as `firsts` says. Zeros are left out.
        signature: Tells a state of this layout from any other.
    """

    def __init__(self, engine: Engine, user: str) -> None:
        assert isinstance(engine.source, ExportsKernel)
        self.kernel = engine.source.export_kernel(lambda ask: ask_shards(engine, user, ask))
        self.description, self.rows = engine.description, engine.num_envs
        self.has_statistics = engine.has_statistics
        columns = {
            buffer(column.name) if column.use is Use.BUFFER else column.name: column
            for column in self.kernel.columns
        }
        self.table = list(columns)
        self.shared = {name for name, column in columns.items() if column.is_shared}
        self._lay_out(columns)
        self.parameters, self.firsts = Region(), Region()
        self.constants = self.parameters.pack(_values(columns, Use.PARAMETER))
        self.first_values = self.firsts.pack(_values(columns, Use.STATE))
        layout = self.kernel.env_name, self.description.action.space, self.state.places
        self.signature = int.from_bytes(hashlib.sha256(repr(layout).encode()).digest()[:7])

    def _lay_out(self, columns: dict[str, KernelColumn]) -> None:
        self.state, self.scratch = state, scratch = Region(), Region()
        rows = self.rows
        state.add(SIGNATURE, 1, (), np.int64)
        for name, column in columns.items():
            # A row that rests shows its last observation again.
            if column.use is Use.STATE or name.startswith(buffer("observations")):
                state.add(name, rows, column.shape, column.dtype)
            elif column.use is not Use.PARAMETER:
                scratch.add(name, rows, column.shape, column.dtype)
        state.add(ENDED, rows, (), np.bool_)
        scratch.add(TABLE, len(columns), (2,), np.int64)
        scratch.add(ENDS, rows, (), np.bool_)
        scratch.add(ENDED_ROWS, rows, (), np.int64)
        scratch.add(ENDED_COUNTS, rows, (), np.int64)
        self.option_dtypes = {name: columns[p].dtype for name, p in self.kernel.options.items()}
        for name, dtype in self.option_dtypes.items():
            scratch.add(option(name), rows, (), dtype)
        if self.has_statistics:
            state.add(RETURNS, rows, (), np.float64)
            state.add(LENGTHS, rows, (), np.int64)
            scratch.add(LAST_LENGTHS, rows, (), np.int64)


def _values(columns: dict[str, KernelColumn], use: Use) -> dict[str, np.ndarray]:
    return {name: c.values for name, c in columns.items() if c.use is use and c.values is not None}
