"""Arguments for `make` that are given now and used later, perhaps in another process."""

import inspect
from collections.abc import Collection, Mapping
from typing import Any

from manyenv.core.recipe import PerEnv
from manyenv.frontend.kwargs import refuse_unknown
from manyenv.frontend.make import make

NAMES = frozenset(
    name
    for name, parameter in inspect.signature(make).parameters.items()
    if parameter.kind is parameter.KEYWORD_ONLY
)


def require_known(names: Collection[str], user: str, size_comes_from: str) -> None:
    if "num_envs" in names:
        raise TypeError(f"{user} takes no num_envs: give it to {size_comes_from}")
    refuse_unknown(names, user, NAMES)


def overlay(under: Any, over: Any) -> Any:
    """Two values of `env_kwargs` as one, in which `over` wins. One may be a `PerEnv` of dicts."""
    if not under or not over:
        return over or under
    if isinstance(under, Mapping) and isinstance(over, Mapping):
        return {**under, **over}
    whole, plain = (under, over) if isinstance(under, PerEnv) else (over, under)
    if not isinstance(whole, PerEnv) or not isinstance(plain, Mapping) or varies(plain):
        raise TypeError(f"cannot merge the env's arguments {under!r:.80} and {over!r:.80}")
    return PerEnv({**row, **over} if whole is under else {**under, **row} for row in whole.values)


def varies(env_kwargs: Any) -> bool:
    """Whether rows get arguments of their own."""
    values = env_kwargs.values() if isinstance(env_kwargs, Mapping) else [env_kwargs]
    return any(isinstance(value, PerEnv) for value in values)
