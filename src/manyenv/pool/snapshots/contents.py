"""What a snapshot holds."""

from dataclasses import dataclass
from typing import Any

from manyenv.core.buffers import Arrays

# A pool and a snapshot need not both have these. A part that the snapshot lacks is given no arrays.
OPTIONAL_PARTS = frozenset({"restarts", "provisions", "reset_options", "infos"})
# Version 1 of the format leaves these out of `parts`.
UNLISTED_PARTS = frozenset({"provisions"})


@dataclass(frozen=True)
class Contents:
    """An array's name is `group/name`, where the group is "pool", "env" or that of a part."""

    identity: dict[str, Any]
    count: int
    columns: Arrays  # One entry for each row.
    parts: list[str]
    whole: bool  # It has each row of its pool once.
    pool_wide: Arrays  # Empty unless it is whole.


def group(arrays: Arrays, name: str) -> Arrays:
    prefix = f"{name}/"
    return {key[len(prefix) :]: array for key, array in arrays.items() if key.startswith(prefix)}


def grouped(name: str, arrays: Arrays) -> Arrays:
    return {f"{name}/{key}": array for key, array in arrays.items()}
