"""Carries out instructions on a stack of expressions, and writes statements for their effects."""

import ast
import dis
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from manyenv.compiler.errors import Uncompilable

NULL = None  # The empty slot beside a function that is called.
_TEMPORARY = "."
EXCEPTION = f"{_TEMPORARY}e"  # Begins the name of the exception that a clause is handling.
_IGNORED = frozenset(
    "RESUME NOP CACHE PRECALL MAKE_CELL COPY_FREE_VARS EXTENDED_ARG NOT_TAKEN GET_ITER "  # noqa: SIM905
    "SET_FUNCTION_ATTRIBUTE JUMP_FORWARD JUMP_BACKWARD JUMP_BACKWARD_NO_INTERRUPT "
    "PUSH_EXC_INFO".split()
)
_UNARY = {"NEGATIVE": ast.USub, "POSITIVE": ast.UAdd, "INVERT": ast.Invert, "NOT": ast.Not}
_DISPLAYS: dict[str, Any] = {"TUPLE": ast.Tuple, "LIST": ast.List, "SET": ast.Set}
_ADDING = {"LIST_APPEND": "append", "SET_ADD": "add", "LIST_EXTEND": "extend"}
_ADDING |= {"SET_UPDATE": "update", "DICT_UPDATE": "update", "DICT_MERGE": "update"}
_DEFAULTS, _KEYWORD_DEFAULTS = 1, 2
# Makes the definition of a nested function from its name, code, defaults and keyword defaults.
Define = Callable[[str, types.CodeType, list[Any], dict[str, Any]], ast.stmt]


class Hidden(NamedTuple):
    """While this is on the stack, a comprehension has a variable of its own under the name."""

    name: str
    own: str


def name_of(name: str, context: Any = ast.Load) -> ast.Name:
    return ast.Name(name, context())


def _operation(symbol: str) -> Any:
    return ast.parse(f"a {symbol} b", mode="eval").body


def _items(value: Any) -> list[Any] | None:
    """Those of a constant tuple or of a display."""
    constant: Any = value.value if type(value) is ast.Constant else None
    if type(constant) is tuple:
        return [ast.Constant(item) for item in constant]
    return value.elts if type(value) in (ast.Tuple, ast.List) else None


def _is_exception(value: Any) -> bool:
    return type(value) is ast.Name and value.id.startswith(EXCEPTION)


class Stack:
    """An expression waits here unevaluated, until a statement comes that it must precede."""

    def __init__(self, values: list[Any], numbers: Iterator[int], define: Define) -> None:
        self.values, self._numbers, self._define = list(values), numbers, define
        self.body: list[ast.stmt] = []
        self.line = 0
        self._keywords: tuple[str, ...] = ()

    def temporary(self) -> str:
        return f"{_TEMPORARY}t{next(self._numbers)}"

    def push(self, *values: Any) -> None:
        self.values += map(self.placed, values)

    def pop(self, count: int) -> list[Any]:
        start = len(self.values) - count
        taken, self.values[start:] = self.values[start:], []
        return taken

    def placed(self, node: Any) -> Any:
        if isinstance(node, ast.AST) and not hasattr(node, "lineno"):
            node.lineno = self.line  # type: ignore[attr-defined]
        return node

    def settle(self) -> None:
        """Evaluate all that waits, so that each value is a constant or a temporary."""
        for i, value in enumerate(self.values):
            is_settled = type(value) is ast.Name and value.id.startswith(_TEMPORARY)
            if isinstance(value, ast.expr) and not (is_settled or type(value) is ast.Constant):
                name = self.temporary()
                self.body.append(self.placed(ast.Assign([name_of(name, ast.Store)], value)))
                self.values[i] = name_of(name)

    def emit(self, statement: ast.stmt) -> None:
        self.settle()
        self.body.append(self.placed(statement))

    def run(self, instructions: list[dis.Instruction], code: types.CodeType) -> None:
        for i, each in enumerate(instructions):
            self.line = (each.positions and each.positions.lineno) or self.line
            self._following, self._code = instructions[i + 1 :], code
            name = each.opname.replace("_BORROW", "").replace("_CHECK", "")
            kind, _, rest = name.partition("_")
            if name in _IGNORED:
                continue
            if name in _ADDING:
                self._add(name, each.argval)
            elif kind == "UNARY":
                self.push(ast.UnaryOp(_UNARY[rest](), *self.pop(1)))
            elif kind == "BUILD" and rest in _DISPLAYS:
                self.push(_DISPLAYS[rest](self.pop(each.argval), *[ast.Load()] * (rest != "SET")))
            elif kind in ("LOAD", "STORE") and type(each.argval) is tuple and "FAST_" in name:
                for part, variable in zip(name.split("_")[::2], each.argval, strict=True):
                    (self._load if part == "LOAD" else self._store)(variable)
            elif name in ("LOAD_FAST", "LOAD_DEREF", "LOAD_CLOSURE"):
                self._load(each.argval)
            elif name in ("STORE_FAST", "STORE_DEREF", "STORE_GLOBAL"):
                self._store(each.argval)
            elif (handler := getattr(self, f"_{name.lower()}", None)) is not None:
                handler(each)
            else:
                raise Uncompilable(f"its bytecode has {each.opname}")

    # Variables, attributes and items

    def _variable(self, name: str) -> str:
        hidden = (each for each in self.values[::-1] if type(each) is Hidden and each.name == name)
        return next((each.own for each in hidden), name)

    def _load(self, name: str) -> None:
        self.push(name_of(self._variable(name)))

    def _store(self, name: str) -> None:
        (value,) = self.pop(1)
        if type(value) is not Hidden:
            self.emit(ast.Assign([name_of(self._variable(name), ast.Store)], value))

    def _load_fast_and_clear(self, each: Any) -> None:
        self.settle()
        self.push(Hidden(each.argval, f"{each.argval}{self.temporary()}"))

    def _delete_fast(self, each: Any) -> None:
        self.emit(ast.Delete([name_of(each.argval, ast.Del)]))

    def _load_const(self, each: Any) -> None:
        self.push(ast.Constant(each.argval))

    _load_small_int = _load_const

    def _load_assertion_error(self, each: Any) -> None:
        self.push(ast.Constant(AssertionError))  # type: ignore[arg-type]

    def _load_common_constant(self, each: Any) -> None:
        self.push(ast.Constant(vars(dis)["_common_constants"][each.arg]))

    def _load_global(self, each: Any) -> None:
        values = [name_of(each.argval), *[NULL] * (each.arg & 1)]
        self.push(*(values if sys.version_info >= (3, 13) else values[::-1]))

    def _load_attr(self, each: Any) -> None:
        is_call = each.opname == "LOAD_METHOD" or (sys.version_info >= (3, 12) and each.arg & 1)
        (owner,) = self.pop(1)
        self.push(ast.Attribute(owner, each.argval, ast.Load()), *[NULL] * bool(is_call))

    _load_method = _load_attr

    def _load_super_attr(self, each: Any) -> None:
        function, *args = self.pop(3)
        found = ast.Attribute(self.placed(ast.Call(function, args, [])), each.argval, ast.Load())
        self.push(found, *[NULL] * (each.arg & 1))

    def _store_attr(self, each: Any) -> None:
        value, owner = self.pop(2)
        self.emit(ast.Assign([ast.Attribute(owner, each.argval, ast.Store())], value))

    def _delete_attr(self, each: Any) -> None:
        (owner,) = self.pop(1)
        self.emit(ast.Delete([ast.Attribute(owner, each.argval, ast.Del())]))

    def _binary_subscr(self, each: Any) -> None:
        owner, key = self.pop(2)
        self.push(ast.Subscript(owner, key, ast.Load()))

    def _store_subscr(self, each: Any) -> None:
        value, owner, key = self.pop(3)
        self.emit(ast.Assign([ast.Subscript(owner, key, ast.Store())], value))

    def _delete_subscr(self, each: Any) -> None:
        owner, key = self.pop(2)
        self.emit(ast.Delete([ast.Subscript(owner, key, ast.Del())]))

    def _build_slice(self, each: Any) -> None:
        lower, upper, *step = self.pop(each.argval or 2)
        self.push(ast.Slice(lower, upper, step[0] if step else None))

    def _binary_slice(self, each: Any) -> None:
        self._build_slice(each)
        self._binary_subscr(each)

    def _store_slice(self, each: Any) -> None:
        self._build_slice(each)
        self._store_subscr(each)

    def _unpack_sequence(self, each: Any) -> None:
        starred = each.opname == "UNPACK_EX"
        count = (each.arg & 0xFF) + 1 + (each.arg >> 8) if starred else each.arg
        names = [self.temporary() for _ in range(count)]
        targets: list[Any] = [name_of(name, ast.Store) for name in names]
        if starred:
            targets[each.arg & 0xFF] = ast.Starred(targets[each.arg & 0xFF], ast.Store())
        self.emit(ast.Assign([ast.Tuple(targets, ast.Store())], *self.pop(1)))
        self.push(*map(name_of, names[::-1]))

    _unpack_ex = _unpack_sequence

    # The stack itself

    def _push_null(self, each: Any) -> None:
        self.push(NULL)

    def _pop_top(self, each: Any) -> None:
        (value,) = self.pop(1)
        if not _is_exception(value):
            self.emit(ast.Expr(value))

    _pop_iter = _pop_top

    def _end_for(self, each: Any) -> None:
        self.pop(-dis.stack_effect(each.opcode))

    def _copy(self, each: Any) -> None:
        self.settle()
        self.push(self.values[-each.arg])

    def _swap(self, each: Any) -> None:
        self.settle()
        self.values[-1], self.values[-each.arg] = self.values[-each.arg], self.values[-1]

    # Operators

    def _binary_op(self, each: Any) -> None:
        if each.argrepr == "[]":
            return self._binary_subscr(each)
        left, right = self.pop(2)
        operator = _operation(each.argrepr.removesuffix("=")).op
        if not each.argrepr.endswith("="):
            return self.push(ast.BinOp(left, operator, right))
        name = self.temporary()
        self.emit(ast.Assign([name_of(name, ast.Store)], left))
        self.emit(ast.AugAssign(name_of(name, ast.Store), operator, right))
        return self.push(name_of(name))

    def compare(self, symbol: str) -> None:
        left, right = self.pop(2)
        self.push(ast.Compare(left, _operation(symbol).ops, [right]))

    def _compare_op(self, each: Any) -> None:
        self.compare(each.argval)
        if each.argrepr.startswith("bool("):
            self._to_bool(each)

    def _is_op(self, each: Any) -> None:
        self.compare("is not" if each.arg else "is")

    def _contains_op(self, each: Any) -> None:
        self.compare("not in" if each.arg else "in")

    def _to_bool(self, each: Any) -> None:
        self.push(ast.UnaryOp(ast.Not(), ast.UnaryOp(ast.Not(), *self.pop(1))))

    def _call_intrinsic_1(self, each: Any) -> None:
        if each.argrepr == "INTRINSIC_LIST_TO_TUPLE":
            return self._list_to_tuple(each)
        if each.argrepr != "INTRINSIC_UNARY_POSITIVE":
            raise Uncompilable(f"its bytecode has {each.argrepr}")
        return self.push(ast.UnaryOp(ast.UAdd(), *self.pop(1)))

    # Containers and strings

    def _list_to_tuple(self, each: Any) -> None:
        (value,) = self.pop(1)
        self.push(ast.Tuple(_items(value) or [ast.Starred(value, ast.Load())], ast.Load()))

    def _build_map(self, each: Any) -> None:
        items = self.pop(2 * each.arg)
        self.push(ast.Dict(items[::2], items[1::2]))

    def _build_const_key_map(self, each: Any) -> None:
        *values, keys = self.pop(each.arg + 1)
        self.push(ast.Dict(_items(keys) or [], values))

    def _add(self, opname: str, depth: int) -> None:
        (value,) = self.pop(1)
        target, method = self.values[-depth], _ADDING[opname]
        if depth == 1 and type(target) is ast.Dict:
            target.keys.append(None)
            target.values.append(value)
        elif depth == 1 and type(target) in (ast.List, ast.Set):
            several = _items(value) or [ast.Starred(value, ast.Load())]
            target.elts += [value] if method in ("append", "add") else several
        else:
            self.settle()
            function = ast.Attribute(self.values[-depth], method, ast.Load())
            self.emit(ast.Expr(ast.Call(function, [value], [])))

    def _map_add(self, each: Any) -> None:
        self.settle()
        key, value = self.pop(2)
        self.emit(ast.Assign([ast.Subscript(self.values[-each.arg], key, ast.Store())], value))

    def _format(self, value: Any, conversion: int, spec: Any) -> None:
        self.push(ast.JoinedStr([ast.FormattedValue(value, conversion, spec)]))

    def _format_value(self, each: Any) -> None:
        value, *spec = self.pop(2 if each.arg & 4 else 1)
        self._format(value, (-1, *b"sra")[each.arg & 3], spec[0] if spec else None)

    def _convert_value(self, each: Any) -> None:
        self._format(*self.pop(1), b" sra"[each.arg], None)  # type: ignore[call-arg]

    def _format_simple(self, each: Any) -> None:
        self._format(*self.pop(1), -1, None)  # type: ignore[call-arg]

    def _format_with_spec(self, each: Any) -> None:
        value, spec = self.pop(2)
        self._format(value, -1, spec)

    def _build_string(self, each: Any) -> None:
        parts = (p.values if type(p) is ast.JoinedStr else [p] for p in self.pop(each.arg))
        self.push(ast.JoinedStr([piece for part in parts for piece in part]))

    # Functions

    def _kw_names(self, each: Any) -> None:
        self._keywords = self._code.co_consts[each.arg]

    def _call(self, each: Any) -> None:
        names = self.pop(1)[0].value if each.opname == "CALL_KW" else self._keywords
        function, *args = (value for value in self.pop(2 + each.arg) if value is not NULL)
        count, self._keywords = len(args) - len(names), ()
        self.push(ast.Call(function, args[:count], list(map(ast.keyword, names, args[count:]))))

    _call_kw = _call

    def _call_function_ex(self, each: Any) -> None:
        count = 4 if each.arg is None else 3 + (each.arg & 1)
        function, args, *keywords = (value for value in self.pop(count) if value is not NULL)
        spread = _items(args) or [ast.Starred(args, ast.Load())]
        self.push(ast.Call(function, spread, [ast.keyword(None, value) for value in keywords]))

    def _make_function(self, each: Any) -> None:
        flags = [flag for flag in (8, 4, 2, 1) if flag & (each.arg or 0)]
        for following in self._following:
            if following.opname != "SET_FUNCTION_ATTRIBUTE":
                break
            flags.append(following.argval)
        code = self.pop(1)[0].value
        given = dict(zip(flags, self.pop(len(flags))[::-1], strict=True))
        defaults = _items(given[_DEFAULTS]) if _DEFAULTS in given else []
        named = given.get(_KEYWORD_DEFAULTS, ast.Dict([], []))
        if defaults is None or type(named) is not ast.Dict:
            raise Uncompilable("it defines a function with unusual defaults")
        keywords = {key.value: value for key, value in zip(named.keys, named.values, strict=True)}  # type: ignore[union-attr]
        name = self.temporary()
        self.emit(self._define(name, code, defaults, keywords))
        self.push(name_of(name))

    def _return_generator(self, each: Any) -> None:
        self.push(ast.Constant(None))

    def _yield_value(self, each: Any) -> None:
        self.push(ast.Yield(*self.pop(1)))

    def _return_value(self, each: Any) -> None:
        self.emit(ast.Return(*self.pop(1)))

    def _return_const(self, each: Any) -> None:
        self.emit(ast.Return(ast.Constant(each.argval)))

    # Exceptions

    def _raise_varargs(self, each: Any) -> None:
        error, cause, *_ = *self.pop(each.arg), None, None
        handled = next(filter(_is_exception, self.values[::-1]), None)
        self.emit(ast.Raise(error or handled, cause))

    def _reraise(self, each: Any) -> None:
        self.emit(ast.Raise(self.pop(1)[0], None))

    def _pop_except(self, each: Any) -> None:
        self.pop(1)
