"""What a source whose rows step as machine code may hand over, so that a step is one native call.

A kernel is a C function of a job, as `compiler/runtime/tables.py` lays it out. It carries out the
commands of the job's rows, and finds its memory through the job's table.
"""

import enum
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from manyenv.core.shard import StepExtras

# Asks each shard a `Query`'s question, and gives its block beside its answer.
AskShards = Callable[[Callable[[Any, list[int]], list[Any]]], list[tuple[range, Any]]]


class ShardKernel(NamedTuple):
    """A kernel over a shard's own rows and buffers. It holds for as long as the shard is open."""

    address: int
    table: int
    threads: Any  # The shard's `ThreadPool`, or None.
    # Raises the error for the row and the word of a job's fault.
    fail: Callable[[int, int], object]
    # If given, called before each step. False means that this one must go through `Shard.run`.
    prepare: Callable[[], bool] | None = None
    # If given, called after each step without a fault, for what `Shard.run` would have returned.
    finish: Callable[[], StepExtras | None] | None = None


@runtime_checkable
class HasKernel(Protocol):
    """A shard that can lend its kernel to a pool in the same process."""

    def shard_kernel(self) -> ShardKernel | None: ...


class Use(enum.Enum):
    STATE = enum.auto()
    PARAMETER = enum.auto()  # The kernel only reads it.
    SCRATCH = enum.auto()  # It holds nothing from one call to the next.
    BUFFER = enum.auto()  # One of `ShardSpec.columns`, by its name there.


class KernelColumn(NamedTuple):
    name: str
    use: Use
    shape: tuple[int, ...]
    dtype: np.dtype
    # A parameter's, or a state's before any reset, unless that is zero. One row stands for all.
    values: np.ndarray | None = None
    # The rows share a parameter: `values` is as the kernel wants it, and the stride is 0.
    is_shared: bool = False


class PureKernel(NamedTuple):
    """A kernel with no memory of its own. Its table has an address and a stride for each column."""

    address: int
    owner: object  # The address holds for as long as this lives. It holds no env.
    digest: str
    env_name: str
    columns: list[KernelColumn]
    # The parameter behind each of the options of a reset.
    options: Mapping[str, str]
    fault_error: Callable[[int, int], BaseException]


@runtime_checkable
class ExportsKernel(Protocol):
    """A source whose envs can go on from a copy of their columns."""

    def export_kernel(self, ask_shards: AskShards) -> PureKernel: ...


def shard_kernel(shard: Any, rows: list[int]) -> list[ShardKernel | None]:
    """A `Query` for a shard in this process."""
    return [shard.shard_kernel() if isinstance(shard, HasKernel) else None]
