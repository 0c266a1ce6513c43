"""Carries out the operations that `library.primitives` declares."""

import functools
import operator as op
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.analysis.heap import ITEM, HostValue
from manyenv.compiler.analysis.types import UNSET_TAG, ConstantType
from manyenv.compiler.analysis.values import (
    MACHINE_TYPES,
    UNSET,
    Array,
    Choice,
    Record,
    Ref,
    Scalar,
    Union,
    Value,
    class_of,
    is_number,
    is_numeric_array,
)
from manyenv.compiler.errors import Unsupported
from manyenv.compiler.evaluate import call_outs, folding, memory, numbers, outlining
from manyenv.compiler.evaluate.calls import INTRINSICS
from manyenv.compiler.evaluate.classes import python_class
from manyenv.compiler.evaluate.containers import (
    fixed_dict,
    fixed_items,
    is_container,
    moved_to_heap,
)
from manyenv.compiler.evaluate.control import branch, split, split_all, split_options
from manyenv.compiler.evaluate.faults import fail_as, message
from manyenv.compiler.evaluate.folding import key_of
from manyenv.compiler.evaluate.functions import new_generator
from manyenv.compiler.evaluate.iteration import Body, count, known_items, unroll
from manyenv.compiler.evaluate.operators import as_int, fixed_length
from manyenv.compiler.evaluate.state import Dead, Evaluator
from manyenv.compiler.evaluate.tables import tabulate
from manyenv.compiler.evaluate.words import in_memory, narrowed, operand
from manyenv.compiler.ir.builder import word
from manyenv.compiler.ir.nodes import F32, F64, I64, I128, PTR, Imm, Operand
from manyenv.compiler.library import primitives as declared
from manyenv.compiler.library.primitives import Vector

Handler = Callable[..., Any]


def whole(handler: Handler) -> Handler:
    """The primitive of the handler's name, which takes unions as they are."""
    INTRINSICS[id(getattr(declared, handler.__name__))] = handler
    return handler


def for_variants(handler: Handler) -> Handler:
    """The same, but each positional argument has one variant."""

    @functools.wraps(handler)
    def each(ev: Evaluator, *args: Any, **keywords: Any) -> Any:
        if Union not in map(type, args):
            return handler(ev, *args, **keywords)
        return split_all(ev, args, lambda variants: handler(ev, *variants, **keywords))

    return whole(each)


def _scalar_class(cls: Any) -> type:
    found = cls.type if isinstance(cls, np.dtype) else cls
    if found not in MACHINE_TYPES:
        raise Unsupported(f"compiled code has no numbers of the type {cls}")
    return found


def _ints(ev: Evaluator, values: Any) -> tuple[Any, ...]:
    items = fixed_items(ev, values)
    if items is None:
        raise Unsupported("the number of an array's dimensions is known only at run time")
    return tuple([n if type(n) is int else cast(ev, n, int) for n in items])


# What the compiler knows


@whole
def is_constant(ev: Evaluator, value: Any) -> bool:
    return (callable(value) and not isinstance(value, Value)) or folding.is_constant(ev, value)


@for_variants
def is_choice(ev: Evaluator, value: Any) -> bool:
    return type(value) is Choice or isinstance(value, type) or folding.is_immutable(value)


@for_variants
def is_fixed(ev: Evaluator, container: Any) -> bool:
    return fixed_length(ev, container) is not None


@for_variants
def sample(ev: Evaluator, value: Any) -> Any:
    if is_number(value):
        return class_of(value)(1)
    if type(value) is Choice:
        return ev.heap.constants[min(value.options)]
    if type(value) is not Array and not is_numeric_array(value):
        return value
    shape = tuple(2 if type(n) is Scalar else n for n in value.shape)
    return ev.facts.made.setdefault(("sample", shape, value.dtype), np.ones(shape, value.dtype))


@whole
def item_classes(ev: Evaluator, container: Any) -> tuple[type, ...]:
    heap = ev.heap
    if class_of(container) is Vector:
        types = [heap.field(in_memory(ev, container).target, ITEM)]
    else:
        mapping = fixed_dict(ev, container)
        types = [*map(heap.type_of, fixed_items(ev, container) if mapping is None else mapping)]
    variants: list[Any] = [variant for of in types for variant in of.variants.values()]
    classes = (
        python_class(v.value) if type(v) is ConstantType else getattr(v, "cls", np.ndarray)
        for v in variants
    )
    return tuple(dict.fromkeys(cls for cls in classes if cls is not type(UNSET)))


@whole
def cases(ev: Evaluator, value: Any) -> Any:
    return new_generator(ev, lambda take: split(ev, value, take), "cases")


@whole
def constants(ev: Evaluator, value: Any) -> Any:
    return new_generator(ev, lambda take: split_options(ev, value, take), "constants")


@whole
def unrolled(ev: Evaluator, items: Any) -> Any:
    def run(take: Body, variant: Any) -> None:
        if (known := known_items(ev, variant)) is None:
            raise Unsupported("the length of this sequence is known only at run time")
        unroll(ev, known, take)

    return new_generator(
        ev, lambda take: split(ev, items, functools.partial(run, take)), "unrolled"
    )


@for_variants
def dynamic(ev: Evaluator, number: Any) -> Any:
    return Scalar(class_of(number), operand(number))


@for_variants
def lookup(ev: Evaluator, function: Any, choice: Any) -> Any:
    def result(constant: Any) -> Any:
        key = "lookup", folding.key_of(function), folding.key_of(constant)
        if key not in ev.facts.made:
            ev.facts.made[key] = function(constant), function, constant
        return ev.facts.made[key][0]

    if type(choice) is Choice:
        return tabulate(ev, choice, result)
    try:
        value = result(choice)
    except Exception as error:
        fail_as(ev, error)
    return (
        host_value(ev, hash, choice)
        if function is hash and isinstance(choice, str | bytes)
        else value
    )


@for_variants
def constant_index(ev: Evaluator, choice: Any) -> Any:
    return Scalar(int, choice.operand) if type(choice) is Choice else ev.heap.constant_index(choice)


@whole
def host_value(ev: Evaluator, function: Any, *args: Any) -> Any:
    if (key := ("host", function, key_of(args))) not in ev.facts.made:
        try:
            ev.facts.made[key] = np.array([function(*args)])
        except Exception as error:
            fail_as(ev, error)
        ev.heap.add_made(ev.facts.made[key])
        ev.heap.host_values.append(HostValue(ev.facts.made[key], function, args))
    cell = ev.facts.made[key]
    return cast(ev, load(ev, cell, 0), int)


@whole
def reached(ev: Evaluator, point: str) -> None:
    before = ev.facts.reached.get(point)
    ev.facts.reached[point] = ev.assigned if before is None else before & ev.assigned
    ev.heap.changed |= ev.facts.reached[point] != before


@whole
def assume_reached(ev: Evaluator, point: str) -> None:
    if point not in ev.facts.reached:
        ev.ir.effect("unreachable")
        raise Dead
    ev.assigned |= ev.facts.reached[point]


# Objects


@whole
def record(ev: Evaluator, cls: type, /, **fields: Any) -> Record:
    return Record(cls, tuple(fields.values()), tuple(fields))


@whole
def new(ev: Evaluator, cls: Any, more: Any = None, /, **fields: Any) -> Any:
    fields |= fixed_dict(ev, more) or {}
    return split_options(ev, cls, lambda known: memory.new_object(ev, known, fields))


@for_variants
def new_vector(ev: Evaluator, size: Any) -> Ref:
    return memory.new_vector(ev, cast(ev, size, int))


@for_variants
def resized(ev: Evaluator, vector: Any, size: Any, kept: Any) -> Ref:
    old = in_memory(ev, vector)
    result = memory.new_vector(ev, cast(ev, size, int), old.target)
    ev.heap.note_write(old.target)
    ev.ir.copy_bytes(result.pointer, old.pointer, _slots(ev, old, kept))
    return result


def _slots(ev: Evaluator, vector: Ref, number: Any) -> Operand:
    return ev.ir.binary("mul", operand(cast(ev, number, int)), memory.stride_of(ev, vector.target))


@for_variants
def move(ev: Evaluator, vector: Any, target: Any, source: Any, count: Any) -> None:
    ref = memory.writable(ev, vector)
    places = (memory.item_slot(ev, ref, cast(ev, index, int)) for index in (target, source))
    ev.ir.copy_bytes(*places, _slots(ev, ref, count))  # type: ignore[call-arg]


def _with_fields(ev: Evaluator, obj: Any) -> Any:
    return moved_to_heap(ev, obj) if is_container(obj) else obj


def _target(ev: Evaluator, obj: Any) -> Any:
    return obj.target.find() if type(obj) in (Ref, Array) else ev.heap.type_of_object(obj)


@for_variants
def field_names(ev: Evaluator, obj: Any) -> tuple[Any, ...]:
    if type(obj) is Record and not is_container(obj):
        return obj.names or ()
    target = _target(ev, _with_fields(ev, obj))
    names = ev.heap.field_names(target)
    return tuple(n for n in names if ev.heap.field(target, n).variants.keys() - {UNSET_TAG})


@for_variants
def has_field(ev: Evaluator, obj: Any, name: Any) -> Any:
    value = memory.load_field(ev, _with_fields(ev, obj), name, hidden=True)
    if type(value) is Union and UNSET_TAG in value.type.variants:
        return numbers.negation(ev, numbers.has_tag(ev, value, UNSET_TAG))
    return value is not UNSET


@for_variants
def get_field(ev: Evaluator, obj: Any, name: Any) -> Any:
    value = memory.load_field(ev, _with_fields(ev, obj), name, hidden=True)
    if value is UNSET:
        ev.ir.effect("unreachable")
        raise Dead
    if type(value) is Union and UNSET_TAG in value.type.variants:
        return narrowed(ev, value, [tag for tag in value.type.variants if tag != UNSET_TAG])
    return value


@whole
def set_field(ev: Evaluator, obj: Any, name: Any, value: Any) -> None:
    split(ev, obj, lambda x: memory.store_field(ev, _with_fields(ev, x), name, value))


@whole
def delete_field(ev: Evaluator, obj: Any, name: Any) -> None:
    set_field(ev, obj, name, UNSET)


@for_variants
def identity(ev: Evaluator, obj: Any) -> Scalar:
    if class_of(obj) is np.ndarray:
        return address_of(ev, obj)
    return Scalar(int, ev.ir.emit(I64, "ptrtoint", in_memory(ev, _with_fields(ev, obj)).pointer))


@for_variants
def heap_type_of(ev: Evaluator, obj: Any) -> int:
    return ev.heap.types.index(_target(ev, _with_fields(ev, obj)))


@whole
def row_generator(ev: Evaluator, real: Any) -> Any:
    return ev.facts.generators[id(real)]


# Arrays


def _array(ev: Evaluator, value: Any) -> Array:
    if type(value) is not Array and not is_numeric_array(value):
        kind = getattr(value, "dtype", class_of(value).__name__)
        raise Unsupported(
            f"compiled code holds arrays of bools, ints and floats, but not of {kind}",
            "use numbers as codes, or a list",
        )
    return in_memory(ev, value)


def _contiguous(ev: Evaluator, shape: Any, dtype: Any) -> tuple[Any, ...]:
    """The dtype, shape and strides of an array in C order, and its size in bytes."""
    dtype, shape = np.dtype(dtype), _ints(ev, shape)
    _scalar_class(dtype)
    strides, size = [], dtype.itemsize
    for length in reversed(shape):
        strides.append(size)
        size = numbers.binary(ev, op.mul, size, length)
    return dtype, shape, tuple(strides[::-1]), size


@for_variants
def allocate(ev: Evaluator, shape: Any, dtype: Any, zeroed: bool = False) -> Array:
    if type(dtype) is Choice:
        return split_options(ev, dtype, lambda known: allocate(ev, shape, known, zeroed))
    dtype, shape, strides, size = _contiguous(ev, shape, dtype)
    target = ev.heap.type_of_site(ev.child("array"), np.ndarray, frozenset())
    return Array(dtype, shape, strides, 0, memory.new_buffer(ev, target, size, zeroed), target)


@for_variants
def view(
    ev: Evaluator,
    array: Any,
    shape: Any,
    strides: Any,
    offset: Any = 0,
    dtype: Any = None,
    read_only: bool = False,
) -> Any:
    base = _array(ev, array)
    start = numbers.unchecked(ev, op.add, base.offset, cast(ev, offset, int))
    read_only |= type(array) is np.ndarray and not array.flags.writeable
    dtype = base.dtype if dtype is None else np.dtype(dtype)
    geometry = _ints(ev, shape), _ints(ev, strides), start
    return Array(dtype, *geometry, base.pointer, base.target, base.shared or read_only)


@for_variants
def load(ev: Evaluator, array: Any, *index: Any) -> Any:
    array = _array(ev, array)
    place, cls = memory.element_address(ev, array, _ints(ev, index)), array.dtype.type
    return Scalar(cls, ev.ir.load(MACHINE_TYPES[cls], place, _alias(ev, array)))


def _alias(ev: Evaluator, array: Array) -> str | None:
    """Memory that someone else owns may also be read and written as raw words."""
    return None if array.target.find() in ev.foreign_memory else "data"


@whole
def store(ev: Evaluator, array: Any, value: Any, *index: Any) -> None:
    def into(variant: Any) -> None:
        _array(ev, variant)
        target = memory.writable(ev, variant)
        number = operand(cast(ev, value, target.dtype))
        ev.ir.store(
            memory.element_address(ev, target, _ints(ev, index)), number, _alias(ev, target)
        )

    split(ev, array, into)


@whole
def position(ev: Evaluator, index: Any, length: Any, axis: int) -> Any:
    """It is here, and not a model, because it is in most lines of most envs."""
    ir, i = ev.ir, cast(ev, index, int)
    if type(i) is int and type(length) is int:
        place = i + length * (i < 0)
        inside: Any = 0 <= place < length
    else:
        start, size = operand(i), operand(length)
        wrapped = ir.select(ir.compare("slt", start, word(0)), ir.binary("add", start, size), start)
        place = i if type(i) is int and i >= 0 else Scalar(int, wrapped)
        inside = Scalar(bool, ir.compare("ult", operand(place), size))
    text = message("index ", i, f" is out of bounds for axis {axis} with size ", length)
    numbers.require(ev, inside, IndexError, text)
    return place


@whole
def indices(ev: Evaluator, shape: Any) -> Any:
    def nest(lengths: tuple[Any, ...], index: tuple[Any, ...], take: Body) -> None:
        if not lengths:
            take(index)
        elif type(lengths[0]) is int and lengths[0] == 1:
            nest(lengths[1:], (*index, 0), take)
        else:
            site, ev.site = ev.site, ev.child(len(index))
            count(ev, 0, lengths[0], 1, lambda i: nest(lengths[1:], (*index, i), take))
            ev.site = site

    def run(take: Body) -> None:
        split(ev, shape, lambda variant: nest(_ints(ev, variant), (), take))

    return new_generator(ev, run, "indices")


@for_variants
def may_overlap(ev: Evaluator, first: Any, second: Any) -> bool:
    targets = _target(ev, first), _target(ev, second)
    return targets[0] is targets[1] or all(target in ev.foreign_memory for target in targets)


@for_variants
def address_of(ev: Evaluator, array: Any, writing: bool = False) -> Scalar:
    found = memory.writable(ev, _array(ev, array)) if writing else _array(ev, array)
    return Scalar(
        int, ev.ir.emit(I64, "ptrtoint", ev.ir.offset(found.pointer, operand(found.offset)))
    )


def _pointer(ev: Evaluator, address: Any) -> Operand:
    return ev.ir.emit(PTR, "inttoptr", operand(cast(ev, address, int)))


@for_variants
def array_at(ev: Evaluator, address: Any, shape: Any, dtype: Any) -> Array:
    dtype, shape, strides, _ = _contiguous(ev, shape, dtype)
    target = ev.heap.type_of_site(ev.child("array"), np.ndarray, frozenset())
    ev.foreign_memory.add(target)
    return Array(dtype, shape, strides, 0, _pointer(ev, address), target)


# Numbers


@whole
def cast(ev: Evaluator, number: Any, cls: Any) -> Any:
    if type(cls) is Choice or type(cls) is Union:
        return split_options(ev, cls, lambda known: cast(ev, number, known))
    if type(number) is Union:
        return split(ev, number, lambda variant: cast(ev, variant, cls))
    number = as_int(ev, number)
    if not is_number(number) and type(number) is not int:
        raise Unsupported(f"a {class_of(number).__name__} is used where a number is needed")
    return numbers.cast(ev, number, _scalar_class(cls))


@for_variants
def bit_cast(ev: Evaluator, number: Any, cls: Any) -> Scalar:
    cls, bits = _scalar_class(cls), operand(number)
    same = bits.type == MACHINE_TYPES[cls]
    return Scalar(cls, bits if same else ev.ir.emit(MACHINE_TYPES[cls], "bitcast", bits))


@for_variants
def select(ev: Evaluator, condition: Any, first: Any, second: Any) -> Any:
    truth = ev.truth(condition)
    if type(truth) is not Scalar:
        return first if truth else second
    if class_of(first) is not class_of(second) or not is_number(first):
        return branch(ev, truth, lambda: first, lambda: second)
    return Scalar(class_of(first), ev.ir.select(truth.operand, operand(first), operand(second)))


@for_variants
def multiply_high(ev: Evaluator, first: Any, second: Any) -> Scalar:
    ir = ev.ir
    product = ir.binary("mul", *(ir.emit(I128, "zext", operand(n)) for n in (first, second)))
    return Scalar(np.uint64, ir.emit(I64, "trunc", ir.binary("lshr", product, Imm(I128, 64))))


@for_variants
def intrinsic(ev: Evaluator, name: str, *args: Any) -> Scalar:
    cls = class_of(args[0])
    machine = MACHINE_TYPES[cls]
    words = [operand(cast(ev, arg, cls)) for arg in args]
    if name in ("ctlz", "cttz", "abs"):
        words.append(Imm("i1", 0))
    symbol = f"llvm.{name}.{ ({F32: 'f32', F64: 'f64'}.get(machine, machine)) }"
    return Scalar(cls, ev.ir.emit(machine, "call", *words, detail=symbol))


# The machine


@for_variants
def c_call(ev: Evaluator, function: Any, result: Any, *args: Any) -> Any:
    words, symbol = [operand(arg) for arg in args], None
    if type(function) is str:
        kind, symbol = "call", function
    else:
        kind, words = "call_indirect", [_pointer(ev, function), *words]
    if result is None:
        return ev.ir.effect(kind, *words, detail=symbol)
    cls = _scalar_class(result)
    return Scalar(cls, ev.ir.emit(MACHINE_TYPES[cls], kind, *words, detail=symbol))


@whole
def c_function(ev: Evaluator, function: Any, result: Any, *parameters: Any) -> Scalar:
    returns = None if result is None else _scalar_class(result)
    return outlining.c_function(ev, function, returns, [*map(_scalar_class, parameters)])


@for_variants
def read(ev: Evaluator, address: Any, cls: Any = int) -> Scalar:
    cls = _scalar_class(cls)
    return Scalar(cls, ev.ir.load(MACHINE_TYPES[cls], _pointer(ev, address)))


@for_variants
def write(ev: Evaluator, address: Any, number: Any) -> None:
    ev.ir.store(_pointer(ev, address), operand(number))


@for_variants
def atomic(ev: Evaluator, operation: str, address: Any, number: Any = 0) -> Scalar | None:
    args = _pointer(ev, address), operand(number)
    if operation == "store":
        ev.ir.effect("atomic", *args, detail=operation)
        return None
    return Scalar(int, ev.ir.emit(I64, "atomic", *args, detail=operation))


@whole
def prefetch(ev: Evaluator, address: Any) -> None:
    # For writing, into the nearest cache, as data.
    hints = (Imm("i32", hint) for hint in (1, 3, 1))
    ev.ir.effect("call", _pointer(ev, address), *hints, detail="llvm.prefetch.p0")


@whole
def context_address(ev: Evaluator) -> Scalar:
    assert ev.routine.context is not None
    return Scalar(int, ev.ir.emit(I64, "ptrtoint", ev.routine.context))


@whole
def call_out(ev: Evaluator, function: Any, /, *args: Any, **keywords: Any) -> Any:
    return split_options(ev, function, lambda known: call_outs.call_out(ev, known, args, keywords))


@whole
def call_out_like(
    ev: Evaluator, example: Any, function: Any, /, *args: Any, **keywords: Any
) -> Any:
    return call_outs.call_out_like(ev, example, function, args, keywords)
