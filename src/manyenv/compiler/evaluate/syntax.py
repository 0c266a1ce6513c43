"""What is known of a function from its text: its variables, and where each is still needed."""

import ast
import functools
from collections.abc import Iterable, Iterator
from typing import Any

FunctionNode = ast.FunctionDef | ast.Lambda
Comprehension = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
Names = frozenset[str]
_NESTED = (ast.FunctionDef, ast.Lambda, ast.GeneratorExp)
_MANGLED = {ast.Name: "id", ast.Attribute: "attr", ast.arg: "arg", ast.FunctionDef: "name"}


class LabeledBlock(ast.stmt):
    """Statements that a `Leave` can jump to the end of. Only trees made from bytecode have them."""

    _fields = ("body",)

    def __init__(self) -> None:
        self.body: list[ast.stmt] = []


class Leave(ast.stmt):
    def __init__(self, block: LabeledBlock) -> None:
        self.block = block


class Syntax:
    """A function, or a comprehension, which is a scope of its own."""

    def __init__(self, node: FunctionNode | Comprehension) -> None:
        self.node = node
        self.name = getattr(node, "name", "<lambda>")
        self.is_generator = False
        self.nonlocals: set[str] = set()
        self.globals: set[str] = set()
        self.locals: set[str] = set()
        self.parameters: list[str] = []
        # For a compound statement: the variables that are read after it, and at a loop's head.
        self._after: dict[ast.AST, Names] = {}
        self._head: dict[ast.AST, Names] = {}
        if isinstance(node, ast.FunctionDef | ast.Lambda):
            args = node.args
            named = [*args.posonlyargs, *args.args, *args.kwonlyargs, args.vararg, args.kwarg]
            self.parameters = [arg.arg for arg in named if arg]
            self.arguments = args
            self.positional = [arg.arg for arg in (*args.posonlyargs, *args.args)]
            self.by_keyword = {arg.arg for arg in (*args.args, *args.kwonlyargs)}
            self.body: list[Any] = node.body if isinstance(node.body, list) else [node.body]
            for statement in self.body:
                self._collect(statement)
            self.locals = {*self.locals, *self.parameters} - self.nonlocals - self.globals
        else:
            self.body = []
            self.locals = {name for part in node.generators for name in _names(part.target)}

    def _collect(self, node: ast.AST) -> None:
        match node:
            case ast.Name(id=name, ctx=ast.Store() | ast.Del()):
                self.locals.add(name)
            case ast.FunctionDef(name=name) | ast.ClassDef(name=name):
                self.locals.add(name)
                return
            case ast.Lambda():
                return
            case ast.Yield() | ast.YieldFrom():
                self.is_generator = True
            case ast.Nonlocal(names=names):
                self.nonlocals.update(names)
            case ast.Global(names=names):
                self.globals.update(names)
            case ast.alias():
                self.locals.add(node.asname or node.name.partition(".")[0])
            case ast.ExceptHandler(name=str(name)) | ast.MatchAs(name=str(name)):
                self.locals.add(name)
            case ast.MatchStar(name=str(name)):
                self.locals.add(name)
        for child in ast.iter_child_nodes(node):
            if not (isinstance(node, ast.comprehension) and child is node.target):
                self._collect(child)

    @functools.cached_property
    def captured(self) -> Names:
        """Names that nested functions and generator expressions use, at times unknown."""
        nodes = (node for node in ast.walk(self.node) if node is not self.node)
        nested = (node for node in nodes if isinstance(node, _NESTED))
        return frozenset(name for node in nested for name in _names(node))

    @functools.cached_property
    def rebound(self) -> Names:
        """Names that nested functions assign."""
        statements = (node for node in ast.walk(self.node) if isinstance(node, ast.Nonlocal))
        return frozenset(name for statement in statements for name in statement.names)

    def dead_after(self, statement: ast.AST) -> Iterable[str]:
        return self._dead(self._after, statement)

    def dead_at_head(self, loop: ast.AST) -> Iterable[str]:
        return self._dead(self._head, loop)

    def _dead(self, table: dict[ast.AST, Names], statement: ast.AST) -> Iterable[str]:
        if not self._after:
            self._live(self.body, frozenset(), (frozenset(), frozenset()), self.captured)
        return self.locals - table[statement]

    def _live(self, body: list, live: Names, loop: tuple[Names, Names], always: Names) -> Names:
        """The variables needed before statements, given those after them and at `loop`'s exits."""
        for statement in reversed(body):
            self._after[statement] = live = live | always
            live = self._live_before(statement, live, loop, always)
        return live | always

    def _live_before(
        self, node: ast.AST, live: Names, loop: tuple[Names, Names], always: Names
    ) -> Names:
        match node:
            case ast.If():
                arms = (self._live(arm, live, loop, always) for arm in (node.body, node.orelse))
                return _names(node.test).union(*arms)
            case ast.While() | ast.For():
                head = self._live(node.orelse, live, loop, always)
                head |= _names(node.test) if isinstance(node, ast.While) else frozenset()
                # A second turn only records the inner statements with the head's final set.
                for _ in range(2):
                    inside = self._live(node.body, head, (live, head), always)
                    if isinstance(node, ast.For):
                        inside = inside - frozenset(_bound(node.target)) | _reads(node.target)
                    head |= inside
                self._head[node] = head
                return head | _names(node.iter) if isinstance(node, ast.For) else head
            case ast.Try(finalbody=[]):
                # The body can go to a handler from anywhere.
                caught = always
                for handler in node.handlers:
                    caught |= self._live(handler.body, live, loop, always) - {handler.name}
                    caught |= _names(handler.type) if handler.type else frozenset()
                passed = self._live(node.orelse, live, loop, always)
                return self._live(node.body, passed, loop, caught)
            case ast.Try() | ast.With() | ast.Match():
                # Control can leave these from anywhere, so all that they mention stays.
                always = always | live | loop[0] | loop[1] | _names(node)
                for part in (node, *getattr(node, "handlers", ()), *getattr(node, "cases", ())):
                    for field in ("body", "orelse", "finalbody"):
                        self._live(getattr(part, field, []), live, loop, always)
                return always
            case ast.FunctionDef():
                return live - {node.name} | _names(node)
            case LabeledBlock():
                return self._live(node.body, live, loop, always)
            case Leave():
                return self._after[node.block]
            case ast.Break():
                return loop[0]
            case ast.Continue():
                return loop[1]
            case ast.Return() | ast.Raise():
                return _names(node)
            case ast.Assign():
                killed = frozenset(name for target in node.targets for name in _bound(target))
                return live - killed | _reads(node)
        return live | _names(node)


def _names(node: ast.AST) -> Names:
    return frozenset(child.id for child in ast.walk(node) if isinstance(child, ast.Name))


def _reads(node: ast.AST) -> Names:
    names = (child for child in ast.walk(node) if isinstance(child, ast.Name))
    return frozenset(name.id for name in names if isinstance(name.ctx, ast.Load))


def _bound(target: ast.AST) -> Iterator[str]:
    if isinstance(target, ast.Name):
        yield target.id
    elif isinstance(target, ast.Tuple | ast.List):
        for item in target.elts:
            yield from _bound(item)


@functools.cache
def syntax_of(node: FunctionNode | Comprehension, class_name: str = "") -> Syntax:
    if prefix := class_name.lstrip("_"):
        for child in ast.walk(node):
            field = None if child is node else _MANGLED.get(type(child))
            name = getattr(child, field) if field else ""
            if field and name.startswith("__") and not name.endswith("__"):
                setattr(child, field, f"_{prefix}{name}")
    return Syntax(node)
