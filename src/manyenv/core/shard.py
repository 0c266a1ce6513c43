"""The contract between a source, the executor that runs its shards, and the pool."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol, runtime_checkable

import numpy as np

from manyenv.core.buffers import Arrays, Column, ShardSpec
from manyenv.core.errors import EnvsLost, env_failure

# What a source may be able to do; `make(require=...)` takes these names.
CAPABILITIES = frozenset(
    {
        "rest",  # Step some rows while others stand still.
        "masked_reset",  # Reset some rows while others stand still.
        "seed",  # Start any row's episode from a seed.
        "call",  # Reach the attributes and methods of one row's env.
        "first_ready",  # Hand back some rows while others are still stepping.
        "snapshot",  # Save and load a row exactly.
    }
)

# The backends whose shards live in the pool's own process.
IN_PROCESS = ("inline", "threads")


@functools.singledispatch
def declared_capabilities(envs: Any) -> frozenset[str] | None:
    """The capabilities of a vector env that is one of our pools, without trying its snapshots.

    It is None for any other vector env. Each class of pool registers itself.
    """
    return None


class RowOptions(NamedTuple):
    """Reset options that differ by row: row i has `choices[numbers[i]]`."""

    choices: list[dict[str, Any] | None]
    numbers: np.ndarray

    def of(self, row: int) -> dict[str, Any] | None:
        return self.choices[self.numbers.item(row)]

    def only(self, rows: np.ndarray) -> "RowOptions":
        """A copy in which every other row has the first choice, which is None."""
        used, places = np.unique(self.numbers[rows], return_inverse=True)
        choices = [self.choices[number] for number in used.tolist()]
        renumbered = np.array([0 if c is None else i + 1 for i, c in enumerate(choices)], np.int64)
        numbers = np.zeros(len(self.numbers), np.int64)
        numbers[rows] = renumbered[places]
        return RowOptions([None, *choices], numbers)

    def groups(self, rows: np.ndarray) -> list[tuple[np.ndarray, dict[str, Any] | None]]:
        """`rows` in groups that share a choice, each with that choice."""
        ordered = rows[self.numbers[rows].argsort(kind="stable")]
        groups = np.split(ordered, np.diff(self.numbers[ordered]).nonzero()[0] + 1)
        return [(group, self.of(group[0])) for group in groups if len(group)]


class StepRequest(NamedTuple):
    """Carry out the commands now in the buffers. Rows are numbered across the whole pool."""

    rows: np.ndarray | None = None  # None: every row. Other rows' buffers are left untouched.
    # For the rows that are told to reset. `RowOptions` only with `SourceTraits.takes_row_options`.
    options: Any = None
    # If given, the only commands that occur. A shard on a device then need not read them back.
    only: frozenset[int] | None = None
    # False if the caller has asked for its resets, and so has chosen their options. For runners.
    automatic: bool = True

    def covers(self, block: range) -> bool:
        """Whether this request, as the shard of `block` gets it, is for all of its rows."""
        return self.rows is None or len(self.rows) == len(block)


EVERY_ROW = StepRequest()


class InfoBlock(NamedTuple):
    """The infos of several rows at once. The pool hands these arrays on, so they must be fresh.

    `values` is in Gymnasium's batched form: an array for each key, with one entry for each of
    `rows`, in nested dicts. A mask `_key` is optional. Of two blocks, the later wins a clash.
    """

    rows: np.ndarray  # Ascending.
    values: dict[Any, Any]


# By row, with empty infos left out; or in blocks, from a shard that has them batched already.
Infos = dict[int, dict[Any, Any]] | list[InfoBlock]


@dataclass
class StepExtras:
    """The results of a request that do not sit in buffers."""

    infos: Any = field(default_factory=dict)  # `Infos`
    final_infos: Any = field(default_factory=dict)  # `Infos`, from before a same-step reset.
    # Only if `Placement.tolerant`. The request was carried out for every other row.
    losses: list[EnvsLost] = field(default_factory=list)


# Before a name in a `Call` or an `Assign` to Python envs, it means the env under all wrappers.
UNWRAPPED = "unwrapped."


class Call(NamedTuple):
    """Read an attribute of each row's env, and call it if it is callable."""

    rows: list[int]
    name: str
    args: tuple[Any, ...]
    kwargs: dict[str, Any]


class Assign(NamedTuple):
    """Set an attribute of each row's env to that row's value."""

    rows: list[int]
    name: str
    values: list[Any]

    def apply(self, assign: Callable[[int, str, Any], None], first_row: int) -> None:
        """Call `assign(row - first_row, name, value)` for each row. A failure is that env's."""
        for row, value in zip(self.rows, self.values, strict=True):
            try:
                assign(row - first_row, self.name, value)
            except Exception as error:
                raise env_failure(error, row, f"set_attr({self.name!r})") from error


class Query(NamedTuple):
    """Ask each shard about its rows, through a protocol of `shard_features`. It changes no env.

    `ask(shard, rows)` runs where the shard lives, and gives one answer for each row.
    """

    rows: list[int]
    ask: Callable[[Any, list[int]], list[Any]]


class Save(NamedTuple):
    """Copy out everything in the shard that decides these rows' futures."""

    rows: Sequence[int]


class Load(NamedTuple):
    """Put saved state into these rows, which need not be the ones that it came from."""

    rows: Sequence[int]
    state: Arrays


class Rebuild(NamedTuple):
    """Replace the envs of these rows with new ones, which wait for a reset."""

    rows: list[int]


class RemoteJob(NamedTuple):
    """A job that a Ray worker runs as `work(source, shard, arrays, placement)`."""

    work: Callable[["Source", "Shard", Arrays, "Placement"], Any]


# In place of a row in `Placement.cursor`, while a worker is busy with other work than an env's.
OUTSIDE_ENVS = -2


class Placement(NamedTuple):
    """Where a shard is built."""

    block: range
    num_envs: int
    threads: int  # How many threads the shard may run of its own.
    # A shard writes the row it is busy with to `cursor[0]`, so that a crash can be pinned on it.
    # It raises `cursor[1]` before a second call to the same env, which gets a deadline of its own.
    cursor: memoryview
    # A shard that can `rebuild` single rows should report an env's failure and go on.
    tolerant: bool = False
    # For the arrays in infos. Its copies last only until the request's extras have been sent.
    copy_info_array: Callable[[np.ndarray], np.ndarray] = np.ndarray.copy


def own_cursor() -> memoryview:
    """A `Placement.cursor` that no other process reads."""
    return memoryview(bytearray(16)).cast("q")


class Shard(Protocol):
    """A block of rows, called once for the block. A failing env raises `EnvError`."""

    description: ShardSpec
    # Rows take long and unequal times, so first-ready use should report each as it finishes.
    row_by_row: bool

    def attach(self, arrays: Arrays) -> None:
        """Take this block's part of the buffers."""

    def run(self, request: StepRequest) -> StepExtras | None: ...

    def call(self, request: Call) -> list[Any]: ...

    def assign(self, request: Assign) -> None: ...

    def save(self, request: Save) -> Arrays:
        """Named arrays with one entry for each row: numbers, or `bytes` in an array of objects.

        The pool saves the buffers itself. Needs the capability "snapshot".
        """

    def load(self, request: Load) -> None:
        """Raises `ValueError`, with no row changed, if the state does not fit."""

    def close(self) -> None: ...


@dataclass(frozen=True)
class SourceTraits:
    """The ways in which a kind of env needs other treatment. The defaults need none."""

    # Its rows may be Gymnasium envs under wrappers.
    has_wrappers: bool = False
    # One object steps all the rows of a block, so there is no env to build for a single row.
    batched: bool = False
    # A `Call` must name every row.
    calls_whole_batch: bool = False
    # The rows share a generator, which only a reset of all of them seeds.
    seeds_whole_batch: bool = False
    # Its shard takes `RowOptions`. Any other gets a request for each distinct dict.
    takes_row_options: bool = False
    # It is quickest if it gets the same list of choices each time, to which more are only added.
    caches_row_options: bool = False
    # Why it takes no reset options, if it takes none.
    refuses_options: str | None = None
    # Numbers and arrays keep their shapes, so an array with one more axis is a value for each row.
    fixed_shapes: bool = False
    # An env gets its action in the pool's own buffer, and may change it there.
    writes_to_actions: bool = False
    # Its only infos are those of `ShardSpec.info`, which a `Call` of "info" gives too.
    infos_in_buffers: bool = False
    # Infos come from another program, and may hold anything under any key.
    untrusted_infos: bool = False
    # An episode's last frame is gone by the time that `render` can be called.
    resets_before_render: bool = False
    # `Source.name` tells which env this is. A factory's name does not.
    identified_by_name: bool = True
    # Its shard is an `InspectsSnapshots`: the capability "snapshot" is only a candidate.
    needs_replay: bool = False
    # The `Source.kind` whose snapshots it shares, if that is not its own.
    saved_kind: str | None = None
    # Its shard is an `Explains`.
    explains: bool = False
    # Its shard is a `WaitingShard`.
    waits: bool = False
    # Why `on_error="restart"` cannot build it again, if it cannot.
    cannot_rebuild: str | None = None
    # Why a forked child has no working copy of a shard that runs in this process, if it has not.
    cannot_fork: str | None = None
    # Given several threads, a shard cannot step without them. A forked child has none.
    needs_its_threads: bool = False
    # By capability, what to tell a user who needs one that it lacks.
    remedies: Mapping[str, str] = field(default_factory=dict)


class Source(Protocol):
    """A recipe for shards. It is pickled by value when they live in other processes."""

    name: str
    # A label for messages and for a snapshot's identity. Behaviour depends on `traits`.
    kind: str
    traits: SourceTraits
    capabilities: frozenset[str]
    # Where its shards can run. "auto" takes the first.
    backends: tuple[str, ...]
    # Shards run without the GIL and spread a step over threads by themselves.
    native: bool
    # At least this much memory for each row, beside the buffers.
    row_bytes: int

    def for_block(self, block: range) -> "Source":
        """The recipe cut down to what one shard needs, made ready to leave this process."""

    def build(self, placement: Placement) -> Shard: ...


class Runner(Protocol):
    """What a pool asks of running shards. After an error, call `settle`, unless it is `broken`."""

    blocks: list[range]

    @property
    def broken(self) -> bool: ...

    def run(self, request: StepRequest) -> Sequence[StepExtras]:
        """Run a request, and wait for it."""

    def submit(self, request: StepRequest) -> None:
        """Start a request for some rows. `collect` tells when each is done."""

    def collect(self, wait: int) -> list[tuple[list[int], StepExtras | None]]:
        """The submitted rows that have finished. Unless `wait` is 0, it waits for 1 to `wait`."""

    def access(self, request: Call | Assign | Query) -> list[Any]:
        """Pass a request on to the shards that own its rows, and answer in its order."""

    def save(self, request: Save) -> list[Arrays]:
        """One answer from each shard that owns some of the rows, which must ascend."""

    def load(self, request: Load) -> None:
        """Each shard gets its own rows, with their entries of the state."""

    def settle(self) -> None:
        """Wait for all work under way, and drop its results."""


@runtime_checkable
class Interruptible(Protocol):
    """An executor whose waiting can be cut short, when its pool is being closed."""

    def interrupt(self) -> None:
        """Make the call that is waiting fail soon. Any thread may call it, at any time."""


class Executor(Runner, Protocol):
    """Starts the shards of one pool, runs them, and ends them."""

    backend: str
    num_workers: int

    def start(self, source: Source) -> list[ShardSpec]: ...

    def share(self, columns: Mapping[str, Column]) -> Arrays:
        """Make the buffers and attach each shard to its block of them."""

    def rebuild(self, request: Rebuild) -> None:
        """Only under `on_error="restart"`. Raises `EnvsLost` if further rows are lost meanwhile."""

    def catch_up(self, rows: list[int]) -> None:
        """Wait until the workers of these rows are idle or lost. `collect` still has the rows."""

    def losses(self) -> list[EnvsLost]:
        """The workers that are known by now to have died, and have not been rebuilt."""

    def close(self) -> None: ...
