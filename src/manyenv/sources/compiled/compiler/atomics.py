"""What compiled code needs to work with other threads, over pointers to 64-bit words."""

import sys
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.extending import intrinsic

_I32, _I64 = ir.IntType(32), ir.IntType(64)
_WORD, _WORDS = types.int64, types.CPointer(types.int64)


def _on_word(operation: Callable[..., Any]) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words, index, *rest = args
        return operation(builder, builder.gep(words, [index]), *rest)

    return generate


@intrinsic
def load(typing: Any, words: Any, index: Any) -> Any:
    return _WORD(_WORDS, _WORD), _on_word(lambda b, word: b.load_atomic(word, "acquire", 8))


@intrinsic
def store(typing: Any, words: Any, index: Any, value: Any) -> Any:
    def release(builder: Any, word: Any, value: Any) -> Any:
        builder.store_atomic(value, word, "release", 8)
        return value

    return _WORD(_WORDS, _WORD, _WORD), _on_word(release)


@intrinsic
def add(typing: Any, words: Any, index: Any, value: Any) -> Any:
    """Returns what the word held before, as does `swap`."""
    generate = _on_word(lambda b, word, value: b.atomic_rmw("add", word, value, "seq_cst"))
    return _WORD(_WORDS, _WORD, _WORD), generate


@intrinsic
def swap(typing: Any, words: Any, index: Any, value: Any) -> Any:
    generate = _on_word(lambda b, word, value: b.atomic_rmw("xchg", word, value, "seq_cst"))
    return _WORD(_WORDS, _WORD, _WORD), generate


@intrinsic
def at(typing: Any, address: Any) -> Any:
    """The words at an address."""
    return _WORDS(_WORD), lambda context, b, signature, args: b.inttoptr(args[0], _I64.as_pointer())


@intrinsic
def call(typing: Any, function: Any, words: Any, flag: Any) -> Any:
    """Call C's `int function(void *, int)`. The function may ignore either argument."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return builder.sext(_call(builder, _I32, *args), _I64)

    return _WORD(_WORD, _WORDS, types.int32), generate


@intrinsic
def clock(typing: Any, function: Any) -> Any:
    """Nanoseconds from Python's own clock, which since 3.13 answers through its argument."""

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        if sys.version_info < (3, 13):
            return _call(builder, _I64, args[0])
        answer = cgutils.alloca_once(builder, _I64)
        _call(builder, _I32, args[0], answer)
        return builder.load(answer)

    return _WORD(_WORD), generate


def _call(builder: Any, returns: Any, address: Any, *arguments: Any) -> Any:
    kind = ir.FunctionType(returns, [argument.type for argument in arguments])
    return builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)
