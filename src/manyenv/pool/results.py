"""Reads what the shards wrote into the values that the caller gets to keep."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from manyenv.core.batching import (
    Info,
    batch_blocks,
    batch_dense_infos,
    batch_infos,
    put,
    split_blocks,
)
from manyenv.core.buffers import Buffers, ShardSpec
from manyenv.core.commands import REST
from manyenv.core.copies import own_copy
from manyenv.core.layout import Layout, Leaf
from manyenv.core.shard import Infos, StepExtras
from manyenv.core.values import batch_values

Step = tuple[Any, np.ndarray, np.ndarray, np.ndarray, Info]


class Results:
    """Each method takes `rows`: the rows to return, in order, or None for all."""

    def __init__(self, description: ShardSpec, buffers: Buffers, copy: bool) -> None:
        self._layout = description.observation
        self._info_layout = description.info
        self._buffers = buffers
        self.has_dense_infos = description.info is not None
        self._everyone = np.ones(len(buffers.commands), np.bool_)
        # These are every step's path, so each is one call of NumPy's where it can be.
        self.all_rewards, self.all_true = buffers.rewards.copy, self._everyone.copy
        self.all_terminated, self.all_truncated = buffers.terminated.copy, buffers.truncated.copy
        # Not a method of this object, as a cycle would keep the buffers after `close`.
        self.all_observations: Callable[[], Any] = functools.partial(
            batch_of, self._layout, buffers.observations, copy, None
        )
        if self._layout.is_array:
            buffer = buffers.observations[0]
            self.all_observations = buffer.copy if copy else buffer.view

    def some_true(self, count: int) -> np.ndarray:
        return self._everyone[:count].copy()

    def rewards(self, rows: np.ndarray) -> np.ndarray:
        return self._buffers.rewards[rows]

    def observations(self, rows: np.ndarray) -> Any:
        if self._layout.is_array:
            return self._buffers.observations[0].take(rows, 0)
        return batch_of(self._layout, self._buffers.observations, True, rows)

    def infos(self, extras: Sequence[StepExtras], rows: np.ndarray | None) -> Info:
        if self.has_dense_infos:
            commands = self._buffers.commands if rows is None else self._buffers.commands[rows]
            return self._dense(self._buffers.infos, rows, commands != REST)
        return self._sparse([part.infos for part in extras], rows)

    def add_finals(
        self,
        info: Info,
        extras: Sequence[StepExtras],
        rows: np.ndarray | None,
        ended: np.ndarray,
        dense: bool,
    ) -> None:
        """Add SameStep's `final_obs` and `final_info`, for the rows that ended.

        If `dense`, `final_obs` is a batch in which the other rows have their observation.
        """
        (places,) = ended.nonzero()
        finished = places if rows is None else rows[places]
        if dense:
            put(info, "final_obs", self._next_observations(rows, places, finished), ended.copy())
        if not len(places):
            return
        if not dense:
            put(info, "final_obs", self._final_objects(len(ended), places, finished), ended.copy())
        if self.has_dense_infos:
            final_info = self._dense(self._buffers.final_infos, rows, ended)
        else:
            final_info = self._sparse([part.final_infos for part in extras], rows) if extras else {}
        put(info, "final_info", final_info, ended.copy())

    def _final_objects(self, count: int, places: np.ndarray, finished: np.ndarray) -> np.ndarray:
        objects = np.empty(count, object)
        objects[places] = each_of(self._layout, self._buffers.final_observations, finished)
        return objects

    def _next_observations(
        self, rows: np.ndarray | None, places: np.ndarray, finished: np.ndarray
    ) -> Any:
        buffers, batches = self._buffers, []
        if rows is None and self._layout.is_array:
            batch = buffers.observations[0].copy()
            if len(places):
                batch[places] = buffers.final_observations[0].take(places, 0)
            return batch
        for leaf, current, final in zip(
            self._layout.leaves, buffers.observations, buffers.final_observations, strict=True
        ):
            batch = current.copy() if rows is None else current[rows]
            batch[places] = final.take(finished, 0)
            batches.append(batch if leaf.fixed else _batch_objects(leaf, batch))
        return self._layout.join(batches)

    def _dense(self, buffers: list[np.ndarray], rows: np.ndarray | None, has: np.ndarray) -> Info:
        assert self._info_layout is not None
        leaves = buffers if rows is None else [buffer[rows] for buffer in buffers]
        return batch_dense_infos(self._info_layout.join(leaves), has)

    def _sparse(self, parts: list[Infos], rows: np.ndarray | None) -> Info:
        if rows is None and len(parts) == 1 and parts[0] and isinstance(parts[0], list):
            return batch_blocks(parts[0], len(self._buffers.commands))
        blocks = [block for part in parts if isinstance(part, list) for block in part]
        by_row = {k: info for part in parts if isinstance(part, dict) for k, info in part.items()}
        if blocks:
            if rows is None and not by_row:
                return batch_blocks(blocks, len(self._buffers.commands))
            by_row |= split_blocks(blocks)
        if not by_row:
            return {}
        if rows is None:
            return batch_infos(by_row, len(self._buffers.commands))
        by_place = {i: by_row[row] for i, row in enumerate(rows.tolist()) if row in by_row}
        return batch_infos(by_place, len(rows))


def batch_of(layout: Layout, buffers: list[np.ndarray], copy: bool, rows: np.ndarray | None) -> Any:
    batches = []
    for leaf, buffer in zip(layout.leaves, buffers, strict=True):
        if not leaf.fixed:
            batches.append(_batch_objects(leaf, buffer if rows is None else buffer[rows]))
        elif rows is None:
            batches.append(buffer.copy() if copy else buffer.view())
        else:
            batches.append(buffer[rows])
    return layout.join(batches)


def each_of(layout: Layout, buffers: list[np.ndarray], rows: np.ndarray) -> np.ndarray:
    """An array of objects, with a copy of each row's own value."""
    leaves = [buffer.take(rows, 0) for buffer in buffers]
    return np.fromiter(layout.join_each(leaves, len(rows)), object, len(rows))


def _batch_objects(leaf: Leaf, objects: np.ndarray) -> Any:
    # Copies, because a row that rests hands out the same observation again.
    items = tuple(map(own_copy, objects))
    return batch_values(leaf.space, items) if leaf.has_own_batches else items
