"""An env as a list of layers, outermost wrapper first, and the state of each.

A layer is never replaced: its state is put into the object that the pool built. So its own
pickling hooks play no part, and whatever refers to it still does.
"""

import functools
import inspect
from typing import Any

import gymnasium

from manyenv.sources.python.inner import inner_name
from manyenv.sources.python.legacy import FiveValues, LegacyEnv
from manyenv.state.code import sampled_attributes
from manyenv.state.natives import is_window
from manyenv.state.objects import attributes_of, native_base, package_of, replace_attributes
from manyenv.state.pickles import Unsavable

_STATELESS = (FiveValues, gymnasium.wrappers.PassiveEnvChecker)
# How the env was made and is rendered. A restore leaves these as they are.
_NOT_STATE = frozenset(
    {"spec", "_cached_spec", "_saved_kwargs", "_ezpickle_args", "_ezpickle_kwargs"}
    | {"render_mode", "metadata", "_metadata"}
)
# These envs draw each frame afresh, so nothing that they keep of pygame's is state.
_DRAWN_AFRESH = ("gymnasium.envs.", "mpe2.", "pettingzoo.classic.")


def layers_of(env: Any) -> list[Any]:
    layers = []
    while True:
        if type(env) not in _STATELESS:
            layers.append(env)
        name = inner_name(env)
        if name is None:
            return layers
        env = getattr(env, name)


def create_lazy_generators(layers: list[Any]) -> None:
    """Create the lazy generators now. Otherwise each restore would seed them afresh."""
    sampled = sampled_attributes(frozenset(map(type, layers)))
    for layer in layers:
        if isinstance(layer, gymnasium.Env) and not isinstance(layer, gymnasium.Wrapper):
            _ = layer.np_random
        spaces = [getattr(layer, name, None) for name in sampled]
        for space in spaces:
            if isinstance(space, gymnasium.Space):
                _ = space.np_random
                parts = getattr(space, "spaces", ())
                spaces += parts.values() if isinstance(parts, dict) else parts


def skip_step_check(env: Any) -> None:
    """Gymnasium's checker fails at a step if it has seen no reset, as after a restore."""
    while isinstance(env, gymnasium.Wrapper):
        if type(env) is gymnasium.wrappers.PassiveEnvChecker:
            vars(env).update(checked_step=True, checked_data_reuse=True, _previous_data=None)
        env = env.env


def names_of(layers: list[Any]) -> list[str]:
    """Without their modules, since a script's classes may move into a package."""
    return [type(layer).__name__ for layer in layers]


def keeps_own_state(layer: Any) -> bool:
    """Whether it has `get_state()` and `set_state(state)`. MuJoCo's `set_state` takes two."""
    cls: Any = type(layer)
    return _has_state_methods(cls)


@functools.lru_cache(256)
def _has_state_methods(cls: Any) -> bool:
    try:
        inspect.signature(cls.get_state).bind(None)
        inspect.signature(cls.set_state).bind(None, None)
    except (AttributeError, TypeError):
        return False
    except ValueError:
        pass  # A native method, which has no signature.
    return True


def state_of(layer: Any) -> dict[str, Any]:
    """Its attributes, not copied, and under "kept" the names of those that are for display."""
    if base := native_base(type(layer)):
        raise Unsavable(f"it is built on the native class {base.__name__}")
    attributes = attributes_of(layer)
    fixed = _fixed_names(layer)
    shows = _holds_pygame if type(layer).__module__.startswith(_DRAWN_AFRESH) else is_window
    kept = [name for name, value in attributes.items() if name not in fixed and shows(value)]
    left_out = fixed.union(kept)
    return {"attributes": {k: v for k, v in attributes.items() if k not in left_out}, "kept": kept}


def put_state(layer: Any, state: dict[str, Any]) -> None:
    live = attributes_of(layer)
    kept = {name: live[name] for name in _fixed_names(layer).union(state["kept"]) & live.keys()}
    replace_attributes(layer, state["attributes"] | kept)


def _fixed_names(layer: Any) -> frozenset[str]:
    if type(layer) is LegacyEnv:
        # Its only state is the generator that wrappers around it draw from.
        return frozenset(vars(layer)) - {"_np_random", "_np_random_seed"}
    if name := inner_name(layer):
        return _NOT_STATE | {name}
    # An env that is not Gymnasium's may mean anything by these names.
    is_standard = any(package_of(base) in ("gym", "gymnasium") for base in type(layer).__mro__)
    return _NOT_STATE if is_standard else frozenset({"render_mode"})


def _holds_pygame(value: Any) -> bool:
    if type(value) is list and value:
        value = value[0]
    return package_of(type(value)) == "pygame"
