"""`manyenv.collect`."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.core.copies import own_copy
from manyenv.core.device import NumpyOps
from manyenv.core.errors import positive
from manyenv.core.layout import Layout
from manyenv.core.machine import require_memory
from manyenv.core.values import unbatch_values
from manyenv.pool.actions import ActionWriter
from manyenv.pool.engine import Engine
from manyenv.pool.pool import Pool, engine_of
from manyenv.pool.stages.statistics import EpisodeStatistics
from manyenv.rollouts import remote
from manyenv.rollouts.rollout import Rollout, Share, assemble, share_of

# Asking the system what is free takes as long as a small rollout does.
_WORTH_CHECKING_BYTES = 2**27


def collect(
    envs: Pool, policy: Callable[[Any], Any], steps: int, *, on_workers: bool = False
) -> Rollout:
    """Step every row `steps` times, and return the transitions, whatever the pool's mode.

    It goes on from where the pool is. A pool that has never been reset is reset first, unseeded.

    Args:
        envs: A pool with the capability "masked_reset", or in SameStep mode.
        policy: `policy(obs) -> actions`, on a batch of all the pool's rows.
        steps: How many steps each row takes.
        on_workers: On Ray, send a copy of the policy to each worker, for that worker's rows.
    """
    engine = engine_of(envs, "collect()", owns=False)
    description, ops = engine.description, engine.ops
    shape = positive("steps", steps), envs.num_envs
    row_bytes = shape[0] * description.transition_bytes()
    if envs.num_envs * row_bytes > _WORTH_CHECKING_BYTES:
        require_memory(envs.num_envs, row_bytes)
    if on_workers:
        return _collect_on_workers(engine, policy, shape[0])
    obs, next_obs = (_Track(engine.observation_layout, shape, ops) for _ in range(2))
    action = _Track(description.action, shape, ops)
    reward = ops.zeros(shape, np.float64)
    terminated, truncated, valid = (ops.zeros(shape, np.bool_) for _ in range(3))
    taken, keeper = engine.buffers.actions, None
    if engine.source.traits.writes_to_actions:
        # Such an env gets the pool's own copy of its action, and may write to it.
        taken = [np.empty_like(buffer) for buffer in taken]
        keeper = ActionWriter(description.action, taken)
    with engine.borrowed("collect()", AutoresetMode.SAME_STEP, dense_finals=True):
        current = _begin(engine)
        for t in range(shape[0]):
            obs.write(t, current)
            chosen = policy(current)
            if keeper:
                keeper.write_all(chosen)
            current, reward[t], terminated[t], truncated[t], info = engine.step(chosen)
            action.write_leaves(t, taken)
            next_obs.write(t, info["final_obs"])
            valid[t] = info["valid"]
    return Rollout(obs.join(), action.join(), reward, next_obs.join(), terminated, truncated, valid)


def _begin(engine: Engine) -> Any:
    if engine.episodes.is_new:
        return engine.reset()[0]
    engine.episodes.require_started()
    return engine.observations()


def _collect_on_workers(engine: Engine, policy: Callable[[Any], Any], steps: int) -> Rollout:
    blocks = remote.require_able(engine, "collect()")
    with engine.borrowed("collect()", AutoresetMode.SAME_STEP):
        _begin(engine)
        shares = remote.play(
            engine, [functools.partial(_collect_share, policy, steps)] * len(blocks)
        )
    rollout = assemble(shares, blocks, engine.description)
    if statistics := engine.find(EpisodeStatistics):
        ended = rollout.terminated | rollout.truncated
        for step in zip(rollout.reward, np.ones_like(ended), ended, strict=True):
            statistics.add(None, *step)
    return rollout


def _collect_share(policy: Callable[[Any], Any], steps: int, pool: Pool) -> Share:
    return share_of(collect(pool, policy, steps), engine_of(pool, "a worker").description)


class _Track:
    """A batch for each step. A leaf of variable size is an array of objects."""

    def __init__(self, layout: Layout, shape: tuple[int, int], ops: NumpyOps) -> None:
        self._layout = layout
        self._arrays = [ops.zeros((*shape, *leaf.shape), leaf.dtype) for leaf in layout.leaves]

    def write(self, t: int, batch: Any) -> None:
        if self._layout.is_array:
            self._arrays[0][t] = batch
            return
        count, parts = self._arrays[0].shape[1], self._layout.split(batch)
        self.write_leaves(
            t,
            [
                part if leaf.fixed else unbatch_values(leaf.space, part, count)
                for leaf, part in zip(self._layout.leaves, parts, strict=True)
            ],
        )

    def write_leaves(self, t: int, parts: list[Any]) -> None:
        for leaf, array, part in zip(self._layout.leaves, self._arrays, parts, strict=True):
            array[t] = part if leaf.fixed else np.fromiter(map(own_copy, part), object, len(part))

    def join(self) -> Any:
        return self._layout.join(self._arrays)
