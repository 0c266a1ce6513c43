"""What the kernel does for one row, as a few passes around the env's methods.

Resets are rare and full of branches, so they get passes of their own. The others then do the same
thing for every row, and can use vector instructions.
"""

from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import (
    address_of,
    allocate,
    array_at,
    cases,
    cast,
    dynamic,
    load,
    must_return,
    record,
    set_field,
    store,
    unrolled,
)
from manyenv.compiler.library.random import seed_sequence
from manyenv.compiler.library.random.bit_generators import algorithm_of
from manyenv.compiler.library.registry import static
from manyenv.core.commands import SEEDED_RESET, STEP_THEN_RESET
from manyenv.sources.compiled.env import outcome_of
from manyenv.sources.compiled.row_code import receiver, stores
from manyenv.sources.compiled.row_code.plan import (
    COMMANDS,
    OUTCOMES,
    REWARDS,
    SEEDS,
    TERMINATED,
    TRUNCATED,
    KernelPlan,
)
from manyenv.sources.compiled.row_code.space_parts import SpacePart
from manyenv.sources.compiled.schema import ELAPSED, ENGINE, GENERATOR, LIMIT

# What a program raises by a slip of the pen, and never on purpose.
_MISTAKES = (TypeError, AttributeError, NameError, KeyError, stores.FormMismatch)


def advance(_: int, entries: Any, plan: KernelPlan) -> None:
    place = plan.advance.place
    env = receiver.enter(plan, place, entries)
    result = must_return("advance", _MISTAKES, env.advance, _action(plan.action, place, entries))
    reward, terminated, truncated = must_return("advance", _MISTAKES, _outcome, result)
    receiver.leave(plan, place, entries, env)
    elapsed = load(entries[place[ELAPSED]]) + 1
    truncated |= elapsed >= load(entries[place[LIMIT]])
    store(entries[place[ELAPSED]], elapsed)
    store(entries[place[REWARDS]], reward)
    store(entries[place[TERMINATED]], terminated)
    store(entries[place[TRUNCATED]], truncated)


@static
def _slot(group: str, leaf: SpacePart) -> str:
    return f"{group}_{leaf.leaf}"


def _action(part: SpacePart, place: dict[str, int], entries: Any) -> Any:
    if part.is_leaf:
        entry = entries[place[_slot(ENGINE + "actions", part)]]
        return entry if entry.ndim else load(entry).item()
    items: Any = ()
    for inner in unrolled(part.parts):
        items = (*items, _action(inner, place, entries))
    if part.form is tuple:
        return items
    return {part.keys[i]: items[i] for i in unrolled(range(len(items)))}


def _outcome(given: Any) -> Any:
    for result in cases(given):
        return outcome_of(result if isinstance(result, (tuple, list, np.ndarray)) else ())
    raise AssertionError


def seed(_: int, entries: Any, plan: KernelPlan) -> None:
    """As `np.random.default_rng` does, for a seed of two 64-bit words."""
    place = plan.seed.place
    if load(entries[place[COMMANDS]]) == SEEDED_RESET:
        pool = seed_sequence.pool_of(array_at(address_of(entries[place[SEEDS]]), (4,), np.uint32))
        state = allocate((6,), np.uint64, True)
        algorithm_of(np.random.PCG64).seed(state, record(np.random.SeedSequence, _pool_=pool))
        receiver.pack_generator(state, entries[place[GENERATOR]])


def restart(_: int, entries: Any, plan: KernelPlan) -> None:
    place = plan.restart.place
    if load(entries[place[COMMANDS]]) != STEP_THEN_RESET:
        for name in unrolled(OUTCOMES):
            store(entries[place[name]], 0)
    env = receiver.enter(plan, place, entries)
    set_field(env, "_elapsed_steps", 0)
    options = {name: receiver.value_of(entries[place[at]]) for name, at in unrolled(plan.options)}
    must_return("start", _MISTAKES, env.start, **options)
    receiver.leave(plan, place, entries, env)
    store(entries[place[ELAPSED]], 0)


def keep_final(index: int, entries: Any, plan: KernelPlan) -> None:
    if load(entries[plan.restart.place[COMMANDS]]) == STEP_THEN_RESET:
        _write_outputs(plan, plan.restart.place, entries, ENGINE + "final_")


def observe(_: int, entries: Any, plan: KernelPlan) -> None:
    _write_outputs(plan, plan.observe.place, entries, ENGINE)


def _write_outputs(plan: KernelPlan, place: dict[str, int], entries: Any, prefix: str) -> None:
    env = receiver.enter(plan, place, entries)
    observation = must_return("observe", _MISTAKES, env.observe)
    group = prefix + "observations"
    must_return("observe", _MISTAKES, _write, plan.observation, observation, place, entries, group)
    if plan.has_info:
        info = must_return("info", _MISTAKES, env.info)
        group = prefix + "infos"
        must_return("info", _MISTAKES, _write, plan.info or _NO_INFO, info, place, entries, group)
    receiver.leave(plan, place, entries, env)


_NO_INFO = SpacePart("info", dict)


def _write(part: SpacePart, given: Any, place: dict[str, int], entries: Any, group: str) -> None:
    for leaf, value in stores.leaves_of(part, given):
        stores.put(entries[place[_slot(group, leaf)]], value, leaf.name)


class InfoHolds(Exception):
    """Its arguments are a leaf's slot, and a class of number that the code can return for it."""


def survey_info(_: int, entries: Any, plan: KernelPlan) -> None:
    """This never runs. The faults that it could raise tell the dtypes of the info."""
    info = must_return("info", _MISTAKES, receiver.enter(plan, plan.observe.place, entries).info)
    must_return("info", _MISTAKES, _survey_leaves, plan.info, info)


def _survey_leaves(part: SpacePart, info: Any) -> None:
    for leaf, value in stores.leaves_of(part, info):
        _survey(_slot("infos", leaf), value)


def _survey(slot: str, given: Any) -> None:
    for value in cases(given):
        if isinstance(value, (tuple, list, range)):
            for item in value:
                _survey(slot, item)
        elif cast(dynamic(0), bool):
            raise InfoHolds(
                slot, value.dtype.type if isinstance(value, np.ndarray) else type(value)
            )
