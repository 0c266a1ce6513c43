"""The primitives for objects and vectors."""

import ast
import dataclasses
import types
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
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate import memory, numbers
from manyenv.compiler.evaluate.construction import is_generated
from manyenv.compiler.evaluate.containers import fixed_dict, is_container
from manyenv.compiler.evaluate.control import split, split_options
from manyenv.compiler.evaluate.primitives.arrays import address_of, view
from manyenv.compiler.evaluate.primitives.common import (
    cast,
    for_variants,
    target_of,
    whole,
    with_fields,
)
from manyenv.compiler.evaluate.source import syntax_of_function
from manyenv.compiler.evaluate.state import Dead, Evaluator
from manyenv.compiler.evaluate.words import in_memory, narrowed, operand
from manyenv.compiler.ir.nodes import I64, Operand
from manyenv.compiler.library.objects import attributes_of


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
def attribute_order(ev: Evaluator, obj: Any) -> tuple[str, ...]:
    heap, target, names = ev.heap, target_of(ev, obj), field_names(ev, obj)
    rows = heap.counterparts
    members = (x for m in target.members.values() for x in rows.column_of(m) or [m])
    orders = {tuple(attributes_of(member)) for member in members}
    if target.certain is not None:
        orders.add(_order_of_init(target.cls))
    is_deleted = any(tag == UNSET_TAG for _, tag in target.cleared)
    if len(orders) != 1 or is_deleted or set(order := orders.pop()) != set(names):
        raise Uncompilable(
            f"compiled code cannot tell the order of the attributes of a {target.cls.__name__}",
            "name them one by one, or make the class a dataclass",
        )
    return order


def _order_of_init(cls: Any) -> tuple[str, ...]:
    """That in which `__init__` sets attributes, as far as it does nothing else."""
    init = cls.__init__
    if type(init) is not types.FunctionType:
        return ()
    if is_generated(init) and dataclasses.is_dataclass(cls):
        return tuple(field.name for field in dataclasses.fields(cls) if field.init)
    syntax, names = syntax_of_function(init, False), []
    for statement in syntax.body:
        match statement:
            case ast.Expr(value=ast.Constant()):
                continue
            case (
                ast.Assign(targets=[ast.Attribute() as to])
                | ast.AnnAssign(target=ast.Attribute() as to)
            ):
                uses = [
                    n for n in ast.walk(statement) if getattr(n, "id", "") == syntax.parameters[0]
                ]
                if uses == [to.value] and statement.value and not hasattr(cls, to.attr):
                    names.append(to.attr)
                    continue
        break
    return tuple(dict.fromkeys(names))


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
        return address_of(ev, view(ev, obj, (), (), 0, np.uint8))
    return Scalar(int, ev.ir.emit(I64, "ptrtoint", in_memory(ev, with_fields(ev, obj)).pointer))


@for_variants
def may_have_changed(ev: Evaluator, obj: Any) -> bool:
    return bool(target_of(ev, obj).written)
