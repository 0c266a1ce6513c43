"""Walks the code objects of a function."""

import types
from collections.abc import Iterator


def nested_code(code: types.CodeType) -> Iterator[types.CodeType]:
    """The code itself, and that of each function, lambda and comprehension inside it."""
    yield code
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            yield from nested_code(constant)
