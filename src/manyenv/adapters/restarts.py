"""The refusal that adapters share for a pool with `on_error="restart"`."""

from manyenv.core.errors import Unsupported
from manyenv.pool.engine import Engine


def refuse_restarts(engine: Engine, user: str, allowed: bool) -> None:
    """For a trainer that cannot drop a row, and so would learn from a step lost to a fault."""
    if engine.restarts and not allowed:
        raise Unsupported(
            f"{user} cannot drop the steps that on_error='restart' loses: the trainer would see "
            "each as a real one, with reward 0, that ends in a truncation. To accept that, pass "
            "allow_restarts=True"
        )
