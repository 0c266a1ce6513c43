"""Carries out a request whose rows have different options."""

from collections.abc import Sequence

import numpy as np

from manyenv.core.commands import RESET, REST, SEEDED_RESET
from manyenv.core.device import NumpyOps
from manyenv.core.shard import RowOptions, Runner, SourceTraits, StepExtras, StepRequest
from manyenv.pool.runners.wrapper import RunnerWrapper


class OptionSplitter(RunnerWrapper):
    """For a shard that takes one dict at a time, it makes a request for each distinct dict."""

    def __init__(
        self, inner: Runner, commands: np.ndarray, ops: NumpyOps, traits: SourceTraits
    ) -> None:
        super().__init__(inner)
        self.splits_options = True
        self._commands, self._ops, self._traits = commands, ops, traits

    def run(self, request: StepRequest) -> Sequence[StepExtras]:
        parts = self._split(request)
        if len(parts) > 1 and self._starts_whole(request):
            parts[0] = parts[0]._replace(rows=None)
        return [extra for part in parts for extra in self._inner.run(part)]

    def submit(self, request: StepRequest) -> None:
        parts = self._split(request)
        if len(parts) > 1 and self._starts_whole(request):
            self._inner.run(parts[0]._replace(rows=None))
        for part in parts:
            self._inner.submit(part)

    def _starts_whole(self, request: StepRequest) -> bool:
        """Whether a reset of every row must first reach them together, and then group by group.

        Only that seeds a generator that the rows share, and a vector env takes no mask before it.
        """
        commands, traits = self._ops.fetch(self._commands), self._traits
        if request.automatic or not traits.batched or not request.covers(range(len(commands))):
            return False
        return REST not in commands and (SEEDED_RESET in commands or not traits.seeds_whole_batch)

    def _split(self, request: StepRequest) -> list[StepRequest]:
        options, named = request.options, request.rows
        if not isinstance(options, RowOptions):
            return [request]
        commands = self._ops.fetch(self._commands)
        commands = commands if named is None else commands[named]
        resets = (commands == RESET) | (commands == SEEDED_RESET)
        rows = resets.nonzero()[0] if named is None else named[resets]
        numbers = options.numbers[rows]
        if not np.count_nonzero(numbers != numbers[:1]):
            return [request._replace(options=options.of(rows[0]) if len(rows) else None)]
        if self._traits.takes_row_options:
            return [request._replace(options=options.only(rows))]
        only = request.only and request.only | {REST}
        others = (~resets).nonzero()[0] if named is None else named[~resets]
        # Steps go first, since a batch that cannot rest also steps the rows that are to reset.
        parts = [request._replace(rows=others, options=None, only=only)] if len(others) else []
        parts += [request._replace(rows=r, options=o, only=only) for r, o in options.groups(rows)]
        return parts

    def close(self) -> None:
        del self._commands
