"""What compiled code depends on besides its own program, for the keys of caches."""

import functools
import hashlib
import sys
from pathlib import Path

import numpy as np

from manyenv.compiler.targets.cpu.machine import describe_machine


@functools.cache
def describe_toolchain() -> str:
    """The processor, Python, NumPy and all of this package's source."""
    files = sorted(Path(__file__).parents[1].rglob("*.py"))
    sources = hashlib.sha256(b"".join(file.read_bytes() for file in files)).hexdigest()
    return repr((describe_machine(), sys.version, np.__version__, sources))
