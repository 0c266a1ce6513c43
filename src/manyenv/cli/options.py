"""The arguments and options that several commands share."""

import ast
import math
from typing import Any

import click

WANTS_TRACEBACK = "manyenv.traceback"  # A key of the context's `meta`.
ENV_HELP = (
    "ENV is a Gymnasium id, or MODULE:NAME or FILE.py:NAME for an env class, a factory, or an id "
    "that the module registers. The class or factory may be of PettingZoo envs, whose ids are "
    "written as pettingzoo:ID."
)
_WORDS = {"true": True, "false": False, "none": None, "inf": math.inf, "-inf": -math.inf}


class _Integer(click.IntRange):
    name = "integer"


class _Seconds(click.ParamType):
    name = "seconds"

    def convert(self, value: Any, param: Any, ctx: Any) -> float:
        seconds = click.FLOAT.convert(value, param, ctx)
        if not 0 < seconds < math.inf:
            self.fail(f"{value} is not a finite number above 0.", param, ctx)
        return seconds


COUNT, SECONDS = _Integer(min=1), _Seconds()


def _read_assignments(ctx: Any, param: Any, assignments: tuple[str, ...]) -> dict[str, Any]:
    values = {}
    for assignment in assignments:
        name, equals, text = assignment.partition("=")
        if not (name and equals):
            raise click.BadParameter(f"expected NAME=VALUE, got {assignment!r}")
        values[name] = _read_value(text)
    return values


def _read_value(text: str) -> Any:
    """A Python literal if it reads as one, and else a string."""
    try:
        return ast.literal_eval(text)
    except (ValueError, SyntaxError, TypeError):
        if text.startswith(("[", "(", "{")):
            # Most likely the shell took the quotes inside it, and the env must not get a string.
            raise click.BadParameter(
                f"{text} is not a Python literal. Quote it for the shell, as in -k \"name=['a']\""
            ) from None
        return _WORDS.get(text.lower(), text)


def _note_traceback(ctx: click.Context, param: Any, wanted: bool) -> None:
    ctx.meta[WANTS_TRACEBACK] = wanted


env = click.argument("env")
num_envs = click.option("--num-envs", "-n", type=COUNT, default=16, help="How many envs.")
env_kwargs = click.option(
    "--env-kwarg",
    "-k",
    "env_kwargs",
    multiple=True,
    metavar="NAME=VALUE",
    callback=_read_assignments,
    help="An argument for the env: a Python literal, or else a string. May be repeated.",
)
max_episode_steps = click.option(
    "--max-episode-steps", type=COUNT, help="A time limit.  [default: the env's own]"
)
seed = click.option(
    "--seed", type=_Integer(min=0), default=0, help="For the envs and the random actions."
)
traceback = click.option(
    "--traceback",
    is_flag=True,
    expose_value=False,
    callback=_note_traceback,
    help="On an error, show every frame.",
)


def epilog(*examples: str) -> str:
    """What ENV is, and command lines, which Click is told not to wrap."""
    return "\n".join([ENV_HELP, "", "\b", "Examples:", *(f"  {line}" for line in examples)])
