"""Plays a policy on a borrowed pool, and notices if anything else moves the rows meanwhile."""

from collections.abc import Callable
from typing import Any, NamedTuple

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


class Player(NamedTuple):
    """A policy, and what it and its caller want to be shown."""

    policy: Callable[..., Any]
    flat: bool  # It is for a flattened multi-agent pool.
    with_info: bool
    info_keys: tuple[Any, ...]
    on_worker: bool = False

    @property
    def sees_infos(self) -> bool:
        """Beside its own pool, a policy may step that to look ahead."""
        return self.with_info or bool(self.info_keys) or not self.on_worker

    def policy_for(self, engine: Engine) -> Callable[..., Any]:
        """The policy, for results in the engine's own form."""
        policy, with_info, agents = self.policy, self.with_info, engine.description.agents
        if not (self.flat and agents):
            return policy
        interleaver, rows = Interleaver(agents), engine.num_envs * len(agents)

        def by_agent(observations: Any, *others: Any) -> Any:
            shown = [interleaver.observations(observations)]
            if with_info:
                shown.append(interleaver.infos(others[0]))
            if len(others) == with_info:
                return interleaver.actions(policy(*shown), rows)
            state, starts = others[-2:]
            answer = policy(*shown, state, np.repeat(starts, len(agents)))
            actions, state = actions_and_state(answer)
            return interleaver.actions(actions, rows), state

        return by_agent
