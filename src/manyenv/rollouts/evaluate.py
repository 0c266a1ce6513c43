"""`manyenv.evaluate`."""

import functools
from collections.abc import Callable
from typing import Any, overload

import numpy as np
from gymnasium.vector import AutoresetMode
from tqdm import tqdm

from manyenv.core.agents import Agent
from manyenv.core.errors import EnvError, ResetNeeded, positive, positive_or_none
from manyenv.multi.flat import FlatPool
from manyenv.multi.pool import MultiPool, engine_under
from manyenv.pool.engine import Engine
from manyenv.pool.loan import Loan
from manyenv.pool.pool import Pool
from manyenv.rollouts import remote
from manyenv.rollouts.borrowing import MoveCheck, policy_by_agent
from manyenv.rollouts.evaluation import (
    MOST_REPLAYS,
    Evaluation,
    actions_and_state,
    by_agent,
    episode_seeds,
)

_USER = "evaluate()"
_IDLE = -1


@overload
def evaluate(
    envs: Pool,
    policy: Callable[..., Any],
    episodes: int,
    seed: int = 0,
    *,
    state: Any = None,
    max_episode_steps: int | None = None,
    progress: bool = True,
    on_workers: bool = False,
) -> Evaluation: ...
@overload
def evaluate(
    envs: MultiPool | FlatPool,
    policy: Callable[..., Any],
    episodes: int,
    seed: int = 0,
    *,
    state: Any = None,
    max_episode_steps: int | None = None,
    progress: bool = True,
    on_workers: bool = False,
) -> dict[Agent, Evaluation]: ...


def evaluate(
    envs: Pool | MultiPool | FlatPool,
    policy: Callable[..., Any],
    episodes: int,
    seed: int = 0,
    *,
    state: Any = None,
    max_episode_steps: int | None = None,
    progress: bool = True,
    on_workers: bool = False,
) -> Evaluation | dict[Agent, Evaluation]:
    """Play exactly `episodes` episodes, each to its end. Episode k is reset with `seed + k`.

    For a policy that treats each row alone and deterministically, the result does not depend on
    the pool's size, backend or autoreset mode. The pool needs a reset afterwards.

    Args:
        envs: A pool with the capabilities "seed" and "masked_reset". From a multi-agent one,
            flattened or not, the result is a dict with each agent's evaluation.
        policy: `policy(obs) -> actions`, on a batch of all the pool's rows.
        episodes: How many to play.
        seed: The first episode's seed.
        state: The first state of a recurrent policy, which is then called as
            `policy(obs, state, starts) -> actions, state`. `starts` marks the rows that show an
            episode's first observation, and whose state the policy must clear.
        max_episode_steps: Cuts an episode at this length, for envs that may never end.
        progress: Show a progress bar.
        on_workers: On Ray, send a copy of the policy to each worker, with a share of the episodes.
    """
    engine, flat = engine_under(envs, _USER, owns=False), isinstance(envs, FlatPool)
    engine.require("masked_reset", _USER)
    engine.require("seed", _USER)
    seeds = episode_seeds(seed, positive("episodes", episodes))
    cap = positive_or_none("max_episode_steps", max_episode_steps)
    if on_workers:
        result = _evaluate_on_workers(policy, seeds, state, cap, flat, engine)
    else:
        result = _evaluate(policy, seeds, state, cap, flat, engine, progress)
    return by_agent(result, engine.description.agents)


def _evaluate(
    policy: Callable[..., Any],
    seeds: np.ndarray,
    state: Any,
    cap: int | None,
    flat: bool,
    engine: Engine,
    progress: bool = False,
) -> Evaluation:
    policy, recurrent = policy_by_agent(policy, engine) if flat else policy, state is not None

    def play(loan: Loan) -> Evaluation:
        nonlocal state
        check = MoveCheck(engine, loan, _USER)
        try:
            evaluator = _Evaluator(engine, check, seeds, cap)
            while not evaluator.is_done:
                if not recurrent:
                    actions = policy(evaluator.observations)
                else:
                    starts = engine.ops.send(evaluator.starts.copy())
                    actions, state = actions_and_state(
                        policy(evaluator.observations, state, starts)
                    )
                check.after_policy()
                bar.update(evaluator.step(actions))
        except ResetNeeded:
            # A step that was not ours may have ended an episode.
            check.after_own_move()
            raise
        return evaluator.result

    engine.end_episodes(f"was used by {_USER}")
    with tqdm(total=len(seeds), unit=" episodes", leave=False, disable=not progress) as bar:
        work = functools.partial(engine.without_learning, play)
        return engine.lend(_USER, AutoresetMode.DISABLED, work, ends_episodes=True)


def _evaluate_on_workers(
    policy: Callable[..., Any],
    seeds: np.ndarray,
    state: Any,
    cap: int | None,
    flat: bool,
    engine: Engine,
) -> Evaluation:
    blocks, count = remote.require_able(engine, _USER), engine.num_envs
    shares = np.split(seeds, [len(seeds) * block.start // count for block in blocks[1:]])
    each = len(engine.description.agents or ()) if flat else 1  # The policy's rows for an env.
    states = [
        remote.rows_of(state, range(block.start * each, block.stop * each), count * each)
        for block in blocks
    ]
    jobs = [
        functools.partial(_play_share, policy, share, own, cap, flat)
        for share, own in zip(shares, states, strict=True)
    ]
    engine.end_episodes(f"was used by {_USER}")
    parts = [part for part in remote.play(engine, _USER, jobs) if part]
    returns, lengths, capped = map(np.concatenate, zip(*parts, strict=True))
    return Evaluation(returns, lengths, seeds, capped)


def _play_share(
    policy: Callable[..., Any], seeds: np.ndarray, *settings: Any
) -> tuple[np.ndarray, ...]:
    if not len(seeds):
        return ()
    result = _evaluate(policy, seeds, *settings)
    return result.returns, result.lengths, result.capped


class _Evaluator:
    """Deals the episodes out to rows, in order, as rows come free."""

    def __init__(
        self, engine: Engine, check: MoveCheck, seeds: np.ndarray, cap: int | None
    ) -> None:
        self._engine, self._check = engine, check
        self._cap = cap
        count, rows, reward_shape = len(seeds), engine.num_envs, engine.description.reward_shape
        self.result = Evaluation(
            np.zeros((count, *reward_shape)),
            np.zeros(count, np.int64),
            seeds,
            np.zeros(count, np.bool_),
        )
        self._replays = np.zeros(count, np.int64)
        self._dealt = 0
        self._episode = np.full(rows, _IDLE)
        self._returns = np.zeros((rows, *reward_shape))
        self._lengths = np.zeros(rows, np.int64)
        self._can_rest = "rest" in engine.capabilities
        everyone = np.ones(rows, np.bool_)
        self._deal(everyone)
        self._start(everyone)

    def step(self, actions: Any) -> int:
        """Returns how many episodes this step finished."""
        engine, playing = self._engine, self.playing
        mask = playing if self._some_rest else None
        self.observations, _, terminated, truncated, info = engine.step(actions, mask)
        if engine.description.agents:
            ended = info["episode_over"]
        else:
            ended = engine.ops.fetch(terminated | truncated)
        self._returns += engine.last_rewards()
        self._check.after_own_move()
        self._lengths += 1
        over = ended if self._cap is None else ended | (playing & (self._lengths >= self._cap))
        if not np.count_nonzero(over):
            self.starts = over
            return 0
        finished = over & playing
        if engine.restarts:
            lost = info["restarted"] & playing
            self._count_replays(lost)
            finished &= ~lost
        episodes = self._episode[finished]
        self.result.returns[episodes] = self._returns[finished]
        self.result.lengths[episodes] = self._lengths[finished]
        self.result.capped[episodes] = ~ended[finished]
        self._deal(finished)
        # Idle rows that cannot rest play on, and are ignored.
        self._start(over & self.playing if self._can_rest else over)
        return len(episodes)

    def _deal(self, free: np.ndarray) -> None:
        rows = free.nonzero()[0][: len(self.result.seeds) - self._dealt]
        self._episode[free] = _IDLE
        self._episode[rows] = self._dealt + np.arange(len(rows))
        self._dealt += len(rows)
        self.playing = self._episode != _IDLE
        count = np.count_nonzero(self.playing)
        self.is_done, self._some_rest = not count, self._can_rest and count < len(self.playing)

    def _start(self, rows: np.ndarray) -> None:
        self.starts = rows
        self._returns[rows] = self._lengths[rows] = 0
        if np.count_nonzero(rows) and not self.is_done:
            seeds = self.result.seeds[self._episode]
            self._check.before_own_move()
            self.observations, _ = self._engine.reset(seed=seeds, mask=rows)
            self._check.after_own_move()

    def _count_replays(self, lost: np.ndarray) -> None:
        for row in lost.nonzero()[0].tolist():
            episode = self._episode[row]
            self._replays[episode] += 1
            if self._replays[episode] > MOST_REPLAYS:
                seed = self.result.seeds[episode]
                message = f"the episode with seed {seed} was lost {self._replays[episode]} times"
                raise EnvError(f"{message}, last on env {row}; the log has the causes", row)
