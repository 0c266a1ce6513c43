"""What compiled code asks of Python as it runs: to call a function, or to take a fault."""

import contextlib
import ctypes
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler import abi
from manyenv.compiler.analysis.layout import pointed_to
from manyenv.compiler.errors import Location
from manyenv.compiler.library.numpy.strides import laid_out_alike
from manyenv.compiler.program import CallOut
from manyenv.compiler.rows.binding import Binding, ProgramMismatch
from manyenv.compiler.rows.encoding import Encoder
from manyenv.compiler.rows.state import RowStates
from manyenv.compiler.runtime import tables

_Context = ctypes.c_int64 * tables.FULL_CONTEXT_WORDS
_Grow = ctypes.CFUNCTYPE(*[ctypes.c_int64] * 4)


class RowFault(NamedTuple):
    error: BaseException
    location: Location | None


class Callbacks:
    """Any thread may call it, for the row that the thread is running."""

    states: RowStates
    calls = 0  # Roughly, as threads may count at once.

    def __init__(self, faults: dict[int, RowFault], heap_limit: int) -> None:
        self._faults, self._heap_limit = faults, heap_limit
        self._raised: dict[int, RowFault] = {}  # By row: that of the last call-out that failed.

    def __call__(self, address: int, index: int, arguments: int, result: int) -> None:
        packed = self.states.packed
        # Rows that go on from packed ones share Python objects, and may be on different threads.
        with packed.lock if packed else contextlib.nullcontext():
            self._answer(address, index, arguments, result)

    def _answer(self, address: int, index: int, arguments: int, result: int) -> None:
        context = _Context.from_address(address)
        row = context[tables.ROW_NUMBER]
        if index == tables.REPORT_FAULT:
            location = None
            try:
                if context[abi.FAULT] >= 0:
                    location = self.states.static.program.locations[context[abi.FAULT_LOCATION]]
                self._faults[row] = self._fault(context, row, location)
            except BaseException as error:
                self._faults[row] = RowFault(error, location)
            return
        call = self.states.static.program.call_outs[index]
        self.calls += 1
        try:
            self._call(call, context, row, arguments, result)
            context[tables.ANSWERED] = 1
        except BaseException as error:
            self._raised[row] = RowFault(error, call.location)

    def _fault(self, context: Any, row: int, location: Location | None) -> RowFault:
        code = context[abi.FAULT]
        if code == abi.RAISED_IN_CALL_OUT:
            # Nothing else can stop a callback before it has noted the error.
            return self._raised.pop(row, None) or RowFault(KeyboardInterrupt(), None)
        if code == tables.STATE_LOST:
            return RowFault(MemoryError("the env's state was lost for lack of memory"), None)
        if code == tables.OVER_LIMIT:
            return RowFault(self._over_limit(), None)
        fault = self.states.static.program.faults[code]
        address = ctypes.addressof(context) + abi.WORD * abi.FAULT_ARGUMENTS
        arguments = self.states.decoder(row).read_slot(fault.arguments, address)
        if fault.cls is MemoryError and context[tables.REFUSED]:
            return RowFault(self._over_limit(), location)
        return RowFault(fault.cls(*arguments), location)

    def _over_limit(self) -> MemoryError:
        limit = f"{self._heap_limit / 2**20:g} MiB"
        return MemoryError(f"the env needs more than the {limit} that a compiled env may have")

    def _call(self, call: CallOut, context: Any, row: int, arguments: int, result: int) -> None:
        args, values = self.states.decoder(row).read_slot(call.arguments, arguments)
        value = call.function(*args, **dict(zip(call.keywords, values, strict=True)))
        if call.result is None:
            return
        static, size = self.states.static, call.result.size
        before = self.states.binding(row)
        encoder = _ResultEncoder(
            static, _ResultBinding(before.heap, before.counterparts, row), size
        )
        try:
            encoder.put_slot(call.result, _with_own_memory(value), 0)
            encoder.put_queued()
        except ProgramMismatch as mismatch:
            name = getattr(call.function, "__name__", call.function)
            problem = (
                f"`{name}` returned another kind of value than when it was compiled: {mismatch}"
            )
            raise TypeError(problem) from None
        blocks, address = len(encoder.data) - size, 0
        if blocks:
            # The row may keep an item of a list, and not the list.
            layout = static.program.layout
            persistent = any(map(layout.is_persistent, layout.reachable(pointed_to([call.result]))))
            address = self._allocate(
                context, abi.HEAP_TOP if persistent else abi.SCRATCH_TOP, blocks
            )
        image = encoder.image(address - size).tobytes()
        ctypes.memmove(result, image, size)
        if blocks:
            ctypes.memmove(address, image[size:], blocks)

    def _allocate(self, context: Any, top: int, size: int) -> int:
        address: int = context[top]
        if address + size <= context[top + 1]:
            context[top] += size
        elif not (address := _Grow(context[abi.GROW])(ctypes.addressof(context), top, size)):
            raise self._over_limit()
        return address


class _ResultBinding(Binding):
    """A result is a copy, and so none of the row's objects."""

    def stands_for(self, obj: Any) -> Any:
        return None

    def was_in_heap(self, obj: Any) -> bool:
        return False

    def claim(self, obj: Any) -> None:
        pass


class _ResultEncoder(Encoder):
    def put_block(self, at: int, obj: Any, target: Any, origin: int) -> None:
        super().put_block(at, obj, target, 0)


def _with_own_memory(value: Any) -> Any:
    """Arrays as new ones, since a function may return any view."""
    if type(value) is np.ndarray:
        return laid_out_alike(value)
    if type(value) in (tuple, list):
        return type(value)(_with_own_memory(item) for item in value)
    if isinstance(value, tuple):
        return tuple.__new__(type(value), (_with_own_memory(item) for item in value))
    if type(value) is dict:
        return {key: _with_own_memory(item) for key, item in value.items()}
    return value
