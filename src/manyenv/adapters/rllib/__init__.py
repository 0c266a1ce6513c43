"""`manyenv.register_rllib`."""

from collections.abc import Callable, Iterable
from typing import Any

from gymnasium.vector import VectorEnv

from manyenv.adapters.make_args import require_known
from manyenv.adapters.rllib.creator import EnvCreator, PoolRecipe
from manyenv.adapters.rllib.env import USER
from manyenv.core.extras import import_extra
from manyenv.frontend.choose_source import resolve
from manyenv.pool.pool import Pool


def register_rllib(
    name: str,
    env: Any,
    *,
    prepare: Callable[[Pool], Any] | None = None,
    flatten: bool | None = None,
    leave_out: Iterable[str] = (),
    allow_restarts: bool = False,
    **make_args: Any,
) -> None:
    """Have each of RLlib's env runners build a pool of `env` for `config.environment(name)`.

    The config needs `env_runners(gym_env_vectorize_mode="vector_entry_point")`. Its
    `num_envs_per_env_runner` is the pool's size, and its `env_config` goes over `env_kwargs`.

    Args:
        name: For RLlib's registry.
        env: As for `manyenv.make`, but not a vector env that is already built.
        prepare: Called with each new pool, as in `prepare=manyenv.normalize`. It may return a
            Gymnasium vector wrapper around the pool.
        flatten: Whether each observation becomes one vector. By default it does unless RLlib's
            own models take it as it is: a Box of floats with one axis, or a Box with three.
        leave_out: Leaves of the observation to drop, named as in `manyenv.spaces`.
        allow_restarts: Accept `on_error="restart"`, whose lost steps RLlib will learn from.
        make_args: As for `manyenv.make`. `autoreset_mode` and `copy` make no difference.
            In a Ray worker, `num_workers` defaults to the CPUs that Ray has given it.
    """
    registry = import_extra("ray.tune.registry", "rllib", USER)
    if not isinstance(name, str):
        raise TypeError(f"{USER} takes a name and then an env, got the name {name!r:.80}")
    require_known(make_args, USER, "config.env_runners(num_envs_per_env_runner=...)")
    if isinstance(env, VectorEnv):
        raise TypeError(
            f"{USER} builds a pool in each env runner, so it cannot take one that is built. "
            "Give it the arguments that you gave make()"
        )
    if prepare is not None and not callable(prepare):
        raise TypeError(f"prepare must be a function of a pool, got {prepare!r:.80}")
    dropped = (leave_out,) if isinstance(leave_out, str) else tuple(leave_out)
    recipe = PoolRecipe(resolve(env), make_args, prepare, flatten, dropped, allow_restarts)
    registry.register_env(name, EnvCreator(name, recipe))
