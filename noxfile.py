"""`nox` runs every check, each in a virtual environment of its own."""

import tempfile
import tomllib
from pathlib import Path

import nox

# With pip: other installers would fetch a CUDA build of torch.
nox.options.default_venv_backend = "venv"
nox.options.sessions = ["lint", "tests", "oldest_gymnasium", "package"]

ROOT = Path(__file__).parent
GROUPS = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]


@nox.session
def lint(session):
    """Ruff on all code, mypy on the source, and the import rules."""
    session.install("-e", ".", *GROUPS["lint"])
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def tests(session):
    """Every test, on the newest Gymnasium. Arguments after `--` go to pytest."""
    session.install(".", *GROUPS["test"], *GROUPS["neighbours"])
    session.run("pytest", "-n", "auto", *session.posargs)


@nox.session
def oldest_gymnasium(session):
    """The tests that need no other library, on the oldest Gymnasium that we support."""
    session.install(".", "gymnasium==1.2.2", *GROUPS["test"])
    session.run("pytest", "-n", "auto", "--ignore", "tests/neighbours", *session.posargs)


@nox.session
def package(session):
    """A wheel, and an install from a git URL, each run the main job outside the checkout."""
    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        session.run("pip", "wheel", "--quiet", "--no-deps", str(ROOT))
        (wheel,) = Path(folder).glob("*.whl")
        for target in (str(wheel), f"git+{ROOT.as_uri()}"):
            session.install(target)
            for env in ("CartPole-v1 --num-envs 4096", "Acrobot-v1 --steps 50"):
                session.run("manyenv", "run", *env.split(), env={"MANYENV_CACHE_DIR": folder})
            session.run("pip", "uninstall", "--quiet", "--yes", "manyenv")


@nox.session
def benchmarks(session):
    """Speed and memory beside the peers. Arguments after `--` go to benchmarks/run.py."""
    session.install(".", *GROUPS["bench"])
    session.run("python", "benchmarks/run.py", *session.posargs)
