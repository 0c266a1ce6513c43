"""Files on disk, each under a key made of everything that went into it."""

import contextlib
import hashlib
import os
import tempfile
from pathlib import Path

import platformdirs


def read_cached(key: str) -> bytes | None:
    """None if it is missing or damaged."""
    try:
        data = _file(key).read_bytes()
    except OSError:
        return None
    checksum, body = data[:32], data[32:]
    return body if hashlib.sha256(body).digest() == checksum else None


def write_cached(key: str, body: bytes) -> None:
    file = _file(key)
    # Without a writable cache we only start more slowly.
    with contextlib.suppress(OSError):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as partial:
            partial.write(hashlib.sha256(body).digest() + body)
        os.replace(partial.name, file)


def _file(key: str) -> Path:
    folder = os.environ.get("MANYENV_CACHE_DIR") or platformdirs.user_cache_dir("manyenv")
    return Path(folder) / f"{key}.kernel"
