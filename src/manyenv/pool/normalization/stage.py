"""Keeps a normalised copy of a pool's buffers, from which the pool then reads its results."""

import copy
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays, Buffers
from manyenv.core.commands import REST
from manyenv.pool.normalization.normalizer import Normalizer, result_dtype
from manyenv.state import columns


class Stage:
    """Each observation is counted once, so every autoreset mode gives the same statistics.

    Attributes:
        shown: The pool's buffers, with the normalised ones in place of the raw.
        learns: False if the statistics are another pool's, or during an evaluation.
    """

    per_row = True

    def __init__(self, normalizer: Normalizer, raw: Buffers, learns: bool) -> None:
        self.normalizer, self.learns = normalizer, learns
        self._raw = raw
        self._ops = ops = normalizer._ops
        count = len(raw.commands)
        self.shown = shown = copy.copy(raw)
        shown.observations = list(raw.observations)
        shown.final_observations = list(raw.final_observations)
        self._views: list[tuple[Any, ...]] = []
        for i, moments in normalizer._leaves.items():
            leaf = normalizer._layout.leaves[i]
            for group in (shown.observations, shown.final_observations):
                group[i] = ops.zeros((count, *leaf.shape), result_dtype(leaf))
            groups = [raw.observations, raw.final_observations]
            groups += [shown.observations, shown.final_observations]
            self._views.append((moments, *(group[i].reshape(count, -1) for group in groups)))
        self._returns = ops.zeros((count,), np.float64)
        if normalizer._returns:
            shown.rewards = ops.zeros((count,), np.float64)

    def after_reset(self) -> None:
        moved = self._raw.commands != REST
        self._show(moved, None)
        self._ops.put(self._returns, 0, moved)

    def after_step(
        self, valid: Any, ended: Any, same_step: bool, restarted: Any, rows: Any = None
    ) -> None:
        """The masks are over `rows`, which is given in first-ready use, or else over the pool."""
        moved = self._raw.commands != REST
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
        self._show(moved, finals)
        if moments := self.normalizer._returns:
            over = ended if rows is None else ended | (moved & ~valid)
            rewards, gamma = self._raw.rewards, self.normalizer._gamma
            learn = self.learns and not self.normalizer.frozen
            moments.scale_rewards(
                rewards, valid, over, self._returns, gamma, learn, self.shown.rewards
            )

    def _spread(self, mask: np.ndarray | None, rows: np.ndarray) -> np.ndarray:
        whole = np.zeros(len(self._returns), np.bool_)
        whole[rows] = False if mask is None else mask
        return whole

    def _show(self, moved: Any, finals: Any) -> None:
        learn = self.learns and not self.normalizer.frozen
        for moments, raw, raw_final, shown, shown_final in self._views:
            if learn:
                moments.absorb(raw, moved)
            if finals is not None:
                if learn:
                    moments.absorb(raw_final, finals)
                moments.standardize(raw_final, finals, shown_final)
            moments.standardize(raw, moved, shown)

    def _columns(self) -> Arrays:
        shown = {f"shown_{i}": self.shown.observations[i] for i in self.normalizer._leaves}
        return {"returns": self._returns, **shown}

    def save_state(self, rows: np.ndarray) -> Arrays:
        return {name: columns.read(a, rows, self._ops) for name, a in self._columns().items()}

    def load_state(self, rows: np.ndarray, state: Arrays) -> None:
        for name, array in self._columns().items():
            columns.write(array, rows, state[name], self._ops)

    def stateful(self) -> dict[str, Any]:
        """For snapshots. Statistics that belong to another pool are that pool's to save."""
        shared = {"normalization_statistics": _Statistics(self.normalizer)} if self.learns else {}
        return {"normalization": self, **shared}


class _Statistics:
    per_row = False

    def __init__(self, normalizer: Normalizer) -> None:
        self._normalizer = normalizer

    def save_state(self, rows: np.ndarray) -> Arrays:
        normalizer = self._normalizer
        scalars = {"frozen": bool(normalizer.frozen), **normalizer._settings()}
        return {key: np.array([value]) for key, value in scalars.items()} | normalizer.state_dict()

    def load_state(self, rows: np.ndarray, state: Arrays) -> None:
        normalizer, statistics = self._normalizer, dict(state)
        for name, own in normalizer._settings().items():
            if (saved := statistics.pop(name)[0]) != own:
                raise ValueError(f"the snapshot is normalised with {name}={saved}, not with {own}")
        frozen = bool(statistics.pop("frozen")[0])
        normalizer.load_state_dict(statistics)
        normalizer.frozen = frozen
