"""Reads a batch of records."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from manyenv.core.values import batch_values
from manyenv.multi.roster import Part, Roster


class Records:
    """It may look into the pool's buffers, so it must not outlast the call that made it.

    Attributes:
        fields: A structured array, with one record for each row.
    """

    def __init__(self, roster: Roster, observations: Any) -> None:
        self._objects: Sequence[Any] = ()
        if roster.objects:
            observations, objects = observations
            # A row that has never been reset has none.
            self._objects = [roster.objects if own is None else own for own in objects]
        self.fields = observations.view(roster.dtype)[:, 0]

    @classmethod
    def of_each(cls, roster: Roster, each: np.ndarray) -> "Records":
        """From the observations of single rows, as they are in SameStep's `final_obs`."""
        if not roster.objects:
            return cls(roster, np.stack(list(each)))
        records, objects = zip(*each, strict=True)
        return cls(roster, (np.stack(records), objects))

    @classmethod
    def of_one(cls, roster: Roster, one: Any) -> "Records":
        """From one row's observation, without a copy."""
        return cls(roster, (one[0][None], [one[1]]) if roster.objects else one[None])

    def batch(self, part: Part, copy: bool = True) -> Any:
        leaves = []
        for leaf, place in zip(part.layout.leaves, part.places, strict=True):
            if leaf.fixed:
                leaves.append(self.fields[place].copy() if copy else self.fields[place])
            else:
                items = tuple(own[place] for own in self._objects)
                leaves.append(_batch_own(leaf.space, items) if leaf.has_own_batches else items)
        return part.layout.join(leaves)

    def one(self, part: Part, row: int) -> Any:
        return part.layout.join(
            [
                self.fields[place][row].copy() if leaf.fixed else self._objects[row][place]
                for leaf, place in zip(part.layout.leaves, part.places, strict=True)
            ]
        )


def _batch_own(space: Any, items: tuple[Any, ...]) -> Any:
    """A user's batched form has no room for None, so absent agents get a sample."""
    return batch_values(space, [space.sample() if item is None else item for item in items])
