"""A running mean and variance, of arrays or of tensors. Batches have the shape (rows, width)."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.routines.routine import ColumnRef, Routine
from manyenv.compiler.routines.words import Phase
from manyenv.core.device import NumpyOps, TorchOps
from manyenv.pool.normalization import kernels
from manyenv.pool.normalization.calls import run

# The weight of the first guess, mean 0 and variance 1, as in Gymnasium and Stable-Baselines3.
_PRIOR = 1e-4


class Moments:
    def __init__(self, name: str, width: int, ops: NumpyOps, epsilon: float, clip: float) -> None:
        self.count = ops.zeros((1,), np.float64) + _PRIOR
        self.mean = ops.zeros((width,), np.float64)
        self.variance = ops.zeros((width,), np.float64) + 1
        self._name, self._ops = name, ops
        self._epsilon, self._clip = epsilon, clip

    def __setstate__(self, state: dict[str, Any]) -> None:
        # Version 0.1 called `_ops` so.
        vars(self).update({"_ops" if key == "_place" else key: v for key, v in state.items()})

    def absorb(self, values: Any, rows: Any) -> None:
        """Add the rows of a mask."""
        raise NotImplementedError

    def standardize(self, values: Any, rows: Any, out: Any) -> None:
        raise NotImplementedError

    def scale_rewards(
        self, rewards: Any, valid: Any, over: Any, returns: Any, gamma: float, learn: bool, out: Any
    ) -> None:
        """Divide by the deviation of the discounted returns. Those in `over` start anew."""
        raise NotImplementedError

    def not_finite(self, row: int) -> ValueError:
        return ValueError(
            f"env {row}: {self._name} is not finite, which would ruin the running normalisation"
        )


class ArrayMoments(Moments):
    """The methods `add_...` make the same work part of a step's routine."""

    def absorb(self, values: Any, rows: Any) -> None:
        sums = kernels.new_sums(*values.shape)
        if not run(kernels.absorb, (), values, rows, self.count, self.mean, self.variance, sums):
            raise self._blame_largest_row(values, rows)

    def standardize(self, values: Any, rows: Any, out: Any) -> None:
        settings = self._epsilon, self._clip
        run(kernels.standardize, settings, values, rows, self.mean, self.variance, out)

    def scale_rewards(
        self, rewards: Any, valid: Any, over: Any, returns: Any, gamma: float, learn: bool, out: Any
    ) -> None:
        run(kernels.discount, (gamma,), rewards, valid, returns)
        if learn:
            self.absorb(returns[:, None], valid)
        run(kernels.scale, (self._epsilon, self._clip), rewards, over, self.variance, returns, out)

    def add_absorb(
        self,
        routine: Routine,
        values: np.ndarray,
        mask: ColumnRef | None,
        read_mask: Callable[[], Any],
        second: bool = False,
    ) -> None:
        """Sums are taken about the mean, so a step's `second` batch must wait for its first."""
        sums = kernels.new_sums(*values.shape)
        batch, count, mean, variance, memory = map(
            routine.memory, (values, self.count, self.mean, self.variance, sums)
        )
        if not second:
            routine.add(Phase.SHARED, kernels.sum_blocks, batch, mask, mean, memory)
        routine.add(
            Phase.GATHER,
            *(kernels.absorb, batch, mask, count, mean, variance, memory),
            make_error=lambda *_: self._blame_largest_row(values, read_mask()),
        )

    def add_standardize(
        self,
        routine: Routine,
        values: np.ndarray,
        mask: ColumnRef | None,
        out: np.ndarray,
        copy: ColumnRef | None = None,
    ) -> None:
        batch, *rest = map(routine.memory, (values, self.mean, self.variance, out))
        settings = self._epsilon, self._clip
        routine.add(Phase.SHARED_AGAIN, kernels.standardize, batch, mask, *rest, *settings, copy)

    def add_discount(
        self,
        routine: Routine,
        rewards: ColumnRef,
        valid: ColumnRef,
        returns: np.ndarray,
        gamma: float,
    ) -> None:
        routine.add(Phase.SHARED, kernels.discount, rewards, valid, routine.memory(returns), gamma)

    def add_scale(
        self,
        routine: Routine,
        rewards: ColumnRef,
        over: ColumnRef,
        returns: np.ndarray,
        out: ColumnRef,
    ) -> None:
        own = *map(routine.memory, (self.variance, returns)), out, self._epsilon, self._clip
        routine.add(Phase.SHARED_AGAIN, kernels.scale, rewards, over, *own)

    def _blame_largest_row(self, values: np.ndarray, rows: np.ndarray) -> ValueError:
        sizes = np.nan_to_num(abs(values.astype(np.float64)), nan=np.inf).max(1)
        return self.not_finite(int(np.where(rows, sizes, -1).argmax()))


class TensorMoments(Moments):
    _ops: TorchOps

    def absorb(self, values: Any, rows: Any) -> None:
        finite = values.isfinite().all(1)
        self._ops.refuse(rows & ~finite, self.not_finite, f"{self._name} finite")
        rows = rows & finite
        offsets = self._ops.xp.where(rows[:, None], values - self.mean, 0)
        total = self.count + rows.sum()
        shift = offsets.sum(0) / total
        spread = (self.variance * self.count + offsets.square().sum(0)) / total - shift.square()
        self.variance.copy_(spread.clamp(min=0))
        self.mean += shift
        self.count.copy_(total)

    def standardize(self, values: Any, rows: Any, out: Any) -> None:
        self._ops.put(out, self._scaled(values - self.mean).to(out.dtype), rows)

    def scale_rewards(
        self, rewards: Any, valid: Any, over: Any, returns: Any, gamma: float, learn: bool, out: Any
    ) -> None:
        self._ops.put(returns, returns * gamma + rewards, valid)
        if learn:
            self.absorb(returns[:, None], valid)
        out.copy_(self._scaled(rewards))
        self._ops.put(returns, 0, over)

    def _scaled(self, values: Any) -> Any:
        return (values * (self.variance + self._epsilon).rsqrt()).clamp(-self._clip, self._clip)
