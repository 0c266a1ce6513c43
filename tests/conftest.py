import contextlib
import os
import signal
import subprocess
import sys
import textwrap

import pytest
from hypothesis import settings

import manyenv

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")
# A shell starts background jobs with Ctrl-C ignored, and scripts that tests run would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
os.environ["SDL_VIDEODRIVER"] = "dummy"
if sys.platform == "win32":
    signal.SIGKILL = signal.SIGTERM  # There, `os.kill` ends a process at once with either.


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    base = tmp_path_factory.getbasetemp()
    # One for the whole run, where each of xdist's processes has a base of its own under it.
    shared = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    os.environ["MANYENV_CACHE_DIR"] = str(shared / "kernels")


@pytest.fixture
def make():
    """`manyenv.make`, for pools that close when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(manyenv.make(*args, **kwargs))


@pytest.fixture(params=["inline", "threads", "processes"])
def backend(request):
    return request.param


@pytest.fixture(params=["NextStep", "SameStep", "Disabled"])
def mode(request):
    return request.param


@pytest.fixture
def run_script(tmp_path):
    """Run a script in a fresh interpreter, from a folder of its own, and return what it printed."""

    def run(source, **variables):
        (tmp_path / "script.py").write_text(textwrap.dedent(source))
        variables = {**os.environ, "PYTHONDONTWRITEBYTECODE": "1", **variables}
        result = subprocess.run(
            [sys.executable, "script.py"],
            cwd=tmp_path,
            env=variables,
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    return run
