"""A pure sim over `compile=True` envs. Each call copies the state into the pool, and out again."""

import functools
import os
import weakref
from typing import Any

import numpy as np

from manyenv.adapters.jax.host import HostBackend
from manyenv.adapters.jax.host_call import Arrays
from manyenv.adapters.jax.options import Forms, Options
from manyenv.adapters.jax.outputs import Outputs
from manyenv.adapters.jax.pure import refuse_access
from manyenv.core.errors import CompileError, Unsupported
from manyenv.core.shard import Query
from manyenv.core.shard_features import ExportsRows, RowImages
from manyenv.pool.engine import Engine
from manyenv.pool.pure.moves import UNSEEDED
from manyenv.pool.shard_access import ask_shards

_WHAT = "a call on the sim"
_MARK_BYTES = 8
_NOT_PURE = "make the pool with episode_seeds=True, which gives a sim that is not pure"


class _States:
    """A state is a mark, the rows' memory, and the arrays that the engine keeps for each row.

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
        self._forms = [
            (owner, name, array.shape, array.dtype, array.nbytes)
            for owner, arrays in _engine_state(engine).items()
            for name, array in arrays.items()
        ]
        self._rows_end = _MARK_BYTES + rows.size
        self.words = -(-(self._rows_end + sum(form[-1] for form in self._forms)) // 4)
        self.first = np.zeros(self.words, np.uint32)
        self.save(engine, self.first)

    def save(self, engine: Engine, state: np.ndarray) -> None:
        raw, start, arrays = state.view(np.uint8), self._rows_end, _engine_state(engine)
        raw[:_MARK_BYTES].data[:] = self._mark
        self._rows.save(raw[_MARK_BYTES:start])
        for owner, name, shape, dtype, size in self._forms:
            raw[start : start + size].view(dtype).reshape(shape)[...] = arrays[owner][name]
            start += size
        raw[start:] = 0

    def load(self, engine: Engine, state: np.ndarray) -> None:
        raw, start = np.ascontiguousarray(state).view(np.uint8), self._rows_end
        if raw[:_MARK_BYTES].tobytes() != self._mark:
            raise ValueError(
                "the state is not from this pool: that of compile=True envs works only with the "
                "pool that gave it. Start from init()."
            )
        self._rows.load(raw[_MARK_BYTES:start])
        arrays: dict[str, dict[str, np.ndarray]] = {}
        for owner, name, shape, dtype, size in self._forms:
            array = raw[start : start + size].view(dtype).reshape(shape)
            arrays.setdefault(owner, {})[name] = array
            start += size
        episodes = arrays.pop("episodes")
        engine.episodes.restore(slice(None), episodes["started"], episodes["ended"])
        for name, array in arrays.pop("current").items():
            engine.buffers.current[name][...] = array
        for owner, part in engine.stateful().items():
            part.prepare_load(np.arange(engine.num_envs), arrays[owner], {})()


def _engine_state(engine: Engine) -> dict[str, dict[str, np.ndarray]]:
    episodes, rows = engine.episodes, np.arange(engine.num_envs)
    state = {owner: part.save_state(rows) for owner, part in engine.stateful().items()}
    flags = {"started": episodes.started, "ended": episodes.ended}
    return state | {"episodes": flags, "current": engine.buffers.current}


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
    before_access = staticmethod(refuse_access)

    def __init__(self, engine: Engine, outputs: Outputs, use_ffi: bool) -> None:
        super().__init__(engine, outputs, use_ffi)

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
        given = self._states.first if state is None else state
        self._engine.run_idle(_WHAT, lambda _: self._states.load(self._engine, given), True)

    def _give_state(self, state: np.ndarray) -> None:
        self._engine.exclusively(_WHAT, lambda: self._states.save(self._engine, state))

    def _init(self, arguments: Arrays, learns: bool, forms: Forms) -> tuple[Any, ...]:
        if (arguments[1] == UNSEEDED).any():
            raise ValueError("init() of a pure sim needs a seed for every env")
        return super()._init(arguments, learns, forms)
