"""Keeps the memory of a program's rows and their Python objects in step."""

import contextlib
import functools
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from manyenv.compiler.analysis.types import Type
from manyenv.compiler.analysis.values import UNSET
from manyenv.compiler.rows.assumptions import Assumptions, CheckedBinding
from manyenv.compiler.rows.binding import Binding, CopiedBinding, ProgramMismatch, describe
from manyenv.compiler.rows.counterparts import RowCounterparts
from manyenv.compiler.rows.decoding import Decoder
from manyenv.compiler.rows.encoding import StaticMemory
from manyenv.compiler.rows.packed import PackedRows
from manyenv.compiler.rows.patches import Patches, Unlike
from manyenv.compiler.rows.records import set_attributes
from manyenv.compiler.rows.row_encoding import RowEncoder
from manyenv.compiler.runtime.memory import RowMemory


class RowStates:
    def __init__(
        self,
        roots: Sequence[Any],
        counterparts: RowCounterparts,
        static: StaticMemory,
        assumptions: Assumptions,
        memory: RowMemory,
    ) -> None:
        self.static, self.memory = static, memory
        self._root, self._assumptions = roots[0], assumptions
        self._heap = heap = static.program.heap
        self._bindings: dict[int, Binding] = {}
        self.packed: PackedRows | None = None
        self._owners: dict[int, int] = {}  # The row of each object that has come since, by id.
        self._held: dict[int, list[Any]] = {}  # Those objects, by row.
        static.fill(first := Binding(heap, counterparts, 0))
        hidden = counterparts.take_hidden_fields()
        encoder = RowEncoder(static, first, hidden)
        # A copy's binding is made when it is first needed, which for most rows is never.
        self._copied: Callable[[int], Binding] = functools.partial(
            CopiedBinding, first, origins=encoder.origins
        )
        with contextlib.suppress(Unlike):
            if patches := Patches(static, first, encoder):
                for row, image in enumerate(patches.images(len(roots))):
                    memory.fill(row, row + 1, image)
            else:
                memory.fill(0, len(roots), encoder.image())
            return
        for row in range(len(roots)):
            self._bindings[row] = binding = Binding(heap, counterparts, row)
            encoder = RowEncoder(static, binding, hidden)
            binding.origins = encoder.origins
            memory.fill(row, row + 1, encoder.image())

    def binding(self, row: int) -> Binding:
        if self.packed and (objects := self.packed.objects[row]):
            return objects.binding
        if row not in self._bindings:
            self._bindings[row] = self._copied(row)
        return self._bindings[row]

    def decoder(self, row: int, in_place: bool = False) -> Decoder:
        return Decoder(self.static, self.binding(row), self.memory.pinned(row), in_place)

    def load(self, row: int) -> None:
        decoder = self.decoder(row, in_place=True)
        decoder.read_row()
        decoder.remember_origins()
        self._hold(row)

    def store(self, roots: Mapping[int, Any]) -> None:
        """Raises `ProgramMismatch` if the program is out of date, maybe with some rows stored."""
        for i, (row, root) in enumerate(roots.items()):
            before = self.binding(row)
            hints = dict(before.constants) if isinstance(before, CheckedBinding) else {}
            while True:
                binding = CheckedBinding(before, self._assumptions, hints, self._owners)
                if i == 0:
                    self._assumptions.check_shared(binding)
                binding.expect(self._root, root)
                encoder = RowEncoder(self.static, binding)
                if not (late := self._bound_too_late(encoder, binding)):
                    break
                if all(hints.get(key) is constant for key, constant in late.items()):
                    raise ProgramMismatch("objects are now shared in another way within the env")
                hints |= late
            binding.origins = encoder.origins
            self.memory.fill(row, row + 1, encoder.image())
            self._bindings[row] = binding
            self._hold(row)

    def field_type(self, name: str) -> Type | None:
        target = self._heap.known_type(self._root)
        return None if target is None else target.fields.get(name)

    def read(self, row: int, root: Any, name: str) -> Any:
        slot, layout = self.field_type(name), self.static.program.layout
        if slot is None or id(self._root) not in layout.pinned:
            self.load(row)
            return getattr(root, name)
        offset = layout.pinned[id(self._root)][1] + layout.block_of_object(self._root).offsets[name]
        value = self.decoder(row).read_slot(slot, self.memory.pinned(row) + offset)
        if value is UNSET:
            raise AttributeError(name)
        return value

    def refresh(self, row: int, obj: Any, name: str) -> bool:
        binding, layout = self.binding(row), self.static.program.layout
        constant = binding.stands_for(obj)
        if constant is None or binding.own(constant) is not obj:
            return False
        target = self._heap.known_type(constant)
        if target is None or name not in target.fields or not target.fields[name].size:
            return True
        slot, place = target.fields[name], layout.pinned.get(id(constant))
        if slot.pointers or place is None:
            return False
        offset = place[1] + layout.block_of(target).offsets[name]
        value = self.decoder(row).read_slot(slot, self.memory.pinned(row) + offset)
        set_attributes(obj, {name: value})
        return True

    def _bound_too_late(self, encoder: RowEncoder, binding: CheckedBinding) -> dict[int, Any]:
        """Objects that went to the heap before they were found to have a place of their own."""
        late, pinned = {}, self.static.program.layout.pinned
        for key, obj in encoder.records.items():
            if key in encoder.placed or key in binding.constants:
                raise ProgramMismatch(f"{describe(obj)} is now in two places")
        for key, (obj, _, target) in encoder.placed.items():
            if (constant := binding.constants.get(key)) is not None:
                if self._heap.known_type(constant) is not target:
                    raise ProgramMismatch(f"{describe(obj)} is now in two places")
                if id(constant) in pinned or id(constant) in self.static.addresses:
                    late[key] = constant
        return late

    def _hold(self, row: int) -> None:
        binding = self._bindings[row]
        claimed = binding.claimed.values() if isinstance(binding, CheckedBinding) else ()
        for obj in self._held.pop(row, ()):
            self._owners.pop(id(obj), None)
        self._held[row] = [obj for obj in (*binding.origins, *claimed) if obj is not None]
        self._owners |= dict.fromkeys(map(id, self._held[row]), row)
