"""The primitives that ask what is known while compiling."""

import functools
from typing import Any

import numpy as np

from manyenv.compiler.analysis.heap import HostValue
from manyenv.compiler.analysis.heap_types import ITEM
from manyenv.compiler.analysis.types import ConstantType
from manyenv.compiler.analysis.values import (
    UNSET,
    Array,
    Choice,
    Scalar,
    Value,
    WideInt,
    class_of,
    has_memory,
    is_number,
    is_objects,
    is_wide,
)
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate import folding, sharing
from manyenv.compiler.evaluate.classes import python_class
from manyenv.compiler.evaluate.containers import fixed_dict, fixed_items
from manyenv.compiler.evaluate.control import split, split_options
from manyenv.compiler.evaluate.faults import fail_as
from manyenv.compiler.evaluate.folding import key_of
from manyenv.compiler.evaluate.functions import new_generator
from manyenv.compiler.evaluate.iteration import Body, known_items, unroll
from manyenv.compiler.evaluate.operators import fixed_length
from manyenv.compiler.evaluate.primitives.arrays import load
from manyenv.compiler.evaluate.primitives.common import cast, for_variants, whole
from manyenv.compiler.evaluate.state import Dead, Evaluator
from manyenv.compiler.evaluate.tables import bounded, tabulate
from manyenv.compiler.evaluate.words import as_wide, in_memory, operand
from manyenv.compiler.library.primitives import Vector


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
    if is_number(value) or type(value) is WideInt:
        return class_of(value)(1)
    if type(value) is Choice:
        return ev.heap.constants[min(value.options)]
    if type(value) is not Array and (not has_memory(value) or is_objects(value)):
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
            raise Uncompilable("the length of this sequence is known only at run time")
        unroll(ev, known, take)

    return new_generator(
        ev, lambda take: split(ev, items, functools.partial(run, take)), "unrolled"
    )


@whole
def is_resumable(ev: Evaluator, generator: Any) -> bool:
    generator.keep_place(ev.facts)
    return generator.is_resumable


@for_variants
def dynamic(ev: Evaluator, number: Any) -> Any:
    return as_wide(ev, number) if is_wide(number) else Scalar(class_of(number), operand(number))


@for_variants
def lookup(ev: Evaluator, function: Any, choice: Any) -> Any:
    def result(constant: Any) -> Any:
        key = "lookup", folding.key_of(function), folding.key_of(constant)
        if key not in ev.facts.made:
            ev.facts.made[key] = function(constant), function, constant
            if type(ev.facts.made[key][0]) is np.ndarray:
                ev.heap.add_made(ev.facts.made[key][0])
        return ev.facts.made[key][0]

    if type(choice) is Choice:
        return bounded(ev, tabulate(ev, choice, result))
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
def is_fast_math(ev: Evaluator) -> bool:
    return ev.facts.fast_math


@whole
def reached(ev: Evaluator, point: str) -> None:
    before = ev.facts.reached.get(point)
    ev.facts.reached[point] = ev.assigned if before is None else before & ev.assigned
    ev.heap.changed |= ev.facts.reached[point] != before
    sharing.note_reset(ev)


@whole
def takes_path(ev: Evaluator, name: str) -> None:
    ev.ir.effect("mark", detail=name)


@whole
def assume_reached(ev: Evaluator, point: str) -> None:
    if point not in ev.facts.reached:
        ev.ir.effect("unreachable")
        raise Dead
    ev.assigned |= ev.facts.reached[point]
    sharing.assume_reset(ev)
