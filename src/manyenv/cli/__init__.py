"""The `manyenv` command."""

from typing import Any

import click
import gymnasium

from manyenv.cli.listing import list_ids
from manyenv.cli.run import run
from manyenv.core.errors import EnvError

_USER_ERRORS = (ValueError, TypeError, MemoryError, ImportError, EnvError, gymnasium.error.Error)


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except _USER_ERRORS as error:
            # Each names its cause, and one from inside an env carries that env's traceback.
            raise click.ClickException(str(error)) from error


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="manyenv")
def main() -> None:
    """Run many reinforcement-learning environments at once."""


main.add_command(run)
main.add_command(list_ids)
