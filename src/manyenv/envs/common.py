"""What several of the standard envs share. Compiled code calls plain functions like these."""

from typing import Any

import numpy as np


def pick(probabilities: np.ndarray, draw: float) -> int:
    """The outcome that a draw from [0, 1) falls on. As in Gymnasium, the first if on none."""
    below = 0.0
    for outcome in range(len(probabilities)):
        below += probabilities[outcome]
        if draw < below:
            return outcome
    return 0


def pick_of_three(first: float, second: float, third: float, draw: float) -> int:
    """`pick` without branches, which a processor could only guess at."""
    past_first, past_second = draw >= first, draw >= first + second
    on_third = past_second & (draw < first + second + third)
    return int(past_first & (not past_second)) + 2 * int(past_first & on_third)


def walk(cell: int, down: int, right: int, rows: int, columns: int) -> int:
    """Where a move ends on a walled grid whose cells are numbered row by row."""
    if not 0 <= cell < rows * columns:
        raise ValueError("the state is not a cell of the grid")
    row, column = cell // columns, cell % columns
    return min(max(row + down, 0), rows - 1) * columns + min(max(column + right, 0), columns - 1)


def moves_on_grid(rows: int, columns: int, ways: Any) -> np.ndarray:
    """`walk` as a table, by cell and by way. A way is (down, right)."""
    cells = range(rows * columns)
    return np.array([[walk(cell, y, x, rows, columns) for y, x in ways] for cell in cells])


def paint(painter: Any, env: Any, *names: str) -> Any:
    """The picture that a Gymnasium env draws once it has these attributes of `env`.

    It is Gymnasium's own so that what is learnt from pixels carries over.
    """
    if env.render_mode is None:
        return None
    for name in ("render_mode", *names):
        setattr(painter, name, getattr(env, name))
    return painter.render()
