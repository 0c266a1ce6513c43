"""`nox` runs every check that needs only pip, and `nox -t beyond-pip` runs the rest."""

import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import nox

nox.options.default_venv_backend = "venv"
nox.options.sessions = ["lint", "tests", "oldest", "package", "left_out"]
# Tests start hundreds of interpreters, each of which would otherwise compile all that it imports.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)

ROOT = Path(__file__).parent
PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())
GROUPS = PROJECT["dependency-groups"]
TORCH = "torch==2.13.0"
# RLlib is not among them: it pins an old Gymnasium.
EXTRAS = ".[atari,dm-env,jax,mujoco,pettingzoo,ray,sb3,serve,torchrl,video]"
IGNORED = [f"--ignore=tests/{folder}" for folder in ("gpu", "ray_cluster", "ray_tests")]
# Ray must see no network but loopback.
ISOLATED = ("python", "tests/ray_tests/isolated.py", "pytest")
INTERFACE = "tests/docs/test_interface.py"
PARALLEL = ("pytest", "-n", "auto", "--dist", "worksteal", "-rfEs")
# What each session needs, if pip cannot install it.
BEYOND_PIP = {
    "system": "OSMesa, curl, and `unshare` with root or user namespaces",
    "rllib": "`unshare` with root or user namespaces",
    "newest_python": "Python 3.13",
    "windows": "Wine and micromamba",
}


def install(session, *requirements):
    """With uv, for speed; but torch with pip, which can find a CPU build where uv would not."""
    session.install("--no-compile", "uv", *[TORCH] * (TORCH in requirements))
    session.run_install("uv", "pip", "install", "--quiet", *requirements)


def tests_environment(session):
    """The folder that the session `tests` installs into."""
    return Path(session.cache_dir).resolve().parent / "tests"


def floors(*extras):
    """The oldest release of each requirement that pyproject.toml admits."""
    optional = PROJECT["project"]["optional-dependencies"]
    wanted = PROJECT["project"]["dependencies"] + [r for extra in extras for r in optional[extra]]
    # The first psutil 5.9 with a wheel for our Python.
    return [r.replace("psutil>=5.9", "psutil>=5.9.4").replace(">=", "==") for r in wanted]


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
    """The tests that need only pip, on the newest releases. Arguments after `--` choose some."""
    install(session, "-e", EXTRAS, TORCH, *GROUPS["test"], *GROUPS["neighbours"])
    install(session, "--no-deps", *GROUPS["third-party"])
    session.run(*PARALLEL, *IGNORED, "-m", "not system", *session.posargs)


@nox.session
def oldest(session):
    """What depends most on a library's version, on the oldest releases that we support."""
    if sys.version_info >= (3, 13):
        session.skip("NumPy 1.26 needs Python 3.11 or 3.12")
    # Fetch can be built only on an older MuJoCo. Its package imports these.
    for_fetch = "jinja2", "pettingzoo==1.25.0"
    install(session, "-e", ".", *floors("jax", "mujoco"), *GROUPS["test"], *for_fetch)
    install(session, "--no-deps", *(r for r in GROUPS["third-party"] if "robotics" in r))
    session.run(*PARALLEL, *session.posargs or ["@tests/versions/oldest.txt"])


@nox.session(python=False)
def left_out(session):
    """Names the sessions that plain `nox` does not run."""
    for name, needs in BEYOND_PIP.items():
        session.warn(f"Left out `nox -s {name}`, which needs {needs}.")


@nox.session(python=False, tags=["beyond-pip"])
def system(session):
    """What `tests` leaves out, but for RLlib, in the environment that it has installed."""
    programs = tests_environment(session) / "bin"
    if not programs.exists():
        session.error("Run `nox -s tests --install-only` first.")
    session.env["PATH"] = f"{programs}{os.pathsep}{os.environ['PATH']}"
    session.run(programs / "pytest", *IGNORED, "-m", "system")
    session.run(programs / "python", *ISOLATED[1:], "tests/ray_cluster")


@nox.session(tags=["beyond-pip"])
def rllib(session):
    """RLlib, on the Gymnasium that it pins."""
    install(session, "-e", ".[atari,mujoco,rllib]", TORCH, *GROUPS["test"])
    session.run(*ISOLATED, "tests/ray_tests")


@nox.session(python=find_python("3.13"), tags=["beyond-pip"])
def newest_python(session):
    """The JAX adapter on the newest JAX, which needs a newer Python than the rest is tested on."""
    install(session, "-e", ".[atari,jax,mujoco,pettingzoo]", *GROUPS["test"])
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


@nox.session(tags=["beyond-pip"])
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
