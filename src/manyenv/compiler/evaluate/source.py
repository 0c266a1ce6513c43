"""Finds a function's syntax tree: in its source if that is what Python loaded, else in bytecode."""

import __future__

import ast
import functools
import linecache
import types
import warnings

from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate.bytecode.tree import tree_of
from manyenv.compiler.evaluate.syntax import FunctionNode, Syntax, syntax_of
from manyenv.core.code_objects import nested_code

_FUTURE = __future__.annotations.compiler_flag


class _File:
    def __init__(self, text: str) -> None:
        self.tree = ast.parse(text)
        self.functions: dict[tuple[int, str], list[tuple[FunctionNode, str]]] = {}
        self._compiled: dict[tuple[int, bool], set[types.CodeType]] = {}
        self._text = text
        self._lambda_lines = {n for n, line in enumerate(text.split("\n"), 1) if "lambda" in line}
        self._index(self.tree, "")

    def _index(self, node: ast.AST, class_name: str) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr) and not self._may_hold_lambda(child):
                continue
            if isinstance(child, ast.FunctionDef):
                line = min([child.lineno, *(d.lineno for d in child.decorator_list)])
                self.functions.setdefault((line, child.name), []).append((child, class_name))
            elif isinstance(child, ast.Lambda):
                self.functions.setdefault((child.lineno, "<lambda>"), []).append(
                    (child, class_name)
                )
            self._index(child, child.name if isinstance(child, ast.ClassDef) else class_name)

    def _may_hold_lambda(self, node: ast.expr) -> bool:
        return not self._lambda_lines.isdisjoint(range(node.lineno, (node.end_lineno or 0) + 1))

    def produces(self, code: types.CodeType) -> bool:
        # Notebooks compile a cell's statements one by one, which gives slightly other bytecode.
        return any(code in self._code(code.co_flags & _FUTURE, apart) for apart in (False, True))

    def _code(self, flags: int, apart: bool) -> set[types.CodeType]:
        if (flags, apart) not in self._compiled:
            tree = ast.parse(self._text)
            units = [ast.Module([node], []) for node in tree.body] if apart else [tree]
            options = flags | ast.PyCF_ALLOW_TOP_LEVEL_AWAIT
            compiled = (compile(unit, "", "exec", options, dont_inherit=True) for unit in units)
            self._compiled[flags, apart] = {code for unit in compiled for code in nested_code(unit)}
        return self._compiled[flags, apart]


_parse = functools.lru_cache(maxsize=512)(_File)
_found: dict[tuple[str, types.CodeType], Syntax] = {}


def syntax_of_function(function: types.FunctionType, trusted: bool) -> Syntax:
    code = function.__code__
    if (key := (code.co_filename, code)) not in _found:
        with warnings.catch_warnings():
            # Python gave any warnings about the file when it was imported.
            warnings.simplefilter("ignore")
            try:
                _found[key] = _find(function, trusted)
            except Uncompilable as missing:
                _found[key] = _from_bytecode(code, missing)
    return _found[key]


def _from_bytecode(code: types.CodeType, missing: Uncompilable) -> Syntax:
    try:
        return syntax_of(tree_of(code))
    except Uncompilable as error:
        raise Uncompilable(f"{missing.problem}, and {error.problem}", missing.remedy) from None


def _find(function: types.FunctionType, trusted: bool) -> Syntax:
    code = function.__code__
    name = code.co_filename
    if name.startswith("<frozen "):
        name = function.__globals__.get("__file__", name)
    linecache.checkcache(name)
    text = "".join(linecache.getlines(name, function.__globals__))
    if not text:
        raise Uncompilable(
            f"{code.co_qualname} has no source code to read",
            "define it in a file or a notebook, not at a prompt or with `exec`",
        )
    try:
        file = _parse(text)
        candidates = file.functions.get((code.co_firstlineno, code.co_name), [])
        # pytest rewrites the assertions in test files, to the same effect.
        rewritten = any("@pytest_ar" in nested.co_names for nested in nested_code(code))
        same = bool(candidates) and (trusted or rewritten or file.produces(code))
    except SyntaxError:
        same = False
    if not same:
        raise Uncompilable(
            f"the source of {code.co_qualname} in {name} is not the code that Python loaded",
            "restart the program, or reload the module, after editing the file",
        )
    if len(candidates) > 1:
        candidates = [pair for pair in candidates if _spans(pair[0], code)][-1:]
    if not candidates:
        raise Uncompilable("cannot tell the lambdas on this line apart", "put each on its own line")
    return syntax_of(*candidates[0])


def _spans(node: FunctionNode, code: types.CodeType) -> bool:
    """Whether a lambda's body holds every instruction. The last that does is the innermost."""
    body = node.body
    assert isinstance(body, ast.expr)
    start, end = (body.lineno, body.col_offset), (body.end_lineno or 0, body.end_col_offset or 0)
    places = [
        ((line or 0, column or 0), (last or 0, last_column))
        for line, last, column, last_column in code.co_positions()
        if last_column
    ]
    return bool(places) and all(start <= first and last <= end for first, last in places)
