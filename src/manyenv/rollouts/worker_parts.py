"""The short form in which a worker sends its share of a rollout."""

from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from manyenv.rollouts.infos import InfoRecorder
from manyenv.rollouts.rollout import Transitions

_THREADS = 8


class WorkerPart(NamedTuple):
    """A list has an array for each leaf."""

    obs: list[np.ndarray]
    action: list[np.ndarray]
    # The reward and the two flags. With agents, `valid` and `over` too.
    outcomes: list[np.ndarray]
    # `next_obs` is the following `obs`, but for these steps and rows.
    breaks: tuple[np.ndarray, ...]
    next_obs: list[np.ndarray]
    infos: InfoRecorder


def part_of(own: Transitions) -> WorkerPart:
    outcomes = [own.reward, own.terminated, own.truncated]
    outcomes += [] if own.over is None else [own.valid, own.over]
    broken = own.terminated | own.truncated if own.over is None else own.over.copy()
    broken[-1] = True
    breaks = np.divmod(np.flatnonzero(broken), broken.shape[1])
    next_obs = [leaf[breaks] for leaf in own.next_obs]
    return WorkerPart(own.obs, own.action, outcomes, breaks, next_obs, own.infos)


def assemble(shares: list[WorkerPart], blocks: list[range], infos: InfoRecorder) -> Transitions:
    """`infos` is to take in those of the shares."""

    def empty(like: np.ndarray) -> np.ndarray:
        return np.empty((len(like), blocks[-1].stop, *like.shape[2:]), like.dtype)

    first = shares[0]
    obs, next_obs, action, outcomes = (
        [*map(empty, parts)] for parts in (first.obs, first.obs, first.action, first.outcomes)
    )

    def fill(share: WorkerPart, block: range) -> None:
        rows = slice(block.start, block.stop)
        parts = [*share.obs, *share.action, *share.outcomes]
        for whole, part in zip([*obs, *action, *outcomes], parts, strict=True):
            whole[:, rows] = part
        for whole, part, exceptions in zip(next_obs, share.obs, share.next_obs, strict=True):
            whole[:-1, rows] = part[1:]
            whole[:, rows][share.breaks] = exceptions

    # The copies release the GIL, and are most of the driver's work.
    with ThreadPoolExecutor(min(len(shares), _THREADS)) as threads:
        list(threads.map(fill, shares, blocks))
    reward, terminated, truncated, *of_agents = outcomes
    valid, over = of_agents or (np.ones_like(terminated), None)
    if infos.keys:
        places = np.arange(len(reward) * blocks[-1].stop).reshape(len(reward), -1)
        for share, block in zip(shares, blocks, strict=True):
            infos.take_in(places[:, block.start : block.stop].ravel(), share.infos)
    return Transitions(obs, action, next_obs, reward, terminated, truncated, valid, over, infos)
