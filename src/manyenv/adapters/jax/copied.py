"""A pure sim over `compile=True` envs, whose rows stay in the pool.

Each call copies their state out. It copies a state in only if the rows are not in that one already.
"""

import functools
import itertools
import os
import weakref
from typing import Any, NamedTuple

import numpy as np
from gymnasium.vector import AutoresetMode

from manyenv.adapters.jax.host import HostBackend
from manyenv.adapters.jax.host_call import Arrays
from manyenv.adapters.jax.options import Forms, Options
from manyenv.adapters.jax.pure import refuse_access
from manyenv.core.errors import CompileError, Unsupported
from manyenv.core.shard import Query
from manyenv.core.shard_features import ExportsRows, RowImages
from manyenv.pool.engine import Engine
from manyenv.pool.episodes import finished_error
from manyenv.pool.pure.moves import UNSEEDED
from manyenv.pool.shard_access import ask_shards

_WHAT = "a call on the sim"
_MARK_BYTES, _HEADER_BYTES = 8, 16
_NOT_PURE = "make the pool with episode_seeds=True, which gives a sim that is not pure"


class _Parts(NamedTuple):
    """Views of one state."""

    state: np.ndarray
    header: memoryview
    image: int
    arrays: list[tuple[str, str, np.ndarray]]


class _States:
    """A state is the pool's mark, a serial number, the rows' image, and the engine's arrays.

    Attributes:
        option_types: Those of the reset options that the rows take, by name.
        is_used: Whether a program has been traced. From then on, the rows' code must not change.
    """

    def __init__(self, engine: Engine, rows: RowImages) -> None:
        self._rows = rows
        self.option_types: dict[str, type] = {}
        self.is_used = False
        # The rows hold addresses, which mean something to this pool alone.
        self._mark = os.urandom(_MARK_BYTES)
        self._numbers = itertools.count()
        self._goes_on = False
        self._places, end = [], _HEADER_BYTES + rows.size
        for owner, arrays in _engine_state(engine).items():
            for name, array in arrays.items():
                self._places.append((owner, name, array.shape, array.dtype, end))
                end += -(-array.nbytes // 8) * 8
        self.words = end // 4
        self._last: _Parts | None = None
        self.first = np.zeros(self.words, np.uint32)
        self.save(engine, self.first, self.first)

    def save(self, engine: Engine, state: np.ndarray, taken: np.ndarray) -> bytes:
        """Returns the header. The call began with `taken`, which often is the same array."""
        if state is not taken:
            state[...] = taken
        parts, arrays = self._parts(state), _engine_state(engine)
        self._rows.save(parts.image, self._goes_on)
        for owner, name, view in parts.arrays:
            view[...] = arrays[owner][name]
        parts.header[:] = header = self._mark + next(self._numbers).to_bytes(8)
        return header

    def take(self, engine: Engine, state: np.ndarray, held: bytes | None) -> None:
        """`held` is the header of the state that the pool is in already, if any."""
        header = state[: _HEADER_BYTES // 4].tobytes()
        self._goes_on = header == held
        if self._goes_on:
            return
        if header[:_MARK_BYTES] != self._mark:
            raise ValueError(
                "the state is not from this pool: that of compile=True envs works only with the "
                "pool that gave it. Start from init()."
            )
        parts = self._parts(np.ascontiguousarray(state))
        engine.run_idle(_WHAT, lambda _: self._load(engine, parts), True)

    def _parts(self, state: np.ndarray) -> _Parts:
        # In a loop, XLA uses the same buffer at every turn.
        if self._last is None or self._last.state is not state:
            arrays = [
                (owner, name, np.ndarray(shape, dtype, state, offset))
                for owner, name, shape, dtype, offset in self._places
            ]
            header, image = state.data.cast("B")[:_HEADER_BYTES], state.ctypes.data + _HEADER_BYTES
            self._last = _Parts(state, header, image, arrays)
        return self._last

    def _load(self, engine: Engine, parts: _Parts) -> None:
        self._rows.load(parts.image)
        arrays: dict[str, dict[str, np.ndarray]] = {}
        for owner, name, view in parts.arrays:
            arrays.setdefault(owner, {})[name] = view
        episodes = arrays.pop("episodes")
        engine.episodes.restore(slice(None), episodes["started"], episodes["ended"])
        for name, array in arrays.pop("current").items():
            engine.buffers.current[name][...] = array
        for owner, part in engine.stateful().items():
            part.prepare_load(np.arange(engine.num_envs), arrays[owner], {})()


def _engine_state(engine: Engine) -> dict[str, dict[str, np.ndarray]]:
    episodes = engine.episodes
    flags = {"started": episodes.started, "ended": episodes.ended}
    state = {"episodes": flags, "current": engine.buffers.current}
    if not engine.is_bare:
        rows = np.arange(engine.num_envs)
        state |= {owner: part.save_state(rows) for owner, part in engine.stateful().items()}
    return state


_states: weakref.WeakKeyDictionary[Engine, _States] = weakref.WeakKeyDictionary()


def _export(shard: Any, rows: list[int]) -> list[RowImages | None]:
    return [shard.export_rows() if isinstance(shard, ExportsRows) else None]


def _compile_resets(example: dict[str, Any], shard: Any, rows: list[int]) -> list[Any]:
    refusal = None
    try:
        shard.compile_resets(example)
    except CompileError as error:
        refusal = str(error)
    return [(shard.export_rows(), refusal)]


def _types_of(options: Options) -> dict[str, type]:
    types = {}
    for (name, _, wide), array in zip(options.forms, options.arrays, strict=True):
        if array.ndim > 1 + (wide is not None):
            raise Unsupported(
                f"compile=True envs under a pure sim take one number for each env as the option "
                f"{name!r}. For more, {_NOT_PURE}"
            )
        types[name] = type(np.zeros((), array.dtype if wide is None else wide).item())
    return types


def _listed(types: dict[str, type]) -> str:
    return ", ".join(f"{name}: {kind.__name__}" for name, kind in types.items()) or "none"


def can_copy(engine: Engine) -> bool:
    """Whether the pool's rows have a fixed size, and are all in this process's memory."""
    in_reach = engine.in_process and len(engine.blocks) == 1
    if engine not in _states and in_reach:
        (rows,) = engine.access("to_jax()", Query([0], _export))
        if rows is not None:
            _states[engine] = _States(engine, rows)
    return engine in _states


class CopiedBackend(HostBackend):
    maps = True
    few_rows = 0  # Each call copies every observation anyway.
    before_access = staticmethod(refuse_access)

    @property
    def _states(self) -> _States:
        return _states[self._engine]

    @property
    def state_words(self) -> int:  # type: ignore[override]
        return self._states.words

    def admit_options(self, options: Options) -> None:
        """Compiling changes what a state looks like, so it must come before the first."""
        engine, types, known = self._engine, _types_of(options), self._states.option_types
        if types == known:
            return
        if self._states.is_used:
            raise Unsupported(
                f"compile=True envs under a pure sim take only the options of the first init() "
                f"({_listed(known)}), and got {_listed(types)}. Give it those, or {_NOT_PURE}"
            )
        ask = functools.partial(_compile_resets, {name: kind() for name, kind in types.items()})
        try:
            ((_, (rows, refusal)),) = ask_shards(engine, _WHAT, ask)
            if rows is None:
                raise Unsupported(f"with these options a row has no fixed size: {_NOT_PURE}")
            _states[engine] = _States(engine, rows)
        except BaseException:
            engine.close()  # The old states would no longer reach the rows.
            raise
        if refusal:
            raise Unsupported(
                f"a pure sim must compile a reset with options, so {_NOT_PURE}. {refusal}"
            )
        self._states.option_types = types

    def _call(self, *arguments: Any) -> Any:
        self._states.is_used = True
        return super()._call(*arguments)

    def _take_state(self, state: np.ndarray | None) -> None:
        # A call that fails leaves the pool in no known state.
        states, held, self._shared.holds = self._states, self._shared.holds, None
        states.take(self._engine, states.first if state is None else state, held)

    def _give_state(self, state: np.ndarray, taken: np.ndarray | None) -> None:
        states = self._states
        taken = states.first if taken is None else taken
        header = self._engine.exclusively(_WHAT, lambda: states.save(self._engine, state, taken))
        self._shared.holds = None if self._engine.is_lent else header

    def _step(self, arguments: Arrays, mode: AutoresetMode) -> tuple[Any, ...]:
        # A state may be from a sim in the other mode. A pool in this one never has such rows.
        row = self._engine.episodes.ended.tobytes().find(1)
        if row >= 0 and mode is AutoresetMode.SAME_STEP:
            raise finished_error(row)
        return super()._step(arguments, mode)

    def _init(self, arguments: Arrays, learns: bool, forms: Forms) -> tuple[Any, ...]:
        if (arguments[1] == UNSEEDED).any():
            raise ValueError("init() of a pure sim needs a seed for every env")
        return super()._init(arguments, learns, forms)
