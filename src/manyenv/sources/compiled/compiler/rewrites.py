"""Rewrites a user's function before it is typed: outside names, `self` and dict literals."""

import inspect
import operator
import types
from typing import Any

import numpy as np
from numba.core import ir

from manyenv.sources.compiled.compiler.bytecode import Inherited
from manyenv.sources.compiled.compiler.diagnostics import refuse
from manyenv.sources.compiled.compiler.editing import Editor, is_expression
from manyenv.sources.compiled.compiler.frame import setter
from manyenv.sources.compiled.compiler.idioms import matmul, stand_in_for
from manyenv.sources.compiled.compiler.in_place import operand_for
from manyenv.sources.compiled.compiler.integers import widen
from manyenv.sources.compiled.compiler.records import record_builder
from manyenv.sources.compiled.constants import Unusable, freeze, is_library
from manyenv.sources.compiled.program import attribute_of, function_in, is_missing

_UNKNOWN = object()
_TAKE_TUPLES = (np.array, np.concatenate, np.stack, np.hstack, np.vstack)


class Rewriter:
    """`compiled` maps a frozen value to what Numba should see: a dispatcher, for a function."""

    def __init__(self, function: Any, compiled: Any) -> None:
        self._editor = Editor(function)
        self._compiled = compiled
        statements = list(self._editor.statements())
        # All resolved before any is replaced, as one may be an attribute of another.
        self._outside = {
            id(statement.value): self._outside_value(statement.value)
            for statement in statements
            if isinstance(statement, ir.Assign)
        }
        self._filled = {
            id(self._editor.definition(statement.target))
            for statement in statements
            if isinstance(statement, ir.SetItem | ir.StaticSetItem)
        }
        self._statements = statements

    def run(self) -> None:
        self._editor.rewrite(self._visit)

    def _outside_value(self, value: Any) -> tuple[str, Any]:
        """The name and value of a global, or of an attribute of a module or class."""
        if isinstance(value, ir.Global | ir.FreeVar):
            return value.name, value.value
        if is_expression(value, "getattr"):
            name, holder = self._outside_value(self._editor.definition(value.value))
            if isinstance(holder, types.ModuleType | type):
                return f"{name}.{value.attr}", attribute_of(holder, value.attr)
        return "", _UNKNOWN

    def _known(self, variable: Any) -> Any:
        return self._outside.get(id(self._editor.definition(variable)), ("", _UNKNOWN))[1]

    def _visit(self, statement: Any) -> Any:
        editor = self._editor
        if isinstance(statement, ir.SetAttr):
            call = editor.call(setter(statement.attr), statement.target, statement.value)
            return ir.Assign(call, editor.variable(), statement.loc)
        if not isinstance(statement, ir.Assign):
            return None
        value = statement.value
        name, outside = self._outside.get(id(value), ("", _UNKNOWN))
        if outside is not _UNKNOWN:
            statement.value = self._admit(name, outside, value)
        elif is_expression(value, "make_function"):
            raise refuse("a lambda or inner function can be called but not passed on", value.loc)
        elif is_expression(value, "build_map") and id(value) not in self._filled:
            keys = [getattr(editor.definition(key), "value", None) for key, _ in value.items]
            if all(isinstance(key, str) for key in keys):
                statement.value = self._record(keys, [item for _, item in value.items])
        elif is_expression(value, "inplace_binop"):
            value.rhs = editor.bind(editor.call(operand_for(value.fn), value.lhs, value.rhs))
        elif is_expression(value, "binop") and value.fn is operator.matmul:
            statement.value = editor.call(matmul, value.lhs, value.rhs)
        elif is_expression(value, "call"):
            statement.value = self._visit_call(value)
        return None

    def _visit_call(self, call: Any) -> Any:
        editor, callee = self._editor, self._known(call.func)
        if isinstance(callee, Inherited) and not isinstance(callee.member, staticmethod):
            own = next(s.target for s in self._statements if isinstance(s.value, ir.Arg))
            call.args = [own, *call.args]
        elif not (call.kws or call.vararg) and (ours := stand_in_for(callee, len(call.args))):
            return editor.call(ours, *call.args)
        elif isinstance(callee, type) and not is_library(callee) and not _numba_knows(callee):
            raise refuse(f"a `{callee.__name__}` cannot be made here; use a NamedTuple", call.loc)
        elif _is_method(editor.definition(call.func), "item"):
            return editor.call(widen, editor.bind(call))
        elif callee is dict and not call.args and id(call) not in self._filled:
            return self._record([key for key, _ in call.kws], [item for _, item in call.kws])
        elif any(callee is f for f in _TAKE_TUPLES) and call.args and call.args[0].is_temp:
            # Numba wants a tuple for most of these, and can then often optimise the array away.
            (items, *others) = editor.function._definitions[call.args[0].name]
            if is_expression(items, "build_list") and items.items and not others:
                # A long literal is built as a list that is then extended.
                methods = (getattr(statement, "value", None) for statement in self._statements)
                if not any(_is_method(m, "extend") or _is_method(m, "append") for m in methods):
                    items.op = "build_tuple"
        return call

    def _record(self, keys: list[Any], items: list[Any]) -> Any:
        editor = self._editor
        members = dict(zip(keys, items, strict=True))
        values = editor.bind(ir.Expr.build_tuple(list(members.values()), editor.loc))
        return editor.call(record_builder(tuple(members)), values)

    def _admit(self, name: str, value: Any, original: Any) -> Any:
        loc = self._editor.loc
        if name == "__class__":
            return ir.Const(None, loc)
        if isinstance(value, Inherited):
            if isinstance(value.member, property) or function_in(value.member) is None:
                raise refuse(f"`super().{value.name}` must be a method of a base class", loc)
            value = function_in(value.member)
        if value is ir.UNDEFINED or is_missing(value):
            raise refuse(f"`{name}` is not defined", loc)
        try:
            frozen = freeze(value)
        except Unusable as reason:
            raise refuse(f"`{name}` cannot be used: {reason}", loc) from None
        own_code = isinstance(frozen, types.FunctionType) and not is_library(frozen)
        if own_code and frozen.__code__.co_flags & inspect.CO_VARKEYWORDS:
            raise refuse(f"`{name}` cannot be compiled: it takes **kwargs", loc)
        if is_library(frozen) and is_expression(original, "getattr"):
            # Numba's own rewrites look for these in their usual form.
            holder = self._known(original.value)
            if is_library(holder):
                return original
        replacement = ir.Global(name, self._compiled(frozen), loc)
        if isinstance(frozen, type) and not is_library(frozen) and not _numba_knows(frozen):
            # Its attributes are looked up here, so the class itself is not needed.
            replacement = ir.Const(None, loc)
        self._outside[id(replacement)] = name, value
        return replacement


def _is_method(value: Any, name: str) -> bool:
    return is_expression(value, "getattr") and value.attr == name


def _numba_knows(cls: type) -> bool:
    return issubclass(cls, tuple | BaseException) or hasattr(cls, "__members__")
