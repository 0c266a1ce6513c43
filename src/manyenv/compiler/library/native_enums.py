"""Operators between a number or an array and a member of an enum that pybind11 has made.

Whether such a member acts as its int depends on the release, on the other operand's class and on
their order, so the real operator is tried on samples.
"""

from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import cast, constants, sample
from manyenv.compiler.library.registry import static


def is_native_enum(cls: type) -> bool:
    return type(cls).__module__.startswith("pybind11") and hasattr(cls, "__members__")


def binary(operator: Any, members: Any, other: Any, comes_first: bool) -> Any:
    for member in constants(members):
        acts_as_int, result = _behaviour(operator, member, sample(other), comes_first)
        if not acts_as_int:
            return result
        value = operator(int(member), other) if comes_first else operator(other, int(member))
        return value if isinstance(value, np.ndarray) else cast(value, type(result))
    raise AssertionError


@static
def _behaviour(operator: Any, member: Any, like: Any, comes_first: bool) -> tuple[bool, Any]:
    """Whether the member acts as its int, and a result: if it does not, the only one."""
    number, found, expected = int(member), [], []
    for near in (number + 1, max(number - 1, 0), number):
        other = np.full_like(like, near) if type(like) is np.ndarray else type(like)(near)
        found.append(operator(member, other) if comes_first else operator(other, member))
        expected.append(operator(number, other) if comes_first else operator(other, number))
    is_array = type(like) is np.ndarray
    if all(map(np.array_equal, found, expected)):
        if not is_array:
            return True, found[0]
        if found[0].dtype == expected[0].dtype:
            return True, None
    elif not is_array and all(result is found[0] for result in found):
        return False, found[0]
    raise NotImplementedError(f"this operator on {member}, which int() makes a plain number of")
