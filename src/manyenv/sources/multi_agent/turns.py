"""PettingZoo's AEC envs, in which agents take turns."""

from typing import Any

from manyenv.core.agents import Agent
from manyenv.core.copies import own_copy
from manyenv.core.values import SpaceMismatch
from manyenv.sources.multi_agent.bridge import Bridge, refill


class TurnBridge(Bridge):
    """A step is one move, and then the `step(None)` of each dead agent that comes up.

    The env gets the very calls that PettingZoo's `agent_iter` loop makes, so only an agent whose
    turn it is gets a new observation and its accumulated reward.

    Its memory: the agent that is `acting`, if any; those `playing`; and for each agent, whether it
    has `acted` and awaits the outcome, and the reward that it is `owed`.
    """

    turn_based = True

    def _start(self, seed: int | None, options: dict[str, Any] | None) -> Any:
        env, row, count = self.env, self.row, len(self._agents.ids)
        env.reset(seed=seed, options=options)
        self._memory = {
            "acting": [],
            "playing": [],
            "acted": [False] * count,
            "owed": [0.0] * count,
        }
        infos: dict[Agent, Any] = {}
        # A reset cannot report an end, so an agent that starts dead waits for the first step.
        if env.agents:
            agent = env.agent_selection
            if not (env.terminations[agent] or env.truncations[agent]):
                number = self._number(agent)
                self._take_turn(number, env.last(), infos, False)
                # Nor can it report a reward.
                self._memory["owed"][number] = float(row.reward_view[number])
                row.reward_view[number] = 0.0
        row.show_state(env)
        self._mark_players()
        return infos

    def _advance(self, actions: dict[Agent, Any], last: bool) -> Any:
        env, row, agents = self.env, self.row, self._agents.ids
        for number in self._memory["acting"]:
            # First, since the env may change the action that it is given.
            row.note_move(number, actions[agents[number]])
            env.step(actions[agents[number]])
            self._memory["acted"][number] = True
        self._memory["acting"].clear()
        infos: dict[Agent, Any] = {}
        while env.agents:
            number = self._number(env.agent_selection)
            if number in self._departed:
                # It is back at once. Its last observation must not be written over, so it waits.
                row.show_state(env)
                break
            if self._take_turn(number, env.last(), infos, last):
                row.show_state(env)
                break
            if len(env.agents) == 1:
                row.show_state(env)  # An env with no agents may have no state to give.
            env.step(None)
            if env.agents and env.agent_selection == agents[number] and _is_dead(env):
                raise SpaceMismatch(
                    f"agent {agents[number]!r} is still selected after its step(None)"
                )
        if last:
            self._cut_short(infos)
        else:
            self._mark_players()
        return infos

    def _take_turn(self, number: int, turn: Any, infos: dict[Agent, Any], last: bool) -> bool:
        """Hand an agent what `last()` gives. Returns whether it is alive, as the env sees it."""
        row, memory = self.row, self._memory
        observation, reward, terminated, truncated, info = turn
        row.show(number, observation, info)
        row.reward_view[number] = row.read_reward(number, reward) + memory["owed"][number]
        row.valid[number] = memory["acted"][number]
        memory["acted"][number], memory["owed"][number] = False, 0.0
        terminated, truncated = row.read_flags(number, terminated, truncated)
        if terminated or truncated or last:
            self._end(number, terminated, truncated or last)
            info = own_copy(info)  # The env may change it in the dead steps that follow.
        else:
            row.active[number] = True
            memory["acting"].append(number)
        infos[self._agents.ids[number]] = info
        return not (terminated or truncated)

    def _cut_short(self, infos: dict[Agent, Any]) -> None:
        """At the time limit, those who wait get their last observation and reward out of turn."""
        env = self.env
        for agent in env.agents:
            if (number := self._number(agent)) not in self._departed:
                flags = env.terminations[agent], env.truncations[agent]
                turn = env.observe(agent), env._cumulative_rewards[agent], *flags, env.infos[agent]  # noqa: SLF001
                self._take_turn(number, turn, infos, True)

    def _mark_players(self) -> None:
        playing, alive = list(map(self._number, self.env.agents)), self.row.alive
        for number in playing:
            alive[number] = True
        for number in self._memory["playing"]:
            if not (alive[number] or number in self._departed):
                raise SpaceMismatch(
                    f"agent {self._agents.ids[number]!r} left env.agents before its last turn. "
                    "A dead agent stays until it has been selected and stepped with None"
                )
        refill(self._memory["playing"], playing)


def _is_dead(env: Any) -> bool:
    return bool(env.terminations[env.agent_selection] or env.truncations[env.agent_selection])
