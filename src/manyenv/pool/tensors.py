"""Actions and results for envs that keep torch tensors. Both are tensors on the same device."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from manyenv.core.batching import Info, put
from manyenv.core.buffers import Buffers, ShardSpec
from manyenv.core.commands import RESET
from manyenv.core.device import TorchOps
from manyenv.core.infos import union
from manyenv.core.layout import Layout, Leaf
from manyenv.core.shard import StepExtras
from manyenv.core.values import SpaceMismatch, integer_limits


class TensorActionWriter:
    """As `ActionWriter`. Off the CPU, a bad action is only noted, for `raise_faults`."""

    def __init__(self, layout: Layout, buffers: Buffers, device: TorchOps) -> None:
        self._layout, self._device = layout, device
        self._buffers: list[Any] = buffers.actions
        self._commands: Any = buffers.commands
        self._limits = [
            # As int64, since torch has no arithmetic for its wider unsigned types.
            limits and tuple(device.send(limit.astype(np.int64)) for limit in limits)
            for limits in (integer_limits(leaf.space) for leaf in layout.leaves)
        ]

    def write_all(self, actions: Any, used: Any = None) -> None:
        device, layout = self._device, self._layout
        used = self._commands != RESET if used is None else used
        for leaf, limits, buffer, batch in zip(
            layout.leaves, self._limits, self._buffers, layout.split(actions), strict=True
        ):
            try:
                batch = device.conform(batch, tuple(buffer.shape), leaf.dtype, leaf.name)
            except SpaceMismatch as mismatch:
                who = f"env {mismatch.index[0]}:" if mismatch.index else "the batch of"
                raise ValueError(f"{who} {mismatch}") from None
            # Mended as well as refused, so that an error read late is not a crash in the env.
            mended = batch.long().clamp(*limits).to(batch.dtype) if limits else batch
            unfit = device.in_each_row(mended != batch) & used
            device.refuse(unfit, functools.partial(_bad_action, leaf), f"{leaf.name} range")
            buffer.copy_(mended)

    write_masked = write_all


def _bad_action(leaf: Leaf, row: int) -> ValueError:
    problem = "is out of range" if integer_limits(leaf.space) else "is NaN"
    return ValueError(f"env {row}: {leaf.name} {problem}; its space is {leaf.space!s:.120}")


class TensorResults:
    """As `Results`, for all rows at once.

    It never asks whether some row has ended, as that would wait for the device. So `final_obs` is
    a whole batch, and is in every step's info.
    """

    has_dense_infos = False

    def __init__(self, description: ShardSpec, buffers: Buffers, copy: bool) -> None:
        assert description.device is not None
        self._layout, self._device = description.observation, description.device
        self._buffers, self._copy = buffers, copy
        everyone = ~self._device.zeros((len(buffers.commands),), np.bool_)
        self.all_rewards, self.all_terminated, self.all_truncated, self.all_true = (
            functools.partial(self._device.copy, tensor)
            for tensor in (buffers.rewards, buffers.terminated, buffers.truncated, everyone)
        )

    def all_observations(self) -> Any:
        leaves = self._buffers.observations
        return self._layout.join(list(map(self._device.copy, leaves)) if self._copy else leaves)

    def infos(self, extras: Sequence[StepExtras], rows: None) -> Info:
        return _merged(block for part in extras for block in part.infos)

    def add_finals(
        self, info: Info, extras: Sequence[StepExtras], rows: None, ended: Any, dense: bool
    ) -> None:
        leaves = list(map(self._device.copy, self._buffers.observations))
        for leaf, final in zip(leaves, self._buffers.final_observations, strict=True):
            self._device.put(leaf, final, ended)
        put(info, "final_obs", self._layout.join(leaves), ended.clone())
        finals = _merged(block for part in extras for block in part.final_infos)
        put(info, "final_info", finals, ended.clone())


def _merged(blocks: Any) -> Info:
    """The one shard's blocks each span every row."""
    return functools.reduce(union, (block.values for block in blocks), {})
