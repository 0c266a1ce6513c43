"""The agents of a multi-agent env: their ids, their spaces, and the info keys kept for them."""

from collections.abc import Hashable, Sequence
from typing import Any

from gymnasium import spaces

from manyenv.core.infos import POOL_KEYS
from manyenv.core.layout import Layout

Agent = Hashable
ByAgent = dict[Any, Any]
# The agent of an env that has only one.
ONLY_AGENT = "agent0"
# Among the flags by agent, the key for the whole env.
ALL = "__all__"
# The keys that a multi-agent pool may add to an info.
OWN_KEYS = POOL_KEYS | {"present", "active", "episode_over", "action_mask", "state", "final_state"}
# The order of a set differs among processes, and so would the key of a compiled env in the cache.
_OWN_KEYS = dict.fromkeys(sorted(OWN_KEYS))
# Beyond this many actions, room for a mask that may never come would cost too much.
_LONGEST_MASK = 2**16


def info_key(key: Any) -> Any:
    """Where an entry of a multi-agent env's infos goes in the pool's."""
    return f"env_{key}" if isinstance(key, str) and key in _OWN_KEYS else key


class AgentLayout:
    """The agents that an env may ever have. An agent's *number* is its index in `ids`.

    Attributes:
        ids: The env's `possible_agents`.
        turn_based: Whether one agent acts at a time.
        observations, actions: Each agent's layout.
        observation, action: The layout of a whole row, which is a Dict by agent.
        observation_leaves, action_leaves: Each agent's leaves among those of a whole row.
        state_space: That of the env's `state()`, or None.
        state: Its layout, if every step is to report it.
        masks: Each agent's part of a row's action masks, if its actions can have one.
    """

    def __init__(
        self,
        ids: Sequence[Agent],
        observation_spaces: Sequence[spaces.Space],
        action_spaces: Sequence[spaces.Space],
        turn_based: bool,
        state_space: spaces.Space | None = None,
        reports_state: bool = False,
    ) -> None:
        self.ids = list(ids)
        self.numbers = {agent: number for number, agent in enumerate(self.ids)}
        if not self.ids or len(self.numbers) < len(self.ids):
            raise ValueError(f"possible_agents must list each agent once, got {self.ids!r:.200}")
        self.turn_based = turn_based
        self.observations, self.observation = self._layouts(observation_spaces, "observation")
        self.actions, self.action = self._layouts(action_spaces, "action")
        self.observation_leaves = _slices([len(one.leaves) for one in self.observations])
        self.action_leaves = _slices([len(one.leaves) for one in self.actions])
        self.state_space = state_space
        self.state: Layout | None = None
        if reports_state:
            if state_space is None:
                raise TypeError("state=True needs an env with a `state_space`, and this has none")
            self.state = Layout(state_space, "state")
        sizes = list(map(_mask_size, action_spaces))
        self.mask_size = sum(sizes)
        self.masks = [part if part.stop > part.start else None for part in _slices(sizes)]

    def __len__(self) -> int:
        return len(self.ids)

    def _layouts(self, each: Sequence[spaces.Space], name: str) -> tuple[list[Layout], Layout]:
        pairs: Any = list(zip(self.ids, each, strict=True))
        own = [Layout(space, f"{name}[{agent!r}]") for agent, space in pairs]
        # From pairs, since a Dict would sort the keys of a dict.
        return own, Layout(spaces.Dict(pairs), name)

    def by_agent(self, table: Any) -> ByAgent:
        """A copy of each column of a table that has a row for each env."""
        return dict(zip(self.ids, table.T.copy()))  # noqa: B905

    def require_same(self, other: "AgentLayout", row: int, other_row: int) -> None:
        """Refuse two envs that differ in their agents' order, kind of turns or state space."""
        for what, own, others in (
            ("observation space, with its agents in one order", self.ids, other.ids),
            ("kind of turns", *("AEC" if x.turn_based else "Parallel" for x in (self, other))),
        ):
            if own != others:
                raise ValueError(
                    f"every env in a pool needs the same {what}: env {row} has {own!s:.200}, "
                    f"and env {other_row} has {others!s:.200}"
                )
        if self.state and other.state:
            self.state.require_same(other.state, row, other_row)


def _mask_size(space: spaces.Space) -> int:
    return int(space.n) if isinstance(space, spaces.Discrete) and space.n <= _LONGEST_MASK else 0


def _slices(sizes: list[int]) -> list[slice]:
    slices, start = [], 0
    for size in sizes:
        slices.append(slice(start, start + size))
        start += size
    return slices
