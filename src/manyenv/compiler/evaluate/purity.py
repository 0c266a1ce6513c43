"""Which functions depend only on their arguments, and change nothing.

Only these may run while compiling, or be called back on copies of their arguments.
"""

import builtins
import collections
import functools
import inspect
import types
from typing import Any

import numpy as np

from manyenv.compiler.evaluate import pure_libraries
from manyenv.compiler.evaluate.pure_libraries import words
from manyenv.compiler.evaluate.state import Args, Keywords

_BUILTINS = words(
    "abs all any ascii bin bool bytes chr complex dict divmod enumerate float format frozenset "
    "hash hex int list max min oct ord pow range repr reversed round slice sorted str sum tuple zip"
)
_MODULES = words(
    "math cmath _operator itertools _bisect statistics string textwrap colorsys fractions decimal "
    "_struct binascii zlib re numpy"
)
_FUNCTIONS = words(
    "json.dumps json.loads cv2.resize cv2.cvtColor functools.singledispatch.<locals>.dispatch "
    "posixpath.join ntpath.join dataclasses.fields dataclasses.is_dataclass"
)
_IMPURE_MODULES = ("numpy.random", "numpy.testing")
_IMPURE_NAMES = words(
    # These write to an argument.
    "put put_along_axis putmask place copyto fill_diagonal at fill sort partition resize itemset "
    "setfield setflags byteswap setitem delitem insort insort_left insort_right pop update insert "
    "iadd iand iconcat ifloordiv ilshift imatmul imod imul ior ipow irshift isub itruediv ixor "
    "call pack_into nditer __setitem__ __delitem__ __setattr__ __delattr__ __init__ __next__ "
    "__setstate__ __enter__ __exit__ "
    # These would tell copies apart.
    "is_ is_not "
    # These read or write something else.
    "load loadtxt genfromtxt fromfile fromregex memmap save savez savez_compressed savetxt tofile "
    "dump seterr seterrcall set_printoptions setbufsize rand randn samples errstate printoptions "
    "info setcontext getcontext empty empty_like ndarray"
)
# Of these names, NumPy's functions return a new array. Only the methods work in place.
_PURE_AS_FUNCTIONS = words("sort partition resize insert")
_IMPURE_KEYWORDS = ("out", "output", "inplace", "overwrite", "random_state", "rng", "seed", "dst")
_READING = words(
    "index count copy get union intersection difference symmetric_difference issubset issuperset "
    "isdisjoint __getitem__ __contains__ __len__ __add__ __mul__ __rmul__ __sub__ __and__ __or__ "
    "__xor__ __eq__ __ne__ __lt__ __le__ __gt__ __ge__"
)
_IMMUTABLE = (str, bytes, int, float, complex, tuple, frozenset, range, slice, np.generic, np.dtype)
_CONTAINERS = (list, dict, set, collections.deque, collections.OrderedDict)
_IN_PLACE = words(" ".join(f"__{name}__" for name in _IMPURE_NAMES if name.startswith("i")))


def is_pure(function: Any, args: Args = (), keywords: Keywords | None = None) -> bool:
    if not _is_pure_function(function):
        return False
    given = [name for name, value in (keywords or {}).items() if value is not None]
    if any(name.startswith(_IMPURE_KEYWORDS) and name != "outer" for name in given):
        return False
    if pure_libraries.reads_the_clock(function, (*args, *(keywords or {}).values())):
        return False
    if getattr(function, "__name__", "") == "nan_to_num":
        return len(args) == 1 and "copy" not in given
    return all(arg is None for arg in args[_place_of_out(function) :])


def is_pure_method(cls: type, name: str) -> bool:
    if cls in _CONTAINERS:
        return name in _READING
    if issubclass(cls, _IMMUTABLE):
        # A record of a structured array is a view of it.
        return name not in ("__init__", "__setattr__", "__setitem__", "setfield", "tofile", "dump")
    if pure_libraries.covers(cls.__module__):
        return pure_libraries.is_pure_method(cls.__module__, name)
    plain = cls is np.ndarray or cls is np.ufunc or _is_pure_module(cls.__module__)
    return plain and name not in _IMPURE_NAMES and name not in _IN_PLACE


def _is_pure_module(name: Any) -> bool:
    name = str(name)
    return name.partition(".")[0] in _MODULES and not name.startswith(_IMPURE_MODULES)


def _is_pure_function(function: Any) -> bool:
    if isinstance(function, np.ufunc):
        # One from `frompyfunc` runs the program's own code.
        return not function.__name__.endswith("(vectorized)")
    if isinstance(function, types.MethodDescriptorType | types.WrapperDescriptorType):
        return is_pure_method(function.__objclass__, function.__name__)
    name, module = getattr(function, "__name__", ""), getattr(function, "__module__", None)
    owner = getattr(function, "__self__", None)
    if owner is not None and not isinstance(owner, types.ModuleType):
        return is_pure_method(owner if isinstance(owner, type) else type(owner), name)
    if name in _BUILTINS and getattr(builtins, name) is function:
        return True
    if f"{module or 'cv2'}.{getattr(function, '__qualname__', '')}" in _FUNCTIONS:
        return True
    if isinstance(function, np.vectorize):
        return False
    if pure_libraries.covers(module):
        return pure_libraries.is_pure_function(function)
    is_function = name in _PURE_AS_FUNCTIONS and "." not in function.__qualname__
    return _is_pure_module(module) and (is_function or name not in _IMPURE_NAMES | _IN_PLACE)


def _place_of_out(function: Any) -> int:
    """How many arguments can be given by position before the one that would be written to."""
    if isinstance(function, np.ufunc):
        return function.nin
    return _out_by_signature(function) if isinstance(function, collections.abc.Hashable) else 2**31


@functools.lru_cache(maxsize=1024)
def _out_by_signature(function: Any) -> int:
    if not str(getattr(function, "__module__", "numpy")).startswith(("numpy", "scipy")):
        return 2**31
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return 2**31
    positional = [p.name for p in parameters if p.kind < p.VAR_POSITIONAL]
    return next((i for i, name in enumerate(positional) if name in ("out", "output")), 2**31)
