import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support.compiling import assert_refused, assert_same


def slope(t, y, damping):
    return [y[1], -np.sin(y[0]) - damping * y[1] + 0.1 * t, y[2] * y[2]]


@pytest.mark.parametrize("method", ["RK45", "RK23"])
def test_solve_ivp_takes_the_same_steps(method):
    def solve(y, end, damping):
        found = solve_ivp(slope, [0, end], y, method, args=(damping,), max_step=0.7, rtol=1e-5)
        return found.t, found.y, found["nfev"], found.status, found.message, found.success

    assert_same(
        solve,
        (np.array([1.0, 0.0, -1.0]), 3.0, 0.1),
        (np.array([0.5, 2.0, 0.0]), 4.0, 40.0),  # Stiff, so steps are rejected.
        (np.array([2.0, 1.0, 0.1]), -2.0, 0.3),
        (np.array([0.0, 0.0, 0.0]), 1e-7, 0.0),
        (np.array([1.0, 1.0, 1.0]), 0.0, 0.2),
        (np.array([1.0, 1.0, 1.0]), 2.0, 0.2),  # It diverges at 1, where the solver gives up.
        (np.array([1.0, np.nan, 1.0]), 1.0, 0.2),
    )


def test_an_implicit_method_is_refused():
    def solve(y):
        return solve_ivp(slope, (0, 1), y, "BDF", args=(0.1,)).y

    assert_refused(solve, (np.zeros(3),), (-np.ones(3),), match="RK45 or RK23")
