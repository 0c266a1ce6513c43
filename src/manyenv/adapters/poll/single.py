"""An ordinary pool's row, as an env with one agent."""

from typing import Any

from manyenv.adapters.poll.actions import ActionCheck
from manyenv.adapters.poll.batches import split_results
from manyenv.adapters.poll.readers import PolledEnv, RowResult
from manyenv.core.agents import ALL, ONLY_AGENT, Agent, ByAgent
from manyenv.core.layout import Layout


class SingleAgentReader:
    split = staticmethod(split_results)

    def __init__(self, actions: Layout) -> None:
        self._check = ActionCheck(actions.space)
        self._row_checks = list(map(ActionCheck, actions.row_spaces))

    def begin(self, row: RowResult) -> PolledEnv:
        flags = {ONLY_AGENT: False, ALL: False}
        return PolledEnv(
            {ONLY_AGENT: row.observation},
            {},
            flags,
            dict(flags),
            {ONLY_AGENT: row.info},
            (ONLY_AGENT,),
        )

    def advance(self, row: RowResult) -> PolledEnv:
        _, observation, reward, terminated, truncated, info, valid, restarted = row
        if restarted:
            info = {"restarted": True, "valid": False}
        elif not valid:
            # A simulator fell silent. Its pool keeps the last reward out of such a row.
            reward, info["valid"] = info.pop("expired_reward", reward), False
        return PolledEnv(
            {ONLY_AGENT: observation},
            {ONLY_AGENT: reward},
            {ONLY_AGENT: terminated, ALL: terminated},
            {ONLY_AGENT: truncated, ALL: truncated},
            {ONLY_AGENT: info},
            None if terminated or truncated else (ONLY_AGENT,),
        )

    def check(self, env: int, agent: Agent, action: Any) -> Any:
        return (self._row_checks[env] if self._row_checks else self._check)(action)

    def pack(self, env: int, actions: ByAgent) -> list[Any]:
        return actions[ONLY_AGENT]
