"""What the primitives share: how they are registered, and how their arguments are read."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import (
    MACHINE_TYPES,
    Array,
    Choice,
    Ref,
    Union,
    class_of,
    is_number,
)
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate import numbers
from manyenv.compiler.evaluate.calls import INTRINSICS
from manyenv.compiler.evaluate.containers import fixed_items, is_container, moved_to_heap
from manyenv.compiler.evaluate.control import split, split_all, split_options
from manyenv.compiler.evaluate.operators import as_int
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.words import operand
from manyenv.compiler.ir.nodes import PTR, Operand
from manyenv.compiler.library import primitives as declared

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


def scalar_class(cls: Any) -> type:
    found = cls.type if isinstance(cls, np.dtype) else cls
    if found not in MACHINE_TYPES:
        raise Uncompilable(f"compiled code has no numbers of the type {cls}")
    return found


def ints(ev: Evaluator, values: Any) -> tuple[Any, ...]:
    items = fixed_items(ev, values)
    if items is None:
        raise Uncompilable("the number of an array's dimensions is known only at run time")
    return tuple([n if type(n) is int else cast(ev, n, int) for n in items])


@whole
def cast(ev: Evaluator, number: Any, cls: Any) -> Any:
    if type(cls) is Choice or type(cls) is Union:
        return split_options(ev, cls, lambda known: cast(ev, number, known))
    if type(number) is Union:
        return split(ev, number, lambda variant: cast(ev, variant, cls))
    number = as_int(ev, number)
    if not is_number(number) and class_of(number) is not int:
        raise Uncompilable(f"a {class_of(number).__name__} is used where a number is needed")
    return numbers.cast(ev, number, scalar_class(cls))


def pointer_to(ev: Evaluator, address: Any) -> Operand:
    return ev.ir.emit(PTR, "inttoptr", operand(cast(ev, address, int)))


def target_of(ev: Evaluator, obj: Any) -> Any:
    return obj.target.find() if type(obj) in (Ref, Array) else ev.heap.type_of_object(obj)


def with_fields(ev: Evaluator, obj: Any) -> Any:
    return moved_to_heap(ev, obj) if is_container(obj) else obj
