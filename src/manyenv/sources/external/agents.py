"""Turns what a simulator passes into checked dicts by agent, be there one agent or many."""

import math
from collections.abc import Callable, Mapping
from typing import Any

from gymnasium import Space

from manyenv.core.agents import ALL, ONLY_AGENT, ByAgent
from manyenv.core.values import SpaceMismatch, own_info, read_number
from manyenv.sources.external.readers import Reader, reader

# One space for every agent, or one for each.
Spaces = Space | Mapping[Any, Space]


class Agents:
    def __init__(self, observation_space: Spaces, action_space: Spaces, multi: bool) -> None:
        named: list[Any] = [s for s in (observation_space, action_space) if _is_by_agent(s)]
        if named and set(named[0]) != set(named[-1]):
            raise ValueError(
                f"there are observation spaces for {list(named[0])}, "
                f"and action spaces for {list(named[1])}"
            )
        self.multi = multi or bool(named)
        self._known = list(named[0]) if named else None
        self.read_observation = _readers(observation_space, "observation", box_bounds=True)
        self.read_action = _readers(action_space, "action", box_bounds=False)

    def observations(self, episode: Any, given: Any, may_be_empty: bool = False) -> ByAgent:
        observations = self._each(episode, given, "observation", self.read_observation)
        if not (observations or may_be_empty):
            raise ValueError(f"episode {episode}: the observation names no agent")
        return observations

    def actions(self, episode: Any, given: Any, observations: ByAgent) -> ByAgent:
        actions = self._each(episode, given, "action", self.read_action)
        for agent in actions.keys() ^ observations.keys():
            lack = "no observation" if agent in actions else "no action"
            raise ValueError(f"episode {episode}, agent {agent!r:.80} has {lack}")
        return actions

    def rewards(self, episode: Any, given: Any) -> ByAgent:
        if type(given) is float and not self.multi and math.isfinite(given):
            return {ONLY_AGENT: given}
        return self._each(episode, given, "reward", lambda _: _read_reward)

    def infos(self, episode: Any, given: Any) -> ByAgent:
        return {} if given is None else self._each(episode, given, "info", lambda _: own_info)

    def _each(self, episode: Any, given: Any, what: str, pick: Callable[[Any], Reader]) -> ByAgent:
        if not self.multi:
            try:
                return {ONLY_AGENT: pick(ONLY_AGENT)(given)}
            except SpaceMismatch as mismatch:
                raise ValueError(f"episode {episode!s:.80}: {mismatch}") from None
        if not isinstance(given, Mapping):
            raise ValueError(
                f"episode {episode!s:.80}: the {what} must be a dict by agent, got {given!r:.80}"
            )
        values = {}
        for agent, value in given.items():
            try:
                if isinstance(agent, str) and agent == ALL:
                    raise SpaceMismatch("that id is reserved")
                if self._known is not None and agent not in self._known:
                    raise SpaceMismatch(f"there are spaces only for {self._known}")
                values[agent] = pick(agent)(value)
            except SpaceMismatch as mismatch:
                raise ValueError(
                    f"episode {episode!s:.80}, agent {agent!r:.80}: {mismatch}"
                ) from None
        return values


def _is_by_agent(spaces: Any) -> bool:
    return isinstance(spaces, Mapping) and not isinstance(spaces, Space)


def _readers(spaces: Any, name: str, box_bounds: bool) -> Callable[[Any], Reader]:
    if _is_by_agent(spaces):
        return {agent: reader(s, name, box_bounds) for agent, s in spaces.items()}.__getitem__
    shared = reader(spaces, name, box_bounds)
    return lambda _: shared


def _read_reward(value: Any) -> float:
    value = read_number(value, "reward")
    if not math.isfinite(value):
        raise SpaceMismatch(f"reward must be finite, got {value}")
    return value
