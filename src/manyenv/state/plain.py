"""Plain data as JSON and raw bytes. Reading it builds only the types that are named here.

docs/snapshots.md describes the encoding, which files depend on.
"""

import collections
import json
import math
import random
import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
from gymnasium import spaces
from gymnasium.wrappers.utils import RunningMeanStd

from manyenv.state.generators import is_global
from manyenv.state.overlaps import overlapping

_COLLECTIONS = {kind.__name__: kind for kind in (list, tuple, set, frozenset)}
_MAPPINGS = {kind.__name__: kind for kind in (dict, collections.OrderedDict)}
_SPACES = "Box Dict Discrete Graph MultiBinary MultiDiscrete OneOf Sequence Text Tuple"
_RECORDS = {name: getattr(spaces, name) for name in _SPACES.split()}
_RECORDS["RunningMeanStd"] = RunningMeanStd
_BIT_GENERATORS = {
    name: getattr(np.random, name) for name in ("PCG64", "PCG64DXSM", "SFC64", "MT19937")
}
_TAGS = {kind: name for name, kind in (_COLLECTIONS | _MAPPINGS | _RECORDS).items()}
DTYPE_KINDS = "biufcSUMm"
_LENGTH = struct.Struct("<Q")


class NotPlain(Exception):
    """The value holds something that only a pickle can."""


def encode(value: Any, anchors: Sequence[Any] = ()) -> bytes:
    """`anchors` are not saved: the reader supplies the objects that stand in their places."""
    writer = _PlainEncoder(anchors)
    try:
        text = json.dumps(writer.node(value), separators=(",", ":")).encode()
    except RecursionError:
        raise NotPlain from None
    if any(array.base is not None for array in writer.arrays) and overlapping(writer.arrays):
        raise NotPlain
    if writer.shares_legacy_bits():
        raise NotPlain
    return b"".join([_LENGTH.pack(len(text)), text, *writer.chunks])


def decode(data: memoryview, anchors: Sequence[Any] = ()) -> Any:
    try:
        end = _LENGTH.size + _LENGTH.unpack_from(data)[0]
        return _PlainDecoder(data[end:], anchors).value(json.loads(bytes(data[_LENGTH.size : end])))
    except Exception as error:
        raise ValueError(f"the snapshot is damaged ({type(error).__name__}: {error})") from None


class _PlainEncoder:
    """Numbers each node as it is finished, so that a later one can be "the same as" it."""

    def __init__(self, anchors: Sequence[Any]) -> None:
        self.chunks: list[bytes] = []
        self.arrays: list[np.ndarray] = []
        self._legacy_bits: list[int] = []  # The `id` of each `RandomState`'s bit generator.
        # Held, so that no `id` is used twice.
        self._done = list(anchors)
        self._numbers: dict[int, int | None] = {id(a): i for i, a in enumerate(anchors)}

    def shares_legacy_bits(self) -> bool:
        """A `RandomState` is saved as its state, so it would part from others that use its bits."""
        bits = self._legacy_bits
        return len(set(bits)) < len(bits) or any(each in self._numbers for each in bits)

    def node(self, value: Any) -> Any:
        kind = type(value)
        if value is None or kind is bool or kind is str:
            return value
        if (kind is int and value.bit_length() < 54) or (kind is float and math.isfinite(value)):
            return value
        if id(value) in self._numbers:
            if (number := self._numbers[id(value)]) is None:
                raise NotPlain  # It contains itself.
            return ["same", number]
        self._numbers[id(value)] = None
        node = self._tagged(value, kind)
        self._numbers[id(value)] = len(self._done)
        self._done.append(value)
        return node

    def _tagged(self, value: Any, kind: type) -> list[Any]:
        tag, node = _TAGS.get(kind), self.node
        if tag in _COLLECTIONS:
            return [tag, *map(node, value)]
        if tag in _MAPPINGS:
            if kind is not dict and vars(value):
                raise NotPlain  # An `OrderedDict` can have attributes too.
            return [tag, *[node(part) for item in value.items() for part in item]]
        if tag in _RECORDS:
            return [tag, node(vars(value))]
        if kind is np.ndarray:
            return self._array(value)
        if isinstance(value, np.number | np.bool_):
            return ["scalar", value.dtype.str, self._raw(value.tobytes())]
        if isinstance(value, np.dtype) and value.kind in DTYPE_KINDS:
            return ["dtype", value.str]
        if kind is int:
            return ["int", hex(value)]
        if kind is float:
            return ["float", struct.pack(">d", value).hex()]
        if kind is bytes:
            return ["bytes", self._raw(value)]
        if kind is np.str_:
            return ["str_", str(value)]
        if kind is collections.deque:
            return ["deque", value.maxlen, *map(node, value)]
        if kind is spaces.GraphInstance:
            return ["GraphInstance", *map(node, value)]
        return self._generator(value, kind)

    def _array(self, array: np.ndarray) -> list[Any]:
        if array.dtype.kind not in DTYPE_KINDS:
            raise NotPlain
        self.arrays.append(array)
        # The layout decides the order of a sum, and so its rounding.
        order: Any = "F" if array.flags.fnc else "C"
        size = self._raw(array.tobytes(order))
        return ["array", array.dtype.str, size, list(array.shape), order, array.flags.writeable]

    def _generator(self, value: Any, kind: type) -> list[Any]:
        if is_global(value):
            raise NotPlain
        if kind is np.random.Generator:
            return ["Generator", self.node(value.bit_generator)]
        if kind in _BIT_GENERATORS.values():
            return ["BitGenerator", self.node(value.state), self.node(value.seed_seq)]
        if kind is np.random.SeedSequence and value.pool_size == 4:
            parts = value.entropy, value.spawn_key, value.n_children_spawned
            return ["SeedSequence", *map(self.node, parts)]
        if kind is np.random.RandomState:
            state = value.get_state(legacy=False)
            if state["bit_generator"] in _BIT_GENERATORS:
                self._legacy_bits.append(id(value._bit_generator))  # noqa: SLF001
                return ["RandomState", self.node(state)]
        if kind is random.Random:
            return ["Random", self.node(value.getstate())]
        raise NotPlain

    def _raw(self, data: bytes) -> int:
        self.chunks.append(data)
        return len(data)


class _PlainDecoder:
    def __init__(self, raw: memoryview, anchors: Sequence[Any]) -> None:
        self._raw = raw
        self._done = list(anchors)

    def value(self, node: Any) -> Any:
        if type(node) is not list:
            return node
        if node[0] == "same":
            return self._done[node[1]]
        value = self._tagged(node[0], node[1:])
        self._done.append(value)
        return value

    def _tagged(self, tag: str, rest: list[Any]) -> Any:
        if tag in ("array", "scalar"):
            flat = np.frombuffer(self._take(rest[1]), _dtype(rest[0]))
            if tag == "scalar":
                return flat[0]
            array = flat.reshape(rest[2], order=rest[3]).copy(rest[3])
            array.flags.writeable = rest[4]
            return array
        parts = [self.value(part) for part in rest]
        if tag in _COLLECTIONS:
            return _COLLECTIONS[tag](parts)
        if tag in _MAPPINGS:
            return _MAPPINGS[tag](zip(parts[::2], parts[1::2], strict=True))
        if tag in _RECORDS:
            record = object.__new__(_RECORDS[tag])
            vars(record).update(parts[0])
            return record
        if tag == "bytes":
            return bytes(self._take(parts[0]))
        if tag not in _BUILDERS:
            raise ValueError(f"{tag!r:.40} is not a kind of value")
        return _BUILDERS[tag](*parts)

    def _take(self, size: int) -> memoryview:
        if not 0 <= size <= len(self._raw):
            raise ValueError(f"{size} bytes are declared, and {len(self._raw)} are left")
        taken, self._raw = self._raw[:size], self._raw[size:]
        return taken


def _dtype(text: str) -> np.dtype:
    if (dtype := np.dtype(str(text))).kind not in DTYPE_KINDS:
        raise ValueError(f"{dtype} is not a plain dtype")
    return dtype


def _bit_generator(state: dict[str, Any], seeds: Any = None) -> Any:
    # NumPy would read outside its table.
    if not 0 <= state["state"].get("pos", 0) <= 624:
        raise ValueError("a generator's position is out of range")
    bits = _BIT_GENERATORS[state["bit_generator"]](0 if seeds is None else seeds)
    bits.state = state
    return bits


def _random_state(state: dict[str, Any]) -> np.random.RandomState:
    generator = np.random.RandomState(_bit_generator(state))
    generator.set_state(state)
    return generator


def _random(state: tuple[Any, ...]) -> random.Random:
    generator = random.Random(0)
    generator.setstate(state)
    return generator


def _seed_sequence(entropy: Any, key: Any, spawned: int) -> np.random.SeedSequence:
    return np.random.SeedSequence(entropy, spawn_key=key, n_children_spawned=spawned)


def _checked_generator(bits: Any) -> np.random.Generator:
    if not isinstance(bits, np.random.BitGenerator):
        raise TypeError("a generator has no bit generator")
    return np.random.Generator(bits)


_BUILDERS: dict[str, Any] = {
    "int": lambda text: int(text, 16),
    "float": lambda text: struct.unpack(">d", bytes.fromhex(text))[0],
    "str_": lambda text: np.str_(text[:]),
    "dtype": _dtype,
    "deque": lambda maxlen, *items: collections.deque(items, maxlen),
    "GraphInstance": spaces.GraphInstance,
    "Generator": _checked_generator,
    "BitGenerator": _bit_generator,
    "SeedSequence": _seed_sequence,
    "RandomState": _random_state,
    "Random": _random,
}
