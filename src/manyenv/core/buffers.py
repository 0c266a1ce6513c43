"""The flat arrays through which a pool and its shards talk, one row an env."""

import enum
import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from manyenv.core.action_masks import redraw_forbidden
from manyenv.core.agents import AgentLayout
from manyenv.core.blanks import blank_of
from manyenv.core.device import NUMPY_OPS, NumpyOps, TorchOps
from manyenv.core.layout import Layout
from manyenv.core.row_spaces import joined

Arrays = dict[str, np.ndarray]

# A seed is two 64-bit words, low first, which is all the entropy that NumPy's seeding keeps.
SEED_LIMIT = 2**128
_CACHE_LINE = 64
_BOOKKEEPING_BYTES = 96
_BOOL = np.dtype(np.bool_)


class Role(enum.Enum):
    """Who writes a column, and how long an entry holds."""

    INPUT = enum.auto()  # The pool writes it, for the shard.
    OUTCOME = enum.auto()  # Of the row's latest command, and zero unless that was a step.
    CURRENT = enum.auto()  # What the row shows. A row that rests keeps it.
    FINAL = enum.auto()  # What it showed before the reset, if it ended under STEP_THEN_RESET.


@dataclass(frozen=True)
class Column:
    """The shape and dtype of one row's entry in a buffer.

    A column of objects cannot be shared between processes. An executor carries its entries
    with the request if `inbound`, and with the reply if not.
    """

    shape: tuple[int, ...]
    dtype: np.dtype
    role: Role = Role.CURRENT
    # If given, the column is a tensor there, and so only for a shard that runs inline.
    device: TorchOps | None = None

    @property
    def inbound(self) -> bool:
        return self.role is Role.INPUT

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape) * self.dtype.itemsize


@dataclass(frozen=True)
class ShardSpec:
    """What a shard says of its envs once they are built."""

    observation: Layout
    action: Layout
    metadata: dict[str, Any]
    render_mode: str | None
    capabilities: frozenset[str]
    # Infos that every row gives on every call, and so sit in buffers.
    info: Layout | None = None
    # Where the envs keep their tensors, if they use them.
    device: TorchOps | None = None
    # One seed for the whole batch works, even without the capability "seed".
    takes_batch_seed: bool = False
    # Why the envs lack the capability "snapshot", if there is more to say.
    unsavable: str | None = None
    # An episode may be abandoned. The shard then marks its row in the column "expired", and in
    # "void" too if that step was no real transition.
    expires: bool = False
    # Of one row's reward: an entry for each objective, or for each agent.
    reward_shape: tuple[int, ...] = ()
    # For multi-agent envs. Their layouts are Dicts by agent, and each agent has a reward. A row is
    # terminated when no agent is left; the agents' own flags are in `AgentBuffers`.
    agents: AgentLayout | None = None

    @property
    def ops(self) -> NumpyOps:
        """The array operations for these envs' arrays or tensors."""
        return self.device or NUMPY_OPS

    @property
    def has_vector_rewards(self) -> bool:
        """Whether a row's reward has an entry for each of several objectives."""
        return bool(self.reward_shape) and self.agents is None

    def columns(self) -> dict[str, Column]:
        """Each CURRENT column has a FINAL one, whose name is its own after "final_"."""
        flag = Column((), _BOOL, Role.OUTCOME)
        columns = {
            "commands": Column((), np.dtype(np.uint8), Role.INPUT),
            "seeds": Column((2,), np.dtype(np.uint64), Role.INPUT),
            "rewards": Column(self.reward_shape, np.dtype(np.float64), Role.OUTCOME),
            "terminated": flag,
            "truncated": flag,
            **({"expired": flag, "void": flag} if self.expires else {}),
            **_leaf_columns("actions", self.action, Role.INPUT),
        }
        for group in (
            _leaf_columns("observations", self.observation),
            _leaf_columns("infos", self.info),
            agent_columns(self.agents) if self.agents else {},
        ):
            columns |= group
            for name, column in group.items():
                if column.role is Role.CURRENT:
                    columns[f"final_{name}"] = replace(column, role=Role.FINAL)
        if self.device is not None:
            on_device = columns.keys() - {"seeds"}
            columns |= {name: replace(columns[name], device=self.device) for name in on_device}
        return columns

    def row_bytes(self) -> int:
        """The memory for one row: its buffers, a result in the caller's hands, and bookkeeping."""
        columns = self.columns()
        result = sum(c.row_bytes for name, c in columns.items() if name.startswith("observations"))
        return sum(column.row_bytes for column in columns.values()) + result + _BOOKKEEPING_BYTES

    def transition_bytes(self) -> int:
        """The memory for an observation, an action, their outcome and the next observation."""
        return sum(
            column.row_bytes
            for name, column in self.columns().items()
            if column.role is Role.OUTCOME or "observations" in name or name.startswith("actions")
        )

    def require_same_spaces(self, other: "ShardSpec", row: int, other_row: int) -> None:
        if self.agents and other.agents:
            self.agents.require_same(other.agents, row, other_row)
        self.observation.require_same(other.observation, row, other_row)
        self.action.require_same(other.action, row, other_row)

    def of_row(self, place: int) -> "ShardSpec":
        """The spec of one row, whose spaces have that row's own bounds."""
        observation, action = self.observation.of_row(place), self.action.of_row(place)
        return replace(self, observation=observation, action=action)


def join_specs(specs: Sequence[ShardSpec], counts: Sequence[int], first_row: int) -> ShardSpec:
    """One spec for consecutive blocks of `counts` rows, with the capabilities that all have."""
    first = specs[0]
    if first.agents:
        for spec, row in zip(specs, itertools.accumulate(counts, initial=first_row), strict=False):
            first.require_same_spaces(spec, first_row, row)
    return replace(
        first,
        observation=joined([spec.observation for spec in specs], counts, first_row),
        action=joined([spec.action for spec in specs], counts, first_row),
        capabilities=frozenset.intersection(*(spec.capabilities for spec in specs)),
        unsavable=next((spec.unsavable for spec in specs if spec.unsavable), None),
    )


def agent_columns(agents: AgentLayout) -> dict[str, Column]:
    """The extra columns of multi-agent rows. `AgentBuffers` says what each means."""
    each, flag = Column((len(agents),), _BOOL), Column((len(agents),), _BOOL, Role.OUTCOME)
    columns = dict.fromkeys(("agents_valid", "agents_terminated", "agents_truncated"), flag)
    columns |= dict.fromkeys(("alive", "active", "observed", "has_mask"), each)
    columns["forbidden"] = Column((agents.mask_size,), _BOOL)
    if agents.state:
        columns |= {"has_state": Column((), _BOOL), **_leaf_columns("state", agents.state)}
    if agents.turn_based:
        columns |= {"has_move": each, **_leaf_columns("moves", agents.action)}
    return columns


def _leaf_columns(
    group: str, layout: Layout | None, role: Role = Role.CURRENT
) -> dict[str, Column]:
    leaves = enumerate(layout.leaves if layout else ())
    return {f"{group}_{i}": Column(leaf.shape, leaf.dtype, role) for i, leaf in leaves}


def _leaves(arrays: Arrays, group: str, layout: Layout | None) -> list[np.ndarray]:
    return [arrays[f"{group}_{i}"] for i in range(len(layout.leaves) if layout else 0)]


class Buffers:
    """The arrays of `ShardSpec.columns`. A list holds one array for each leaf.

    Attributes:
        inputs, outcomes, current: The arrays of each role, by name.
        finals: The FINAL array of each name in `current`.
        agents, final_agents: For multi-agent envs: now, and before a same-step reset.
    """

    def __init__(self, spec: ShardSpec, arrays: Arrays) -> None:
        columns = spec.columns()
        self.inputs, self.outcomes, self.current = (
            {name: arrays[name] for name, column in columns.items() if column.role is role}
            for role in (Role.INPUT, Role.OUTCOME, Role.CURRENT)
        )
        self.finals = {name: arrays[f"final_{name}"] for name in self.current}
        self.commands = arrays["commands"]
        self.seeds = arrays["seeds"]
        self.actions = _leaves(arrays, "actions", spec.action)
        self.rewards = arrays["rewards"]
        self.terminated = arrays["terminated"]
        self.truncated = arrays["truncated"]
        self.expired, self.void = arrays.get("expired"), arrays.get("void")
        self.observations = _leaves(self.current, "observations", spec.observation)
        self.infos = _leaves(self.current, "infos", spec.info)
        self.final_observations = _leaves(self.finals, "observations", spec.observation)
        self.final_infos = _leaves(self.finals, "infos", spec.info)
        self.agents, self.final_agents = (
            AgentBuffers(spec.agents, self.outcomes | shown) if spec.agents else None
            for shown in (self.current, self.finals)
        )

    def truncate(self, rows: np.ndarray) -> None:
        """End these rows' episodes at what both `current` and `finals` show, without a step."""
        self.truncated[rows] = True
        if self.agents and self.final_agents:
            self.agents.truncated[rows] = self.agents.alive[rows]
            self.agents.remove_agents(rows)
            self.final_agents.remove_agents(rows)


class AgentBuffers:
    """The arrays of multi-agent rows. Unless it says otherwise, each is a table of (rows, agents).

    Attributes:
        valid: The agent's result is the outcome of an action that it took.
        terminated, truncated: It has ended in this step.
        alive: It is in the env, and has not ended.
        active: It must act next.
        observed: Its observation is one that the env gave, and not a blank.
        has_mask: It has an action mask.
        forbidden: The masks end to end, true for each action that is not allowed.
        has_state, state: With `AgentLayout.state`: whether each row has one, and its leaves.
        has_move, moves: In a turn-based env, the leaves of each agent's latest action. Its outcome
            may come several steps later.
    """

    def __init__(self, layout: AgentLayout, arrays: Arrays) -> None:
        self.layout = layout
        self.observations = _leaves(arrays, "observations", layout.observation)
        self.valid = arrays["agents_valid"]
        self.terminated = arrays["agents_terminated"]
        self.truncated = arrays["agents_truncated"]
        self.alive = arrays["alive"]
        self.active = arrays["active"]
        self.observed = arrays["observed"]
        self.has_mask = arrays["has_mask"]
        self.forbidden = arrays["forbidden"]
        self.has_state = arrays.get("has_state")
        self.state = _leaves(arrays, "state", layout.state)
        self.has_move = arrays.get("has_move")
        self.moves = _leaves(arrays, "moves", layout.action if layout.turn_based else None)

    def keep_to_masks(self, actions: list[np.ndarray], rng: Any, rows: Any = ...) -> None:
        """Replace each forbidden action with a random legal one, in these leaves for `rows`."""
        layout = self.layout
        if not np.count_nonzero(forbidden := self.forbidden[rows]):
            return
        for own, leaves, mask in zip(
            layout.actions, layout.action_leaves, layout.masks, strict=True
        ):
            if mask:
                chosen, start = actions[leaves.start], getattr(own.space, "start", 0)
                redraw_forbidden(chosen, start, forbidden[:, mask], rng)

    def remove_agents(self, rows: np.ndarray) -> None:
        """Mark every agent of these rows as gone. One that had left earlier is shown a blank."""
        layout = self.layout
        for number, leaves in enumerate(layout.observation_leaves):
            gone = rows[~self.alive[rows, number]]
            each = zip(layout.observations[number].leaves, self.observations[leaves], strict=True)
            for leaf, buffer in each:
                blank = blank_of(leaf)
                for row in gone.tolist():
                    buffer[row] = blank
            self.observed[gone, number] = self.has_mask[gone, number] = False
            if mask := layout.masks[number]:
                self.forbidden[gone, mask] = False
        self.alive[rows] = self.active[rows] = False


def join_seed(words: np.ndarray) -> int:
    low, high = words.tolist()
    return high << 64 | low


def _offsets(columns: Mapping[str, Column], rows: int) -> tuple[dict[str, int], int]:
    offsets, size = {}, 0
    for name, column in columns.items():
        if column.dtype != object and column.device is None:
            offsets[name] = size
            # The spare lines keep columns of a power-of-two size off the same cache sets.
            size += (-(-rows * column.row_bytes // _CACHE_LINE) + 5) * _CACHE_LINE
    return offsets, size + _CACHE_LINE


def memory_size(columns: Mapping[str, Column], rows: int) -> int:
    return _offsets(columns, rows)[1]


def lay_out(columns: Mapping[str, Column], rows: int, memory: Any = None) -> Arrays:
    """Arrays for `columns` over `memory`, which is `memory_size` zeroed bytes, or else fresh."""
    offsets, size = _offsets(columns, rows)
    raw = np.zeros(size, np.uint8) if memory is None else np.frombuffer(memory, np.uint8)
    start = -raw.ctypes.data % _CACHE_LINE
    arrays = {}
    for name, column in columns.items():
        shape = (rows, *column.shape)
        if name in offsets:
            arrays[name] = np.ndarray(shape, column.dtype, raw, start + offsets[name])
        elif column.device is not None:
            arrays[name] = column.device.zeros(shape, column.dtype)
        else:
            arrays[name] = np.full(rows, None, object)
    return arrays


def block_of(arrays: Arrays, block: range) -> Arrays:
    return {name: array[block.start : block.stop] for name, array in arrays.items()}
