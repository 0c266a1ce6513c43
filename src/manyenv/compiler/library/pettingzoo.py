"""PettingZoo's logger, which keeps its messages on its class and so must run in Python."""

import sys
from typing import Any

from manyenv.compiler.library.primitives import call_out_like
from manyenv.compiler.library.registry import called_back_for, models

_MODULE = "pettingzoo.utils.env_logger"


@called_back_for("a warning of PettingZoo's")
def pettingzoo_warning(method: str, /, *args: Any, **kwargs: Any) -> None:
    getattr(sys.modules[_MODULE].EnvLogger, method)(*args, **kwargs)


def _logged(method: str) -> None:
    @models(f"{_MODULE}:EnvLogger.{method}")
    def log(*args: Any, **kwargs: Any) -> None:
        call_out_like(None, pettingzoo_warning, method, *args, **kwargs)


# The second formats a space, which only Python can do.
for _method in ("_generic_warning", "warn_action_out_of_bound"):
    _logged(_method)
