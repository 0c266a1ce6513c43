"""`nox` runs every check, each in a virtual environment of its own."""

import os
import shutil
import subprocess
import tempfile
import tomllib
from pathlib import Path

import nox

nox.options.default_venv_backend = "venv"
nox.options.sessions = ["lint", "tests", "rllib", "newest_python", "package"]
# Tests start hundreds of interpreters, each of which would otherwise compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

ROOT = Path(__file__).parent
GROUPS = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]
TORCH = "torch==2.13.0"
# RLlib is not among them: it pins an old Gymnasium.
EXTRAS = ".[atari,dm-env,jax,mujoco,pettingzoo,ray,sb3,serve,torchrl,video]"
# These start Ray, which must see no network but loopback.
RAY_TESTS = ("tests/ray_cluster", "tests/ray_tests")
ISOLATED = ("python", "tests/ray_tests/isolated.py", "pytest")
INTERFACE = "tests/docs/test_interface.py"
PARALLEL = ("pytest", "-n", "auto", "--dist", "worksteal")


def install(session, *requirements):
    """With uv, for speed; but torch with pip, which can find a CPU build where uv would not."""
    session.install("--no-compile", "uv", *[TORCH] * (TORCH in requirements))
    session.run_install("uv", "pip", "install", "--quiet", *requirements)


def find_python(version):
    """On the path, or among pyenv's. Otherwise nox's own search, and its error, take over."""
    pyenv = Path(os.environ.get("PYENV_ROOT", Path.home() / ".pyenv"))
    for python in (
        shutil.which(f"python{version}"),
        *pyenv.glob(f"versions/{version}*/bin/python"),
    ):
        if python and not subprocess.run([python, "-V"], capture_output=True).returncode:
            return str(python)
    return version


@nox.session
def lint(session):
    """Ruff on all code, mypy on the source, and the import rules."""
    install(session, "-e", ".[jax,serve]", *GROUPS["lint"])
    session.run("ruff", "check", ".")
    session.run("ruff", "format", "--check", ".")
    session.run("mypy")
    session.run("lint-imports")


@nox.session
def tests(session):
    """Every test but RLlib's, on the newest Gymnasium. Arguments after `--` choose some."""
    install(session, "-e", EXTRAS, TORCH, *GROUPS["test"], *GROUPS["neighbours"])
    install(session, "--no-deps", *GROUPS["third-party"])
    session.run(*PARALLEL, *(f"--ignore={folder}" for folder in RAY_TESTS), *session.posargs)
    if not session.posargs:
        session.run(*ISOLATED, "tests/ray_cluster")


@nox.session
def rllib(session):
    """RLlib, and what depends on Gymnasium's version, on the oldest one that we support."""
    install(session, "-e", ".[atari,mujoco,rllib]", "gymnasium==1.2.2", TORCH, *GROUPS["test"])
    session.run(*ISOLATED, "tests/ray_tests")
    folders = ("batched", "core", "envs", "pool", "frontend/test_make_vec.py")
    # Where envs run does not depend on Gymnasium.
    inline = ("-k", "not processes and not threads")
    session.run(*PARALLEL, *inline, *(f"tests/{folder}" for folder in folders))
    session.run(*PARALLEL, *map(str, ROOT.glob("tests/compiler/test_gymnasium_*.py")))
    session.run("pytest", INTERFACE, "-k", "export or core")


@nox.session(python=find_python("3.13"))
def newest_python(session):
    """The JAX adapter on the newest JAX, which needs a newer Python than the rest is tested on."""
    install(session, "-e", ".[atari,jax,mujoco]", *GROUPS["test"])
    session.run(*PARALLEL, "tests/jax_adapter", "--ignore=tests/jax_adapter/test_example.py")
    # The compiler reads `random` as it is, and that changes with Python.
    session.run("pytest", "tests/compiler/test_python_random.py")
    session.run("pytest", INTERFACE, "-k", "export or core or jax")


@nox.session
def package(session):
    """The README's install, and one from a git URL, each run the main job outside the checkout."""
    with tempfile.TemporaryDirectory() as folder, session.chdir(folder):
        # From a folder, pip builds the wheel and installs that.
        for target in (str(ROOT), f"git+{ROOT.as_uri()}"):
            session.install("--no-compile", target)
            python_env = "gymnasium.envs.classic_control:AcrobotEnv --steps 50"
            for env in ("CartPole-v1 --num-envs 4096", python_env):
                session.run("manyenv", "run", *env.split(), env={"MANYENV_CACHE_DIR": folder})
            session.run("pip", "uninstall", "--quiet", "--yes", "manyenv")


@nox.session
def windows(session):
    """The core tests on Windows' Python, under Wine. Arguments after `--` choose others."""
    session.install("--no-compile", "uv")
    session.run("python", "tests/platforms/wine.py", *session.posargs)


@nox.session
def aarch64(session):
    """Compiled code on Arm Linux, under qemu-user. It is slow, so CI leaves it out."""
    session.install("--no-compile", "uv")
    session.run("python", "tests/platforms/qemu.py", *session.posargs)


@nox.session
def benchmarks(session):
    """Speed and memory beside the peers. Arguments after `--` go to benchmarks/run.py."""
    install(session, "-e", EXTRAS, TORCH, *GROUPS["bench"])
    # Its pin would hold Gymnasium back, though it runs on the newest.
    session.install("--no-deps", "gymnax==1.1.0")
    session.run("python", "benchmarks/run.py", *session.posargs)
