"""`self` in compiled code: a pointer to a small frame that holds one row.

A loop copies a row's numbers into the frame, calls the user's code and copies them back. Once that
code is inlined the frame dissolves into registers, and a branch in it touches no memory, which is
what lets LLVM run several rows at once. For an array the frame holds the address of its data.
"""

import itertools
from typing import Any

import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.datamodel import models
from numba.core.extending import intrinsic, register_model
from numba.core.imputils import impl_ret_borrowed, lower_builtin, lower_getattr_generic
from numba.core.runtime.context import NRTContext
from numba.core.typing.templates import AbstractTemplate, AttributeTemplate, infer_getattr
from numba.np import numpy_support
from numba.np.arrayobj import populate_array

from manyenv.core.errors import did_you_mean
from manyenv.sources.compiled.compiler import distributions, pcg, stores  # noqa: F401
from manyenv.sources.compiled.compiler.diagnostics import refuse, refuse_write_to_table
from manyenv.sources.compiled.compiler.generator import ROW_GENERATOR, make_generator
from manyenv.sources.compiled.fields import type_name
from manyenv.sources.compiled.schema import ENGINE, GENERATOR, LIMIT, NO_LIMIT, EnvSchema, Slot

# A cell holds a number, or an array's address and then the allocation that owns it, if any does.
CELL_BYTES = 16
_serial_numbers = itertools.count()
_lowered_methods: set[str] = set()


class Frame(types.Type):
    """One for each compilation. `compiled` turns a user's function into a Numba dispatcher."""

    def __init__(self, schema: EnvSchema, compiled: Any) -> None:
        super().__init__(f"{schema.cls.__name__}#{next(_serial_numbers)}")
        self.schema = schema
        self.compiled = compiled
        self.slots: dict[str, Slot] = {}
        self.add(schema.own_slots())

    def add(self, slots: list[Slot]) -> None:
        self.slots |= {slot.name: slot for slot in slots}

    def cell(self, builder: Any, frame: Any, name: str, holds: ir.Type, word: int = 0) -> Any:
        offset = list(self.slots).index(name) * CELL_BYTES + 8 * word
        return builder.bitcast(builder.gep(frame, [cgutils.intp_t(offset)]), holds.as_pointer())

    def owner_cell(self, builder: Any, frame: Any, name: str) -> Any:
        return self.cell(builder, frame, name, cgutils.voidptr_t, word=1)

    def data(self, context: Any, builder: Any, frame: Any, name: str) -> Any:
        """The address of a number's cell, or of an array's first element."""
        slot = self.slots[name]
        element = element_type(context, slot)
        if not slot.shape:
            return self.cell(builder, frame, name, element)
        return builder.load(self.cell(builder, frame, name, element.as_pointer()))

    def function(self, function: Any) -> Any:
        return types.Dispatcher(self.compiled(function))

    def __reduce__(self) -> Any:
        # Numba pickles types into messages that only its own wrappers would read.
        return str, (self.name,)


@register_model(Frame)
class _FrameModel(models.PrimitiveModel):
    def __init__(self, manager: Any, frame: Frame) -> None:
        super().__init__(manager, frame, cgutils.voidptr_t)


def element_type(context: Any, slot: Slot) -> ir.Type:
    return context.get_data_type(numpy_support.from_dtype(slot.dtype))


def row_bytes(slot: Slot) -> int:
    return int(np.prod(slot.shape)) * slot.dtype.itemsize


def _value_type(slot: Slot) -> Any:
    number = numpy_support.from_dtype(slot.dtype)
    if not slot.shape:
        return number
    return types.Array(number, len(slot.shape), "C", readonly=not slot.writable)


@infer_getattr
class _FrameAttributes(AttributeTemplate):
    key = Frame

    def generic_resolve(self, frame: Frame, name: str) -> Any:
        schema = frame.schema
        if name == "np_random":
            return ROW_GENERATOR
        if name == "max_episode_steps":
            return types.Optional(types.int64)
        if name in frame.slots:
            return _value_type(frame.slots[name])
        if name in schema.constants:
            return self.context.resolve_value_type(frame.compiled(schema.constants[name]))
        if name in schema.properties:
            getter = frame.function(schema.properties[name])
            return getter.get_call_type(self.context, (frame,), {}).return_type
        if name in schema.methods:
            return types.BoundFunction(_method_template(frame, name), frame)
        if name in schema.unusable:
            raise refuse(f"`self.{name}` cannot be used: {schema.unusable[name]}")
        hint = did_you_mean(name, [*schema.attributes, *dir(schema.cls)])
        raise refuse(f"`self.{name}` is not declared in the class or set in `__init__`.{hint}")


def _method_template(frame: Frame, name: str) -> type:
    if name not in _lowered_methods:
        _lowered_methods.add(name)

        @lower_builtin((Frame, name), Frame, types.VarArg(types.Any))
        def call(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            owner = signature.args[0]
            method = owner.function(owner.schema.methods[name])
            return _call(context, builder, method, signature, args)

    class Method(AbstractTemplate):
        key = (Frame, name)

        def generic(self, args: Any, kwargs: Any) -> Any:
            method = frame.function(frame.schema.methods[name])
            return method.get_call_type(self.context, (frame, *args), kwargs).as_method()

    return Method


def _call(context: Any, builder: Any, function: Any, signature: Any, args: Any) -> Any:
    implementation = context.get_function(function, signature)
    context.add_linking_libs(getattr(implementation, "libs", ()))
    return implementation(builder, args)


@lower_getattr_generic(Frame)
def _get(context: Any, builder: Any, frame: Frame, pointer: Any, name: str) -> Any:
    schema = frame.schema
    if name == "max_episode_steps":
        limit = context.make_helper(builder, types.Optional(types.int64))
        limit.data = builder.load(frame.data(context, builder, pointer, LIMIT))
        limit.valid = builder.icmp_signed("!=", limit.data, limit.data.type(NO_LIMIT))
        return limit._getvalue()
    if name == "np_random":
        return make_generator(context, builder, frame.data(context, builder, pointer, GENERATOR))
    if name in schema.properties:
        getter = frame.function(schema.properties[name])
        signature = getter.get_call_type(context.typing_context, (frame,), {})
        return _call(context, builder, getter, signature, [pointer])
    if name in schema.constants:
        constant = frame.compiled(schema.constants[name])
        kind = context.typing_context.resolve_value_type(constant)
        if callable(constant):
            return context.get_constant_null(kind)
        value = context.get_constant_generic(builder, kind, constant)
        return impl_ret_borrowed(context, builder, kind, value)
    slot = frame.slots[name]
    kind, data = _value_type(slot), frame.data(context, builder, pointer, name)
    if not slot.shape:
        return context.unpack_value(builder, kind, data)
    array = context.make_array(kind)(context, builder)
    strides = np.empty(slot.shape, slot.dtype).strides
    populate_array(
        array,
        data=data,
        shape=[cgutils.intp_t(size) for size in slot.shape],
        strides=[cgutils.intp_t(stride) for stride in strides],
        itemsize=slot.dtype.itemsize,
        meminfo=builder.load(frame.owner_cell(builder, pointer, name)),
    )
    return impl_ret_borrowed(context, builder, kind, array._getvalue())


def setter(name: str, label: str | None = None) -> Any:
    """The compiled function for `self.<name> = value`. A `label` marks a write to a buffer."""
    shown = label or f"self.{name}"

    @intrinsic
    def set_field(typing: Any, frame: Any, value: Any) -> Any:
        slot = _assignable(frame, name)
        if problem := stores.misfit(value, slot.shape):
            raise refuse(f"{shown} {problem}")
        floats = any(isinstance(kind, types.Float) for kind in stores.element_types(value))
        if floats and slot.dtype.kind != "f" and not name.startswith(ENGINE):
            raise refuse(
                f"{shown} holds {type_name(slot.dtype)}, and this float would lose its fraction. "
                "Convert it yourself (int(), round(), .astype()), or declare the field as float"
            )

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            store = stores.Store(context, builder, slot.dtype, shown)
            if slot.shape and not name.startswith(ENGINE):
                _rebind(context, builder, frame, args[0], slot, store, args[1], value)
            else:
                store.write(frame.data(context, builder, args[0], name), slot.shape, args[1], value)
            return context.get_dummy_value()

        return types.none(frame, value), generate

    return set_field


def _assignable(frame: Any, name: str) -> Slot:
    if not isinstance(frame, Frame):
        raise refuse(f"only the env's own fields can be assigned, not `.{name}` of {frame}")
    slot = frame.slots.get(name)
    if slot is not None and slot.writable:
        return slot
    if slot is not None and slot.shape:
        raise refuse_write_to_table(None)
    raise refuse(
        f"`self.{name}` is assigned but is not declared as state. Annotate it in the class body "
        f"as an int, float or bool, or give it `manyenv.array(shape, dtype)`."
        f"{did_you_mean(name, set(frame.schema.attributes) - {name})}"
    )


def _rebind(
    context: Any,
    builder: Any,
    frame: Frame,
    pointer: Any,
    slot: Slot,
    store: Any,
    value: Any,
    kind: Any,
) -> None:
    """Point the field at a copy of `value`, so that names for its old array keep the old values.

    The loop moves the copy into the row afterwards.
    """
    current = frame.data(context, builder, pointer, slot.name)
    changed = cgutils.true_bit
    if kind == _value_type(slot):
        # `self.a += b` assigns the field to itself, which must leave other names attached.
        array = context.make_array(kind)(context, builder, value)
        changed = builder.icmp_unsigned("!=", array.data, current)
        for size, found in zip(slot.shape, cgutils.unpack_tuple(builder, array.shape), strict=True):
            changed = builder.or_(changed, builder.icmp_signed("!=", found, found.type(size)))
    with builder.if_then(changed):
        owner = context.nrt.meminfo_alloc_aligned(builder, cgutils.intp_t(row_bytes(slot)), 16)
        data = builder.bitcast(context.nrt.meminfo_data(builder, owner), current.type)
        store.write(data, slot.shape, value, kind)
        owner_cell = frame.owner_cell(builder, pointer, slot.name)
        release(context, builder, builder.load(owner_cell))
        builder.store(owner, owner_cell)
        builder.store(data, frame.cell(builder, pointer, slot.name, current.type))


def release(context: Any, builder: Any, owner: Any) -> None:
    NRTContext(context, enabled=True).decref(builder, types.MemInfoPointer(types.voidptr), owner)


@intrinsic
def seed_generator(typing: Any, frame: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        words, seed = (
            frame.data(context, builder, args[0], n) for n in (GENERATOR, ENGINE + "seeds")
        )
        pcg.seed(builder, words, seed)
        return context.get_dummy_value()

    return types.none(frame), generate
