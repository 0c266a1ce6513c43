"""How a stage or a runner puts its own state into a snapshot."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from manyenv.core.buffers import Arrays
from manyenv.state import columns


class Stateful(Protocol):
    """One named part of a snapshot. `rows` ascend.

    Attributes:
        per_row: Each array has an entry for each row. If not, the part belongs to the whole pool,
            and is saved and restored only with all its rows.
    """

    per_row: bool

    def save_state(self, rows: np.ndarray) -> Arrays:
        """Arrays that nothing else will write to."""

    def prepare_load(self, rows: np.ndarray, state: Arrays, envs: Arrays) -> Callable[[], None]:
        """Check and decode `state`, changing nothing. The function returned cannot fail.

        `envs` is the state that the rows' envs are about to get. Raises `ValueError`.
        """


def require_fit(part: Stateful, name: str, state: Arrays) -> None:
    """Refuse a `state` whose arrays differ in name, shape or dtype from those that `part` saves."""
    own = part.save_state(np.empty(0, np.int64))
    if not part.per_row:
        # With a leading axis, a pool-wide array is checked as a column is.
        state, own = ({key: array[None] for key, array in side.items()} for side in (state, own))
    forms = {key: columns.form_of(array) for key, array in own.items()}
    columns.require_forms(state, forms, f"the pool's {name}")
