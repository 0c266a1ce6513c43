"""Writes a value of compiled code to memory of a fixed shape and dtype, losing nothing."""

import math
from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.cpython.listobj import ListInstance
from numba.np import numpy_support
from numba.np.arrayobj import load_item

from manyenv.sources.compiled.compiler.diagnostics import refuse, refuse_write_to_table

_NUMBERS = (types.Boolean, types.Integer, types.Float, types.IntEnumMember)


def element_types(kind: Any) -> list[Any]:
    if isinstance(kind, types.BaseTuple):
        return [element for part in kind for element in element_types(part)]
    if isinstance(kind, types.Array | types.List):
        return element_types(kind.dtype)
    if isinstance(kind, types.Optional):
        return element_types(kind.type)
    return [kind.dtype if isinstance(kind, types.IntEnumMember) else types.unliteral(kind)]


def misfit(kind: Any, shape: tuple[int, ...]) -> str | None:
    """Why no value of this type can have this shape. Sizes of arrays are checked at run time."""
    if isinstance(kind, types.Array):
        fits = kind.ndim == len(shape) and isinstance(kind.dtype, _NUMBERS)
    elif isinstance(kind, types.BaseTuple):
        fits = shape[:1] == (len(kind),) and not any(misfit(part, shape[1:]) for part in kind)
    elif isinstance(kind, types.List):
        fits = bool(shape) and not misfit(kind.dtype, shape[1:])
    else:
        # A number that may be None is checked at run time.
        fits = not shape and isinstance(getattr(kind, "type", kind), _NUMBERS)
    wanted = f"have shape {shape}" if shape else "be one number"
    return None if fits else f"must {wanted}, got {describe(kind)}"


def describe(kind: Any) -> str:
    if isinstance(kind, types.Array):
        return f"a {kind.ndim}-dimensional array of {kind.dtype}"
    if isinstance(kind, types.BaseTuple):
        return f"a tuple of {len(kind)}"
    if isinstance(kind, types.Optional):
        return f"{describe(kind.type)}, or None on some path"
    return f"a scalar {types.unliteral(kind)}" if isinstance(kind, _NUMBERS) else f"{kind}"


def check_write(target: Any, value: Any, loc: Any) -> None:
    """Refuse a write into a table, or of a float into an array or list of integers."""
    if not isinstance(target, types.Array | types.List):
        return
    if isinstance(target, types.Array) and not target.mutable:
        raise refuse_write_to_table(loc)
    floats = any(isinstance(kind, types.Float) for kind in element_types(value))
    if floats and isinstance(target.dtype, types.Integer):
        raise refuse(
            f"this holds {target.dtype}, and the float would lose its fraction. "
            "Convert it yourself (int(), round(), .astype()), or use a float type",
            loc,
        )


class Store:
    """Generates the code for one write. `name` is what errors at run time call the target."""

    def __init__(self, context: Any, builder: Any, dtype: np.dtype, name: str) -> None:
        self._context = context
        self._builder = builder
        self._target = numpy_support.from_dtype(dtype)
        self._name = name

    def write(self, pointer: Any, shape: tuple[int, ...], value: Any, kind: Any) -> None:
        context, builder = self._context, self._builder
        sizes = [cgutils.intp_t(size) for size in shape]
        stride = cgutils.intp_t(math.prod(shape[1:]))
        wrong_shape = f"must have shape {shape}"
        if isinstance(kind, types.Array):
            array = context.make_array(kind)(context, builder, value)
            for size, found in zip(sizes, cgutils.unpack_tuple(builder, array.shape), strict=True):
                self._fail_if(builder.icmp_signed("!=", size, found), ValueError, wrong_shape)
            with cgutils.loop_nest(builder, sizes, cgutils.intp_t) as index:
                source = cgutils.get_item_pointer(context, builder, kind, array, index)
                offset = cgutils.intp_t(0)
                for size, i in zip(sizes, index, strict=True):
                    offset = builder.add(builder.mul(offset, size), i)
                item = load_item(context, builder, kind, source)
                self.write(builder.gep(pointer, [offset]), (), item, kind.dtype)
        elif isinstance(kind, types.BaseTuple):
            for i, part in enumerate(kind):
                place = builder.gep(pointer, [builder.mul(cgutils.intp_t(i), stride)])
                self.write(place, shape[1:], builder.extract_value(value, i), part)
        elif isinstance(kind, types.List):
            items = ListInstance(context, builder, kind, value)
            self._fail_if(builder.icmp_signed("!=", sizes[0], items.size), ValueError, wrong_shape)
            with cgutils.for_range(builder, sizes[0]) as loop:
                place = builder.gep(pointer, [builder.mul(loop.index, stride)])
                self.write(place, shape[1:], items.getitem(loop.index), kind.dtype)
        else:
            context.pack_value(builder, self._target, self.convert(value, kind), pointer)

    def convert(self, value: Any, kind: Any, error: type = ValueError) -> Any:
        """Cast one number, raising at run time if an integer target cannot hold it."""
        context, builder, target = self._context, self._builder, self._target
        (source,) = element_types(kind)
        if not isinstance(kind, types.IntEnumMember):
            value = context.cast(builder, value, kind, source)
        dtype = numpy_support.as_dtype(target)
        if dtype.kind != "f" and not np.can_cast(numpy_support.as_dtype(source), dtype):
            low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
            self._fail_if(self._outside(value, source, low, high), error, f"must fit {dtype}")
        return context.cast(builder, value, source, target)

    def _outside(self, value: Any, source: Any, low: int, high: int) -> Any:
        builder = self._builder
        if isinstance(source, types.Float):
            floor = builder.module.declare_intrinsic("llvm.floor", [value.type])
            outside = builder.fcmp_unordered("!=", builder.call(floor, [value]), value)
            outside = builder.or_(outside, builder.fcmp_ordered("<", value, value.type(float(low))))
            return builder.or_(outside, builder.fcmp_ordered(">=", value, value.type(high + 1.0)))
        compare = builder.icmp_signed if source.signed else builder.icmp_unsigned
        below = compare("<", value, value.type(max(low, source.minval)))
        return builder.or_(below, compare(">", value, value.type(min(high, source.maxval))))

    def _fail_if(self, condition: Any, error: type, problem: str) -> None:
        with self._builder.if_then(condition, likely=False):
            message = f"{self._name} {problem}"
            self._context.call_conv.return_user_exc(self._builder, error, (message,))
