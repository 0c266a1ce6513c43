"""Remembers the info that came with each row's latest observation."""

from collections.abc import Callable, Collection, Sequence
from typing import Any

import numpy as np

from manyenv.core.batching import Info
from manyenv.core.device import NumpyOps
from manyenv.core.infos import restrict
from manyenv.core.shard import InfoBlock, StepExtras

# Stands for the extras of rows whose info is not known, as after a restore.
UNKNOWN: Any = ("unknown",)
_FEWEST_KEPT = 8


class _ByRow:
    """Row i last moved in the request whose extras are `extras[numbers[i]]`."""

    def __init__(self, extras: Sequence[StepExtras], count: int) -> None:
        self.extras, self.numbers = [extras], np.zeros(count, np.intp)
        self._room = _FEWEST_KEPT

    def add(self, extras: Sequence[StepExtras], rows: Any) -> None:
        if len(self.extras) >= self._room:
            used = np.bincount(self.numbers) > 0
            self.extras = [self.extras[number] for number in used.nonzero()[0].tolist()]
            self.numbers = (used.cumsum() - 1)[self.numbers]
            self._room = max(2 * len(self.extras), _FEWEST_KEPT)
        self.numbers[rows] = len(self.extras)
        self.extras.append(extras)


class InfoLog:
    """Keeps the shards' extras as they came, and batches their infos only when asked.

    Attributes:
        latest: After a move of every row, assign its extras to this.
        is_wanted: Whether a rollout has asked for the infos. Snapshots then hold them.
    """

    def __init__(self, count: int, ops: NumpyOps) -> None:
        self.latest: Sequence[StepExtras] | _ByRow = ()
        self.is_wanted = False
        self._count, self._ops = count, ops

    def note(self, extras: Sequence[StepExtras], rows: Any) -> None:
        """After a move of the rows that `rows` selects."""
        if not (extras or self.latest):
            return
        if type(rows) is not np.ndarray and type(rows) is not slice:
            if not (self._ops.readable or self.is_wanted):
                # The mask is on a device, and reading it would wait for that.
                self.latest = UNKNOWN
                return
            rows = self._ops.fetch(rows)
        if not isinstance(self.latest, _ByRow):
            self.latest = _ByRow(self.latest, self._count)
        self.latest.add(extras, rows)

    def unknown_rows(self) -> np.ndarray:
        unknown = [rows for extras, rows in self._groups() if extras is UNKNOWN]
        return np.any([np.zeros(self._count, np.bool_), *unknown], axis=0)

    def batched(self, batch: Callable[[Sequence[StepExtras]], Info], ours: Collection[str]) -> Info:
        """The envs' own entries, less the keys `ours`, which the pool may have added since."""
        blocks, every_row = [], np.arange(self._count)
        dropped = {*ours, *(f"_{key}" for key in ours)}
        for extras, rows in self._groups():
            if extras and extras is not UNKNOWN:
                own = {key: value for key, value in batch(extras).items() if key not in dropped}
                blocks.append(InfoBlock(every_row, restrict(own, self._ops.send(rows), self._ops)))
        return dict(batch([StepExtras(blocks)])) if blocks else {}

    def _groups(self) -> list[tuple[Sequence[StepExtras], np.ndarray]]:
        """Each request's extras, with the mask of the rows that have not moved since."""
        latest = self.latest
        if not isinstance(latest, _ByRow):
            return [(latest, np.ones(self._count, np.bool_))]
        used = np.bincount(latest.numbers).nonzero()[0].tolist()
        return [(latest.extras[number], latest.numbers == number) for number in used]
