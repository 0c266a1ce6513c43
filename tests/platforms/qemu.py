"""Runs pytest on an aarch64 CPython under qemu-user, all in a temporary folder.

It needs Debian's `qemu-user` and `libc6-arm64-cross`, and `micromamba` and `uv` on the path.
Worker processes cannot start there, since the kernel does not know how to run that Python.
"""

import subprocess
import sys
import tempfile
from pathlib import Path

from foreign import HERE, ROOT, VERSION, create_python, install, require

QEMU = "qemu-aarch64", "-cpu", "neoverse-n1", "-L", "/usr/aarch64-linux-gnu"


def main():
    require(QEMU[0], "micromamba", "uv")
    with tempfile.TemporaryDirectory() as folder:
        base = Path(folder, "python")
        create_python(base, "linux-aarch64")
        install(base / f"lib/python{VERSION}/site-packages", "aarch64-manylinux_2_28")
        pytest = base / "bin/python", "-m", "pytest", "--timeout=0"
        arguments = sys.argv[1:] or [HERE / "test_native_code.py"]
        sys.exit(subprocess.run([*QEMU, *pytest, *arguments], cwd=ROOT).returncode)


if __name__ == "__main__":
    main()
