"""Reads dict-style envs by RLlib's convention, with "__all__", or PettingZoo's, without."""

from typing import Any

import numpy as np

from manyenv.adapters.poll.actions import ActionCheck
from manyenv.adapters.poll.dict_env import Frame, Move
from manyenv.adapters.poll.ledger import Flags, Ledger, outcome_of
from manyenv.adapters.poll.turn import Disagreement, Landed, Turn
from manyenv.core.agents import ALL, Agent, ByAgent
from manyenv.core.copies import own_copy
from manyenv.core.errors import EnvError
from manyenv.core.values import SpaceMismatch, read_number
from manyenv.executors.pickling import dumps_for_worker

# The keys under which RLlib and PettingZoo keep an info that is no agent's.
_COMMON = frozenset({"__common__", "common"})


class DictAgents:
    def __init__(self, pickles: bool) -> None:
        self._pickles = pickles
        self._episodes: dict[int, _Episode] = {}

    def begin(self, row: Landed) -> Turn:
        self._episodes[row.env] = episode = _Episode(row.env, row.observation.episode)
        return episode.begin(row.observation)

    def advance(self, row: Landed) -> Turn:
        episode = self._episodes[row.env]
        return episode.ledger.cut() if row.restarted else episode.advance(row.observation)

    def check(self, env: int, agent: Agent, action: Any) -> Any:
        if (check := self._episodes[env].checks.get(agent)) is not None:
            check(action)
        plain = isinstance(action, int | float | str | np.number) or (
            type(action) is np.ndarray and action.dtype != object
        )
        if self._pickles and not plain:
            try:
                dumps_for_worker(action, "the action")
            except Exception as error:
                raise SpaceMismatch(str(error)) from None
        return own_copy(action)

    def pack(self, env: int, actions: ByAgent) -> list[Any]:
        return [Move(self._episodes[env].token, actions)]

    def unwrap(self, env: Any) -> Any:
        return env.inner


class _Episode:
    def __init__(self, env: int, token: bytes) -> None:
        self._env, self.token = env, token
        self.ledger = Ledger()
        self.checks: dict[Agent, ActionCheck] = {}

    def begin(self, frame: Frame) -> Turn:
        observations, infos = self._open(frame)
        for agent in infos.keys() - observations.keys() - _COMMON - frame.declared:
            raise self._refuse(agent, "has an info from reset(), but no observation")
        return self.ledger.enter(observations, {}, {}, infos)

    def advance(self, frame: Frame) -> Turn:
        observations, rewards, terminateds, truncateds, infos = self._open(frame)
        rewards = {agent: self._number(agent, r, "reward") for agent, r in rewards.items()}
        endings: dict[Agent, Flags] = {}
        for agent in terminateds | truncateds:
            flags = (
                self._flag(agent, terminateds.get(agent, False), "terminated"),
                self._flag(agent, truncateds.get(agent, False), "truncated"),
            )
            if any(flags):
                endings[agent] = flags
        outcome = endings.pop(ALL, (False, False))
        self._refuse_strangers(frame, rewards, endings)
        if ALL in terminateds or ALL in truncateds:
            for agent in () if any(outcome) else infos.keys() - observations.keys():
                if agent in self.ledger.alive and agent not in endings:
                    raise self._refuse(agent, "has an info, but no observation")
        else:
            self._require_parallel(frame)
            outcome = self._parallel_outcome(frame, endings)
        return self.ledger.enter(observations, rewards, endings, infos, outcome)

    def _open(self, frame: Frame) -> tuple[ByAgent, ...]:
        if frame.failure is not None:
            raise EnvError(frame.failure, self._env)
        if ALL in frame.dicts[0]:
            raise self._refuse(ALL, "has an observation, but that id is kept for the whole env")
        self.checks |= {agent: ActionCheck(space) for agent, space in frame.spaces.items()}
        return frame.dicts

    def _refuse_strangers(self, frame: Frame, rewards: ByAgent, endings: ByAgent) -> None:
        observations, ledger = frame.dicts[0], self.ledger
        infos = frame.dicts[4].keys() - _COMMON
        for what, named in ("a reward", rewards), ("an end", endings), ("an info", infos):
            for agent in named:
                known = agent in observations or agent in ledger.alive or agent in ledger.ended
                if not (known or agent in frame.declared):
                    raise self._refuse(
                        agent,
                        f"has {what}, but has had no observation and is not in the env's "
                        "`agents` or `possible_agents`",
                    )

    def _require_parallel(self, frame: Frame) -> None:
        """A live agent that is in one of the first four dicts is in them all."""
        parts = frame.dicts[:4]
        for agent in self.ledger.alive:
            held = [agent in part for part in parts]
            if any(held) and not all(held):
                lacking = ("observations", "rewards", "terminateds", "truncateds")
                raise self._refuse(
                    agent,
                    f"is missing from the {lacking[held.index(False)]}. Without {ALL!r} in the "
                    "flags, an agent must be in all of the dicts or in none",
                )

    def _parallel_outcome(self, frame: Frame, endings: dict[Agent, Flags]) -> Flags:
        observations, ledger = frame.dicts[0], self.ledger
        going_on = [agent for agent in observations if agent not in endings]
        if going_on and frame.agents == ():
            raise self._refuse(going_on[0], "has not ended, but the env's `agents` is empty")
        listed = ledger.alive if frame.agents is None else frame.agents
        if going_on or any(a not in endings and a not in ledger.ended for a in listed):
            return False, False
        return outcome_of(endings)

    def _flag(self, agent: Agent, value: Any, name: str) -> bool:
        return value if type(value) is bool else bool(self._number(agent, value, name))

    def _number(self, agent: Agent, value: Any, name: str) -> float:
        try:
            return read_number(value, name)
        except SpaceMismatch as mismatch:
            raise self._refuse(agent, f"has an unfit value: {mismatch}") from None

    def _refuse(self, agent: Agent, problem: str) -> Disagreement:
        return Disagreement(f"env {self._env}: agent {agent!r} {problem}", self._env)
