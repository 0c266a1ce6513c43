"""The errors that manyenv raises beside Python's own."""

import difflib
import traceback
import uuid
from collections.abc import Iterable
from typing import Any, NamedTuple

import gymnasium

from manyenv.core.interrupts import is_interrupt


class Frame(NamedTuple):
    """A line of a traceback."""

    file: str
    line: int | None
    function: str
    source: str


class Cause(NamedTuple):
    """What lies behind an `EnvError`. Unlike `__cause__`, it crosses processes."""

    summary: str = ""  # The message without `trace`.
    trace: str = ""
    raised: str = ""  # The name of the class of the env's exception.
    during: str = ""  # Such as "step()".
    worker_exit: str = ""  # Such as "exited with code 1".
    frames: tuple[Frame, ...] = ()  # Those of `trace`.


class EnvError(RuntimeError):
    """A failure inside an env or its worker. The message carries the traceback or signal.

    Attributes:
        env_id: The row of the env that failed.
    """

    def __init__(self, message: str, env_id: int) -> None:
        super().__init__(message)
        self.env_id = env_id
        self._cause = Cause()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.args[0], self.env_id), vars(self)


def cause_of(error: EnvError) -> Cause:
    return error._cause  # noqa: SLF001


def with_cause(error: EnvError, cause: Cause) -> EnvError:
    error._cause = cause  # noqa: SLF001
    return error


class EnvAttributeError(EnvError, AttributeError):
    """So that `hasattr`, and code written for Gymnasium, learn that an env lacks an attribute."""


class EnvsLost(EnvError):
    """Under `on_error="restart"`: these envs must be built again before they can be used.

    Attributes:
        rows: The envs. `env_id` is the one to blame.
        token: The same each time that one loss is reported.
        stepped: The row's step ended its episode and stands; the reset after it failed.
    """

    def __init__(self, error: EnvError, rows: Iterable[int], stepped: bool = False) -> None:
        super().__init__(str(error), error.env_id)
        self._cause = cause_of(error)
        self.rows = list(rows)
        self.stepped = stepped
        self.token = uuid.uuid4()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (EnvError(str(self), self.env_id), ()), vars(self)


class CompileError(TypeError):
    """An env holds code that cannot be compiled, or would run differently if it were."""


class NeedsMakeMulti(TypeError):
    """A factory given to `make` has built a PettingZoo env."""


class UnknownArgument(TypeError):
    """An env's constructor does not take the argument `name`."""

    name = ""


class ResetNeeded(gymnasium.error.ResetNeeded, RuntimeError):
    """A row was stepped that has no episode under way."""


class Unsupported(ValueError):
    """The envs lack a capability that a call needs."""


def env_failure(error: BaseException, env_id: int, during: str) -> EnvError:
    """Wrap what an env raised. The traceback goes in the text, so that it crosses processes.

    An interrupt that only passed through the env is no failure of its own, and is raised again.
    """
    if is_interrupt(error):
        raise error
    trace = "".join(traceback.format_exception(error)).rstrip()
    summary = f"env {env_id} failed in {during}: {type(error).__name__}: {error}"
    reaches = isinstance(error, AttributeError) and during.startswith(
        ("call(", "get_attr(", "set_attr(")
    )
    failure = (EnvAttributeError if reaches else EnvError)(f"{summary}\n\n{trace}", env_id)
    return with_cause(
        failure, Cause(summary, trace, type(error).__name__, during, frames=frames_of(error))
    )


def frames_of(error: BaseException) -> tuple[Frame, ...]:
    """The lines that led to an error, outermost first. An `EnvError` gives those of its env."""
    if isinstance(error, EnvError) and cause_of(error).frames:
        return cause_of(error).frames
    stack = traceback.extract_tb(error.__traceback__)
    frames = [Frame(each.filename, each.lineno, each.name, each.line or "") for each in stack]
    if isinstance(error, SyntaxError) and error.filename:
        frames.append(Frame(error.filename, error.lineno, "", (error.text or "").strip()))
    return tuple(frames)


def did_you_mean(name: object, known: Iterable[str]) -> str:
    """A sentence naming the nearest match, with a leading space, or nothing if none is near."""
    by_lower = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(str(name).lower(), by_lower, n=1)
    return f" Did you mean {by_lower[nearest[0]]!r}?" if nearest else ""
