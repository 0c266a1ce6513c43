"""Where a multi-agent row sends the values that it has no native code for."""

import ctypes
from typing import Any

import numpy as np

from manyenv.core.agents import AgentLayout
from manyenv.core.layout import Layout
from manyenv.sources.multi_agent.row import forbid, read_agent_number
from manyenv.sources.native.kernel.agents.plan import leaf_offsets


def put_observation(agents: AgentLayout, number: int, observation: Any, address: int) -> None:
    _put(agents.observations[number], observation, address)


def put_state(agents: AgentLayout, state: Any, address: int) -> None:
    assert agents.state is not None
    _put(agents.state, state, address)


def put_mask(agents: AgentLayout, number: int, mask: Any, address: int) -> None:
    place = agents.masks[number]
    assert place is not None
    forbidden = np.empty(place.stop - place.start, np.bool_)
    forbid(agents.ids[number], mask, forbidden)
    _copy(forbidden, address)


def as_float(agents: AgentLayout, number: int, what: str, value: Any) -> float:
    return read_agent_number(what, agents.ids[number], value)


def _put(layout: Layout, value: Any, address: int) -> None:
    for leaf, offset in zip(layout.conform(value), leaf_offsets(layout), strict=False):
        _copy(leaf, address + offset)


def _copy(array: np.ndarray, address: int) -> None:
    ctypes.memmove(address, array.tobytes(), array.nbytes)


OWN = (put_observation, put_state, put_mask, as_float)
