"""Plays the episodes of an evaluation on one engine."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode
from tqdm import tqdm

from manyenv.core.errors import EnvError, ResetNeeded
from manyenv.pool.current_info import current_info
from manyenv.pool.engine import Engine
from manyenv.pool.loan import Loan
from manyenv.rollouts.borrowing import MoveCheck, Player
from manyenv.rollouts.evaluation import MOST_REPLAYS, actions_and_state
from manyenv.rollouts.infos import InfoRecorder, without_finals

USER = "evaluate()"
_IDLE = -1


class Scores(NamedTuple):
    """One entry for each episode."""

    returns: np.ndarray
    lengths: np.ndarray
    capped: np.ndarray
    infos: InfoRecorder


def play(
    player: Player,
    seeds: np.ndarray,
    state: Any,
    cap: int | None,
    engine: Engine,
    progress: bool = False,
) -> Scores:
    policy, recurrent = player.policy_for(engine), state is not None

    def play_all(loan: Loan) -> Scores:
        nonlocal state
        check = MoveCheck(engine, loan, USER)
        try:
            evaluator = _Evaluator(engine, check, player, seeds, cap)
            while not evaluator.is_done:
                if not recurrent:
                    actions = policy(*evaluator.shown)
                else:
                    starts = engine.ops.send(evaluator.starts.copy())
                    actions, state = actions_and_state(policy(*evaluator.shown, state, starts))
                check.after_policy()
                bar.update(evaluator.step(actions))
        except ResetNeeded:
            # A step that was not ours may have ended an episode.
            check.after_own_move()
            raise
        return evaluator.scores

    engine.end_episodes(f"was used by {USER}")
    mode = (
        AutoresetMode.DISABLED if "masked_reset" in engine.capabilities else engine.autoreset_mode
    )
    with tqdm(total=len(seeds), unit=" episodes", leave=False, disable=not progress) as bar:
        work: Callable[[Loan], Scores] = functools.partial(engine.without_learning, play_all)
        return engine.lend(USER, mode, work, ends_episodes=True, env_infos=player.sees_infos)


class _Evaluator:
    """Deals the episodes out to rows, in order, as rows come free.

    If rows cannot be reset one by one, it waits until all are free.

    Attributes:
        shown: The policy's first arguments: the observations and, if it wants that, the info.
    """

    playing: np.ndarray
    _some_rest: Any

    def __init__(
        self, engine: Engine, check: MoveCheck, player: Player, seeds: np.ndarray, cap: int | None
    ) -> None:
        self._engine, self._check, self._seeds, self._cap = engine, check, seeds, cap
        self._with_info = player.with_info
        engine.info_log.is_wanted |= player.with_info
        count, rows, reward_shape = len(seeds), engine.num_envs, engine.description.reward_shape
        self.scores = Scores(
            np.zeros((count, *reward_shape)),
            np.zeros(count, np.int64),
            np.zeros(count, np.bool_),
            InfoRecorder(player.info_keys, count, engine.description.agents),
        )
        self._infos = self.scores.infos if player.info_keys else None
        self._replays = np.zeros(count, np.int64)
        self._dealt = 0
        self._episode = np.full(rows, _IDLE)
        self._returns = np.zeros((rows, *reward_shape))
        self._lengths = np.zeros(rows, np.int64)
        self._can_rest = "rest" in engine.capabilities
        self._in_waves = "masked_reset" not in engine.capabilities
        self._everyone = np.ones(rows, np.bool_)
        self._deal(self._everyone)
        self._start(self._everyone)

    def step(self, actions: Any) -> int:
        """Returns how many episodes this step finished."""
        engine, playing = self._engine, self.playing
        mask = playing if self._some_rest else None
        observations, _, terminated, truncated, info = engine.step(actions, mask)
        if engine.description.agents:
            ended = info["episode_over"]
        else:
            ended = engine.ops.fetch(terminated | truncated)
        self._returns += engine.last_rewards()
        self._check.after_own_move()
        self._lengths += 1
        if self._infos and engine.autoreset_mode is AutoresetMode.SAME_STEP:
            self._infos.write_same_step(self._episode, info, ended, playing)
        elif self._infos:
            self._infos.write(self._episode, info, playing)
        self.shown: tuple[Any, ...] = (observations,)
        if self._with_info:
            self.shown += (without_finals(info) if mask is None else current_info(engine, USER),)
        over = ended if self._cap is None else ended | (playing & (self._lengths >= self._cap))
        if not np.count_nonzero(over):
            self.starts = over
            return 0
        finished = over & playing
        if engine.restarts:
            lost = info["restarted"] & playing
            self._count_replays(lost)
            self.scores.infos.clear(self._episode[lost])
            finished &= ~lost
        episodes = self._episode[finished]
        self.scores.returns[episodes] = self._returns[finished]
        self.scores.lengths[episodes] = self._lengths[finished]
        self.scores.capped[episodes] = ~ended[finished]
        if not self._in_waves:
            self._deal(finished)
            # Idle rows that cannot rest play on, and are ignored.
            self._start(over & self.playing if self._can_rest else over)
        elif np.count_nonzero(playing & ~finished):
            self.playing, self.starts = playing & ~finished, ~self._everyone
        else:
            self._deal(self._everyone)
            self._start(self._everyone)
        return len(episodes)

    def _deal(self, free: np.ndarray) -> None:
        rows = free.nonzero()[0][: len(self._seeds) - self._dealt]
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
            engine, seeds = self._engine, self._seeds[self._episode]
            self._check.before_own_move()
            observations, info = engine.reset(seed=seeds, mask=rows, automatic=True)
            self._check.after_own_move()
            if self._infos:
                self._infos.write(self._episode, info, rows & self.playing)
            self.shown = (
                (observations, current_info(engine, USER)) if self._with_info else (observations,)
            )

    def _count_replays(self, lost: np.ndarray) -> None:
        for row in lost.nonzero()[0].tolist():
            episode = self._episode[row]
            self._replays[episode] += 1
            if self._replays[episode] > MOST_REPLAYS:
                seed = self._seeds[episode]
                message = f"the episode with seed {seed} was lost {self._replays[episode]} times"
                raise EnvError(f"{message}, last on env {row}; the log has the causes", row)
