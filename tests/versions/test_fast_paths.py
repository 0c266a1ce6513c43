"""A fast path that needs a newer release gives way to Python, and says so."""

import mujoco
from click.testing import CliRunner

from manyenv.cli.listing import list_ids


def test_mujoco_says_why_it_runs_in_python(make):
    is_old = mujoco.mj_version() < 4_002_000
    reason = f"the fast path needs mujoco 4.2 or newer, and {mujoco.__version__} is installed"
    envs = make("Hopper-v5", 2, backend="inline")
    assert ("Python" in repr(envs)) == (reason in envs.explain()) == is_old
    assert (reason in CliRunner().invoke(list_ids, ["hopper"]).output) == is_old
