"""What is known to be pure in SciPy and pandas. All that is not listed here is taken for impure."""

import functools
import inspect
from collections.abc import Iterable
from typing import Any


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


_OPERATORS = frozenset(
    f"__{side}{name}__"
    for name in words("add sub mul truediv floordiv mod pow matmul and or xor")
    for side in ("", "r")
) | words(
    "__eq__ __ne__ __lt__ __le__ __gt__ __ge__ __neg__ __abs__ __invert__ __getitem__ __len__ "
    "__contains__ __iter__ __bool__ __int__ __float__ __hash__ __str__ __repr__ __format__"
)
# Their functions and constructors compute from their arguments alone, unless they take a seed.
_PACKAGES = (
    *("scipy.special.", "scipy.linalg.", "scipy.spatial.", "scipy.ndimage.", "scipy.signal."),
    *("scipy.interpolate.", "scipy.constants.", "scipy.sparse.csgraph.", "scipy.fft._basic."),
    *("scipy.integrate._quadrature.", "scipy.integrate._quadpack_py."),
)
_SEEDS = words("rng seed random_state qrng")
_FUNCTIONS = {
    "scipy": words(
        "solve_ivp odeint minimize minimize_scalar least_squares curve_fit linprog milp nnls root "
        "root_scalar fsolve brentq brenth bisect newton linear_sum_assignment entropy zscore skew "
        "kurtosis rankdata percentileofscore gmean hmean sem iqr mode linregress pearsonr "
        "spearmanr wasserstein_distance csr_matrix csc_matrix csr_array csc_array issparse"
    ),
    "pandas": words(
        "isna isnull notna notnull concat to_numeric to_datetime to_timedelta unique "
        "DataFrame Series Index Timestamp Timedelta"
    ),
}
_METHODS = {
    "scipy.stats.": words(
        "__call__ pdf logpdf pmf logpmf cdf logcdf sf logsf ppf isf mean median var std moment "
        "stats entropy interval support freeze"
    ),
    "scipy.spatial.": words(
        "query query_ball_point query_pairs find_simplex apply inv magnitude as_quat as_matrix "
        "as_euler as_rotvec from_quat from_matrix from_euler from_rotvec identity"
    ),
    "scipy.interpolate.": words("__call__ ev derivative antiderivative integrate roots"),
    "scipy.integrate._ivp.common.": words("__call__"),
    "scipy.sparse.": words("dot sum mean transpose toarray todense"),
    "pandas.core.indexing.": words("__call__"),
    "pandas.": words(
        "get xs head tail take item items keys iterrows itertuples to_numpy to_list tolist to_dict "
        "to_frame copy astype get_loc searchsorted isin isna isnull notna notnull any all sum prod "
        "mean median std var min max argmin argmax idxmin idxmax count quantile cumsum cumprod "
        "cummax cummin abs round clip diff shift pct_change dot corr cov unique nunique rolling "
        "ewm value_counts sort_values sort_index reset_index drop dropna fillna squeeze transpose "
        "date time weekday isoweekday timestamp strftime isoformat total_seconds normalize"
    ),
}


def _package(module: Any) -> str:
    return str(module).partition(".")[0]


def covers(module: Any) -> bool:
    return _package(module) in _FUNCTIONS


def is_pure_method(module: str, name: str) -> bool:
    listed = (names for prefix, names in _METHODS.items() if f"{module}.".startswith(prefix))
    return any(name in names for names in (_OPERATORS, *listed))


def is_pure_function(function: Any) -> bool:
    """Of a function, a class, a method that is not bound, or an object that can be called."""
    module, name = function.__module__, getattr(function, "__qualname__", "")
    if not name or ("." in name and "<locals>" not in name):
        return is_pure_method(module, getattr(function, "__name__", "__call__"))
    if "<locals>" in name:
        return False
    if f"{module}.".startswith(_PACKAGES):
        return not _takes_a_seed(function)
    return name in _FUNCTIONS[_package(module)]


@functools.lru_cache(maxsize=1024)
def _takes_a_seed(function: Any) -> bool:
    try:
        return not _SEEDS.isdisjoint(inspect.signature(function).parameters)
    except (TypeError, ValueError):
        return False


def reads_the_clock(function: Any, args: Iterable[Any]) -> bool:
    """As `pd.Timestamp("now")` and `np.datetime64("today")` do."""
    makes_dates = getattr(function, "__name__", "") in ("Timestamp", "to_datetime", "datetime64")
    return makes_dates and any(type(arg) is str and arg in ("now", "today") for arg in args)
