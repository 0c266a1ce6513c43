"""Installs another platform's Python, from conda-forge, and its wheels."""

import shutil
import subprocess
import sys
from pathlib import Path

HERE = Path(__file__).resolve().parent
ROOT = HERE.parents[1]
VERSION = "3.12"
FOR_TESTS = (
    "hypothesis",
    "pytest",
    "pytest-rerunfailures",
    "pytest-timeout",
    "pytest-xdist",
    "scipy",
    "threadpoolctl",
)


def require(*programs):
    if missing := [name for name in programs if not shutil.which(name)]:
        sys.exit(f"these tests need {' and '.join(missing)} on the path")


def create_python(folder, platform):
    where = "--prefix", folder, "--platform", platform
    channel = "--override-channels", "--channel", "conda-forge"
    subprocess.run(
        ["micromamba", "create", "-qy", *where, *channel, f"python={VERSION}"], check=True
    )


def install(folder, platform):
    where = "--target", folder, "--python-platform", platform, "--python-version", VERSION
    ours = "--refresh-package", "manyenv", f"{ROOT}[atari]"
    subprocess.run(["uv", "pip", "install", "--quiet", *where, *ours, *FOR_TESTS], check=True)
