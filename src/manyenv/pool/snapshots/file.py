"""A snapshot's file: a ZIP of NumPy arrays, sealed with a version and a checksum.

docs/snapshots.md describes it. Every later release must read what this one writes.
"""

import errno
import hashlib
import os
import re
import secrets
import zipfile
from pathlib import Path
from typing import BinaryIO

from manyenv.pool.snapshots import archive
from manyenv.pool.snapshots.contents import Contents

VERSION = 1
_DIGEST_SIZE = 64
_SEAL = re.compile(rb"manyenv snapshot (\d{1,9}) sha256 ([\0-\xff]{64})\Z")
_CHUNK = 2**20
# By its first bytes, why a file is not a snapshot.
_OTHER_FILES = {
    (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "it is compressed: unpack it first",
    (b"version https://git-lfs",): "it is a Git LFS pointer: fetch the file with `git lfs pull`",
    (b"\x80",): "it looks like a pickle, where Snapshot.save() writes an archive",
    (b"\xef\xbb\xbf", b"\xff\xfe", b"\xfe\xff"): "it was saved as text: copy it as binary",
    (b"PK",): "its seal is missing, so it is cut short, altered, repacked or another archive",
}


def write(contents: Contents, path: str | os.PathLike[str]) -> None:
    # Through a link, so that the link is not what gets replaced.
    target = Path(path).expanduser().resolve()
    if target.is_dir():
        raise IsADirectoryError(f"{path} is a folder: give the snapshot a file name")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"cannot save {path}: there is no folder {target.parent}")
    if target.exists() and not target.is_file():
        raise OSError(f"cannot save {path}: it is not an ordinary file")
    draft = target.with_name(f".{target.name[:40]}.{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("x+b") as file:
            if target.exists():
                draft.chmod(target.stat().st_mode & 0o777)
            with zipfile.ZipFile(file, "w") as members:
                archive.write(contents, members)
                members.comment = b"manyenv snapshot %d sha256 " % VERSION + bytes(_DIGEST_SIZE)
            file.write(_digest(file, file.seek(0, os.SEEK_END) - _DIGEST_SIZE))
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
    _sync_folder(target.parent)


def read(path: str | os.PathLike[str], allow_pickle: bool) -> Contents:
    with Path(path).expanduser().open("rb") as file:
        size = _check_seal(file, path)
        try:
            with zipfile.ZipFile(file) as members:
                contents, pickled = archive.read(members, size)
        except MemoryError:
            raise
        except Exception as error:
            raise ValueError(f"{path} is not a valid snapshot: {error}") from None
    if pickled and allow_pickle is not True:
        raise ValueError(
            f"{path} holds pickled objects (in {pickled[0]!r}), which can run any code. If you "
            "trust the file, load it with allow_pickle=True"
        )
    return contents


def _check_seal(file: BinaryIO, path: object) -> int:
    """Returns the file's size."""
    start = file.read(32)
    size = file.seek(0, os.SEEK_END)
    file.seek(max(0, size - 2 * _DIGEST_SIZE))
    seal = _SEAL.search(file.read()) if start.startswith(b"PK") else None
    if seal is None:
        reasons = (reason for starts, reason in _OTHER_FILES.items() if start.startswith(starts))
        reason = next(reasons, "it does not start as one" if size else "it is empty")
        raise ValueError(f"{path} is not a whole manyenv snapshot: {reason}")
    if int(seal[1]) > VERSION:
        raise ValueError(
            f"{path} has format version {int(seal[1])}, from a newer manyenv; this one reads up "
            f"to version {VERSION}. Upgrade manyenv"
        )
    if _digest(file, size - _DIGEST_SIZE) != seal[2]:
        raise ValueError(f"{path} is damaged or was altered: its checksum does not match")
    return size


def _digest(file: BinaryIO, size: int) -> bytes:
    """The checksum of the first `size` bytes. It leaves the file's position just after them."""
    digest = hashlib.sha256()
    file.seek(0)
    for start in range(0, size, _CHUNK):
        digest.update(file.read(min(_CHUNK, size - start)))
    file.seek(size)
    return digest.hexdigest().encode()


def _sync_folder(folder: Path) -> None:
    """Make the new name last through a power cut, where the file system has a way to."""
    try:
        descriptor = os.open(folder, os.O_RDONLY)
    except OSError:
        return
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):
            raise
    finally:
        os.close(descriptor)
