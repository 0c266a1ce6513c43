"""Silencing warnings, which does nothing in compiled code, as NumPy's never arise there."""

import warnings
from typing import Any

from manyenv.compiler.library.registry import models
from manyenv.compiler.library.standard.contextlib import suppress


@models(warnings.catch_warnings)
def catch_warnings() -> Any:
    return suppress()


@models(warnings.simplefilter, warnings.filterwarnings)
def add_filter(action: Any, *args: Any, **kwargs: Any) -> None:
    if action != "ignore":
        raise NotImplementedError("a filter of warnings other than 'ignore'")
