"""`manyenv list`."""

import click

from manyenv.core.extras import install_command, is_installed
from manyenv.frontend.families import FAMILIES


@click.command("list")
@click.argument("text", default="")
def list_ids(text: str) -> None:
    """Show the ids that have a fast path.

    With TEXT, as in `manyenv list cart`, only those that contain it. Any other Gymnasium id runs
    too, as Python envs on processes.
    """
    rows = [("ID", "PATH", "EXTRA")]
    for family in FAMILIES:
        if family.EXTRA is None:
            extra = "none needed"
        elif is_installed(*family.MODULES):
            extra = f"{family.EXTRA}: installed"
        else:
            extra = f"{family.EXTRA}: not installed ({install_command(family.EXTRA)})"
        for env_id in (i for i in family.ids() if text.lower() in i.lower()):
            why = family.obstacle(env_id)
            rows.append((env_id, "Python", why) if why else (env_id, family.NAME, extra))
    if len(rows) == 1:
        unlisted = [f.EXTRA for f in FAMILIES if f.EXTRA and not is_installed(*f.MODULES)]
        hint = "".join(f". For {extra} ids: {install_command(extra)}" for extra in unlisted)
        raise ValueError(f"no id with a fast path contains {text!r}{hint}")
    widths = [max(len(row[i]) for row in rows) + 2 for i in (0, 1)]
    for env_id, path, extra in rows:
        click.echo(f"{env_id:<{widths[0]}}{path:<{widths[1]}}{extra}")
