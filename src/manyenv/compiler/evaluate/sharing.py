"""Follows which fields hold an object of the row's own, though at other times a shared one.

That is so after `self.grid = DEFAULT` in `__init__` and `self.grid = DEFAULT.copy()` in `reset`.
A field's type ignores the order of statements, so by itself it would forbid every write to the
grid. Only a program that is refused for such a write pays for this analysis.
"""

import dataclasses
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import Array, Ref, Union, Value, class_of, has_memory, root_of
from manyenv.compiler.evaluate.control import split
from manyenv.compiler.evaluate.faults import abort, abort_if
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.words import address
from manyenv.compiler.library.objects import UNSET, has_fields
from manyenv.compiler.library.primitives import Vector
from manyenv.compiler.library.registry import heap_model, is_hidden_name

# What is known on a path is kept among its variables, under a site that no frame has.
_SITE = -1
_IN_STEP: Any = _SITE, (None, None)
_MOST_SHARED = 32


def _key(ev: Evaluator, obj: Any, name: Any) -> Any:
    return _SITE, (name, id(ev.heap.canonical(obj)))


def _may_be_shared(ev: Evaluator, value: Any) -> bool:
    if type(value) is Union:
        return any(
            getattr(variant, "shared", False) or _may_be_shared(ev, getattr(variant, "value", None))
            for variant in value.type.variants.values()
        )
    if isinstance(value, Value):
        return isinstance(value, Array | Ref) and value.shared
    if type(value) is np.ndarray:
        return has_memory(value) and (
            ev.heap.is_shared(root_of(value)) or not value.flags.writeable
        )
    return value is not UNSET and has_fields(type(value)) and ev.heap.is_shared(value)


def note_store(ev: Evaluator, obj: Any, name: Any, value: Any) -> None:
    if (facts := ev.facts.sharing) is None:
        return
    if not _may_be_shared(ev, value):
        if type(obj) is not Ref and name not in facts.in_functions:
            ev.variables[_key(ev, obj, name)] = True
        return
    for key in [key for key in ev.variables if key[0] == _SITE and key[1][0] == name]:
        del ev.variables[key]
    if not ev.current.is_entry or _IN_STEP in ev.variables:
        names = facts.in_steps if ev.current.is_entry else facts.in_functions
        ev.heap.changed |= name not in names
        names.add(name)


def note_reset(ev: Evaluator) -> None:
    if (facts := ev.facts.sharing) is not None:
        own = {key for key, value in ev.variables.items() if key[0] == _SITE and value is True}
        before = facts.after_reset
        facts.after_reset = own if before is None else own & before
        ev.heap.changed |= facts.after_reset != before


def assume_reset(ev: Evaluator) -> None:
    if (facts := ev.facts.sharing) is not None:
        lost = facts.in_steps | facts.in_functions
        kept = [key for key in facts.after_reset or () if key[1][0] not in lost]
        ev.variables.update(dict.fromkeys([*kept, _IN_STEP], True))


def as_loaded(ev: Evaluator, obj: Any, name: Any, value: Any) -> Any:
    """The value of a field, marked as the row's own where that is known."""
    if ev.facts.sharing is None or not _may_be_shared(ev, value):
        return value
    if type(name) is str and is_hidden_name(name) and heap_model(class_of(obj)):
        return value if _may_be_shared(ev, obj) else split(ev, value, _as_own_part)
    if type(obj) is Ref or ev.variables.get(_key(ev, obj, name)) is not True:
        return value
    return split(ev, value, lambda variant: _as_own(ev, name, variant))


def _as_own_part(value: Any) -> Any:
    """A container's memory belongs to whoever has the container."""
    is_part = type(value) is Array or (type(value) is Ref and value.cls is Vector)
    return dataclasses.replace(value, shared=False) if is_part else value


def _as_own(ev: Evaluator, name: Any, value: Any) -> Any:
    """Python may have put a shared object there since the reset, so that is checked."""
    if not _may_be_shared(ev, value):
        return value
    message = f"{name} was set from outside to an object that all envs share: give it a copy"
    if not isinstance(value, Array | Ref):
        abort(ev, RuntimeError, message)
    shared = list(filter(ev.heap.is_shared, value.target.find().members.values()))
    if len(shared) > _MOST_SHARED:
        return value
    for member in shared:
        is_it = ev.ir.compare("eq", value.pointer, address(ev, member))
        abort_if(ev, is_it, RuntimeError, message)
    return dataclasses.replace(value, shared=False)
