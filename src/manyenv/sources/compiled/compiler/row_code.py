"""What the kernel does for one row, as three generated functions around the user's methods.

Resets are rare and full of branches, so they get a pass of their own. The other two then do the
same thing for every row, and can use vector instructions.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numba.core import errors, types
from numba.core.registry import cpu_target
from numba.np import numpy_support

from manyenv.core import commands
from manyenv.core.layout import Layout, Path, Tree, path_name
from manyenv.sources.compiled.compiler import diagnostics, stores
from manyenv.sources.compiled.compiler.frame import Frame, seed_generator, setter
from manyenv.sources.compiled.compiler.pipeline import Functions, compile_glue
from manyenv.sources.compiled.compiler.records import Record, record_builder
from manyenv.sources.compiled.schema import (
    ELAPSED,
    ENGINE,
    LIMIT,
    OPTION,
    RESTART,
    EnvSchema,
    Slot,
    buffer_slots,
)

_SOURCE = """
def advance_row(self):
    command = self.{ENGINE}commands
    if command == STEP or command == STEP_THEN_RESET:
        reward, ended = self.advance({action})
        elapsed = self.{ELAPSED} + 1
        terminated, truncated = bool(ended), elapsed >= self.{LIMIT}
        set_elapsed(self, elapsed)
        set_rewards(self, reward)
        set_terminated(self, terminated)
        set_truncated(self, truncated)
        set_restart(self, (command == STEP_THEN_RESET) & (terminated | truncated))
    else:
        set_restart(self, True)

def restart_row(self):
    command = self.{ENGINE}commands
    if command == STEP_THEN_RESET:
        {keep_final}
    elif command == SEEDED_RESET:
        seed_generator(self)
    set_elapsed(self, 0)
    self.start({options})

def observe_row(self):
    {observe}
"""


class Pass(NamedTuple):
    compiled: Any  # Numba's result for the function of one row.
    outputs: set[str]  # The numbers that it sets for every row. They start as zero.
    sparse: bool = False  # Whether it is for a list of rows, and not for a run of them.


@dataclass
class RowCode:
    frame: Frame
    info_dtypes: list[str]
    advance: Pass
    restart: Pass
    observe: Pass

    def libraries(self) -> list[Any]:
        return [step.compiled.library for step in (self.advance, self.restart, self.observe)]


def compile_rows(schema: EnvSchema) -> RowCode:
    cpu_target.target_context.refresh()
    try:
        return _RowCompiler(schema).compile()
    except errors.NumbaError as error:
        raise diagnostics.final_error(schema.cls.__name__, error) from None


class _RowCompiler:
    def __init__(self, schema: EnvSchema) -> None:
        self._schema = schema
        self._frame = Frame(schema, Functions(schema.cls))
        self._scope: dict[str, Any] = {"np": np, "seed_generator": seed_generator, **vars(commands)}
        del self._scope["__name__"]

    def compile(self) -> RowCode:
        schema, frame = self._schema, self._frame
        options = [numpy_support.from_dtype(np.asarray(v).dtype) for v in schema.options.values()]
        self._returns("start", *options)
        self._check_advance()
        list(self._leaf_types("observe", schema.observation))
        info_types = list(self._leaf_types("info", schema.info)) if schema.info else []
        if schema.info is None and "info" in schema.methods:
            self._check_tree("info", "info", self._returns("info"), {}, ())
        info_dtypes = [_common_dtype(kind).name for kind in info_types]
        frame.add(buffer_slots(schema.describe(info_dtypes)))

        for name in ("elapsed", "restart", "rewards", "terminated", "truncated"):
            self._scope[f"set_{name}"] = setter(ENGINE + name, name)
        source = _SOURCE.format(
            ENGINE=ENGINE,
            ELAPSED=ELAPSED,
            LIMIT=LIMIT,
            action=self._action(schema.action.tree),
            options=", ".join(f"{name}=self.{OPTION}{name}" for name in schema.options),
            keep_final=self._outputs("final_"),
            observe=self._outputs(""),
        )
        exec(compile(source, "<manyenv>", "exec"), self._scope)

        def step(name: str, *prefixes: str) -> Pass:
            outputs = {slot for slot in frame.slots if slot.startswith(prefixes)}
            return Pass(compile_glue(self._scope[name], frame), outputs)

        flags = (RESTART, ENGINE + "rewards", ENGINE + "terminated", ENGINE + "truncated")
        return RowCode(
            frame,
            info_dtypes,
            step("advance_row", *flags),
            step("restart_row", ENGINE + "final_")._replace(sparse=True),
            step("observe_row", ENGINE + "observations", ENGINE + "infos"),
        )

    def _returns(self, method: str, *arguments: Any) -> Any:
        function = self._frame.function(self._schema.methods[method])
        try:
            signature = function.get_call_type(
                cpu_target.typing_context, (self._frame, *arguments), {}
            )
        except errors.TypingError as error:
            raise diagnostics.locate(error, self._schema.methods[method]) from None
        return signature.return_type

    def _refuse(self, method: str, cause: str) -> Exception:
        schema = self._schema
        return diagnostics.refuse_function(schema.cls.__name__, cause, schema.methods[method])

    def _check_advance(self) -> None:
        kind = self._returns("advance", self._action_type(self._schema.action.tree))
        if stores.misfit(kind, (2,)) or not isinstance(kind, types.BaseTuple):
            got = f"({', '.join(map(str, kind))})" if isinstance(kind, types.BaseTuple) else None
            cause = (
                f"advance() must return (reward, terminated), got {got or stores.describe(kind)}"
            )
            raise self._refuse("advance", f"{cause}. An info comes from the method info()")

    def _action_slot(self, leaf: int) -> Slot:
        """A lone number reaches the user as the int, float or bool that Python would give."""
        found = self._schema.action.leaves[leaf]
        wide = np.asarray(found.dtype.type(0).item()).dtype
        return Slot(
            f"{ENGINE}actions_{leaf}", found.shape, found.dtype if found.shape else wide, True
        )

    def _action_type(self, tree: Tree) -> Any:
        if isinstance(tree, dict):
            return Record({key: self._action_type(branch) for key, branch in tree.items()})
        if isinstance(tree, tuple):
            return types.Tuple([self._action_type(branch) for branch in tree])
        slot = self._action_slot(tree)
        number = numpy_support.from_dtype(slot.dtype)
        return types.Array(number, len(slot.shape), "C") if slot.shape else number

    def _action(self, tree: Tree) -> str:
        if isinstance(tree, int):
            slot = self._action_slot(tree)
            cast = "bool" if slot.dtype == bool else f"np.{slot.dtype}"
            return f"self.{slot.name}" if slot.shape else f"{cast}(self.{slot.name})"
        branches = tree.values() if isinstance(tree, dict) else tree
        items = f"({''.join(f'{self._action(branch)}, ' for branch in branches)})"
        if isinstance(tree, tuple):
            return items
        return f"{self._name(record_builder(tuple(tree)))}({items})"

    def _leaf_types(self, method: str, layout: Layout) -> Iterator[Any]:
        """Check what a method returns against a layout, and give the type at each leaf."""
        kinds = self._check_tree(method, layout.name, self._returns(method), layout.tree, ())
        for leaf, kind in zip(layout.leaves, kinds, strict=True):
            if problem := stores.misfit(kind, leaf.shape):
                raise self._refuse(method, f"{leaf.name} {problem}")
            yield kind

    def _check_tree(self, method: str, root: str, kind: Any, tree: Tree, path: Path) -> list[Any]:
        if isinstance(tree, int):
            return [kind]
        if isinstance(tree, dict):
            fits = isinstance(kind, Record) and kind.members.keys() == tree.keys()
            wanted, branches = f"a dict literal with keys {list(tree)}", tree
        else:
            fits = isinstance(kind, types.BaseTuple) and len(kind) == len(tree)
            wanted, branches = f"a tuple of {len(tree)}", dict(enumerate(tree))
        if not fits:
            cause = f"{path_name(root, path)} must be {wanted}, got {stores.describe(kind)}"
            raise self._refuse(method, cause)
        parts = kind.members if isinstance(kind, Record) else kind
        return [
            leaf
            for key, branch in branches.items()
            for leaf in self._check_tree(method, root, parts[key], branch, (*path, key))
        ]

    def _outputs(self, prefix: str) -> str:
        """One line that stores the observation and the info in the buffers with this prefix."""
        statements = []
        for method, group, layout in (
            ("observe", "observations", self._schema.observation),
            ("info", "infos", self._schema.info),
        ):
            if layout is not None:
                statements.append(f"{group} = self.{method}()")
                for i, leaf in enumerate(layout.leaves):
                    store = self._name(setter(f"{ENGINE}{prefix}{group}_{i}", leaf.name))
                    statements.append(f"{store}(self, {path_name(group, leaf.path)})")
        return "; ".join(statements)

    def _name(self, function: Any) -> str:
        name = f"function_{len(self._scope)}"
        self._scope[name] = function
        return name


def _common_dtype(kind: Any) -> np.dtype:
    return np.result_type(*map(numpy_support.as_dtype, stores.element_types(kind)))
