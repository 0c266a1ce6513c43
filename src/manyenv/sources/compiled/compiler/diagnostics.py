"""Short errors that point at the user's line, in place of Numba's long ones."""

import re
from typing import Any

from numba.core import errors

from manyenv.core.errors import CompileError
from manyenv.sources.compiled.kernel import show_line

# Numba wraps an error's text again at each caller, so the innermost account travels in marks.
_CAUSE = re.compile(r"<cause>(.*?)</cause>", re.DOTALL)
_LOCATED = re.compile(r"<located>(.*?)</located>", re.DOTALL)
_COLOUR = re.compile(r"\x1b\[[0-9;]*m")
_READ_ONLY = (
    "this array is a read-only table that envs share. To make it each env's own state, "
    "declare it with `manyenv.array(shape, dtype)`"
)
_ADVICE = {
    "yield in a closure": "a generator expression is not supported; put it in [brackets]",
    ">>> tuple(array": "`tuple(array)` is not supported; write it out, as in `grid[p[0], p[1]]`",
    "compiler re-entrant": "a method cannot call itself; a plain function can",
    "of type Constants(": "a space or dataclass offers only its numbers here, and no methods",
    "is required for linear algebra": "this linear algebra needs SciPy: `pip install scipy`",
}


def refuse(cause: str, loc: Any = None) -> Exception:
    """An error for Numba to pass up. With no `loc`, the line being compiled is used."""
    return errors.TypingError(f"<cause>{cause}</cause>", loc=loc)


def refuse_write_to_table(loc: Any) -> Exception:
    return refuse(_READ_ONLY, loc)


def refuse_foreign(function: Any) -> Exception:
    """The user's call is the line to show, not one inside the library."""
    name = f"{function.__module__}.{function.__name__}"
    return refuse(f"`{name}` cannot be compiled. Compiled code can call `math` and most of NumPy")


def locate(error: Exception, function: Any) -> Exception:
    """Put the failure of one user function into its final words, unless a callee's is in it."""
    text = _COLOUR.sub("", str(error))
    if found := _LOCATED.search(text):
        return errors.TypingError(found.group(0))
    code = function.__code__
    lines = {line for _, _, line in code.co_lines()}
    loc: Any = getattr(error, "loc", None)
    mentioned = [int(n) for n in re.findall(rf"{re.escape(code.co_filename)} \((\d+)\)", text)]
    if getattr(loc, "filename", None) == code.co_filename and loc.line > 0:
        mentioned.insert(0, loc.line)
    mentioned += [int(n) for n in re.findall(r"Line (\d+)", text) if int(n) in lines]
    line = mentioned[0] if mentioned else code.co_firstlineno
    account = f"{_cause(error, text)}\n{show_line(code.co_filename, line)}"
    return errors.TypingError(f"<located>{account}</located>")


def final_error(name: str, error: Exception) -> CompileError:
    text = _COLOUR.sub("", str(error))
    found = _LOCATED.search(text)
    account = found.group(1) if found else _cause(error, text)
    # Numba indents the errors that it wraps.
    cause, *place = (line.strip() for line in account.splitlines())
    indented = [f"{'  ' * depth}{line}" for depth, line in enumerate(place, 1)]
    return CompileError("\n".join([f"cannot compile {name}: {cause}", *indented]))


def refuse_function(name: str, cause: str, function: Any) -> CompileError:
    code = function.__code__
    place = show_line(code.co_filename, code.co_firstlineno)
    return CompileError(f"cannot compile {name}: {cause}\n{place}")


def _cause(error: Exception, text: str) -> str:
    if found := _CAUSE.search(text):
        return " ".join(found.group(1).split())
    if re.search(r"setitem\(readonly|modify readonly", text):
        return _READ_ONLY
    for symptom, advice in _ADVICE.items():
        if symptom in text:
            return advice
    if found := re.search(r">>> (.*)", text):
        call = re.sub(r"Literal\[(\w+)\]\(.*?\)", r"\1", found.group(1))
        return f"compiled code has no `{call:.200}`".replace("unicode_type", "str")
    if "Unsupported bytecode" in text or isinstance(error, errors.UnsupportedBytecodeError):
        return f"this kind of statement is not supported ({text.splitlines()[0]:.120})"
    useful = (line for line in text.splitlines() if line.strip() and "Failed in" not in line)
    return f"{next(useful, type(error).__name__).strip():.240}"
