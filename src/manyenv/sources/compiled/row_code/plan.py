"""What the kernel knows of an env: its columns, and how each pass over the rows uses them."""

import inspect
import math
from dataclasses import dataclass

from manyenv.compiler import abi
from manyenv.sources.compiled.row_code.space_parts import part_of
from manyenv.sources.compiled.schema import (
    CARRY,
    ENGINE,
    GENERATOR,
    OPTION,
    EnvSchema,
    Slot,
    buffer_slots,
)

COMMANDS, SEEDS = ENGINE + "commands", ENGINE + "seeds"
OUTCOMES = REWARDS, TERMINATED, TRUNCATED = tuple(
    ENGINE + name for name in ("rewards", "terminated", "truncated")
)
# Larger entries are used where they are.
_MOST_COPIED = 16


@dataclass(frozen=True)
class Pass:
    """A loop over rows."""

    slots: tuple[Slot, ...]
    uses: tuple[int, ...]
    entries: tuple[int, ...]  # Where the job's table has each slot.
    place: dict[str, int]  # Of each slot's name in these three.


class KernelPlan:
    """Without `info_dtypes` it serves only to find them, and has no buffers."""

    def __init__(self, schema: EnvSchema, info_dtypes: list[str] | None) -> None:
        self.cls, self.constants = schema.cls, dict(schema.own_constants)
        self.attributes, self.reads_limit = dict(schema.attributes), schema.reads_limit
        self.fields = tuple(self.attributes.values())
        self.carries = {name: CARRY + name for name in schema.wide}
        self.options = tuple((name, OPTION + name) for name in schema.options)
        self.action = part_of(schema.action)
        self.observation = part_of(schema.observation)
        self.info = schema.info and part_of(schema.info)
        self.has_info = schema.has_info
        # Arrays are indexed by the row, which vector instructions do poorly.
        self.suits_vectors = not any(slot.shape and slot.writable for slot in self.fields)
        own = schema.own_slots()
        slots = own if info_dtypes is None else own + buffer_slots(schema.describe(info_dtypes))
        self.entry = {slot.name: i for i, slot in enumerate(slots)}
        state = {slot.name: _state_use(slot) for slot in own}

        def buffers(use: int, *prefixes: str) -> dict[str, int]:
            found = (slot for slot in slots if slot.name.startswith(prefixes))
            return {
                s.name: use if math.prod(s.shape) <= _MOST_COPIED else abi.IN_PLACE for s in found
            }

        def loop(uses: dict[str, int]) -> Pass:
            entries = tuple(self.entry[name] for name in uses)
            place = {name: i for i, name in enumerate(uses)}
            return Pass(tuple(slots[i] for i in entries), tuple(uses.values()), entries, place)

        commands = buffers(abi.READ, COMMANDS)
        actions = buffers(abi.READ, ENGINE + "actions")
        self.state = loop(state)
        outcomes = buffers(abi.WRITE, *OUTCOMES)
        parameters = {name: abi.PARAMETER for name, use in state.items() if use == abi.READ}
        self.parameters = tuple(self.entry[slot.name] for slot in own if not slot.writable)
        self.advance = loop(state | parameters | actions | outcomes)
        # A switch is mostly left as its class has it. Vector code then need not take both ways.
        self.usual = tuple(
            (self.advance.place[slot.name], bits)
            for slot in self.fields
            if (bits := _switch_bits(self.cls, slot)) is not None
        )
        self.seed = loop({GENERATOR: abi.IN_PLACE} | commands | buffers(abi.TABLE, SEEDS))
        self.restart = loop(state | commands | buffers(abi.IN_PLACE, ENGINE + "final_", *OUTCOMES))
        self.observe = loop(state | buffers(abi.WRITE, ENGINE + "observations", ENGINE + "infos"))


def _switch_bits(cls: type, slot: Slot) -> int | None:
    """Those of a parameter's default, if that is a bool or zero."""
    default = inspect.getattr_static(cls, slot.name, None)
    if slot.writable or slot.shape or type(default) not in (bool, int, float):
        return None
    return 0 if default == 0 else 1 if default is True and slot.dtype.kind == "b" else None


def _state_use(slot: Slot) -> int:
    if not slot.writable:
        return abi.TABLE if slot.shape else abi.READ
    return abi.UPDATE if math.prod(slot.shape) <= _MOST_COPIED else abi.IN_PLACE
