"""Any saved value as bytes, whose first line says whether reading them runs code."""

import sys
from collections.abc import Sequence
from typing import Any

from manyenv.state import pickles, plain

_PLAIN, _PICKLE = b"plain\n", b"pickle "
# A pickle may hold bytecode, which crashes any other version of Python.
_PYTHON = b"%d.%d\n" % sys.version_info[:2]


def pack(
    value: Any, anchors: Sequence[Any] = (), with_mujoco_views: bool = False
) -> tuple[bytes, set[type]]:
    """Plain data if it is that, or else a pickle and the classes in it. Raises `Unsavable`."""
    try:
        return pack_plain(value, anchors), set()
    except plain.NotPlain:
        data, classes = pickles.dumps(value, anchors, with_mujoco_views)
    return _PICKLE + _PYTHON + data, classes


def pack_plain(value: Any, anchors: Sequence[Any] = ()) -> bytes:
    return _PLAIN + plain.encode(value, anchors)


def is_pickle(blob: bytes) -> bool:
    """`unpack` runs code for these, and for no others."""
    return blob.startswith(_PICKLE)


def unpack(blob: bytes, anchors: Sequence[Any] = ()) -> Any:
    if blob.startswith(_PLAIN):
        return plain.decode(memoryview(blob)[len(_PLAIN) :], anchors)
    if not is_pickle(blob):
        raise ValueError("the snapshot is damaged: a value is neither plain data nor a pickle")
    if not blob.startswith(_PICKLE + _PYTHON):
        version = blob[len(_PICKLE) : 16].partition(b"\n")[0].decode(errors="replace")
        raise ValueError(
            f"the snapshot was pickled by Python {version}, and this is {_PYTHON.decode().strip()}"
        )
    return pickles.loads(memoryview(blob)[len(_PICKLE + _PYTHON) :], anchors)
