"""Runs pytest in a venv of Windows' CPython, under Wine, all in a temporary folder.

It needs `wine`, `micromamba` and `uv` on the path. Without arguments, it runs `windows.txt`.
"""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from foreign import HERE, ROOT, create_python, install, require

OVERRIDES = (
    # Microsoft's C library, which comes with the Python. Wine's lacks functions that NumPy calls.
    "ucrtbase=n",
    # Python asks WMI about the machine, which makes Wine abort. It has another way without.
    "wbemprox=d",
    # No installers, menu entries or debugger.
    "mscoree,mshtml,winemenubuilder.exe,winedbg.exe=d",
)
# Now and then Wine itself fails to start a process, with this error.
RETRY = "--reruns", "2", "--only-rerun", "WinError 1359"


def wine(*command, overrides=OVERRIDES):
    variables = {**os.environ, "WINEDLLOVERRIDES": ";".join(overrides)}
    return subprocess.Popen(
        ["wine", *map(str, command)],
        cwd=ROOT,
        env=variables,
        # Python cannot open a terminal or a file that it inherits through Wine.
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
    )


def finish(process):
    # Wine's own services may hold the pipe for longer than the program does.
    subprocess.Popen(["cat"], stdin=process.stdout)
    if process.wait():
        sys.exit(f"{' '.join(process.args)} ended with status {process.returncode}")


def run(folder, arguments):
    base, venv = folder / "python", folder / "venv"
    setting_up = wine("winecfg", "-v", "win10", overrides=OVERRIDES[1:])
    create_python(base, "win-64")
    finish(setting_up)
    finish(wine(base / "python.exe", "-m", "venv", "--without-pip", venv))
    shutil.copy(base / "ucrtbase.dll", venv / "Scripts")
    install(venv / "Lib/site-packages", "x86_64-pc-windows-msvc")
    finish(wine(venv / "Scripts/python.exe", "-u", "-m", "pytest", *RETRY, *arguments))


def main():
    require("wine", "wineserver", "micromamba", "uv")
    with tempfile.TemporaryDirectory() as folder:
        prefix = Path(folder, "prefix")
        prefix.mkdir()
        os.environ.update(WINEPREFIX=str(prefix), WINEDEBUG="-all")
        for name in "DISPLAY", "WAYLAND_DISPLAY", "PYTHONPATH":
            os.environ.pop(name, None)
        # Otherwise it would stop, and start again, between two programs.
        subprocess.run(["wineserver", "--persistent"], check=True)
        try:
            chosen = f"@{(HERE / 'windows.txt').relative_to(ROOT)}"
            run(Path(folder), ["-p", "no:cacheprovider", *(sys.argv[1:] or ["-n", "auto", chosen])])
        finally:
            subprocess.run(["wineserver", "--kill"])
            subprocess.run(["wineserver", "--wait"])


if __name__ == "__main__":
    main()
