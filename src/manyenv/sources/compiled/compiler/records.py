"""A dict with fixed string keys, as a plain struct. Building or reading one costs nothing."""

from typing import Any

from numba.core import types
from numba.core.datamodel import models
from numba.core.extending import intrinsic, lower_cast, register_model
from numba.core.imputils import impl_ret_borrowed, lower_builtin
from numba.core.typeconv import Conversion
from numba.core.typing.templates import AbstractTemplate, infer

from manyenv.core.errors import did_you_mean
from manyenv.sources.compiled.compiler.diagnostics import refuse


class Record(types.Type):
    def __init__(self, members: dict[str, Any]) -> None:
        self.members = dict(sorted(members.items()))
        super().__init__(f"dict({', '.join(f'{k}: {v}' for k, v in self.members.items())})")

    def place(self, key: str) -> int:
        return list(self.members).index(key)

    def _same_keys(self, other: Any) -> bool:
        return isinstance(other, Record) and other.members.keys() == self.members.keys()

    def unify(self, context: Any, other: Any) -> "Record | None":
        if not self._same_keys(other):
            return None
        members = {k: context.unify_pairs(v, other.members[k]) for k, v in self.members.items()}
        return None if None in members.values() else Record(members)

    def can_convert_to(self, context: Any, other: Any) -> Any:
        return Conversion.safe if self.unify(context, other) == other else None


@register_model(Record)
class _RecordModel(models.StructModel):
    def __init__(self, manager: Any, record: Record) -> None:
        members = [(f"member{i}", kind) for i, kind in enumerate(record.members.values())]
        super().__init__(manager, record, members)


def _pack(context: Any, builder: Any, record: Record, items: dict[str, tuple[Any, Any]]) -> Any:
    packed = context.get_constant_undef(record)
    for key, (value, kind) in items.items():
        value = context.cast(builder, value, kind, record.members[key])
        packed = builder.insert_value(packed, value, record.place(key))
    return packed


def record_builder(keys: tuple[str, ...]) -> Any:
    """A compiled function from a tuple of values to a record with these keys."""

    @intrinsic
    def build(typing: Any, values: Any) -> Any:
        record = Record(
            {key: types.unliteral(kind) for key, kind in zip(keys, values, strict=True)}
        )

        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            items = {
                key: (builder.extract_value(args[0], i), values[i]) for i, key in enumerate(keys)
            }
            return impl_ret_borrowed(
                context, builder, record, _pack(context, builder, record, items)
            )

        return record(values), generate

    return build


@lower_cast(Record, Record)
def _cast(context: Any, builder: Any, source: Record, target: Record, value: Any) -> Any:
    items = {
        key: (builder.extract_value(value, source.place(key)), kind)
        for key, kind in source.members.items()
    }
    return _pack(context, builder, target, items)


@infer
class _StaticItem(AbstractTemplate):
    key = "static_getitem"

    def generic(self, args: Any, kwargs: Any) -> Any:
        record, key = args
        if not isinstance(record, Record):
            return None
        if key not in record.members:
            raise refuse(f"this dict has no key {key!r}.{did_you_mean(key, record.members)}")
        return record.members[key](record, types.literal(key))


@lower_builtin("static_getitem", Record, types.StringLiteral)
def _static_item(context: Any, builder: Any, signature: Any, args: Any) -> Any:
    value = builder.extract_value(args[0], signature.args[0].place(args[1]))
    return impl_ret_borrowed(context, builder, signature.return_type, value)
