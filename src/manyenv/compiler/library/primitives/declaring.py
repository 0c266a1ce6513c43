"""The decorator that declares a primitive."""

from collections.abc import Callable
from typing import ParamSpec, TypeVar

P = ParamSpec("P")
R = TypeVar("R")


def primitive(declaration: Callable[P, R]) -> Callable[P, R]:
    def refuse(*args: P.args, **kwargs: P.kwargs) -> R:
        raise RuntimeError(f"{declaration.__name__} exists only in compiled code")

    refuse.__name__, refuse.__doc__ = declaration.__name__, declaration.__doc__
    return refuse
