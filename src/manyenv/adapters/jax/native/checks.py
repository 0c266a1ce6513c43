"""The checks that a pool makes on actions, and the one on results that JAX narrows."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.adapters.jax.native.code import I64, Array, Code, element_type
from manyenv.adapters.jax.outputs import Output
from manyenv.core.layout import Leaf
from manyenv.core.values import integer_limits

_FLOAT = np.dtype(np.float64)


def check_actions(code: Code, batch: Array, rows: int, leaf: Leaf, mask: Array | None) -> None:
    b = code.b
    name, space = leaf.name, f"{leaf.space!s:.120}"

    def refuse(is_bad: Callable[[Any, Any], Any], problem: str) -> None:
        def complain(row: int, value: Any) -> Exception:
            return ValueError(f"env {row}: {name} {problem.format(value)}; its space is {space}")

        code.refuse(batch, rows, is_bad, complain, mask)

    if batch.dtype.kind == "f":
        refuse(lambda value, _: b.fcmp_unordered("uno", value, value), "is NaN")
    if leaf.dtype.kind == "f":
        return
    if batch.dtype.kind == "f":
        floor = code.module.declare_intrinsic("llvm.floor", [element_type(batch.dtype)])
        refuse(
            lambda value, _: b.fcmp_ordered("!=", b.call(floor, [value]), value),
            f"must fit {leaf.dtype}, got {{}}",
        )
    limits = integer_limits(leaf.space) or _range_of(leaf.dtype)
    low, high = (np.broadcast_to(limit, leaf.shape).ravel().tolist() for limit in limits)
    refuse(_outside(code, batch.dtype, low, high), "{} is out of range")


def check_fit(
    code: Code, values: Array, rows: int, output: Output, dtype: np.dtype, first_row: Any = 0
) -> None:
    if dtype.kind in "iu" and dtype != values.dtype:
        low, high = _range_of(dtype)
        code.refuse(
            values,
            rows,
            _outside(code, values.dtype, [low], [high]),
            lambda row, value: ValueError(output.overflow(row, value, dtype)),
            first_row=first_row,
        )


def _range_of(dtype: np.dtype) -> tuple[int, int]:
    return (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _outside(code: Code, dtype: np.dtype, low: list[int], high: list[int]) -> Callable[..., Any]:
    """The test of an element against the limits for its place in a row."""
    b = code.b
    if dtype.kind == "f":
        # An upper limit such as 2**63 - 1 is no float, but the next integer is.
        lows, highs = np.array(low, _FLOAT), np.array([limit + 1 for limit in high], _FLOAT)
    else:
        least, most = _range_of(dtype)
        pairs = [(max(lo, least), min(hi, most)) for lo, hi in zip(low, high, strict=True)]
        pairs = [(lo, hi) if lo <= hi else (1, 0) for lo, hi in pairs]
        lows, highs = np.array(pairs, np.uint8 if dtype.kind == "b" else dtype).reshape(-1, 2).T
    uniform = len(set(zip(low, high, strict=True))) <= 1
    tables = [code.constant(limits[:1] if uniform else limits) for limits in (lows, highs)]

    def is_outside(value: Any, index: Any) -> Any:
        place = 0 if uniform else b.urem(index, I64(len(low)))
        lowest, highest = (code.get(table, place) for table in tables)
        if dtype.kind == "f":
            value = code.cast(value, dtype, _FLOAT)
            return b.or_(b.fcmp_ordered("<", value, lowest), b.fcmp_ordered(">=", value, highest))
        compare = b.icmp_signed if dtype.kind == "i" else b.icmp_unsigned
        return b.or_(compare("<", value, lowest), compare(">", value, highest))

    return is_outside
