"""What `Pool.envs` holds for an env that is in another process, or is no Python object."""

import contextlib
import functools
import inspect
import warnings
import weakref
from typing import Any

import cloudpickle
import numpy as np
from gymnasium import spaces

from manyenv.core.copies import own_copy
from manyenv.core.errors import EnvError, Unsupported, env_failure
from manyenv.core.shard import UNWRAPPED, Query, Shard
from manyenv.core.shard_features import env_objects
from manyenv.pool.engine import Engine

_MOVES = ("reset", "step", "close")
# Copies that are not checked for changes: immutable values, and what changes only when sampled.
_UNWATCHED = (type(None), int, float, str, bytes, np.generic, spaces.Space, np.random.Generator)


class EnvProxy:
    """Reads and sets one env's attributes, and calls its methods, through the pool."""

    __slots__ = ("_engine", "_inner", "_pool", "_row")

    def __init__(self, pool: Any, engine: Engine, row: int, inner: bool = False) -> None:
        """An `inner` proxy reads the env under all wrappers."""
        for name, value in zip(self.__slots__, (engine, inner, pool, row), strict=True):
            object.__setattr__(self, name, value)

    @property
    def unwrapped(self) -> "EnvProxy":
        return EnvProxy(
            self._pool, self._engine, self._row, self._engine.source.traits.has_wrappers
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__") or name in self.__slots__:
            raise AttributeError(name)
        if name in _MOVES:
            return functools.partial(_refuse_move, name)
        is_method, value = (True, None) if name == "render" else self._read(name)
        if is_method:
            return functools.partial(self._call, self._full(name))
        if isinstance(value, np.ndarray):
            value.flags.writeable = False  # It is a copy, so a write to it would be lost.
        elif not isinstance(value, _UNWATCHED) and (as_read := _pickled(value)):
            place = weakref.ref(self._pool), self._row, self._inner
            check = functools.partial(_warn_if_changed, *place, name, value, as_read)
            self._engine.check_before_next_move(check)
        return value

    def __setattr__(self, name: str, value: Any) -> None:
        self._pool.set_attr(self._full(name), [value], [self._row])

    def get_wrapper_attr(self, name: str) -> Any:
        return getattr(self, name)

    def set_wrapper_attr(self, name: str, value: Any) -> None:
        setattr(self, name, value)

    def has_wrapper_attr(self, name: str) -> bool:
        return hasattr(self, name)

    def __repr__(self) -> str:
        return f"<env {self._row} of {self._pool!r}>"

    def _full(self, name: str) -> str:
        """The name to send. An inner proxy's skips the wrappers, unless a vector env has them."""
        is_inner = self._inner and not self._engine.source.traits.batched
        return UNWRAPPED + name if is_inner else name

    def _read(self, name: str) -> tuple[bool, Any]:
        """Whether the attribute is a method, and if not, its value."""
        self._engine.require("call", f"reaching each env's {name!r}")
        query = Query([self._row], functools.partial(_read_in_place, name, self._inner))
        if found := self._engine.access(f"reaching {name!r}", query)[0]:
            return found
        if self._inner:
            value = getattr(self._call("get_wrapper_attr", "unwrapped"), name)
        else:
            value = self._call("get_wrapper_attr", name)
        return inspect.ismethod(value), value

    def _call(self, name: str, /, *args: Any, **kwargs: Any) -> Any:
        if not self._engine.source.traits.calls_whole_batch or self._engine.num_envs == 1:
            return self._pool.call(name, *args, env_ids=[self._row], **kwargs)[0]
        if name in ("get_wrapper_attr", "render"):
            return self._pool.call(name, *args, **kwargs)[self._row]
        raise Unsupported(f"these envs can only be called all at once: use call({name!r})")


def _read_in_place(name: str, inner: bool, shard: Shard, rows: list[int]) -> list[Any]:
    """A `Query` that reads an attribute in the worker. To send a method would copy its env."""
    (env,) = env_objects(shard, rows)
    if env is None:
        return [None]
    try:
        value = getattr(env.unwrapped, name) if inner else env.get_wrapper_attr(name)
        return [(True, None) if inspect.ismethod(value) else (False, own_copy(value))]
    except Exception as error:
        raise env_failure(error, rows[0], f"get_attr({name!r})") from error


def _pickled(value: Any) -> bytes | None:
    try:
        return bytes(cloudpickle.dumps(value))
    except Exception:
        return None


def _warn_if_changed(
    pool: weakref.ref[Any], row: int, inner: bool, name: str, copy: Any, as_read: bytes
) -> None:
    """An object such as a dict or an `MjModel` cannot be made read-only, as an array can."""
    if (envs := pool()) is None or _pickled(copy) == as_read:
        return
    with contextlib.suppress(EnvError):
        _, now = EnvProxy(envs, envs._engine, row, inner)._read(name)  # noqa: SLF001
        if _pickled(now) == as_read:
            warnings.warn(
                f"envs.envs[{row}] gave a copy of {name!r}, and your change to that has not "
                "reached the env. Assign the changed object back, or change it in a method of the "
                "env or of a wrapper",
                stacklevel=1,
            )


def _refuse_move(name: str, *args: Any, **kwargs: Any) -> None:
    raise Unsupported(
        f"one env's {name}() would go behind the pool's back: use the pool's own, with a mask"
    )
