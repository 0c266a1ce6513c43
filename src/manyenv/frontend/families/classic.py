"""Classic control and toy text, as compiled envs."""

import dataclasses
import inspect
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np

from manyenv import envs
from manyenv.core.machine import require_memory
from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import Source
from manyenv.frontend.ids import NAMESPACE, compiled_source, creator_of
from manyenv.frontend.kwargs import require_accepted
from manyenv.frontend.request import Request
from manyenv.sources.compiled.env import CompiledEnv
from manyenv.sources.compiled.fields import fields_of

NAME = "compiled"
EXTRA: str | None = None
MODULES: tuple[str, ...] = ()

_CONTROL, _TEXT = "gymnasium.envs.classic_control.", "gymnasium.envs.toy_text."
_VERSIONS: dict[str, type[CompiledEnv]] = {
    _CONTROL + "acrobot:AcrobotEnv": envs.Acrobot,
    _CONTROL + "cartpole:CartPoleEnv": envs.CartPole,
    _CONTROL + "continuous_mountain_car:Continuous_MountainCarEnv": envs.MountainCarContinuous,
    _CONTROL + "mountain_car:MountainCarEnv": envs.MountainCar,
    _CONTROL + "pendulum:PendulumEnv": envs.Pendulum,
    _TEXT + "blackjack:BlackjackEnv": envs.Blackjack,
    _TEXT + "cliffwalking:CliffWalkingEnv": envs.CliffWalking,
    _TEXT + "frozen_lake:FrozenLakeEnv": envs.FrozenLake,
    _TEXT + "taxi:TaxiEnv": envs.Taxi,
}
_MAP_BYTES = 1000  # About what one row's own map takes until the pool is built.


def _is_flag(value: Any) -> bool:
    return isinstance(value, int | np.integer | np.bool_) and value in (0, 1)


def _is_number(value: Any) -> bool:
    # Not float32, which would make Gymnasium's arithmetic coarser than ours.
    is_whole = isinstance(value, int | np.integer) and abs(int(value)) < 2**53
    return is_whole or isinstance(value, float)


def _is_schedule(value: Any) -> bool:
    is_three = isinstance(value, tuple | list | np.ndarray) and np.shape(value) == (3,)
    return is_three and all(map(_is_number, value))


def _is_map(value: Any) -> bool:
    return value is None or (np.asarray(value, "c").ndim == 2 and np.size(value) > 0)


def _is_map_name(value: Any) -> bool:
    return value is None or isinstance(value, str)


# The values for which each argument means the same here as in Gymnasium. Any other value, or an
# argument that a later Gymnasium adds, is left to Gymnasium's env.
_SUPPORTED: dict[str, Callable[[Any], bool]] = {
    "render_mode": lambda mode: mode is None or isinstance(mode, str),
    "desc": _is_map,
    "map_name": _is_map_name,
    "reward_schedule": _is_schedule,
    **dict.fromkeys(("g", "goal_velocity", "success_rate"), _is_number),
    **dict.fromkeys(("rainy_probability", "fickle_probability"), _is_number),
    **dict.fromkeys(("sutton_barto_reward", "natural", "sab"), _is_flag),
    **dict.fromkeys(("is_slippery", "is_rainy", "fickle_passenger"), _is_flag),
}


def ids() -> list[str]:
    specs = [spec for spec in gymnasium.registry.values() if spec.namespace != NAMESPACE]
    return [spec.id for spec in specs if Request(spec).entry_point in _VERSIONS]


def prepare(env_id: str) -> str:
    """Gymnasium registers these itself."""
    return ""


def obstacle(env_id: str) -> str | None:
    return None


def covers(request: Request) -> bool:
    return request.entry_point in _VERSIONS


def choose(request: Request) -> Source | None:
    fast = _VERSIONS.get(request.entry_point)
    if fast is None or request.needs_python:
        return None
    original, kwargs = creator_of(request.spec), request.full_kwargs
    # Against the class that the id names, so that a fast version takes nothing more.
    require_accepted(original, kwargs.names(), request.spec.id)
    rows = [kwargs.of(row) for row in range(len(kwargs.own) or 1)]
    if _is_altered(original, fast, request.entry_point) or not all(map(_is_supported, rows)):
        return None
    if fast is envs.Taxi and _has_old_rain(original) and any(row.get("is_rainy") for row in rows):
        return None
    if fast is envs.FrozenLake and len({*map(_count_tiles, rows)}) > 1:
        return None  # A compiled env's arrays have one shape.
    if fast is envs.FrozenLake and any(map(_wants_random_map, rows)):
        request = _with_random_maps(request)
    return compiled_source(fast, request)


def _is_supported(arguments: Mapping[str, Any]) -> bool:
    try:
        return all(name in _SUPPORTED and _SUPPORTED[name](v) for name, v in arguments.items())
    except (TypeError, ValueError):
        return False


def _is_altered(original: Any, fast: type[CompiledEnv], entry_point: str) -> bool:
    """Whether a program has replaced Gymnasium's class, or set a constant on it (as on Acrobot)."""
    if entry_point != f"{original.__module__}:{getattr(original, '__qualname__', '')}":
        return True
    shared = [name for name in fields_of(fast) if hasattr(original, name)]
    return getattr(original, "book_or_nips", "book") != "book" or not all(
        np.array_equal(getattr(original, name), getattr(fast, name, ())) for name in shared
    )


def _has_old_rain(taxi: Any) -> bool:
    """Gymnasium 1.3 changed where a taxi skids to, and added this argument."""
    return "rainy_probability" not in inspect.signature(taxi).parameters


def _count_tiles(arguments: Mapping[str, Any]) -> int:
    if (desc := arguments.get("desc")) is not None:
        return np.asarray(desc, "c").size
    return 4 * 4 if arguments.get("map_name", "4x4") == "4x4" else 8 * 8


def _wants_random_map(arguments: Mapping[str, Any]) -> bool:
    return arguments.get("desc") is None and arguments.get("map_name", "") is None


def _with_random_maps(request: Request) -> Request:
    """Draw a map for each row, as Gymnasium would. Rows with equal arguments would share one."""
    from gymnasium.envs.toy_text.frozen_lake import generate_random_map

    require_memory(request.num_envs, _MAP_BYTES)
    own = [request.full_kwargs.of(row) for row in range(request.num_envs)]
    for arguments in filter(_wants_random_map, own):
        arguments["desc"] = generate_random_map()
    return dataclasses.replace(request, kwargs=RowKwargs({}, own))
