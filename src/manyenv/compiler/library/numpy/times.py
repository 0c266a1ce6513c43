"""`datetime64` and `timedelta64` scalars."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.computed_in_python import ComputedInPython


def _to_python(fields: dict[str, Any]) -> Any:
    return np.int64(fields["_ticks"]).view(fields["dtype"])


def _from_python(value: Any) -> dict[str, Any]:
    return {"_ticks": value.view(np.int64), "dtype": value.dtype}


class Datetime(ComputedInPython):
    what, methods = "a datetime64", ("astype",)
    _stands_for_, to_python, from_python = np.datetime64, _to_python, _from_python


class Timedelta(ComputedInPython):
    what, methods = "a timedelta64", ("astype",)
    _stands_for_, to_python, from_python = np.timedelta64, _to_python, _from_python
