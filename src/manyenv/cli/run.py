"""`manyenv run`."""

import collections
import contextlib
import functools
import time
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import click
from tqdm import tqdm

from manyenv.cli import options
from manyenv.cli.failures import Failure, explain, users_code
from manyenv.cli.options import COUNT
from manyenv.cli.targets import find_env, find_function
from manyenv.core.batching import InfoKeyClash
from manyenv.core.errors import EnvError, UnknownArgument, cause_of
from manyenv.frontend.either_kind import either_kind
from manyenv.frontend.make import make
from manyenv.frontend.plan import BACKENDS
from manyenv.multi.pool import MultiPool
from manyenv.pool.legal_actions import LegalActions
from manyenv.pool.pool import Pool, engine_of
from manyenv.pool.video.recorder import record_video
from manyenv.rollouts.evaluate import evaluate
from manyenv.rollouts.evaluation import show

# From the observations, and their info if it is at hand, to the actions.
Policy = Callable[..., Any]

_USER = "manyenv run"


@click.command(
    epilog=options.epilog(
        "manyenv run CartPole-v1 --num-envs 4096",
        "manyenv run my_envs:Maze --num-envs 4096 --compile",
        "manyenv run pettingzoo:classic/connect_four_v3 --num-envs 1024 --compile",
        "manyenv run my_envs:Maze -k size=9 --policy my_agent:act --episodes 100",
    )
)
@options.env
@options.num_envs
@options.env_kwargs
@options.max_episode_steps
@click.option("--steps", type=COUNT, help="How many times to step each env.  [default: 1000]")
@click.option("--episodes", type=COUNT, help="Instead, play exactly this many, each to its end.")
@click.option(
    "--policy",
    metavar="MODULE:FUNCTION",
    help="Maps a batch of observations to a batch of actions.  [default: random actions]",
)
@click.option("--backend", type=click.Choice(BACKENDS), default="auto", help="Where envs run.")
@click.option("--num-workers", type=COUNT, help="Threads or processes.  [default: the cores]")
@click.option("--compile", "compiled", is_flag=True, help="Compile a Python env to machine code.")
@click.option("--fast-math", is_flag=True, help="With --compile, allow results to round otherwise.")
@options.seed
@click.option("--video", type=click.Path(file_okay=False), help="A folder for videos of env 0.")
@options.traceback
def run(
    env: str,
    num_envs: int,
    env_kwargs: dict[str, Any],
    max_episode_steps: int | None,
    steps: int | None,
    episodes: int | None,
    policy: str | None,
    backend: str,
    num_workers: int | None,
    compiled: bool,
    fast_math: bool,
    seed: int,
    video: str | None,
) -> None:
    """Step ENV, and report its speed and returns."""
    if steps and episodes:
        raise click.UsageError("give either --steps or --episodes, not both")
    function = find_function(policy) if policy else None
    # An env's own statistics give way to the ones asked for here, and the user reads neither.
    warnings.filterwarnings("ignore", category=InfoKeyClash)
    build = functools.partial(
        make,
        num_envs=num_envs,
        backend=backend,
        num_workers=num_workers,
        env_kwargs=env_kwargs,
        max_episode_steps=max_episode_steps,
        render_mode="rgb_array" if video else None,
        episode_stats=not episodes,
        compile=compiled,
        fast_math=fast_math,
    )
    with _explaining_video(video), either_kind(build, find_env(env).env) as envs:
        recorder = record_video(envs, video) if video else None
        act = _actor(envs, function, seed)
        if episodes:
            found = _score(envs, act, episodes, seed, not (function or _has_agents(envs)))
        else:
            found = _play(envs, act, steps or 1000, seed)
        if recorder:
            recorder.stop()
            found["videos"] = f"{len(recorder.paths)} in {video}"
        shown = MultiPool(envs) if _has_agents(envs) else envs
        for name, value in {"pool": repr(shown), "backend": envs.backend, **found}.items():
            click.echo(f"{name + ':':<13}{value}")


@contextlib.contextmanager
def _explaining_video(video: str | None) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if video and _cannot_render(error):
            failure = explain(error)
            need = '--video needs an env that takes render_mode="rgb_array" and has render()'
            raise Failure(f"{need}: {failure.cause}", failure.frames, failure.full) from None
        raise


def _cannot_render(error: Exception) -> bool:
    if isinstance(error, EnvError):
        cause = cause_of(error)
        return (cause.during, cause.raised) == ("call('render')", NotImplementedError.__name__)
    return isinstance(error, UnknownArgument) and error.name == "render_mode"


def _has_agents(envs: Pool) -> bool:
    return engine_of(envs, _USER).description.agents is not None


def _actor(envs: Pool, function: Policy | None, seed: int) -> Policy:
    if function is None:
        envs.action_space.seed(seed)
        legal = LegalActions.of_engine(engine_of(envs, _USER), seed)
        return lambda observations, info=None: legal(envs.action_space.sample(), observations, info)

    def act(observations: Any, info: Any = None) -> Any:
        with users_code("the policy"):
            return function(observations)

    return act


def _score(envs: Pool, act: Policy, episodes: int, seed: int, with_info: bool) -> dict[str, str]:
    began = time.perf_counter()
    results: Any = evaluate(envs, act, episodes, seed, with_info=with_info)
    results = results if isinstance(results, dict) else {None: results}
    count, means = int(next(iter(results.values())).lengths.sum()), {}
    for agent, result in results.items():
        low, high = (show(end, ".2f") for end in result.confidence_interval)
        interval = f" (95% interval {low} to {high})" if episodes > 1 else ""
        means[agent] = show(result.mean, ".2f") + interval
    return {
        "steps": f"{count:,}",
        "steps/s": f"{count / (time.perf_counter() - began):,.0f} with choosing the actions",
        "episodes": f"{episodes:,}",
        "mean return": _by_agent(means),
    }


def _play(envs: Pool, act: Policy, steps: int, seed: int) -> dict[str, str]:
    observations, info = envs.reset(seed=seed)
    episodes, stepping, has_agents = 0, 0.0, _has_agents(envs)
    # By agent, or under None: the sum of the returns, and their number.
    totals: dict[Any, tuple[Any, int]] = collections.defaultdict(lambda: (0.0, 0))
    began = time.perf_counter()
    for _ in _with_progress(steps, envs.num_envs):
        actions = act(observations, info)
        started = time.perf_counter()
        observations, _, _, _, info = envs.step(actions)
        stepping += time.perf_counter() - started
        if "episode" in info:
            ends = info["_episode"] if has_agents else {None: info["_episode"]}
            for agent, ended in ends.items():
                returns = (info["episode"][agent] if has_agents else info["episode"])["r"]
                total, n = totals[agent]
                totals[agent] = total + returns.sum(axis=0), n + ended.sum()
            episodes += int(info["episode_over" if has_agents else "_episode"].sum())
    means = {agent: show(total / n, ".2f") for agent, (total, n) in totals.items() if n}
    count, elapsed = steps * envs.num_envs, time.perf_counter() - began
    return {
        "steps": f"{count:,}",
        "steps/s": f"{count / stepping:,.0f} ({count / elapsed:,.0f} with choosing the actions)",
        "episodes": f"{episodes:,}",
        "mean return": _by_agent(means) or "none: no episode ended",
    }


def _by_agent(means: dict[Any, str]) -> str:
    return ", ".join(mean if agent is None else f"{agent} {mean}" for agent, mean in means.items())


def _with_progress(steps: int, num_envs: int) -> Iterator[int]:
    # No bar for the first step, where most mistakes show, so that a log has the error alone.
    yield 0
    yield from tqdm(
        range(1, steps), total=steps, initial=1, unit=" steps", unit_scale=num_envs, leave=False
    )
