"""Calls of any ufunc."""

import functools
from typing import Any

import numpy as np

from manyenv.compiler.abi import UFUNC_LOOP
from manyenv.compiler.library.numpy.assignment import apart_from, assign
from manyenv.compiler.library.numpy.conversion import copy_elements
from manyenv.compiler.library.numpy.dtypes import as_dtype, as_scalar
from manyenv.compiler.library.numpy.elementwise import (
    allocate_result,
    as_operand,
    elementwise,
    prepared,
    result_shape,
)
from manyenv.compiler.library.numpy.kernels import COMPARISONS, kernel_of
from manyenv.compiler.library.numpy.layout import allocate_like, geometry
from manyenv.compiler.library.numpy.native import call_loop
from manyenv.compiler.library.numpy.shapes import Shape, each, require_constant, stretched
from manyenv.compiler.library.numpy.value_based import as_numpy_1_takes
from manyenv.compiler.library.primitives import (
    address_of,
    allocate,
    cast,
    is_constant,
    is_fast_math,
    item_classes,
    load,
    store,
    unrolled,
    view,
)
from manyenv.compiler.library.registry import outlined, specialized, static
from manyenv.core.numpy_versions import IS_NUMPY_1

_DEFAULTS = (None, True, None, "same_kind")


def call(
    ufunc: Any,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    if _is_plain_call(ufunc.nin - len(args), item_classes(args), out, where, dtype, casting):
        return _on_scalars(ufunc, *args)
    if len(args) == ufunc.nin + 2 and ufunc.nout == 2 and out is None and where is True:
        first, second = call(ufunc, *args[:-2], dtype=dtype, casting=casting)
        return np.positive(first, args[-2]), np.positive(second, args[-1])
    if len(args) == ufunc.nin + 1 and out is None:
        args, out = args[:-1], args[-1]
    if type(out) is tuple and len(out) == 1:
        out = out[0]
    if len(args) != ufunc.nin:
        raise NotImplementedError("this number of arguments")
    operands = each(as_operand, args)
    if where is True:
        return apply(ufunc, out, dtype, casting, *operands)
    if out is None:
        raise NotImplementedError("`where` without `out`, which leaves elements undefined")
    np.copyto(out, apply(ufunc, out.copy(), dtype, casting, *operands), where=where)
    return out


@static
def _is_plain_call(missing: int, classes: Shape, *options: Any) -> bool:
    """Whether all arguments are numbers, as they are in most calls."""
    numbers = all(cls in (int, float, bool) or issubclass(cls, np.number) for cls in classes)
    return numbers and not missing and all(map(_is_default, options, _DEFAULTS))


def _is_default(option: Any, default: Any) -> bool:
    return type(option) is type(default) and option == default


@specialized
def _on_scalars(ufunc: Any, x: Any, *rest: Any) -> Any:
    if IS_NUMPY_1:
        x, rest = as_scalar(x), each(as_scalar, rest) if rest else rest
    kinds = (type(x), *each(type, rest)) if rest else (type(x),)
    dtypes, kernel = _resolve(ufunc, kinds, None, None, "same_kind")
    scalars: Shape = (prepared(x, dtypes[0]),)
    for other in rest:
        scalars += (prepared(other, dtypes[len(scalars)]),)
    return (
        cast(kernel(*scalars), dtypes[-1]) if kernel else _run_on_scalars(ufunc, dtypes, *scalars)
    )


@specialized
def apply(ufunc: Any, out: Any, dtype: Any, casting: Any, *operands: Any) -> Any:
    if out is not None and type(out) is not np.ndarray:
        raise NotImplementedError("`out` is not one array")
    if IS_NUMPY_1:
        operands = _as_numpy_1_takes(ufunc, operands)
    kinds = each(kind_of, operands)
    dtypes, kernel = _resolve(ufunc, kinds, None if out is None else out.dtype, dtype, casting)
    if out is None:
        if kernel is None:
            return _run_native(ufunc, dtypes, operands)
        return elementwise(kernel, dtypes, operands)
    if kernel is None:
        result_shape(each(geometry, operands), out)
        assign(out, np.asarray(_run_native(ufunc, dtypes, operands)))
        return out
    return elementwise(kernel, dtypes, each(_safe_input, operands, out), out)


def _as_numpy_1_takes(ufunc: Any, operands: Shape) -> Any:
    if ufunc is np.ldexp:  # Its exponent takes no part in promotion.
        return each(lambda x: x if type(x) is np.ndarray else as_scalar(x), operands)
    return as_numpy_1_takes(ufunc in COMPARISONS or ufunc is np.true_divide, *operands)


def kind_of(x: Any) -> Any:
    return x.dtype if type(x) is np.ndarray else type(x)


def _safe_input(x: Any, out: Any) -> Any:
    return x if _is_same_value(x, out) else apart_from(out, x)


@static
def _is_same_value(first: Any, second: Any) -> bool:
    return first is second


def _resolve(ufunc: Any, kinds: Shape, out: Any, dtype: Any, casting: Any) -> Any:
    dtypes, first = _loop_for(ufunc, kinds, out, dtype, casting)
    return dtypes, kernel_of(ufunc, first, is_fast_math())


@static
def _loop_for(ufunc: Any, kinds: Shape, out: Any, dtype: Any, casting: Any) -> Any:
    if not isinstance(casting, str):
        raise NotImplementedError("`casting` is not a constant")
    # A dtype equals the class of its numbers, so the cache is given their names.
    names = tuple(kind.__name__ if kind is int or kind is float else None for kind in kinds)
    return _resolve_once(ufunc, kinds, names, out, as_dtype(dtype), casting)


@functools.cache
def _resolve_once(ufunc: Any, kinds: Shape, weak: Shape, out: Any, dtype: Any, casting: str) -> Any:
    if ufunc.signature is not None:
        raise NotImplementedError(f"{ufunc.__name__} is a generalized ufunc")
    given = [kind if name else np.dtype(kind) for kind, name in zip(kinds, weak, strict=True)]
    outputs = (out, *[None] * (ufunc.nout - 1))
    options = {} if dtype is None else {"signature": (None,) * ufunc.nin + (dtype,) * ufunc.nout}
    found = ufunc.resolve_dtypes((*given, *outputs), casting=casting, **options)
    dtypes = [as_dtype(one) for one in found]
    if ufunc in COMPARISONS and all(one.kind in "iu" for one in dtypes[:2]):
        # A Python int is compared by value, even one that the dtype cannot hold.
        dtypes[:2] = [int if kind is int else one for kind, one in zip(kinds, dtypes, strict=False)]
    return tuple(dtypes), found[0]


def _run_native(ufunc: Any, dtypes: Shape, operands: Shape) -> Any:
    geometries = each(geometry, operands)
    shape = result_shape(geometries, None)
    if len(shape) == 0:
        scalars: Shape = ()
        for x in operands:
            scalars += (prepared(x, dtypes[len(scalars)]),)
        return _run_on_scalars(ufunc, dtypes, *scalars)
    outs: Shape = ()
    for dtype in dtypes[len(operands) :]:
        outs += (allocate_result(shape, dtype, geometries),)
    addresses: Shape = ()
    strides: Shape = ()
    for x in operands:
        if ufunc is np.power and len(addresses) == 1:
            _check_exponents(geometries[1][0], shape)
        source = _flattened_like(x, dtypes[len(addresses)], outs[0])
        addresses += (address_of(source),)
        strides += source.strides
    for out in outs:
        addresses += (address_of(out, True),)
        strides += (out.itemsize,)
    call_loop(ufunc, dtypes, addresses, (outs[0].size,), strides)
    return outs[0] if len(outs) == 1 else outs


def _check_exponents(own: Shape, shape: Shape) -> None:
    """The loop takes short cuts for a repeated exponent, so its buffering would show."""
    if len(shape) > 1 and len(own) > 0:
        require_constant((own, shape), "the shape of the exponents")
        if own != shape and own != (1,) * len(own):
            raise NotImplementedError("exponents that broadcast")


def _flattened_like(x: Any, dtype: Any, out: Any) -> Any:
    """The operand's elements in the order of the result's memory, along one axis."""
    if type(x) is not np.ndarray or x.ndim == 0:
        holder = allocate((), dtype)
        store(holder, prepared(x, dtype))
        return view(holder, (out.size,), (0,))
    if is_constant(x.size) and x.size == 1 and x.ndim + out.ndim > 2:
        return view(x.astype(dtype), (out.size,), (0,))
    if out.ndim == 1:
        return stretched(x.astype(dtype, copy=False), out.shape)
    buffer = allocate_like(out, dtype)
    copy_elements(buffer, stretched(x, out.shape))
    return view(buffer, (out.size,), (buffer.itemsize,))


@outlined
def _run_on_scalars(ufunc: Any, dtypes: Shape, *scalars: Any) -> Any:
    holders: Shape = ()
    addresses: Shape = ()
    for dtype in unrolled(dtypes):
        holder = allocate((), dtype)
        if len(holders) < len(scalars):
            store(holder, scalars[len(holders)])
        holders += (holder,)
        addresses += (address_of(holder, True),)
    call_loop(ufunc, dtypes, addresses, (1,), (0,) * len(dtypes), UFUNC_LOOP)
    return load(holders[-1]) if ufunc.nout == 1 else each(load, holders[len(scalars) :])
