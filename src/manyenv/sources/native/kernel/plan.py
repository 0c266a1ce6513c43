"""What the kernel knows of the spaces, and the columns that it finds a need for."""

import enum
import functools
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from manyenv.compiler.analysis.values import MACHINE_TYPES
from manyenv.compiler.library.registry import static
from manyenv.core.buffers import ShardSpec
from manyenv.core.layout import Path
from manyenv.sources.compiled.row_code.space_parts import SpacePart, part_of

# The first key in the path of an info's entry. That of an observation's is the number of its leaf.
INFO = "info"


class SpacePlan(NamedTuple):
    observation: SpacePart
    action: SpacePart
    has_agents: bool = False
    reward: SpacePart | None = None  # Only for vector rewards.


class Storage(enum.Enum):
    """How a column holds each row's value."""

    DICT = enum.auto()  # Only that there is one. Its entries have longer paths.
    CONSTANT = enum.auto()  # One more than its place in `Program.constants`.
    FIXED = enum.auto()  # A number, or an array of a known shape.
    SIZED = enum.auto()  # The shape, and the elements if they fit: of an array, list, tuple or str.


class Pickled:
    """The class of a SIZED column whose bytes are those of `pickles.py`, and then some padding."""


# The kernel writes a word at a time.
PICKLE_PADDING = 8


@dataclass(frozen=True)
class OutputColumn:
    """The values of one class that occur at one path."""

    path: Path
    form: Storage
    cls: type = object
    item: type = np.int32
    shape: tuple[int, ...] = ()
    ndim: int = 0

    @property
    def dtype(self) -> np.dtype:
        return np.dtype(self.item)


def plan_for(spec: ShardSpec) -> SpacePlan:
    reward = None
    if spec.has_vector_rewards:
        shape, dtype = spec.reward_shape, np.dtype(np.float64)
        size = shape[0] * dtype.itemsize
        reward = SpacePart("reward", np.ndarray, shape=shape, dtype=dtype, row_bytes=size, offset=0)
    return SpacePlan(
        part_of(spec.observation), part_of(spec.action), spec.agents is not None, reward
    )


@static
def is_number(cls: type) -> bool:
    """Whether compiled code holds a value of this class as a machine number."""
    return cls in MACHINE_TYPES


@functools.cache
def interned(column: OutputColumn, spelling: str) -> OutputColumn:
    """Constants are told apart by identity. `spelling` keeps the keys 1 and True apart."""
    return column
