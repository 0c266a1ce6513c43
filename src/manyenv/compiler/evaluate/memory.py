"""Objects, vectors and arrays in memory: making them, and reading and writing their slots."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler import abi
from manyenv.compiler.analysis.aliases import sites_in
from manyenv.compiler.analysis.heap_types import ITEM, HeapType
from manyenv.compiler.analysis.layout import HeapLayout, pointed_to
from manyenv.compiler.analysis.types import Type
from manyenv.compiler.analysis.values import UNSET, Array, Record, Ref, Scalar, Transient, Union
from manyenv.compiler.errors import ForbiddenWrite, Uncompilable
from manyenv.compiler.evaluate import sharing
from manyenv.compiler.evaluate.faults import abort_if, transient_kept
from manyenv.compiler.evaluate.state import Allocation, Evaluator
from manyenv.compiler.evaluate.words import (
    holds_transient,
    in_memory,
    load_slot,
    narrowed,
    operand,
    store_slot,
)
from manyenv.compiler.ir.builder import NULL, Builder, word
from manyenv.compiler.ir.nodes import I64, PTR, Function, Imm, Operand
from manyenv.compiler.library.instance_dicts import InstanceDict
from manyenv.compiler.library.objects import attributes_of
from manyenv.compiler.library.primitives import Vector

_LARGEST_ON_STACK = 2048
_LARGEST_BLOCK = 2**48


def late(ev: Evaluator, value: Callable[[HeapLayout], int]) -> Imm:
    """A number that is known only once the heap is laid out."""
    ev.late.append((word(None), value))
    return ev.late[-1][0]


def _take(ev: Evaluator, target: HeapType, size: Imm | Operand, zeroed: bool) -> Operand:
    ir, context = ev.ir, ev.current.context
    if context is None:
        raise Uncompilable("a function with a C signature cannot make objects")
    start = ir.emit(PTR, "call", context, size)
    fixed = size if isinstance(size, Imm) and ev.current.has_stack else None
    ev.allocations.append(Allocation(ir.block.instructions[-1], target, fixed, ev.loop_depth > 0))
    message = "the env needs more memory than one row may have"
    abort_if(ev, ir.compare("eq", start, NULL), MemoryError, message)
    body = ir.offset(start, abi.HEADER)
    ir.store(start, late(ev, lambda layout: layout.index_of(target)), "header")
    ir.store(ir.offset(body, abi.SIZE_AT), size, "header")
    if zeroed:
        ir.zero_bytes(body, size)
    return body


def _bytes(ev: Evaluator, count: Any, each: Imm) -> Operand:
    """A count that is absurd gives a size that no row can have."""
    ir, count = ev.ir, operand(count)
    absurd = ir.compare("ugt", count, word(_LARGEST_BLOCK >> 8))
    return ir.select(absurd, word(_LARGEST_BLOCK), ir.binary("mul", count, each))


def stride_of(ev: Evaluator, target: HeapType, times: int = 1) -> Imm:
    return late(ev, lambda layout: layout.block_of(target).stride * times)


def new_object(ev: Evaluator, cls: type, fields: dict[Any, Any]) -> Ref:
    target = ev.heap.type_of_site(ev.child("new"), cls, frozenset(fields))
    ref = Ref(cls, _take(ev, target, stride_of(ev, target), zeroed=True), target)
    for name, value in fields.items():
        _store(ev, ref, name, value, _field_slot(ev, ref, name))
    return ref


def new_vector(ev: Evaluator, count: Any, target: HeapType | None = None) -> Ref:
    target = target or ev.heap.type_of_site(ev.child("vector"), Vector, frozenset([ITEM]))
    known = type(count) is int
    size = stride_of(ev, target, count) if known else _bytes(ev, count, stride_of(ev, target))
    return Ref(Vector, _take(ev, target, size, zeroed=True), target)


def new_buffer(ev: Evaluator, target: HeapType, size: Any, zeroed: bool) -> Operand:
    """The memory of an array, of `size` bytes."""
    if type(size) is int:
        return _take(ev, target, word(min(size + 7, _LARGEST_BLOCK) & -8), zeroed)
    rounded = ev.ir.binary("add", _bytes(ev, size, word(1)), word(7))
    return _take(ev, target, ev.ir.binary("and", rounded, word(-8)), zeroed)


def _field_slot(ev: Evaluator, ref: Ref, name: Any) -> Operand:
    target = ref.target
    return ev.ir.offset(ref.pointer, late(ev, lambda layout: layout.block_of(target).offsets[name]))


def item_slot(ev: Evaluator, vector: Ref, index: Any) -> Operand:
    step = ev.ir.binary("mul", operand(index), stride_of(ev, vector.target))
    return ev.ir.offset(vector.pointer, step)


def _alias(name: Any) -> str:
    return f"field {name}" if type(name) is str else "field"


def load_field(ev: Evaluator, obj: Any, name: Any, hidden: bool = False) -> Any:
    """It may be `UNSET`."""
    heap = ev.heap
    if type(obj) is not Ref and not hidden and heap.is_shared(obj) and heap.is_unchanged(obj):
        return attributes_of(obj).get(name, UNSET)
    target = obj.target if type(obj) is Ref else heap.type_of_object(obj)
    of = heap.field(target, name)
    slot = _field_slot(ev, in_memory(ev, obj), name) if of.size else NULL
    value = load_slot(ev, of, slot, _alias(name), (target.find(), name))
    value = sharing.as_loaded(ev, obj, name, value)
    if type(value) is Union and type(obj) is not Ref and ev.assigned & _bit(ev, obj, name):
        value = _without_placeholders(ev, value, target, name)
    if type(value) is Union and not hidden:
        key, none = _not_none_key(ev, obj, name), heap.tag_of(None)
        if ev.variables.get(key) is True:
            return narrowed(ev, value, [tag for tag in value.type.variants if tag != none])
        ev.last_load = key, value
    return value


def _not_none_key(ev: Evaluator, obj: Any, name: Any) -> tuple[int, Any]:
    """A variable that is True from a test that the field is not None, until it may have changed."""
    return 0, (name, obj if type(obj) is Ref else _bit(ev, obj, name))


def forget_tests(ev: Evaluator, name: Any = None) -> None:
    """Of the fields of this name, or of all."""
    ev.last_load = None
    for key in [key for key in ev.variables if not key[0] and name in (None, key[1][0])]:
        del ev.variables[key]


def _bit(ev: Evaluator, obj: Any, name: Any) -> int:
    bits = ev.facts.field_bits
    return bits.setdefault((id(ev.heap.canonical(obj)), name), 1 << len(bits))


def _without_placeholders(ev: Evaluator, value: Union, target: HeapType, name: Any) -> Any:
    """A field that has been assigned no longer holds the None that `__init__` left in it."""
    placeholders = {ev.heap.tag_of(None), ev.heap.tag_of(UNSET)}
    gone = [tag for tag in value.type.variants if tag in placeholders]
    gone = [tag for tag in gone if (name, tag) not in target.find().cleared]
    kept = [tag for tag in value.type.variants if tag not in gone]
    if not gone or not kept:
        return value
    message = f"{name} was cleared from outside, which compiled code takes up only after a reset"
    for tag in gone:
        abort_if(ev, ev.ir.compare("eq", value.scalars[0], word(tag)), RuntimeError, message)
    return narrowed(ev, value, kept)


def store_field(ev: Evaluator, obj: Any, name: Any, value: Any) -> None:
    ref = writable(ev, obj)
    _store(ev, ref, name, value, _field_slot(ev, ref, name))
    sharing.note_store(ev, obj, name, value)
    if type(obj) is not Ref:
        ev.assigned |= _bit(ev, obj, name)


def load_item(ev: Evaluator, vector: Any, index: Any) -> Any:
    vector = in_memory(ev, vector)
    of = ev.heap.field(vector.target, ITEM)
    return load_slot(ev, of, item_slot(ev, vector, index), "item", (vector.target.find(), ITEM))


def store_item(ev: Evaluator, vector: Any, index: Any, value: Any) -> None:
    vector = writable(ev, vector)
    _store(ev, vector, ITEM, value, item_slot(ev, vector, index), "item")


def _store(ev: Evaluator, ref: Ref, name: Any, value: Any, slot: Operand, alias: str = "") -> None:
    given = ev.heap.type_of(value)
    if (what := holds_transient(given)) is not None:
        ev.heap.field(ref.target, name)
        _note_stored(ev, value)
        raise transient_kept(what)
    ev.heap.note_cleared(ref.target, name, given)
    if ev.heap.tag_of(None) in given.variants:
        forget_tests(ev, name)
    _note_stored(ev, value)
    to = ev.heap.widen(ref.target, name, given)
    store_slot(ev, value, to, slot, alias or _alias(name), (ref.target.find(), name))


def _note_stored(ev: Evaluator, value: Any) -> None:
    """A list or a dict that is stored more than once needs an identity, as in `[goal] * n`."""
    if type(value) is Union:
        ev.facts.stored_again.update(sites_in(value.type))
    elif isinstance(value, Transient):
        value.keep_place(ev.facts)
    elif type(value) is Record and value.cls is InstanceDict:
        raise Uncompilable("an object's `__dict__` is kept in another", "keep a copy of it")
    elif type(value) is Record or isinstance(value, tuple):
        if type(value) is Record and ev.fresh.pop(id(value), None) is None:
            ev.facts.stored_again |= value.sites
        for item in value if isinstance(value, tuple) else value.items:
            _note_stored(ev, item)


def writable(ev: Evaluator, obj: Any) -> Any:
    """The `Ref` or `Array` of something that is about to be changed."""
    if type(obj) is np.ndarray and not obj.flags.writeable:
        raise Uncompilable(
            "this writes to an array that is read-only",
            "write to a copy of it",
            ForbiddenWrite.READ_ONLY,
        )
    found = in_memory(ev, obj)
    if found.shared:
        raise Uncompilable(
            "this changes an object that all envs share, such as a global or a class attribute"
            + (", or an array that is read-only" if type(found) is Array else ""),
            "give each env a copy of its own in `__init__` or `reset`",
            ForbiddenWrite.SHARED,
        )
    ev.heap.note_write(found.target)
    ev.written.append(found.target)
    return found


def element_address(ev: Evaluator, array: Array, index: Any) -> Operand:
    ir, pointer, known = ev.ir, array.pointer, 0
    for place, stride in ((array.offset, 1), *zip(index, array.strides, strict=True)):
        if type(place) is not Scalar and type(stride) is not Scalar:
            known += int(place) * stride
        elif stride != 0:
            pointer = ir.offset(pointer, ir.binary("mul", operand(place), operand(stride)))
    return ir.offset(pointer, known)


def place_in_memory(ev: Evaluator, layout: HeapLayout) -> None:
    """Finish the code: each object gets its address, and each allocation its kind of memory."""
    for number, value in ev.late:
        number.value = value(layout)
    for instruction, obj, function in ev.addresses:
        pinned = id(obj) in layout.pinned
        base = function.row if pinned else function.static
        assert base is not None
        instruction.args = base, word((layout.pinned if pinned else layout.static)[id(obj)][1])
    # A fault's arguments are read after the entry has returned.
    outliving = layout.reachable(pointed_to([*(f.arguments for f in ev.faults), *ev.returned]))
    # A slot on the stack is used again on each turn of a loop, so nothing may hold on to it.
    holders: list[Type] = [of for carried in ev.facts.loops.values() for of in carried.values()]
    holders += [of for block in layout.blocks for of in block.target.fields.values()]
    held = set(pointed_to(holders))
    for instruction, target, size, in_loop in ev.allocations:
        target = target.find()
        fits = size is not None and size.value <= _LARGEST_ON_STACK and target not in outliving
        if layout.is_persistent(target):
            instruction.detail = abi.ALLOCATORS[abi.HEAP_TOP]
        elif size is not None and fits and not (in_loop and target in held):
            instruction.op, instruction.args = "alloca", ()
            instruction.detail = abi.HEADER + size.value
        else:
            instruction.detail = abi.ALLOCATORS[abi.SCRATCH_TOP]


def allocators() -> list[Function]:
    """Bump a pointer, and call the runtime only when there is no room."""
    functions = []
    for top, name in abi.ALLOCATORS.items():
        ir = Builder()
        entry = ir.block = ir.new_block(PTR, I64)
        context, size = entry.parameters
        needed = ir.binary("add", size, word(abi.HEADER))
        slot = ir.offset(context, top * abi.WORD)
        start = ir.load(PTR, slot, "context")
        end = ir.load(PTR, ir.offset(slot, abi.WORD), "context")
        after = ir.offset(start, needed)
        ir.block, full = ir.branch(ir.compare("ule", after, end))
        ir.store(slot, after, "context")
        ir.effect("return", start)
        ir.block = full
        grow = ir.load(PTR, ir.offset(context, abi.GROW * abi.WORD), "context")
        ir.effect("return", ir.emit(PTR, "call_indirect", grow, context, word(top), needed))
        functions.append(Function(name, PTR, entry))
    return functions
