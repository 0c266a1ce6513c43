"""Compiles a frequent call as one more entry of the rows' program."""

import contextlib
from collections.abc import Callable
from typing import Any

from manyenv.compiler import CompiledRows
from manyenv.compiler.errors import NeedsStreams
from manyenv.core.errors import CompileError, EnvError, env_failure
from manyenv.core.interrupts import is_interrupt
from manyenv.core.shard import Call
from manyenv.sources.compiled.calls.frequent import CompiledCall
from manyenv.sources.compiled.calls.methods import Method
from manyenv.sources.compiled.calls.results import CallResults, form_of
from manyenv.sources.compiled.calls.watch import Watch
from manyenv.sources.compiled.kernel import spans_of
from manyenv.sources.native.kernel.row import call_entry_for


class CallEntries:
    """The compiled calls of a native shard.

    `is_in_kernel` stores any rows that are in Python, and says whether it could.
    """

    def __init__(
        self, compiled: CompiledRows, block: range, is_in_kernel: Callable[[], bool]
    ) -> None:
        self._compiled, self._block, self._is_in_kernel = compiled, block, is_in_kernel
        self._first_program = self._watched = compiled.program
        self._watch: Watch | None = None

    def add(self, request: Call, example: Any) -> CompiledCall:
        """No row may have changes in Python that are yet to be stored."""
        compiled, block = self._compiled, self._block
        method = Method.of(request, form_of(example))
        entry = repr(method[:3])
        try:
            compiled.add_entry(entry, call_entry_for(method))
        except NeedsStreams:
            raise CompileError("it draws from random or np.random") from None
        self._renew_watch()
        results = CallResults(method.form, block)
        every_row = compiled.prepared(entry, results.address, [(0, len(block))])

        def run(rows: list[int]) -> list[Any] | EnvError:
            places = results.places_of(rows)
            results.others.clear()
            if places is None:
                faults = every_row()
            else:
                faults = compiled.run(entry, results.address, spans_of(places))
            for place, (error, _) in faults.items():
                if is_interrupt(error):
                    raise error
                failure = env_failure(error, block.start + place, f"call({request.name!r})")
                failure.__cause__ = error
                if entry in compiled.program.read_only:
                    return failure
                raise failure
            return results.take(places)

        def is_current() -> bool:
            if not (self._is_in_kernel() and compiled.has_entry(entry)):
                return False
            return self._watch is not None and self._watch.is_current()

        places = [row - block.start for row in request.rows]
        roots = {place: compiled.load(place) for place in places}
        try:
            with compiled.borrowed_memory_kept(places):
                return CompiledCall(run, is_current, run(request.rows))
        finally:
            compiled.store(roots)
            self.follow_program()

    def follow_program(self) -> None:
        """Call after each compile, which takes the values of that moment as constant."""
        if self._watch is not None and self._watched is not self._compiled.program:
            with contextlib.suppress(CompileError):
                self._renew_watch()

    def _renew_watch(self) -> None:
        self._watch, self._watched = None, self._compiled.program
        self._watch = Watch(self._watched, (), self._first_program)
