"""The primitives for arrays of characters, whose elements are choices among constants."""

import functools
import operator as op
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import Choice, is_characters
from manyenv.compiler.evaluate.control import branch
from manyenv.compiler.evaluate.faults import abort
from manyenv.compiler.evaluate.primitives.arrays import view
from manyenv.compiler.evaluate.primitives.common import cast, for_variants, target_of
from manyenv.compiler.evaluate.primitives.constants import lookup
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.tables import table

_ASCII = 128


def _code_dtype(dtype: np.dtype) -> np.dtype:
    return np.dtype(f"u{dtype.itemsize}")


def _note(ev: Evaluator, array: np.ndarray) -> None:
    codes = array.view(_code_dtype(array.dtype))
    if found := set(codes[codes >= _ASCII].tolist()) - ev.facts.characters:
        ev.facts.characters |= found
        ev.heap.changed = True


@for_variants
def character_codes(ev: Evaluator, array: Any) -> Any:
    rows = ev.heap.counterparts
    for member in target_of(ev, array).members.values():
        if is_characters(member) and (key := ("characters", id(member))) not in ev.facts.made:
            ev.facts.made[key] = member
            for peer in (rows.column_of(member) if rows.varies(member) else None) or [member]:
                _note(ev, peer)
    return view(ev, array, array.shape, array.strides, 0, _code_dtype(array.dtype))


@functools.cache
def _character(code: int, dtype: np.dtype) -> Any:
    return np.array(code, _code_dtype(dtype)).view(dtype)[()]


@for_variants
def character(ev: Evaluator, code: Any, dtype: np.dtype) -> Any:
    code, count = cast(ev, code, int), 256 if dtype.kind == "S" else _ASCII

    def usual() -> Any:
        return table(ev, code, [_character(i, dtype) for i in range(count)])

    def among(others: list[int]) -> Any:
        if not others:
            abort(ev, RuntimeError, "an array has a character that the env was not compiled for")
        found = functools.partial(_character, others[0], dtype)
        return branch(ev, ev.binary(op.eq, code, others[0]), found, lambda: among(others[1:]))

    if dtype.kind == "S":
        return usual()
    rest = functools.partial(among, sorted(ev.facts.characters))
    return branch(ev, ev.binary(op.lt, code, count), usual, rest)


@functools.cache
def _coder(dtype: np.dtype) -> Any:
    return lambda text: np.array(text, dtype).view(_code_dtype(dtype))[()]


@for_variants
def character_code(ev: Evaluator, choice: Any, dtype: np.dtype) -> Any:
    options = [ev.heap.constants[i] for i in choice.options] if type(choice) is Choice else [choice]
    _note(ev, np.array([text for text in options if isinstance(text, str)], "U1"))
    return lookup(ev, _coder(dtype), choice)
