"""Compiles a frequent call as one more entry of the rows' program."""

from collections.abc import Callable
from typing import Any

from manyenv.compiler import CompiledRows
from manyenv.compiler.errors import NeedsStreams
from manyenv.compiler.program import Program
from manyenv.core.errors import CompileError, env_failure
from manyenv.core.interrupts import is_interrupt
from manyenv.core.shard import Call
from manyenv.sources.compiled.calls.frequent import CompiledCall
from manyenv.sources.compiled.calls.methods import Method
from manyenv.sources.compiled.calls.results import Results, form_of
from manyenv.sources.compiled.calls.watch import Watch
from manyenv.sources.compiled.kernel import spans_of
from manyenv.sources.native.kernel.row import call_entry_for


def compile_call(
    compiled: CompiledRows,
    before: Program,
    block: range,
    request: Call,
    example: Any,
    is_in_kernel: Callable[[], bool],
) -> CompiledCall:
    """No row may have changes in Python that are yet to be stored.

    `before` is the program as it was with no calls in it.
    """
    method = Method.of(request, form_of(example))
    entry = repr(method[:3])
    try:
        compiled.add_entry(entry, call_entry_for(method))
    except NeedsStreams:
        raise CompileError("it draws from random or np.random") from None
    results, watch = Results(method.form, block), Watch(compiled.program, (), before)
    every_row = compiled.prepared(entry, results.address, [(0, len(block))])

    def run(rows: list[int]) -> list[Any]:
        places = results.places_of(rows)
        results.others.clear()
        if places is None:
            faults = every_row()
        else:
            faults = compiled.run(entry, results.address, spans_of(places).tolist())
        for place, (error, _) in faults.items():
            if is_interrupt(error):
                raise error
            raise env_failure(error, block.start + place, f"call({request.name!r})") from error
        return results.take(places)

    def is_current() -> bool:
        return watch.is_current() and is_in_kernel() and compiled.has_entry(entry)

    return CompiledCall(run, is_current)
