"""Compiled checks that raise where Numba would go on with a wrong value."""

from collections.abc import Callable
from typing import Any

from numba.core import types
from numba.core.extending import intrinsic


def _raising(failed: Callable[..., Any], error: type, message: str) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        with builder.if_then(failed(builder, *args), likely=False):
            context.call_conv.return_user_exc(builder, error, (message,))
        return context.get_dummy_value()

    return generate


@intrinsic
def require_index(typing: Any, index: Any, size: Any) -> Any:
    def outside(builder: Any, place: Any, count: Any) -> Any:
        below = builder.icmp_signed("<", place, builder.neg(count))
        return builder.or_(below, builder.icmp_signed(">=", place, count))

    generate = _raising(outside, IndexError, "index is out of bounds")
    return types.none(types.intp, types.intp), generate


@intrinsic
def require_whole_power(typing: Any, exponent: Any) -> Any:
    message = "an integer to a negative power is not an integer: make the base a float"
    generate = _raising(lambda b, n: b.icmp_signed("<", n, n.type(0)), ValueError, message)
    return types.none(types.int64), generate


def bound_requirer(name: str) -> Any:
    @intrinsic
    def require_bound(typing: Any, bound: Any) -> Any:
        message = f"`{name}` is read before it is assigned"
        generate = _raising(lambda builder, flag: builder.not_(flag), UnboundLocalError, message)
        return types.none(types.boolean), generate

    return require_bound
