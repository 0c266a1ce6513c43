"""`manyenv.evaluate`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode
from tqdm import tqdm

from manyenv.core.errors import EnvError, positive, positive_or_none
from manyenv.pool.engine import Engine
from manyenv.pool.pool import Pool, engine_of
from manyenv.rollouts import remote
from manyenv.rollouts.evaluation import MOST_REPLAYS, Evaluation, actions_and_state, episode_seeds

_IDLE = -1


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
) -> Evaluation:
    """Play exactly `episodes` episodes, each to its end. Episode k is reset with `seed + k`.

    For a policy that treats each row alone and deterministically, the result does not depend on
    the pool's size, backend or autoreset mode. The pool needs a reset afterwards.

    Args:
        envs: A pool with the capabilities "seed" and "masked_reset".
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
    engine = engine_of(envs, "evaluate()", owns=False)
    engine.require("masked_reset", "evaluate()")
    engine.require("seed", "evaluate()")
    seeds = episode_seeds(seed, positive("episodes", episodes))
    cap = positive_or_none("max_episode_steps", max_episode_steps)
    if on_workers:
        return _evaluate_on_workers(engine, policy, seeds, state, cap)
    engine.end_episodes("was used by evaluate()")
    bar = tqdm(total=len(seeds), unit=" episodes", leave=False, disable=not progress)
    try:
        with bar, engine.not_learning(), engine.borrowed("evaluate()", AutoresetMode.DISABLED):
            player, recurrent = _Player(engine, seeds, cap), state is not None
            while player.playing.any():
                if not recurrent:
                    actions = policy(player.observations)
                else:
                    starts = engine.ops.send(player.starts.copy())
                    actions, state = actions_and_state(policy(player.observations, state, starts))
                bar.update(player.step(actions))
    finally:
        engine.end_episodes("was used by evaluate()")
    return player.result


def _evaluate_on_workers(
    engine: Engine, policy: Callable[..., Any], seeds: np.ndarray, state: Any, cap: int | None
) -> Evaluation:
    blocks, rows = remote.require_able(engine, "evaluate()"), engine.num_envs
    shares = np.split(seeds, [len(seeds) * block.start // rows for block in blocks[1:]])
    jobs: list[Callable[[Pool], Any]] = [
        functools.partial(_play_share, policy, share, remote.rows_of(state, block, rows), cap)
        for block, share in zip(blocks, shares, strict=True)
    ]
    engine.end_episodes("was used by evaluate()")
    parts = [part for part in remote.play(engine, jobs) if part]
    returns, lengths, capped = map(np.concatenate, zip(*parts, strict=True))
    return Evaluation(returns, lengths, seeds, capped)


def _play_share(
    policy: Callable[..., Any], seeds: np.ndarray, state: Any, cap: int | None, pool: Pool
) -> tuple[np.ndarray, ...]:
    if not len(seeds):
        return ()
    settings: Any = {"state": state, "max_episode_steps": cap, "progress": False}
    result = evaluate(pool, policy, len(seeds), int(seeds[0]), **settings)
    return result.returns, result.lengths, result.capped


class _Player:
    """Deals the episodes out to rows, in order, as rows come free."""

    def __init__(self, engine: Engine, seeds: np.ndarray, cap: int | None) -> None:
        self._engine = engine
        self._cap = cap
        count, rows = len(seeds), engine.num_envs
        self.result = Evaluation(
            np.zeros(count), np.zeros(count, np.int64), seeds, np.zeros(count, np.bool_)
        )
        self._replays = np.zeros(count, np.int64)
        self._dealt = 0
        self._episode = np.full(rows, _IDLE)
        self._returns = np.zeros(rows)
        self._lengths = np.zeros(rows, np.int64)
        self._can_rest = "rest" in engine.capabilities
        everyone = np.ones(rows, np.bool_)
        self._deal(everyone)
        self._start(everyone)

    def step(self, actions: Any) -> int:
        """Returns how many episodes this step finished."""
        engine, playing = self._engine, self.playing
        mask = playing if self._can_rest and not playing.all() else None
        self.observations, _, terminated, truncated, info = engine.step(actions, mask)
        ended = engine.ops.fetch(terminated | truncated)
        self._returns += engine.last_rewards()
        self._lengths += 1
        over = ended if self._cap is None else ended | (playing & (self._lengths >= self._cap))
        if not over.any():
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

    def _start(self, rows: np.ndarray) -> None:
        self.starts = rows
        self._returns[rows] = self._lengths[rows] = 0
        if rows.any() and self.playing.any():
            seeds = self.result.seeds[self._episode]
            self.observations, _ = self._engine.reset(seed=seeds, mask=rows)

    def _count_replays(self, lost: np.ndarray) -> None:
        for row in lost.nonzero()[0].tolist():
            episode = self._episode[row]
            self._replays[episode] += 1
            if self._replays[episode] > MOST_REPLAYS:
                seed = self.result.seeds[episode]
                message = f"the episode with seed {seed} was lost {self._replays[episode]} times"
                raise EnvError(f"{message}, last on env {row}; the log has the causes", row)
