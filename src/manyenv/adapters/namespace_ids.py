"""The ids in our own namespace, such as `manyenv/CartPole-v1`. Each import registers them."""

import dataclasses
from collections.abc import Callable

import gymnasium
from gymnasium.envs.registration import EnvSpec
from gymnasium.vector import VectorEnv

from manyenv.frontend.families import atari, classic, mujoco
from manyenv.frontend.ids import NAMESPACE

# By the part after the slash.
_SPECS: dict[str, EnvSpec] = {}


def register_all() -> None:
    """Register each id that has a fast path again in our namespace. Nothing is imported."""
    known = [gymnasium.registry.get(name) for name in (*classic.ids(), *mujoco.ids())]
    plain = [spec for spec in known if spec and not (spec.namespace or spec.additional_wrappers)]
    for original in (*plain, *atari.preprocessed_specs()):
        name = original.id.rpartition("/")[2]
        _SPECS[name] = spec = dataclasses.replace(
            original,
            id=f"{NAMESPACE}/{name}",
            kwargs=dict(original.kwargs),
            vector_entry_point=f"{__name__}:{name}",
        )
        # Not `gymnasium.register`, which searches the whole registry twice for each id.
        gymnasium.registry.setdefault(spec.id, spec)


def __getattr__(name: str) -> Callable[..., VectorEnv]:
    """The entry point of each of these ids. A spec can be written as JSON only if it names one."""
    if name not in _SPECS:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from manyenv.adapters.registration import pool_maker

    return pool_maker(_SPECS[name], {})
