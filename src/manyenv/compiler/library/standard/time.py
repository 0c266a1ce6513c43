"""`time`. The clocks are the real ones, read without Python where it reads them the same way."""

import time
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import (
    address_of,
    allocate,
    c_call,
    call_out_like,
    cast,
    load,
)
from manyenv.compiler.library.registry import models


def _model_clock(name: Any) -> None:
    seconds, nanoseconds = getattr(time, name), getattr(time, f"{name}_ns")
    source = time.get_clock_info(name).implementation
    clock = getattr(time, source.removeprefix("clock_gettime(").removesuffix(")"), None)

    @models(nanoseconds)
    def read_nanoseconds() -> Any:
        if clock is None:
            return call_out_like(0, nanoseconds)
        spec = allocate((2,), np.dtype(np.int64))
        c_call("clock_gettime", np.int32, cast(clock, np.int32), address_of(spec, True))
        return cast(load(spec, 0), int) * 10**9 + cast(load(spec, 1), int)

    @models(seconds)
    def read_seconds() -> Any:
        return cast(read_nanoseconds(), float) / 1e9


for _name in ("time", "monotonic", "perf_counter", "process_time"):
    _model_clock(_name)


@models(time.sleep)
def sleep(seconds: Any, /) -> None:
    call_out_like(None, time.sleep, seconds)
