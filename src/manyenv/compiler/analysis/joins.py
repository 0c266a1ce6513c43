"""The least type that holds two others."""

import abc
import types
from typing import Any

import numpy as np

from manyenv.compiler.analysis.types import (
    ArrayType,
    ChoiceType,
    ConstantType,
    RecordType,
    RefType,
    Type,
    Variant,
    WideType,
)
from manyenv.compiler.analysis.values import is_number
from manyenv.compiler.errors import Uncompilable

_MOST_RECORD_KINDS = 12
_DEEPEST_RECORD = 12
BY_VALUE = (str, bytes, int, range, np.dtype, np.str_, np.bytes_, types.MethodType)


class Joins(abc.ABC):
    """Where references meet, it leaves their heap types to `Heap`."""

    def __init__(self) -> None:
        self.changed = False  # Since the pass began. If so, its code is thrown away.
        self.heap_sites: set[int] = set()  # Those that make heap objects in place of records.
        self._depth = 0

    @abc.abstractmethod
    def generalize(self, variant: Variant) -> Variant: ...

    @abc.abstractmethod
    def _unify(self, first: Any, second: Any) -> None: ...

    @abc.abstractmethod
    def _settle(self) -> None: ...

    def join(self, first: Type, second: Type) -> Type:
        """The least type that holds both. It is `first` itself if that already does."""
        joined = self._join(first, second)
        self._settle()
        return joined

    def _join(self, first: Type, second: Type) -> Type:
        if first is second:
            return first
        added = {}
        for tag, variant in second.variants.items():
            mine = first.variants.get(tag)
            joined = variant if mine is None else self.join_variants(mine, variant)
            if joined is not mine:
                added[tag] = joined
        if not added:
            return first
        variants = dict(sorted((first.variants | added).items()))
        if len(variants) > len(first.variants):
            self._limit_records(variants)
        return Type(variants)

    def join_variants(self, a: Any, b: Any) -> Variant:
        if type(a) is ConstantType and type(b) is ConstantType and self._same(a.value, b.value):
            return a
        a, b = self.generalize(a), self.generalize(b)
        if type(a) is WideType or type(b) is WideType:
            return _join_ints(a, b)
        if type(a) is ChoiceType:
            return a if b.options <= a.options else ChoiceType(a.cls, a.options | b.options)
        if type(a) is RefType:
            self._unify(a.target, b.target)
            return a if a.shared >= b.shared else b
        if type(a) is ArrayType:
            self._unify(a.target, b.target)
            pairs = zip(a.geometry, b.geometry, strict=True)
            geometry = tuple(m if m == n else None for m, n in pairs)
            if geometry == a.geometry and a.shared >= b.shared:
                return a
            return ArrayType(a.dtype, geometry, a.target, a.shared or b.shared)
        return self._join_records(a, b) if type(a) is RecordType else a

    def _join_records(self, a: RecordType, b: RecordType) -> RecordType:
        self._depth += 1
        try:
            if self._depth > _DEEPEST_RECORD:
                self._too_varied([a, b], "nest without limit")
                return a
            items = tuple(map(self._join, a.items, b.items))
        finally:
            self._depth -= 1
        if b.sites <= a.sites and all(x is y for x, y in zip(items, a.items, strict=True)):
            return a
        return RecordType(a.cls, items, a.names, a.sites | b.sites)

    def _same(self, a: Any, b: Any) -> bool:
        if a is b:
            return True
        if is_number(a):
            return bool(a == b or a != a) and str(a) == str(b)
        return isinstance(a, BY_VALUE) and bool(a == b)

    def _limit_records(self, variants: dict[int, Variant]) -> None:
        records = [variant for variant in variants.values() if type(variant) is RecordType]
        for cls, most in ((list, 1), (dict, _MOST_RECORD_KINDS), (tuple, 4 * _MOST_RECORD_KINDS)):
            if len(alike := [record for record in records if record.cls is cls]) > most:
                self._too_varied(alike, "have too many different lengths")

    def _too_varied(self, records: list[RecordType], how: str) -> None:
        if not all(record.sites for record in records):
            raise Uncompilable(f"the tuples that reach this point {how}", "use a list for them")
        for record in records:
            self.move_to_heap(record.sites)

    def move_to_heap(self, sites: frozenset[int]) -> None:
        self.heap_sites |= sites
        self.changed = True

    def without_moved(self, type: Type) -> Type:
        """A type less the records whose sites have since moved to the heap."""
        variants = {}
        for tag, variant in type.variants.items():
            if isinstance(variant, RecordType):
                items = tuple(map(self.without_moved, variant.items))
                if variant.sites & self.heap_sites or not all(item.variants for item in items):
                    continue
                variant = RecordType(variant.cls, items, variant.names, variant.sites)
            variants[tag] = variant
        return Type(variants)


def _join_ints(a: Any, b: Any) -> Variant:
    if type(a) is not WideType or type(b) is not WideType:
        wide: WideType = a if type(a) is WideType else b
        return wide
    known = min((each.known for each in (a, b) if each.known is not None), default=None)
    bits = max(a.bits, b.bits)
    return a if (bits, known) == (a.bits, a.known) else WideType(bits, known)
