"""What an env was built with, for settings that its saved state does not hold."""

import dataclasses
import enum
import hashlib
import os
from collections.abc import Container, Mapping
from typing import Any

import numpy as np

_LONGEST = 80


def describe(settings: Mapping[str, Any]) -> dict[str, str]:
    """Text for each value that is the same in any process, on any machine."""
    texts = {name: _text(value) for name, value in settings.items() if name != "render_mode"}
    return {name: _shortened(text) for name, text in texts.items()}


def require_same(saved: Any, own: Mapping[str, str], owner: str, held: Container[str] = ()) -> None:
    """`held` names the settings that the state itself carries."""
    if not isinstance(saved, dict):
        raise ValueError("the snapshot is damaged: its settings are not a dict")
    for name in sorted(saved.keys() | own.keys()):
        if saved.get(name) != own.get(name) and name not in held:
            theirs, ours = (side.get(name, "its default") for side in (saved, own))
            raise ValueError(f"{name} is {theirs} in the snapshot, and {ours} in {owner}")


def _text(value: Any) -> str:
    if isinstance(value, enum.Enum):
        return value.name
    if isinstance(value, np.generic):
        value = value.item()
    if isinstance(value, os.PathLike) or (isinstance(value, str) and os.path.isabs(value)):
        return f"a path to {os.path.basename(value)!r}"
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is None or isinstance(value, bool | int | float | complex | str | bytes):
        return repr(value)
    if isinstance(value, np.ndarray) and not value.dtype.hasobject:
        if value.size > _LONGEST:
            return f"{value.dtype}{list(value.shape)} {_digest(value.tobytes())}"
        value = value.tolist()
        return _text(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        value = {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if isinstance(value, Mapping):
        return f"{{{', '.join(sorted(f'{_text(k)}: {_text(v)}' for k, v in value.items()))}}}"
    if isinstance(value, set | frozenset):
        return f"{{{', '.join(sorted(map(_text, value)))}}}"
    if isinstance(value, list | tuple):
        return f"[{', '.join(map(_text, value))}]"
    return str(getattr(value, "__name__", f"a {type(value).__name__}"))


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST else f"{text[:40]}... {_digest(text.encode())}"


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
