"""Reads the rows of a multi-agent pool, each of which is a record of all its agents."""

from typing import Any, cast

from manyenv.adapters.poll.actions import ActionCheck
from manyenv.adapters.poll.ledger import Flags, Ledger, outcome_of
from manyenv.adapters.poll.turn import ALL, Agent, ByAgent, Landed, Turn
from manyenv.multi.blanks import blank_of
from manyenv.multi.records import Records
from manyenv.multi.roster import ACTIVE, TERMINATED, TRUNCATED, info_key, roster_in
from manyenv.pool.handle import Handle


class RosterAgents:
    def __init__(self, handle: Handle) -> None:
        self._roster = roster = roster_in(handle.pool.single_observation_space)
        if ALL in roster.numbers:
            raise ValueError(f"to_poll() keeps the id {ALL!r} for the whole env; an agent has it")
        layouts = dict(zip(roster.agents, roster.actions, strict=True))
        self._checks = {agent: ActionCheck(layout.space) for agent, layout in layouts.items()}
        # For agents that are not to act, in the order of the pool's leaves.
        self._blanks = {
            agent: [
                leaf.space.sample() if leaf.has_own_batches else blank_of(leaf)
                for leaf in layouts[agent].leaves
            ]
            for agent in cast(ByAgent, handle.description.action.tree)
        }
        self._renamed = {info_key(agent): agent for agent in roster.agents}
        self._ledgers: dict[int, Ledger] = {}

    def begin(self, row: Landed) -> Turn:
        self._ledgers[row.env] = Ledger()
        return self.advance(row)

    def advance(self, row: Landed) -> Turn:
        roster, ledger = self._roster, self._ledgers[row.env]
        if row.restarted:
            return ledger.cut()
        one = row.observation
        records = Records(roster, (one[0][None], [one[1]]) if roster.objects else one[None])
        marks, paid = records.fields["marks"][0].tolist(), records.fields["rewards"][0].tolist()
        infos = {self._renamed.get(key, key): info for key, info in row.info.items()}
        observations, rewards = {}, {}
        endings: dict[Agent, Flags] = {}
        for number, agent in enumerate(roster.agents):
            flags = marks[TERMINATED][number], marks[TRUNCATED][number]
            if marks[ACTIVE][number] or any(flags):
                observations[agent] = records.one(roster.observations[number], 0)
            if paid[number]:
                rewards[agent] = paid[number]
            if any(flags):
                endings[agent] = flags
                if roster.statistics:
                    totals = {name: records.fields[name][0, number] for name in "rlt"}
                    infos[agent] = {**infos.get(agent, {}), "episode": totals}
        outcome = outcome_of(endings) if row.terminated or row.truncated else (False, False)
        return ledger.enter(observations, rewards, endings, infos, outcome)

    def check(self, env: int, agent: Agent, action: Any) -> Any:
        return self._checks[agent](action)

    def pack(self, env: int, actions: ByAgent) -> list[Any]:
        return [leaf for a, blank in self._blanks.items() for leaf in actions.get(a, blank)]

    def unwrap(self, env: Any) -> Any:
        return env.env
