"""A dict-style multi-agent env as a Gymnasium env, so that an ordinary pool can run it."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Self

import gymnasium
from gymnasium import spaces

from manyenv.core.agents import ALL, ByAgent
from manyenv.core.copies import own_copy
from manyenv.core.errors import env_failure
from manyenv.core.interrupts import is_interrupt
from manyenv.core.layout import Layout
from manyenv.sources.python.shard import PythonShard

_NAMES = ("observations", "rewards", "terminateds", "truncateds", "infos")


@dataclass
class DictResult:
    """What one call to the env gave."""

    episode: bytes
    dicts: tuple[ByAgent, ...] = ()  # A reset's two, or a step's five.
    agents: tuple[Any, ...] | None = None  # The env's own list of live agents, if it keeps one.
    declared: frozenset[Any] = frozenset()  # Known agents that have no observation here.
    spaces: ByAgent = field(default_factory=dict)  # Action spaces, once in each agent's life.
    failure: str | None = None

    def __deepcopy__(self, memo: Any) -> Self:
        # The pool copies objects in case their env reuses them. This is a copy already.
        return self


@dataclass
class DictAction:
    episode: bytes
    actions: ByAgent

    def __deepcopy__(self, memo: Any) -> Self:
        return self


class _Anything(spaces.Space):
    def contains(self, x: Any) -> bool:
        return True


class DictEnv(gymnasium.Env):
    """With `keeps_going`, an error comes back as a result, and costs no other env its episode."""

    observation_space = action_space = _Anything()

    def __init__(self, env: Any, row: int, keeps_going: bool) -> None:
        self.inner = env
        if hasattr(env, "agent_iter"):
            raise TypeError(
                f"the factory returned {env!r:.80}, a turn-based PettingZoo env. "
                "Use to_poll(make_multi(factory, num_envs))"
            )
        for name in ("reset", "step"):
            if not hasattr(env, name):
                raise TypeError(f"the factory returned {env!r:.80}, which has no `{name}`")
        self.render_mode = getattr(env, "render_mode", None)
        self._row, self._keeps_going = row, keeps_going
        self._episode = b""
        self._introduced: set[Any] = set()

    @property
    def unwrapped(self) -> Any:
        return self.inner

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[DictResult, dict[str, Any]]:
        self._episode, self._introduced = os.urandom(8), set()
        given = {k: v for k, v in (("seed", seed), ("options", options)) if v is not None}
        names = _NAMES[0], _NAMES[-1]
        return self._attempt("reset()", names, lambda: self.inner.reset(**given)), {}

    def step(self, action: DictAction) -> tuple[DictResult, float, bool, bool, dict[str, Any]]:
        if action.episode != self._episode:
            # The env has been rebuilt since. The pool discards this step, whose agents are gone.
            return DictResult(self._episode), 0.0, False, False, {}
        result = self._attempt("step()", _NAMES, lambda: self.inner.step(action.actions))
        # The pool forgives an env its earlier faults when it finishes an episode.
        return result, 0.0, result.failure is None and _is_over(result), False, {}

    def render(self) -> Any:
        return self.inner.render()

    def close(self) -> None:
        if hasattr(self.inner, "close"):
            self.inner.close()

    def _attempt(self, during: str, names: tuple[str, ...], call: Callable[[], Any]) -> DictResult:
        try:
            return self._result(_read_dicts(call(), names, during))
        except Exception as error:
            if not self._keeps_going:
                raise
            return DictResult(self._episode, failure=str(env_failure(error, self._row, during)))

    def _result(self, dicts: tuple[ByAgent, ...]) -> DictResult:
        env, observations = self.inner, dicts[0]
        agents = getattr(env, "agents", None)
        result = DictResult(self._episode, dicts)
        if isinstance(agents, list | tuple | set | frozenset):
            result.agents = tuple(agents)
        if unobserved := set().union(*dicts[1:]) - observations.keys() - {ALL}:
            listed = (*(result.agents or ()), *_listed(env, "possible_agents"))
            result.declared = frozenset(unobserved.intersection(listed))
        for agent in observations.keys() - self._introduced:
            self._introduced.add(agent)
            if (space := _action_space(env, agent)) is not None:
                result.spaces[agent] = space
        return result


class DictShard(PythonShard):
    def env_objects(self, rows: list[int]) -> list[Any]:
        return [env.inner for env in super().env_objects(rows)]


def _read_dicts(result: Any, names: tuple[str, ...], during: str) -> tuple[ByAgent, ...]:
    if not isinstance(result, tuple | list) or len(result) != len(names):
        raise TypeError(f"{during} must return ({', '.join(names)}), got {result!r:.80}")
    for name, part in zip(names, result, strict=True):
        if type(part) is not dict and not isinstance(part, Mapping):
            raise TypeError(
                f"{during} must return its {name} as a dict by agent, got {part!r:.80}. "
                "For single-agent envs, use to_poll(make(factories))"
            )
    return tuple(own_copy(dict(part)) for part in result)


def _is_over(result: DictResult) -> bool:
    """True only where `Conventions` will agree."""
    flags = [part[ALL] for part in result.dicts[2:4] if ALL in part]
    return any(flag is True for flag in flags) if flags else result.agents == ()


def _listed(env: Any, name: str) -> Any:
    agents = getattr(env, name, None)
    return () if agents is None else agents


def _action_space(env: Any, agent: Any) -> spaces.Space | None:
    """The agent's space, if the env states one beyond doubt and it is made of arrays."""
    try:
        ask = getattr(env, "action_space", None)
        space = ask(agent) if callable(ask) else env.action_spaces[agent]
        return space if all(leaf.fixed for leaf in Layout(space, "action").leaves) else None
    except Exception as error:
        if is_interrupt(error):
            raise
        # An env need not know its agents' spaces, and has many ways of not knowing.
        return None
