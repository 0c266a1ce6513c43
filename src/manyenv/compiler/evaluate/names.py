"""Variables: local, captured, global and builtin."""

import builtins
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import UNSET, Union
from manyenv.compiler.errors import MissingName, Uncompilable
from manyenv.compiler.evaluate.attributes import if_set
from manyenv.compiler.evaluate.faults import fail, fail_to_find
from manyenv.compiler.evaluate.memory import load_field, store_field
from manyenv.compiler.evaluate.state import Evaluator, Frame

_MUTABLE = (list, dict, set, np.ndarray)


def scope_of(ev: Evaluator, name: str) -> Frame | None:
    frame = ev.frame
    while frame is not None and name not in frame.syntax.locals:
        frame = None if name in frame.syntax.globals else frame.parent
    return frame


def _cell(ev: Evaluator, name: str) -> Any:
    function = ev.frame.function
    free = function.__code__.co_freevars
    return function.__closure__[free.index(name)] if name in free else None


def load_name(ev: Evaluator, name: str) -> Any:
    if (frame := scope_of(ev, name)) is not None:
        value = ev.variables.get((frame.site, name), UNSET)
        if value is not UNSET and (type(value) is not Union or 0 not in value.type.variants):
            return value
        if frame not in ev.frames:
            raise Uncompilable(
                f"a closure needs `{name}` after the function that made it has returned",
                "pass the value as an argument, or keep it on the env",
            )
        text = f"cannot access local variable '{name}' where it is not associated with a value"
        value = if_set(ev, value, lambda: fail(ev, UnboundLocalError, text))
        ev.variables[frame.site, name] = value
        return value
    if (cell := _cell(ev, name)) is not None:
        return if_set(
            ev, load_field(ev, cell, "cell_contents"), lambda: fail_to_find(ev, MissingName(name))
        )
    namespace = ev.frame.function.__globals__
    if name in namespace:
        if not ev.frame.is_library or type(namespace[name]) in _MUTABLE:
            ev.heap.note_read(namespace, name)
        return namespace[name]
    if name == "hash" or not ev.frame.is_library:
        ev.heap.note_read(builtins, name)
    return (
        getattr(builtins, name) if hasattr(builtins, name) else fail_to_find(ev, MissingName(name))
    )


def store_name(ev: Evaluator, name: str, value: Any) -> None:
    """With `UNSET`, delete it."""
    if (frame := scope_of(ev, name)) is not None:
        ev.variables[frame.site, name] = value
    elif (cell := _cell(ev, name)) is not None:
        store_field(ev, cell, "cell_contents", value)
    else:
        raise Uncompilable(
            f"this sets the global `{name}`, which all envs share",
            f"keep it on the env, as `self.{name}`",
        )
