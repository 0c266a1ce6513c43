"""The `manyenv` command."""

import click

from manyenv.cli.bench import bench
from manyenv.cli.check import check
from manyenv.cli.group import BriefGroup
from manyenv.cli.listing import list_ids
from manyenv.cli.run import run


@click.group(
    cls=BriefGroup,
    commands=[run, bench, check, list_ids],
    context_settings={"help_option_names": ["-h", "--help"], "show_default": True},
    epilog="`manyenv COMMAND --help` gives a command's options, with examples.",
)
@click.version_option(package_name="manyenv")
def main() -> None:
    """Run many reinforcement-learning environments at once."""
