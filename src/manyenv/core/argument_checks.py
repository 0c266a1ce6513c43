"""Checks of the kinds of argument that many public functions take."""

import math
import numbers
import operator
from collections.abc import Iterable
from typing import Any

from manyenv.core.errors import did_you_mean


def positive(argument: str, value: Any) -> int:
    if isinstance(value, bool) or not hasattr(value, "__index__"):
        raise TypeError(f"{argument} must be an integer, got {value!r:.80}")
    if operator.index(value) < 1:
        raise ValueError(f"{argument} must be at least 1, got {value}")
    return operator.index(value)


def positive_or_none(argument: str, value: Any) -> int | None:
    return None if value is None else positive(argument, value)


def seconds_or_none(argument: str, value: Any, limit: float = math.inf) -> float | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, numbers.Real):
        raise TypeError(f"{argument} must be a number of seconds, got {value!r:.80}")
    if not 0 < float(value) < limit:
        raise ValueError(f"{argument} must be above 0 and finite, or None; got {value}")
    return float(value)


def not_one_of(argument: str, value: object, known: Iterable[str]) -> ValueError:
    choices = list(known)
    listed = ", ".join(map(repr, choices))
    return ValueError(
        f"unknown {argument} {value!r}: choose from {listed}.{did_you_mean(value, choices)}"
    )
