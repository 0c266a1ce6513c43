"""The primitives for objects and vectors."""

from typing import Any

import numpy as np

from manyenv.compiler.analysis.types import UNSET_TAG
from manyenv.compiler.analysis.values import (
    UNSET,
    Record,
    Ref,
    Scalar,
    Union,
    class_of,
)
from manyenv.compiler.evaluate import memory, numbers
from manyenv.compiler.evaluate.containers import (
    fixed_dict,
    is_container,
)
from manyenv.compiler.evaluate.control import split, split_options
from manyenv.compiler.evaluate.primitives.arrays import address_of
from manyenv.compiler.evaluate.primitives.common import (
    cast,
    for_variants,
    target_of,
    whole,
    with_fields,
)
from manyenv.compiler.evaluate.state import Dead, Evaluator
from manyenv.compiler.evaluate.words import in_memory, narrowed, operand
from manyenv.compiler.ir.nodes import I64, Operand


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


@for_variants
def field_names(ev: Evaluator, obj: Any) -> tuple[Any, ...]:
    if type(obj) is Record and not is_container(obj):
        return obj.names or ()
    target = target_of(ev, with_fields(ev, obj))
    names = ev.heap.field_names(target)
    return tuple(n for n in names if ev.heap.field(target, n).variants.keys() - {UNSET_TAG})


@for_variants
def has_field(ev: Evaluator, obj: Any, name: Any) -> Any:
    value = memory.load_field(ev, with_fields(ev, obj), name, hidden=True)
    if type(value) is Union and UNSET_TAG in value.type.variants:
        return numbers.negation(ev, numbers.has_tag(ev, value, UNSET_TAG))
    return value is not UNSET


@for_variants
def get_field(ev: Evaluator, obj: Any, name: Any) -> Any:
    value = memory.load_field(ev, with_fields(ev, obj), name, hidden=True)
    if value is UNSET:
        ev.ir.effect("unreachable")
        raise Dead
    if type(value) is Union and UNSET_TAG in value.type.variants:
        return narrowed(ev, value, [tag for tag in value.type.variants if tag != UNSET_TAG])
    return value


@whole
def set_field(ev: Evaluator, obj: Any, name: Any, value: Any) -> None:
    split(ev, obj, lambda x: memory.store_field(ev, with_fields(ev, x), name, value))


@whole
def delete_field(ev: Evaluator, obj: Any, name: Any) -> None:
    set_field(ev, obj, name, UNSET)


@for_variants
def heap_type_of(ev: Evaluator, obj: Any) -> int:
    return ev.heap.types.index(target_of(ev, with_fields(ev, obj)))


@whole
def row_generator(ev: Evaluator, real: Any) -> Any:
    return ev.facts.generators[id(real)]


@for_variants
def identity(ev: Evaluator, obj: Any) -> Scalar:
    if class_of(obj) is np.ndarray:
        return address_of(ev, obj)
    return Scalar(int, ev.ir.emit(I64, "ptrtoint", in_memory(ev, with_fields(ev, obj)).pointer))
