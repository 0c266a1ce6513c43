"""The result of `collect`, and the short form in which a worker sends its share of one."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from manyenv.core.buffers import ShardSpec

_THREADS = 8


@dataclass(frozen=True, eq=False)
class Rollout:
    """The result of `collect`: arrays that lead with `(steps, num_envs)`, nested as the spaces are.

    Attributes:
        obs: What the policy saw.
        action: What it chose, in the action space's dtypes.
        reward, terminated, truncated: As in Gymnasium.
        next_obs: What the action led to, even where the episode then ended.
        valid: False only for a step lost to a fault.
    """

    obs: Any
    action: Any
    reward: Any
    next_obs: Any
    terminated: Any
    truncated: Any
    valid: Any


class Share(NamedTuple):
    """A list has an array for each leaf."""

    obs: list[np.ndarray]
    action: list[np.ndarray]
    reward: np.ndarray
    terminated: np.ndarray
    truncated: np.ndarray
    # `next_obs` is the following `obs`, but for these steps and rows.
    breaks: tuple[np.ndarray, ...]
    next_obs: list[np.ndarray]


def share_of(rollout: Rollout, description: ShardSpec) -> Share:
    broken = rollout.terminated | rollout.truncated
    broken[-1] = True
    breaks, split = (
        np.divmod(np.flatnonzero(broken), broken.shape[1]),
        description.observation.split,
    )
    return Share(
        split(rollout.obs),
        description.action.split(rollout.action),
        rollout.reward,
        rollout.terminated,
        rollout.truncated,
        breaks,
        [leaf[breaks] for leaf in split(rollout.next_obs)],
    )


def assemble(shares: list[Share], blocks: list[range], description: ShardSpec) -> Rollout:
    def empty(like: np.ndarray) -> np.ndarray:
        return np.empty((len(like), blocks[-1].stop, *like.shape[2:]), like.dtype)

    first = shares[0]
    obs, next_obs, action = ([*map(empty, parts)] for parts in (first.obs, first.obs, first.action))
    outcomes = [empty(part) for part in (first.reward, first.terminated, first.truncated)]

    def fill(share: Share, block: range) -> None:
        rows = slice(block.start, block.stop)
        parts = [*share.obs, *share.action, share.reward, share.terminated, share.truncated]
        for whole, part in zip([*obs, *action, *outcomes], parts, strict=True):
            whole[:, rows] = part
        for whole, part, exceptions in zip(next_obs, share.obs, share.next_obs, strict=True):
            whole[:-1, rows] = part[1:]
            whole[:, rows][share.breaks] = exceptions

    # The copies release the GIL, and are most of the driver's work.
    with ThreadPoolExecutor(min(len(shares), _THREADS)) as threads:
        list(threads.map(fill, shares, blocks))
    join, (reward, terminated, truncated) = description.observation.join, outcomes
    actions, valid = description.action.join(action), np.ones_like(terminated)
    return Rollout(join(obs), actions, reward, join(next_obs), terminated, truncated, valid)
