"""Carries Gymnasium's registry to a worker, where a factory may call `gymnasium.make`."""

import contextlib
import copy
import io
import pickle
import warnings
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple, Self

import gymnasium
import numpy as np
from gymnasium.envs.registration import EnvSpec, load_env_creator

from manyenv.core.code_pickler import CodePickler
from manyenv.core.copies import deep_copy
from manyenv.core.large_arrays import ArrayStore, is_large

# In a worker, for the envs' copies of registered arguments.
_store = ArrayStore(from_recipe=True)


class PackedSpec(NamedTuple):
    data: bytes
    # Those that its entry point needs. Outside the pickle, they can be stored once for all workers.
    large_arrays: list[np.ndarray]


def pack_registry() -> dict[str, PackedSpec]:
    """Every registered id that can be pickled, each apart, so that one cannot spoil the rest."""
    packed = {}
    for env_id, spec in list(gymnasium.registry.items()):
        arrays: list[np.ndarray] = []
        with contextlib.suppress(Exception):
            packed[env_id] = PackedSpec(pickle.dumps(_portable(spec, arrays)), arrays)
    return packed


def unpack_registry(packed: dict[str, PackedSpec]) -> dict[str, EnvSpec]:
    # A package that the worker imports later registers its ids a second time.
    warnings.filterwarnings("ignore", message=".*Overriding environment")
    specs = {}
    for env_id, (data, arrays) in packed.items():
        specs[env_id] = spec = pickle.loads(data)
        if arrays:
            spec.entry_point.large_arrays = arrays
    return specs


def _portable(spec: EnvSpec, large_arrays: list[np.ndarray]) -> EnvSpec:
    """A copy that loads no module until its env is made. It adds to `large_arrays`."""
    spec = copy.copy(spec)
    creator: Any = spec.entry_point
    if isinstance(creator, str) and creator.startswith("__main__:"):
        creator = load_env_creator(creator)
    if not isinstance(spec.vector_entry_point, str):
        spec.vector_entry_point = None
    deferred = {key: value for key, value in spec.kwargs.items() if not _is_plain(value)}
    if callable(creator) or deferred:
        file = io.BytesIO()
        _PicklerOfSmallParts(file, large_arrays).dump((creator, deferred))
        spec.entry_point = _DeferredCreator(file.getvalue())
        spec.kwargs = {key: value for key, value in spec.kwargs.items() if key not in deferred}
    return spec


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return type(value) in (int, float, bool, str, type(None))


class _PicklerOfSmallParts(CodePickler):
    """It adds each large array to a list, and writes only its place there."""

    def __init__(self, file: io.BytesIO, large_arrays: list[np.ndarray]) -> None:
        super().__init__(file)
        self._large_arrays = large_arrays

    def persistent_id(self, value: Any) -> int | None:
        if not is_large(value):
            return None
        self._large_arrays.append(value)
        return len(self._large_arrays) - 1


class _DeferredCreator:
    large_arrays: Sequence[np.ndarray] = ()

    def __init__(self, data: bytes) -> None:
        self._data = data

    @cached_property
    def _loaded(self) -> tuple[Any, dict[str, Any]]:
        unpickler = pickle.Unpickler(io.BytesIO(self._data))
        unpickler.persistent_load = self.large_arrays.__getitem__  # type: ignore[method-assign]
        creator, kwargs = unpickler.load()
        return load_env_creator(creator) if isinstance(creator, str) else creator, kwargs

    @property
    def metadata(self) -> Any:
        return self._loaded[0].metadata

    def __call__(self, **kwargs: Any) -> gymnasium.Env:
        creator, deferred = self._loaded
        return creator(**{**deep_copy(deferred, _store), **kwargs})

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """Gymnasium's wrappers copy their env's spec."""
        return self
