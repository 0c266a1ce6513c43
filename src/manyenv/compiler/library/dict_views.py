"""The keys, values and items of a dict. They have the one field `_dict_`."""

import collections
import gc
from collections.abc import Iterator
from typing import Any

from manyenv.compiler.library.dict_storage import fetch, size_of, walk
from manyenv.compiler.library.equality import same
from manyenv.compiler.library.registry import methods_of

KEYS: Any = type({}.keys())
VALUES: Any = type({}.values())
ITEMS: Any = type({}.items())


class View:
    _dict_: Any

    def __len__(self) -> Any:
        return size_of(self._dict_)

    def __iter__(self) -> Iterator[Any]:
        for pair in walk(self._dict_):
            yield pair if isinstance(self, ITEMS) else pair[isinstance(self, VALUES)]

    def __reversed__(self) -> Iterator[Any]:
        for pair in walk(self._dict_, True):
            yield pair if isinstance(self, ITEMS) else pair[isinstance(self, VALUES)]

    @staticmethod
    def to_fields(obj: Any) -> dict[Any, Any]:
        # `obj.mapping` would give a proxy.
        return {"_dict_": gc.get_referents(obj)[0]}

    @staticmethod
    def from_fields(cls: Any, fields: dict[Any, Any], into: Any) -> Any:
        mapping = fields["_dict_"]
        base = collections.OrderedDict if isinstance(mapping, collections.OrderedDict) else dict
        return getattr(base, cls.__name__.partition("_")[2])(mapping) if into is None else into


@methods_of(VALUES)
class Values(View):
    def __contains__(self, value: Any) -> Any:
        return any(same(mine, value) for mine in self)


def _is_set_like(value: Any) -> Any:
    return isinstance(value, (set, frozenset, KEYS, ITEMS))


def _is_within(first: Any, second: Any) -> Any:
    return len(first) <= len(second) and all(item in second for item in first)


def _as_set(items: Any) -> Any:
    """CPython makes it from the dict itself where it can, which changes the table's size."""
    is_direct = type(items) is KEYS and type(items._dict_) is dict
    return set(items._dict_ if is_direct else items)


def _intersection(view: Any, other: Any) -> Any:
    if type(other) is set and len(view) <= len(other):
        return other.intersection(view)
    if isinstance(other, (KEYS, ITEMS)) and len(other) > len(view):
        return {item for item in view if item in other}
    return {item for item in other if item in view}


def _updated(first: Any, method: str, second: Any) -> Any:
    result = _as_set(first)
    getattr(result, method)(second)
    return result


@methods_of(KEYS, ITEMS)
class SetLikeView(View):
    def __contains__(self, item: Any) -> Any:
        if isinstance(self, KEYS):
            return fetch(self._dict_, item) is not None
        if not isinstance(item, tuple) or len(item) != 2:
            return False
        found = fetch(self._dict_, item[0])
        return found is not None and same(found[0], item[1])

    def isdisjoint(self, other: Any, /) -> Any:
        return not any(item in self for item in other)

    def __eq__(self, other: Any) -> Any:
        if not _is_set_like(other):
            return NotImplemented
        return len(self) == len(other) and _is_within(self, other)

    def __ne__(self, other: Any) -> Any:
        return not SetLikeView.__eq__(self, other) if _is_set_like(other) else NotImplemented

    def __le__(self, other: Any) -> Any:
        return _is_within(self, other) if _is_set_like(other) else NotImplemented

    def __ge__(self, other: Any) -> Any:
        return _is_within(other, self) if _is_set_like(other) else NotImplemented

    def __lt__(self, other: Any) -> Any:
        return len(self) < len(other) and self <= other if _is_set_like(other) else NotImplemented

    def __gt__(self, other: Any) -> Any:
        return len(self) > len(other) and self >= other if _is_set_like(other) else NotImplemented

    def __and__(self, other: Any) -> Any:
        return _intersection(self, other)

    __rand__ = __and__

    def __or__(self, other: Any) -> Any:
        return _updated(self, "update", other)

    def __ror__(self, other: Any) -> Any:
        return _updated(other, "update", self)

    def __sub__(self, other: Any) -> Any:
        return _updated(self, "difference_update", other)

    def __rsub__(self, other: Any) -> Any:
        return _updated(other, "difference_update", self)

    def __xor__(self, other: Any) -> Any:
        if isinstance(self, ITEMS) and isinstance(other, ITEMS):
            raise NotImplementedError("`^` between the items of two dicts")
        return _updated(self, "symmetric_difference_update", other)

    def __rxor__(self, other: Any) -> Any:
        return _updated(other, "symmetric_difference_update", self)
