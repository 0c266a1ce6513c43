import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from click.testing import CliRunner

from manyenv.cli import main

# Before click 8.2, stderr is mixed into stdout by default.
APART = {"mix_stderr": False} if hasattr(CliRunner(), "mix_stderr") else {}


@pytest.fixture(scope="session")
def project(tmp_path_factory):
    """A user's folder, with their envs in `mine.py`."""
    folder = tmp_path_factory.mktemp("project")
    shutil.copy(Path(__file__).with_name("mine.py"), folder)
    (folder / "unfinished.py").write_text("\ndef build(:\n")
    (folder / "needy.py").write_text("import absent_library\n")
    (folder / "quitter.py").write_text("raise SystemExit(0)\n")
    (folder / "time.py").write_text("")
    return folder


@pytest.fixture
def command(project, monkeypatch):
    """Run a command line in this process, from the user's folder."""
    monkeypatch.chdir(project)
    monkeypatch.setattr(sys, "path", list(sys.path))
    return lambda line: CliRunner(**APART).invoke(main, line.split(), catch_exceptions=False)


@pytest.fixture
def start(project):
    """Start a command line as a process of its own."""
    processes = []

    def start(line):
        arguments = [sys.executable, "-P", "-m", "manyenv", *line.split()]
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        processes.append(subprocess.Popen(arguments, cwd=project, text=True, **pipes))
        return processes[-1]

    yield start
    for process in processes:
        with process:
            process.kill()
