"""`self.np_random` in compiled code: Numba's `Generator`, aimed at a row's own PCG64 state.

Numba supplies the distributions. This adds `choice`, and a quicker and fuller `integers`.
"""

from typing import Any

import numpy as np
from numba.core import cgutils, types
from numba.core.extending import (
    intrinsic,
    overload_method,
    register_jitable,
    register_model,
)
from numba.np.numpy_support import is_nonelike
from numba.np.random import generator_core, generator_methods, random_methods  # noqa: F401

from manyenv.sources.compiled.compiler import pcg
from manyenv.sources.compiled.compiler.diagnostics import refuse


class RowGenerator(types.NumPyRandomGeneratorType):
    def __init__(self) -> None:
        super().__init__("np_random")
        self.name = "np_random"


register_model(RowGenerator)(generator_core.NumPyRandomGeneratorTypeModel)
ROW_GENERATOR = RowGenerator()


def make_generator(context: Any, builder: Any, words: Any) -> Any:
    generator = cgutils.create_struct_proxy(ROW_GENERATOR)(context, builder)
    bits = cgutils.create_struct_proxy(generator_core._bit_gen_type)(context, builder)
    bits.state = builder.ptrtoint(words, pcg.I64)
    for name, function in pcg.draw_functions(builder.module).items():
        setattr(bits, f"fnptr_{name}", builder.ptrtoint(function, pcg.I64))
    generator.bit_generator = bits._getvalue()
    return generator._getvalue()


@intrinsic
def plain_generator(typing: Any, generator: Any) -> Any:
    """The same generator with Numba's methods, past the ones defined here."""
    plain = types.NumPyRandomGeneratorType("generator")
    return plain(generator), lambda context, builder, signature, args: args[0]


@register_jitable
def _up_to(generator: Any, most: Any) -> Any:
    """An integer from 0 to `most`, drawn as NumPy does but with no array allocated."""
    bits, span = generator.bit_generator, np.uint64(most)
    if span == 0:
        return np.int64(0)
    if span < 0xFFFFFFFF:
        return np.int64(random_methods.buffered_bounded_lemire_uint32(bits, span))
    if span == 0xFFFFFFFF:
        return np.int64(generator_core.next_uint32(bits))
    if most == -1:
        return np.int64(generator_core.next_uint64(bits))
    return np.int64(random_methods.bounded_lemire_uint64(bits, span))


def _omitted(argument: Any) -> bool:
    return not isinstance(argument, types.Type) or isinstance(argument, types.Omitted)


@overload_method(RowGenerator, "integers", strict=False)
def _integers(
    self: Any,
    low: Any,
    high: Any = None,
    size: Any = None,
    dtype: Any = None,
    endpoint: Any = False,
) -> Any:
    if not all(
        isinstance(end, types.Integer | types.Boolean) or is_nonelike(end) for end in (low, high)
    ):
        raise refuse("np_random.integers() takes one integer for each end")
    from_zero = is_nonelike(high)
    ends = register_jitable((lambda low, _: (0, low)) if from_zero else (lambda *both: both))

    def one(self, low, high=None, size=None, dtype=None, endpoint=False):  # type: ignore[no-untyped-def]
        first, last = ends(low, high)
        if last < first or (last == first and not endpoint):
            raise ValueError("np_random.integers() needs low below high")
        return np.int64(first) + _up_to(self, np.int64(last) - np.int64(first) - (not endpoint))

    def many(self, low, high=None, size=None, dtype=None, endpoint=False):  # type: ignore[no-untyped-def]
        first, last = ends(low, high)
        return plain_generator(self).integers(first, last, size, np.int64, endpoint)

    def typed(self, low, high=None, size=None, dtype=None, endpoint=False):  # type: ignore[no-untyped-def]
        first, last = ends(low, high)
        return plain_generator(self).integers(first, last, size, dtype, endpoint)

    if not is_nonelike(dtype) and getattr(dtype, "typing_key", None) is not int:
        return typed
    return one if is_nonelike(size) else many


@register_jitable
def _weighted(generator: Any, count: int, p: Any) -> Any:
    if len(p) != count:
        raise ValueError("np_random.choice() needs one probability for each choice")
    total = 0.0
    for i in range(count):
        if not p[i] >= 0:
            raise ValueError("np_random.choice() needs probabilities of 0 or more")
        total += p[i]
    if abs(total - 1.0) > 3.5e-4:
        raise ValueError("np_random.choice() needs probabilities that sum to 1")
    draw, below = generator.random(), 0.0
    for i in range(count):
        below += p[i]
        if draw < below / total:
            return i
    return count - 1


@register_jitable
def _distinct(generator: Any, count: int, size: int) -> Any:
    """NumPy's draws for a sample without replacement: Floyd's, or a shuffle if it is large."""
    if size > count:
        raise ValueError("np_random.choice() cannot take more than there are without replacement")
    if count > 10_000 and size > count // 50:
        picks, first = np.arange(count), max(count - size, 1)
    else:
        picks, first = np.empty(size, np.int64), 1
        for i in range(size):
            most = count - size + i
            picks[i] = _up_to(generator, most)
            for j in range(i):
                if picks[j] == picks[i]:
                    picks[i] = most
    for i in range(len(picks) - 1, first - 1, -1):
        j = _up_to(generator, i)
        picks[i], picks[j] = picks[j], picks[i]
    return picks[len(picks) - size :]


@overload_method(RowGenerator, "choice", strict=False)
def _choice(self: Any, a: Any, size: Any = None, replace: Any = True, p: Any = None) -> Any:
    if not (is_nonelike(size) or isinstance(size, types.Integer)):
        raise refuse("np_random.choice() takes one integer as its size")
    if not _omitted(replace) and (is_nonelike(size) or not is_nonelike(p)):
        raise refuse("np_random.choice() takes `replace` only with a size, and without `p`")
    numbered = isinstance(a, types.Integer)
    count = register_jitable((lambda a: a) if numbered else (lambda a: len(a)))
    pick = register_jitable((lambda a, i: i) if numbered else (lambda a, i: np.asarray(a)[i]))
    draw = register_jitable((lambda self, n, p: self.integers(n)) if is_nonelike(p) else _weighted)

    def one(self, a, size=None, replace=True, p=None):  # type: ignore[no-untyped-def]
        return pick(a, draw(self, count(a), p))

    def many(self, a, size=None, replace=True, p=None):  # type: ignore[no-untyped-def]
        if not replace:
            return pick(a, _distinct(self, count(a), size))
        picks = np.empty(size, np.int64)
        for i in range(size):
            picks[i] = draw(self, count(a), p)
        return pick(a, picks)

    return one if is_nonelike(size) else many
