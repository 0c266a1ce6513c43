"""SciPy's `linear_sum_assignment`, with its order of search, so that ties fall the same way.

The method is the shortest augmenting path of D. F. Crouse, "On implementing 2D rectangular
assignment algorithms", IEEE Transactions on Aerospace and Electronic Systems 52(4), 2016.
"""

import math
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import dynamic
from manyenv.compiler.library.registry import models, outlined

_FREE = -1


@models("scipy.optimize._lsap:linear_sum_assignment")
def linear_sum_assignment(cost_matrix: Any, maximize: Any = False) -> Any:
    given = np.asarray(cost_matrix, np.float64)
    if given.ndim != 2:
        raise NotImplementedError("a cost matrix without two axes")
    if given.shape[0] <= given.shape[1]:
        columns = _assign(given, bool(maximize))
        return np.arange(len(columns)), columns
    rows = _assign(given.T, bool(maximize))
    order = np.argsort(rows)
    return rows[order], order


@outlined
def _assign(given: Any, maximize: bool) -> Any:
    """Each row's column. There are no fewer columns than rows."""
    costs = given * (-1.0 if maximize else 1.0)
    if not (costs > -math.inf).all():
        raise ValueError("matrix contains invalid numeric entries")
    height, width = costs.shape
    row_duals, column_duals = np.zeros(height), np.zeros(width)
    column_of, row_of = np.full(height, _FREE), np.full(width, _FREE)
    distances, came_from = np.empty(width), np.full(width, _FREE)
    unseen, is_seen = np.empty(width, np.int64), np.empty(width, np.bool_)
    for start in range(dynamic(height)):
        for j in range(dynamic(width)):
            unseen[j], distances[j], is_seen[j] = width - 1 - j, math.inf, False
        row, reach, left, column = start, dynamic(0.0), dynamic(width), dynamic(0)
        while row != _FREE:
            nearest, least = dynamic(0), dynamic(math.inf)
            for place in range(left):
                j = int(unseen[place])
                distance = reach + costs[row, j] - row_duals[row] - column_duals[j]
                if distance < distances[j]:
                    distances[j], came_from[j] = distance, row
                if distances[j] < least or (distances[j] == least and row_of[j] == _FREE):
                    nearest, least = place, float(distances[j])
            if least == math.inf:
                raise ValueError("cost matrix is infeasible")
            column, reach, left = int(unseen[nearest]), least, left - 1
            is_seen[column], unseen[nearest] = True, unseen[left]
            row = int(row_of[column])
        row_duals[start] += reach
        for j in range(dynamic(width)):
            if is_seen[j]:
                column_duals[j] -= reach - distances[j]
                if row_of[j] != _FREE:
                    row_duals[row_of[j]] += reach - distances[j]
        while column != _FREE:
            row = int(came_from[column])
            row_of[column] = row
            column_of[row], column = column, int(column_of[row])
    return column_of
