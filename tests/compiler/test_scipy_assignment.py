import numpy as np
from scipy.optimize import linear_sum_assignment
from support.compiling import assert_same


def test_ties_of_every_shape_and_costs_that_are_not_finite():
    rng = np.random.default_rng(0)
    cases = [(np.zeros((0, 2)), False), (np.array([[np.nan, 1.0]]), False)]
    for _ in range(300):
        costs = rng.choice([0.0, 0.1, 0.2, 0.3, 1.0], rng.integers(1, 6, 2))
        if rng.random() < 0.2:
            costs[rng.random(costs.shape) < 0.5] = np.inf
        cases.append((costs, bool(rng.integers(2))))
    assert_same(lambda costs, maximize: linear_sum_assignment(costs, maximize=maximize), *cases)
