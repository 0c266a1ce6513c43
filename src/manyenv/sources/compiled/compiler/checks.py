"""Closes the gaps between NumPy and Numba that show only once a function is typed."""

from typing import Any

from numba.core import ir, types
from numba.core.extending import intrinsic
from numba.core.imputils import impl_ret_borrowed

from manyenv.sources.compiled.compiler.diagnostics import refuse, refuse_write_to_table
from manyenv.sources.compiled.compiler.editing import Editor, is_expression
from manyenv.sources.compiled.compiler.frame import Frame
from manyenv.sources.compiled.compiler.integers import SmallIntegers, narrower, small_dtype
from manyenv.sources.compiled.compiler.stores import element_types

_WRITES_ITS_ARRAY = ("fill", "sort")
_WRITES_FIRST_ARGUMENT = ("shuffle", "fill_diagonal", "put", "putmask", "copyto")


class Checker:
    def __init__(self, function: Any, typemap: Any) -> None:
        self._editor = Editor(function)
        self._typemap = typemap
        self._integers = SmallIntegers(self._editor, typemap)
        self._changed = False

    def run(self) -> bool:
        """Refuse or patch. Returns whether the function must be typed again."""
        self._editor.rewrite(self._visit)
        return self._changed

    def _type(self, variable: Any) -> Any:
        return self._typemap[variable.name]

    def _visit(self, statement: Any) -> Any:
        value: Any = getattr(statement, "value", None)
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            return self._visit_store(statement)
        if is_expression(value, "call"):
            self._visit_call(value)
        elif is_expression(value, "getitem", "static_getitem"):
            index = value.index if value.op == "getitem" else value.index_var
            self._guard_index(value.value, index)
        self._changed |= self._integers.patch(statement)
        return None

    def _visit_store(self, store: Any) -> None:
        target, value = self._type(store.target), self._type(store.value)
        self._guard_index(store.target, getattr(store, "index_var", store.index))
        if isinstance(target, types.NumpyFlatType):
            target = target.array_type
        self._check_write(target, value)
        if isinstance(target, types.Array) and isinstance(value, types.Integer):
            dtype = small_dtype(target)
            if dtype is not None and small_dtype(value) is None:
                narrow = narrower(dtype, True, "an element of this array")
                store.value = self._editor.bind(self._editor.call(narrow, store.value))
                self._changed = True

    def _visit_call(self, call: Any) -> None:
        callee, source = self._type(call.func), self._editor.definition(call.func)
        name = getattr(source, "attr", None) or getattr(source, "name", None)
        arguments = [self._type(argument) for argument in call.args]
        owner = getattr(callee, "this", None)
        is_users = isinstance(callee, types.Dispatcher) or isinstance(owner, Frame)
        if isinstance(owner, types.Array) and name in _WRITES_ITS_ARRAY:
            self._check_write(owner, *arguments[:1])
        elif name in _WRITES_FIRST_ARGUMENT and not is_users and arguments:
            self._check_write(arguments[0])

    def _check_write(self, target: Any, value: Any = types.boolean) -> None:
        _check_write(target, value, self._editor.loc)

    def _guard_index(self, container: Any, index: Any) -> None:
        """Numba checks an array's bounds, but not a list's or those of `array.flat`."""
        unchecked = isinstance(self._type(container), types.List | types.NumpyFlatType)
        if unchecked and isinstance(index, ir.Var) and isinstance(self._type(index), types.Integer):
            size = self._editor.bind(self._editor.call(len, container))
            self._editor.bind(self._editor.call(_require_index, index, size))
            self._changed = True


def _check_write(target: Any, value: Any, loc: Any) -> None:
    if isinstance(target, types.Array) and not target.mutable:
        raise refuse_write_to_table(loc)
    floats = any(isinstance(kind, types.Float) for kind in element_types(value))
    if (
        floats
        and isinstance(target, types.Array | types.List)
        and target.dtype in types.integer_domain
    ):
        raise refuse(
            f"this holds {target.dtype}, and the float would lose its fraction. "
            "Convert it yourself (int(), round(), .astype()), or use a float type",
            loc,
        )


@intrinsic
def check_in_place(typing: Any, target: Any, value: Any) -> Any:
    """Returns the target of `target += value`. Numba fails on a bad one without saying where."""
    _check_write(target, value, None)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return impl_ret_borrowed(context, builder, target, args[0])

    return target(target, value), generate


@intrinsic
def _require_index(typing: Any, index: Any, size: Any) -> Any:
    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        place, count = args
        below = builder.icmp_signed("<", place, builder.neg(count))
        with builder.if_then(
            builder.or_(below, builder.icmp_signed(">=", place, count)), likely=False
        ):
            context.call_conv.return_user_exc(builder, IndexError, ("index is out of bounds",))
        return context.get_dummy_value()

    return types.none(types.intp, types.intp), generate
