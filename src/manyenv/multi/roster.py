"""An env's agents and spaces, and the record that holds one step's results for all of them."""

from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.agents import Agent
from manyenv.core.blanks import blank_of
from manyenv.core.layout import Layout
from manyenv.pool.infos import POOL_KEYS

# The rows of a record's marks, each with one entry for each agent.
PRESENT, ALIVE, ACTIVE, VALID, TERMINATED, TRUNCATED = MARKS = range(6)
# The keys that a multi-agent pool may add to an info.
OWN_KEYS = POOL_KEYS | {"present", "active", "episode_over", "action_mask", "state", "final_state"}
# Beyond this many actions, room for a mask that may never come would cost too much.
_LONGEST_MASK = 2**16


def info_key(key: Any) -> Any:
    """Where an entry of an env's infos goes in the pool's."""
    return f"env_{key}" if key in OWN_KEYS else key


class Part:
    """An agent's observation, or the state.

    Attributes:
        places: For each leaf, its field of the record or, if its size varies, its place in the
            list of objects that goes with the record.
    """

    def __init__(self, layout: Layout, fields: list[Any], objects: list[Any]) -> None:
        self.layout = layout
        self.blanks = [blank_of(leaf) for leaf in layout.leaves]
        self.places: list[Any] = []
        for leaf, blank in zip(layout.leaves, self.blanks, strict=True):
            if leaf.fixed:
                self.places.append(f"leaf{len(fields)}")
                fields.append((self.places[-1], leaf.dtype, leaf.shape))
            else:
                self.places.append(len(objects))
                objects.append(blank)


class Roster:
    """One record, rather than a buffer for each value, makes a step cost a worker one copy.

    Attributes:
        agents: The env's `possible_agents`.
        masks: For each agent, the field for its action mask, if its actions can have one.
        dtype: That of the record.
        objects: The blank of each leaf that is not in the record.
    """

    def __init__(self, env: Any, turn_based: bool, state: bool, statistics: bool) -> None:
        self.agents: list[Agent] = list(env.possible_agents)
        self.numbers = {agent: number for number, agent in enumerate(self.agents)}
        if not self.agents or len(self.numbers) < len(self.agents):
            raise ValueError(f"possible_agents must list each agent once, got {self.agents!r:.200}")
        self.turn_based = turn_based
        self.statistics = statistics
        count = len(self.agents)
        fields: list[Any] = [
            ("rewards", np.float64, (count,)),
            ("marks", np.bool_, (len(MARKS), count)),
            ("has_mask", np.bool_, (count,)),
            ("has_state", np.bool_),
        ]
        if statistics:
            fields += [("r", np.float64, (count,)), ("l", np.int64, (count,))]
            fields += [("t", np.float64, (count,))]
        self.objects: list[Any] = []
        self.observations = [
            Part(Layout(env.observation_space(a), f"observation[{a!r}]"), fields, self.objects)
            for a in self.agents
        ]
        self.actions = [Layout(env.action_space(a), f"action[{a!r}]") for a in self.agents]
        self.state_space = getattr(env, "state_space", None)
        self.state: Part | None = None
        if state:
            if self.state_space is None:
                raise TypeError("state=True needs an env with a `state_space`, and this has none")
            self.state = Part(Layout(self.state_space, "state"), fields, self.objects)
        self.masks: list[str | None] = []
        for number, layout in enumerate(self.actions):
            space = layout.space
            maskable = isinstance(space, spaces.Discrete) and space.n <= _LONGEST_MASK
            self.masks.append(f"forbidden{number}" if maskable else None)
            if maskable:
                fields.append((self.masks[-1], np.bool_, (int(space.n),)))  # type: ignore[attr-defined]
        self.dtype = np.dtype(fields, align=True)

    @property
    def parts(self) -> list[Part]:
        return [*self.observations, *([self.state] if self.state else [])]

    def outline(self) -> str:
        """Equal for two rosters whose records mean the same."""
        leaves = [leaf for part in self.parts for leaf in part.layout.leaves]
        named = ", ".join(f"{leaf.name}: {leaf.dtype}{list(leaf.shape)}" for leaf in leaves)
        return f"agents {self.agents!r} with {named}" + ", and episode_stats" * self.statistics

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Roster) or self.turn_based != other.turn_based:
            return False
        if self.agents != other.agents or self.dtype != other.dtype:
            return False
        pairs = zip(self.parts, other.parts, strict=False)
        return len(self.parts) == len(other.parts) and all(
            a.layout.matches(b.layout) for a, b in pairs
        )

    def __repr__(self) -> str:
        named = {part.layout.name: part.layout.space for part in self.parts}
        return f"{'turn-based' if self.turn_based else 'parallel'} agents {self.agents} {named}"


class RecordSpace(spaces.Box):
    """A record's bytes. It brings the roster from a worker, and tells unlike envs apart."""

    def __init__(self, roster: Roster) -> None:
        super().__init__(0, 255, (roster.dtype.itemsize,), np.uint8)
        self.roster = roster

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RecordSpace) and self.roster == other.roster

    def __repr__(self) -> str:
        return repr(self.roster)


class ObjectsSpace(spaces.Space):
    """The list of the leaves whose size varies."""

    def __repr__(self) -> str:
        return "objects"


def row_space(roster: Roster) -> spaces.Space:
    """The observation space that the ordinary pool sees."""
    record = RecordSpace(roster)
    return spaces.Tuple([record, ObjectsSpace()]) if roster.objects else record


def roster_in(space: Any) -> Roster:
    record: Any = space[0] if isinstance(space, spaces.Tuple) else space
    return record.roster
