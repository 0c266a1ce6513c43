"""Keeps a normalised copy of a pool's buffers, from which the pool then reads its results."""

import copy
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.core.batching import Info
from manyenv.core.buffers import Arrays, Buffers
from manyenv.core.commands import RESET, REST
from manyenv.pool.native.stage_routine import StageRoutine
from manyenv.pool.normalization.moments import ArrayMoments, Moments
from manyenv.pool.normalization.normalizer import Normalizer, statistics_of
from manyenv.pool.normalization.statistics import result_dtype
from manyenv.pool.stages.stage import Stage, StepOutcome
from manyenv.pool.stateful import Stateful, require_fit
from manyenv.state import columns


class Normalization(Stage):
    """Each observation is counted once, so every autoreset mode gives the same statistics."""

    per_row = is_native = True
    shown: Buffers

    def __init__(
        self,
        normalizer: Normalizer,
        raw: Buffers,
        owns_statistics: bool,
        leaves: dict[int, Moments] | None = None,
    ) -> None:
        """Statistics that belong to another pool are that pool's to update and to save.

        `leaves` gives the moments for each of the buffers' leaves, if not as the normalizer does.
        """
        self._normalizer, self._owns_statistics = normalizer, owns_statistics
        self._statistics = statistics = statistics_of(normalizer)
        self._raw = raw
        self._ops = ops = statistics.ops
        count = len(raw.commands)
        self.observation_space = statistics.space(statistics.layout.tree)
        self.shown = shown = copy.copy(raw)
        shown.observations = list(raw.observations)
        shown.final_observations = list(raw.final_observations)
        # Comparing with an array is twice as quick as with a number.
        self._rest = ops.zeros((), np.uint8)
        self._rest[...] = REST
        self._views: list[tuple[Any, ...]] = []
        self._leaves = statistics.leaves if leaves is None else leaves
        for i, moments in self._leaves.items():
            # Where agents share statistics, their leaves repeat the normalizer's.
            leaf = statistics.layout.leaves[i % len(statistics.layout.leaves)]
            for group in (shown.observations, shown.final_observations):
                group[i] = ops.zeros((count, *leaf.shape), result_dtype(leaf))
            groups = [raw.observations, raw.final_observations]
            groups += [shown.observations, shown.final_observations]
            self._views.append((moments, *(group[i].reshape(count, -1) for group in groups)))
        self._returns = ops.zeros(tuple(raw.rewards.shape), np.float64)
        if statistics.returns:
            shown.rewards = ops.zeros(tuple(raw.rewards.shape), np.float64)

    def after_reset(self, learn: bool, info: Info) -> None:
        moved = self._raw.commands != self._rest
        self._show(moved, None, self.learns(learn))
        self._ops.put(self._returns, 0, moved)

    def after_step(self, outcome: StepOutcome, info: Info) -> None:
        rows, same_step = outcome.rows, outcome.same_step
        valid, ended, restarted = outcome.valid, outcome.ended, outcome.restarted
        learn = self.learns(outcome.learn)
        moved = self._raw.commands != self._rest
        if rows is not None:
            moved, valid, ended, restarted = (
                self._spread(mask, rows) for mask in (moved[rows], valid, ended, restarted)
            )
        finals = ended if same_step else None
        if restarted is not None and restarted.any():
            # Their last observation has been shown, and counted, already.
            for _, _, _, shown, shown_final in self._views:
                shown_final[restarted] = shown[restarted]
            moved, finals = (moved, ended & ~restarted) if same_step else (moved & ~restarted, None)
        self._show(moved, finals, learn)
        if moments := self._statistics.returns:
            over = ended if rows is None else ended | (moved & ~valid)
            rewards, gamma = self._raw.rewards, self._statistics.gamma
            moments.scale_rewards(
                rewards, valid, over, self._returns, gamma, learn, self.shown.rewards
            )

    def add_to(self, step: StageRoutine) -> None:
        routine, columns, raw_buffers = step.routine, step.columns, self._raw

        def rows_that_ended() -> np.ndarray:
            return raw_buffers.terminated | raw_buffers.truncated

        def rows_that_stepped() -> np.ndarray:
            return raw_buffers.commands != RESET

        for leaf, view in zip(self._leaves, self._views, strict=True):
            moments, raw, raw_final, shown, shown_final = view
            if step.learn:
                moments.add_absorb(routine, raw, None, lambda: True)
            if step.same_step:
                if step.learn:
                    moments.add_absorb(routine, raw_final, columns.ended, rows_that_ended, True)
                moments.add_standardize(routine, raw_final, columns.ended, shown_final)
            moments.add_standardize(routine, raw, None, shown, step.observations.get(leaf))
            step.filled.add(step.observations.get(leaf))
        if returns := self._statistics.returns:
            assert isinstance(returns, ArrayMoments)
            rewards, gamma = columns.buffers["rewards"], self._statistics.gamma
            returns.add_discount(routine, rewards, columns.valid, self._returns, gamma)
            if step.learn:
                returns.add_absorb(
                    routine, self._returns[:, None], columns.valid, rows_that_stepped
                )
            returns.add_scale(routine, rewards, columns.ended, self._returns, step.rewards)
            step.filled.add(step.rewards)

    def learns(self, allowed: bool) -> bool:
        return allowed and self._owns_statistics and not self._normalizer.frozen

    def _spread(self, mask: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
        whole = np.zeros(len(self._returns), np.bool_)
        whole[rows] = False if mask is None else mask
        return whole

    def _show(self, moved: Any, finals: Any, learn: bool) -> None:
        for moments, raw, raw_final, shown, shown_final in self._views:
            if learn:
                moments.absorb(raw, moved)
            if finals is not None:
                if learn:
                    moments.absorb(raw_final, finals)
                moments.standardize(raw_final, finals, shown_final)
            moments.standardize(raw, moved, shown)

    def stateful(self) -> dict[str, Stateful]:
        parts: dict[str, Stateful] = {"normalization": self}
        if self._owns_statistics:
            parts["normalization_statistics"] = _SharedState(self._normalizer)
        return parts

    def save_state(self, rows: np.ndarray) -> Arrays:
        return {name: columns.read(a, rows, self._ops) for name, a in self._columns().items()}

    def prepare_load(self, rows: np.ndarray, state: Arrays, envs: Arrays) -> Callable[[], None]:
        require_fit(self, "normalization", state)

        def load() -> None:
            for name, array in self._columns().items():
                columns.write(array, rows, state[name], self._ops)

        return load

    def _columns(self) -> Arrays:
        shown = {f"shown_{i}": self.shown.observations[i] for i in self._leaves}
        return {"returns": self._returns, **shown}


class _SharedState:
    """The statistics and their settings, which belong to no one row."""

    per_row = False

    def __init__(self, normalizer: Normalizer) -> None:
        self._normalizer, self._statistics = normalizer, statistics_of(normalizer)

    def save_state(self, rows: np.ndarray) -> Arrays:
        scalars = {"frozen": bool(self._normalizer.frozen), **self._statistics.settings()}
        return {key: np.array([value]) for key, value in scalars.items()} | self._statistics.save()

    def prepare_load(self, rows: np.ndarray, state: Arrays, envs: Arrays) -> Callable[[], None]:
        require_fit(self, "normalization_statistics", state)
        moments = dict(state)
        for name, own in self._statistics.settings().items():
            if (saved := moments.pop(name)[0]) != own:
                raise ValueError(f"the snapshot is normalised with {name}={saved}, not with {own}")
        frozen = bool(moments.pop("frozen")[0])
        load_moments = self._statistics.prepare_load(moments)

        def load() -> None:
            load_moments()
            self._normalizer.frozen = frozen

        return load
