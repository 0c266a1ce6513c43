"""A PettingZoo env as one Gymnasium env, whose observation is the record of all its agents."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from manyenv.core.agents import Agent
from manyenv.core.values import SpaceMismatch
from manyenv.multi.bridges.record import Record
from manyenv.multi.bridges.tally import Tally
from manyenv.multi.roster import ALIVE, TERMINATED, TRUNCATED, Roster, info_key, row_space
from manyenv.sources.python.inner import inner_name


class Bridge(gymnasium.Env):
    """What Parallel and AEC envs have in common. Its episode ends when no agent is left.

    Attributes:
        env: The PettingZoo env.
    """

    inner_attribute = "env"
    turn_based: bool

    def __init__(self, env: Any, limit: int | None, state: bool, statistics: bool) -> None:
        self.env = env
        self._roster = roster = Roster(env, self.turn_based, state, statistics)
        self.observation_space = row_space(roster)
        self.action_space = spaces.Dict(
            [(a, layout.space) for a, layout in zip(roster.agents, roster.actions, strict=True)]  # type: ignore[misc]
        )
        self.metadata = dict(getattr(env, "metadata", None) or {})
        self.render_mode = getattr(env, "render_mode", None)
        self._limit = limit
        self._record = Record(roster)
        self._tally = Tally(self._record.fields) if statistics else None
        self._steps = 0
        self._departed: list[int] = []
        # What a subclass carries from step to step, beyond the record.
        self._memory: dict[str, Any] = {}

    def _start(self, seed: int | None, options: dict[str, Any] | None) -> Any:
        """Reset the env and fill the record. Returns the agents' infos."""
        raise NotImplementedError

    def _advance(self, actions: dict[Agent, Any], last: bool) -> Any:
        """The same for a step. If it is the `last`, every agent must end."""
        raise NotImplementedError

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[Any, Any]]:
        self._record.clear()
        self._steps, self._departed = 0, []
        infos = self._start(seed, options)
        if self._tally:
            self._tally.start_clock()
        return self._record.observation, _worth_sending(infos)

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[Any, Any]]:
        record, tally = self._record, self._tally
        record.next_step(self._departed)
        if tally:
            tally.clear(self._departed)
        self._departed = []
        self._steps += 1
        infos = self._advance(action, self._limit is not None and self._steps >= self._limit)
        if tally:
            tally.add_step()
        return record.observation, 0.0, not any(record.marks[ALIVE]), False, _worth_sending(infos)

    def _number(self, agent: Agent) -> int:
        try:
            return self._roster.numbers[agent]
        except KeyError:
            known = self._roster.agents
            raise SpaceMismatch(
                f"agent {agent!r} is not in possible_agents, {known!r:.200}"
            ) from None

    def _end(self, number: int, terminated: bool, truncated: bool) -> None:
        marks = self._record.marks
        marks[TERMINATED][number], marks[TRUNCATED][number] = terminated, truncated
        self._departed.append(number)

    @property
    def unwrapped(self) -> Any:
        """By this the pool sees that a factory has returned one env twice."""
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
            "bytes": self._record.bytes.copy(),
            "objects": list(self._record.objects),
            "steps": self._steps,
            "departed": list(self._departed),
            "memory": {name: list(values) for name, values in self._memory.items()},
        }

    def set_state(self, state: dict[str, Any]) -> None:
        if state["outline"] != self._outline():
            raise ValueError(f"it is of {state['outline']}, and the env has {self._outline()}")
        np.copyto(self._record.bytes, state["bytes"])
        self._record.objects[:] = state["objects"]
        self._steps, self._departed = state["steps"], list(state["departed"])
        self._memory = {name: list(values) for name, values in state["memory"].items()}
        if self._tally:
            self._tally.start_clock()

    def _outline(self) -> str:
        return f"{self._roster.outline()}, max_episode_steps={self._limit}"


def _worth_sending(infos: Any) -> dict[Any, Any]:
    """Most envs give each agent an empty dict, and a step with no infos needs no message."""
    return {
        info_key(key): info
        for key, info in infos.items()
        if (info if type(info) is dict else info is not None)
    }
