"""What a Gymnasium id stands for."""

import copy
from collections.abc import Callable
from typing import Any

import gymnasium
from gymnasium.envs.registration import (
    EnvSpec,
    find_highest_version,
    get_env_id,
    load_env_creator,
    parse_env_id,
)

from manyenv.core.errors import did_you_mean
from manyenv.core.shard import Source
from manyenv.frontend.request import Request
from manyenv.sources.compiled.env import CompiledEnv

# Each id that has a fast path is registered here too, for `gymnasium.make_vec`.
NAMESPACE = "manyenv"


class UnknownId(gymnasium.error.NameNotFound, ValueError):
    """No env is registered under an id."""


class RegisteredEnv:
    """The entry point of an id from `manyenv.register`. A pool is built from `stands_for`."""

    stands_for: Callable[..., Any]


def find_spec(name: str, advice: str) -> EnvSpec:
    """As in Gymnasium, no version means the newest. `advice` ends the error for an unknown id."""
    if name not in gymnasium.registry:
        try:
            namespace, stem, version = parse_env_id(name)
        except gymnasium.error.Error:
            pass
        else:
            if version is None:
                name = get_env_id(namespace, stem, find_highest_version(namespace, stem))
    if name not in gymnasium.registry:
        hint = did_you_mean(name, sorted(gymnasium.registry))
        raise UnknownId(
            f"no env is registered as {name!r}.{hint} If a package registers it, import that "
            f"first or write 'package:{name}'.{advice}"
        )
    return gymnasium.registry[name]


def creator_of(spec: EnvSpec) -> Any:
    if spec.entry_point is None:
        raise ValueError(f"{spec.id} has no entry point for a single env")
    return spec.entry_point if callable(spec.entry_point) else load_env_creator(spec.entry_point)


def compiled_source(cls: type[CompiledEnv], request: Request) -> Source | None:
    """`cls` in place of an id, unless the request needs Python."""
    from manyenv.sources.native.compiled_envs import source_for

    spec, kwargs = request.spec, request.full_kwargs
    modes = {row.get("render_mode") for row in (kwargs.shared, *kwargs.own)} - {None}
    if request.needs_python or not modes <= set(cls.metadata["render_modes"]):
        return None
    return source_for(spec.id, cls, kwargs, request.num_envs, request.limit, spec)


def spec_by_value(spec: EnvSpec, creator: Any) -> EnvSpec:
    """A copy that a worker can use without the parent's registry or script."""
    spec = copy.copy(spec)
    if isinstance(spec.entry_point, str) and spec.entry_point.startswith("__main__:"):
        spec.entry_point = creator
    return spec
