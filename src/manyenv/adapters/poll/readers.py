"""One env's entries in a poll's results, and the protocol that reads them from a pool's row."""

from typing import Any, NamedTuple, Protocol

from manyenv.core.agents import Agent, ByAgent
from manyenv.pool.engine import Engine

ByEnv = dict[Any, ByAgent]
# Observations, rewards, terminateds, truncateds, infos and off-policy actions.
Polled = tuple[ByEnv, ByEnv, ByEnv, ByEnv, ByEnv, ByEnv]


class PolledEnv(NamedTuple):
    """One env's entries in the dicts that `poll` returns."""

    observations: ByAgent
    rewards: ByAgent
    terminateds: ByAgent
    truncateds: ByAgent
    infos: ByAgent
    waiting: tuple[Agent, ...] | None  # Who must act next. None: the episode is over.


class RowResult(NamedTuple):
    """One env's row of a pool's results."""

    env: int
    observation: Any
    reward: float
    terminated: bool
    truncated: bool
    info: dict[Any, Any]
    valid: bool  # It is a real transition.
    restarted: bool  # A fault took the step, and the episode with it.


class RowReader(Protocol):
    """Knows how the agents of an env are packed into a pool's row."""

    def split(self, engine: Engine, results: Any, envs: list[int]) -> list[RowResult]:
        """Each row of what `recv` returned, which holds the rows `envs`."""

    def begin(self, row: RowResult) -> PolledEnv:
        """Read a reset's results. Here and in `advance`, an `EnvError` ends that episode only."""

    def advance(self, row: RowResult) -> PolledEnv: ...

    def check(self, env: int, agent: Agent, action: Any) -> Any:
        """A copy of the action, in the form that `pack` takes. Raises `SpaceMismatch`."""

    def pack(self, env: int, actions: ByAgent) -> list[Any]:
        """The leaves of the row's action."""
