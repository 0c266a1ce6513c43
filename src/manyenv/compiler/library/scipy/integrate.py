"""`solve_ivp` with an explicit Runge-Kutta pair, which rounds and picks its steps as SciPy does."""

import importlib
from typing import Any

import numpy as np

from manyenv.compiler.library.primitives import dynamic, is_constant, record
from manyenv.compiler.library.registry import models, static

_SAFETY, _LEAST_FACTOR, _GREATEST_FACTOR = 0.9, 0.2, 10
_LEAST_RTOL = 100 * np.finfo(float).eps
_FINISHED = "The solver successfully reached the end of the integration interval."
_STALLED = "Required step size is less than spacing between numbers."


class OdeResult:
    """SciPy's is also a dict. This one has only its fields."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        raise NotImplementedError(f"`{name}` of the result of `solve_ivp`")

    def __getitem__(self, name: str) -> Any:
        return getattr(self, name)


@static
def _tableau(method: Any) -> Any:
    version = importlib.import_module("scipy").__version__
    if tuple(map(int, version.split(".")[:2])) < (1, 15):
        raise NotImplementedError("`solve_ivp` before SciPy 1.15")
    if type(method) is not str or method not in ("RK23", "RK45"):
        raise NotImplementedError("`solve_ivp` with a method other than RK45 or RK23")
    pair = getattr(importlib.import_module("scipy.integrate"), method)
    return pair.A, pair.B, pair.C, pair.E, pair.error_estimator_order + 1


def _rms(x: Any) -> Any:
    return np.linalg.norm(x) / x.size**0.5


def _first_step(
    slope_at: Any, t: Any, y: Any, slope: Any, span: Any, scale: Any, order: int
) -> Any:
    """The estimate of Hairer, Norsett and Wanner, from one Euler step."""
    size, speed = _rms(y / scale), _rms(slope / scale)
    trial = min(1e-6 if size < 1e-5 or speed < 1e-5 else 0.01 * size / speed, abs(span))
    h = trial * np.sign(span)
    bend = _rms((slope_at(t + h, y + h * slope) - slope) / scale) / trial
    if speed <= 1e-15 and bend <= 1e-15:
        return min(100 * trial, max(1e-6, trial * 1e-3), abs(span))
    return min(100 * trial, (0.01 / max(speed, bend)) ** (1 / order), abs(span))


def _check(y: Any, max_step: Any, rtol: Any, atol: Any) -> None:
    if not is_constant(rtol) or np.any(rtol < _LEAST_RTOL):
        raise NotImplementedError("an `rtol` that changes or is too small")
    if y.ndim != 1:
        raise ValueError("`y0` must be 1-dimensional.")
    if not np.isfinite(y).all():
        raise ValueError("All components of the initial state `y0` must be finite.")
    if max_step <= 0:
        raise ValueError("`max_step` must be positive.")
    if atol.ndim > 0 and atol.shape != y.shape:
        raise ValueError("`atol` has wrong shape.")
    if np.any(atol < 0):
        raise ValueError("`atol` must be positive.")


@models("scipy.integrate._ivp.ivp:solve_ivp")
def solve_ivp(
    fun: Any,
    t_span: Any,
    y0: Any,
    method: Any = "RK45",
    *,
    args: Any = None,
    max_step: Any = np.inf,
    rtol: Any = 1e-3,
    atol: Any = 1e-6,
) -> Any:
    weights, final_weights, nodes, error_weights, order = _tableau(method)

    def slope_at(t: Any, y: Any) -> Any:
        return np.asarray(fun(t, y) if args is None else fun(t, y, *args), dtype=float)

    start, stop = t_span
    t: Any = float(start)
    end, y, atol = float(stop), np.asarray(y0, dtype=float), np.asarray(atol)
    _check(y, max_step, rtol, atol)
    slope, direction = slope_at(t, y), np.sign(end - t)
    slopes = np.zeros((len(nodes) + 1, len(y)))
    times, states, calls, length = [t], [y], 1, np.float64(0)
    if t == end or len(y) == 0:
        t = end
        times.append(t)
        states.append(y)
    else:
        first = _first_step(slope_at, t, y, slope, end - t, atol + np.abs(y) * rtol, order)
        length, calls = np.float64(min(first, max_step)), 2
    is_retry, least = False, np.float64(0)
    while t != end:
        if not is_retry:
            least = 10 * np.abs(np.nextafter(t, direction * np.inf) - t)
            length = np.float64(max_step) if length > max_step else max(length, least)
        if length < least:
            break
        reached = t + length * direction
        if direction * (reached - end) > 0:
            reached = end
        h = reached - t
        slopes[0] = slope
        for i in range(1, dynamic(len(nodes))):
            slopes[i] = slope_at(t + nodes[i] * h, y + np.dot(slopes[:i].T, weights[i, :i]) * h)
        following = y + h * np.dot(slopes[:-1].T, final_weights)
        slopes[-1] = last_slope = slope_at(t + h, following)
        calls += len(nodes)
        scale = atol + np.maximum(np.abs(y), np.abs(following)) * rtol
        error = _rms(np.dot(slopes.T, error_weights) * h / scale)
        factor = _SAFETY * error ** (-1 / order)
        if error < 1:
            length = np.abs(h) * min(1 if is_retry else _GREATEST_FACTOR, factor)
            t, y, slope, is_retry = reached, following, last_slope, False
            times.append(t)
            states.append(y)
        else:
            length, is_retry = np.abs(h) * max(_LEAST_FACTOR, factor), True
    path = np.zeros((len(states), len(y)))
    for i in range(len(states)):
        path[i] = states[i]
    success = bool(t == end)
    return record(
        OdeResult,
        t=np.array([float(time) for time in times]),
        y=path.T,
        sol=None,
        t_events=None,
        y_events=None,
        nfev=calls,
        njev=0,
        nlu=0,
        status=0 if success else -1,
        message=_FINISHED if success else _STALLED,
        success=success,
    )
