"""Compares many small operations with CPython in one compile."""

import inspect

from support.compiling import assert_same


class Results:
    """Each operation has an attribute of its own, so that their types do not mix."""


def assert_each(operations, *cases, native=True, calls=1):
    """Run every operation on every case, each pair in its own row, as any of them may raise."""
    named = tuple((_name(i, operation), operation) for i, operation in enumerate(operations))

    def run(label, results, *arguments):
        for name, operation in named:
            if label == name:
                setattr(results, name, operation(*arguments))

    rows = [(name, Results(), *case) for name, _ in named for case in cases]
    try:
        assert_same(run, *rows, native=native, calls=calls)
    except AssertionError as error:
        if str(error).startswith("case "):
            row = rows[int(str(error).split()[1].rstrip(":"))]
            error.add_note(f"{inspect.getsource(dict(named)[row[0]]).strip()} on {row[2:]}")
        raise


def _name(index, operation):
    return f"line_{operation.__code__.co_firstlineno}_{index}"
