"""Nests the statements of basic blocks into the body of a function."""

import ast
import dis
import functools
import inspect
import itertools
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any

from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate.bytecode.flow import BasicBlock, Clause, flow_of
from manyenv.compiler.evaluate.bytecode.stack import EXCEPTION, Stack, name_of
from manyenv.compiler.evaluate.syntax import LabeledBlock, Leave

Body = list[Any]


def tree_of(code: types.CodeType) -> ast.FunctionDef:
    """Its defaults are left out, as the function object has them."""
    return _define(code.co_name, code, [], {}, itertools.count())


def _define(
    name: str,
    code: types.CodeType,
    defaults: list[Any],
    keywords: dict[str, Any],
    numbers: Iterator[int],
) -> ast.FunctionDef:
    """Nested functions share `numbers`, or their temporaries would look like captured ones."""
    instructions = list(dis.get_instructions(code))
    stored = {(each.opname, each.argval) for each in instructions if "STORE" in each.opname}
    body = [
        ast.Global([name for opname, name in stored if opname == "STORE_GLOBAL"]),
        ast.Nonlocal([name for name in code.co_freevars if ("STORE_DEREF", name) in stored]),
        *_Nesting(code, numbers).tree(flow_of(code), []),
    ]
    arguments = _arguments(code, defaults, keywords)
    function = ast.FunctionDef(name, arguments, body, [], lineno=code.co_firstlineno)
    return ast.fix_missing_locations(function)


def _arguments(code: types.CodeType, defaults: list[Any], keywords: dict[str, Any]) -> Any:
    names = (ast.arg(name) for name in code.co_varnames)
    only = list(itertools.islice(names, code.co_posonlyargcount))
    either = list(itertools.islice(names, code.co_argcount - len(only)))
    named = list(itertools.islice(names, code.co_kwonlyargcount))
    rest = next(names) if code.co_flags & inspect.CO_VARARGS else None
    others = next(names) if code.co_flags & inspect.CO_VARKEYWORDS else None
    named_defaults = [keywords.get(arg.arg) for arg in named]
    return ast.arguments(only, either, rest, named, named_defaults, others, defaults)


class _Nesting:
    def __init__(self, code: types.CodeType, numbers: Iterator[int]) -> None:
        self._code, self._numbers = code, numbers
        self._blocks: dict[BasicBlock, LabeledBlock] = {}  # The one whose end is the way to a node.
        # The paths that have come to a node: the statements that end in the jump, and the stack.
        self._arrivals: dict[BasicBlock, list[tuple[Body, list[Any]]]] = {}
        self._exceptions: dict[
            BasicBlock, ast.Name
        ] = {}  # By the body of the clause that handles it.

    def tree(self, node: BasicBlock, values: list[Any]) -> Body:
        """The code of a node, and of all that can be reached only through it."""
        if not node.loop:
            return self._followed(node.inner, lambda: self._run(node, values))
        return self._followed(node.outer, lambda: self._loop(node, values))

    def _followed(self, nodes: list[BasicBlock], first: Callable[[], Body]) -> Body:
        if not nodes:
            return first()
        *earlier, last = nodes
        block = self._blocks[last] = LabeledBlock()
        block.body = self._followed(earlier, first)
        return [block, *self.tree(last, self._merged(last))]

    def _merged(self, node: BasicBlock) -> list[Any]:
        """Each value that differs among the paths gets a temporary."""
        paths, values = self._arrivals.pop(node), []
        for options in zip(*(stack for _, stack in paths), strict=True):
            if all(option is options[0] for option in options):
                values.append(options[0])
                continue
            name = self._stack([]).temporary()
            for (body, _), option in zip(paths, options, strict=True):
                body.insert(-1, ast.Assign([name_of(name, ast.Store)], option))
            values.append(name_of(name))
        return values

    def _stack(self, values: list[Any]) -> Stack:
        return Stack(values, self._numbers, functools.partial(_define, numbers=self._numbers))

    def _loop(self, head: BasicBlock, values: list[Any]) -> Body:
        turn = self._blocks[head] = LabeledBlock()
        last = head.instructions[-1]
        if last.opname != "FOR_ITER":
            turn.body = self._followed(head.inner, lambda: self._run(head, values))
            return [ast.While(ast.Constant(True), [turn], [])]
        item, (inside, after) = self._stack([]).temporary(), head.successors
        turn.body = self._followed(head.inner, lambda: self._go(inside, [*values, name_of(item)]))
        line = (last.positions and last.positions.lineno) or self._code.co_firstlineno
        loop = ast.For(name_of(item, ast.Store), values[-1], [turn], [], lineno=line)
        # Since 3.12, the instructions after the loop take it off the stack.
        left = [*values, None] if sys.version_info >= (3, 12) else values[:-1]
        return [*self._guarded(head, [loop], values), *self._go(after, left)]

    def _go(self, node: BasicBlock, values: list[Any]) -> Body:
        if node not in self._blocks:
            return self.tree(node, values)
        # A statement of its own, since `_merged` adds to it after it has been put in place.
        jump = ast.If(ast.Constant(True), [Leave(self._blocks[node])], [])
        self._arrivals.setdefault(node, []).append((jump.body, values))
        return [jump]

    def _run(self, node: BasicBlock, values: list[Any]) -> Body:
        stack, last = self._stack(values), node.instructions[-1]
        is_branch = len(node.successors) == 2
        stack.run(node.instructions[:-1] if is_branch else node.instructions, self._code)
        if not is_branch:
            stack.settle()
            body = self._guarded(node, stack.body, values)
            return body + (self._go(node.successors[0], stack.values) if node.successors else [])
        if "_IF_" not in last.opname:
            raise Uncompilable(f"its bytecode has {last.opname}")
        keeps = last.opname.endswith("_OR_POP")
        if keeps:
            stack.settle()
        if last.opname.endswith("_NONE"):
            stack.push(ast.Constant(None))
            stack.compare("is not" if "_NOT_" in last.opname else "is")
        (test,) = stack.pop(1)
        stack.settle()
        stays = self._go(node.successors[0], stack.values)
        jumps = self._go(node.successors[1], stack.values + [test] * keeps)
        arms = (stays, jumps) if "_FALSE" in last.opname else (jumps, stays)
        if not node.clauses:
            return [*stack.body, stack.placed(ast.If(test, *arms))]
        # The test is inside the `try`, and the arms are outside it.
        block = LabeledBlock()
        stack.body.append(stack.placed(ast.If(test, [Leave(block)], [])))
        block.body = self._guarded(node, stack.body, values) + arms[1]
        return [block, *arms[0]]

    def _guarded(self, node: BasicBlock, body: Body, values: list[Any]) -> Body:
        """Each basic block has a `try` of its own, whose handlers jump to the clauses."""
        if not node.clauses:
            return body
        return [ast.Try(body, [self._handler(clause, values) for clause in node.clauses], [], [])]

    def _handler(self, clause: Clause, values: list[Any]) -> ast.ExceptHandler:
        classes = self._stack([])
        classes.run(clause.classes, self._code)
        if classes.body:
            raise Uncompilable("what `except` catches is computed there")
        if clause.body not in self._exceptions:
            self._exceptions[clause.body] = name_of(f"{EXCEPTION}{next(self._numbers)}")
        error = self._exceptions[clause.body]
        # The first takes the place of the exception that was being handled before.
        body = self._go(clause.body, [*values[: clause.depth], error, error])
        return ast.ExceptHandler(classes.values[0] if classes.values else None, error.id, body)
