"""The state of an env or wrapper that has `get_state` and `set_state`."""

import copy
from typing import Any

import gymnasium

from manyenv.core.copies import own_copy
from manyenv.state.generators import copy_state, generators_of
from manyenv.state.objects import attributes_of

# What Gymnasium, or `CompiledEnv`, keeps on an env.
_ENGINE = ("_np_random_seed", "_elapsed_steps", "max_episode_steps")
# For each attribute that `set_attr` has reached: a list of its value before that, if it had one.
Originals = dict[str, list[Any]]


def state_of(layer: Any, originals: Originals) -> dict[str, Any]:
    """`get_state()`, and what its author would leave out, such as generators and `set_attr`s."""
    own, attributes = layer.get_state(), attributes_of(layer)
    assigned = [name for name in originals if _holds(layer, name)]
    return {
        "own": own,
        "generators": {name: copy.deepcopy(value) for name, value in generators_of(layer).items()},
        "engine": {name: attributes[name] for name in _ENGINE if name in attributes},
        "assigned": {name: getattr(layer, name) for name in assigned},
    }


def put_state(layer: Any, state: dict[str, Any], originals: Originals) -> None:
    for name in originals.keys() - state["assigned"].keys():
        if originals[name]:
            setattr(layer, name, own_copy(originals[name][0]))
        else:
            getattr(layer, "__dict__", {}).pop(name, None)
    for name, value in state["assigned"].items():
        note(layer, name, originals)
        setattr(layer, name, value)
    # The state may hold the live generator itself, which must be right before it is copied.
    _put_generators(layer, state)
    layer.set_state(state["own"])
    # Again, because `set_state` may have reset the env.
    _put_generators(layer, state)


def note(layer: Any, name: str, originals: Originals) -> None:
    """Call before an attribute is set from outside."""
    if name not in originals:
        originals[name] = [own_copy(getattr(layer, name))] if _holds(layer, name) else []


def _holds(layer: Any, name: str) -> bool:
    member = getattr(type(layer), name, None)
    if isinstance(member, property):
        return member.fset is not None and not isinstance(layer, gymnasium.Wrapper)
    return name in attributes_of(layer)


def _put_generators(layer: Any, state: dict[str, Any]) -> None:
    live = attributes_of(layer)
    for name, saved in state["generators"].items():
        if not copy_state(saved, live.get(name)):
            setattr(layer, name, copy.deepcopy(saved))
    for name, value in state["engine"].items():
        setattr(layer, name, value)
