"""`manyenv check`."""

import faulthandler
import sys
from typing import Any

import click

from manyenv.cli import options
from manyenv.cli.targets import find_env
from manyenv.core.errors import CompileError, EnvError
from manyenv.frontend import check as checking
from manyenv.frontend.compiling import LEAST_GAIN

_STREAMS_ADVICE = (
    "Or use compile=True, which gives each env its own streams in place of the global generators "
    "that this one draws from. To check it that way, pass --compile."
)


@click.command(
    epilog=options.epilog(
        "manyenv check my_envs:Maze -k size=9", "manyenv check maze.py:Maze --steps 5000"
    )
)
@options.env
@options.env_kwargs
@click.option(
    "--steps", type=options.COUNT, default=200, help="How many to play from each of three seeds."
)
@click.option("--compile", "compiled", is_flag=True, help="Check it for use with compile=True.")
@options.seed
@options.traceback
def check(env: str, env_kwargs: dict[str, Any], steps: int, compiled: bool, seed: int) -> None:
    """Look for faults in ENV that would spoil data silently.

    Plays random actions, and fails at the first observation outside its space, reward that is not
    finite, or result that the same seed and actions do not repeat, alone or beside a second env. A
    compiled env must also agree with its Python form.

    A Python env is then compiled and compared with itself, to tell whether compile=True suits it.
    """
    # The env runs in this process, so a crash in its native code would otherwise say nothing.
    faulthandler.enable(sys.__stderr__ or sys.stderr)
    recipe = find_env(env).env
    try:
        checking.check(recipe, env_kwargs=env_kwargs, steps=steps, seed=seed, compile=compiled)
    except checking.UnrepeatableError as error:
        if compiled or not checking.gets_streams(recipe, env_kwargs):
            raise
        raise EnvError(f"{error.args[0]} {_STREAMS_ADVICE}", 0) from None
    last = seed + checking.SEEDS - 1
    click.echo(f"{env} passed: no fault in {steps:,} steps from each of seeds {seed} to {last}.")
    if compiled:
        return
    try:
        found = checking.check_compiled(recipe, env_kwargs, steps, seed, LEAST_GAIN).lines
    except CompileError as error:
        click.echo(f"Leave compile off: {error}")
    else:
        if found:
            click.echo("\n".join(["Use compile=True.", *found]))
