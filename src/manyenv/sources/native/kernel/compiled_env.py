"""The Python form of a `CompiledEnv`, for one among wrappers or with objects as its state."""

import copy
from typing import Any

import gymnasium
import numpy as np

from manyenv.compiler.analysis.values import Value
from manyenv.compiler.library.primitives import (
    allocate,
    cases,
    constants,
    get_field,
    is_fixed,
    load,
    set_field,
    unrolled,
)
from manyenv.compiler.library.registry import models, static
from manyenv.core.errors import ResetNeeded
from manyenv.core.layout import Layout
from manyenv.core.values import SpaceMismatch
from manyenv.sources.compiled.env import (
    READ_ONLY_COUNT,
    CompiledEnv,
    elapsed_steps,
    has_own_step_count,
    option_defaults,
    outcome_of,
)
from manyenv.sources.compiled.row_code import receiver, stores
from manyenv.sources.compiled.row_code.space_parts import SpacePart, part_of
from manyenv.sources.compiled.schema import Slot


@models(CompiledEnv.__setattr__)
def set_attribute(env: Any, given: str, value: Any) -> None:
    for name in constants(given):
        kind, dtype = _declared(env, name)
        if kind == "number":
            object.__setattr__(env, name, receiver.as_number(_slot(name, dtype), value))
        elif kind is None:
            object.__setattr__(env, name, value)
        elif kind == "table":
            if value is not get_field(env, name):
                raise NotImplementedError(receiver.CHANGES_A_TABLE)
        elif not receiver.is_same_array(value, current := get_field(env, name)):
            array = allocate(current.shape, current.dtype)
            stores.put(array, value, "self." + name, True)
            set_field(env, name, array)


@static
def _require_instance(env: Any) -> None:
    """A copy has no known fields, and `self` in a kernel over columns is not the whole env."""
    if isinstance(env, Value):
        raise NotImplementedError("this changes, resets or steps a CompiledEnv from its own code")


@static
def _declared(env: Any, name: str) -> tuple[str | None, Any]:
    _require_instance(env)
    if name == "elapsed_steps" and not has_own_step_count(env):
        raise NotImplementedError(READ_ONLY_COUNT)
    field = env._fields.get(name)
    if field is None or (field.dtype is None and not field.is_array):
        return None, None
    if field.dtype is not None:
        return "number", field.dtype
    return "table" if field.is_parameter else "array", None


@static
def _slot(name: str, dtype: np.dtype) -> Slot:
    return Slot(name, (), dtype, True)


@models(CompiledEnv.reset)
def reset(env: Any, *, seed: Any = None, options: Any = None) -> Any:
    _require_instance(env)
    gymnasium.Env.reset(env, seed=None if seed is None else seed.__index__())
    set_field(env, "_elapsed_steps", 0)
    if options and not is_fixed(options):
        raise NotImplementedError("reset options whose names are known only at run time")
    taken = {
        name: receiver.as_number(_slot(name, dtype), options[name])
        for name, dtype in unrolled(_options_of(type(env)))
        if options and name in options
    }
    env.start(**taken)
    return _observation(env), _own(env.info())


@static
def _options_of(cls: type[CompiledEnv]) -> tuple[tuple[str, np.dtype], ...]:
    return tuple((name, np.asarray(value).dtype) for name, value in option_defaults(cls).items())


@models(CompiledEnv.step)
def step(env: Any, action: Any) -> Any:
    _require_instance(env)
    count = elapsed_steps(env)
    if count is None:
        raise ResetNeeded("call reset() before step()")
    result = env.advance(_conformed(_part_of(env.action_space, "action"), action, True))
    reward, terminated, truncated = outcome_of(result)
    set_field(env, "_elapsed_steps", count + 1)
    limit = env.max_episode_steps
    truncated = truncated or (limit is not None and count + 1 >= limit)
    return _observation(env), reward, terminated, truncated, _own(env.info())


def _observation(env: Any) -> Any:
    return _conformed(_part_of(env.observation_space, "observation"), env.observe(), False)


def _conformed(part: SpacePart, given: Any, is_action: bool) -> Any:
    """`Layout.conform` and `Layout.join`, in memory of its own."""
    if part.is_leaf:
        array = allocate(part.shape, part.dtype)
        stores.put(array, given, part.name)
        if is_action and not part.shape:
            return load(array).item()
        return load(array) if part.is_discrete else array
    for value in cases(given):
        if not _has_form(part, value):
            raise SpaceMismatch(f"{part.name} does not have the form of its space")
        items: Any = ()
        for i in unrolled(range(len(part.keys))):
            items = (*items, _conformed(part.parts[i], value[part.keys[i]], is_action))
        if part.form is tuple:
            return items
        return {part.keys[i]: items[i] for i in unrolled(range(len(items)))}
    raise AssertionError


def _has_form(part: SpacePart, value: Any) -> Any:
    if part.form is tuple:
        return isinstance(value, (tuple, list, np.ndarray)) and len(value) == len(part.keys)
    for key in unrolled(part.keys if isinstance(value, dict) else ()):
        if key not in value:
            return False
    return isinstance(value, dict)


@static
def _part_of(space: Any, name: str) -> SpacePart:
    if isinstance(space, Value):
        raise NotImplementedError(f"the {name} space changes as the env runs")
    return part_of(Layout(space, name))


def _own(given: Any) -> Any:
    """The compiled form of `own_copy`, for an info."""
    for value in cases(given):
        if type(value) is dict and is_fixed(value):
            return {key: _own(value[key]) for key in unrolled(value)}
        if stores.is_number(type(value)):
            return value
        return value.copy() if type(value) is np.ndarray else copy.deepcopy(value)
    raise AssertionError
