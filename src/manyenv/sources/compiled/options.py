"""Puts reset options into the kernel's columns, for the length of one request."""

from typing import Any

import numpy as np

from manyenv.core.shard import RowOptions
from manyenv.sources.compiled.columns import ShardColumns
from manyenv.sources.compiled.env import read_options
from manyenv.sources.compiled.schema import OPTION, EnvSchema


class OptionColumns:
    """It converts each dict of options once, while requests keep bringing the same list."""

    def __init__(self, schema: EnvSchema, columns: ShardColumns, block: range) -> None:
        self._schema, self._columns = schema, columns
        self._block = slice(block.start, block.stop)
        self._first_choice = np.zeros(block.stop, np.int64)
        self._defaults = {name: columns.array(OPTION + name) for name in schema.options}
        self._choices: list[Any] = []
        # With an entry for each choice: whether it has been read, and each option that any sets.
        self._is_read = np.zeros(0, np.bool_)
        self._values: dict[str, np.ndarray] = {}

    def apply(self, options: dict[str, Any] | RowOptions, resetting: np.ndarray) -> None:
        """Call `restore_defaults` next, even if this fails. `resetting` counts from the block."""
        if not isinstance(options, RowOptions):
            options = RowOptions([options], self._first_choice)
        choices, numbers = options.choices, options.numbers[self._block]
        if choices is not self._choices or len(choices) > len(self._is_read):
            # A list that has grown is likely to grow again.
            room = len(choices) * (2 if choices is self._choices else 1)
            self._choices, self._is_read, self._values = choices, np.zeros(room, np.bool_), {}
        wanted = numbers[resetting]
        if np.count_nonzero(is_read := self._is_read[wanted]) < len(wanted):
            for number in np.unique(wanted[~is_read]).tolist():
                self._read(number)
        for name, values in self._values.items():
            self._columns.place(OPTION + name, values.take(numbers))

    def restore_defaults(self) -> None:
        """A reset without options takes the defaults."""
        for name in self._values:
            self._columns.place(OPTION + name, self._defaults[name], shared=True)

    def _read(self, number: int) -> None:
        for name, value in read_options(self._schema.cls, self._choices[number] or {}).items():
            if name not in self._values:
                self._values[name] = np.repeat(self._defaults[name][:1], len(self._is_read))
            self._values[name][number] = value
        self._is_read[number] = True
