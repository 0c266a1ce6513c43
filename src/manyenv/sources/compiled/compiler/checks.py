"""Closes the gaps between NumPy and Numba that show only once a function is typed."""

import operator
from typing import Any

from numba.core import ir, types

from manyenv.sources.compiled.compiler.editing import Editor, is_expression
from manyenv.sources.compiled.compiler.frame import Frame
from manyenv.sources.compiled.compiler.guards import require_index, require_whole_power
from manyenv.sources.compiled.compiler.integers import SmallIntegers, narrower, small_dtype
from manyenv.sources.compiled.compiler.stores import check_write

_POWERS = (operator.pow, operator.ipow)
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

    def _add(self, function: Any, *arguments: Any) -> Any:
        self._changed = True
        return self._editor.bind(self._editor.call(function, *arguments))

    def _visit(self, statement: Any) -> None:
        value: Any = getattr(statement, "value", None)
        if isinstance(statement, ir.SetItem | ir.StaticSetItem):
            self._guard_index(statement.target, getattr(statement, "index_var", statement.index))
            statement.value = self._written(self._type(statement.target), value)
        elif is_expression(value, "call"):
            self._visit_call(value)
        elif is_expression(value, "getitem", "static_getitem"):
            self._guard_index(
                value.value, value.index if value.op == "getitem" else value.index_var
            )
        elif is_expression(value, "binop", "inplace_binop") and value.fn in _POWERS:
            self._guard_power(value.lhs, value.rhs)
        self._changed |= self._integers.patch(statement)

    def _visit_call(self, call: Any) -> None:
        callee, source = self._type(call.func), self._editor.definition(call.func)
        name = getattr(source, "attr", None) or getattr(source, "name", None)
        owner = getattr(callee, "this", None)
        if isinstance(callee, types.Dispatcher) or isinstance(owner, Frame):
            return
        if isinstance(owner, types.Array) and name in _WRITES_ITS_ARRAY:
            check_write(owner, types.boolean, self._editor.loc)
            if name == "fill":
                call.args = [self._written(owner, value) for value in call.args]
        elif name in _WRITES_FIRST_ARGUMENT and call.args:
            check_write(self._type(call.args[0]), types.boolean, self._editor.loc)
        elif name == "pow" and getattr(source, "value", None) is pow and len(call.args) == 2:
            self._guard_power(*call.args)

    def _written(self, target: Any, value: Any) -> Any:
        """`value`, checked for a write into an array or list."""
        target, kind = getattr(target, "array_type", target), self._type(value)
        check_write(target, kind, self._editor.loc)
        dtype = small_dtype(target) if isinstance(target, types.Array) else None
        parts = kind if isinstance(kind, types.BaseTuple) else [kind]
        if dtype is None or not all(types.unliteral(part) == types.int64 for part in parts):
            return value
        return self._add(narrower(dtype, True, "an element of this array"), value)

    def _guard_index(self, container: Any, index: Any) -> None:
        """Numba checks an array's bounds, but not a list's or those of `array.flat`."""
        unchecked = isinstance(self._type(container), types.List | types.NumpyFlatType)
        if unchecked and isinstance(index, ir.Var) and isinstance(self._type(index), types.Integer):
            self._add(require_index, index, self._add(len, container))

    def _guard_power(self, base: Any, exponent: Any) -> None:
        kinds = [self._type(base), self._type(exponent)]
        known = getattr(kinds[1], "literal_value", -1) >= 0
        if not known and all(isinstance(kind, types.Integer) for kind in kinds):
            self._add(require_whole_power, exponent)
