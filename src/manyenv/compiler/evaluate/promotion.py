"""Whose rules an operator follows when a Python number meets a NumPy scalar.

NumPy 2 takes the number as the scalar's class, and NumPy 1 as an int64 or a float64. A program gets
the rules of the NumPy that is installed. Our own algorithms are written for NumPy 2's.
"""

from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import class_of
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.core.numpy_versions import IS_NUMPY_1

_TAKEN_BY: dict[type, type] = {int: np.number, float: np.floating}
_MODELS = "manyenv.compiler.library."
# The models that stand for C code. The others apply Python's operators to the program's values.
_OWN_ALGORITHMS = tuple(
    _MODELS + name
    for name in (
        *("arithmetic", "dict_table", "float_text", "formatting", "hashing"),
        *("mujoco.", "numpy.", "pygame", "random.", "set_table", "string"),
    )
)


def weak_class(ev: Evaluator, a: Any, b: Any) -> type | None:
    """The class that a Python number must first be given, where NumPy 1 would not give it that."""
    if not (IS_NUMPY_1 and ev.frame is not None and ev.frame.is_library):
        return None
    module = ev.frame.function.__globals__["__name__"]
    if module.startswith(_MODELS) and not module.startswith(_OWN_ALGORITHMS):
        return None
    for number, scalar in ((class_of(a), class_of(b)), (class_of(b), class_of(a))):
        if number in _TAKEN_BY and issubclass(scalar, _TAKEN_BY[number]):
            return scalar
    return None
