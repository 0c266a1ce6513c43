"""Compiles a call for rows whose state is in columns."""

import ctypes
from typing import Any, NamedTuple

import numpy as np

from manyenv.core.errors import CompileError, EnvError
from manyenv.core.heartbeat import announced
from manyenv.core.shard import Call, Placement
from manyenv.sources.compiled.calls.frequent import CompiledCall
from manyenv.sources.compiled.calls.methods import Method, call_job, changes_state
from manyenv.sources.compiled.calls.results import CallResults, form_of
from manyenv.sources.compiled.calls.watch import Watch
from manyenv.sources.compiled.columns import ShardColumns
from manyenv.sources.compiled.compiling import load_method
from manyenv.sources.compiled.constants import fingerprint
from manyenv.sources.compiled.diagnostics import check_lookups
from manyenv.sources.compiled.instances import RowInstances
from manyenv.sources.compiled.kernel import Job, spans_of
from manyenv.sources.compiled.reachable import ReachableCode
from manyenv.sources.compiled.row_code.plan import KernelPlan
from manyenv.sources.compiled.schema import ENGINE_ATTRIBUTES, EnvSchema, leads_back_to


class _Memory(NamedTuple):
    table: np.ndarray
    held: tuple[Any, ...]


def compile_call(
    schema: EnvSchema,
    columns: ShardColumns,
    rows: RowInstances,
    placement: Placement,
    request: Call,
    example: Any,
) -> CompiledCall:
    block, env = placement.block, rows.instance(request.rows[0] - placement.block.start)
    named = [request.name, *(arg for arg in request.args if isinstance(arg, str))]
    mentioned = ReachableCode(env, named).names
    # The kernel has no column for these, so they are on each row's instance, and may differ.
    others = sorted(mentioned - schema.attributes.keys() - ENGINE_ATTRIBUTES)

    def state_of(row: int) -> str:
        own = vars(rows.instance(row))
        return fingerprint([(name, own[name]) for name in others if name in own])

    expected = state_of(request.rows[0] - block.start)
    if any(state_of(row) != expected for row in range(len(block))):
        raise CompileError("it reads an attribute that differs among rows and is not a field")
    plan, form = KernelPlan(schema, None), form_of(example)
    plan.constants = {name: vars(env)[name] for name in others if name in vars(env)}
    plan.reads_limit = "max_episode_steps" in mentioned
    if leads_back_to(env, list(plan.constants.values())):
        raise CompileError("it reads an attribute that holds the env or its state")
    with announced(None, placement):
        function = load_method(call_job, plan, Method.of(request, form))
    left_out = vars(env).keys() - mentioned - schema.attributes.keys() - ENGINE_ATTRIBUTES
    check_lookups(schema.cls, left_out, function.program)
    kernel = ctypes.CFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(function.address)
    results, used = CallResults(form, block), rows.track_used_rows()
    watch = Watch(function.program, plan.constants.values())
    table = np.array([columns.table.ctypes.data, results.address], np.int64)
    memory = _Memory(table, (columns, results))
    every_row = Job(kernel, memory, (0, len(block)), block.start)

    # What a run that fails must put back.
    slots = schema.own_slots() if changes_state(function.program, schema.cls) else []
    state = [columns.whole(slot.name) for slot in slots if slot.writable]

    def run(chosen: list[int]) -> list[Any] | EnvError:
        places = results.places_of(chosen)
        results.others.clear()
        job = every_row if places is None else Job(kernel, memory, spans_of(places), block.start)
        before = [column.copy() if places is None else column[places] for column in state]
        try:
            job.run()
        except EnvError as error:
            for column, values in zip(state, before, strict=True):
                column[slice(None) if places is None else places] = values
            return error
        return results.take(places)

    def is_current() -> bool:
        while used:
            if state_of(used.pop()) != expected:
                return False
        return watch.is_current()

    places = [row - block.start for row in request.rows]
    before = {s.name: columns.take(s.name, places) for s in schema.own_slots() if s.writable}
    try:
        return CompiledCall(run, is_current, run(request.rows))
    finally:
        for name, values in before.items():
            columns.whole(name)[places] = values
