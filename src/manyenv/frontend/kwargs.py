"""The arguments that say how each env is built: those for its constructor, and its wrappers."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any

from manyenv.core.errors import UnknownArgument, did_you_mean
from manyenv.core.recipe import PerEnv, RowKwargs, one_each

_BACKENDS = "Choose where envs run with backend='inline' (sync) or backend='processes' (async)."
# For the arguments of `gymnasium.make_vec`, SB3's `make_vec_env` and `envpool.make`.
_ADVICE = {
    "seed": "Give the seed to the pool's reset(seed=...).",
    "vectorization_mode": _BACKENDS,
    "asynchronous": _BACKENDS,
    "vec_env_cls": _BACKENDS,
    "vector_kwargs": "Give autoreset_mode, observation_mode and copy as arguments of their own.",
    "n_envs": "The number of envs is num_envs.",
    "num_threads": "The number of threads is num_workers.",
    "env_type": "Leave it out: a pool is a Gymnasium vector env, and to_dm_env() converts it.",
}


def read_env_kwargs(env_kwargs: Any, render_mode: str | None, num_envs: int) -> RowKwargs:
    given = {} if env_kwargs is None else env_kwargs
    shared: dict[str, Any] = {}
    own: list[Mapping[str, Any]] = []
    if isinstance(given, PerEnv):
        own = one_each(given, "env_kwargs", num_envs)
    elif isinstance(given, Mapping):
        shared = {key: value for key, value in given.items() if not isinstance(value, PerEnv)}
        varied = {k: one_each(v, k, num_envs) for k, v in given.items() if k not in shared}
        own = [dict(zip(varied, row, strict=True)) for row in zip(*varied.values(), strict=True)]
    if not isinstance(given, PerEnv | Mapping) or not all(isinstance(row, Mapping) for row in own):
        raise TypeError(f"env_kwargs must be a dict, or a PerEnv of dicts; got {given!r:.80}")
    if render_mode is not None and shared.setdefault("render_mode", render_mode) != render_mode:
        raise ValueError(
            "render_mode is given twice, and differs: as an argument and in env_kwargs"
        )
    return RowKwargs(shared, own)


def require_accepted(factory: Callable[..., Any], names: Iterable[str], label: str) -> None:
    """Refuse an argument that `factory` is sure not to take."""
    try:
        target = factory.__init__ if isinstance(factory, type) else factory  # type: ignore[misc]
        parameters = inspect.signature(target).parameters
    except (TypeError, ValueError):
        return
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return
    known = [name for name in parameters if name != "self"]
    for name in sorted(set(names) - set(known)):
        error = UnknownArgument(
            f"{label} takes no argument {name!r}; it takes {known}.{did_you_mean(name, known)}"
        )
        error.name = name
        raise error


def read_wrappers(wrappers: Any) -> tuple[Callable[[Any], Any], ...]:
    if not isinstance(wrappers, list | tuple) or not all(map(callable, wrappers)):
        raise TypeError(f"wrappers must be a list of functions of an env, got {wrappers!r:.80}")
    return tuple(wrappers)


def refuse_unknown(names: Iterable[str], user: str, known: Collection[str]) -> None:
    """For a function of ours, such as "make()", that has been given an argument for the env."""
    for name in sorted(set(names).difference(known)):
        usual = f"{did_you_mean(name, known)} Arguments for the env go in env_kwargs."
        advice = f" {_ADVICE[name]}" if name in _ADVICE else usual
        raise TypeError(f"{user} takes no argument {name!r}.{advice}")
