"""Compares nested lists and dicts of plain values without a visit to each of them in each row."""

import marshal
import sys
from collections.abc import Sequence
from typing import Any

_ATOMS = frozenset([int, float, bool, str, type(None)])
_ONE_HOLDER = next(map(sys.getrefcount, [[]]))
_FEWEST = 16

# For each list or dict below the top: the number of its holder, the top's being 0, and its key.
Paths = list[tuple[int, Any]]


def paths_if_alike(tops: Sequence[Any]) -> Paths | None:
    """None unless the trees are large and equal, and nothing else holds any list or dict in them.

    `marshal` marks each object that has more than one reference. So if the first tree's lists have
    none but their holder's, then neither have those of a tree with the same bytes.
    """
    # The paths are not kept, as they hold references to the first tree's keys.
    if len(_paths(tops[0]) or ()) < _FEWEST:
        return None
    try:
        first = marshal.dumps(tops[0])
        return _paths(tops[0]) if all(map(first.__eq__, map(marshal.dumps, tops[1:]))) else None
    except ValueError:
        return None


def follow(top: Any, paths: Paths) -> list[Any]:
    """What is at each path now, or None."""
    found = [top]
    for holder, key in paths:
        try:
            found.append(found[holder][key] if type(found[holder]) in (list, dict) else None)
        except (LookupError, TypeError):
            found.append(None)
    return found[1:]


def _paths(top: Any) -> Paths | None:
    paths: Paths = []
    holders = [top]
    for number, holder in enumerate(holders):
        is_dict = type(holder) is dict
        values = holder.values() if is_dict else holder
        if is_dict and not all(map(_is_plain, holder)):
            return None
        counts = list(map(sys.getrefcount, values))
        for key, count in zip(holder if is_dict else range(len(holder)), counts, strict=True):
            if type(holder[key]) in (list, dict) and count == _ONE_HOLDER:
                paths.append((number, key))
                holders.append(holder[key])
            elif not _is_plain(holder[key]):
                return None
    return paths


def _is_plain(value: Any) -> bool:
    return type(value) in _ATOMS or (type(value) is tuple and all(map(_is_plain, value)))
