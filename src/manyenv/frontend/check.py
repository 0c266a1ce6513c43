"""`manyenv.check`: finds the faults in an env that would otherwise spoil data silently."""

import contextlib
import copy
import functools
import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any

import gymnasium
import numpy as np

from manyenv.core.action_masks import MASK_METHOD, find_mask, sample_legal
from manyenv.core.argument_checks import positive
from manyenv.core.differences import difference
from manyenv.core.errors import CompileError, EnvError
from manyenv.core.layout import Layout
from manyenv.core.shard import Placement, own_cursor
from manyenv.core.values import batch_values, on_host
from manyenv.frontend.check_agents import play_agents, require_inside
from manyenv.frontend.choose_source import choose_source, resolve
from manyenv.frontend.compiling import can_compile
from manyenv.frontend.either_kind import either_kind
from manyenv.frontend.kwargs import read_env_kwargs
from manyenv.frontend.make import make
from manyenv.frontend.request import FactoryFor, Request
from manyenv.pool.pool import Pool, engine_of
from manyenv.sources.compiled.env import CompiledEnv
from manyenv.sources.compiled.source import CompiledSource
from manyenv.sources.native.source import NativeSource
from manyenv.sources.native.trial import HAS_STREAMS, TrialSettings
from manyenv.sources.python.legacy import FiveValues

SEEDS = 3
# Two envs that began together would agree on a clock that they share.
_HEAD_START = 2
# When something happened, and the results then, each as a batch of one.
Moment = tuple[str, dict[str, Any]]


def check(
    env: Any,
    *,
    env_kwargs: Mapping[str, Any] | None = None,
    steps: int = 200,
    seed: int = 0,
    compile: bool = False,
) -> None:
    """Play an env with random actions, and raise `EnvError` at the first fault.

    Every observation must lie in its space, every reward must be finite, and the same seed and
    actions must give the same results: in a second env, and in the same env played again.
    Two envs that are played in turn must not disturb each other.
    A compiled env must also agree with its own Python form at every step, up to rounding.

    Args:
        env: An id, a class or a factory, as for `make` or `make_multi`; or a Gymnasium env that is
            already built.
        env_kwargs: For the env's constructor.
        steps: How many steps to play from each of three seeds.
        seed: The first of those seeds.
        compile: Also compile it as `make` would, and compare the result with Python over as many
            steps. Raises `CompileError` if it is refused or differs. An env that draws from the
            global generators is played compiled, where it has streams of its own.
    """
    steps = positive("steps", steps)
    if isinstance(env, list | tuple | gymnasium.vector.VectorEnv):
        raise TypeError(
            f"check() takes one env, or what builds one; got a {type(env).__name__} of them"
        )
    is_one_object = isinstance(env, gymnasium.Env) and not isinstance(env, CompiledEnv)
    if isinstance(env, gymnasium.Env):
        if env_kwargs:
            raise ValueError("env_kwargs cannot be given with an env that is already built")
        env = _recipe_for(env)
    play = functools.partial(
        _check, env_kwargs=env_kwargs, steps=steps, seed=seed, alone=is_one_object
    )
    try:
        either_kind(play, resolve(env))
    except UnrepeatableError:
        if not (compile and gets_streams(env, env_kwargs)):
            raise
        either_kind(functools.partial(play, compile=True), resolve(env))
    if compile:
        check_compiled(env, env_kwargs, steps, seed)


class UnrepeatableError(EnvError):
    """A seed does not decide the episodes, as with draws from the global generators."""


def gets_streams(env: Any, env_kwargs: Mapping[str, Any] | None) -> bool:
    """Whether it compiles, with streams of its own in place of the global generators."""
    try:
        return HAS_STREAMS in check_compiled(env, env_kwargs, 1, 0)
    except CompileError:
        return False


def _check(
    recipe: Any,
    env_kwargs: Mapping[str, Any] | None,
    steps: int,
    seed: int,
    alone: bool,
    compile: bool = False,
) -> None:
    source = choose_source(Request(recipe, 1, read_env_kwargs(env_kwargs, None, 1)))

    def pool(of: Any = recipe, kwargs: Any = env_kwargs, wrappers: Any = ()) -> Pool:
        return make(
            of,
            backend="inline",
            autoreset_mode="Disabled",
            env_kwargs=kwargs,
            wrappers=wrappers,
            compile=compile,
        )

    seeds = range(seed, seed + SEEDS)
    if isinstance(source, CompiledSource):
        with pool() as compiled, pool(lambda: source.make_env(0), None) as python:
            for each in seeds:
                _check_python_form(compiled, python, source.state_names(), each, steps)
    has_agents = isinstance(recipe, FactoryFor)
    play = play_agents if has_agents else _play
    single_envs = source.traits.has_wrappers and not has_agents
    watchers = [FiveValues, _WarnsOfConversions] if single_envs and not compile else []
    with pool(wrappers=watchers) as first, pool() as second:
        for each in seeds:
            record = list(
                play(first, each, steps)
                if has_agents
                else _conforming(first, _play(first, each, steps))
            )
            _check_replay(record, play(second, each, steps), "a second env")
            _check_replay(record, play(first, each, steps), "the same env")
        if not alone:
            other = play(second, seed + SEEDS, steps + _HEAD_START)
            _check_independence(record, play(first, seeds[-1], steps), other)


def check_compiled(
    env: Any, env_kwargs: Mapping[str, Any] | None, steps: int, seed: int, least_gain: float = 0.0
) -> list[str]:
    """What `explain` says after a long comparison. Nothing, unless it is a Python env."""
    trial = TrialSettings(tuple(range(seed, seed + SEEDS)), steps, math.inf)
    return either_kind(
        lambda recipe: _compared(recipe, env_kwargs, trial, least_gain), resolve(env)
    )


def _compared(
    recipe: Any, env_kwargs: Mapping[str, Any] | None, trial: TrialSettings, least_gain: float
) -> list[str]:
    source = choose_source(Request(recipe, 1, read_env_kwargs(env_kwargs, None, 1)))
    if not can_compile(source):
        return []
    shard = NativeSource(source, least_gain, trial).build(Placement(range(1), 1, 1, own_cursor()))
    with contextlib.closing(shard):
        return shard.explain()[1:]  # The first line speaks of a running pool.


class _WarnsOfConversions(gymnasium.ObservationWrapper):
    """A pool converts float64 to float32 and the like, but other libraries may not."""

    warned = False

    @functools.cached_property
    def _layout(self) -> Layout:
        return Layout(self.observation_space, "observation")

    def observation(self, observation: Any) -> Any:
        layout = self._layout
        for leaf, value in zip(layout.leaves, layout.split(observation), strict=True):
            given = getattr(value, "dtype", np.dtype(float) if type(value) is float else leaf.dtype)
            if leaf.fixed and given != leaf.dtype and not self.warned:
                self.warned = True
                warnings.warn(
                    f"{leaf.name} is {given}, but its space is {leaf.dtype}", stacklevel=1
                )
        return observation


def _check_replay(record: list[Moment], replay: Iterator[Moment], who: str) -> None:
    for (when, expected), (_, got) in zip(record, replay, strict=True):
        if found := difference(expected, got, ("at first", "in the replay")):
            advice = "Draw only from self.np_random, seed it in reset(), and set all state there."
            if found.startswith("info"):
                advice = "Only its info differs there, which is harmless if that holds a clock."
            raise UnrepeatableError(
                f"the env is not deterministic: given the same seed and actions, {who} differs "
                f"{when}, where {found}. {advice}",
                0,
            )


def _check_independence(
    record: list[Moment], replay: Iterator[Moment], other: Iterator[Moment]
) -> None:
    """`other` begins first, and moves between each two of the replay's moments."""
    for _ in range(_HEAD_START):
        next(other)
    for (when, expected), (_, got) in zip(record, replay, strict=True):
        if found := difference(expected, got, ("alone", "beside the other")):
            raise UnrepeatableError(
                f"two envs in one process disturb each other: played in turn with another, an env "
                f"differs {when}, where {found}. They share state, as on their class, in a module "
                "or in a library. Keep it on the env, or give each env a process of its own with "
                "backend='processes' and num_workers=num_envs.",
                0,
            )
        next(other, None)


def _recipe_for(env: gymnasium.Env) -> Any:
    if isinstance(env, CompiledEnv):

        class AsBuilt(type(env)):  # type: ignore[misc]
            def __init__(self) -> None:
                self.__dict__.update(copy.deepcopy(vars(env)))

        AsBuilt.__name__ = type(env).__name__
        return AsBuilt

    class Borrowed(gymnasium.Wrapper):
        def close(self) -> None:
            """The env is the caller's to close."""

    return lambda: Borrowed(env)


def _play(pool: Pool, seed: int, steps: int) -> Iterator[Moment]:
    space = copy.deepcopy(pool.single_action_space)
    space.seed(seed)
    observation, info = _on_host(pool.reset(seed=seed))
    yield f"after reset(seed={seed})", {"observation": observation, "info": info}
    has_method = "call" in engine_of(pool, "check()").capabilities and any(
        pool.call("has_wrapper_attr", MASK_METHOD)
    )
    for step in range(1, steps + 1):
        mask = find_mask(observation, info, lambda: pool.call(MASK_METHOD) if has_method else None)
        actions = batch_values(space, [sample_legal(space, mask)])
        names = ("observation", "reward", "terminated", "truncated", "info")
        results: dict[str, Any] = dict(zip(names, _on_host(pool.step(actions)), strict=True))
        # The seconds that Gymnasium's episode statistics report are no part of the env.
        if isinstance(episode := results["info"].get("episode"), dict):
            episode.pop("t", None)
        observation, info = results["observation"], results["info"]
        yield f"at step {step} from seed {seed}", results
        if results["terminated"][0] or results["truncated"][0]:
            observation, info = _on_host(pool.reset())
            when = f"at the reset after step {step} from seed {seed}"
            yield when, {"observation": observation, "info": info}


def _on_host(value: Any) -> Any:
    """Results with NumPy arrays in place of torch tensors."""
    if type(value) is dict:
        return {key: _on_host(part) for key, part in value.items()}
    if type(value) is tuple:
        return tuple(map(_on_host, value))
    return on_host(value)


def _conforming(pool: Pool, moments: Iterator[Moment]) -> Iterator[Moment]:
    layout = Layout(pool.single_observation_space, "observation")
    for when, results in moments:
        require_inside(layout, results["observation"], when)
        if not np.isfinite(results.get("reward", 0.0)).all():
            raise EnvError(f"the reward is {results['reward'][0]} {when}", 0)
        yield when, results


def _check_python_form(
    compiled: Pool, python: Pool, state: list[str], seed: int, steps: int
) -> None:
    # A row's state outlives its episodes, so both must start from the same.
    for name in state:
        python.set_attr(name, compiled.get_attr(name))
    plays = zip(_play(compiled, seed, steps), _play(python, seed, steps), strict=True)
    for (when, ours), (_, theirs) in plays:
        for results, pool in (ours, compiled), (theirs, python):
            results |= {f"self.{name}": np.array(pool.get_attr(name)) for name in state}
        if found := difference(ours, theirs, ("compiled", "in Python"), exact=False):
            raise EnvError(f"the compiled env and its Python form differ {when}: {found}", 0)
        # Rounding would otherwise grow, in a chaotic env, until it looked like a fault.
        for name in state:
            python.set_attr(name, list(ours[f"self.{name}"]))
