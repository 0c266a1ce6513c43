"""A space as JSON, and back."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from manyenv.core.errors import Unsupported
from manyenv.core.values import ARRAY_SPACES


def describe(space: Any) -> dict[str, Any]:
    """Raises `Unsupported` for a space whose values have no JSON form."""
    match space:
        case spaces.Box():
            low, high = _bound(space.low), _bound(space.high)
            return _array("Box", space) | {"low": low, "high": high}
        case spaces.Discrete():
            return _array("Discrete", space) | {"n": space.n, "start": space.start}
        case spaces.MultiDiscrete():
            return _array("MultiDiscrete", space) | {"nvec": space.nvec, "start": space.start}
        case spaces.MultiBinary():
            return _array("MultiBinary", space)
        case spaces.Text():
            lengths = {"min_length": space.min_length, "max_length": space.max_length}
            return {"type": "Text", "charset": space.characters} | lengths
        case spaces.Tuple() | spaces.OneOf():
            kind = "Tuple" if isinstance(space, spaces.Tuple) else "OneOf"
            return {"type": kind, "spaces": [describe(part) for part in space.spaces]}
        case spaces.Dict():
            return {"type": "Dict", "spaces": _describe_each(space.spaces)}
        case spaces.Sequence() if not space.stack or _are_arrays(space.feature_space):
            item = describe(space.feature_space)
            return {"type": "Sequence", "item": item, "stack": space.stack}
        case spaces.Graph() if _are_arrays(space.node_space, space.edge_space):
            edge = None if space.edge_space is None else describe(space.edge_space)
            return {"type": "Graph", "node": describe(space.node_space), "edge": edge}
        case Mapping():
            return {"type": "ByAgent", "spaces": _describe_each(space)}
    raise Unsupported(f"serve() knows no JSON form for the values of {space!s:.120}")


def rebuild(description: dict[str, Any]) -> Any:
    get = description.__getitem__
    match get("type"):
        case "Box":
            shape, dtype = tuple(get("shape")), np.dtype(get("dtype"))
            low, high = (np.full(shape, np.array(get(end), dtype)) for end in ("low", "high"))
            return spaces.Box(low, high, shape, dtype.type)
        case "Discrete":
            return spaces.Discrete(get("n"), start=get("start"), dtype=get("dtype"))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(get("nvec"), get("dtype"), start=get("start"))
        case "MultiBinary":
            return spaces.MultiBinary(get("shape"))
        case "Text":
            longest, shortest = get("max_length"), get("min_length")
            return spaces.Text(longest, min_length=shortest, charset=get("charset"))
        case "Tuple":
            return spaces.Tuple(map(rebuild, get("spaces")))
        case "OneOf":
            return spaces.OneOf(map(rebuild, get("spaces")))
        case "Dict":
            return spaces.Dict([(key, rebuild(part)) for key, part in get("spaces").items()])
        case "Sequence":
            return spaces.Sequence(rebuild(get("item")), stack=get("stack"))
        case "Graph":
            return spaces.Graph(rebuild(get("node")), get("edge") and rebuild(get("edge")))
        case "ByAgent":
            return {agent: rebuild(part) for agent, part in get("spaces").items()}
    raise ValueError(f"the server names an unknown space: {get('type')!r:.80}")


def _array(kind: str, space: Any) -> dict[str, Any]:
    return {"type": kind, "shape": space.shape, "dtype": space.dtype.name}


def _are_arrays(*parts: Any) -> bool:
    return all(part is None or isinstance(part, ARRAY_SPACES) for part in parts)


def _describe_each(parts: Mapping[Any, Any]) -> dict[str, Any]:
    for key in parts:
        if not isinstance(key, str):
            raise Unsupported(f"JSON has only strings for keys, so serve() cannot take {key!r}")
    return {key: describe(part) for key, part in parts.items()}


def _bound(bound: np.ndarray) -> Any:
    """One number if all are the same. JSON has no infinity, so that is "inf" or "-inf"."""
    if bound.size and (bound == bound.flat[0]).all():
        bound = np.asarray(bound.flat[0])
    plain = bound.astype(object)
    plain[np.isposinf(bound)], plain[np.isneginf(bound)] = "inf", "-inf"
    return plain.tolist()
