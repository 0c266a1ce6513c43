"""Keeps a trial copy of an env away from what the live envs use: their files and their servers.

This guards against accidents in Python code. It is no sandbox, and it cannot be undone, so it is
only for a process that has no other work.
"""

import builtins
import hashlib
import io
import os
import shutil
import sys
import tempfile
from typing import Any

_WRITES = os.O_WRONLY | os.O_RDWR
# Python's audit events, each with how many of its first arguments are paths that it changes.
_FILE_EVENTS = {"os.remove": 1, "os.rename": 2, "os.truncate": 1, "shutil.rmtree": 1}
_SOCKET_EVENTS = ("socket.bind", "socket.connect", "socket.sendto")
_PROCESS_EVENTS = ("subprocess.Popen", "os.system")


class Isolation:
    """A file that is opened for writing is replaced by a copy in `folder`.

    Attributes:
        allows_processes: Off except during a constructor, since imports run programs too.
        contact: How the env has tried to reach another process, if it has.
    """

    def __init__(self, folder: str) -> None:
        self.allows_processes = True
        self.contact: str | None = None
        self._folder = tempfile.tempdir = os.path.realpath(folder)
        self._real_open = io.open
        builtins.open = io.open = self._open
        sys.addaudithook(self._audit)
        nowhere = os.open(os.devnull, os.O_WRONLY)
        for output in 1, 2:
            os.dup2(nowhere, output)

    def _open(self, file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if path := self._protected(file):
            copy = os.path.join(self._folder, hashlib.sha256(os.fsencode(path)).hexdigest())
            writes = not set(mode).isdisjoint("wax+")
            if os.path.exists(copy):
                file = copy
            elif writes:
                if "w" not in mode and os.path.isfile(path):
                    shutil.copyfile(path, copy)
                file = copy
        return self._real_open(file, mode, *args, **kwargs)

    def _protected(self, file: Any) -> str | None:
        """The full path of a file that is not the trial's own."""
        if not isinstance(file, str | bytes | os.PathLike) or file == os.devnull:
            return None
        path = os.path.realpath(os.fsdecode(file))
        return None if path.startswith(self._folder + os.sep) else path

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            paths = arguments[:1] if arguments[2] & _WRITES else ()
        elif event == "sqlite3.connect":
            paths = () if arguments[0] == ":memory:" else arguments
        else:
            paths = arguments[: _FILE_EVENTS.get(event, 0)]
        for path in filter(None, map(self._protected, paths)):
            raise PermissionError(f"a trial copy of an env may not change {path}")
        if event in _SOCKET_EVENTS:
            self.contact = "it talks to another process through a socket"
            raise PermissionError("a trial copy of an env may not use a socket")
        if event in _PROCESS_EVENTS and not self.allows_processes:
            self.contact = "it runs another program"
            raise PermissionError("a trial copy of an env may not run a program")
