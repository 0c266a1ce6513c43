"""Makes the images of rows from the first row's, where they differ only in numbers and the like."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from manyenv.compiler.analysis.heap_types import ITEM, is_hidden_part
from manyenv.compiler.analysis.layout import BlockLayout
from manyenv.compiler.analysis.types import Type
from manyenv.compiler.analysis.values import is_objects
from manyenv.compiler.library.objects import UNSET
from manyenv.compiler.library.primitives import Vector
from manyenv.compiler.rows.binding import Binding
from manyenv.compiler.rows.contents import Kind, kind_of
from manyenv.compiler.rows.encoding import Encoder, StaticMemory, check_names, memory_of
from manyenv.compiler.rows.row_encoding import RowEncoder


class Unlike(Exception):
    """The rows differ in which objects they have."""


class Patches(Encoder):
    def __init__(self, static: StaticMemory, binding: Binding, first: RowEncoder) -> None:
        """Nothing may have asked for the first row's image yet."""
        super().__init__(static, binding, 0)
        self._first, self._rows = first, binding.counterparts
        self._slots: list[tuple[int, Type, Sequence[Any]]] = []
        self._arrays: list[tuple[int, bool, Sequence[np.ndarray]]] = []
        if any(
            self._heap.holder(x) is not x for x in static.pinned.values() if self._heap.varies(x)
        ):
            raise Unlike
        if any(block.target.lent for block in self._layout.blocks):
            raise Unlike  # Such an array is at another address in each row.
        if any(map(self._heap.varies, first.records.values())):
            raise Unlike
        for obj, at, block, fields in first.blocks:
            if self._heap.varies(obj):
                self._compare(obj, at, block, fields)

    def __bool__(self) -> bool:
        return bool(self._slots or self._arrays)

    def images(self, count: int) -> Iterator[np.ndarray]:
        self.relative = np.array(self._first.relative, np.intp)  # type: ignore[assignment]
        for row in range(count):
            self.data = data = self._first.data.copy()
            for at, written, arrays in self._arrays:
                data[at : at + arrays[row].nbytes] = memory_of(arrays[row], written)
            for at, slot, values in self._slots:
                data[at : at + slot.size] = bytes(slot.size)
                self.put_slot(slot, values[row], at)
            yield self.image()

    def _compare(self, obj: Any, at: int, block: BlockLayout, mine: dict[Any, Any]) -> None:
        if (column := self._rows.column_of(obj)) is None or is_objects(obj):
            raise Unlike
        if type(obj) is np.ndarray:
            self._arrays.append((at, block.target.written, column))
            return
        rows = [mine, *map(self._first.fields_of, column[1:])]
        for peer, fields in zip(column, rows, strict=True):
            check_names(peer, fields, block.target)
        is_container = kind_of(type(obj)) is Kind.CONTAINER
        for name, offset in block.offsets.items():
            values = [fields.get(name, UNSET) for fields in rows]
            if (
                is_container
                and is_hidden_part(name, values[0])
                and not self._heap.is_owned(values[0])
            ):
                self._compare_parts(values)
            else:
                self._compare_slot(at + offset, block.target.fields[name], values)

    def _compare_parts(self, parts: list[Any]) -> None:
        """Of the vectors or arrays that a model keeps its object in."""
        forms = {(type(x), len(x)) if type(x) is Vector else _form(x) for x in parts}
        if len(forms) > 1 or id(parts[0]) not in self._first.placed:
            raise Unlike
        _, at, target = self._first.placed[id(parts[0])]
        block = self._layout.block_of(target)
        if type(parts[0]) is np.ndarray:
            self._arrays.append((at, False, parts))
        elif ITEM in block.target.fields:
            for i, items in enumerate(zip(*parts, strict=True)):
                self._compare_slot(at + i * block.stride, block.target.fields[ITEM], items)

    def _compare_slot(self, at: int, slot: Type, values: Sequence[Any]) -> None:
        if not self._rows.corresponds(values):
            if not all(map(_is_plain, values)):
                raise Unlike
            self._slots.append((at, slot, values))

    def _point(self, *args: Any) -> None:
        raise Unlike


def _form(array: Any) -> Any:
    return type(array) is np.ndarray and (array.dtype, array.shape, array.strides)


def _is_plain(value: Any) -> bool:
    if isinstance(value, tuple):
        return all(map(_is_plain, value))
    return kind_of(type(value)) is Kind.ATOM and value is not UNSET
