"""A multi-agent pool's row, as an env with all its agents."""

from typing import Any

from manyenv.adapters.poll.actions import ActionCheck
from manyenv.adapters.poll.ledger import Ledger, outcome_of
from manyenv.adapters.poll.turn import Landed, Turn
from manyenv.core.agents import ALL, Agent, ByAgent
from manyenv.multi.handle import MultiHandle


class RosterAgents:
    def __init__(self, handle: MultiHandle) -> None:
        if ALL in handle.action_spaces:
            raise ValueError(f"to_poll() keeps the id {ALL!r} for the whole env; an agent has it")
        self._handle = handle
        self._checks = {agent: ActionCheck(space) for agent, space in handle.action_spaces.items()}
        self._blanks = handle.blank_actions()
        self._ledgers: dict[int, Ledger] = {}

    def begin(self, row: Landed) -> Turn:
        self._ledgers[row.env] = Ledger()
        return self.advance(row)

    def advance(self, row: Landed) -> Turn:
        ledger = self._ledgers[row.env]
        if row.restarted:
            return ledger.cut()
        observations, rewards, endings, infos = self._handle.read_row(row.observation, row.info)
        outcome = outcome_of(endings) if row.terminated or row.truncated else (False, False)
        return ledger.enter(observations, rewards, endings, infos, outcome)

    def check(self, env: int, agent: Agent, action: Any) -> Any:
        return self._checks[agent](action)

    def pack(self, env: int, actions: ByAgent) -> list[Any]:
        return [leaf for a, blank in self._blanks.items() for leaf in actions.get(a, blank)]

    def unwrap(self, env: Any) -> Any:
        """The PettingZoo env, without its bridge."""
        return env.env
