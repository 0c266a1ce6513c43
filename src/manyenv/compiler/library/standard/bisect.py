"""`bisect`."""

import bisect
import operator
from typing import Any

from manyenv.compiler.library.primitives import dynamic
from manyenv.compiler.library.registry import models


def _search(items: Any, sought: Any, low: Any, high: Any, key: Any, is_left: bool) -> Any:
    low = dynamic(operator.index(low))
    if low < 0:
        raise ValueError("lo must be non-negative")
    high = dynamic(len(items) if high is None or high == -1 else operator.index(high))
    while low < high:
        middle = (low + high) >> 1
        item = items[middle] if key is None else key(items[middle])
        if item < sought if is_left else not sought < item:
            low = middle + 1
        else:
            high = middle
    return low


@models(bisect.bisect_left)
def bisect_left(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _search(a, x, lo, hi, key, True)


@models(bisect.bisect_right)
def bisect_right(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> Any:
    return _search(a, x, lo, hi, key, False)


@models(bisect.insort_left)
def insort_left(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(_search(a, x if key is None else key(x), lo, hi, key, True), x)


@models(bisect.insort_right)
def insort_right(a: Any, x: Any, lo: Any = 0, hi: Any = None, *, key: Any = None) -> None:
    a.insert(_search(a, x if key is None else key(x), lo, hi, key, False), x)
