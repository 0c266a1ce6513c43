"""How every command ends when something goes wrong."""

import contextlib
import sys
import warnings
from collections.abc import Iterator
from typing import Any

import click
from click.exceptions import Exit
from tqdm import tqdm

from manyenv.cli.failures import explain
from manyenv.cli.options import WANTS_TRACEBACK

# Before click 8.2, a command without arguments shows its help and raises `Exit`.
_NoArgsIsHelp = getattr(click.exceptions, "NoArgsIsHelpError", Exit)
_INTERRUPTED = 130  # What a shell reports for a program that Ctrl-C ended.


class BriefGroup(click.Group):
    """Shows errors and warnings without our frames, and usage errors without the usage."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        with _brief_errors(ctx):
            return super().parse_args(ctx, args)

    def invoke(self, ctx: click.Context) -> Any:
        with _brief_errors(ctx), _brief_warnings():
            return super().invoke(ctx)


@contextlib.contextmanager
def _brief_errors(ctx: click.Context) -> Iterator[None]:
    try:
        yield
    except (Exit, _NoArgsIsHelp, BrokenPipeError):
        raise  # Click ends these quietly.
    except click.UsageError as error:
        raise click.UsageError(" ".join(error.format_message().split())) from None
    except KeyboardInterrupt:
        click.echo("\nInterrupted.", err=True)
        raise Exit(_INTERRUPTED) from None
    except (Exception, SystemExit) as error:
        failure = explain(error)
        raise click.ClickException(failure.text(ctx.meta.get(WANTS_TRACEBACK, False))) from None


@contextlib.contextmanager
def _brief_warnings() -> Iterator[None]:
    def show(message: Warning | str, *place: Any, **more: Any) -> None:
        tqdm.write(f"Warning: {message}", sys.stderr)

    with warnings.catch_warnings():
        warnings.showwarning = show
        yield
