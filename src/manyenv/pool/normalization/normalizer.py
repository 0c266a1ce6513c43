"""`Normalizer`: what users may do with a pool's running statistics."""

from typing import Any

import numpy as np

from manyenv.pool.normalization.statistics import RunningStatistics, result_dtype


class Normalizer:
    """The running statistics of a pool. `manyenv.normalize` returns one.

    Attributes:
        frozen: While true, the statistics are used but not updated.
    """

    def __init__(self, statistics: RunningStatistics) -> None:
        self.frozen = False
        self._statistics = statistics

    def apply(self, observations: Any) -> Any:
        """Normalise raw observations, one or a batch, without updating the statistics."""
        layout, ops = self._statistics.layout, self._statistics.ops
        parts = layout.split(observations)
        for i, moments in self._statistics.leaves.items():
            leaf, given = layout.leaves[i], ops.send(parts[i])
            shape = tuple(np.shape(given))
            shape = shape[: max(0, len(shape) - len(leaf.shape))] + leaf.shape
            values = ops.copy(ops.conform(given, shape, leaf.dtype, leaf.name))
            values = values.reshape(-1, len(moments.mean))
            out = ops.zeros(tuple(values.shape), result_dtype(leaf))
            moments.standardize(values, ~ops.zeros((len(values),), np.bool_), out)
            parts[i] = out.reshape(shape)
        return layout.join(parts)

    def state_dict(self) -> dict[str, np.ndarray]:
        """A copy of the statistics, such as "observation/mean", to keep beside a policy."""
        return self._statistics.save()

    def load_state_dict(self, state: Any) -> None:
        """Take the statistics in `state`, from `state_dict` or, as saved, from `numpy.load`."""
        self._statistics.prepare_load(state)()

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "_statistics" not in state:
            # A pickle from version 0.1 holds the statistics' fields itself.
            statistics = object.__new__(RunningStatistics)
            vars(statistics).update({k[1:]: v for k, v in state.items() if k.startswith("_")})
            statistics.ops = vars(statistics).pop("place")
            state = {"frozen": state["frozen"], "_statistics": statistics}
        vars(self).update(state)


def statistics_of(normalizer: Normalizer) -> RunningStatistics:
    return normalizer._statistics  # noqa: SLF001
