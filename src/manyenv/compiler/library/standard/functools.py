"""`functools`."""

import functools
from typing import Any

from manyenv.compiler.library.primitives import record, set_field
from manyenv.compiler.library.registry import methods_of, models


@models(functools.reduce)
def reduce(function: Any, items: Any, /, *initial: Any) -> Any:
    last = initial or None
    for item in items:
        last = (item if last is None else function(last[0], item),)
    if last is None:
        raise TypeError("reduce() of empty iterable with no initial value")
    return last[0]


@models(functools.partial)
def partial(func: Any, /, *args: Any, **keywords: Any) -> Any:
    return record(functools.partial, func=func, args=args, keywords=keywords)


@methods_of(functools.partial)
class Partial:
    def __call__(self: Any, /, *args: Any, **keywords: Any) -> Any:
        return self.func(*self.args, *args, **{**self.keywords, **keywords})


@models(functools.cached_property.__get__)
def get_cached_property(self: Any, instance: Any, owner: Any = None) -> Any:
    """It runs only while the object lacks the attribute."""
    if instance is None:
        return self
    value = self.func(instance)
    set_field(instance, self.attrname, value)
    return value
