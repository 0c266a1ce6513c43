"""Calls of library functions that involve complex values, which their models do not take."""

from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import Record, Union
from manyenv.compiler.evaluate.state import Args, Evaluator
from manyenv.compiler.library.numpy.complex_numbers import Complex, ComplexArray


def is_complex_call(function: Any, args: Args) -> bool:
    """Whether it takes a complex value, or makes a complex array that may be filled."""
    if any(function is making for making in (np.zeros, np.ones, np.empty, np.full)):
        return any(arg is cls for arg in args for cls in (complex, np.complex64, np.complex128))
    return function is not np.real and function is not np.imag and any(map(_holds_complex, args))


def _holds_complex(value: Any) -> bool:
    if type(value) is Record:
        return issubclass(value.cls, Complex) or any(map(_holds_complex, value.items))
    return type(value) is tuple and any(map(_holds_complex, value))


def gives_its_argument(function: Any, args: Args) -> bool:
    is_array = len(args) == 1 and type(args[0]) is Record and args[0].cls is ComplexArray
    return is_array and function is np.asarray


def as_stored(ev: Evaluator, function: Any, args: Args) -> Args:
    """A real array takes the real part of NumPy's complex values, though not of Python's."""
    if function is not np.ndarray.__setitem__ or type(args[-1]) not in (Record, Union):
        return args
    variants = ev.heap.type_of(args[-1]).variants.values()
    classes = (getattr(variant, "cls", object) for variant in variants)
    kinds = {vars(cls)["_stands_for_"] for cls in classes if issubclass(cls, Complex)}
    return (*args[:-1], ev.attribute(args[-1], "real")) if kinds and complex not in kinds else args
