"""The calls that a trace may hold: those with no effect, which are safe on any arguments."""

import math

from manyenv.compiler.abi import WORD
from manyenv.compiler.columns.expressions import Expressions, Node, Untraceable
from manyenv.compiler.columns.memory import Local, Memory
from manyenv.compiler.ir.nodes import F64, I1, I64

_LIBM = frozenset(
    name + suffix
    for names in (
        "sin cos tan asin acos atan atan2 sinh cosh tanh asinh acosh atanh exp exp2 expm1",
        "log log2 log10 log1p pow cbrt erf erfc hypot fmod remainder nextafter",
    )
    for name in names.split()
    for suffix in ("", "f")
)
# These become instructions, at any vector width.
_INLINE = ("llvm.", "manyenv_")


def scalar_call(node: Node) -> bool:
    """Whether a node calls a function that takes one row's numbers at a time."""
    return node.op == "ufunc" or (node.op == "call" and node.detail in _LIBM)


def pure_call(x: Expressions, symbol: str, type: str, args: list[Node]) -> tuple[Node, list[Node]]:
    """Its value, and the guards under which that holds."""
    if symbol == "fmod":
        return _fmod(x, *args)
    if symbol not in _LIBM and not symbol.startswith(_INLINE):
        raise Untraceable(f"calls {symbol}() of a C library")
    return x.make("call", type, *args, detail=symbol), []


def _fmod(x: Expressions, a: Node, b: Node) -> tuple[Node, list[Node]]:
    """Exact: the quotient is right or one too large, and neither remainder needs rounding."""

    def call(name: str, *args: Node) -> Node:
        return x.make("call", F64, *args, detail=f"llvm.{name}.f64")

    top, bottom = call("fabs", a), call("fabs", b)
    quotient = call("trunc", x.make("fdiv", F64, top, bottom))
    rest = call("fma", x.make("fneg", F64, quotient), bottom, top)
    overshot = x.compare("olt", rest, x.immediate(0.0, F64))
    rest = x.select(overshot, x.make("fadd", F64, rest, bottom), rest)
    is_small = x.compare("olt", quotient, x.immediate(2.0**52, F64))
    is_finite = x.compare("olt", bottom, x.immediate(math.inf, F64))
    return call("copysign", rest, a), [x.make("and", I1, is_small, is_finite)]


def ufunc_call(x: Expressions, memory: Memory, args: list[Node]) -> None:
    """One of NumPy's inner loops, as `call_loop` calls it on scalars, with one result."""
    function, addresses, lengths, _, data = args

    def word(start: Node, index: int) -> Node:
        return memory.load(x.make("add", I64, start, x.constant(WORD * index)), I64)

    count = (x.terms(lengths)[1] - x.terms(addresses)[1]) // WORD
    *inputs, output = (word(addresses, i) for i in range(count))
    for address in inputs:
        terms, offset = x.terms(address)
        if not all(type(t.detail) is Local and (t.detail, offset) in memory.words for t in terms):
            raise Untraceable("calls a ufunc that has several results")
    words = (word(address, 0) for address in inputs)
    memory.store(output, x.make("ufunc", I64, function, data, *words))
