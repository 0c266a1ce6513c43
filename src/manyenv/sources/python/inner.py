"""Where a wrapper keeps the env that it wraps."""

from typing import Any

import gymnasium

from manyenv.state.objects import package_of

_PETTINGZOO_WRAPPERS = {
    "BaseWrapper": "env",
    "BaseParallelWrapper": "env",
    "parallel_to_aec_wrapper": "env",
    "aec_to_parallel_wrapper": "aec_env",
    "turn_based_aec_to_parallel_wrapper": "aec_env",
}


class WrapsEnv:
    """A class of ours that is no `gymnasium.Wrapper`, but is one layer around another env."""

    env: Any


def inner_name(env: Any) -> str | None:
    """The name of that attribute, or None if `env` is no wrapper."""
    if isinstance(env, gymnasium.Wrapper | WrapsEnv):
        return "env"
    for base in type(env).__mro__:
        package = package_of(base)
        if package == "gym" and base.__name__ == "Wrapper":
            return "env"
        if package == "pettingzoo" and base.__name__ in _PETTINGZOO_WRAPPERS:
            return _PETTINGZOO_WRAPPERS[base.__name__]
    return None
