"""Cuts an exception down to its cause and the user's own lines."""

import contextlib
import sysconfig
import traceback
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import gymnasium

from manyenv.core.errors import CompileError, EnvError, Frame, cause_of, frames_of

_MOST_FRAMES = 5
_OURS = Path(__file__).parents[1]
_GYMNASIUM = Path(gymnasium.__file__).parent
_STANDARD_LIBRARY = Path(sysconfig.get_path("stdlib"))
# Our messages for these name their cause, so the type would add nothing.
_SELF_EXPLAINING = (ValueError, TypeError, MemoryError, ImportError, OSError, gymnasium.error.Error)


class Failure(Exception):
    """An error that is ready to be shown, and that can come from another process.

    Attributes:
        cause: What went wrong.
        frames: The user's lines that led to it, as a traceback would show them.
        full: The whole traceback, if there is one.
    """

    def __init__(self, cause: str, frames: str = "", full: str = "") -> None:
        super().__init__(cause)
        self.cause, self.frames, self.full = cause, frames, full

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.cause, self.frames, self.full)

    def text(self, in_full: bool) -> str:
        if in_full and self.full:
            return f"{self.cause}\n{self.full}"
        if self.frames:
            return f"{self.cause}\n{self.frames}\nAdd --traceback to see every frame."
        return self.cause


def explain(error: BaseException) -> Failure:
    if isinstance(error, Failure):
        return error
    full = _traceback_of(error)
    if isinstance(error, EnvError):
        cause = cause_of(error)
        return Failure(cause.summary or str(error), _user_frames(cause.frames), cause.trace or full)
    if isinstance(error, CompileError):
        return Failure(str(error), full=full)
    frames = _user_frames(frames_of(error))
    plain = isinstance(error, _SELF_EXPLAINING) and not frames and str(error)
    return Failure(plain or _with_type(error), frames, full)


@contextlib.contextmanager
def users_code(doing: str) -> Iterator[None]:
    """Say what was being done when the user's code failed, or called `sys.exit`."""
    try:
        yield
    except (Exception, SystemExit) as error:
        full = _traceback_of(error)
        frames = _user_frames(frames_of(error))
        raise Failure(f"{doing} failed: {_with_type(error)}", frames, full) from None


def _with_type(error: BaseException) -> str:
    return f"{type(error).__name__}: {error}".removesuffix(": ")


def _traceback_of(error: BaseException) -> str:
    return "".join(traceback.format_exception(error)).rstrip()


def _user_frames(frames: Sequence[Frame]) -> str:
    """The frames in the user's own files.

    Where there are none, the env may be an installed package, and its last frame is shown.
    """
    frames = [frame for frame in frames if not _is_plumbing(Path(frame.file))]
    own = [frame for frame in frames if not _is_installed(Path(frame.file))]
    return "\n".join(map(_text_of, own[-_MOST_FRAMES:] or frames[-1:]))


def _text_of(frame: Frame) -> str:
    function = frame.function and f", in {frame.function}"
    source = frame.source and f"\n    {frame.source}"
    return f'  File "{frame.file}", line {frame.line}{function}{source}'


def _is_plumbing(file: Path) -> bool:
    standard = file.is_relative_to(_STANDARD_LIBRARY) and not _is_installed(file)
    known = any(map(file.is_relative_to, (_OURS, _GYMNASIUM)))
    return standard or known or file.name.startswith("<") or file.parent.name == "click"


def _is_installed(file: Path) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(file.parts)
