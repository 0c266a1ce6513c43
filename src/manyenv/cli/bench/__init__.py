"""`manyenv bench`."""

import dataclasses
from typing import Any

import click

from manyenv.cli import options
from manyenv.cli.bench.advice import advise
from manyenv.cli.bench.contender_process import ContenderProcess
from manyenv.cli.bench.contenders import choose_contenders
from manyenv.cli.bench.report import BenchReport
from manyenv.cli.bench.rounds import idle_cores, time_in_rounds
from manyenv.cli.bench.workload import Workload
from manyenv.frontend.plan import BACKENDS


@click.command(
    epilog=options.epilog(
        "manyenv bench my_envs:Maze --num-envs 64 -k size=9",
        "manyenv bench Acrobot-v1 --backend processes --num-workers 2 --num-workers 4",
        "manyenv bench maze.py:Maze --json > speeds.json",
    )
)
@options.env
@options.num_envs
@options.env_kwargs
@options.max_episode_steps
@click.option(
    "--backend",
    "backends",
    type=click.Choice([backend for backend in BACKENDS if backend != "auto"]),
    multiple=True,
    help="A backend to time beside the defaults. May be repeated.  [default: all but ray]",
)
@click.option(
    "--num-workers",
    "worker_counts",
    type=options.COUNT,
    multiple=True,
    help="A worker count to time. May be repeated.  [default: those that suit the env]",
)
@click.option(
    "--seconds", type=options.SECONDS, default=10, help="Time for all the rounds together."
)
@click.option(
    "--timeout",
    type=options.SECONDS,
    default=30,
    help="Give up on a contender that takes this long to build, or to finish a round.",
)
@click.option("--fast-math", is_flag=True, help="Let the compiled env's results round otherwise.")
@options.seed
@click.option("--json", "as_json", is_flag=True, help="Print JSON, and nothing else.")
@options.traceback
@click.pass_context
def bench(
    ctx: click.Context,
    env: str,
    num_envs: int,
    env_kwargs: dict[str, Any],
    max_episode_steps: int | None,
    backends: tuple[str, ...],
    worker_counts: tuple[int, ...],
    seconds: float,
    timeout: float,
    fast_math: bool,
    seed: int,
    as_json: bool,
) -> None:
    """Time ENV on each backend, and compiled, and recommend settings.

    Gymnasium's SyncVectorEnv and AsyncVectorEnv run beside them. Give the --num-envs that you
    will train with, as the best settings depend on it. What the env prints is discarded.
    """
    workload = Workload(env, num_envs, env_kwargs, max_episode_steps, seed)
    with ContenderProcess(workload, timeout) as process:
        profile = process.probe()
    workload = dataclasses.replace(workload, has_agents=profile.has_agents)
    contenders = choose_contenders(profile, num_envs, backends, worker_counts, fast_math)
    time_in_rounds(workload, contenders, seconds, timeout)
    if not any(contender.speeds for contender in contenders):
        raise next(contender.failure for contender in contenders if contender.failure)
    report = BenchReport(workload, profile, contenders, advise(contenders), idle_cores())
    click.echo(report.as_json() if as_json else report.as_text(ctx.meta[options.WANTS_TRACEBACK]))
