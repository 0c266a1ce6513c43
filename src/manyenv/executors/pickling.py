"""Pickling that carries code a worker could not import, and brings its objects back unharmed."""

import functools
import io
import pickle
import sys
import types
import weakref
from collections.abc import Callable
from typing import Any

import cloudpickle

from manyenv.core.code_pickler import CodePickler
from manyenv.core.locks import ProcessLock

_FOR_ENVS = "Make what cannot be pickled inside the env, or use backend='inline' or 'threads'."
# The classes that this process has sent to a worker.
_sent: weakref.WeakSet[type] = weakref.WeakSet()
# Cloudpickle has one list for the process of the modules that it pickles by value.
_REGISTRY_LOCK = ProcessLock()


def dumps_for_worker(
    value: Any,
    what: str,
    reduce: Callable[[Any], Any] | None = None,
    advice: str = _FOR_ENVS,
) -> bytes:
    """`reduce` may answer for any object as its `__reduce__` would, or with None."""
    file = io.BytesIO()
    pickler = _OutwardPickler(file, reduce)
    with _REGISTRY_LOCK.held():
        try:
            pickler.dump(value)
        except Exception as error:
            raise TypeError(
                f"{what} cannot be sent to a worker process ({type(error).__name__}: {error}). "
                f"{advice}"
            ) from error
        finally:
            for module in pickler.registered:
                cloudpickle.unregister_pickle_by_value(module)
    return file.getvalue()


def is_shared_tensor(value: Any) -> bool:
    """Whether it is a tensor of torch's after `share_memory_()`, or the storage of one."""
    if (torch := sys.modules.get("torch")) is None:
        return False
    if isinstance(value, torch.TypedStorage):
        value = value._untyped_storage  # noqa: SLF001  # Its public methods all warn.
    elif isinstance(value, torch.Tensor) and value.layout is torch.strided:
        value = value.untyped_storage()
    is_storage = isinstance(value, torch.UntypedStorage)
    return is_storage and value.device.type == "cpu" and value.is_shared()


def dumps_for_pool(value: Any) -> bytes:
    try:
        return pickle.dumps(value, pickle.HIGHEST_PROTOCOL)
    except Exception:
        file = io.BytesIO()
        _HomewardPickler(file).dump(value)
        return file.getvalue()


class _OutwardPickler(CodePickler):
    """Treats a module that was loaded from a path, as test runners do, like the user's script."""

    def __init__(self, file: io.BytesIO, reduce: Callable[[Any], Any] | None) -> None:
        super().__init__(file)
        self._reduce = reduce
        self.registered: list[types.ModuleType] = []

    def reducer_override(self, value: Any) -> Any:
        if self._reduce and (reduced := self._reduce(value)):
            return reduced
        if isinstance(value, type):
            _sent.add(value)
        if isinstance(value, type | types.FunctionType):
            name = value.__module__
            by_path = name in sys.modules and not _can_be_found(name.partition(".")[0])
            if by_path and name not in cloudpickle.list_registry_pickle_by_value():
                cloudpickle.register_pickle_by_value(sys.modules[name])
                self.registered.append(sys.modules[name])
        return super().reducer_override(value)


def _can_be_found(package: str) -> bool:
    return package == "__main__" or _found_on(package, tuple(sys.path))


@functools.lru_cache(1024)
def _found_on(package: str, path: tuple[str, ...]) -> bool:
    return any(finder.find_spec(package, None) for finder in sys.meta_path)


class _HomewardPickler(cloudpickle.Pickler):
    """Cloudpickle would overwrite the methods of the user's class with the worker's copies."""

    def reducer_override(self, value: Any) -> Any:
        reduced = super().reducer_override(value)
        if isinstance(value, type) and isinstance(reduced, tuple) and len(reduced) == 6:
            return *reduced[:5], functools.partial(_fill_new_class, reduced[5])
        return reduced


def _fill_new_class(fill: Callable[[type, Any], Any], cls: type, state: Any) -> None:
    if cls not in _sent:
        fill(cls, state)
