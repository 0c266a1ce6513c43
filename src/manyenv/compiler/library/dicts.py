"""Dicts, `defaultdict` and `OrderedDict`. `Counter` is read as it is written."""

import collections
from collections.abc import Iterator
from typing import Any

from manyenv.compiler.library import dict_storage as storage
from manyenv.compiler.library.dict_storage import fetch, put, size_of, take, walk
from manyenv.compiler.library.dict_views import ITEMS, KEYS, VALUES
from manyenv.compiler.library.equality import same
from manyenv.compiler.library.primitives import is_fixed, record
from manyenv.compiler.library.registry import methods_of, models, specialized, static


def from_items(keys: tuple[Any, ...], values: tuple[Any, ...]) -> Any:
    return storage.make(dict, keys, values)


@models(dict)
@specialized
def dict_(source: Any = (), /, **named: Any) -> Any:
    if type(source) is dict and not named:
        return Dict.copy(source)
    result = {key: value for key, value in _pairs(source)}  # noqa: C416
    return {**result, **named} if named else result


@static
def _is_plain_dict(cls: type) -> bool:
    """Whether CPython reads its items directly, past `keys` and `__getitem__`."""
    iterate = getattr(cls, "__iter__", None)
    return cls is collections.OrderedDict or (issubclass(cls, dict) and iterate is dict.__iter__)


def _pairs(source: Any) -> Iterator[Any]:
    if _is_plain_dict(type(source)):
        for pair in walk(source):
            yield pair
    elif hasattr(source, "keys"):
        for key in source.keys():  # noqa: SIM118
            yield key, source[key]
    else:
        for i, pair in enumerate(source):
            if (size := len(pair := tuple(pair))) != 2:
                raise ValueError(
                    f"dictionary update sequence element #{i} has length {size}; 2 is required"
                )
            yield pair[0], pair[1]


def keyword_pairs(source: Any) -> Iterator[Any]:
    if not hasattr(source, "keys"):
        raise TypeError("argument after ** must be a mapping")
    return _pairs(source)


def _equal(first: Any, second: Any) -> Any:
    if size_of(first) != size_of(second):
        return False
    for key, value in walk(first):
        found = fetch(second, key)
        if found is None or not same(value, found[0]):
            return False
    return True


def _refill(base: Any, cls: Any, fields: dict[Any, Any], into: Any) -> Any:
    result = base.__new__(cls) if into is None else into
    base.clear(result)
    for key, value in storage.from_fields(fields):
        base.__setitem__(result, key, value)
    return result


@methods_of(dict)
class Dict:
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return storage.make(cls, (), ())

    def update(self, source: Any = (), /, **named: Any) -> None:
        for key, value in _pairs(source):
            put(self, key, value)
        for key, value in walk(named):
            put(self, key, value)

    __init__ = update

    @classmethod
    def fromkeys(cls, keys: Any, value: Any = None, /) -> Any:
        if cls is dict:  # type: ignore[comparison-overlap]
            return {key: value for key in keys}  # noqa: C420
        result = cls()
        for key in keys:
            result[key] = value
        return result

    def __len__(self) -> Any:
        return size_of(self)

    def __iter__(self) -> Iterator[Any]:
        for key, _ in walk(self):
            yield key

    def __reversed__(self) -> Iterator[Any]:
        for key, _ in walk(self, True):
            yield key

    def __contains__(self, key: Any) -> Any:
        return fetch(self, key) is not None

    def __getitem__(self: Any, key: Any) -> Any:
        found = fetch(self, key)
        if found is not None:
            return found[0]
        if hasattr(type(self), "__missing__"):
            return self.__missing__(key)
        raise KeyError(key)

    def get(self, key: Any, default: Any = None, /) -> Any:
        found = fetch(self, key)
        if found is None:
            return default
        return found[0]

    def __setitem__(self, key: Any, value: Any) -> None:
        put(self, key, value)

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        found = fetch(self, key)
        if found is not None:
            return found[0]
        put(self, key, default)
        return default

    def __delitem__(self, key: Any) -> None:
        if take(self, key) is None:
            raise KeyError(key)

    def pop(self, key: Any, /, *default: Any) -> Any:
        found = take(self, key)
        if found is not None:
            return found[0]
        if not default:
            raise KeyError(key)
        return default[0]

    def popitem(self) -> Any:
        for key, value in walk(self, True):
            take(self, key)
            return key, value
        raise KeyError("popitem(): dictionary is empty")

    def clear(self) -> None:
        storage.clear(self)

    def copy(self: Any) -> Any:
        return {**self} if is_fixed(self) else storage.copy(dict, self)

    def keys(self) -> Any:
        return record(KEYS, _dict_=self)

    def values(self) -> Any:
        return record(VALUES, _dict_=self)

    def items(self) -> Any:
        return record(ITEMS, _dict_=self)

    def __eq__(self, other: Any) -> Any:
        return _equal(self, other) if isinstance(other, dict) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return not _equal(self, other) if isinstance(other, dict) else NotImplemented

    def __or__(self: Any, other: Any) -> Any:
        return {**self, **other} if isinstance(other, dict) else NotImplemented

    def __ior__(self, other: Any) -> Any:
        Dict.update(self, other)
        return self

    @staticmethod
    def to_fields(obj: Any) -> dict[Any, Any]:
        return storage.to_fields(list(dict.items(obj)))

    @staticmethod
    def from_fields(cls: Any, fields: dict[Any, Any], into: Any) -> Any:
        return _refill(dict, cls, fields, into)


def _merged(first: Any, second: Any, result: Any) -> Any:
    result.update(first)
    result.update(second)
    return result


@methods_of(collections.defaultdict)
class DefaultDict(Dict):
    def __init__(self, factory: Any = None, /, *source: Any, **named: Any) -> None:
        self._factory_ = factory
        Dict.update(self, *source, **named)

    @property
    def default_factory(self) -> Any:
        return self._factory_

    @default_factory.setter
    def default_factory(self, factory: Any) -> None:
        self._factory_ = factory

    def __missing__(self, key: Any) -> Any:
        factory = self._factory_
        if factory is None:
            raise KeyError(key)
        self[key] = value = factory()
        return value

    def copy(self) -> Any:
        return type(self)(self._factory_, self)

    __copy__ = copy

    def __or__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        return _merged(self, other, type(self)(self._factory_))

    def __ror__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        return _merged(other, self, type(self)(self._factory_))

    @staticmethod
    def to_fields(obj: Any) -> dict[Any, Any]:
        return Dict.to_fields(obj) | {"_factory_": obj.default_factory}

    @staticmethod
    def from_fields(cls: Any, fields: dict[Any, Any], into: Any) -> Any:
        result = _refill(dict, cls, fields, into)
        result.default_factory = fields.get("_factory_")
        return result


@methods_of(collections.OrderedDict)
class OrderedDict(Dict):
    """Unlike `dict`, it goes through a subclass's `__setitem__`."""

    def update(self, source: Any = (), /, **named: Any) -> None:
        for key, value in _pairs(source):
            self[key] = value
        for key, value in walk(named):
            self[key] = value

    __init__ = update

    def __ior__(self, other: Any) -> Any:
        OrderedDict.update(self, other)
        return self

    def setdefault(self, key: Any, default: Any = None) -> Any:
        if key in self:
            return self[key]
        self[key] = default
        return default

    def popitem(self, last: Any = True) -> Any:
        for backwards in (False, True):
            if backwards == bool(last):
                for key, value in walk(self, backwards):
                    take(self, key)
                    return key, value
        raise KeyError("dictionary is empty")

    def move_to_end(self, key: Any, last: Any = True) -> None:
        if fetch(self, key) is None:
            raise KeyError(key)
        # The key that is kept is the one in the dict, which may be of another class.
        for mine, value in [pair for pair in walk(self) if same(pair[0], key) == bool(last)]:
            take(self, mine)
            put(self, mine, value)

    def copy(self) -> Any:
        return type(self)(self)

    def __eq__(self, other: Any) -> Any:
        if not isinstance(other, dict):
            return NotImplemented
        is_ordered = isinstance(other, collections.OrderedDict)
        return _equal(self, other) and (not is_ordered or [*self] == [*other])

    def __ne__(self, other: Any) -> Any:
        return not OrderedDict.__eq__(self, other) if isinstance(other, dict) else NotImplemented

    def __or__(self, other: Any) -> Any:
        return _merged(self, other, type(self)()) if isinstance(other, dict) else NotImplemented

    def __ror__(self, other: Any) -> Any:
        return _merged(other, self, type(self)()) if isinstance(other, dict) else NotImplemented

    @staticmethod
    def to_fields(obj: Any) -> dict[Any, Any]:
        return storage.to_fields(list(collections.OrderedDict.items(obj)))

    @staticmethod
    def from_fields(cls: Any, fields: dict[Any, Any], into: Any) -> Any:
        return _refill(collections.OrderedDict, cls, fields, into)


@models("_collections:_count_elements")
def count_elements(counts: Any, items: Any, /) -> None:
    for item in items:
        counts[item] = counts.get(item, 0) + 1
