"""Small edits to a function in Numba's intermediate form."""

from collections.abc import Callable, Iterator
from typing import Any

from numba.core import ir, ir_utils


class Editor:
    """Walks a function's statements. What the methods add goes before the current one."""

    def __init__(self, function: Any) -> None:
        self.function = function
        self._body: list[Any] = []
        self._scope: Any = None
        self.loc: Any = None

    def statements(self) -> Iterator[Any]:
        for block in self.function.blocks.values():
            yield from block.body

    def rewrite(self, visit: Callable[[Any], Any]) -> None:
        """`visit` may change a statement in place, or return one to take its place."""
        for block in self.function.blocks.values():
            self._body, self._scope = [], block.scope
            for statement in block.body:
                self.loc = statement.loc
                replacement = visit(statement)
                self._body.append(replacement or statement)
            block.body = self._body
        self.function._definitions = ir_utils.build_definitions(self.function.blocks)

    def variable(self) -> Any:
        return self._scope.redefine("$manyenv", self.loc)

    def bind(self, expression: Any, target: Any = None) -> Any:
        target = target or self.variable()
        self._body.append(ir.Assign(expression, target, self.loc))
        return target

    def call(self, function: Any, *arguments: Any) -> Any:
        """An expression that calls a compiled function."""
        callee = self.bind(ir.Global("manyenv", function, self.loc))
        return ir.Expr.call(callee, list(arguments), (), self.loc)

    def definition(self, variable: Any) -> Any:
        """What a variable is assigned, through any copies, if that is one thing."""
        return ir_utils.guard(ir_utils.get_definition, self.function, variable)


def is_expression(value: Any, *kinds: str) -> bool:
    return isinstance(value, ir.Expr) and value.op in kinds
