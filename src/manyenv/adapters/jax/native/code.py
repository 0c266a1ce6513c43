"""A thin layer over llvmlite's builder: typed arrays, loops, conversions and checks."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir

I1, I8, I32, I64 = (ir.IntType(bits) for bits in (1, 8, 32, 64))
BYTES, WORDS = I8.as_pointer(), I64.as_pointer()
# After a failed check, the routine's record holds its number, the row, and the value's bits.
FAULT_CHECK, FAULT_ROW, FAULT_VALUE = range(3)

# Makes the exception for a row and the 64 bits of the value at fault.
Complaint = Callable[[int, int], Exception]


def element_type(dtype: np.dtype) -> Any:
    if dtype.kind == "f":
        return ir.DoubleType() if dtype.itemsize == 8 else ir.FloatType()
    return ir.IntType(8 * dtype.itemsize)


class Array(NamedTuple):
    """Rows of `width` elements, which are indexed as one flat list."""

    address: Any
    width: int
    dtype: np.dtype

    @property
    def row_bytes(self) -> int:
        return self.width * self.dtype.itemsize


class Code:
    """Writes one function.

    Attributes:
        b: The builder.
        complaints: One for each check.
    """

    def __init__(self, function: ir.Function, fault: Any) -> None:
        self.module = function.module
        self._entry = ir.IRBuilder(function.append_basic_block())
        self.b = ir.IRBuilder(function.append_basic_block())
        self._entry.position_before(self._entry.branch(self.b.block))
        self._fault = fault
        self.complaints: list[Complaint] = []

    def local(self, dtype: Any, count: int = 1) -> Array:
        dtype = np.dtype(dtype)
        return Array(self._entry.alloca(element_type(dtype), count), 1, dtype)

    def constant(self, values: np.ndarray) -> Array:
        kind = ir.ArrayType(element_type(values.dtype), values.size)
        variable = ir.GlobalVariable(self.module, kind, self.module.get_unique_name("constant"))
        variable.initializer, variable.linkage = kind(values.ravel().tolist()), "private"
        variable.global_constant = True
        return Array(variable, 1, values.dtype)

    def pointer(self, array: Array, index: Any = 0) -> Any:
        first = self.b.bitcast(array.address, element_type(array.dtype).as_pointer())
        return self.b.gep(first, [_number(index)], inbounds=True)

    def get(self, array: Array, index: Any = 0) -> Any:
        return self.b.load(self.pointer(array, index))

    def put(self, array: Array, index: Any, value: Any) -> None:
        if isinstance(value, int):
            value = element_type(array.dtype)(value)
        self.b.store(value, self.pointer(array, index))

    def is_set(self, flags: Array, index: Any) -> Any:
        return self.b.icmp_unsigned("!=", self.get(flags, index), I8(0))

    def row(self, array: Array, row: Any) -> Array:
        """The array from this row on."""
        start = self.b.mul(_number(row), I64(array.width))
        return array._replace(address=self.pointer(array, start))

    @contextmanager
    def loop(self, count: Any) -> Iterator[Any]:
        b, before = self.b, self.b.block
        test, body, done = (b.append_basic_block() for _ in range(3))
        b.branch(test)
        b.position_at_end(test)
        index = b.phi(I64)
        index.add_incoming(I64(0), before)
        b.cbranch(b.icmp_signed("<", index, _number(count)), body, done)
        b.position_at_end(body)
        yield index
        index.add_incoming(b.add(index, I64(1)), b.block)
        b.branch(test)
        b.position_at_end(done)

    def fill(self, array: Array, rows: int, byte: int) -> None:
        memset = self.module.declare_intrinsic("llvm.memset", [BYTES, I64])
        start = self.b.bitcast(array.address, BYTES)
        self.b.call(memset, [start, I8(byte), I64(rows * array.row_bytes), I1(0)])

    def copy(self, target: Array, source: Array, rows: int) -> None:
        """Floats round, and integers must be known to fit."""
        if target.dtype == source.dtype:
            memcpy = self.module.declare_intrinsic("llvm.memcpy", [BYTES, BYTES, I64])
            ends = [self.b.bitcast(array.address, BYTES) for array in (target, source)]
            self.b.call(memcpy, [*ends, I64(rows * source.row_bytes), I1(0)])
            return
        with self.loop(rows * source.width) as i:
            self.put(target, i, self.cast(self.get(source, i), source.dtype, target.dtype))

    def cast(self, value: Any, source: np.dtype, target: Any) -> Any:
        b, target = self.b, np.dtype(target)
        kind = element_type(target)
        if source.kind == "f" and target.kind != "f":
            return (b.fptosi if target.kind == "i" else b.fptoui)(value, kind)
        if source.kind != "f" and target.kind == "f":
            return (b.sitofp if source.kind == "i" else b.uitofp)(value, kind)
        if source.itemsize > target.itemsize:
            return (b.fptrunc if source.kind == "f" else b.trunc)(value, kind)
        return {"f": b.fpext, "i": b.sext}.get(source.kind, b.zext)(value, kind)

    def refuse(
        self,
        array: Array,
        rows: int,
        is_bad: Callable[[Any, Any], Any],
        complain: Callable[[int, Any], Exception],
        mask: Array | None = None,
        first_row: Any = 0,
    ) -> None:
        """Fail with `complain(row, value)` at the first element that `is_bad(value, index)`.

        Rows outside `mask` pass. A first loop with no branch, which can run in vectors, finds
        whether there is anything to look for.
        """
        b, found, count = self.b, self.local(np.uint8), rows * array.width
        self.put(found, 0, 0)
        with self.loop(count) as i:
            self.put(found, 0, b.or_(self.get(found), b.zext(is_bad(self.get(array, i), i), I8)))
        wide = np.dtype({"f": "f8", "i": "i8"}.get(array.dtype.kind, "u8"))
        with b.if_then(self.is_set(found, 0), likely=False), self.loop(count) as i:
            value, row = self.get(array, i), b.udiv(i, I64(max(array.width, 1)))
            bad = is_bad(value, i)
            with b.if_then(bad if mask is None else b.and_(bad, self.is_set(mask, row))):
                bits = b.bitcast(self.cast(value, array.dtype, wide), I64)
                row = b.add(row, _number(first_row))
                self.fail(lambda r, v: complain(r, np.int64(v).view(wide).item()), row, bits)

    def fail(self, complaint: Complaint, row: Any = 0, value: Any = 0) -> None:
        fault = Array(self._fault, 1, np.dtype(np.int64))
        self.put(fault, FAULT_CHECK, len(self.complaints))
        self.put(fault, FAULT_ROW, row)
        self.put(fault, FAULT_VALUE, value)
        self.complaints.append(complaint)
        self.b.ret(I32(1))


def _number(value: Any) -> Any:
    return I64(value) if isinstance(value, int) else value
