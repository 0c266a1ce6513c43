"""A pool's batches as single rows, and single rows' actions as a batch."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from manyenv.adapters.poll.readers import RowResult
from manyenv.core.infos import info_of_row
from manyenv.core.layout import Layout, Leaf
from manyenv.core.values import batch_values, unbatch_values
from manyenv.pool.engine import Engine
from manyenv.pool.results import Step


def split_results(
    engine: Engine, results: Step, envs: list[int], whole: bool = False
) -> list[RowResult]:
    """The results hold the rows `envs`; or if `whole`, every row, of which those are wanted."""
    observations, rewards, terminated, truncated, info = results
    layout, count = engine.observation_layout, len(rewards)
    places = envs if whole else list(range(count))
    each = split_batch(layout, observations, count, places if whole else None)
    valid = _take(info, "valid").tolist()
    if not whole:
        _take(info, "env_id")
    restarted = _take(info, "restarted") if engine.restarts else None
    each_reward = rewards.tolist() if rewards.ndim == 1 else list(rewards)
    terminated, truncated = terminated.tolist(), truncated.tolist()
    return [
        RowResult(
            env,
            observation,
            each_reward[at],
            terminated[at],
            truncated[at],
            info_of_row(info, at) if info else {},
            valid[at],
            restarted is not None and bool(restarted[at]),
        )
        for env, at, observation in zip(envs, places, each, strict=True)
    ]


def split_batch(layout: Layout, batch: Any, count: int, places: list[int] | None = None) -> Any:
    """The value of each of a batch's `count` rows, or copies of those at `places`."""
    columns = []
    for leaf, part in zip(layout.leaves, layout.split(batch), strict=True):
        if leaf.fixed:
            # A whole batch may be a view of the pool's buffers, and indexing copies it.
            columns.append(part if places is None else part[places])
        else:
            items = unbatch_values(leaf.space, part, count)
            columns.append(items if places is None else [items[place] for place in places])
    if layout.is_array:
        return columns[0]
    count = count if places is None else len(places)
    return [layout.join([column[i] for column in columns]) for i in range(count)]


def _take(info: dict[Any, Any], key: str) -> Any:
    info.pop(f"_{key}", None)
    return info.pop(key, None)


def join_actions(layout: Layout, actions: Sequence[list[Any]]) -> Any:
    """A batch from each row's leaves."""
    columns = zip(layout.leaves, zip(*actions, strict=True), strict=True)
    return layout.join([_stack(leaf, values) for leaf, values in columns])


def _stack(leaf: Leaf, values: tuple[Any, ...]) -> Any:
    if leaf.fixed:
        return np.array(values, leaf.dtype)
    return batch_values(leaf.space, values) if leaf.has_own_batches else values
