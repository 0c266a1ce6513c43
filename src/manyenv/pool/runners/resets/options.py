"""The options that each row's automatic resets take."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays
from manyenv.core.errors import Unsupported
from manyenv.core.shard import RowOptions
from manyenv.state import blobs, columns
from manyenv.state.pickles import Unsavable

PART = "reset_options"
_FORMS = {"options": columns.BYTES}
_NONE = b""


class KeptOptions:
    """A snapshot that lacks this part was taken with none kept.

    Attributes:
        table: Its first choice is None, for the rows that have none.
        is_empty: Whether no row has any.
    """

    per_row = True

    def __init__(self, table: RowOptions) -> None:
        self.table = table
        self.is_empty = not table.numbers.any()

    @classmethod
    def none(cls, count: int) -> "KeptOptions":
        return cls(RowOptions([None], np.zeros(count, np.int64)))

    def keep(self, rows: np.ndarray, given: RowOptions) -> None:
        """`given` has an entry for each of `rows`, and nothing else may hold its dicts."""
        choices, numbers = self.table
        places = np.zeros(len(given.choices), np.int64)
        for i, options in enumerate(given.choices):
            if options is not None:
                places[i] = len(choices)
                choices.append(options)
        numbers[rows] = places[given.numbers]
        if len(choices) > 2 * len(numbers):
            self.table = self.table.only(np.arange(len(numbers)))
        self.is_empty = not numbers.any()

    def part(self, block: range) -> "KeptOptions":
        """A copy for the rows of one worker."""
        choices, numbers = self.table.only(np.arange(block.start, block.stop))
        return KeptOptions(RowOptions(choices, numbers[block.start : block.stop]))

    def save_state(self, rows: np.ndarray) -> Arrays:
        choices, numbers = self.table.only(rows)
        try:
            packed = [_NONE if options is None else blobs.pack(options)[0] for options in choices]
        except Unsavable as reason:
            message = f"the options given to set_reset_options() cannot be saved: {reason}"
            raise Unsupported(message) from None
        return {"options": columns.of_bytes(packed)[numbers[rows]]}

    def prepare_load(self, rows: np.ndarray, state: Arrays, envs: Arrays) -> Callable[[], None]:
        given = decode(state, len(rows))
        return lambda: self.keep(rows, given)


def decode(state: Arrays, count: int) -> RowOptions:
    """The options of a snapshot's `count` rows."""
    if not state:
        return RowOptions([None], np.zeros(count, np.int64))
    columns.require_forms(state, _FORMS, "the pool's reset options")
    places: dict[bytes, int] = {}
    numbers = [places.setdefault(blob, len(places)) for blob in state["options"].tolist()]
    choices: list[Any] = [None if blob == _NONE else blobs.unpack(blob) for blob in places]
    if not all(options is None or isinstance(options, dict) for options in choices):
        raise ValueError("the snapshot is damaged: a row's reset options are no dict")
    return RowOptions(choices, np.array(numbers, np.int64))
