"""`typing`."""

import typing
from typing import Any

from manyenv.compiler.library.registry import models


@models(typing.cast)
def cast(typ: Any, val: Any) -> Any:
    return val
