"""`contextlib`."""

import contextlib
from typing import Any

from manyenv.compiler.library.primitives import record
from manyenv.compiler.library.registry import models


class Suppress:
    classes: Any

    def __enter__(self) -> None:
        return None

    def __exit__(self, cls: Any, error: Any, traceback: Any) -> bool:
        return cls is not None and issubclass(cls, self.classes)


@models(contextlib.suppress)
def suppress(*classes: Any) -> Any:
    return record(Suppress, classes=classes)
