"""What a snapshot holds."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manyenv.core.buffers import Arrays
from manyenv.state import columns

# A pool and a snapshot need not both have these. A part that the snapshot lacks is given no arrays.
OPTIONAL_PARTS = frozenset({"restarts", "provisions", "reset_options", "infos"})
# Version 1 of the format leaves these out of `parts`.
UNLISTED_PARTS = frozenset({"provisions"})
_BLANK_PARTS = ("reset_options", "infos")


@dataclass(frozen=True)
class Contents:
    """An array's name is `group/name`, where the group is "pool", "env" or that of a part."""

    identity: dict[str, Any]
    count: int
    columns: Arrays  # One entry for each row.
    parts: list[str]
    whole: bool  # It has each row of its pool once.
    pool_wide: Arrays  # Empty unless it is whole.


def concatenate(each: list[Contents]) -> Contents:
    if len(each) == 1:
        return each[0]
    each = list(map(_with_blanks(each), each))
    first = each[0]
    forms = {name: columns.form_of(column) for name, column in first.columns.items()}
    for place, other in enumerate(each):
        if other.identity != first.identity or other.parts != first.parts:
            raise ValueError(
                f"snapshot {place} is of another env, or of a pool with other settings, than "
                f"snapshot 0: {_summary(other)}, not {_summary(first)}"
            )
        columns.require_forms(other.columns, forms, "snapshot 0")
    joined = {name: np.concatenate([other.columns[name] for other in each]) for name in forms}
    return Contents(first.identity, sum(c.count for c in each), joined, first.parts, False, {})


def _with_blanks(each: list[Contents]) -> Callable[[Contents], Contents]:
    """A function that gives one of these the optional parts that it lacks, filled with b""."""
    names = {name for contents in each for name in contents.columns}
    names = {name for name in names if name.partition("/")[0] in _BLANK_PARTS}
    parts = {name.partition("/")[0] for name in names}

    def filled(contents: Contents) -> Contents:
        blanks = dict.fromkeys(names, columns.uniform(b"", contents.count))
        both = sorted({*contents.parts, *parts})
        return replace(contents, columns=blanks | contents.columns, parts=both)

    return filled


def _summary(contents: Contents) -> str:
    return ", ".join(map(str, (*contents.identity.values(), *contents.parts)))


def group(arrays: Arrays, name: str) -> Arrays:
    prefix = f"{name}/"
    return {key[len(prefix) :]: array for key, array in arrays.items() if key.startswith(prefix)}


def grouped(name: str, arrays: Arrays) -> Arrays:
    return {f"{name}/{key}": array for key, array in arrays.items()}
