"""Reads dict-style envs by RLlib's convention, with "__all__", or PettingZoo's, without."""

from collections.abc import Collection
from typing import Any

from manyenv.core.agents import ALL, Agent, ByAgent
from manyenv.core.errors import EnvError
from manyenv.core.ledger import GOING_ON, AgentResults, Flags, outcome_of
from manyenv.core.values import SpaceMismatch, read_number
from manyenv.sources.multi_agent.dict_env import DictResult

# The keys under which RLlib and PettingZoo keep an info that is no agent's.
_COMMON = frozenset({"__common__", "common"})


class ConventionError(EnvError, ValueError):
    """An env's dicts are not ones that its convention allows."""


class Conventions:
    """Checks one episode's results against who is `alive` and who has `ended`, as those change."""

    def __init__(self, env: int, alive: Collection[Agent], ended: Collection[Agent]) -> None:
        self._env, self._alive, self._ended = env, alive, ended

    def read_reset(self, result: DictResult) -> AgentResults:
        observations, infos = self._open(result)
        for agent in infos.keys() - observations.keys() - _COMMON - result.declared:
            raise self._refuse(agent, "has an info from reset(), but no observation")
        return AgentResults(observations, {}, {}, infos)

    def read_step(self, result: DictResult) -> AgentResults:
        observations, rewards, terminateds, truncateds, infos = self._open(result)
        rewards = {agent: self._number(agent, r, "reward") for agent, r in rewards.items()}
        endings: dict[Agent, Flags] = {}
        for agent in terminateds | truncateds:
            flags = (
                self._flag(agent, terminateds.get(agent, False), "terminated"),
                self._flag(agent, truncateds.get(agent, False), "truncated"),
            )
            if any(flags):
                endings[agent] = flags
        outcome = endings.pop(ALL, GOING_ON)
        self._refuse_unknown_agents(result, rewards, endings)
        if ALL in terminateds or ALL in truncateds:
            for agent in () if any(outcome) else infos.keys() - observations.keys():
                if agent in self._alive and agent not in endings:
                    raise self._refuse(agent, "has an info, but no observation")
        else:
            self._require_parallel(result)
            outcome = self._parallel_outcome(result, endings)
        return AgentResults(observations, rewards, endings, infos, outcome)

    def _open(self, result: DictResult) -> tuple[ByAgent, ...]:
        if result.failure is not None:
            raise EnvError(result.failure, self._env)
        if ALL in result.dicts[0]:
            raise self._refuse(ALL, "has an observation, but that id is kept for the whole env")
        return result.dicts

    def _refuse_unknown_agents(
        self, result: DictResult, rewards: ByAgent, endings: ByAgent
    ) -> None:
        observations = result.dicts[0]
        infos = result.dicts[4].keys() - _COMMON
        for what, named in ("a reward", rewards), ("an end", endings), ("an info", infos):
            for agent in named:
                known = agent in observations or agent in self._alive or agent in self._ended
                if not (known or agent in result.declared):
                    raise self._refuse(
                        agent,
                        f"has {what}, but has had no observation and is not in the env's "
                        "`agents` or `possible_agents`",
                    )

    def _require_parallel(self, result: DictResult) -> None:
        """A live agent that is in one of the first four dicts is in them all."""
        parts = result.dicts[:4]
        for agent in self._alive:
            held = [agent in part for part in parts]
            if any(held) and not all(held):
                lacking = ("observations", "rewards", "terminateds", "truncateds")
                raise self._refuse(
                    agent,
                    f"is missing from the {lacking[held.index(False)]}. Without {ALL!r} in the "
                    "flags, an agent must be in all of the dicts or in none",
                )

    def _parallel_outcome(self, result: DictResult, endings: dict[Agent, Flags]) -> Flags:
        observations = result.dicts[0]
        going_on = [agent for agent in observations if agent not in endings]
        if going_on and result.agents == ():
            raise self._refuse(going_on[0], "has not ended, but the env's `agents` is empty")
        listed = self._alive if result.agents is None else result.agents
        if going_on or any(a not in endings and a not in self._ended for a in listed):
            return GOING_ON
        return outcome_of(endings)

    def _flag(self, agent: Agent, value: Any, name: str) -> bool:
        return value if type(value) is bool else bool(self._number(agent, value, name))

    def _number(self, agent: Agent, value: Any, name: str) -> float:
        try:
            return read_number(value, name)
        except SpaceMismatch as mismatch:
            raise self._refuse(agent, f"has an unfit value: {mismatch}") from None

    def _refuse(self, agent: Agent, problem: str) -> ConventionError:
        return ConventionError(f"env {self._env}: agent {agent!r} {problem}", self._env)
