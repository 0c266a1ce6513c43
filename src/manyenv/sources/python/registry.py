"""Carries Gymnasium's registry to a worker, where a factory may call `gymnasium.make`."""

import contextlib
import copy
import pickle
import warnings
from functools import cached_property
from typing import Any

import gymnasium
from gymnasium.envs.registration import EnvSpec, load_env_creator

from manyenv.core.code_pickler import dumps_with_code


def pack_registry() -> dict[str, bytes]:
    """Every registered id that can be pickled, each apart, so that one cannot spoil the rest."""
    packed = {}
    for env_id, spec in list(gymnasium.registry.items()):
        with contextlib.suppress(Exception):
            packed[env_id] = pickle.dumps(_portable(spec))
    return packed


def unpack_registry(packed: dict[str, bytes]) -> dict[str, EnvSpec]:
    # A package that the worker imports later registers its ids a second time.
    warnings.filterwarnings("ignore", message=".*Overriding environment")
    return {env_id: pickle.loads(data) for env_id, data in packed.items()}


def _portable(spec: EnvSpec) -> EnvSpec:
    """A copy that loads no module until its env is made."""
    spec = copy.copy(spec)
    creator: Any = spec.entry_point
    if isinstance(creator, str) and creator.startswith("__main__:"):
        creator = load_env_creator(creator)
    if not isinstance(spec.vector_entry_point, str):
        spec.vector_entry_point = None
    deferred = {key: value for key, value in spec.kwargs.items() if not _is_plain(value)}
    if callable(creator) or deferred:
        spec.entry_point = _DeferredCreator(dumps_with_code((creator, deferred)))
        spec.kwargs = {key: value for key, value in spec.kwargs.items() if key not in deferred}
    return spec


def _is_plain(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_plain, value))
    return type(value) in (int, float, bool, str, type(None))


class _DeferredCreator:
    def __init__(self, data: bytes) -> None:
        self._data = data

    @cached_property
    def _loaded(self) -> tuple[Any, dict[str, Any]]:
        creator, kwargs = pickle.loads(self._data)
        return load_env_creator(creator) if isinstance(creator, str) else creator, kwargs

    @property
    def metadata(self) -> Any:
        return self._loaded[0].metadata

    def __call__(self, **kwargs: Any) -> gymnasium.Env:
        creator, deferred = self._loaded
        return creator(**{**copy.deepcopy(deferred), **kwargs})
