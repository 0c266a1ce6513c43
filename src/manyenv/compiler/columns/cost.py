"""Whether code without branches is worth having."""

from collections.abc import Iterable, Sized

from manyenv.compiler.columns.expressions import Node
from manyenv.compiler.columns.stages import Stages

_MOST_OPERATIONS = 3000
_MOST_WAITING = 128  # Each takes a column on the stack.
# Operations for each row, over the instructions on the function's longest way through the path.
_MOST_WORK = 1.25
# Few processors look up, divide or multiply whole vectors of integers at full speed.
_LANE_BY_LANE = frozenset(("static", "look_up", "mul", "sdiv", "udiv", "srem", "urem"))
_LANES = 8


def saves_work(nodes: Iterable[Node], length: int) -> bool:
    """`length` is that of the trace which made the nodes."""
    work = sum(_LANES if n.op in _LANE_BY_LANE and n.is_data else 1 for n in nodes if n.per_row)
    return work <= _MOST_WORK * length


def is_small(nodes: Sized, stages: Stages) -> bool:
    """Enough to compile quickly, and for what waits between the stages to fit on the stack."""
    return len(nodes) <= _MOST_OPERATIONS and len(stages.waiting) <= _MOST_WAITING
