"""Everything that decides a compiled env's machine code, read off one instance."""

import copy
import inspect
from collections.abc import Mapping
from dataclasses import dataclass, is_dataclass
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.compiler.abi import TILE as TILE
from manyenv.compiler.library.objects import has_fields
from manyenv.compiler.library.registry import heap_model
from manyenv.core.buffers import ShardSpec
from manyenv.core.errors import CompileError, env_failure
from manyenv.core.layout import Layout
from manyenv.core.shard import CAPABILITIES
from manyenv.sources.compiled.constants import fingerprint, walk
from manyenv.sources.compiled.env import CompiledEnv, annotated, option_defaults
from manyenv.sources.compiled.fields import StateArray, is_mutable_object
from manyenv.sources.compiled.reachable import ReachableCode
from manyenv.sources.compiled.source_text import text_of_files

# The engine's own slots sit beside the env's, under this prefix.
ENGINE = "_pool_"
GENERATOR = ENGINE + "generator"  # PCG64: state and increment, low word first; a spare uint32.
ELAPSED = ENGINE + "elapsed"
LIMIT = ENGINE + "limit"
OPTION = ENGINE + "option_"
CARRY = ENGINE + "carry_"  # What an int field has beyond its own column: see `fields.split_int`.
NO_LIMIT = np.iinfo(np.int64).max
ENGINE_ATTRIBUTES = {"np_random", "_np_random", "max_episode_steps", "_elapsed_steps"}
_MISSING = object()


@dataclass(frozen=True)
class Slot:
    """A column as the kernel sees it. Rows may share one that is not writable."""

    name: str
    shape: tuple[int, ...]
    dtype: np.dtype
    writable: bool
    is_numpy_scalar: bool = False  # The env holds it as NumPy's number, and not as Python's.


class EnvSchema:
    """How each name that an env's code mentions is to be compiled.

    Attributes:
        attributes: The env's numbers and arrays, which live in columns.
        constants: A fingerprint of each other value that the code reads, which is compiled in.
        own_constants: Those values that are the instance's, and not its class's.
        unusable: Why compiled code may not use each remaining attribute that it mentions.
        unmentioned: The instance's other attributes, which compiled code's `self` lacks.
        objects: The attributes that may be state with no column, and whether each is set yet.
        wide: The int fields that may pass 64 bits. Compiling the kernel finds them.
        source_text: The lines of those files of its code that another process cannot find.
    """

    def __init__(self, env: CompiledEnv) -> None:
        self.cls = cls = type(env)
        _require_complete(env)
        self._metadata, self._render_mode = dict(env.metadata), env.render_mode
        self.observation = _fixed_layout(env, "observation")
        self.action = _fixed_layout(env, "action")
        self.has_info = cls.info is not CompiledEnv.info
        self.info = _probe_info(env) if self.has_info else None
        self.options = option_defaults(cls)
        for name, default in self.options.items():
            if not isinstance(default, bool | int | float):
                raise CompileError(
                    f"{cls.__name__}.start() takes `{name}`, a reset option, which needs a bool, "
                    "int or float as its default"
                )
        self.attributes: dict[str, Slot] = {}
        self.constants: dict[str, str] = {}
        self.own_constants: dict[str, Any] = {}
        self.unusable: dict[str, str] = {}
        self.wide: tuple[str, ...] = ()
        code = ReachableCode(env)
        for name in sorted((code.names | env._fields.keys()) - ENGINE_ATTRIBUTES):
            self._classify(env, name, code)
        self.unmentioned = vars(env).keys() - code.names - env._fields.keys() - ENGINE_ATTRIBUTES
        self.objects = _objects_of(env, code)
        self.reads_limit = "max_episode_steps" in code.names
        self.source_text = text_of_files(code.files)
        self._known = {*vars(env), *self.attributes, *self.constants, *ENGINE_ATTRIBUTES}

    def added_names(self, env: CompiledEnv) -> set[str]:
        """The attributes of another instance that the one which was read did not have."""
        return vars(env).keys() - self._known

    def _classify(self, env: CompiledEnv, name: str, code: ReachableCode) -> None:
        field = env._fields.get(name)
        member = inspect.getattr_static(env, name, _MISSING)
        is_own = name in vars(env)
        if member is _MISSING:
            if field is not None:
                raise CompileError(
                    f"{self.cls.__name__}.{name} has no shape: give it "
                    "`manyenv.array(shape, dtype)` in the class body or in `__init__`"
                )
        elif not _is_array_state(env, name) and (problem := _array_problem(env, member)):
            self.unusable[name] = problem
        elif (value := column_value(member)) is not None:
            is_state = field is not None and not field.is_parameter
            # A parameter that the code assigns is state with a first value.
            varies = field is not None and field.dtype is not None and name in code.assigned
            is_numpy = isinstance(member, np.ndarray | np.generic) and not value.shape
            self.attributes[name] = Slot(
                name, value.shape, value.dtype, is_state or varies, is_numpy
            )
        elif name not in code.names:
            return
        elif is_own and leads_back_to(env, member):
            self.unusable[name] = "it holds the env or its state. Pass those as arguments"
        elif is_own or isinstance(member, staticmethod) or not hasattr(type(member), "__get__"):
            self.constants[name] = fingerprint(getattr(env, name))
            if is_own:
                self.own_constants[name] = member

    def describe(self, info_dtypes: list[str]) -> ShardSpec:
        info = self.info
        if info is not None:
            boxes = [_box(leaf.shape, d) for leaf, d in zip(info.leaves, info_dtypes, strict=True)]
            info = Layout(_space_like(info.join(boxes)), "info")
        return ShardSpec(
            self.observation, self.action, self._metadata, self._render_mode, CAPABILITIES, info
        )

    def own_slots(self) -> list[Slot]:
        """The columns that a shard keeps for itself. The pool's buffers follow them."""
        options = [
            Slot(OPTION + k, (), np.asarray(v).dtype, False) for k, v in self.options.items()
        ]
        return [
            *self.attributes.values(),
            *(Slot(CARRY + name, (), np.dtype(np.int64), True) for name in self.wide),
            *options,
            Slot(GENERATOR, (5,), np.dtype(np.uint64), True),
            Slot(ELAPSED, (), np.dtype(np.int64), True),
            Slot(LIMIT, (), np.dtype(np.int64), False),
        ]


def buffer_slots(description: ShardSpec) -> list[Slot]:
    return [Slot(ENGINE + k, c.shape, c.dtype, True) for k, c in description.columns().items()]


def limit_value(limit: Any) -> np.ndarray:
    """An env's `max_episode_steps` as one row of the column `LIMIT`."""
    if limit is not None and not (isinstance(limit, int | np.integer) and limit > 0):
        raise ValueError(f"max_episode_steps must be a positive integer or None, got {limit!r}")
    if limit is not None and limit > NO_LIMIT:
        raise ValueError(f"max_episode_steps must be below 2**63 for a compiled env, got {limit}")
    return np.asarray(limit or NO_LIMIT, np.int64)


def column_value(value: Any) -> np.ndarray | None:
    """`value` as one row of a column, if it is a number or an array of numbers."""
    if type(value) in (bool, int, float) or isinstance(value, np.ndarray | np.generic):
        array = np.asarray(value)
        if array.dtype.kind in "biu" or array.dtype.name in ("float32", "float64"):
            return array
    return None


def _array_problem(env: CompiledEnv, member: Any) -> str | None:
    """Why a table with this array's present values would not behave as the array does."""
    if not isinstance(member, np.ndarray) or column_value(member) is None:
        return None
    if type(member) not in (np.ndarray, np.memmap, StateArray):
        return f"it is a {type(member).__name__}. Make it a plain array, with `np.asarray`"
    if leads_back_to(env, member):
        return "it is a view of the env's state. Take the view where it is used"
    return None


def _objects_of(env: CompiledEnv, code: ReachableCode) -> dict[str, bool]:
    found = {}
    for name in (annotated(type(env)) | vars(env).keys()) & code.names - ENGINE_ATTRIBUTES:
        value = inspect.getattr_static(env, name, None)
        is_helper = has_fields(type(value)) and heap_model(type(value)) is None
        is_helper &= not (isinstance(value, spaces.Space) or is_dataclass(value))
        may_change = is_helper or is_mutable_object(value) or name in code.assigned
        if may_change and column_value(value) is None and not isinstance(value, property):
            found[name] = name in vars(env) or hasattr(type(env), name)
    return found


def leads_back_to(env: CompiledEnv, member: Any) -> bool:
    """Compiled code would find this one instance there, and not the row that it is running."""
    state = [array for name, array in vars(env).items() if _is_array_state(env, name)]
    return any(
        part is env
        or (isinstance(part, np.ndarray) and any(np.may_share_memory(part, a) for a in state))
        for part, _ in walk(member)
    )


def _is_array_state(env: CompiledEnv, name: str) -> bool:
    field = env._fields.get(name)
    return field is not None and field.is_array and not field.is_parameter


def _require_complete(env: CompiledEnv) -> None:
    cls = type(env)
    for name in ("observation_space", "action_space"):
        if not hasattr(env, name):
            raise CompileError(f"{cls.__name__} must set `{name}`")
    for name in ("start", "advance", "observe"):
        if getattr(cls, name) is getattr(CompiledEnv, name):
            raise CompileError(f"{cls.__name__} must define {name}()")
    for name in ("reset", "step"):
        if getattr(cls, name) is not getattr(CompiledEnv, name):
            raise CompileError(
                f"{cls.__name__} overrides {name}(), which a compiled batch never calls. Move that "
                "code to start(), advance() or observe(), or pass a factory to run it in Python."
            )
    for name in env._fields.keys() & {"start", "advance", "observe", "info", "np_random"}:
        raise CompileError(
            f"{cls.__name__} cannot name a field `{name}`: CompiledEnv uses that name"
        )


def _fixed_layout(env: CompiledEnv, name: str) -> Layout:
    layout = Layout(getattr(env, f"{name}_space"), name)
    for leaf in layout.leaves:
        if not leaf.fixed or leaf.dtype == np.float16:
            raise CompileError(
                f"{type(env).__name__}'s {leaf.name} is {leaf.space}; a compiled env needs Box "
                "(not float16), Discrete, MultiDiscrete or MultiBinary, in any Tuple or Dict"
            )
        if not all(isinstance(key, str | int) for key in leaf.path):
            raise CompileError(f"{type(env).__name__}'s {leaf.name} needs strings as its keys")
    return layout


def _probe_info(env: CompiledEnv) -> Layout | None:
    """The keys and shapes of the info, from one reset in Python. The compiler finds the dtypes."""
    probe = copy.copy(env)
    vars(probe).update({k: v.copy() for k, v in vars(env).items() if isinstance(v, np.ndarray)})
    try:
        _, info = probe.reset(seed=0)
    except Exception as error:
        raise env_failure(error, 0, "reset()") from error

    def shapes(value: Any) -> Any:
        if isinstance(value, Mapping):
            return {key: shapes(part) for key, part in value.items()}
        if np.asarray(value).dtype.kind not in "biuf":
            raise CompileError(f"{type(env).__name__}.info() may hold only numbers, got {value!r}")
        return _box(np.shape(value), "float64")

    if not isinstance(info, Mapping):
        raise CompileError(f"{type(env).__name__}.info() must return a dict, got {info!r:.80}")
    return Layout(_space_like(shapes(info)), "info") if info else None


def _box(shape: tuple[int, ...], dtype: Any) -> spaces.Box:
    return spaces.Box(0, 1, shape, dtype)


def _space_like(tree: Any) -> spaces.Space:
    if isinstance(tree, dict):
        return spaces.Dict([(key, _space_like(part)) for key, part in tree.items()])
    return tree
