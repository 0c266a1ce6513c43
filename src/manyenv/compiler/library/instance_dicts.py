"""`vars(obj)` and `obj.__dict__`, as a view of the object's fields."""

import copy
from collections.abc import Iterator
from typing import Any

from manyenv.compiler.library.primitives import (
    attribute_order,
    constants,
    delete_field,
    field_names,
    get_field,
    has_field,
    is_choice,
    record,
    set_field,
    unrolled,
)
from manyenv.compiler.library.registry import models


def _names(key: Any) -> Iterator[Any]:
    if not (type(key) is str and is_choice(key)):
        raise NotImplementedError(
            "the name of this attribute is made at run time", "keep the values in a dict"
        )
    return constants(key)


class InstanceDict:
    _stands_for_ = dict
    owner: Any

    def __contains__(self, key: Any) -> Any:
        for name in _names(key):
            return has_field(self.owner, name)

    def get(self, key: Any, default: Any = None, /) -> Any:
        for name in _names(key):
            return get_field(self.owner, name) if has_field(self.owner, name) else default

    def __getitem__(self, key: Any) -> Any:
        for name in _names(key):
            if has_field(self.owner, name):
                return get_field(self.owner, name)
        raise KeyError(key)

    def __setitem__(self, key: Any, value: Any) -> None:
        for name in _names(key):
            set_field(self.owner, name, value)

    def setdefault(self, key: Any, default: Any = None, /) -> Any:
        if key not in self:
            self[key] = default
        return self[key]

    def pop(self, key: Any, /, *default: Any) -> Any:
        if default and key not in self:
            return default[0]
        value = self[key]
        for name in _names(key):
            delete_field(self.owner, name)
        return value

    def __delitem__(self, key: Any) -> None:
        self.pop(key)

    def update(self, source: Any = (), /, **named: Any) -> None:
        if type(source) is InstanceDict:
            # Here the order does not matter.
            for name in unrolled(field_names(source.owner)):
                if name in source:
                    self[name] = source[name]
        else:
            for name, value in dict(source).items():
                self[name] = value
        for name, value in named.items():
            self[name] = value

    def keys(self) -> Any:
        return self.copy().keys()

    def __iter__(self) -> Iterator[Any]:
        return unrolled(self._present())

    def __len__(self) -> Any:
        return len(self._present())

    def values(self) -> Iterator[Any]:
        for name in self:
            yield get_field(self.owner, name)

    def items(self) -> Iterator[Any]:
        for name in self:
            yield name, get_field(self.owner, name)

    def copy(self) -> Any:
        return {name: get_field(self.owner, name) for name in self}

    __copy__ = copy

    def __deepcopy__(self, memo: Any) -> Any:
        return copy.deepcopy(self.copy(), memo)

    def _present(self) -> Any:
        names = attribute_order(self.owner)
        for name in unrolled(names):
            if not has_field(self.owner, name):
                raise RuntimeError(
                    "compiled code cannot list the attributes of a half-built object"
                )
        return names

    def __getattr__(self, name: str) -> Any:
        raise NotImplementedError(f"`{name}` of an object's `__dict__`")

    def _refuse(self, *args: Any) -> Any:
        raise NotImplementedError("this use of an object's `__dict__`", "use a copy of it")

    __eq__ = __ne__ = __or__ = __ror__ = __ior__ = __reversed__ = _refuse

    @staticmethod
    def to_python(fields: dict[str, Any]) -> Any:
        return vars(fields["owner"])


def view_of(obj: Any) -> Any:
    return record(InstanceDict, owner=obj)


@models(vars)
def vars_(obj: Any, /) -> Any:
    return obj.__dict__
