"""Python's view of a compiled row, for `call`, `get_attr`, `set_attr` and `render`."""

import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.core.copies import own_copy, own_data
from manyenv.core.errors import did_you_mean
from manyenv.core.values import SpaceMismatch, conform
from manyenv.sources.compiled.columns import ShardColumns
from manyenv.sources.compiled.constants import same_constant
from manyenv.sources.compiled.env import (
    READ_ONLY_COUNT,
    CompiledEnv,
    elapsed_steps,
    has_own_step_count,
)
from manyenv.sources.compiled.fields import Field, is_python_int, joined_int, split_int
from manyenv.sources.compiled.schema import (
    CARRY,
    ELAPSED,
    GENERATOR,
    LIMIT,
    NO_LIMIT,
    EnvSchema,
    limit_value,
)

_WORD = 2**64


class RowInstances:
    """Copies a row's state to a Python instance, and copies back what that instance changes.

    A row gets its instance on first use and keeps it, with whatever Python-only attributes
    (a window, say) its methods leave there. Plain fields are read and set without one.
    """

    def __init__(
        self,
        schema: EnvSchema,
        columns: ShardColumns,
        make_env: Callable[[int], CompiledEnv],
        class_lookups: set[str],
    ) -> None:
        """The kernel would not see an instance's own attribute for any of the `class_lookups`."""
        self._class_lookups = class_lookups
        self._schema = schema
        self._columns = columns
        self._make_env = make_env
        self._instances: dict[int, CompiledEnv] = {}
        self._trackers: list[set[int]] = []
        self.sample = make_env(0)

    def call(self, row: int, name: str, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._require_attribute(row, name)
        env = self._load_instance(row)
        found = getattr(env, name)
        result = own_copy(found(*own_data(args), **own_data(kwargs)) if callable(found) else found)
        self._store_instance(row, env)
        return result

    def read_all(self, rows: list[int], name: str) -> list[Any] | None:
        """The values of a field, as `call` gives them. None for any other name."""
        if (slot := self._schema.attributes.get(name)) is None:
            return None
        if name in self._schema.wide:
            return [self._read(row, name) for row in rows]
        values = self._columns.take(name, rows)
        return list(values) if slot.shape or slot.is_numpy_scalar else values.tolist()

    def assign(self, row: int, name: str, value: Any) -> None:
        if name in self._schema.attributes:
            for column, entry in self._entries(name, value).items():
                self._columns.set(column, row, entry)
            return
        self._require_attribute(row, name)
        env = self._load_instance(row)
        if name == "elapsed_steps" and not has_own_step_count(env):
            raise AttributeError(READ_ONLY_COUNT)
        setattr(env, name, own_copy(value))
        self._store_instance(row, env)

    def close(self) -> None:
        for env in (self.sample, *self._instances.values()):
            env.close()
        self._instances.clear()

    def _require_attribute(self, row: int, name: str) -> None:
        # A misspelt parameter would otherwise be set, and silently change nothing.
        env = self._instances.get(row, self.sample)
        if inspect.getattr_static(env, name, self) is self:
            hint = did_you_mean(name, dir(env))
            raise AttributeError(f"{type(env).__name__} has no attribute {name!r}.{hint}")

    def _read(self, row: int, name: str) -> Any:
        """A number, or a read-only table."""
        value, slot = self._columns.get(name, row), self._schema.attributes[name]
        if name in self._schema.wide:
            return joined_int(int(value), int(self._columns.get(CARRY + name, row)))
        if not slot.shape:
            return value[()] if slot.is_numpy_scalar else value.item()
        value.flags.writeable = False
        return value

    def _entries(self, name: str, value: Any) -> dict[str, Any]:
        """What a field's columns hold for this value."""
        if name not in self._schema.wide:
            return {name: self._convert(name, value)}
        low, carry = split_int(value if is_python_int(value) else self._convert(name, value))
        return {name: low, CARRY + name: carry}

    def _convert(self, name: str, value: Any) -> Any:
        slot = self._schema.attributes[name]
        if not slot.shape:
            return Field(name, True, False, slot.dtype).convert(value, None, built=True)
        try:
            return conform(value, slot.shape, slot.dtype)
        except SpaceMismatch as mismatch:
            raise ValueError(f"self.{name} {mismatch}") from None

    def instance(self, row: int) -> CompiledEnv:
        """The row's instance, whose fields may be out of date."""
        if row not in self._instances:
            self._instances[row] = self._make_env(row)
        return self._instances[row]

    def track_used_rows(self) -> set[int]:
        """A set that each row joins when Python code next runs on its instance."""
        self._trackers.append(set())
        return self._trackers[-1]

    def _load_instance(self, row: int) -> CompiledEnv:
        env, columns = self.instance(row), self._columns
        for rows in self._trackers:
            rows.add(row)
        limit = int(columns.get(LIMIT, row))
        for name, slot in self._schema.attributes.items():
            if slot.shape and slot.writable:
                # In place, as the instance may keep views of its state, for `render` say.
                vars(env)[name][...] = columns.get(name, row)
            else:
                vars(env)[name] = self._read(row, name)
        vars(env).update(
            max_episode_steps=None if limit == NO_LIMIT else limit,
            _elapsed_steps=int(columns.get(ELAPSED, row)),
        )
        state_low, state_high, step_low, step_high, spare = columns.get(GENERATOR, row).tolist()
        env.np_random.bit_generator.state = {
            "bit_generator": "PCG64",
            "state": {"state": state_high * _WORD + state_low, "inc": step_high * _WORD + step_low},
            "has_uint32": spare >> 32,
            "uinteger": spare % 2**32,
        }
        return env

    def _store_instance(self, row: int, env: CompiledEnv) -> None:
        generator = env.np_random.bit_generator.state
        try:
            if generator["bit_generator"] != "PCG64":
                raise TypeError("a compiled env's np_random must be a PCG64 generator")
            for name, constant in self._schema.constants.items():
                if not same_constant(constant, getattr(env, name)):
                    raise TypeError(
                        f"self.{name} is compiled in, as it is not a number or an array, so it "
                        "cannot change. Pass it in env_kwargs instead."
                    )
            for name in sorted(self._schema.added_names(env) & self._class_lookups):
                raise TypeError(
                    f"self.{name} is compiled in as the class has it, so an env cannot be given "
                    "one of its own. Declare it as a field, or set it in `__init__`."
                )
            values: dict[str, Any] = {}
            for name in self._schema.attributes:
                values |= self._entries(name, getattr(env, name))
            values[LIMIT] = limit_value(env.max_episode_steps)
        except Exception:
            del self._instances[row]
            raise
        state_high, state_low = divmod(generator["state"]["state"], _WORD)
        step_high, step_low = divmod(generator["state"]["inc"], _WORD)
        spare = generator["has_uint32"] << 32 | generator["uinteger"]
        values[GENERATOR] = np.array([state_low, state_high, step_low, step_high, spare], np.uint64)
        values[ELAPSED] = elapsed_steps(env)
        for name, value in values.items():
            self._columns.set(name, row, value)
