"""Runs a command where only loopback exists, because Ray looks for outside addresses by default.

    python tests/ray_tests/isolated.py pytest tests/ray_tests

Needs Linux and `unshare`, and either root or permission to create user namespaces.
"""

import fcntl
import os
import shutil
import socket
import struct
import subprocess
import sys
import tempfile
from pathlib import Path

SETTINGS = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # As on a laptop: Ray takes the loopback address, and does not ask which one leads outside.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
}
_INSIDE = "--inside"
# From Linux's netdevice(7).
_GET_FLAGS, _SET_FLAGS, _UP, _REQUEST = 0x8913, 0x8914, 1, "16sH22x"


def is_isolated():
    """Whether this process has no network but loopback, and Ray's reporting is off."""
    return _has_only_loopback() and SETTINGS.items() <= os.environ.items()


def _has_only_loopback():
    # Some kernels put tunnel devices in every namespace. They are down.
    return [name for _, name in socket.if_nameindex() if _flags(name) & _UP] == ["lo"]


def _flags(interface, request=_GET_FLAGS, flags=0):
    with socket.socket() as handle:
        answer = fcntl.ioctl(handle, request, struct.pack(_REQUEST, interface.encode(), flags))
    return struct.unpack(_REQUEST, answer)[1]


def _enter(command):
    if shutil.which("unshare") is None:
        sys.exit("isolated.py needs Linux's `unshare`, from util-linux")
    for options in ["--net"], ["--user", "--map-root-user", "--net"]:
        trial = subprocess.run(["unshare", *options, "true"], capture_output=True, text=True)
        if trial.returncode == 0:
            os.execvp("unshare", ["unshare", *options, sys.executable, __file__, _INSIDE, *command])
    sys.exit(f"isolated.py needs root or user namespaces: {trial.stderr.strip()}")


def _run(command):
    _flags("lo", _SET_FLAGS, _flags("lo") | _UP)
    os.environ.update(SETTINGS)
    os.environ.pop("RAY_ADDRESS", None)
    # Torch's threads would spin against Ray's processes, for models that are tiny.
    os.environ.setdefault("OMP_NUM_THREADS", "1")
    # So that `pytest` and `python` are this interpreter's, whether or not its venv is active.
    os.environ["PATH"] = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    if not is_isolated():
        sys.exit("isolated.py still sees a network other than loopback")
    # Ray and RLlib leave files in the home folder.
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as home:
        sys.exit(subprocess.call(command, env={**os.environ, "HOME": home}))


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    _run(sys.argv[2:]) if sys.argv[1] == _INSIDE else _enter(sys.argv[1:])
