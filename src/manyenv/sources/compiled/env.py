"""`CompiledEnv`, and its Python form: an ordinary Gymnasium env."""

import functools
import inspect
import warnings
from collections.abc import Mapping
from typing import Any, Self

import gymnasium
import numpy as np

from manyenv.core.copies import own_copy
from manyenv.core.errors import ResetNeeded, did_you_mean
from manyenv.core.layout import Layout
from manyenv.core.values import SpaceMismatch
from manyenv.sources.compiled.fields import (
    Field,
    StateArray,
    fields_of,
    has_default,
    is_mutable_object,
    is_python_int,
)

READ_ONLY_COUNT = "elapsed_steps is the episode's step count, and is read-only"
_INT = np.dtype("int64")


class _ElapsedSteps:
    """Not a property, so that an env's own attribute of the same name can hide it."""

    def __get__(self, env: "CompiledEnv | None", cls: type | None = None) -> Any:
        if env is None:
            return self
        count = elapsed_steps(env)
        return 0 if count is None else count


class CompiledEnv(gymnasium.Env):
    """One env in plain Python, which `manyenv.make` compiles into a native batch.

    Set `observation_space` and `action_space`, and write `start`, `advance` and `observe`.
    An annotated attribute is state; with a default it is a parameter, which the constructor
    takes as a keyword. An instance is an ordinary `gymnasium.Env` that runs the same methods
    in Python.

    Attributes:
        max_episode_steps: Episodes are truncated at this length. None means no limit.
        elapsed_steps: How many steps of the episode are complete. Read-only.
    """

    max_episode_steps: int | None = None
    elapsed_steps = _ElapsedSteps()
    _fields: dict[str, Field]
    _elapsed_steps: int | None = None  # None until the first reset.

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Here, so that the fields exist whether or not a subclass calls `super().__init__`.
        self = super().__new__(cls)
        self.__dict__["_fields"] = fields = fields_of(cls)
        for name, field in fields.items():
            if has_default(cls, name):
                default = getattr(cls, name)
                # It may be state, which each env must have for itself.
                default = own_copy(default) if is_mutable_object(default) else default
                self.__dict__[name] = field.convert(default, None, built=False)
            elif not field.is_array:
                self.__dict__[name] = field.convert(0, None, built=False)
        return self

    def __init__(self, *, render_mode: str | None = None, **parameters: Any) -> None:
        self.render_mode = render_mode
        known = [name for name, field in self._fields.items() if field.is_parameter]
        for name, value in parameters.items():
            if name not in known:
                raise TypeError(
                    f"{type(self).__name__} has no parameter {name!r}; its parameters are "
                    f"{known}.{did_you_mean(name, known)}"
                )
            setattr(self, name, value)

    def __setattr__(self, name: str, value: Any) -> None:
        field = self._fields.get(name)
        if name == "elapsed_steps" and self._elapsed_steps and not has_own_step_count(self):
            raise AttributeError(READ_ONLY_COUNT)
        if field is None and isinstance(value, StateArray):
            field = Field(name, is_parameter=False, is_array=True, dtype=None)
            self.__dict__["_fields"] = {**self._fields, name: field}
        built = self._elapsed_steps is not None
        # The env's code may keep an int of any size in an int field, as a hash is before its mask.
        if field is not None and not (built and is_python_int(value) and field.dtype is _INT):
            value = field.convert(value, self.__dict__.get(name), built)
        object.__setattr__(self, name, value)

    def start(self) -> None:
        """Set the state for a new episode, drawing from `self.np_random`.

        Keyword arguments with numeric defaults, if you add any, are the env's reset options.
        """
        raise NotImplementedError(f"{type(self).__name__} must define start()")

    def advance(self, action: Any) -> tuple[float, bool] | tuple[float, bool, bool]:
        """Apply one action, and return (reward, terminated) or (reward, terminated, truncated)."""
        raise NotImplementedError(f"{type(self).__name__} must define advance()")

    def observe(self) -> Any:
        """Return the observation: numbers, arrays, and tuples or dicts of them."""
        raise NotImplementedError(f"{type(self).__name__} must define observe()")

    def info(self) -> dict[str, Any]:
        """Return the info for a reset or step: numbers and arrays, always under the same keys."""
        return {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=None if seed is None else seed.__index__())
        vars(self).pop("_layouts", None)
        self._elapsed_steps = 0
        self.start(**read_options(type(self), options) if options else {})
        return self._observation(), own_copy(self.info())

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        if self._elapsed_steps is None:
            raise ResetNeeded("call reset() before step()")
        layout = self._layouts[1]
        leaves = [part.copy() if part.ndim else part.item() for part in layout.conform(action)]
        reward, terminated, truncated = outcome_of(self.advance(layout.join(leaves)))
        self._elapsed_steps += 1
        limit = self.max_episode_steps
        truncated = truncated or (limit is not None and self._elapsed_steps >= limit)
        return self._observation(), reward, terminated, truncated, own_copy(self.info())

    @functools.cached_property
    def _layouts(self) -> tuple[Layout, Layout]:
        return Layout(self.observation_space, "observation"), Layout(self.action_space, "action")

    def _observation(self) -> Any:
        layout = self._layouts[0]
        leaves = zip(layout.leaves, layout.conform(self.observe()), strict=True)
        return layout.join(
            [
                part[()] if isinstance(leaf.space, gymnasium.spaces.Discrete) else part.copy()
                for leaf, part in leaves
            ]
        )


def outcome_of(result: Any) -> tuple[float, bool, bool]:
    """What `advance` returned, as (reward, terminated, truncated). It compiles as it is."""
    if len(result) == 2:
        return float(result[0]), bool(result[1]), False
    if len(result) != 3 or not isinstance(result[2], int | np.bool_ | np.integer):
        raise TypeError(
            "advance() must return (reward, terminated) or (reward, terminated, truncated). "
            "An info comes from the method info()"
        )
    return float(result[0]), bool(result[1]), bool(result[2])


def has_own_step_count(env: CompiledEnv) -> bool:
    """Whether the env uses the name `elapsed_steps` for something of its own."""
    return type(inspect.getattr_static(env, "elapsed_steps")) is not _ElapsedSteps


def annotated(cls: type) -> set[str]:
    own = (base for base in cls.__mro__ if base not in CompiledEnv.__mro__)
    return {name for base in own for name in inspect.get_annotations(base)}


def option_defaults(cls: type[CompiledEnv]) -> dict[str, Any]:
    """The reset options: the parameters of `start`."""
    _, *parameters = inspect.signature(cls.start).parameters.values()
    return {parameter.name: parameter.default for parameter in parameters}


def read_options(cls: type[CompiledEnv], options: Mapping[str, Any]) -> dict[str, Any]:
    """The options that `start` takes, each as its default's type."""
    defaults, taken = option_defaults(cls), {}
    for name, value in options.items():
        if name not in defaults:
            # Not an error: Gymnasium's envs ignore options that they do not know.
            hint = did_you_mean(name, defaults)
            warnings.warn(f"{cls.__name__} ignores the reset option {name!r}.{hint}", stacklevel=2)
            continue
        field = Field(name, True, False, np.asarray(defaults[name]).dtype)
        try:
            taken[name] = field.convert(value, None, built=True)
        except (TypeError, OverflowError, SpaceMismatch):
            raise ValueError(
                f"the reset option {name!r} must be like {defaults[name]!r}, got {value!r:.80}"
            ) from None
    return taken


def elapsed_steps(env: CompiledEnv) -> int | None:
    """The steps of the env's episode so far, or None before its first reset."""
    return env._elapsed_steps  # noqa: SLF001
