"""An `AgentRow` in compiled code, where addresses take the place of its memoryviews."""

import copy
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import (
    address_of,
    c_call,
    call_out_like,
    cases,
    cast,
    indices,
    load,
    unrolled,
    view,
    write,
)
from manyenv.compiler.library.registry import methods_of, models, static
from manyenv.core.buffers import ShardSpec
from manyenv.core.copies import own_copy
from manyenv.sources.multi_agent.parallel import ParallelBridge
from manyenv.sources.multi_agent.row import AgentRow
from manyenv.sources.native.kernel import words
from manyenv.sources.native.kernel.agents import callbacks
from manyenv.sources.native.kernel.agents.plan import AgentSlots, RecordPlan, record_plan
from manyenv.sources.native.kernel.observations import as_float, write_part
from manyenv.sources.native.kernel.plan import is_number
from manyenv.sources.native.kernel.tables import word


@static
def _plan(spec: ShardSpec) -> RecordPlan:
    return record_plan(spec)


def _column(name: str, dtype: type = np.bool_) -> property:
    size = np.dtype(dtype).itemsize

    def get(self: Any) -> Any:
        offset, length = _span(self._spec, name)
        return view(self.memory, (length // size,), (size,), offset, dtype)

    return property(get)


@static
def _span(spec: ShardSpec, name: str) -> tuple[int, int]:
    return record_plan(spec).spans[name]


@methods_of(AgentRow)
class CompiledAgentRow:
    memory: Any
    _spec: Any
    _agents: Any
    _blank: Any

    alive, active = _column("alive"), _column("active")
    valid = _column("agents_valid")
    terminated, truncated = _column("agents_terminated"), _column("agents_truncated")
    rewards = reward_view = _column("rewards", np.float64)
    _observed, _has_mask = _column("observed"), _column("has_mask")
    _has_move, _has_state = _column("has_move"), _column("has_state")

    def observations(self) -> None:
        """`show_row` takes them straight from the memory."""

    def _blank_all(self) -> None:
        _copy(_start(self), address_of(self._blank), _plan(self._spec).size)

    def _clear_marks(self) -> None:
        _zero(_start(self), _plan(self._spec).fresh_bytes)

    def _blank_observation(self, number: int) -> None:
        slots = _plan(self._spec).observations
        offset = slots.offsets[number]
        _copy(_start(self) + offset, address_of(self._blank) + offset, slots.sizes[number])

    def _put_observation(self, number: int, observation: Any) -> None:
        slots = _plan(self._spec).observations
        address = _start(self) + slots.offsets[number]
        if not _write_slot(slots, number, observation, address):
            put = callbacks.put_observation
            call_out_like(None, put, self._agents, number, observation, address)

    def _put_move(self, number: int, action: Any) -> None:
        slots: Any = _plan(self._spec).moves
        _write_slot(slots, number, action, _start(self) + slots.offsets[number])

    def _put_state(self, state: Any) -> None:
        slots: Any = _plan(self._spec).state
        address = _start(self) + slots.offsets[0]
        if not _write_slot(slots, 0, state, address):
            call_out_like(None, callbacks.put_state, self._agents, state, address)

    def _put_mask(self, number: int, mask: Any) -> None:
        plan = _plan(self._spec)
        address = _start(self) + plan.mask_offsets[number]
        if not _forbid(mask, address, plan.mask_sizes[number]):
            call_out_like(None, callbacks.put_mask, self._agents, number, mask, address)

    def _read(self, what: str, number: int, given: Any) -> Any:
        return as_float(given, callbacks.as_float, self._agents, number, what)


@models(ParallelBridge._all_go_on)  # noqa: SLF001
def _all_go_on(bridge: Any, possible: Any, result: Any) -> bool:
    """The short cut saves time only in Python."""
    return False


@models(own_copy)
def _own_copy(value: Any) -> Any:
    return copy.deepcopy(value)


def _start(row: Any) -> Any:
    return address_of(row.memory, True)


def _copy(target: int, source: int, size: int) -> None:
    c_call("memcpy", int, target, source, size)


def _zero(target: int, size: int) -> None:
    c_call("memset", int, target, np.int32(0), size)


def _write_slot(slots: AgentSlots, number: int, value: Any, address: int) -> Any:
    """Returns False for a value that Python must write instead."""
    last = len(slots.parts) - 1
    for kind in unrolled(range(last)):
        if slots.kinds[number] == kind:
            return write_part(slots.parts[kind], value, address, 0)
    return write_part(slots.parts[last], value, address, 0)


def _forbid(given: Any, address: int, size: int) -> Any:
    """Returns False for a value that Python must write instead."""
    for mask in cases(given):
        if mask is None:
            _zero(address, size)
        elif type(mask) is np.ndarray:
            if not (is_number(mask.dtype.type) and mask.ndim == 1 and len(mask) == size):
                return False
            for (i,) in indices(mask.shape):
                write(address + i, cast(load(mask, i) == 0, np.uint8))
        elif isinstance(mask, list | tuple) and len(mask) == size:
            for i, item in enumerate(mask):
                if not is_number(type(item)):
                    return False
                write(address + i, cast(item == 0, np.uint8))
        else:
            return False
    return True


def show_row(row: Any, outputs: int, place: int) -> None:
    """Copy the CURRENT columns to an output table."""
    current = _plan(row._spec).current  # noqa: SLF001
    _copy_columns(row, current, outputs + words.WORD * words.OBSERVATIONS, place)


def report_step(row: Any, table: int, place: int) -> None:
    """Copy the agents' rewards and flags."""
    plan = _plan(row._spec)  # noqa: SLF001
    _copy_columns(row, (_span(row._spec, "rewards"),), table + words.WORD * words.REWARDS, place)  # noqa: SLF001
    _copy_columns(row, plan.flags, table + words.WORD * (words.ACTIONS + plan.flags_word), place)


def report_nothing(row: Any, table: int, place: int) -> None:
    plan = _plan(row._spec)  # noqa: SLF001
    size = words.WORD * plan.count
    _zero(word(table, words.REWARDS) + place * size, size)
    for i in unrolled(range(len(plan.flags))):
        _zero(word(table, words.ACTIONS + plan.flags_word + i) + place * plan.count, plan.count)


def _copy_columns(row: Any, spans: Any, addresses: int, place: int) -> None:
    start = address_of(row.memory)
    for i in range(len(spans)):
        offset, size = spans[i]
        _copy(word(addresses, i) + place * size, start + offset, size)
