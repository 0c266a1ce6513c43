"""Resets with options, which run in Python until they have become frequent enough to compile."""

import collections
import contextlib
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler import CompiledRows
from manyenv.compiler.errors import NeedsStreams
from manyenv.core.errors import CompileError
from manyenv.core.shard import RowOptions
from manyenv.sources.compiled.kernel import spans_of
from manyenv.sources.native.kernel.plan import SpacePlan
from manyenv.sources.native.kernel.row import OptionsForm, reset_entry_for

# Python takes about as long over this many resets as compiling does.
_RESETS_BEFORE_COMPILING = 2000
_MOST_FORMS = 4
_NUMBERS = frozenset({bool, int, float, np.bool_, np.int32, np.int64, np.float32, np.float64})
# The places of some rows, their options' form, and each row's numbers as 64-bit words.
Group = tuple[np.ndarray, OptionsForm | None, np.ndarray]
NO_OPTIONS: OptionsForm = ((None, None),)


class OptionResets:
    """Each form of options is one more entry of the rows' program. Its numbers stay data."""

    def __init__(self, compiled: CompiledRows, plan: SpacePlan, block: range) -> None:
        self._compiled, self._plan, self._block = compiled, plan, block
        self._counts: collections.Counter[OptionsForm] = collections.Counter()
        self._tried: set[OptionsForm] = set()

    def groups(self, options: Any, places: np.ndarray) -> list[Group]:
        """`places` ascend. The form is None for options that only Python can be given."""
        choices, numbers = [options], np.zeros(len(places), np.int64)
        if isinstance(options, RowOptions):
            choices, numbers = options.choices, options.numbers[places + self._block.start]
        used, which = np.unique(numbers, return_inverse=True)
        members: dict[OptionsForm | None, list[int]] = {}
        values = []
        for i, number in enumerate(used.tolist()):
            form, own = _split(choices[number])
            members.setdefault(form, []).append(i)
            values.append(own)
        groups = []
        for form, chosen in members.items():
            ranks = np.full(len(used), -1)
            ranks[chosen] = np.arange(len(chosen))
            own_ranks = ranks[which]
            has = own_ranks >= 0
            words = _words(form, [values[i] for i in chosen])
            groups.append((places[has], form, words[own_ranks[has]]))
        return groups

    def compile_frequent(self, groups: list[Group], compiling: Callable[[], Any]) -> None:
        """No row may have changes in Python. `compiling()` is the context for a compile."""
        for places, form, _ in groups:
            if form in (None, NO_OPTIONS) or form in self._tried or len(self._tried) == _MOST_FORMS:
                continue
            assert form is not None
            # A first reset of a large pool is no sign that more will come.
            self._counts[form] += min(len(places), _RESETS_BEFORE_COMPILING // 8)
            if self._counts[form] >= _RESETS_BEFORE_COMPILING:
                self._tried.add(form)
                with compiling(), contextlib.suppress(CompileError):
                    self._compile(form)

    def compile_like(self, options: dict[str, Any]) -> None:
        """At once, for a flat dict of numbers."""
        form, _ = _split(options)
        assert form is not None
        if not self._compiled.has_entry(repr(form)):
            self._counts[form] += 1
            self._compile(form)

    def _compile(self, form: OptionsForm) -> None:
        try:
            self._compiled.add_entry(repr(form), reset_entry_for(self._plan, form))
        except NeedsStreams:
            raise CompileError("it draws from random or np.random") from None

    def explain(self) -> list[str]:
        lines = []
        for form in self._counts:
            where = "as machine code" if self._compiled.has_entry(repr(form)) else "in Python"
            lines.append(f"It runs resets with options {[key for key, _ in form]} {where}.")
        return lines

    def run(self, group: Group, table: int) -> dict[int, Any] | None:
        """The rows' faults, or None if Python must reset them."""
        places, form, numbers = group
        if form is None or not self._compiled.has_entry(repr(form)):
            return None
        by_place = np.empty((len(self._block), numbers.shape[1]), np.int64)
        by_place[places] = numbers
        argument = np.array([table, by_place.ctypes.data], np.int64)
        return self._compiled.run(repr(form), argument.ctypes.data, spans_of(places).tolist())


def _split(options: Any) -> tuple[OptionsForm | None, list[Any]]:
    """A dict's form and its numbers."""
    if options is None:
        return NO_OPTIONS, []
    if type(options) is not dict:
        return None, []
    form, numbers = [], []
    for key, value in options.items():
        kind = type(value)
        is_number = kind in _NUMBERS and (kind is not int or -(2**63) <= value < 2**63)
        if type(key) is not str or not (is_number or kind is str or value is None):
            return None, []
        form.append((key, kind if is_number else value))
        numbers.append(value if is_number else 0)
    return tuple(form), numbers


def _words(form: OptionsForm | None, numbers: list[list[Any]]) -> np.ndarray:
    """A float is held as a float64, and any other number as an int64."""
    words = np.zeros((len(numbers), len(numbers[0])), np.int64)
    for i, column in enumerate(zip(*numbers, strict=True)):
        assert form is not None
        is_float = form[i][1] in (float, np.float32, np.float64)
        (words.view(np.float64) if is_float else words)[:, i] = column
    return words
