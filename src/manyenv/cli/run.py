"""`manyenv run`."""

import time
import traceback
from collections.abc import Callable
from typing import Any

import click
from tqdm import tqdm

from manyenv.cli.targets import find_env, find_function, read_assignments
from manyenv.frontend.make import make
from manyenv.frontend.plan import BACKENDS
from manyenv.frontend.video import record_video
from manyenv.pool.pool import Pool
from manyenv.rollouts.evaluate import evaluate

Policy = Callable[[Any], Any]
_COUNT = click.IntRange(min=1)


@click.command(context_settings={"show_default": True})
@click.argument("env")
@click.option("--num-envs", "-n", type=_COUNT, default=16, help="How many envs.")
@click.option("--steps", type=_COUNT, help="How many times to step each env.  [default: 1000]")
@click.option("--episodes", type=_COUNT, help="Instead, play exactly this many, each to its end.")
@click.option("--max-episode-steps", type=_COUNT, help="A time limit for each episode.")
@click.option(
    "--policy",
    metavar="MODULE:FUNCTION",
    help="Maps a batch of observations to a batch of actions.  [default: random actions]",
)
@click.option("--backend", type=click.Choice(BACKENDS), default="auto", help="Where envs run.")
@click.option("--num-workers", type=_COUNT, help="Threads or processes.  [default: the cores]")
@click.option("--seed", type=click.IntRange(min=0), default=0, help="For envs and random actions.")
@click.option("--env-kwarg", "-k", multiple=True, metavar="NAME=VALUE", help="For the env.")
@click.option("--video", type=click.Path(file_okay=False), help="A folder for videos of env 0.")
def run(
    env: str,
    num_envs: int,
    steps: int | None,
    episodes: int | None,
    max_episode_steps: int | None,
    policy: str | None,
    backend: str,
    num_workers: int | None,
    seed: int,
    env_kwarg: tuple[str, ...],
    video: str | None,
) -> None:
    """Step ENV, and report its speed and returns.

    ENV is a Gymnasium id, or MODULE:NAME for an env class or factory.
    """
    if steps and episodes:
        raise click.UsageError("give either --steps or --episodes, not both")
    function = find_function(policy) if policy else None
    with make(
        find_env(env),
        num_envs,
        backend=backend,
        num_workers=num_workers,
        env_kwargs=read_assignments(env_kwarg),
        max_episode_steps=max_episode_steps,
        render_mode="rgb_array" if video else None,
        episode_stats=not episodes,
    ) as envs:
        recorder = record_video(envs, video) if video else None
        act = _actor(envs, function, seed)
        found = (
            _score(envs, act, episodes, seed) if episodes else _play(envs, act, steps or 1000, seed)
        )
        if recorder:
            recorder.stop()
            found["videos"] = f"{len(recorder.paths)} in {video}"
        for name, value in {"pool": repr(envs), "backend": envs.backend, **found}.items():
            click.echo(f"{name + ':':<13}{value}")


def _actor(envs: Pool, function: Policy | None, seed: int) -> Policy:
    if function is None:
        envs.action_space.seed(seed)
        return lambda observations: envs.action_space.sample()

    def act(observations: Any) -> Any:
        try:
            return function(observations)
        except Exception:
            raise click.ClickException(f"the policy failed\n{traceback.format_exc()}") from None

    return act


def _score(envs: Pool, act: Policy, episodes: int, seed: int) -> dict[str, str]:
    began = time.perf_counter()
    result = evaluate(envs, act, episodes, seed)
    count, (low, high) = int(result.lengths.sum()), result.confidence_interval
    return {
        "steps": f"{count:,}",
        "steps/s": f"{count / (time.perf_counter() - began):,.0f} with choosing the actions",
        "episodes": f"{episodes:,}",
        "mean return": f"{result.mean:.2f} (95% interval {low:.2f} to {high:.2f})",
    }


def _play(envs: Pool, act: Policy, steps: int, seed: int) -> dict[str, str]:
    observations, _ = envs.reset(seed=seed)
    episodes, total_return, stepping = 0, 0.0, 0.0
    began = time.perf_counter()
    for _ in tqdm(range(steps), unit=" steps", unit_scale=envs.num_envs, leave=False):
        actions = act(observations)
        started = time.perf_counter()
        observations, _, _, _, info = envs.step(actions)
        stepping += time.perf_counter() - started
        if "episode" in info:
            episodes += int(info["_episode"].sum())
            total_return += float(info["episode"]["r"].sum())
    count, elapsed = steps * envs.num_envs, time.perf_counter() - began
    return {
        "steps": f"{count:,}",
        "steps/s": f"{count / stepping:,.0f} ({count / elapsed:,.0f} with choosing the actions)",
        "episodes": f"{episodes:,}",
        "mean return": f"{total_return / episodes:.2f}" if episodes else "none: no episode ended",
    }
