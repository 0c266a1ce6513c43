"""Seeds that wait for each row's next reset."""

from typing import Any

from manyenv.core.device import NumpyOps
from manyenv.pool.arguments import read_seeds


class PendingSeeds:
    """A collector resets its env before it can be seeded, and goes on from what it saw then.

    A reset at once would pair that observation with another episode's step, so each row's seed
    waits until TorchRL resets that row.
    """

    def __init__(self, num_envs: int, ops: NumpyOps) -> None:
        self._num_envs = num_envs
        self._ops = ops
        self._seeds: dict[int, int] = {}

    def set(self, seed: int | None, same_for_all: bool) -> None:
        if seed is None:
            self._seeds = {}
            return
        if not hasattr(seed, "__index__"):
            raise TypeError(f"set_seed() takes an integer, got {seed!r:.80}")
        read_seeds(seed, self._num_envs)
        self._seeds = {row: int(seed) + (0 if same_for_all else row) for row in self._rows(None)}

    def due(self, mask: Any) -> list[int | None] | None:
        """The `seed` for a reset of the rows in `mask`, or of all."""
        if not self._seeds:
            return None
        due = {row: self._seeds[row] for row in self._rows(mask) if row in self._seeds}
        return [due.get(row) for row in range(self._num_envs)] if due else None

    def spend(self, seeds: list[int | None] | None) -> None:
        """Call it once the reset has worked, so that a second try is seeded too."""
        if seeds is not None:
            self._seeds = {row: seed for row, seed in self._seeds.items() if seeds[row] is None}

    def _rows(self, mask: Any) -> Any:
        if mask is None:
            return range(self._num_envs)
        return self._ops.fetch(mask).nonzero()[0].tolist()
