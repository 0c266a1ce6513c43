"""`manyenv.check`: finds the faults in an env that would otherwise spoil data silently."""

import contextlib
import copy
import functools
import math
import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import gymnasium
import numpy as np

from manyenv.core.argument_checks import positive
from manyenv.core.differences import difference
from manyenv.core.errors import CompileError, EnvError
from manyenv.core.layout import Layout
from manyenv.core.shard import Placement, own_cursor
from manyenv.frontend.choose_source import choose_source, resolve
from manyenv.frontend.compiling import can_compile
from manyenv.frontend.either_kind import either_kind
from manyenv.frontend.kwargs import read_env_kwargs
from manyenv.frontend.make import make
from manyenv.frontend.random_play import NamedResults, play, play_checked
from manyenv.frontend.request import FactoryFor, Request
from manyenv.pool.pool import Pool
from manyenv.sources.compiled.env import CompiledEnv
from manyenv.sources.compiled.source import CompiledSource
from manyenv.sources.native.source import NativeSource
from manyenv.sources.native.trial import TrialSettings
from manyenv.sources.python.legacy import FiveValues

SEEDS = 3
# Two envs that began together would agree on a clock that they share.
_HEAD_START = 2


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
    run = functools.partial(
        _check, env_kwargs=env_kwargs, steps=steps, seed=seed, alone=is_one_object
    )
    try:
        either_kind(run, resolve(env))
    except UnrepeatableError:
        if not (compile and gets_streams(env, env_kwargs)):
            raise
        either_kind(functools.partial(run, compile=True), resolve(env))
    if compile:
        check_compiled(env, env_kwargs, steps, seed)


class UnrepeatableError(EnvError):
    """A seed does not decide the episodes, as with draws from the global generators."""


class CompiledReport(NamedTuple):
    lines: list[str]  # What `explain` says.
    has_streams: bool  # It draws from the global generators, and gets its own in their place.


def gets_streams(env: Any, env_kwargs: Mapping[str, Any] | None) -> bool:
    """Whether it compiles, with streams of its own in place of the global generators."""
    try:
        return check_compiled(env, env_kwargs, 1, 0).has_streams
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
                _check_python_form(compiled, python, source, each, steps)
    single_envs = source.traits.has_wrappers and not isinstance(recipe, FactoryFor)
    watchers = [FiveValues, _WarnsOfConversions] if single_envs and not compile else []
    with pool(wrappers=watchers) as first, pool() as second:
        for each in seeds:
            record = list(play_checked(first, each, steps))
            _check_replay(record, play(second, each, steps), "a second env")
            _check_replay(record, play(first, each, steps), "the same env")
        if not alone:
            other = play(second, seed + SEEDS, steps + _HEAD_START)
            _check_independence(record, play(first, seeds[-1], steps), other)


def check_compiled(
    env: Any, env_kwargs: Mapping[str, Any] | None, steps: int, seed: int, least_gain: float = 0.0
) -> CompiledReport:
    """Compare it with Python at length. The report is empty unless it is a Python env."""
    trial = TrialSettings(tuple(range(seed, seed + SEEDS)), steps, math.inf)
    return either_kind(
        lambda recipe: _compared(recipe, env_kwargs, trial, least_gain), resolve(env)
    )


def _compared(
    recipe: Any, env_kwargs: Mapping[str, Any] | None, trial: TrialSettings, least_gain: float
) -> CompiledReport:
    source = choose_source(Request(recipe, 1, read_env_kwargs(env_kwargs, None, 1)))
    if not can_compile(source):
        return CompiledReport([], has_streams=False)
    shard = NativeSource(source, least_gain, trial).build(Placement(range(1), 1, 1, own_cursor()))
    with contextlib.closing(shard):
        # The first line speaks of a running pool.
        return CompiledReport(shard.explain()[1:], shard.has_streams)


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


def _check_replay(record: list[NamedResults], replay: Iterator[NamedResults], who: str) -> None:
    for (when, expected), (_, got) in zip(record, replay, strict=True):
        if found := difference(expected, got, ("at first", "in the replay")):
            advice = "Draw only from self.np_random, seed it in reset(), and set all state there."
            if not difference(expected | {"info": None}, got | {"info": None}, ("", "")):
                advice = "Only its info differs there, which is harmless if that holds a clock."
            raise UnrepeatableError(
                f"the env is not deterministic: given the same seed and actions, {who} differs "
                f"{when}, where {found}. {advice}",
                0,
            )


def _check_independence(
    record: list[NamedResults], replay: Iterator[NamedResults], other: Iterator[NamedResults]
) -> None:
    """`other` begins first, and moves between each two of the replay's results."""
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


def _check_python_form(
    compiled: Pool, python: Pool, source: CompiledSource, seed: int, steps: int
) -> None:
    source.kernel()  # Compiling it finds the wide fields.
    state, wide = source.state_names(), source.schema.wide
    # A row's state outlives its episodes, so both must start from the same.
    for name in state:
        python.set_attr(name, compiled.get_attr(name))
    plays = zip(play(compiled, seed, steps), play(python, seed, steps), strict=True)
    for (when, ours), (_, theirs) in plays:
        for results, pool in (ours, compiled), (theirs, python):
            for name in state:
                values = pool.get_attr(name)
                # Compiled code may have kept only the low bits, and no array holds more.
                low_bits = [f"{value & 2**64 - 1:#x}" for value in values if name in wide]
                results[f"self.{name}"] = np.array(low_bits or values)
        if found := difference(ours, theirs, ("compiled", "in Python"), exact=False):
            raise EnvError(f"the compiled env and its Python form differ {when}: {found}", 0)
        # Rounding would otherwise grow, in a chaotic env, until it looked like a fault.
        for name in state:
            if name not in wide:
                python.set_attr(name, list(ours[f"self.{name}"]))
