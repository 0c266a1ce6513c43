"""Functions that ask about types, and the settings for floating-point errors."""

from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.dtypes import NUMBERS
from manyenv.compiler.library.numpy.shapes import each, require_constant
from manyenv.compiler.library.primitives import record, sample
from manyenv.compiler.library.registry import models, specialized, static


@models(np.isscalar)
@specialized
def isscalar(element: Any) -> bool:
    return _is_scalar_class(type(element))


@static
def _is_scalar_class(cls: type) -> bool:
    return issubclass(
        vars(cls).get("_stands_for_", cls), (*NUMBERS, complex, np.generic, str, bytes)
    )


@specialized
def _as_type(x: Any) -> Any:
    return sample(x) if isinstance(x, (*NUMBERS, np.ndarray)) else x


@models(np.result_type)
def result_type(*arrays_and_dtypes: Any) -> Any:
    types = each(_as_type, arrays_and_dtypes)
    require_constant(types, "a dtype")
    return np.result_type(*types)


@models(np.can_cast)
def can_cast(from_: Any, to: Any, casting: Any = "safe") -> Any:
    arguments = _as_type(from_), to, casting
    require_constant(arguments, "a dtype")
    return np.can_cast(*arguments)


class _ErrorState:
    """Compiled code gives no warning for a floating-point error, so there is none to silence."""

    def __enter__(self) -> None:
        pass

    def __exit__(self, *error: Any) -> None:
        pass


@models(np.errstate)
def errstate(**settings: Any) -> Any:
    for setting in settings.values():
        if setting not in ("ignore", "warn", None):
            raise NotImplementedError("floating-point errors cannot be made to raise")
    return record(_ErrorState)
