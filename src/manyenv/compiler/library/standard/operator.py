"""`operator`."""

import operator
from typing import Any

from manyenv.compiler.library.equality import same
from manyenv.compiler.library.primitives import is_constant, record
from manyenv.compiler.library.registry import methods_of, models, static


def _model_each(**functions: Any) -> None:
    for name, model in functions.items():
        models(getattr(operator, name))(model)


_model_each(
    lt=lambda a, b, /: a < b,
    le=lambda a, b, /: a <= b,
    eq=lambda a, b, /: a == b,
    ne=lambda a, b, /: a != b,
    ge=lambda a, b, /: a >= b,
    gt=lambda a, b, /: a > b,
    is_=lambda a, b, /: a is b,
    is_not=lambda a, b, /: a is not b,
    not_=lambda a, /: not a,
    truth=lambda a, /: bool(a),
    neg=lambda a, /: -a,
    pos=lambda a, /: +a,
    inv=lambda a, /: ~a,
    invert=lambda a, /: ~a,
    add=lambda a, b, /: a + b,
    sub=lambda a, b, /: a - b,
    mul=lambda a, b, /: a * b,
    matmul=lambda a, b, /: a @ b,
    truediv=lambda a, b, /: a / b,
    floordiv=lambda a, b, /: a // b,
    mod=lambda a, b, /: a % b,
    pow=lambda a, b, /: a**b,
    lshift=lambda a, b, /: a << b,
    rshift=lambda a, b, /: a >> b,
    and_=lambda a, b, /: a & b,
    or_=lambda a, b, /: a | b,
    xor=lambda a, b, /: a ^ b,
    contains=lambda a, b, /: b in a,
    getitem=lambda a, b, /: a[b],
    countOf=lambda a, b, /: sum(1 for item in a if same(item, b)),
    call=lambda function, /, *args, **kwargs: function(*args, **kwargs),
)


@models(operator.setitem)
def setitem(a: Any, key: Any, value: Any, /) -> None:
    a[key] = value


@models(operator.delitem)
def delitem(a: Any, key: Any, /) -> None:
    del a[key]


@models(operator.iadd)
def iadd(a: Any, b: Any, /) -> Any:
    a += b
    return a


@models(operator.isub)
def isub(a: Any, b: Any, /) -> Any:
    a -= b
    return a


@models(operator.imul)
def imul(a: Any, b: Any, /) -> Any:
    a *= b
    return a


@models(operator.iand)
def iand(a: Any, b: Any, /) -> Any:
    a &= b
    return a


@models(operator.ior)
def ior(a: Any, b: Any, /) -> Any:
    a |= b
    return a


@models(operator.ixor)
def ixor(a: Any, b: Any, /) -> Any:
    a ^= b
    return a


@models(operator.itruediv)
def itruediv(a: Any, b: Any, /) -> Any:
    a /= b
    return a


@models(operator.ifloordiv)
def ifloordiv(a: Any, b: Any, /) -> Any:
    a //= b
    return a


@models(operator.imod)
def imod(a: Any, b: Any, /) -> Any:
    a %= b
    return a


@models(operator.ipow)
def ipow(a: Any, b: Any, /) -> Any:
    a **= b
    return a


@models(operator.ilshift)
def ilshift(a: Any, b: Any, /) -> Any:
    a <<= b
    return a


@models(operator.irshift)
def irshift(a: Any, b: Any, /) -> Any:
    a >>= b
    return a


@static
def _arguments_of(getter: Any) -> Any:
    return getter.__reduce__()[1]


@models(operator.itemgetter)
def itemgetter(first: Any, /, *rest: Any) -> Any:
    keys = (first, *rest)
    return _real(operator.itemgetter, keys) if is_constant(keys) else record(_Items, keys=keys)


@models(operator.attrgetter)
def attrgetter(*names: Any) -> Any:
    if not is_constant(names):
        raise NotImplementedError("names of attributes that are not constants")
    return _real(operator.attrgetter, names)


_getters: dict[Any, Any] = {}


@static
def _real(cls: Any, arguments: Any) -> Any:
    return _getters.setdefault((cls, repr(arguments), *map(type, arguments)), cls(*arguments))


def _get_items(obj: Any, keys: Any) -> Any:
    return obj[keys[0]] if len(keys) == 1 else tuple([obj[key] for key in keys])


class _Items:
    keys: Any

    def __call__(self, obj: Any, /) -> Any:
        return _get_items(obj, self.keys)


@methods_of(operator.itemgetter)
class ItemGetter:
    def __call__(self, obj: Any, /) -> Any:
        return _get_items(obj, _arguments_of(self))


@static
def _parts_of(path: str) -> tuple[str, ...]:
    return tuple(path.split("."))


def _follow(obj: Any, path: str) -> Any:
    for name in _parts_of(path):
        obj = getattr(obj, name)
    return obj


@methods_of(operator.attrgetter)
class AttributeGetter:
    def __call__(self, obj: Any, /) -> Any:
        found = tuple([_follow(obj, path) for path in _arguments_of(self)])
        return found[0] if len(found) == 1 else found
