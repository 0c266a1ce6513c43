"""Writes all of one row: its pinned blocks, and then its heap."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from manyenv.compiler.abi import HEADER, WORD
from manyenv.compiler.analysis.heap_types import is_hidden_part
from manyenv.compiler.analysis.values import UNSET
from manyenv.compiler.library.objects import hidden_fields_of
from manyenv.compiler.rows.binding import Binding, ProgramMismatch, describe
from manyenv.compiler.rows.contents import Kind, kind_of
from manyenv.compiler.rows.encoding import Encoder, StaticMemory, check_names, extent_of, put_header
from manyenv.compiler.runtime.tables import KEPT_SIZE


class RowEncoder(Encoder):
    """Makes the image of a row: its pinned blocks, and then its heap."""

    def __init__(
        self, static: StaticMemory, binding: Binding, hidden: Mapping[int, Any] | None = None
    ) -> None:
        """`hidden` has the hidden fields of some objects, by id."""
        self._hidden = hidden or {}
        super().__init__(static, binding, static.program.layout.pinned_size + KEPT_SIZE)
        left = dict(static.pinned)
        self._check_constants()
        # A pointer can lead to an object that the row was not yet known to have.
        while self._put_pinned(left) | self.put_queued():
            self._check_constants()
        for offset, constant in left.items():
            index = self._layout.index_of(self._heap.type_of_object(constant))
            put_header(self.data, offset - HEADER, index, 0, self._layout.size_of(constant))
        self._keep_origins()

    def _hidden_fields(self, obj: Any) -> dict[Any, Any]:
        return self._hidden.get(id(obj)) or hidden_fields_of(obj)

    def _keep_origins(self) -> None:
        """See `KEPT_SIZE`. A container's items can change while its own block does not."""
        places = (self.placed[id(obj)] for obj in self.origins)
        kept = [at for obj, at, of in places if of.written or kind_of(type(obj)) is Kind.CONTAINER]
        if kept:
            start = len(self.data) + HEADER
            self.data += bytes(HEADER + WORD * len(kept))
            put_header(self.data, start - HEADER, len(self._layout.blocks), 0, WORD * len(kept))
            self._point_within(self._layout.pinned_size, start)
            for i, at in enumerate(kept):
                self._point_within(start + WORD * i, at)

    def _put_pinned(self, left: dict[int, Any]) -> bool:
        found = [(at, obj) for at, c in left.items() if (obj := self._own(c)) is not None]
        for offset, obj in found:
            self.put_block(offset, obj, self._heap.type_of_object(left.pop(offset)), 0)
        return bool(found)

    def _own(self, constant: Any) -> Any:
        holder = self._heap.holder(constant)
        obj = self._binding.own(holder)
        if holder is constant or obj is None:
            return obj
        name = next(n for n, part in self._heap.hidden_fields(holder).items() if part is constant)
        part = hidden_fields_of(obj).get(name)
        if not is_hidden_part(name, part) or extent_of(part) != extent_of(constant):
            raise ProgramMismatch(f"{describe(obj)} has changed")
        return part

    def _check_constants(self) -> None:
        """Slots without words, which the program knows without the object being in memory."""
        while (pair := self._binding.next_typed()) is not None:
            constant, obj = pair
            if type(obj) is not np.ndarray:
                values, target = self.fields_of(obj), self._heap.type_of_object(constant)
                check_names(obj, values, target)
                for name, slot in target.fields.items():
                    if slot.only is not None and not slot.size:
                        self.put_field(obj, name, slot, values.get(name, UNSET), 0)
