"""A PettingZoo env as one Gymnasium env, whose values have an entry for each agent."""

import copy
import dataclasses
from typing import Any, Self

import gymnasium
import numpy as np

from manyenv.core.agents import Agent, AgentLayout, ByAgent, info_key
from manyenv.core.buffers import ShardSpec
from manyenv.core.shard import CAPABILITIES
from manyenv.core.values import SpaceMismatch
from manyenv.sources.multi_agent import version_1
from manyenv.sources.multi_agent.row import AgentRow
from manyenv.sources.python.inner import WrapsEnv, inner_name


class Bridge(gymnasium.Env, WrapsEnv):
    """What Parallel and AEC envs have in common. Its episode ends when no agent is left.

    Snapshots know a bridge by the name of its class, so those names must stay.

    Attributes:
        env: The PettingZoo env.
        row: All that the latest reset or step gave.
    """

    turn_based: bool

    def __init__(self, env: Any, limit: int | None, reports_state: bool) -> None:
        self.env = env
        ids = list(env.possible_agents)
        self._agents = agents = AgentLayout(
            ids,
            [env.observation_space(agent) for agent in ids],
            [env.action_space(agent) for agent in ids],
            self.turn_based,
            getattr(env, "state_space", None),
            reports_state,
        )
        self.observation_space, self.action_space = agents.observation.space, agents.action.space
        self.metadata = dict(getattr(env, "metadata", None) or {})
        self.render_mode = getattr(env, "render_mode", None)
        self._spec = ShardSpec(
            agents.observation,
            agents.action,
            self.metadata,
            self.render_mode,
            frozenset(),
            reward_shape=(len(agents),),
            agents=agents,
        )
        self.row = AgentRow(self._spec, agents)
        self._limit = limit
        self._steps = 0
        self._departed: list[int] = []
        # What a subclass carries from step to step, beyond the row. A step changes its lists in
        # place, so that a compiled one leaves no garbage.
        self._memory: dict[str, Any] = {}

    @property
    def description(self) -> ShardSpec:
        """Built on demand: a set among its attributes would make its compile cache key vary."""
        return dataclasses.replace(self._spec, capabilities=CAPABILITIES)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """A bridge that needs a reset. A plain copy would cut the row's views from its memory."""
        reports_state = self._agents.state is not None
        return type(self)(copy.deepcopy(self.env, memo), self._limit, reports_state)

    def _start(self, seed: int | None, options: dict[str, Any] | None) -> Any:
        """Reset the env and fill the row. Returns the agents' infos."""
        raise NotImplementedError

    def _advance(self, actions: dict[Agent, Any], last: bool) -> Any:
        """Step the env, as `_start` resets it. At the `last` step, every agent must end."""
        raise NotImplementedError

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[ByAgent, dict[Any, Any]]:
        self.row.clear()
        self._steps, self._departed = 0, []
        infos = self._start(seed, options)
        return self.row.observations(), _worth_sending(infos)

    def step(self, action: Any) -> tuple[ByAgent, Any, bool, bool, dict[Any, Any]]:
        row = self.row
        row.next_step(self._departed)
        self._departed.clear()
        self._steps += 1
        infos = self._advance(action, self._limit is not None and self._steps >= self._limit)
        return row.observations(), row.rewards, not any(row.alive), False, _worth_sending(infos)

    def _number(self, agent: Agent) -> int:
        try:
            return self._agents.numbers[agent]
        except KeyError:
            raise SpaceMismatch(
                f"agent {agent!r} is not in possible_agents, {self._agents.ids!r:.200}"
            ) from None

    def _end(self, number: int, terminated: bool, truncated: bool) -> None:
        self.row.terminated[number], self.row.truncated[number] = terminated, truncated
        self._departed.append(number)

    @property
    def unwrapped(self) -> Any:
        """The pool compares these, to catch a factory that returns one env twice."""
        return self._layers()[-1]

    def close(self) -> None:
        if hasattr(self.env, "close"):
            self.env.close()

    def has_wrapper_attr(self, name: str) -> bool:
        return any(hasattr(layer, name) for layer in self._layers())

    def get_wrapper_attr(self, name: str) -> Any:
        if name in ("has_wrapper_attr", "get_wrapper_attr"):
            return getattr(self, name)
        # PettingZoo's wrappers pass on no private name, and its conversions hardly any.
        *wrappers, base = self._layers()
        return getattr(next((layer for layer in wrappers if hasattr(layer, name)), base), name)

    def set_wrapper_attr(self, name: str, value: Any, *, force: bool = True) -> bool:
        *wrappers, base = self._layers()
        holders = (w for w in wrappers if name in vars(w) or hasattr(type(w), name))
        setattr(next(holders, base), name, value)
        return True

    def _layers(self) -> list[Any]:
        layers = [self.env]
        while name := inner_name(layers[-1]):
            layers.append(getattr(layers[-1], name))
        # A wrapper of no known class may still say what it wraps.
        base = getattr(layers[-1], "unwrapped", layers[-1])
        return layers if base is layers[-1] else [*layers, base]

    def get_state(self) -> dict[str, Any]:
        """The bridge's own. A snapshot takes the env and its wrappers layer by layer."""
        return {
            "outline": self._outline(),
            "row": {
                name: list(array) if array.dtype.hasobject else array.copy()
                for name, array in self.row.current.items()
            },
            "steps": self._steps,
            "departed": list(self._departed),
            "memory": {name: list(values) for name, values in self._memory.items()},
        }

    def set_state(self, state: dict[str, Any]) -> None:
        outline = state["outline"].replace(version_1.WITH_STATISTICS, "")
        if outline != self._outline():
            raise ValueError(f"it is of {outline}, and the env has {self._outline()}")
        saved = state["row"] if "row" in state else version_1.row_of(self._agents, state)
        for name, array in self.row.current.items():
            if array.dtype.hasobject:
                array[0] = saved[name][0]
            else:
                np.copyto(array, saved[name])
        self._steps, self._departed = state["steps"], list(state["departed"])
        self._memory = {name: list(values) for name, values in state["memory"].items()}

    def _outline(self) -> str:
        """Equal for two bridges whose states mean the same."""
        agents = self._agents
        leaves = [*agents.observation.leaves, *(agents.state.leaves if agents.state else ())]
        named = ", ".join(f"{leaf.name}: {leaf.dtype}{list(leaf.shape)}" for leaf in leaves)
        return f"agents {agents.ids!r} with {named}, max_episode_steps={self._limit}"


def refill(kept: list[int], numbers: list[int]) -> None:
    kept.clear()
    kept.extend(numbers)


def _worth_sending(infos: Any) -> dict[Any, Any]:
    """Most envs give each agent an empty dict, and a step with no infos needs no message."""
    if not infos:
        return {}
    return {
        info_key(key): info
        for key, info in infos.items()
        if (info if type(info) is dict else info is not None)
    }
