"""PettingZoo's Parallel envs, in which all agents act at once."""

from collections.abc import Mapping
from typing import Any

from manyenv.core.agents import Agent
from manyenv.core.values import SpaceMismatch
from manyenv.sources.multi_agent.bridge import Bridge, refill

_SEQUENCES = tuple, list
_RESET = ("observations", "infos")
_STEP = ("observations", "rewards", "terminations", "truncations", "infos")


class ParallelBridge(Bridge):
    """Its memory: the agents that are `acting`, in the env's order, and those `flagged` last."""

    turn_based = False

    def __init__(self, env: Any, limit: int | None, reports_state: bool) -> None:
        super().__init__(env, limit, reports_state)
        self._in_order = list(range(len(self._agents)))

    def _start(self, seed: int | None, options: dict[str, Any] | None) -> Any:
        observations, infos = _dicts(self.env.reset(seed=seed, options=options), _RESET)
        row = self.row
        acting = [self._number(agent) for agent in self.env.agents]
        for number in acting:
            self._show(number, observations, infos)
            row.alive[number] = row.active[number] = True
        self._memory = {"acting": acting, "flagged": []}
        row.show_state(self.env)
        return infos

    def _advance(self, actions: dict[Agent, Any], last: bool) -> Any:
        env, row, agents = self.env, self.row, self._agents.ids
        acted, flagged_before = self._memory["acting"], self._memory["flagged"]
        if not acted:
            return {}  # The episode began with no agents, and so is over.
        everyone = acted == self._in_order
        result = env.step(actions if everyone else {agents[n]: actions[agents[n]] for n in acted})
        observations, rewards, terminations, truncations, infos = _dicts(result, _STEP)
        if self._all_go_on(everyone and not (last or flagged_before), result):
            row.show_state(env)
            return infos
        alive, active, valid = row.alive, row.active, row.valid
        for agent, reward in rewards.items():
            number = self._number(agent)
            row.reward_view[number] = row.read_reward(number, reward)
        for number in acted:
            valid[number] = True
            if agents[number] not in rewards:
                raise SpaceMismatch(
                    f"agent {agents[number]!r} acted, and is missing from the rewards"
                )
        listed = [self._number(agent) for agent in env.agents]
        for number in listed:
            alive[number] = True
        flagged = []
        for number, agent in enumerate(agents):
            terminated, truncated = terminations.get(agent, False), truncations.get(agent, False)
            if terminated is not False or truncated is not False:
                terminated, truncated = row.read_flags(number, terminated, truncated)
            if terminated or truncated:
                alive[number] = False
                flagged.append(number)
                if number in flagged_before or not (valid[number] or agent in observations):
                    continue  # Some envs flag agents that have left, or never came.
            elif not alive[number]:
                if not valid[number]:
                    continue
                truncated = True  # It has left without a flag.
            self._show(number, observations, infos)
            if alive[number] and not last:
                active[number] = True
            else:
                alive[number] = False
                self._end(number, terminated, truncated or last)
        refill(acted, [number for number in listed if alive[number]])
        refill(flagged_before, flagged)
        row.show_state(env)
        return infos

    def _all_go_on(self, possible: bool, result: Any) -> bool:
        """Store the usual step, in which no agent ends. For any other, undo it and return False."""
        observations, rewards, terminations, truncations, infos = result
        row, agents = self.row, self._agents.ids
        if not (possible and self.env.agents == agents):
            return False
        try:
            for number, agent in enumerate(agents):
                if terminations.get(agent) is not False or truncations.get(agent) is not False:
                    break
                row.reward_view[number] = rewards.get(agent)
                row.show(number, observations[agent], infos.get(agent))
            else:
                if len(rewards) == len(agents):
                    row.mark_all_going_on()
                    return True
        except (KeyError, TypeError, ValueError):
            pass  # The long way finds it again, and says what it is.
        row.next_step([])
        return False

    def _show(self, number: int, observations: Any, infos: Any) -> None:
        agent = self._agents.ids[number]
        if agent not in observations:
            raise SpaceMismatch(
                f"agent {agent!r} is missing from the observations. Each agent in env.agents "
                "needs one, and so does an agent in the step that it leaves"
            )
        self.row.show(number, observations[agent], infos.get(agent))


def _dicts(result: Any, names: tuple[str, ...]) -> Any:
    if not isinstance(result, _SEQUENCES) or len(result) != len(names):
        raise SpaceMismatch(f"a Parallel env must return ({', '.join(names)}), got {result!r:.80}")
    for place, part in enumerate(result):
        if not isinstance(part, dict) and not isinstance(part, Mapping):
            raise SpaceMismatch(f"{names[place]} must be a dict by agent, got {part!r:.80}")
    return result
