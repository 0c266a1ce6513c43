"""NumPy's default bit generator and its seeding, as LLVM code over five words of a row.

PCG64 is O'Neill's XSL RR 128/64 generator. The constants, the order of the words and the hash
that spreads a seed over them are those of `numpy.random.PCG64` and `SeedSequence`.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

I32, I64, I128 = ir.IntType(32), ir.IntType(64), ir.IntType(128)
_MULTIPLIER = 0x2360ED051FC65DA44385DF649FCCF645
_STATE, _INCREMENT, _SPARE = 0, 2, 4


def draw_functions(module: ir.Module) -> dict[str, ir.Function]:
    """The three functions of a bit generator, each of the address of its state."""
    return {
        "next_uint64": _define(module, "next_uint64", I64, _next_uint64),
        "next_uint32": _define(module, "next_uint32", I32, _next_uint32),
        "next_double": _define(module, "next_double", ir.DoubleType(), _next_double),
    }


def seed(builder: ir.IRBuilder, words: Any, seed_words: Any) -> None:
    """Set the state to that of `np.random.default_rng(seed)`, for a seed of two 64-bit words."""
    whole = _load_wide(builder, seed_words, 0)
    entropy = [builder.trunc(builder.lshr(whole, I128(32 * i)), I32) for i in range(4)]

    def fold(value: Any) -> Any:
        return builder.xor(value, builder.lshr(value, I32(16)))

    def hasher(constant: int, multiplier: int) -> Callable[[Any], Any]:
        def hash_next(value: Any) -> Any:
            nonlocal constant
            value = builder.xor(value, I32(constant))
            constant = constant * multiplier % 2**32
            return fold(builder.mul(value, I32(constant)))

        return hash_next

    absorb = hasher(0x43B0D7E5, 0x931E8875)
    pool = [absorb(word) for word in entropy]
    for source in range(4):
        for target in range(4):
            if source != target:
                left = builder.mul(pool[target], I32(0xCA01F9DD))
                right = builder.mul(absorb(pool[source]), I32(0x4973F715))
                pool[target] = fold(builder.sub(left, right))
    squeeze = hasher(0x8B51F9DD, 0x58F38DED)
    output = [builder.zext(squeeze(pool[i % 4]), I128) for i in range(8)]

    def join(parts: list[Any]) -> Any:
        total = I128(0)
        for part, shift in zip(parts, (64, 96, 0, 32), strict=True):
            total = builder.or_(total, builder.shl(part, I128(shift)))
        return total

    increment = builder.or_(builder.shl(join(output[4:]), I128(1)), I128(1))
    state = _advance(builder, builder.add(increment, join(output[:4])), increment)
    _store_wide(builder, words, _STATE, state)
    _store_wide(builder, words, _INCREMENT, increment)
    builder.store(I64(0), _word(builder, words, _SPARE))


def _define(module: ir.Module, name: str, returns: ir.Type, body: Any) -> ir.Function:
    name = f"manyenv_pcg_{name}"
    if name not in module.globals:
        function = ir.Function(module, ir.FunctionType(returns, [I64]), name)
        function.linkage = "linkonce_odr"
        builder = ir.IRBuilder(function.append_basic_block())
        builder.ret(body(builder, builder.inttoptr(function.args[0], I64.as_pointer())))
    return module.globals[name]


def _next_uint64(builder: ir.IRBuilder, words: Any) -> Any:
    increment = _load_wide(builder, words, _INCREMENT)
    state = _advance(builder, _load_wide(builder, words, _STATE), increment)
    _store_wide(builder, words, _STATE, state)
    high = builder.trunc(builder.lshr(state, I128(64)), I64)
    mixed = builder.xor(high, builder.trunc(state, I64))
    turn = builder.lshr(high, I64(58))
    wrapped = builder.shl(mixed, builder.and_(builder.neg(turn), I64(63)))
    return builder.or_(builder.lshr(mixed, turn), wrapped)


def _next_uint32(builder: ir.IRBuilder, words: Any) -> Any:
    """The low half of a draw, then its high half, which waits in the spare word under a flag."""
    slot = _word(builder, words, _SPARE)
    spare, before = builder.load(slot), _load_wide(builder, words, _STATE)
    waiting = builder.icmp_unsigned(">=", spare, I64(2**32))
    # Drawing anyway, and undoing it, costs less than a branch that goes each way half the time.
    draw = _next_uint64(builder, words)
    after = _load_wide(builder, words, _STATE)
    _store_wide(builder, words, _STATE, builder.select(waiting, before, after))
    kept = builder.or_(builder.lshr(draw, I64(32)), I64(2**32))
    builder.store(builder.select(waiting, builder.and_(spare, I64(2**32 - 1)), kept), slot)
    return builder.trunc(builder.select(waiting, spare, draw), I32)


def _next_double(builder: ir.IRBuilder, words: Any) -> Any:
    top = builder.lshr(_next_uint64(builder, words), I64(11))
    return builder.fmul(builder.sitofp(top, ir.DoubleType()), ir.DoubleType()(2.0**-53))


def _advance(builder: ir.IRBuilder, state: Any, increment: Any) -> Any:
    return builder.add(builder.mul(state, I128(_MULTIPLIER)), increment)


def _word(builder: ir.IRBuilder, words: Any, index: int) -> Any:
    return builder.gep(words, [I64(index)])


def _load_wide(builder: ir.IRBuilder, words: Any, index: int) -> Any:
    low, high = (builder.zext(builder.load(_word(builder, words, index + i)), I128) for i in (0, 1))
    return builder.or_(low, builder.shl(high, I128(64)))


def _store_wide(builder: ir.IRBuilder, words: Any, index: int, value: Any) -> None:
    for i in (0, 1):
        half = builder.trunc(builder.lshr(value, I128(64 * i)), I64)
        builder.store(half, _word(builder, words, index + i))
