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
_UNREAD = -1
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
        self._rows = slice(block.start, block.stop)
        self._choices = _Choices([])

    def groups(self, options: Any, places: np.ndarray) -> list[Group]:
        """`places` ascend. The form is None for options that only Python can be given."""
        if isinstance(options, RowOptions):
            choices, numbers = options.choices, options.numbers[self._rows][places]
        else:
            choices, numbers = [options], np.zeros(len(places), np.int64)
        if not self._choices.holds(choices):
            self._choices = _Choices(choices, follows=self._choices)
        return self._choices.groups(places, numbers)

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
        return self._compiled.run(repr(form), argument.ctypes.data, spans_of(places))


class _Choices:
    """The forms and the words of a list of dicts. Each is read once, when a row first needs it."""

    def __init__(self, choices: list[Any], follows: "_Choices | None" = None) -> None:
        self.choices = choices
        # A list that has grown is likely to grow again.
        room = len(choices) * (2 if follows and follows.choices is choices else 1)
        self._forms: list[OptionsForm | None] = []
        self._form_numbers: dict[OptionsForm | None, int] = {}
        self._form_of = np.full(room, _UNREAD)
        self._words = np.zeros((room, 0), np.int64)

    def holds(self, choices: list[Any]) -> bool:
        return choices is self.choices and len(choices) <= len(self._form_of)

    def groups(self, places: np.ndarray, numbers: np.ndarray) -> list[Group]:
        """The row at each of `places` has the choice at that entry of `numbers`."""
        forms = self._form_of[numbers]
        if np.count_nonzero(unread := forms == _UNREAD):
            self._read(np.unique(numbers[unread]).tolist())
            forms = self._form_of[numbers]
        words = self._words.take(numbers, 0)
        if len(forms) and not np.count_nonzero(forms != forms[0]):
            return [self._group(places, forms[0], words)]
        return [self._group(places[forms == i], i, words[forms == i]) for i in np.unique(forms)]

    def _group(self, places: np.ndarray, form_number: int, words: np.ndarray) -> Group:
        form = self._forms[form_number]
        return places, form, words[:, : len(form or ())]

    def _read(self, numbers: list[int]) -> None:
        by_form: dict[OptionsForm | None, dict[int, list[Any]]] = {}
        for number in numbers:
            form, values = _split(self.choices[number])
            by_form.setdefault(form, {})[number] = values
        for form, values_of in by_form.items():
            words, chosen = _words(form, list(values_of.values())), list(values_of)
            if (lacking := words.shape[1] - self._words.shape[1]) > 0:
                self._words = np.pad(self._words, ((0, 0), (0, lacking)))
            self._words[chosen, : words.shape[1]] = words
            if form not in self._form_numbers:
                self._forms.append(form)
                self._form_numbers[form] = len(self._forms) - 1
            self._form_of[chosen] = self._form_numbers[form]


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
