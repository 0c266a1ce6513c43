"""Machine code on disk, under a key made of everything that went into it."""

import contextlib
import functools
import hashlib
import importlib.metadata
import json
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import platformdirs

from manyenv.core.locks import ProcessLock
from manyenv.sources.compiled.schema import EnvSchema


class CompiledKernel(NamedTuple):
    """A compiled kernel."""

    object_code: bytes
    imports: list[str]  # The symbols that it needs from outside.
    info_dtypes: list[str]
    portable: bool  # False if it holds addresses or extensions of this process's own.


_in_memory: dict[str, CompiledKernel] = {}
# Threads that make pools at once must not each import the compiler, compile or link.
BUILD_LOCK = ProcessLock()


def kernel_for(schema: EnvSchema) -> CompiledKernel:
    return _cached(schema.digest(), lambda compiler: compiler.compile_kernel(schema))


def thread_pool_kernel() -> CompiledKernel:
    return _cached("thread pool", lambda compiler: compiler.compile_thread_pool())


def _cached(name: str, build: Callable[[Any], CompiledKernel]) -> CompiledKernel:
    """From this process's memory, from disk, or else from the compiler."""
    with BUILD_LOCK.held():
        key = hashlib.sha256((toolchain() + name).encode()).hexdigest()
        if key not in _in_memory:
            _in_memory[key] = _read_or_build(key, build)
        return _in_memory[key]


def _read_or_build(key: str, build: Callable[[Any], CompiledKernel]) -> CompiledKernel:
    folder = os.environ.get("MANYENV_CACHE_DIR") or platformdirs.user_cache_dir("manyenv")
    file = Path(folder) / f"{key}.kernel"
    compiled = _read(file)
    if compiled is None:
        from manyenv.sources.compiled import compiler

        compiled = build(compiler)
        if compiled.portable:
            _write(file, compiled)
    return compiled


@functools.cache
def toolchain() -> str:
    """The processor, the libraries' releases, and the source of our own compiler."""
    import llvmlite.binding as llvm

    package = Path(__file__).parents[2]
    files = sorted([*package.glob("core/*.py"), *package.glob("sources/compiled/**/*.py")])
    return repr(
        (
            llvm.get_process_triple(),
            llvm.get_host_cpu_name(),
            llvm.get_host_cpu_features().flatten(),
            sys.version,
            [importlib.metadata.version(name) for name in ("numpy", "numba", "llvmlite")],
            hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest(),
        )
    )


# A file is the SHA-256 of the rest, a line of JSON, then the object code.
def _read(file: Path) -> CompiledKernel | None:
    try:
        data = file.read_bytes()
    except OSError:
        return None
    checksum, body = data[:32], data[32:]
    if hashlib.sha256(body).digest() != checksum:
        return None
    header, _, object_code = body.partition(b"\n")
    return CompiledKernel(object_code, *json.loads(header))


def _write(file: Path, compiled: CompiledKernel) -> None:
    body = json.dumps(compiled[1:]).encode() + b"\n" + compiled.object_code
    # Without a writable cache we only start more slowly.
    with contextlib.suppress(OSError):
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile(dir=file.parent, delete=False) as partial:
            partial.write(hashlib.sha256(body).digest() + body)
        os.replace(partial.name, file)
