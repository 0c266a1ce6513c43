"""An ordinary pool's row, as an env with one agent."""

from typing import Any

from gymnasium import spaces

from manyenv.adapters.poll.actions import ActionCheck
from manyenv.adapters.poll.turn import ALL, Agent, ByAgent, Landed, Turn

AGENT = "agent0"


class SingleAgent:
    def __init__(self, action_space: spaces.Space) -> None:
        self._check = ActionCheck(action_space)

    def begin(self, row: Landed) -> Turn:
        flags = {AGENT: False, ALL: False}
        return Turn({AGENT: row.observation}, {}, flags, dict(flags), {AGENT: row.info}, (AGENT,))

    def advance(self, row: Landed) -> Turn:
        _, observation, reward, terminated, truncated, info, restarted = row
        return Turn(
            {AGENT: observation},
            {AGENT: reward},
            {AGENT: terminated, ALL: terminated},
            {AGENT: truncated, ALL: truncated},
            {AGENT: {"restarted": True, "valid": False} if restarted else info},
            None if terminated or truncated else (AGENT,),
        )

    def check(self, env: int, agent: Agent, action: Any) -> Any:
        return self._check(action)

    def pack(self, env: int, actions: ByAgent) -> list[Any]:
        return actions[AGENT]

    def unwrap(self, env: Any) -> Any:
        return env
