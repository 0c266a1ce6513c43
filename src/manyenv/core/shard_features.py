"""What a shard may offer beyond `Shard`. Each is a protocol, which a `Query` can reach."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol, runtime_checkable

from manyenv.core.shard import Rebuild, Shard, StepExtras, StepRequest


class RowImages(Protocol):
    """Copies all rows of a shard to and from `size` bytes, which only that shard can take back."""

    size: int

    def save(self, image: int, goes_on: bool) -> None:
        """Write what has changed. After the first call, the bytes at the address `image` must be
        those that were last saved or loaded. `goes_on` says that no `load` is likely to follow.
        """

    def load(self, image: int) -> None: ...


@runtime_checkable
class ExportsRows(Protocol):
    def export_rows(self) -> RowImages | None:
        """None if rows vary in size. After an export, the shard may only be stepped."""

    def compile_resets(self, options: dict[str, Any]) -> None:
        """Let exported rows take options like these, or raise `CompileError`.

        No images may have been loaded yet. In either case the rows must be exported again.
        """


@runtime_checkable
class RebuildsRows(Protocol):
    """It can replace single envs. Under `Placement.tolerant` it also goes on past a failure."""

    def rebuild(self, request: Rebuild) -> None: ...


class RunsEachRow(ABC):
    """A quicker way to run rows one by one. It is no protocol, since those are slow to test for."""

    @abstractmethod
    def run_each(self, request: StepRequest) -> Iterator[tuple[int, StepExtras | None]]:
        """Yields each row with its extras, and starts the next only when asked."""


@runtime_checkable
class HoldsEnvs(Protocol):
    """Its rows are Python objects."""

    def env_objects(self, rows: list[int]) -> list[Any]:
        """The envs themselves, not copies. None for a row that has no such object."""


@runtime_checkable
class WaitingShard(Protocol):
    """Its rows wait for work that is done elsewhere. It keeps its own deadlines."""

    def begin(self, request: StepRequest) -> None: ...

    def finished(self, wait: bool) -> tuple[list[int], StepExtras | None]:
        """The begun rows that have finished since the last call; with `wait`, at least one."""

    def abandon(self) -> None:
        """Stop waiting for the rows that were begun."""

    def interrupt(self) -> None:
        """As `Interruptible.interrupt`."""


class SnapshotInspection(NamedTuple):
    """What a look at a shard's live envs, and at their code, says about saving them."""

    obstacle: str | None = None  # Why they cannot be saved, if that is plain already.
    # One row for each kind of env, on whose copy snapshots are to be tried out.
    rows: Mapping[Hashable, int] = {}
    # A sign of state outside the envs, such as "it calls pybullet.connect".
    suspicion: str | None = None
    # The author has said what the state is, with `get_state`.
    has_get_state: bool = False


@runtime_checkable
class InspectsSnapshots(Protocol):
    """It runs a user's Python code, so whether its snapshots are exact has to be found out."""

    def inspect_snapshots(self) -> SnapshotInspection:
        """Called only once a snapshot is wanted, and before any `save` or `load`."""


@runtime_checkable
class SharesGenerators(Protocol):
    """Its envs may draw from the generators behind `np.random.*` and `random.*`."""

    def global_draw(self) -> str | None:
        """Where their code does so, if it does."""


class Explains(Protocol):
    """It has found out something about how its envs run."""

    def explain(self) -> list[str]: ...


def explanation(shard: Explains, rows: list[int]) -> list[list[str]]:
    """A `Query` to put to one row of each shard."""
    return [shard.explain()]


def env_objects(shard: Shard, rows: list[int]) -> list[Any]:
    """A `Query` for shards in this process."""
    return shard.env_objects(rows) if isinstance(shard, HoldsEnvs) else [None] * len(rows)
