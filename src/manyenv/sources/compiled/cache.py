"""Machine code on disk, under a key made of everything that went into it."""

import functools
import hashlib
import importlib.metadata
import json
import sys
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from manyenv.compiler.targets.cpu.cache import read_cached, write_cached
from manyenv.compiler.targets.cpu.machine import BUILD_LOCK, describe_machine
from manyenv.sources.compiled.schema import EnvSchema


class CompiledKernel(NamedTuple):
    """A compiled kernel."""

    object_code: bytes
    imports: list[str]  # The symbols that it needs from outside.
    info_dtypes: list[str]
    portable: bool  # False if it holds addresses or extensions of this process's own.


_in_memory: dict[str, CompiledKernel] = {}


def kernel_for(schema: EnvSchema) -> CompiledKernel:
    def build() -> CompiledKernel:
        from manyenv.sources.compiled import compiler

        return compiler.compile_kernel(schema)

    return cached(schema.digest(), build)


def cached(name: str, build: Callable[[], CompiledKernel]) -> CompiledKernel:
    """From this process's memory, from disk, or else from the compiler."""
    with BUILD_LOCK.held():
        key = hashlib.sha256((toolchain() + name).encode()).hexdigest()
        if key not in _in_memory:
            _in_memory[key] = _read_or_build(key, build)
        return _in_memory[key]


def _read_or_build(key: str, build: Callable[[], CompiledKernel]) -> CompiledKernel:
    """A file is a line of JSON, and then the object code."""
    if (body := read_cached(key)) is not None:
        header, _, object_code = body.partition(b"\n")
        return CompiledKernel(object_code, *json.loads(header))
    compiled = build()
    if compiled.portable:
        write_cached(key, json.dumps(compiled[1:]).encode() + b"\n" + compiled.object_code)
    return compiled


@functools.cache
def toolchain() -> str:
    """The processor, the libraries' releases, and the source of our own compiler."""
    package = Path(__file__).parents[2]
    patterns = (
        "core/*.py",
        "sources/compiled/**/*.py",
        "compiler/targets/cpu/machine.py",
        "compiler/runtime/tables.py",
    )
    files = sorted(file for pattern in patterns for file in package.glob(pattern))
    return repr(
        (
            describe_machine(),
            sys.version,
            [importlib.metadata.version(name) for name in ("numpy", "numba")],
            hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest(),
        )
    )
