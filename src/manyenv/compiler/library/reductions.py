"""The builtins that reduce an iterable to one value."""

import operator
import sys
from typing import Any

from manyenv.compiler.library.primitives import intrinsic
from manyenv.compiler.library.registry import models, specialized

_EMPTY = "iterable argument is empty" if sys.version_info >= (3, 12) else "arg is an empty sequence"
_IS_COMPENSATED = sys.version_info >= (3, 12)
_COMPENSATES_INTS = sys.version_info >= (3, 14)


@models(min)
def min_(first: Any, /, *rest: Any, key: Any = None, **default: Any) -> Any:
    if len(rest) == 1 and key is None and not default:
        return rest[0] if rest[0] < first else first
    return _extreme("min", operator.lt, first, rest, key, **default)


@models(max)
def max_(first: Any, /, *rest: Any, key: Any = None, **default: Any) -> Any:
    if len(rest) == 1 and key is None and not default:
        return rest[0] if rest[0] > first else first
    return _extreme("max", operator.gt, first, rest, key, **default)


def _extreme(name: str, beats: Any, first: Any, rest: Any, key: Any, /, **default: Any) -> Any:
    if len(default) > ("default" in default and not rest):
        raise NotImplementedError(f"these keywords of `{name}`")
    best = None
    for item in (first, *rest) if rest else first:
        score = item if key is None else key(item)
        if best is None or beats(score, best[-1]):
            best = (item,) if key is None else (item, score)
    if best is not None:
        return best[0]
    if not default:
        raise ValueError(f"{name}() {_EMPTY}")
    return default["default"]


@models(sum)
def sum_(items: Any, /, start: Any = 0) -> Any:
    if isinstance(start, str):
        raise TypeError("sum() can't sum strings [use ''.join(seq) instead]")
    if not _IS_COMPENSATED:
        for item in items:
            start = start + item
        return start
    state = start, 0.0, type(start) is int or type(start) is float
    for item in items:
        state = _add(state[0], item, state[1], state[2])
    return _corrected(state[0], state[1])


@specialized
def _add(total: Any, item: Any, error: float, is_plain: bool) -> Any:
    """CPython tracks the rounding error only while it has seen nothing but its own numbers."""
    if type(total) is float and is_plain:
        if type(item) is float or (_COMPENSATES_INTS and isinstance(item, int)):
            added = total + item
            if intrinsic("fabs", total) >= intrinsic("fabs", float(item)):
                return added, error + ((total - added) + item), True
            return added, error + ((item - added) + total), True
        if isinstance(item, int):
            return total + item, error, True
        return _corrected(total, error) + item, 0.0, False
    added = total + item
    return added, 0.0, is_plain and (type(added) is float or type(item) in (int, bool))


@specialized
def _corrected(total: Any, error: float) -> Any:
    if type(total) is float and error != 0.0 and error - error == 0.0:
        return total + error
    return total


@models(any)
def any_(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if item:
            return True
    return False


@models(all)
def all_(items: Any, /) -> bool:
    for item in items:  # noqa: SIM110
        if not item:
            return False
    return True
