"""`pygame.Rect`, and blank surfaces, which games make even when they draw nothing."""

import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import (
    call_out_like,
    cast,
    dynamic,
    get_field,
    new,
    set_field,
    unrolled,
)
from manyenv.compiler.library.registry import (
    called_back_for,
    methods_of,
    models,
    outlined,
    specialized,
    static,
)

_ABOVE, _BELOW, _LEFT, _RIGHT = 1, 2, 4, 8


@static
def _truncates(cls: Any) -> bool:
    """Whether it drops the fraction of a float that is assigned, as not every pygame does."""
    rect = cls(0, 0, 0, 0)
    rect.x = 0.9
    return bool(rect.x == 0)


@static
def _halves_by_shift(cls: Any) -> bool:
    return bool(cls(0, 0, -3, 0).centerx == -2)


def _wrapped(number: Any) -> Any:
    return cast(cast(number, np.int32), int)


@specialized
def _int(number: Any) -> Any:
    if not isinstance(number, int | float | np.integer):
        raise NotImplementedError("a coordinate is neither an int nor a float")
    return _wrapped(number if isinstance(number, float) else int(number))


@specialized
def _pair(*args: Any) -> Any:
    x, y = args if len(args) == 2 else args[0]
    return _int(x), _int(y)


@specialized
def _four(*args: Any) -> Any:
    if len(args) == 4:
        return _int(args[0]), _int(args[1]), _int(args[2]), _int(args[3])
    if len(args) == 2:
        return *_pair(args[0]), *_pair(args[1])
    if len(args) == 1 and _is_rect(type(args[0])):
        return _box(args[0])
    if len(args) == 1 and isinstance(args[0], tuple | list):
        return _four(*args[0])
    raise NotImplementedError("a rectangle is given in a form that the compiler does not know")


@static
def _is_rect(cls: type) -> bool:
    return any(base.__name__ == "Rect" and "pygame" in base.__module__ for base in cls.__mro__)


def _box(rect: Any) -> Any:
    return rect._x_, rect._y_, rect._w_, rect._h_


def _divided(a: int, b: int) -> int:
    """As in C."""
    return a // b if (a < 0) == (b < 0) else -(-a // b)


def _half(rect: Any, length: int) -> int:
    return length >> 1 if _halves_by_shift(type(rect)) else _divided(length, 2)


def _overlaps(start: int, length: int, other: int, other_length: int) -> Any:
    if length == 0 or other_length == 0:
        return False
    begins_before = start + min(length, 0) < other + max(other_length, 0)
    return begins_before and start + max(length, 0) > other + min(other_length, 0)


def _region(x: int, y: int, left: int, top: int, right: int, bottom: int) -> int:
    vertical = _ABOVE if y < top else _BELOW if y > bottom else 0
    return vertical | (_LEFT if x < left else _RIGHT if x > right else 0)


@outlined
def _clip_line(box: Any, x1: int, y1: int, x2: int, y2: int) -> Any:
    """Cohen and Sutherland's algorithm, in integers as SDL has it."""
    x, y, w, h = box
    left, top = x + min(w, 0), y + min(h, 0)
    right, bottom = left + abs(w) - 1, top + abs(h) - 1
    while w and h:
        first = _region(x1, y1, left, top, right, bottom)
        second = _region(x2, y2, left, top, right, bottom)
        if first & second:
            break
        if not first | second:
            return (x1, y1), (x2, y2)
        outside = first or second
        if outside & (_ABOVE | _BELOW):
            y = top if outside & _ABOVE else bottom
            x = x1 + _divided((x2 - x1) * (y - y1), y2 - y1)
        else:
            x = left if outside & _LEFT else right
            y = y1 + _divided((y2 - y1) * (x - x1), x2 - x1)
        if first:
            x1, y1 = x, y
        else:
            x2, y2 = x, y
    return ()


def _assigned(rect: Any, value: Any) -> Any:
    if isinstance(value, float) and not _truncates(type(rect)):
        raise NotImplementedError("this version of pygame rounds a float that is assigned")
    return _int(value)


def _edge(is_vertical: bool, offset: Callable[[Any, int], int]) -> Any:
    def read(self: Any) -> Any:
        start, length = (self._y_, self._h_) if is_vertical else (self._x_, self._w_)
        return _wrapped(start + offset(self, length))

    def write(self: Any, value: Any) -> None:
        if is_vertical:
            self._y_ = _wrapped(_assigned(self, value) - offset(self, self._h_))
        else:
            self._x_ = _wrapped(_assigned(self, value) - offset(self, self._w_))

    return property(read, write)


def _length(name: str) -> Any:
    def write(self: Any, value: Any) -> None:
        set_field(self, name, _assigned(self, value))

    return property(lambda self: get_field(self, name), write)


def _point(across: Any, down: Any) -> Any:
    read_x, read_y, write_x, write_y = across.fget, down.fget, across.fset, down.fset

    def write(self: Any, value: Any) -> None:
        x, y = value
        write_x(self, x)
        write_y(self, y)

    return property(lambda self: (read_x(self), read_y(self)), write)


@methods_of("pygame.rect:Rect")
class Rect:
    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return new(cls, _x_=0, _y_=0, _w_=0, _h_=0)

    def __init__(self: Any, *args: Any) -> None:
        self._x_, self._y_, self._w_, self._h_ = _four(*args)

    x = left = _edge(False, lambda rect, length: 0)
    y = top = _edge(True, lambda rect, length: 0)
    right = _edge(False, lambda rect, length: length)
    bottom = _edge(True, lambda rect, length: length)
    centerx, centery = _edge(False, _half), _edge(True, _half)
    w = width = _length("_w_")
    h = height = _length("_h_")
    size, center = _point(w, h), _point(centerx, centery)
    topleft, midtop, topright = _point(x, y), _point(centerx, y), _point(right, y)
    midleft, midright = _point(x, centery), _point(right, centery)
    bottomleft, bottomright = _point(x, bottom), _point(right, bottom)
    midbottom = _point(centerx, bottom)

    def __len__(self) -> int:
        return 4

    def __bool__(self: Any) -> bool:
        return bool(self._w_ != 0 and self._h_ != 0)

    def __iter__(self) -> Iterator[int]:
        yield from unrolled(_box(self))

    def __getitem__(self, index: Any) -> Any:
        if not isinstance(index, int | np.integer):
            raise NotImplementedError("a rectangle's index is not an int")
        if not -4 <= index < 4:
            raise IndexError("Invalid rect Index")
        return _box(self)[index]

    def __eq__(self, other: Any) -> Any:
        return other is not None and _box(self) == _four(other)

    def __ne__(self, other: Any) -> Any:
        return not self == other

    def copy(self) -> Any:
        x, y, w, h = _box(self)
        return new(type(self), _x_=x, _y_=y, _w_=w, _h_=h)

    __copy__ = copy

    def update(self: Any, *args: Any) -> None:
        self._x_, self._y_, self._w_, self._h_ = _four(*args)

    def move_ip(self: Any, *args: Any) -> None:
        x, y = _pair(*args)
        self._x_, self._y_ = _wrapped(self._x_ + x), _wrapped(self._y_ + y)

    def move(self, *args: Any) -> Any:
        moved = Rect.copy(self)
        Rect.move_ip(moved, *args)
        return moved

    def inflate_ip(self: Any, *args: Any) -> None:
        w, h = _pair(*args)
        Rect.move_ip(self, -_divided(w, 2), -_divided(h, 2))
        self._w_, self._h_ = _wrapped(self._w_ + w), _wrapped(self._h_ + h)

    def inflate(self, *args: Any) -> Any:
        inflated = Rect.copy(self)
        Rect.inflate_ip(inflated, *args)
        return inflated

    def collidepoint(self, *args: Any) -> Any:
        (x, y, w, h), (across, down) = _box(self), _pair(*args)
        return x <= across < x + w and y <= down < y + h

    def colliderect(self, *args: Any) -> Any:
        (x, y, w, h), other = _box(self), _four(*args)
        return _overlaps(x, w, other[0], other[2]) and _overlaps(y, h, other[1], other[3])

    def collidelist(self, others: Any) -> int:
        for i, other in enumerate(others):
            if Rect.colliderect(self, other):
                return i
        return -1

    def contains(self, *args: Any) -> Any:
        (x, y, w, h), (left, top, width, height) = _box(self), _four(*args)
        inside = x <= left < x + w and y <= top < y + h
        return inside and left + width <= x + w and top + height <= y + h

    def clipline(self, *args: Any) -> Any:
        return _clip_line(_box(self), *_four(*args))

    @staticmethod
    def to_fields(obj: Any) -> dict[str, Any]:
        return dict(zip(("_x_", "_y_", "_w_", "_h_"), obj[:], strict=True))

    @staticmethod
    def from_fields(cls: Any, fields: dict[str, Any], into: Any) -> Any:
        obj = cls.__new__(cls) if into is None else into
        obj[:] = fields["_x_"], fields["_y_"], fields["_w_"], fields["_h_"]
        return obj


@methods_of("pygame.surface:Surface")
class Surface:
    """Only its size. Its pixels stay in Python, where one that compiled code has made is blank."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Any:
        return new(cls, _w_=0, _h_=0, _is_blank_=dynamic(True))

    def __init__(self: Any, size: Any) -> None:
        self._w_, self._h_ = _pair(size)
        if self._w_ < 0 or self._h_ < 0:
            raise _pygame_error()("Invalid resolution for Surface")

    def get_size(self: Any) -> Any:
        return self._w_, self._h_

    def get_width(self: Any) -> Any:
        return self._w_

    def get_height(self: Any) -> Any:
        return self._h_

    def copy(self, memo: Any = None) -> Any:
        raise NotImplementedError("compiled code cannot copy the pixels of a pygame.Surface")

    __copy__ = __deepcopy__ = copy

    @staticmethod
    def to_fields(obj: Any) -> dict[str, Any]:
        return {"_w_": obj.get_width(), "_h_": obj.get_height(), "_is_blank_": False}

    @staticmethod
    def from_fields(cls: Any, fields: dict[str, Any], into: Any) -> Any:
        if into is not None:
            return into
        if not fields["_is_blank_"]:
            raise TypeError("compiled code cannot hand out the pixels of a pygame.Surface")
        surface = cls.__new__(cls)
        sys.modules["pygame"].Surface.__init__(surface, (fields["_w_"], fields["_h_"]))
        return surface


@static
def _pygame_error() -> Any:
    return sys.modules["pygame"].error


@called_back_for("pygame.font.init()")
def init_fonts() -> None:
    sys.modules["pygame.font"].init()


@models("pygame.font:init")
def _init_fonts() -> None:
    call_out_like(None, init_fonts)
