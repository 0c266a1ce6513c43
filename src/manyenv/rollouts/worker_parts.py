"""The short form in which a worker records and sends its share of a rollout."""

import itertools
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from manyenv.core.device import NUMPY_OPS
from manyenv.core.layout import Layout
from manyenv.core.machine import usable_cores
from manyenv.rollouts.infos import InfoRecorder
from manyenv.rollouts.rollout import Transitions
from manyenv.rollouts.tracks import Track, Tracks, copied_objects, leaves_of

_MOST_THREADS = 8
_BYTES_FOR_A_THREAD = 2**21
# Larger arrays get huge pages, whose faults cost little.
_MOST_KEPT_BYTES = 2**24
# In a worker: the arrays of its last rollout, by the order in which they were made.
_kept: dict[int, np.ndarray] = {}


class WorkerPart(NamedTuple):
    """A list has an array for each leaf."""

    obs: list[np.ndarray]
    action: list[np.ndarray]
    # The reward and the two flags. With agents, `valid` and `over` too.
    outcomes: list[np.ndarray]
    # `next_obs` is the following `obs`, but for these steps and rows.
    breaks: tuple[np.ndarray, np.ndarray]
    next_obs: list[np.ndarray]
    infos: InfoRecorder


class WorkerTracks(Tracks):
    """It fills the arrays of the worker's last rollout again, since that has been sent by now.

    With cheap envs, the page faults of fresh memory would take as long as the steps.
    """

    _breaks: "_Breaks"

    def __init__(self, shape: tuple[int, int]) -> None:
        super().__init__(shape, NUMPY_OPS)
        self._numbers = itertools.count()

    def array(self, shape: tuple[int, ...], dtype: Any) -> np.ndarray:
        array = _kept.pop(number := next(self._numbers), None)
        if array is None or array.shape != (*self.shape, *shape) or array.dtype != dtype:
            array = super().array(shape, dtype)
        if array.nbytes <= _MOST_KEPT_BYTES and not array.dtype.hasobject:
            _kept[number] = array
        return array

    def next_observations(self, layout: Layout) -> Track:
        self._breaks = _Breaks(layout, self.shape[0])
        return self._breaks

    def part_of(self, own: Transitions) -> WorkerPart:
        """`own` is what was recorded on these tracks."""
        outcomes = [own.reward, own.terminated, own.truncated]
        outcomes += [] if own.over is None else [own.valid, own.over]
        return WorkerPart(own.obs, own.action, outcomes, *self._breaks.joined(), own.infos)


class _Breaks(Track):
    """Only the next observations that no later step shows: at episodes' ends, and the last."""

    def __init__(self, layout: Layout, steps: int) -> None:
        super().__init__(layout, [])
        self._steps = steps
        self._rows: list[np.ndarray] = []
        self._values: list[list[np.ndarray]] = [[] for _ in layout.leaves]

    def write_next(self, t: int, batch: Any, ended: np.ndarray) -> None:
        layout, count = self._layout, len(ended)
        rows = np.arange(count) if t == self._steps - 1 else ended.nonzero()[0]
        self._rows.append(rows)
        parts = [batch] if layout.is_array else leaves_of(layout, batch, count)
        for leaf, values, part in zip(layout.leaves, self._values, parts, strict=True):
            chosen = part.take(rows, 0) if leaf.fixed else copied_objects([part[i] for i in rows])
            values.append(chosen)

    def joined(self) -> tuple[tuple[np.ndarray, np.ndarray], list[np.ndarray]]:
        steps = np.repeat(np.arange(self._steps), [*map(len, self._rows)])
        return (steps, np.concatenate(self._rows)), [*map(np.concatenate, self._values)]


def assemble(parts: list[WorkerPart], blocks: list[range], infos: InfoRecorder) -> Transitions:
    """`infos` is to take in those of the parts."""

    def empty(like: np.ndarray) -> np.ndarray:
        return np.empty((len(like), blocks[-1].stop, *like.shape[2:]), like.dtype)

    first = parts[0]
    obs, next_obs, action, outcomes = (
        [*map(empty, arrays)] for arrays in (first.obs, first.obs, first.action, first.outcomes)
    )
    wholes, steps = [*obs, *action, *outcomes], len(outcomes[0])

    def fill(start: int, stop: int) -> None:
        for part, block in zip(parts, blocks, strict=True):
            rows = slice(block.start, block.stop)
            for whole, own in zip(wholes, [*part.obs, *part.action, *part.outcomes], strict=True):
                whole[start:stop, rows] = own[start:stop]
            chosen = slice(*part.breaks[0].searchsorted([start, stop]))
            breaks = part.breaks[0][chosen], part.breaks[1][chosen]
            for whole, own, at_breaks in zip(next_obs, part.obs, part.next_obs, strict=True):
                whole[:-1][start:stop, rows] = own[1:][start:stop]
                whole[:, rows][breaks] = at_breaks[chosen]

    # The copies release the GIL, and are most of the driver's work. Each thread takes some steps,
    # and not some rows, so that no two wait for the same fresh page.
    wanted = sum(whole.nbytes for whole in wholes) // _BYTES_FOR_A_THREAD
    count = max(1, min(wanted, usable_cores(), _MOST_THREADS))
    own_span, *spans = itertools.pairwise(steps * i // count for i in range(count + 1))
    with ThreadPoolExecutor(count) as threads:
        others = [threads.submit(fill, *span) for span in spans]
        fill(*own_span)
        for other in others:
            other.result()
    reward, terminated, truncated, *of_agents = outcomes
    valid, over = of_agents or (np.ones_like(terminated), None)
    if infos.keys:
        places = np.arange(steps * blocks[-1].stop).reshape(steps, -1)
        for part, block in zip(parts, blocks, strict=True):
            infos.take_in(places[:, block.start : block.stop].ravel(), part.infos)
    return Transitions(obs, action, next_obs, reward, terminated, truncated, valid, over, infos)
