"""Sample arguments, on which a function with no model shows the type of its result."""

import collections
from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.compiler.analysis.heap_types import ITEM
from manyenv.compiler.analysis.types import (
    ArrayType,
    ChoiceType,
    ConstantType,
    RecordType,
    RefType,
    ScalarType,
    Type,
    WideType,
)
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate.folding import is_constant
from manyenv.compiler.evaluate.purity import is_pure
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.library.numpy.complex_numbers import (
    ComplexArray,
)
from manyenv.compiler.library.numpy.computed_in_python import ComputedInPython
from manyenv.compiler.program import Message

TRIALS = 6
REMEDY = "use functions that compile, or compute this in `__init__`"


class Samples:
    """Makes real objects of given types. Each trial has other numbers and other variants."""

    def __init__(self, ev: Evaluator, trial: int) -> None:
        self._ev, self._trial = ev, trial
        self._random = np.random.default_rng(trial)
        self._depth = self._count = 0
        self.mutable: list[Any] = []

    def of(self, of: Type) -> Any:
        variants: list[Any] = [v for tag, v in of.variants.items() if tag or len(of.variants) == 1]
        if not variants:
            return 0
        variant = variants[(self._trial + self._count) % len(variants)]
        if type(variant) is ConstantType:
            return self._constant(variant.value)
        if type(variant) is ScalarType or type(variant) is WideType:
            return variant.cls(self._numbers(np.dtype(variant.cls), ()))
        if type(variant) is ChoiceType:
            options = sorted(variant.options)
            return self._ev.heap.constants[options[self._trial % len(options)]]
        if type(variant) is RecordType:
            return self._record(variant)
        if type(variant) is ArrayType:
            if variant.dtype == object:
                raise Uncompilable(
                    "a function that runs in Python is given an array of objects", REMEDY
                )
            shape = variant.geometry[: len(variant.geometry) // 2]
            size = 2 + self._trial // 2
            made = self._numbers(variant.dtype, tuple(size if n is None else n for n in shape))
        else:
            made = self._container(variant)
        if not isinstance(made, str | tuple | frozenset):
            self.mutable.append(made)
        return made

    def _constant(self, value: Any) -> Any:
        if not (is_constant(self._ev, value) or is_pure(value)):
            raise Uncompilable(
                f"a function that runs in Python is given a {type(value).__name__} that may change",
                "pass it numbers, strings, arrays or lists",
            )
        return value

    def _numbers(self, dtype: np.dtype, shape: tuple[int, ...]) -> np.ndarray:
        if self._trial == 2 and len(shape) == 2:
            return np.eye(*shape, dtype=dtype)  # Some functions take only such a matrix.
        if self._trial < 2:
            return np.full(shape, 1 - self._trial, dtype)
        if dtype.kind == "f":
            return np.asarray(self._random.random(shape) * (self._trial - 1), dtype)
        return np.asarray(self._random.integers(self._trial, size=shape)).astype(dtype)

    def _record(self, variant: RecordType) -> Any:
        if variant.cls is Message:
            raise Uncompilable("the text is needed")
        items = [self.of(item) for item in variant.items]
        if issubclass(variant.cls, tuple):
            return tuple.__new__(variant.cls, items)
        if variant.cls is slice or variant.cls is range:
            return variant.cls(*items) if variant.cls is slice else range(2)
        if issubclass(variant.cls, ComputedInPython):
            fields = dict(zip(variant.names or (), items, strict=True))
            self.mutable.append(vars(variant.cls)["to_python"](fields))
            return self.mutable[-1] if variant.cls is ComplexArray else self.mutable.pop()
        if issubclass(variant.cls, BaseException):
            return Exception("sample")
        if variant.cls is not list and variant.cls is not dict:
            raise Uncompilable(
                f"a function that runs in Python is given a {variant.cls.__name__}", REMEDY
            )
        made = items if variant.cls is list else dict(zip(variant.names or (), items, strict=True))
        self.mutable.append(made)
        return made

    def _container(self, variant: RefType) -> Any:
        cls = variant.cls
        if cls is str:
            return "1"
        if cls in (list, tuple, collections.deque) and self._depth < 8:
            size = self._ev.heap.field(variant.target, "_size_").only
            count = size.value if type(size) is ConstantType else 2 + self._trial // 2
            self._depth += 1
            items = [*self._items(variant, count)]
            self._depth -= 1
            return cls(items)
        if cls in (dict, set, frozenset) and self._ev.frame.is_library:
            return cls()
        raise Uncompilable(
            f"a function that runs in Python is given a {cls.__name__} that may change",
            "pass it numbers, strings, arrays or lists",
        )

    def _items(self, sequence: RefType, count: int) -> Iterator[Any]:
        heap = self._ev.heap
        for vector in heap.field(sequence.target, "_items_").variants.values():
            for _ in range(count if type(vector) is RefType else 0):
                self._count += self._trial >= TRIALS // 2
                yield self.of(heap.field(vector.target, ITEM))  # type: ignore[attr-defined]
