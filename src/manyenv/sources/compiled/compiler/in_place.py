"""Gives `array += value` NumPy's meaning. Numba fails on a bad one without saying where."""

import functools
import operator
from typing import Any

from numba.core import cgutils, types
from numba.core.extending import intrinsic
from numba.core.imputils import impl_ret_borrowed
from numba.np import arrayobj, numpy_support

from manyenv.sources.compiled.compiler.stores import Store, check_write


@functools.cache
def operand_for(operation: Any) -> Any:
    """A compiled function of (target, value) that gives the value to use, or refuses the write."""

    @intrinsic(prefer_literal=True)
    def in_place_operand(typing: Any, target: Any, value: Any) -> Any:
        check_write(target, types.float64 if operation is operator.itruediv else value, None)
        result = value
        if isinstance(target, types.Array) and isinstance(value, types.Array):
            result = value.copy(layout="C" if value.layout == "C" else "A", readonly=True)
        elif isinstance(getattr(target, "dtype", None), types.Integer) and _is_int(value, target):
            result = target.dtype

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if result is value:
                return impl_ret_borrowed(context, builder, value, args[1])
            if isinstance(result, types.Integer):
                store = Store(context, builder, numpy_support.as_dtype(result), "this operand")
                return store.convert(args[1], value, OverflowError)
            overlaps = _overlap(context, builder, signature.args, args)
            return context.compile_internal(
                builder, _copy_if, result(types.boolean, value), [overlaps, args[1]]
            )

        return result(target, value), generate

    return in_place_operand


def is_operand(function: Any) -> bool:
    """Whether `operand_for` made it."""
    return getattr(function, "__name__", None) == "in_place_operand"


def _is_int(value: Any, target: Any) -> bool:
    return isinstance(target, types.Array) and types.unliteral(value) == types.int64


def _copy_if(overlaps: bool, value: Any) -> Any:
    # NumPy reads the whole of an operand that overlaps the target before it writes.
    if overlaps:
        return value.copy()
    return value


def _overlap(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    extents: list[Any] = []
    for kind, value in zip(kinds, values, strict=True):
        array = context.make_array(kind)(context, builder, value)
        shape, strides = (cgutils.unpack_tuple(builder, t) for t in (array.shape, array.strides))
        extents += arrayobj.get_array_memory_extents(
            context, builder, kind, array, shape, strides, array.data
        )
    return arrayobj.extents_may_overlap(context, builder, *extents)
