"""Values as machine words, in the order that their type gives, and back."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from manyenv.compiler.abi import ALL_BITS, WIDE_BITS, WORD
from manyenv.compiler.analysis.types import (
    ArrayType,
    ChoiceType,
    ConstantType,
    OpaqueType,
    RecordType,
    RefType,
    ScalarType,
    Type,
    Variant,
    WideType,
)
from manyenv.compiler.analysis.values import (
    MACHINE_TYPES,
    Array,
    Choice,
    Opaque,
    Record,
    Ref,
    Scalar,
    Transient,
    Union,
    WideInt,
    offset_in_root,
    root_of,
    signed_bits,
)
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate.state import Dead, Evaluator
from manyenv.compiler.ir.builder import NULL, word
from manyenv.compiler.ir.nodes import F32, F64, I64, I192, PTR, Block, Imm, Operand

Words = tuple[list[Operand], list[Operand]]  # Scalars, and pointers.


def operand(number: Any) -> Operand:
    if type(number) is Scalar:
        return number.operand
    machine = MACHINE_TYPES[type(number)]
    return Imm(machine, float(number) if machine in (F32, F64) else int(number))


def as_wide(ev: Evaluator, number: Any) -> WideInt:
    """Any whole number."""
    if type(number) is WideInt:
        return number
    if type(number) is Scalar:
        is_signed = number.cls is int or issubclass(number.cls, np.signedinteger)
        extended = ev.ir.emit(I192, "sext" if is_signed else "zext", number.operand)
        return WideInt(extended, 64 if is_signed else 65)
    bits, value = signed_bits(int(number)), Imm(I192, int(number) % 2**WIDE_BITS)
    return WideInt(value, bits) if bits <= WIDE_BITS else WideInt(value, WIDE_BITS, word(WIDE_BITS))


def _limbs(ev: Evaluator, number: WideInt, to: WideType) -> list[Operand]:
    shifted = (ev.ir.binary("ashr", number.operand, Imm(I192, 64 * i)) for i in range(to.limbs))
    limbs: list[Operand] = [ev.ir.emit(I64, "trunc", each) for each in shifted]
    return limbs if to.known is None else [*limbs, number.valid or word(ALL_BITS)]


def from_limbs(ev: Evaluator, limbs: list[Operand]) -> Operand:
    ir = ev.ir
    value = ir.emit(I192, "sext", limbs[-1])
    for limb in limbs[-2::-1]:
        value = ir.binary("or", ir.binary("shl", value, Imm(I192, 64)), ir.emit(I192, "zext", limb))
    return value


def address(ev: Evaluator, obj: Any) -> Operand:
    """The block of an object that existed before the program ran."""
    if ev.current.context is None:
        raise Uncompilable("a function with a C signature cannot reach objects")
    obj = ev.heap.canonical(obj)
    ev.heap.type_of_object(obj)
    ev.used[id(obj)] = obj
    pointer = ev.ir.emit(PTR, "offset")
    ev.addresses.append((ev.ir.block.instructions[-1], obj, ev.current))
    return pointer


def in_memory(ev: Evaluator, value: Any) -> Any:
    """A constant array or object as an `Array` or a `Ref`."""
    if type(value) is Array or type(value) is Ref:
        return value
    target = ev.heap.type_of_object(value)
    if type(value) is not np.ndarray:
        return Ref(type(value), address(ev, value), target, ev.heap.is_shared(value))
    root = root_of(value)
    geometry = value.shape, value.strides, offset_in_root(value)
    shared = ev.heap.is_shared(root) or not value.flags.writeable
    return Array(value.dtype, *geometry, address(ev, root), target, shared)


def flatten(ev: Evaluator, value: Any, to: Type) -> Words:
    """The type must hold the value."""
    if type(value) is Union:
        return _convert_union(ev, value, to)
    if to.only is not None:
        return _payload(ev, value, to.only)
    tag = ev.heap.tag_of(value)
    scalars, pointers = _payload(ev, value, to.variants[tag])
    return _pad([word(tag), *map(ev.ir.to_bits, scalars)], pointers, to)


def _pad(scalars: list[Operand], pointers: list[Operand], to: Type) -> Words:
    return (
        scalars + [word(0)] * (len(to.scalars) - len(scalars)),
        pointers + [NULL] * (to.pointers - len(pointers)),
    )


def _payload(ev: Evaluator, value: Any, variant: Variant) -> Words:
    if type(variant) is ScalarType:
        return [operand(value)], []
    if type(variant) is WideType:
        return _limbs(ev, as_wide(ev, value), variant), []
    if type(variant) is RefType:
        return [], [in_memory(ev, value).pointer]
    if type(variant) is ChoiceType:
        return [value.operand if type(value) is Choice else word(ev.heap.constant_index(value))], []
    if type(variant) is ArrayType:
        array = in_memory(ev, value)
        pairs = zip(variant.geometry, (*array.shape, *array.strides, array.offset), strict=True)
        return [operand(number) for known, number in pairs if known is None], [array.pointer]
    scalars: list[Operand] = []
    pointers: list[Operand] = []
    if type(variant) is RecordType:
        items = value.items if type(value) is Record else value
        for item, item_type in zip(items, variant.items, strict=True):
            words = flatten(ev, item, item_type)
            scalars += words[0]
            pointers += words[1]
    return scalars, pointers


def _convert_union(ev: Evaluator, value: Union, to: Type) -> Words:
    variants = value.type.variants
    changing = [tag for tag in variants if not _same_words(variants[tag], to.variants[tag])]
    unchanged = _pad(value.scalars[: len(to.scalars)], value.pointers[: to.pointers], to)
    if not changing:
        return unchanged
    ir = ev.ir
    joined, default = block_for(ev, [to]), ir.new_block()
    cases = [(tag, ir.new_block()) for tag in changing]
    ir.effect("switch", value.scalars[0], detail=(default, cases))
    ir.block = default
    ir.jump(joined, *unchanged[0], *unchanged[1])
    for tag, ir.block in cases:
        scalars, pointers = flatten(ev, variant_value(ev, value, tag), to)
        ir.jump(joined, *scalars, *pointers)
    ir.block = joined
    return [*joined.parameters[: len(to.scalars)]], [*joined.parameters[len(to.scalars) :]]


def _same_words(a: Any, b: Any) -> bool:
    """Whether a value of variant `a` has the same payload in the wider variant `b`."""
    if a is b or type(b) is OpaqueType:
        return a is b or not any(a.words())
    if type(a) is not type(b):
        return False
    if type(a) is WideType:
        return bool(a.words() == b.words())
    if type(a) is ArrayType:
        return bool(a.geometry == b.geometry)
    if type(a) is RecordType:
        return all(
            x.variants.keys() == y.variants.keys()
            and all(map(_same_words, x.variants.values(), y.variants.values()))
            for x, y in zip(a.items, b.items, strict=True)
        )
    return True


def unflatten(ev: Evaluator, of: Type, scalars: Iterator[Any], pointers: Iterator[Any]) -> Any:
    if of.only is not None:
        return _from_payload(ev, of.only, scalars, pointers)
    if not of.variants:
        ev.ir.effect("unreachable")
        raise Dead
    return Union(
        of, [next(scalars) for _ in of.scalars], [next(pointers) for _ in range(of.pointers)]
    )


def variant_value(ev: Evaluator, union: Union, tag: int) -> Any:
    """The value of a union that is known to have this tag."""
    variant = union.type.variants[tag]
    scalars = map(ev.ir.from_bits, union.scalars[1:], variant.words()[0])
    return _from_payload(ev, variant, scalars, iter(union.pointers))


def narrowed(ev: Evaluator, union: Union, tags: list[int]) -> Any:
    """A union that is known to have one of these tags."""
    if len(tags) == 1:
        return variant_value(ev, union, tags[0])
    less = Type({tag: union.type.variants[tag] for tag in tags})
    return Union(less, union.scalars[: len(less.scalars)], union.pointers[: less.pointers])


def _from_payload(ev: Evaluator, of: Any, scalars: Iterator[Any], pointers: Iterator[Any]) -> Any:
    kind = type(of)
    if kind is ConstantType:
        return of.value
    if kind is ScalarType:
        return Scalar(of.cls, next(scalars))
    if kind is WideType:
        value = from_limbs(ev, [next(scalars) for _ in range(of.limbs)])
        loss = () if of.known is None else (next(scalars), of.known)
        return WideInt(value, of.bits, *loss)
    if kind is RefType:
        return Ref(of.cls, next(pointers), of.target, of.shared)
    if kind is ChoiceType:
        index = next(scalars)
        if len(of.options) == 1:
            return ev.heap.constants[min(of.options)]
        return Choice(of.cls, index, of.options)
    if kind is ArrayType:
        numbers = tuple([Scalar(int, next(scalars)) if n is None else n for n in of.geometry])
        rank = len(numbers) // 2
        geometry = numbers[:rank], numbers[rank:-1], numbers[-1]
        return Array(of.dtype, *geometry, next(pointers), of.target, of.shared)
    if kind is OpaqueType:
        return Opaque(of.what)
    items = tuple([unflatten(ev, item, scalars, pointers) for item in of.items])
    if issubclass(of.cls, tuple):
        return tuple.__new__(of.cls, items)
    return Record(of.cls, items, of.names, of.sites)


def block_for(ev: Evaluator, types: list[Type]) -> Block:
    """A block that takes one value of each type."""
    return ev.ir.new_block(*[m for t in types for m in (*t.scalars, *[PTR] * t.pointers)])


def arguments(ev: Evaluator, values: list[Any], types: list[Type]) -> list[Operand]:
    words: list[Operand] = []
    for value, to in zip(values, types, strict=True):
        scalars, pointers = flatten(ev, value, to)
        words += scalars + pointers
    return words


def parameters(ev: Evaluator, words: list[Any], types: list[Type]) -> list[Any]:
    """The values that `arguments` passed."""
    values, start = [], 0
    for of in types:
        middle = start + len(of.scalars)
        end = middle + of.pointers
        values.append(unflatten(ev, of, iter(words[start:middle]), iter(words[middle:end])))
        start = end
    return values


def load_slot(
    ev: Evaluator, of: Type, slot: Operand, alias: str | None, name: Hashable = None
) -> Any:
    """`name` is the same for the stores whose values this may load."""
    machine = (*of.scalars, *[PTR] * of.pointers)
    words = [ev.ir.load(m, ev.ir.offset(slot, WORD * i), alias) for i, m in enumerate(machine)]
    if name is not None:
        ev.int_flow.loads.append((name, words))
    return parameters(ev, words, [of])[0]


def store_slot(
    ev: Evaluator, value: Any, to: Type, slot: Operand, alias: str | None, name: Hashable = None
) -> None:
    words = arguments(ev, [value], [to])
    if name is not None:
        ev.int_flow.stores.append((name, words))
    for i, part in enumerate(words):
        ev.ir.store(ev.ir.offset(slot, WORD * i), part, alias)


def holds_transient(of: Type) -> str | None:
    """What a type holds that cannot be kept in memory, if anything."""
    for variant in of.variants.values():
        if type(variant) is OpaqueType:
            return variant.what
        if type(variant) is ConstantType and isinstance(variant.value, Transient):
            return variant.value.what
        if type(variant) is RecordType:
            for item in variant.items:
                if (found := holds_transient(item)) is not None:
                    return found
    return None
