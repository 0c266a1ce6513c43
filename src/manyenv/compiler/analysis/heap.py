"""The types of heap objects, which grow as the program is evaluated until they hold still.

They ignore the order of statements: a field's type holds all that is ever stored in it, so
aliasing needs no analysis. Two heap types of one class are unified when their objects meet, as in
Steensgaard's points-to analysis, which gives each object one layout wherever it goes.
"""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.analysis.heap_types import HeapType, is_hidden_part
from manyenv.compiler.analysis.joins import BY_VALUE, Joins
from manyenv.compiler.analysis.types import (
    NOTHING,
    UNSET_TAG,
    ArrayType,
    ChoiceType,
    ConstantType,
    OpaqueType,
    RecordType,
    RefType,
    ScalarType,
    Type,
    Variant,
    WideType,
)
from manyenv.compiler.analysis.values import (
    UNSET,
    Array,
    Choice,
    Opaque,
    Record,
    Ref,
    Scalar,
    Transient,
    Union,
    Unset,
    WideInt,
    has_memory,
    is_number,
    is_objects,
    is_wide,
    offset_in_root,
    root_of,
    signed_bits,
)
from manyenv.compiler.library.borrowed import is_borrowed
from manyenv.compiler.library.low_bits import LowBits
from manyenv.compiler.library.objects import (
    Counterparts,
    attributes_of,
    has_fields,
    hidden_fields_of,
    namespace_of,
)
from manyenv.compiler.library.primitives import Vector

_BORROWED_SITE = -1
UNSET_TYPE = Type({UNSET_TAG: ConstantType(UNSET)})


class HostValue(NamedTuple):
    """A number of this process's own: `function(*args)`, in an array that the code reads."""

    cell: np.ndarray
    function: Callable[..., int]
    args: tuple[Any, ...]


class Heap(Joins):
    def __init__(self, counterparts: Counterparts) -> None:
        super().__init__()
        self.counterparts = counterparts
        self.constants: list[Any] = []  # What a `Choice` indexes.
        self.types: list[HeapType] = []
        # What this pass took as constant, which Python code may change later: objects by id, and
        # by (id of a namespace's owner, name) the owner and the value.
        self.folded: dict[int, Any] = {}
        self.globals_read: dict[tuple[int, str], tuple[Any, Any]] = {}
        self.host_values: list[HostValue] = []
        self._constant_indices: dict[Any, int] = {}
        self._tags: dict[Any, int] = {("constant", Unset): UNSET_TAG}
        self._by_site: dict[tuple[int, type], HeapType] = {}
        self._by_object: dict[int, HeapType] = {}
        self._hidden: dict[int, tuple[Any, dict[Any, Any]]] = {}
        # The object that each hidden vector or array is part of.
        self._holders: dict[int, Any] = {}
        self._made: dict[int, Any] = {}
        self._pending: list[tuple[HeapType, Any, Type | None]] = []

    # Python objects

    def constant_index(self, constant: Any) -> int:
        constant = self.canonical(constant)
        key = (type(constant), constant) if isinstance(constant, BY_VALUE) else id(constant)
        if key not in self._constant_indices:
            self._constant_indices[key] = len(self.constants)
            self.constants.append(constant)
        return self._constant_indices[key]

    def canonical(self, obj: Any) -> Any:
        found = self.counterparts.canonical(obj)
        return obj if found is None else found

    def holder(self, obj: Any) -> Any:
        """The object that a hidden vector or array is part of. Any other object is its own."""
        while id(obj) in self._holders:
            obj = self._holders[id(obj)]
        return obj

    def is_owned(self, obj: Any) -> bool:
        return self.counterparts.is_owned(self.holder(obj))

    def is_shared(self, obj: Any) -> bool:
        """Whether all rows see one object in Python, so that no row may change it."""
        return not self.is_owned(obj) and id(obj) not in self._made

    def varies(self, obj: Any) -> bool:
        rows, obj = self.counterparts, self.holder(obj)
        return rows.is_owned(obj) and (rows.canonical(obj) is not obj or rows.varies(obj))

    def is_unchanged(self, obj: Any) -> bool:
        """Whether the items or fields of an object are always what they are now, in every row."""
        if type(obj) is np.ndarray:
            obj = root_of(obj)
        if unchanged := self._is_unchanged(obj):
            self.folded[id(obj)] = obj
        return unchanged

    def _is_unchanged(self, obj: Any) -> bool:
        if not self.is_owned(obj):
            return True
        if self.varies(obj):
            return False
        if id(obj) not in self._by_object:
            return True
        hidden = self._hidden[id(obj)][1].values() if id(obj) in self._hidden else ()
        parts = [obj, *(part for part in hidden if id(part) in self._by_object)]
        return not any(self._by_object[id(part)].find().written for part in parts)

    def hidden_fields(self, obj: Any) -> dict[Any, Any]:
        if id(obj) not in self._hidden:
            self._hidden[id(obj)] = obj, hidden_fields_of(obj)
            for name, part in self._hidden[id(obj)][1].items():
                if is_hidden_part(name, part):
                    self._holders[id(part)] = obj
        return self._hidden[id(obj)][1]

    def add_made(self, array: np.ndarray) -> None:
        """An array computed while compiling, which stands for a new one each time."""
        self._made[id(array)] = array

    def note_read(self, owner: Any, name: str) -> None:
        """Of a global, or of an attribute of a module, a class or a foreign object."""
        self.globals_read[id(owner), name] = owner, namespace_of(owner).get(name, UNSET)

    def adopt(self, target: HeapType, members: list[Any]) -> None:
        """Add a type that another process has worked out."""
        self.types.append(target)
        target.members = {id(obj): obj for obj in members}
        self._by_object |= dict.fromkeys(target.members, target)

    def made_arrays(self) -> list[np.ndarray]:
        return list(self._made.values())

    def is_made(self, obj: Any) -> bool:
        return id(obj) in self._made

    def known_type(self, obj: Any) -> HeapType | None:
        """The type of a Python object, if the program has given it one."""
        obj = self.canonical(root_of(obj) if type(obj) is np.ndarray else obj)
        return self._by_object[id(obj)].find() if id(obj) in self._by_object else None

    def type_of_object(self, obj: Any) -> HeapType:
        obj = self.canonical(root_of(obj) if type(obj) is np.ndarray else obj)
        if id(obj) not in self._by_object:
            self._by_object[id(obj)] = target = self._new_type(type(obj))
            target.members[id(obj)] = obj
        return self._by_object[id(obj)].find()

    def type_of_site(self, site: int, cls: type, fields: frozenset[Any]) -> HeapType:
        if (site, cls) not in self._by_site:
            self._by_site[site, cls] = self._new_type(cls)
        target = self._by_site[site, cls].find()
        self._note_certain(target, fields)
        self._settle()
        return target.find()

    def lent_type(self) -> HeapType:
        """That of all arrays over native objects' memory, since any two of them may overlap."""
        target = self.type_of_site(_BORROWED_SITE, np.ndarray, frozenset())
        target.lent = True
        return target

    def _new_type(self, cls: type) -> HeapType:
        self.types.append(HeapType(cls))
        return self.types[-1]

    # Fields

    def field(self, target: HeapType, name: Any) -> Type:
        target = target.find()
        if name not in target.fields:
            self._add_field(target, name)
            self._settle()
        return target.find().fields[name]

    def widen(self, target: HeapType, name: Any, type: Type) -> Type:
        """Make room in a field for values of this type, and return the field's type."""
        before = self.field(target, name)
        after = self.join(before, type)
        if after is not before:
            self._pending.append((target, name, after))
            self._settle()
            self.changed = True
        return target.find().fields[name]

    def note_write(self, target: HeapType) -> None:
        target = target.find()
        if not target.written:
            target.written = True
            self.changed |= bool(target.members)

    def note_cleared(self, target: HeapType, name: Any, stored: Type) -> None:
        for tag in (UNSET_TAG, self.tag_of(None)):
            if tag in stored.variants and (name, tag) not in target.find().cleared:
                target.find().cleared.add((name, tag))
                self.changed = True

    def field_names(self, target: HeapType) -> list[Any]:
        """All that its objects may have. Each is then in use, and so has a slot."""
        target.find().listed = True
        for member in list(target.find().members.values()):
            for peer in self._peers(member):
                for name in attributes_of(peer) | self.hidden_fields(peer):
                    self.field(target, name)
        return list(target.find().fields)

    def _add_field(self, target: HeapType, name: Any) -> None:
        """Code emitted so far in this pass may have listed the fields, so it is out of date."""
        missing = target.certain is not None and name not in target.certain
        target.fields[name] = UNSET_TYPE if missing else NOTHING
        self.changed = True
        self._absorb(target, name, list(target.members.values()))

    def _absorb(self, target: HeapType, name: Any, members: list[Any]) -> None:
        for member in members:
            for peer in self._peers(member):
                for type in self._initial_types(peer, name):
                    self._pending.append((target, name, type))

    def _peers(self, member: Any) -> list[Any]:
        rows = self.counterparts
        return (
            rows.peers(member)
            if rows.canonical(member) is member and rows.varies(member)
            else [member]
        )

    def _initial_types(self, obj: Any, name: Any) -> Iterator[Type]:
        if type(obj) is Vector:
            yield from (self.type_of(item) for item in obj if item is not UNSET)
        elif is_objects(obj):
            yield from map(self.type_of, obj.flat)
        elif name in (hidden := self.hidden_fields(obj)):
            found = self.type_of(hidden[name])
            # Each row has parts of its own, so they are reached through a pointer.
            yield self._generalize(found) if is_hidden_part(name, hidden[name]) else found
        else:
            yield self.type_of(attributes_of(obj).get(name, UNSET))

    def _note_certain(self, target: HeapType, names: frozenset[Any] | None) -> None:
        if names is not None and (target.certain is None or not target.certain <= names):
            target.certain = names if target.certain is None else target.certain & names
            lacking = [name for name in target.fields if name not in target.certain]
            self._pending += [(target, name, UNSET_TYPE) for name in lacking]

    def _settle(self) -> None:
        """Work off the joins that unification has left, without recursion."""
        while self._pending:
            target, name, type = self._pending.pop()
            if name not in target.find().fields:
                self._add_field(target.find(), name)
            before = target.find().fields[name]
            after = before if type is None else self._join(before, type)
            if after is not before:
                self.changed = True
                if target.find().fields.get(name) is before:
                    target.find().fields[name] = after
                else:
                    self._pending.append((target, name, after))

    def _unify(self, first: HeapType, second: HeapType) -> None:
        kept, gone = first.find(), second.find()
        if kept is gone:
            return
        if len(kept.members) < len(gone.members):
            kept, gone = gone, kept
        self.changed = True
        gone.parent = kept
        kept.written |= gone.written
        kept.borrowed |= gone.borrowed
        kept.lent |= gone.lent
        kept.cleared |= gone.cleared
        kept.listed |= gone.listed
        kept.members |= gone.members
        self._note_certain(kept, gone.certain)
        for name in list(kept.fields):
            if name not in gone.fields:
                self._absorb(kept, name, list(gone.members.values()))
        self._pending += [(kept, name, type) for name, type in gone.fields.items()]

    # Types of values

    def tag(self, kind: Any) -> int:
        return self._tags.setdefault(kind, len(self._tags))

    def tag_of(self, value: Any) -> int:
        """The tag of any value but a `Union`. Values of one tag join into one variant."""
        cls = type(value)
        if cls is Scalar:
            return self.tag(value.cls)
        if is_number(value):
            return self.tag(cls)
        if is_wide(value) or cls is LowBits:
            return self.tag(int)
        if cls is Array or has_memory(value):
            return self.tag(("array", value.dtype, len(value.shape)))
        if cls is Record:
            keys = value.names and tuple((type(name), name) for name in value.names)
            return self.tag(("record", value.cls, keys, len(value.items)))
        if isinstance(value, tuple):
            return self.tag(("record", cls, None, len(value)))
        if cls is Ref or (
            has_fields(cls) and not isinstance(value, Choice | Opaque | Transient | Unset)
        ):
            return self.tag(("ref", value.cls if cls is Ref else cls))
        if isinstance(value, Opaque | Transient):
            return self.tag(("transient", getattr(value, "serial", None)))
        return self.tag(("constant", value.cls if cls is Choice else cls))

    def type_of(self, value: Any) -> Type:
        if type(value) is Union:
            return value.type
        return Type({self.tag_of(value): self._variant_of(value)})

    def _variant_of(self, value: Any) -> Variant:
        cls = type(value)
        if cls is Scalar:
            return ScalarType(value.cls)
        if cls is WideInt:
            return WideType.holding(value.bits, None if value.valid is None else value.known)
        if cls is LowBits:
            return WideType.holding(0, value.count)
        if cls is Ref:
            return RefType(value.cls, value.target, value.shared)
        if cls is Array:
            geometry = (*value.shape, *value.strides, value.offset)
            known = tuple(n if type(n) is int else None for n in geometry)
            return ArrayType(value.dtype, known, value.target, value.shared)
        if cls is Choice:
            return ChoiceType(value.cls, value.options)
        if cls is Record:
            items = tuple(map(self.type_of, value.items))
            return RecordType(value.cls, items, value.names, value.sites)
        if isinstance(value, tuple):
            return RecordType(cls, tuple(map(self.type_of, value)), None, frozenset())
        if cls is Opaque:
            return OpaqueType(value.what)
        if not self.counterparts.is_owned(value):
            return ConstantType(value)
        if (canonical := self.counterparts.canonical(value)) is not None:
            return ConstantType(canonical)
        return self.generalize(ConstantType(value))

    def generalize(self, variant: Variant) -> Variant:
        """The variant that holds a constant among others of its kind."""
        if type(variant) is not ConstantType:
            return variant
        value = variant.value
        if is_number(value):
            return ScalarType(type(value))
        if is_wide(value):
            return WideType.holding(signed_bits(value), None)
        if has_memory(value):
            geometry = (*value.shape, *value.strides, offset_in_root(value))
            shared = self.is_shared(root_of(value)) or not value.flags.writeable
            if is_borrowed(value):
                return ArrayType(value.dtype, (*geometry[:-1], None), self.lent_type(), shared)
            return ArrayType(value.dtype, geometry, self.type_of_object(value), shared)
        if isinstance(value, Transient):
            return OpaqueType(value.what)
        if has_fields(type(value)) and value is not UNSET:
            return RefType(type(value), self.type_of_object(value), self.is_shared(value))
        return ChoiceType(type(value), frozenset([self.constant_index(value)]))

    def _generalize(self, type: Type) -> Type:
        return Type({tag: self.generalize(variant) for tag, variant in type.variants.items()})
