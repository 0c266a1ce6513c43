"""The pool for envs that keep torch tensors. Its results are tensors on the same device."""

import functools
import time
import warnings
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.core.commands import RESET, REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.core.device import STEPS_BETWEEN_READINGS, TorchOps
from manyenv.core.errors import Unsupported
from manyenv.core.infos import union
from manyenv.core.layout import Leaf
from manyenv.core.shard import StepRequest
from manyenv.core.values import SpaceMismatch, integer_limits
from manyenv.pool.arguments import Seed, check_mask, read_mask, read_seeds
from manyenv.pool.infos import Info, put, vacate
from manyenv.pool.pool import Pool, Step
from manyenv.pool.statistics import EpisodeStatistics

_STEP_COMMANDS = {
    AutoresetMode.NEXT_STEP: frozenset({STEP, RESET}),
    AutoresetMode.SAME_STEP: frozenset({STEP_THEN_RESET}),
    AutoresetMode.DISABLED: frozenset({STEP}),
}


class TensorPool(Pool):
    """Never asks whether some row has ended, as that would wait for the device.

    So `final_obs` is a whole batch, and it and `episode` are in every step's info.
    """

    @property
    def _device(self) -> TorchOps:
        assert self._description.device is not None
        return self._description.device

    def _equip(self) -> None:
        self._steps = 0
        self._all = ~self._device.zeros((self.num_envs,), np.bool_)
        self._limits = [
            # As int64, since torch has no arithmetic for its wider unsigned types.
            limits and tuple(self._device.send(limit.astype(np.int64)) for limit in limits)
            for limits in (integer_limits(leaf.space) for leaf in self._description.action.leaves)
        ]
        self._actions = self._results = None  # type: ignore[assignment]

    def _new_statistics(self) -> EpisodeStatistics:
        return _TensorStatistics(self.num_envs, self._device)

    def reset(
        self, *, seed: Seed = None, options: dict[str, Any] | None = None, mask: Any = None
    ) -> tuple[Any, Info]:
        rows, options = self._read_reset(options, mask)
        whole = rows is self._everyone
        commands, seeded = frozenset({RESET, REST}), ~self._all
        if seed is not None:
            self._buffers.seeds[...], on_host = read_seeds(seed, self.num_envs)
            commands, seeded = commands | {SEEDED_RESET}, self._device.send(on_host)
        if whole:
            self._read_faults()
        self._episodes.plan_reset(None if whole else rows, seeded, others_rest=True)
        if self._statistics:
            self._statistics.clear(self._all if whole else rows)
        self._run(StepRequest(None, options, commands))
        if self._stage:
            self._guarded(self._stage.after_reset)
        return self._observations(), {}

    def step(self, actions: Any, mask: Any = None) -> Step:
        self._require_open()
        commands = _STEP_COMMANDS[self.autoreset_mode]
        if mask is not None:
            mask, commands = self._read_reset_mask(mask), commands | {REST}
            if self._device.may_have(~mask):
                self._require("rest", "step() with a mask")
        valid = self._episodes.plan_step(mask)
        self._write_actions(actions, mask)
        info, final_info = self._run(StepRequest(None, None, commands))
        buffers = self._buffers
        terminated, truncated = map(self._device.copy, (buffers.terminated, buffers.truncated))
        ended = terminated | truncated
        if self._stage:
            self._guarded(self._stage.after_step, valid, ended, self._same_step, None)
        rewards = self._device.copy(self._shown.rewards)
        self._episodes.record(ended, mask)
        for key in self._occasional_keys:
            vacate(info, key)
        put(info, "valid", valid, self._all.clone())
        if self._same_step:
            put(info, "final_obs", self._next_observations(ended), ended.clone())
            put(info, "final_info", final_info, ended.clone())
        if self._statistics:
            put(
                info,
                "episode",
                self._statistics.add(None, buffers.rewards, valid, ended),
                ended.clone(),
            )
        self._steps += 1
        if self._steps % STEPS_BETWEEN_READINGS == 0:
            self._read_faults()
        return self._observations(), rewards, terminated, truncated, info

    def _refuse_flight(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise Unsupported(
            "envs that keep tensors lack the capability 'first_ready': use reset() and step()"
        )

    async_reset = send = recv = _refuse_flight

    def close_extras(self, **kwargs: Any) -> None:
        super().close_extras(**kwargs)
        try:
            self._device.raise_faults()
        except Exception as error:
            warnings.warn(f"the pool's last steps held a fault: {error}", stacklevel=3)

    def _read_reset_mask(self, mask: Any) -> Any:
        device = self._device
        if not device.xp.is_tensor(mask):
            return device.send(read_mask(mask, self.num_envs))
        return device.send(check_mask(mask, self.num_envs, device.xp.bool)).clone()

    def _run(self, order: StepRequest) -> tuple[Info, Info]:
        """The infos and final infos. Only a step gives any, and its blocks span every row."""
        reports = self._guarded(self._executor.run, order)
        parts = (reports[0].infos, reports[0].final_infos) if reports else ([], [])
        infos: Info
        finals: Info
        infos, finals = (functools.reduce(union, (b.values for b in part), {}) for part in parts)
        return infos, finals

    def _read_faults(self) -> None:
        self._guarded(self._device.raise_faults)

    def _guarded(self, work: Callable[..., Any], *arguments: Any) -> Any:
        try:
            return work(*arguments)
        except BaseException as error:
            self._recover(error)
            raise

    def _write_actions(self, actions: Any, mask: Any) -> None:
        device, layout = self._device, self._description.action
        for leaf, limits, buffer, batch in zip(
            layout.leaves, self._limits, self._buffers.actions, layout.split(actions), strict=True
        ):
            try:
                batch = device.conform(batch, tuple(buffer.shape), leaf.dtype, leaf.name)
            except SpaceMismatch as mismatch:
                who = f"env {mismatch.index[0]}:" if mismatch.index else "the batch of"
                raise ValueError(f"{who} {mismatch}") from None
            # Mended as well as refused, so that an error read late is not a crash in the env.
            mended = batch.long().clamp(*limits).to(batch.dtype) if limits else batch
            unfit = device.in_each_row(mended != batch)
            unfit = unfit if mask is None else unfit & mask
            device.refuse(unfit, functools.partial(_bad_action, leaf), f"{leaf.name} range")
            buffer.copy_(mended)  # type: ignore[attr-defined]

    def _observations(self) -> Any:
        leaves = self._shown.observations
        copies = list(map(self._device.copy, leaves)) if self._copy else leaves
        return self._description.observation.join(copies)

    def _next_observations(self, ended: Any) -> Any:
        leaves = list(map(self._device.copy, self._shown.observations))
        for leaf, final in zip(leaves, self._shown.final_observations, strict=True):
            self._device.put(leaf, final, ended)
        return self._description.observation.join(leaves)


def _bad_action(leaf: Leaf, row: int) -> ValueError:
    problem = "is out of range" if integer_limits(leaf.space) else "is NaN"
    return ValueError(f"env {row}: {leaf.name} {problem}; its space is {leaf.space!s:.120}")


class _TensorStatistics(EpisodeStatistics):
    def __init__(self, num_envs: int, device: TorchOps) -> None:
        self._device = self._ops = device
        self._returns = device.zeros((num_envs,), np.float64)
        self._lengths = device.zeros((num_envs,), np.int64)
        self._start_times = device.zeros((num_envs,), np.float64)
        self._epoch = time.perf_counter()

    def clear(self, rows: Any) -> None:
        self._device.put(self._returns, 0, rows)
        self._device.put(self._lengths, 0, rows)
        self._device.put(self._start_times, time.perf_counter() - self._epoch, rows)

    def add(self, rows: None, rewards: Any, valid: Any, ended: Any) -> dict[str, Any]:  # type: ignore[override]
        self._returns += rewards
        self._lengths += valid
        seconds = time.perf_counter() - self._epoch - self._start_times
        totals = {"r": self._returns, "l": self._lengths, "t": seconds}
        episode = {key: self._device.xp.where(ended, total, 0) for key, total in totals.items()}
        self.clear(ended)
        return episode
