"""A type is the set of values that a variable or a slot can hold: one variant for each kind.

Types never widen a number: an int on one path and a float on another stay two variants.
"""

from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from manyenv.compiler.abi import WIDE_BITS
from manyenv.compiler.analysis.values import MACHINE_TYPES
from manyenv.compiler.ir.nodes import I64


class Variant:
    """Its payload is some numbers, of these machine types, and some pointers."""

    __slots__ = ()

    def words(self) -> tuple[tuple[str, ...], int]:
        return (), 0


class Type:
    """Variants by tag, in ascending order. With none, no value ever gets here.

    A slot of this type is `scalars`, then `pointers`, one word each. With several variants, the
    first scalar is the tag, and their payloads overlap after it as plain words.
    """

    __slots__ = ("only", "pointers", "scalars", "variants")

    def __init__(self, variants: dict[int, Variant]) -> None:
        self.variants = variants
        self.only: Variant | None = None
        if len(variants) == 1:
            (self.only,) = variants.values()
            self.scalars, self.pointers = self.only.words()
        else:
            payloads = [variant.words() for variant in variants.values()]
            self.scalars = (I64,) * max((1 + len(words) for words, _ in payloads), default=0)
            self.pointers = max((count for _, count in payloads), default=0)

    @property
    def size(self) -> int:
        return 8 * (len(self.scalars) + self.pointers)

    def __repr__(self) -> str:
        return " | ".join(map(repr, self.variants.values())) or "nothing"


NOTHING = Type({})
# Zeroed memory holds `UNSET`.
UNSET_TAG = 0


@dataclass(slots=True, eq=False)
class ConstantType(Variant):
    """One value. A mutable object of the first row stands for each row's own counterpart."""

    value: Any


@dataclass(slots=True, eq=False)
class ScalarType(Variant):
    cls: type

    def words(self) -> tuple[tuple[str, ...], int]:
        return (MACHINE_TYPES[self.cls],), 0


@dataclass(slots=True, eq=False)
class WideType(Variant):
    """An int's words, the lowest first. Unless `known` is None, `WideInt.valid` follows them."""

    bits: int
    known: int | None

    cls: ClassVar[type] = int

    @staticmethod
    def holding(bits: int, known: int | None) -> "WideType":
        """There are few of them, so that a slot is widened only a few times."""
        if known is None:
            return WideType(65 if bits <= 65 else WIDE_BITS, None)
        return WideType(WIDE_BITS, max(n for n in (0, 32, 64, WIDE_BITS) if n <= known))

    @property
    def limbs(self) -> int:
        return -(-self.bits // 64)

    def words(self) -> tuple[tuple[str, ...], int]:
        return (I64,) * (self.limbs + (self.known is not None)), 0


@dataclass(slots=True, eq=False)
class ChoiceType(Variant):
    cls: type
    options: frozenset[int]

    def words(self) -> tuple[tuple[str, ...], int]:
        return (I64,), 0


@dataclass(slots=True, eq=False)
class RecordType(Variant):
    """A tuple or a `Record`: the scalars of all its items in order, and then their pointers."""

    cls: type
    items: tuple[Type, ...]
    names: tuple[Any, ...] | None
    sites: frozenset[int]

    def words(self) -> tuple[tuple[str, ...], int]:
        scalars = tuple(scalar for item in self.items for scalar in item.scalars)
        return scalars, sum(item.pointers for item in self.items)


@dataclass(slots=True, eq=False)
class ArrayType(Variant):
    """`geometry` is the shape, the strides and the offset. Each None in it is a scalar."""

    dtype: np.dtype
    geometry: tuple[int | None, ...]
    target: Any
    shared: bool

    def words(self) -> tuple[tuple[str, ...], int]:
        return (I64,) * self.geometry.count(None), 1


@dataclass(slots=True, eq=False)
class RefType(Variant):
    cls: type
    target: Any
    shared: bool

    def words(self) -> tuple[tuple[str, ...], int]:
        return (), 1


@dataclass(slots=True, eq=False)
class OpaqueType(Variant):
    what: str
