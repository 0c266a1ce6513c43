"""A row of dict-style envs, as an env with whatever agents it names."""

from typing import Any

import numpy as np

from manyenv.adapters.poll.actions import ActionCheck
from manyenv.adapters.poll.batches import split_results
from manyenv.adapters.poll.episode import PolledEpisode
from manyenv.adapters.poll.readers import PolledEnv, RowResult
from manyenv.core.agents import Agent, ByAgent
from manyenv.core.copies import own_copy
from manyenv.core.ledger import AgentResults
from manyenv.core.values import SpaceMismatch
from manyenv.executors.pickling import dumps_for_worker
from manyenv.sources.multi_agent.conventions import Conventions
from manyenv.sources.multi_agent.dict_env import DictAction, DictResult


class DictReader:
    split = staticmethod(split_results)

    def __init__(self, pickles: bool) -> None:
        self._pickles = pickles
        self._episodes: dict[int, _DictEpisode] = {}

    def begin(self, row: RowResult) -> PolledEnv:
        result = row.observation
        self._episodes[row.env] = episode = _DictEpisode(row.env, result.episode)
        return episode.take(result, episode.conventions.read_reset(result))

    def advance(self, row: RowResult) -> PolledEnv:
        episode, result = self._episodes[row.env], row.observation
        if row.restarted:
            return episode.truncate()
        return episode.take(result, episode.conventions.read_step(result))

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
        return [DictAction(self._episodes[env].token, actions)]


class _DictEpisode(PolledEpisode):
    def __init__(self, env: int, token: bytes) -> None:
        super().__init__()
        self.token = token
        self.conventions = Conventions(env, self.ledger.alive, self.ended)
        self.checks: dict[Agent, ActionCheck] = {}

    def take(self, result: DictResult, checked: AgentResults) -> PolledEnv:
        self.checks |= {agent: ActionCheck(space) for agent, space in result.spaces.items()}
        return self.enter(checked)
