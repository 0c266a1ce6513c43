"""Plays a policy on a borrowed pool, and notices if anything else moves the rows meanwhile."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.multi.interleave import Interleaver
from manyenv.pool.engine import Engine
from manyenv.pool.loan import Loan
from manyenv.rollouts.evaluation import actions_and_state


class MoveCheck:
    """The engine refuses other threads. A signal handler, though, runs on the borrower's own."""

    def __init__(self, engine: Engine, loan: Loan, user: str) -> None:
        self._engine, self._loan, self._user = engine, loan, user
        self._shown: list[bytes] = []
        self._expected, loan.displaced = loan.moves, False
        loan.before_move = self._remember

    def before_own_move(self) -> None:
        """For a move that does not follow `after_policy`."""
        self._loan.before_move = None

    def after_own_move(self) -> None:
        """Call it once the move's results have been read from the buffers."""
        loan = self._loan
        self._expected += 1
        loan.displaced, loan.before_move = False, self._remember
        if loan.moves != self._expected:
            raise self._disturbed()

    def after_policy(self) -> None:
        """A policy may look ahead on the pool, if it restores what it found."""
        loan = self._loan
        loan.before_move = None
        if (moves := loan.moves) != self._expected:
            if loan.displaced or self._showing() != self._shown:
                raise self._disturbed()
            self._expected = moves

    def _remember(self) -> None:
        """What the policy was given will not do: it may be a view, or the policy may change it."""
        self._shown = self._showing()

    def _showing(self) -> list[bytes]:
        layout, fetch = self._engine.observation_layout, self._engine.ops.fetch
        batches = zip(layout.leaves, layout.split(self._engine.observations()), strict=True)
        return [fetch(batch).tobytes() for leaf, batch in batches if leaf.fixed]

    def _disturbed(self) -> RuntimeError:
        return RuntimeError(
            f"{self._user} cannot go on: a signal handler or the policy has stepped, reset or "
            "restored the pool meanwhile, so the results would be wrong. A handler should only "
            "set a flag, and a policy that looks ahead must restore the pool as it found it."
        )


def policy_by_agent(policy: Callable[..., Any], engine: Engine) -> Callable[..., Any]:
    """A policy for a flattened pool, as one for the same envs by agent."""
    agents = engine.description.agents
    assert agents is not None
    interleaver, rows = Interleaver(agents), engine.num_envs * len(agents)

    def by_agent(observations: Any, *recurrent: Any) -> Any:
        flat = interleaver.observations(observations)
        if not recurrent:
            return interleaver.actions(policy(flat), rows)
        state, starts = recurrent
        actions, state = actions_and_state(policy(flat, state, np.repeat(starts, len(agents))))
        return interleaver.actions(actions, rows), state

    return by_agent
