"""The decimal digits of floats of ordinary size, rounded exactly as Python rounds them.

A float is `mantissa / 2**shift`, so with `places` decimals its digits are the integer nearest to
`mantissa * 5**places / 2**(shift - places)`. That product fits in 128 bits.
"""

from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import bit_cast, cast, intrinsic, multiply_high
from manyenv.compiler.library.registry import outlined

MOST_PLACES = 22
_FIVES = tuple(5**places for places in range(MOST_PLACES + 1))
_TENS = tuple(10.0**places for places in range(MOST_PLACES + 1))


def _parts(number: float) -> tuple[int, int]:
    bits = bit_cast(abs(number), int)
    exponent = bits >> 52
    return bits & (2**52 - 1) | (exponent > 0) << 52, 1075 - max(exponent, 1)


@outlined
def _scaled(mantissa: int, places: int, shift: int) -> int:
    """`mantissa * 5**places >> shift`, which must fit in an int."""
    a, b = cast(mantissa, np.uint64), cast(_FIVES[places], np.uint64)
    high, low = multiply_high(a, b), a * b
    if shift >= 64:
        return cast(high >> cast(shift - 64, np.uint64), int)
    return cast(high << cast(64 - shift, np.uint64) | low >> cast(shift, np.uint64), int)


@outlined
def rounded(number: float, places: int) -> int:
    """The digits of its magnitude, with ties to even. It is -1 if the number is too large."""
    mantissa, shift = _parts(number)
    shift -= places + 1
    if not abs(number) * _TENS[places] < 4e18 or shift < 0:
        return -1
    doubled = _scaled(mantissa, places, shift)
    is_tie = intrinsic("cttz", mantissa) >= shift
    return (doubled >> 1) + (doubled & 1 != 0 and (not is_tie or doubled & 2 != 0))


def shortest(number: float) -> Any:
    """The fewest places whose digits read back as the number, or -1 if `repr` has an exponent."""
    if not 1e-4 <= abs(number) < 1e14:
        return 1 if number == 0 else -1
    mantissa, shift = _parts(number)
    for places in range(1, MOST_PLACES):
        # Halfway to its neighbours. Both are odd multiples of a fraction, so neither is a tie.
        below = _scaled(2 * mantissa - 1, places, shift - places + 1)
        above = _scaled(2 * mantissa + 1, places, shift - places + 1)
        if below < rounded(number, places) <= above:
            return places
    return -1
