"""Paths: how they part, jump, meet again and go round.

Both arms of a branch are evaluated. Where paths meet, each variable that differs takes the join of
its types, and becomes a parameter of the block that follows.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, NoReturn

from manyenv.compiler.analysis.types import NOTHING, Type
from manyenv.compiler.analysis.values import UNSET, Choice, Scalar, Transient, Union
from manyenv.compiler.errors import Obstacle, Uncompilable
from manyenv.compiler.evaluate.state import Cleanup, Dead, Evaluator, Exit, Frame, Label, Variables
from manyenv.compiler.evaluate.words import arguments, block_for, parameters, variant_value
from manyenv.compiler.ir.nodes import Block, Operand

_MOST_CASES = 512
_MOST_WIDENINGS = 40


def end_at(ev: Evaluator, label: Label, value: Any = None) -> None:
    """End this path at a label."""
    if len(ev.regions) > label.regions:
        unwind(ev, label.regions, label)
    variables = ev.variables
    for frame in ev.frames[label.frames :]:
        drop_locals(ev, frame)
    for key in label.dead:
        variables.pop(key, None)
    ev.exits.append(Exit(label, ev.ir.block, variables, ev.assigned, value))


def unwind(ev: Evaluator, regions: int, label: Label | None = None) -> None:
    """Run the cleanups of all but the outermost `regions`."""
    place = ev.place()
    while len(ev.regions) > regions:
        ev.regions, region = ev.regions[:-1], ev.regions[-1]
        if isinstance(region, Cleanup) and (label is None or region.skipped_for is not label):
            region.run()
    ev.return_to(place)


def drop_locals(ev: Evaluator, frame: Frame) -> None:
    for name in frame.syntax.locals:
        ev.variables.pop((frame.site, name), None)


def jump(ev: Evaluator, label: Label, value: Any = None) -> NoReturn:
    end_at(ev, label, value)
    raise Dead


def run_path(ev: Evaluator, path: Callable[[], Any], label: Label | None = None) -> None:
    """Evaluate a path to its end, and bring its value to the label if it gets that far."""
    place = ev.place()
    try:
        value = path()
        if label is not None:
            end_at(ev, label, value)
    except Dead:
        pass
    except Uncompilable as error:
        note_obstacle(ev, error)
    ev.return_to(place)


def note_obstacle(ev: Evaluator, error: Uncompilable) -> None:
    ev.obstacles.append(Obstacle(ev.location(), error.problem, error.remedy, error.write))


def pop_exits(ev: Evaluator, label: Label) -> list[Exit]:
    recent = ev.exits[label.start :]
    ev.exits[label.start :] = [exit for exit in recent if exit.label is not label]
    return [exit for exit in recent if exit.label is label]


def join_at(ev: Evaluator, label: Label) -> Any:
    """Go on from a label, with the value that the paths brought."""
    exits = pop_exits(ev, label)
    if not exits:
        raise Dead
    first = exits[0]
    ev.ir.block, ev.variables, ev.assigned = first.block, first.variables, first.assigned
    return first.value if len(exits) == 1 else _merge(ev, exits)


def _merge(ev: Evaluator, exits: list[Exit]) -> Any:
    merged = exits[0].variables
    differing: dict[Any, None] = {}
    for exit in exits[1:]:
        ev.assigned &= exit.assigned
        theirs = exit.variables
        for key, value in merged.items():
            if theirs.get(key, UNSET) is not value:
                differing[key] = None
        if len(theirs) != len(merged) or differing:
            differing.update((key, None) for key in theirs if key not in merged)
    keys, columns = [], []
    for key in differing:
        values = [exit.variables.get(key, UNSET) for exit in exits]
        if _is_active(ev, key) or not any(value is UNSET for value in values):
            keys.append(key)
            columns.append(values)
        else:
            merged.pop(key, None)
    result = exits[0].value
    if any(exit.value is not result for exit in exits):
        columns.append([exit.value for exit in exits])
    types = [_join_all(ev, values) for values in columns]
    joined = block_for(ev, types)
    for i, exit in enumerate(exits):
        ev.ir.block = exit.block
        ev.ir.jump(joined, *arguments(ev, [values[i] for values in columns], types))
    ev.ir.block = joined
    values = parameters(ev, joined.parameters, types)
    merged.update(zip(keys, values, strict=False))
    return values[-1] if len(values) > len(keys) else result


def _is_active(ev: Evaluator, key: tuple[int, str]) -> bool:
    return any(frame.site == key[0] for frame in ev.frames)


def _join_all(ev: Evaluator, values: list[Any]) -> Type:
    joined = NOTHING
    for value in values:
        if isinstance(value, Transient):
            value.keep_place(ev.facts)
        joined = ev.heap.join(joined, ev.heap.type_of(value))
    return joined


def continue_from(ev: Evaluator, label: Label, path: Callable[[], Any], done: Label) -> None:
    """Take a path from one label to another, if any gets to the first."""

    def after_landing() -> Any:
        join_at(ev, label)
        return path()

    run_path(ev, after_landing, done)


def fork(ev: Evaluator, arms: Sequence[tuple[Block, Any, Callable[[], Any]]]) -> Any:
    """Evaluate each arm from its block, as a site of its own, and join their values."""
    label, variables, assigned, site = ev.label(), ev.variables, ev.assigned, ev.site
    for ev.ir.block, token, arm in arms:
        ev.variables, ev.assigned, ev.site = variables.copy(), assigned, ev.child(token)
        run_path(ev, arm, label)
        ev.site = site
    return join_at(ev, label)


def branch(ev: Evaluator, condition: Any, yes: Callable[[], Any], no: Callable[[], Any]) -> Any:
    if type(condition) is not Scalar:
        return yes() if condition else no()
    true, false = ev.ir.branch(condition.operand)
    return fork(ev, [(true, True, yes), (false, False, no)])


def side_exit(
    ev: Evaluator, condition: Operand, path: Callable[[], Any], when: bool = True
) -> None:
    """Take a path that does not come back if the condition is `when`. Otherwise go on."""
    variables, assigned = ev.variables, ev.assigned
    arms = ev.ir.branch(condition)
    ev.ir.block, ev.variables = arms[not when], variables.copy()
    run_path(ev, path)
    ev.ir.block, ev.variables, ev.assigned = arms[when], variables, assigned


def switch(ev: Evaluator, index: Operand, cases: Sequence[int], arm: Callable[[int], Any]) -> Any:
    """The index is sure to be one of the cases."""
    if len(cases) > _MOST_CASES:
        raise Uncompilable(
            f"this can be any of {len(cases)} objects, and each would need code of its own",
            "keep them in a list or an array",
        )
    blocks = [(case, ev.ir.new_block()) for case in cases]
    ev.ir.effect("switch", index, detail=(blocks[-1][1], blocks[:-1]))
    return fork(ev, [(block, case, _bind(arm, case)) for case, block in blocks])


def _bind(arm: Callable[[int], Any], case: int) -> Callable[[], Any]:
    return lambda: arm(case)


def split(ev: Evaluator, value: Any, use: Callable[[Any], Any]) -> Any:
    """`use` the value, once for each variant if it is a union."""
    if type(value) is not Union:
        return use(value)
    tags = list(value.type.variants)
    return switch(ev, value.scalars[0], tags, lambda tag: use(variant_value(ev, value, tag)))


def split_options(ev: Evaluator, value: Any, use: Callable[[Any], Any]) -> Any:
    """The same, and once for each option of a choice."""
    if type(value) is Union:
        return split(ev, value, lambda variant: split_options(ev, variant, use))
    if type(value) is not Choice:
        return use(value)
    return switch(ev, value.operand, sorted(value.options), lambda i: use(ev.heap.constants[i]))


def split_all(ev: Evaluator, values: Sequence[Any], use: Callable[[Sequence[Any]], Any]) -> Any:
    for i, value in enumerate(values):
        if type(value) is Union:
            before, after = values[:i], values[i + 1 :]
            return split(ev, value, lambda x: split_all(ev, (*before, x, *after), use))  # noqa: B023
    return use(values)


class Checkpoint(NamedTuple):
    block: Block
    instructions: int
    variables: Variables
    assigned: int
    exits: int
    obstacles: int
    call_outs: int
    functions: int
    place: tuple[Any, ...]


def checkpoint(ev: Evaluator) -> Checkpoint:
    block = ev.ir.block
    counts = len(ev.exits), len(ev.obstacles), len(ev.call_outs), len(ev.module)
    state = ev.variables.copy(), ev.assigned
    return Checkpoint(block, len(block.instructions), *state, *counts, ev.place())


def roll_back(ev: Evaluator, to: Checkpoint) -> None:
    """Undo the code emitted since. What was learnt of types stays, which does no harm."""
    del to.block.instructions[to.instructions :]
    if len(ev.obstacles) > to.obstacles:
        # An outlined function may have met them, and is then unfinished.
        for _ in ev.module[to.functions :]:
            ev.module.pop()
            ev.outlined.popitem()
    del ev.exits[to.exits :], ev.obstacles[to.obstacles :]
    for i in range(to.call_outs, len(ev.call_outs)):
        # An outlined function may still use it, so it keeps its number.
        ev.call_outs[i] = ev.call_outs[i]._replace(only_before_faults=True)
    ev.ir.block, ev.variables, ev.assigned = to.block, to.variables.copy(), to.assigned
    ev.return_to(to.place)


def loop(ev: Evaluator, body: Callable[[], None], dead: Sequence[tuple[int, str]] = ()) -> NoReturn:
    """Repeat a body until it jumps out. It is evaluated until the variables' types hold still."""
    carried = ev.facts.loops.setdefault(ev.child("loop"), {})
    for key in dead:
        ev.variables.pop(key, None)
    start, heap = checkpoint(ev), ev.heap
    for key, known in carried.items():
        carried[key] = heap.join(known, heap.type_of(start.variables.get(key, UNSET)))
    for _ in range(_MOST_WIDENINGS):
        keys, types = list(carried), list(carried.values())
        head = block_for(ev, types)
        ev.ir.jump(head, *arguments(ev, [ev.variables.get(key, UNSET) for key in keys], types))
        ev.ir.block = head
        ev.variables.update(zip(keys, parameters(ev, head.parameters, types), strict=True))
        before, again = ev.variables.copy(), ev.label(dead)
        ev.loop_depth += 1
        fresh, ev.fresh = ev.fresh, {}
        run_path(ev, body, again)
        ev.fresh = fresh
        ev.loop_depth -= 1
        exits = pop_exits(ev, again)
        if not _widen(ev, carried, start.variables, before, exits):
            for exit in exits:
                ev.ir.block = exit.block
                values = [exit.variables.get(key, UNSET) for key in keys]
                ev.ir.jump(head, *arguments(ev, values, types))
            raise Dead
        roll_back(ev, start)
    raise Uncompilable("a variable of this loop takes a new type on every turn")


def _widen(
    ev: Evaluator, carried: dict[Any, Type], entry: Variables, head: Variables, exits: list[Exit]
) -> bool:
    heap, grew = ev.heap, False
    for exit in exits:
        for key in head | exit.variables:
            value = exit.variables.get(key, UNSET)
            if value is not head.get(key, UNSET) and (key in head or _is_active(ev, key)):
                known = carried.get(key) or heap.type_of(entry.get(key, UNSET))
                joined = heap.join(known, heap.type_of(value))
                if joined is not known or key not in carried:
                    carried[key], grew = joined, True
    return grew
