"""The flat arrays through which a pool and its shards talk, one row an env."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manyenv.core.device import NUMPY_OPS, NumpyOps, TorchOps
from manyenv.core.layout import Layout

Arrays = dict[str, np.ndarray]

# A seed is two 64-bit words, low first, which is all the entropy that NumPy's seeding keeps.
SEED_LIMIT = 2**128
_CACHE_LINE = 64
_BOOKKEEPING_BYTES = 96


@dataclass(frozen=True)
class Column:
    """The shape and dtype of one row's entry in a buffer.

    A column of objects cannot be shared between processes. An executor carries its entries
    with the order if `inbound`, and with the report if not.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    inbound: bool = False
    # If given, the column is a tensor there, and so only for a shard that runs inline.
    device: TorchOps | None = None

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True)
class ShardSpec:
    """What a shard says of its envs once they are built."""

    observation: Layout
    action: Layout
    metadata: dict[str, Any]
    render_mode: str | None
    capabilities: frozenset[str]
    # Infos that every row gives on every call, and so sit in buffers.
    info: Layout | None = None
    # Where the envs keep their tensors, if they use them.
    device: TorchOps | None = None
    # One seed for the whole batch works, even without the capability "seed".
    takes_batch_seed: bool = False
    # Why the envs lack the capability "snapshot", if there is more to say.
    unsavable: str | None = None
    # An episode may be abandoned. The shard then marks its row in the column "expired", and in
    # "void" too if that step was no real transition.
    expires: bool = False

    @property
    def ops(self) -> NumpyOps:
        """The array operations for these envs' arrays or tensors."""
        return self.device or NUMPY_OPS

    def columns(self) -> dict[str, Column]:
        columns = {
            "commands": Column((), np.dtype(np.uint8), inbound=True),
            "seeds": Column((2,), np.dtype(np.uint64), inbound=True),
            "rewards": Column((), np.dtype(np.float64)),
            "terminated": Column((), np.dtype(np.bool_)),
            "truncated": Column((), np.dtype(np.bool_)),
        }
        if self.expires:
            columns["expired"] = columns["void"] = Column((), np.dtype(np.bool_))
        for group, layout in self.groups().items():
            for i, leaf in enumerate(layout.leaves if layout else ()):
                columns[f"{group}_{i}"] = Column(leaf.shape, leaf.dtype, group == "actions")
        if self.device is not None:
            on_device = columns.keys() - {"seeds"}
            columns |= {name: replace(columns[name], device=self.device) for name in on_device}
        return columns

    def groups(self) -> dict[str, Layout | None]:
        return {
            "actions": self.action,
            "observations": self.observation,
            "final_observations": self.observation,
            "infos": self.info,
            "final_infos": self.info,
        }

    def row_bytes(self) -> int:
        """The memory for one row: its buffers, a result in the caller's hands, and bookkeeping."""
        columns = self.columns()
        result = sum(c.row_bytes for name, c in columns.items() if name.startswith("observations"))
        return sum(column.row_bytes for column in columns.values()) + result + _BOOKKEEPING_BYTES

    def transition_bytes(self) -> int:
        """The host memory for an observation, an action, their outcome and the next observation."""
        if self.device is not None:
            return 0
        return sum(c.row_bytes for name, c in self.columns().items() if "infos" not in name)

    def require_same_spaces(self, other: "ShardSpec", row: int, other_row: int) -> None:
        self.observation.require_same(other.observation, row, other_row)
        self.action.require_same(other.action, row, other_row)


class Buffers:
    """The arrays of `ShardSpec.columns`, by role. A list holds one array for each leaf."""

    def __init__(self, description: ShardSpec, arrays: Arrays) -> None:
        leaves = {
            group: [arrays[f"{group}_{i}"] for i in range(len(layout.leaves) if layout else 0)]
            for group, layout in description.groups().items()
        }
        self.commands = arrays["commands"]
        self.seeds = arrays["seeds"]
        self.actions = leaves["actions"]
        self.rewards = arrays["rewards"]
        self.terminated = arrays["terminated"]
        self.truncated = arrays["truncated"]
        self.expired, self.void = arrays.get("expired"), arrays.get("void")
        self.observations = leaves["observations"]
        self.infos = leaves["infos"]
        # Written only for rows that end under STEP_THEN_RESET.
        self.final_observations = leaves["final_observations"]
        self.final_infos = leaves["final_infos"]


def join_seed(words: np.ndarray) -> int:
    low, high = words.tolist()
    return high << 64 | low


def _offsets(columns: Mapping[str, Column], rows: int) -> tuple[dict[str, int], int]:
    offsets, size = {}, 0
    for name, column in columns.items():
        if column.dtype != object and column.device is None:
            offsets[name] = size
            # The spare lines keep columns of a power-of-two size off the same cache sets.
            size += (-(-rows * column.row_bytes // _CACHE_LINE) + 5) * _CACHE_LINE
    return offsets, size + _CACHE_LINE


def memory_size(columns: Mapping[str, Column], rows: int) -> int:
    return _offsets(columns, rows)[1]


def lay_out(columns: Mapping[str, Column], rows: int, memory: Any = None) -> Arrays:
    """Arrays for `columns` over `memory`, which is `memory_size` zeroed bytes, or else fresh."""
    offsets, size = _offsets(columns, rows)
    raw = np.zeros(size, np.uint8) if memory is None else np.frombuffer(memory, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    arrays = {}
    for name, column in columns.items():
        shape = (rows, *column.shape)
        if name in offsets:
            arrays[name] = np.ndarray(shape, column.dtype, raw, start + offsets[name])
        elif column.device is not None:
            arrays[name] = column.device.zeros(shape, column.dtype)
        else:
            arrays[name] = np.full(rows, None, object)
    return arrays


def block_of(arrays: Arrays, block: range) -> Arrays:
    return {name: array[block.start : block.stop] for name, array in arrays.items()}
