"""A snapshot's contents as the members of a ZIP archive: a manifest, and `.npy` arrays."""

import json
import math
import zipfile
from importlib import metadata
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.lib import format as npy

from manyenv.core.buffers import Arrays
from manyenv.core.machine import usable_memory
from manyenv.pool.snapshots import identity
from manyenv.pool.snapshots.contents import Contents
from manyenv.state import blobs, columns
from manyenv.state.plain import DTYPE_KINDS

_MANIFEST = "manifest.json"
_MANIFEST_BYTES = 2**24
_FIELDS = {
    "identity": dict,
    "rows": int,
    "whole": bool,
    "parts": list,
    "columns": dict,
    "pool_wide": dict,
}
# Always stored in full, so that the file's size bounds its number of rows.
_FULL_COLUMN = "pool/started"


def write(contents: Contents, members: zipfile.ZipFile) -> None:
    manifest: dict[str, Any] = {
        "written_by": f"manyenv {metadata.version('manyenv')}",
        "identity": contents.identity,
        "rows": contents.count,
        "whole": contents.whole,
        "parts": contents.parts,
    }
    number = 0
    for section, arrays in (("columns", contents.columns), ("pool_wide", contents.pool_wide)):
        manifest[section] = {}
        for name, array in arrays.items():
            once = section == "columns" and name != _FULL_COLUMN and columns.is_uniform(array)
            entry = {"member": str(number), "once": once, "bytes": array.dtype == object}
            for suffix, part in _stored(array[:1] if once else array).items():
                # A `ZipInfo` has a fixed date, so equal snapshots make equal files.
                info = zipfile.ZipInfo(f"{number}{suffix}.npy")
                with members.open(info, "w", force_zip64=True) as member:
                    npy.write_array(member, np.asarray(part, order="C"), (1, 0), False)
            manifest[section][name] = entry
            number += 1
    members.writestr(zipfile.ZipInfo(_MANIFEST), json.dumps(manifest, indent=1))


def _stored(array: np.ndarray) -> Arrays:
    if array.dtype != object:
        return {"": array}
    distinct: dict[bytes, int] = {}
    index = np.array([distinct.setdefault(v, len(distinct)) for v in array.flat], np.int64)
    return {
        "": index.reshape(array.shape),
        ".ends": np.cumsum([len(value) for value in distinct], dtype=np.int64),
        ".bytes": np.frombuffer(b"".join(distinct), np.uint8),
    }


def read(members: zipfile.ZipFile, size: int) -> tuple[Contents, list[str]]:
    """The contents of an archive of `size` bytes, and the names of the arrays that hold pickles."""
    infos = members.infolist()
    if any(info.compress_type != zipfile.ZIP_STORED for info in infos):
        raise ValueError("it has compressed members")
    if (declared := sum(info.file_size for info in infos)) > size:
        raise ValueError(f"its members declare {declared:,} bytes, and it has {size:,}")
    if size > 2**26 and size > usable_memory():
        raise MemoryError(f"the snapshot has {size:,} bytes, more than the memory available")
    manifest = _read_manifest(members)
    count, reader = manifest["rows"], _ArchiveReader(members)
    state = {}
    for name, entry in manifest["columns"].items():
        array = reader.array(name, entry)
        if array.shape[:1] != (1 if entry["once"] else count,):
            raise ValueError(f"{name!r} has shape {array.shape}, for {count} rows")
        state[name] = np.broadcast_to(array, (count, *array.shape[1:]))
    pool_wide = {name: reader.array(name, entry) for name, entry in manifest["pool_wide"].items()}
    full = state.get(_FULL_COLUMN)
    if full is None or manifest["columns"][_FULL_COLUMN]["once"] or not 0 < count <= full.nbytes:
        raise ValueError(f"it declares {count} rows, and does not hold them")
    parts, whole = list(map(str, manifest["parts"])), manifest["whole"]
    return Contents(manifest["identity"], count, state, parts, whole, pool_wide), reader.pickled


def _read_manifest(members: zipfile.ZipFile) -> dict[str, Any]:
    if members.getinfo(_MANIFEST).file_size > _MANIFEST_BYTES:
        raise ValueError("its manifest is too large")
    manifest = json.loads(members.read(_MANIFEST))
    for holder, fields in ((manifest, _FIELDS), (manifest.get("identity"), identity.KEYS)):
        for name, kind in fields.items():
            if type(holder.get(name)) is not kind:
                raise ValueError(f"its manifest has no {kind.__name__} {name!r}")
    return manifest


class _ArchiveReader:
    def __init__(self, members: zipfile.ZipFile) -> None:
        self.pickled: list[str] = []
        self._members = members
        self._read: set[str] = set()

    def array(self, name: str, entry: dict[str, Any]) -> np.ndarray:
        array = self._member(f"{entry['member']}.npy")
        if not entry["bytes"]:
            return array
        data = self._member(f"{entry['member']}.bytes.npy").data
        edges = [0, *self._member(f"{entry['member']}.ends.npy").tolist()]
        if edges != sorted(edges) or edges[-1] != data.nbytes or array.dtype != np.int64:
            raise ValueError(f"the sizes of {name!r} do not add up")
        values = columns.of_bytes(bytes(data[start:stop]) for start, stop in pairwise(edges))
        if any(map(blobs.is_pickle, values)):
            self.pickled.append(name)
        return values[array.ravel()].reshape(array.shape)

    def _member(self, name: str) -> np.ndarray:
        if name in self._read:
            raise ValueError(f"it uses {name} twice")
        self._read.add(name)
        info = self._members.getinfo(name)
        with self._members.open(info) as member:
            if npy.read_magic(member) != (1, 0):
                raise ValueError(f"{name} is not a version 1.0 .npy array")
            shape, fortran, dtype = npy.read_array_header_1_0(member)
            if dtype.kind not in DTYPE_KINDS or not dtype.itemsize or fortran:
                raise ValueError(f"{name} is not a plain array in C order")
            declared, held = math.prod(shape) * dtype.itemsize, info.file_size - member.tell()
            if declared != held or max(shape, default=0) > 2**32:
                raise ValueError(f"{name} declares {declared:,} bytes, and holds {held:,}")
            return np.frombuffer(member.read(held), dtype).reshape(shape)
