"""Calls a method of each row, or reads an attribute, as `Pool.call` does."""

import enum
import math
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler import abi
from manyenv.compiler.abi import TILE
from manyenv.compiler.analysis.layout import pointed_to
from manyenv.compiler.library.primitives import (
    array_at,
    call_out_like,
    cases,
    context_address,
    may_have_changed,
    over_rows,
    select,
    unrolled,
)
from manyenv.compiler.library.registry import LIBRARY_PACKAGES, static
from manyenv.compiler.program import Program
from manyenv.compiler.runtime import tables
from manyenv.compiler.runtime.tables import get, put
from manyenv.core.shard import Call
from manyenv.sources.compiled.calls.results import ResultForm, put_result
from manyenv.sources.compiled.row_code import job, receiver, stores
from manyenv.sources.compiled.row_code.plan import KernelPlan

LIBRARY_PACKAGES.append(__name__)

_DATA = (type(None), int, float, str, enum.Enum, np.ndarray, np.generic, tuple, list, dict)


class Method(NamedTuple):
    name: str
    args: tuple[Any, ...]
    keywords: tuple[tuple[str, Any], ...]
    form: ResultForm

    @classmethod
    def of(cls, request: Call, form: ResultForm) -> "Method":
        return cls(request.name, tuple(request.args), tuple(request.kwargs.items()), form)


def answer(method: Method, found: Any, results: int, place: Any) -> None:
    """`found` is the env's attribute, and `results` the address of a `CallResults`."""
    form, keywords = method.form, {name: value for name, value in unrolled(method.keywords)}  # noqa: C416
    for value in cases(found(*method.args, **keywords) if callable(found) else found):
        if not isinstance(value, _DATA):
            raise NotImplementedError("it may give an object that is not plain data")
        if _has_form(value, form):
            target = array_at(results + place * _bytes_of(form), form.shape, form.item)
            stores.put(target, value, "the result")
        else:
            call_out_like(None, put_result, results, place, value)


def _has_form(value: Any, form: ResultForm) -> Any:
    if type(value) is not form.cls:
        return False
    if form.cls is np.ndarray:
        is_alike = value.dtype.type is form.item and value.ndim == len(form.shape)
        return is_alike and value.shape == form.shape
    for item in value if form.shape else ():
        if type(item) is not form.item:
            return False
    return not form.shape or len(value) == form.shape[0]


@static
def _bytes_of(form: ResultForm) -> int:
    return math.prod(form.shape) * np.dtype(form.item).itemsize


def call_job(plan: KernelPlan, method: Method, words: int) -> None:
    """The job's table holds the address of the columns' table, and that of the results."""
    put(context_address(), abi.ROW, words)
    put(words, tables.JOB_FAULT, 0)
    table, results = get(get(words, tables.JOB_TABLE), 0), get(get(words, tables.JOB_TABLE), 1)
    for span in range(get(words, tables.JOB_SPAN_COUNT)):
        stop = get(words, tables.JOB_SPANS + 2 * span + 1)
        for row in range(get(words, tables.JOB_SPANS + 2 * span), stop, TILE):
            count = select(stop - row < TILE, stop - row, TILE)
            columns = job.columns_of(plan.state, table, row)
            if over_rows(_call_row, row, count, columns, plan, method, results, row):
                raise RuntimeError("a row has failed")


def _call_row(
    index: int, entries: Any, plan: KernelPlan, method: Method, results: int, row: int
) -> None:
    env = receiver.enter(plan, plan.state.place, entries)
    answer(method, getattr(env, method.name), results, row + index)
    has_changed = may_have_changed(env)
    for slot in unrolled(plan.fields):
        if slot.shape and slot.writable:
            has_changed = has_changed or may_have_changed(entries[plan.state.place[slot.name]])
    if has_changed:
        receiver.leave(plan, plan.state.place, entries, env)


def changes_state(program: Program, cls: type) -> bool:
    """Whether a compiled `call_job` may write to its env, or to one of the env's arrays."""
    envs = [target for target in program.heap.types if target.cls is cls and not target.parent]
    held = pointed_to(of for env in envs for of in env.fields.values())
    return any(each.written for each in (*envs, *(x for x in held if x.cls is np.ndarray)))
