"""What Python code sees of an int that has outgrown compiled code, such as a hash never masked."""

import operator
from collections.abc import Callable
from typing import Any, NoReturn


def _keeps_low_bits(function: Callable[[int, int], int], reflected: bool = False) -> Any:
    def method(self: "LowBits", other: Any) -> Any:
        if not isinstance(other, int | LowBits):
            return NotImplemented
        other = other if isinstance(other, LowBits) else LowBits(other, self.count)
        pair = (other.bits, self.bits) if reflected else (self.bits, other.bits)
        return LowBits(function(*pair), min(self.count, other.count))

    return method


class LowBits:
    """The lowest `count` bits of an int. What they decide is exact, and all else raises."""

    def __init__(self, bits: int, count: int) -> None:
        self.bits, self.count = bits % 2**count, count

    def __repr__(self) -> str:
        return f"<an int whose lowest {self.count} bits are {self.bits:#x}>"

    def _unknown(self, *others: Any) -> NoReturn:
        raise OverflowError(
            f"this int has grown so large that compiled code kept only its lowest {self.count} "
            "bits. Mask it before it is stored, as in `h &= 2**64 - 1`"
        )

    def __and__(self, mask: Any) -> int:
        if not isinstance(mask, int) or not 0 <= mask < 2**self.count:
            self._unknown()
        return self.bits & mask

    def __mod__(self, modulus: Any) -> int:
        if not isinstance(modulus, int) or modulus.bit_count() != 1:
            self._unknown()
        return self & modulus - 1

    def __lshift__(self, shift: int) -> "LowBits":
        return LowBits(self.bits << shift, self.count)

    def __rshift__(self, shift: int) -> "LowBits":
        return LowBits(self.bits >> shift, max(self.count - shift, 0))

    def __floordiv__(self, divisor: Any) -> "LowBits":
        if not isinstance(divisor, int) or divisor < 0 or divisor.bit_count() != 1:
            self._unknown()
        return self >> divisor.bit_length() - 1

    def __neg__(self) -> "LowBits":
        return LowBits(-self.bits, self.count)

    def __invert__(self) -> "LowBits":
        return LowBits(~self.bits, self.count)

    __rand__ = __and__
    __add__ = __radd__ = _keeps_low_bits(operator.add)
    __mul__ = __rmul__ = _keeps_low_bits(operator.mul)
    __xor__ = __rxor__ = _keeps_low_bits(operator.xor)
    __or__ = __ror__ = _keeps_low_bits(operator.or_)
    __sub__, __rsub__ = _keeps_low_bits(operator.sub), _keeps_low_bits(operator.sub, True)
    __index__ = __bool__ = __hash__ = __truediv__ = __str__ = _unknown
    __eq__ = __lt__ = __le__ = __gt__ = __ge__ = _unknown
