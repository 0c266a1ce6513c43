"""The kernel's entry: `PythonShard._work_through`, for one row."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import (
    allocate,
    array_at,
    assume_reached,
    call_out_like,
    cast,
    indices,
    load,
    reached,
    read,
    store,
    takes_path,
    unrolled,
    write,
)
from manyenv.core.commands import REST, SEEDED_RESET, STEP, STEP_THEN_RESET
from manyenv.sources.compiled.calls.methods import Method, answer
from manyenv.sources.compiled.row_code.space_parts import SpacePart
from manyenv.sources.native.kernel import (
    callbacks,
    compiled_env,  # noqa: F401  (It registers models.)
    words,
)
from manyenv.sources.native.kernel.agents.row import report_nothing, report_step, show_row
from manyenv.sources.native.kernel.infos import write_info
from manyenv.sources.native.kernel.observations import as_float, write_observation, write_part
from manyenv.sources.native.kernel.plan import SpacePlan
from manyenv.sources.native.kernel.tables import word
from manyenv.sources.python.legacy import five_values, split_reset

# The paths through the entry that rows in columns can take. The last is that of a row at rest.
PATHS = ("step",), ("reset",), ("step", "reset"), ()
# Each key of a dict of reset options, with the class of its number, or with its constant value.
OptionsForm = tuple[tuple[Any, Any], ...]


class Row:
    """All that one row owns. It has streams only if its env draws from the global generators."""

    def __init__(self, env: Any) -> None:
        self.env = env
        self.random: Any = None  # A `random.Random`...
        self.np_random: Any = None  # ...and a `RandomState`.

    def seed_streams(self, seed: int) -> None:
        if self.random is not None:
            self.random.seed(seed)
        if self.np_random is not None:
            self.np_random.seed(seed % 2**32)


class LeftToPython(Exception):
    """The reset has options that are not compiled, or a seed too large for a machine word."""


def entry_for(plan: SpacePlan) -> Callable[[Row, int, int], None]:
    def entry(row: Row, number: int, table: int) -> None:
        _run_row(row, plan, number, table)

    return entry


def call_entry_for(method: Method) -> Callable[[Row, int, int], None]:
    def entry(row: Row, number: int, results: int) -> None:
        answer(method, row.env.get_wrapper_attr(method.name), results, number)

    return entry


def reset_entry_for(plan: SpacePlan, form: OptionsForm) -> Callable[[Row, int, int], None]:
    """Its argument points to the kernel's table, and then to a word for each row and option."""

    def entry(row: Row, number: int, argument: int) -> None:
        table = word(argument, 0)
        place = number - word(table, words.FIRST_ROW)
        first = word(argument, 1) + words.WORD * len(form) * place
        options = {
            form[i][0]: _option(form[i][1], first + words.WORD * i)
            for i in unrolled(range(len(form)))
        }
        command = cast(read(word(table, words.COMMANDS) + place, np.uint8), int)
        _reset(row, plan, command, options, table, place)

    return entry


def _option(kind: Any, address: int) -> Any:
    if kind is None or type(kind) is str:
        return kind
    if kind in (float, np.float32, np.float64):
        return cast(read(address, np.float64), kind)
    return cast(read(address, np.int64), kind)


def _run_row(row: Row, plan: SpacePlan, number: int, table: int) -> None:
    place = number - word(table, words.FIRST_ROW)
    command = cast(read(word(table, words.COMMANDS) + place, np.uint8), int)
    if plan.has_agents:
        report_nothing(row.env.row, table, place)
    if command in (STEP, STEP_THEN_RESET):
        # A pool steps no row that has not been reset.
        assume_reached("reset")
        takes_path("step")
        result = row.env.step(_action(plan.action, table, place))
        observation, reward, terminated, truncated, info = five_values(result)
        if plan.has_agents:
            report_step(row.env.row, table, place)
        if plan.reward is not None:
            _write_vector(plan.reward, reward, table, place)
        reward = _number(reward, "reward") if _has_one_reward(plan) else None
        terminated = _number(terminated, "terminated") != 0.0
        truncated = _number(truncated, "truncated") != 0.0
        _write_outcome(table, place, reward, terminated, truncated)
        resets = (terminated or truncated) and command == STEP_THEN_RESET
        outputs = word(table, words.FINAL) if resets else word(table, words.CURRENT)
        _show(row, plan, observation, outputs, place)
        write_info(info, outputs, place)
        if not resets:
            return
        write(word(table, words.RESETTING) + place, np.uint8(1))
    else:
        if plan.reward is not None:
            _write_vector(plan.reward, (0.0,) * plan.reward.shape[0], table, place)
        _write_outcome(table, place, 0.0 if _has_one_reward(plan) else None, False, False)
        if command == REST:
            return
        if word(table, words.HAS_OPTIONS):
            takes_path("options")
            return
    _reset(row, plan, command, None, table, place)


def _reset(row: Row, plan: SpacePlan, command: int, options: Any, table: int, place: int) -> None:
    takes_path("reset")
    seed = None
    if command == SEEDED_RESET:
        takes_path("seed")
        halves = word(table, words.SEEDS) + 2 * words.WORD * place
        seed = word(halves, 0)
        if seed < 0 or word(halves, 1):
            raise LeftToPython
        row.seed_streams(seed)
    result = row.env.reset(seed=seed, options=options)
    reached("reset")
    observation, info = split_reset(result, row.env.observation_space)
    _show(row, plan, observation, word(table, words.CURRENT), place)
    write_info(info, word(table, words.CURRENT), place)
    write(word(table, words.RESETTING) + place, np.uint8(0))


def _show(row: Row, plan: SpacePlan, observation: Any, outputs: int, place: int) -> None:
    if plan.has_agents:
        show_row(row.env.row, outputs, place)
    else:
        write_observation(plan.observation, observation, outputs, place)


def _action(part: SpacePart, table: int, place: int) -> Any:
    """In memory of its own: an env may keep or change it."""
    if part.form is np.ndarray:
        address = word(table, words.ACTIONS + part.leaf) + place * part.row_bytes
        if not part.shape:
            return read(address, part.dtype.type)
        given, action = array_at(address, part.shape, part.dtype), allocate(part.shape, part.dtype)
        for index in indices(part.shape):
            store(action, load(given, *index), *index)
        return action
    items: Any = ()
    for inner in unrolled(part.parts):
        items = (*items, _action(inner, table, place))
    if part.form is tuple:
        return items
    return {part.keys[i]: items[i] for i in unrolled(range(len(items)))}


def _number(given: Any, name: str) -> Any:
    return as_float(given, callbacks.as_float, name)


def _has_one_reward(plan: SpacePlan) -> bool:
    return not plan.has_agents and plan.reward is None


def _write_vector(part: SpacePart, reward: Any, table: int, place: int) -> None:
    address = word(table, words.REWARDS) + part.row_bytes * place
    if not write_part(part, reward, address, 0):
        call_out_like(None, callbacks.put_reward, address, part.shape[0], reward)


def _write_outcome(table: int, place: int, reward: Any, terminated: Any, truncated: Any) -> None:
    if reward is not None:
        write(word(table, words.REWARDS) + words.WORD * place, reward)
    write(word(table, words.TERMINATED) + place, cast(terminated, np.uint8))
    write(word(table, words.TRUNCATED) + place, cast(truncated, np.uint8))
