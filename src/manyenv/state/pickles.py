"""Pickling that brings back the very state that was there, or fails.

Ordinary pickling does not: an object's own hooks may drop state or build it afresh (Gymnasium's
`EzPickle`), views of one array come apart, and a script's classes come back as lookalikes.
"""

import contextlib
import functools
import io
import operator
import pickle
import sys
import types
from collections.abc import Sequence
from typing import Any

import numpy as np

from manyenv.core.code_pickler import CodePickler, dumps_with_code
from manyenv.core.numpy_versions import reduce_generator
from manyenv.state import code, mujoco_views, overlaps
from manyenv.state.generators import is_global
from manyenv.state.moved import current_name
from manyenv.state.natives import reduce_native
from manyenv.state.objects import (
    attributes_of,
    blank,
    is_a,
    native_base,
    package_of,
    replace_attributes,
)

# Packages whose pickling hooks keep the whole state.
_FAITHFUL = (sys.stdlib_module_names - {"__main__"}) | {"jax", "numpy", "pandas", "scipy", "torch"}
_HOOKS = ("__reduce_ex__", "__reduce__", "__getstate__", "__setstate__")
_TRIAL_OBJECTS = 50_000


class Unsavable(Exception):
    """The message says what stands in the way."""


class SharedGenerator(Unsavable):
    """The env draws from a generator that is not its own."""


class _Enough(BaseException):
    """Ends `try_out` once it has looked at enough objects."""


def dumps(
    value: Any, anchors: Sequence[Any] = (), with_mujoco_views: bool = False
) -> tuple[bytes, set[type]]:
    """Also returns the classes met. `anchors` are not saved: the reader supplies its own.

    Views of a MuJoCo simulation are saved only `with_mujoco_views`.
    """
    file = io.BytesIO()
    pickler = _StatePickler(file, anchors, with_mujoco_views)
    if views := pickler.run(value):
        file = io.BytesIO()
        again = _StatePickler(file, anchors, with_mujoco_views, views)
        again.records = pickler.records
        again.run(value)
    return file.getvalue(), pickler.classes


def try_out(value: Any, anchors: Sequence[Any], with_mujoco_views: bool = False) -> set[type]:
    """Raises what `dumps` would, as far as a quick look can tell, and takes no memory."""
    pickler = _TrialPickler(
        types.SimpleNamespace(write=lambda data: None), anchors, with_mujoco_views
    )
    with contextlib.suppress(_Enough):
        pickler.run(value)
    return pickler.classes


def loads(data: memoryview, anchors: Sequence[Any] = ()) -> Any:
    try:
        return _StateUnpickler(io.BytesIO(data), anchors).load()
    except Exception as error:
        raise ValueError(
            f"the snapshot cannot be unpickled here ({type(error).__name__}: {error})"
        ) from error


class _StatePickler(CodePickler):
    def __init__(
        self,
        file: Any,
        anchors: Sequence[Any],
        with_mujoco_views: bool,
        views: dict[int, Any] | None = None,
    ) -> None:
        super().__init__(file, 5)
        self.classes: set[type] = set()
        # By the id of an element of a structured array, it and an array over its memory.
        self.records: dict[int, tuple[np.void, np.ndarray]] = {}
        self._anchors = {id(anchor): i for i, anchor in enumerate(anchors)}
        self._views = views or {}
        self._with_mujoco_views = with_mujoco_views
        self._owners: list[Any] = []
        self._parts: list[Any] = []
        self._arrays: list[Any] = []
        self._bytearrays: set[int] = set()
        self._functions: list[types.FunctionType] = []

    def run(self, value: Any) -> dict[int, Any]:
        """Pickle `value`, and return how to save what in it must be saved as a view, by id."""
        try:
            self.dump(value)
        except Unsavable:
            raise
        except Exception as error:
            raise Unsavable(f"it cannot be pickled ({error})") from None
        if self._functions:
            reached = code.functions_behind((), self._functions)
            if draw := code.first_outside_draw(reached):
                raise SharedGenerator(draw)
        found = self._find_mujoco_views()
        self._arrays = [array for array in self._arrays if id(array) not in found]
        arrays = [array for array in self._arrays if isinstance(array, np.ndarray)]
        owners = [c for c in self.classes if native_base(c) and package_of(c) not in _FAITHFUL]
        if owners and any(map(overlaps.is_borrowed, arrays)):
            raise Unsavable("an array is a view of a native object's memory. Keep a copy instead")
        if self._bytearrays and any(id(overlaps.owner_of(a)) in self._bytearrays for a in arrays):
            raise Unsavable("an array and a bytearray share memory, and would come back apart")
        groups = overlaps.overlapping(self._arrays)
        return found | {id(a): overlaps.as_view(a) for group in groups for a in _views_in(group)}

    def _find_mujoco_views(self) -> dict[int, Any]:
        arrays = (a for a in self._arrays if type(a) is np.ndarray and overlaps.is_borrowed(a))
        values = (*arrays, *self._parts) if self._owners else ()
        found = {id(x): how for x in values if (how := mujoco_views.reduce_view(x, self._owners))}
        for part in self._parts:
            if id(part) not in found:
                raise Unsavable(f"it holds a {type(part).__name__} without its model or data")
        return found

    def persistent_id(self, value: Any) -> Any:
        if id(value) in self._anchors:
            return self._anchors[id(value)]
        kind = type(value)
        if kind is bytearray:
            self._bytearrays.add(id(value))
        named = issubclass(kind, type) or (
            kind is types.FunctionType and "<" not in value.__qualname__
        )
        if named and package_of(value) not in _FAITHFUL and not _is_importable(value):
            if kind is types.FunctionType:
                self._functions.append(value)
                if "." in value.__qualname__:
                    return None
            return value.__module__, value.__name__, _by_value(value)
        return None

    def reducer_override(self, value: Any) -> Any:
        kind: Any = type(value)
        if issubclass(kind, type | types.FunctionType | types.CodeType):
            if kind is types.FunctionType:
                self._functions.append(value)
            return super().reducer_override(value)
        if issubclass(kind, np.ndarray) or is_a(value, "torch.Tensor"):
            # A parameter is pickled as a tensor, which comes by here too.
            if not is_a(value, "torch.nn.Parameter"):
                self._arrays.append(value)
            return self._views.get(id(value), NotImplemented)
        if kind is np.void and isinstance(value.base, np.ndarray):
            _, array = self.records.setdefault(id(value), (value, np.asarray(value)))
            return operator.getitem, (array, ())
        if self._with_mujoco_views and mujoco_views.is_owner(value):
            self._owners.append(value)
        if self._with_mujoco_views and mujoco_views.is_part(value):
            self._parts.append(value)
            # Until its owner is known, anything will do.
            return self._views.get(id(value), (tuple, ()))
        if is_global(value):
            raise SharedGenerator(
                "it holds the global generator, which all envs of a process share"
            )
        if reduced := reduce_generator(value):
            return reduced
        if kind is object:
            raise Unsavable("it holds a bare object(), which would come back as another one")
        # Cloudpickle would bring a text file back as a string buffer.
        if kind is io.TextIOWrapper and value not in (sys.stdout, sys.stderr):
            raise Unsavable("it holds an open file")
        self.classes.add(kind)
        if reduced := reduce_native(value):
            return reduced
        return _as_it_is(value) if _has_own_hooks(kind) else NotImplemented


class _TrialPickler(_StatePickler):
    _count = 0

    def persistent_id(self, value: Any) -> Any:
        self._count += 1
        if self._count > _TRIAL_OBJECTS:
            raise _Enough
        return super().persistent_id(value)


class _StateUnpickler(pickle.Unpickler):
    """Prefers the classes that the env's own code uses, so that `isinstance` and `is` hold."""

    def __init__(self, file: io.BytesIO, anchors: Sequence[Any]) -> None:
        super().__init__(file)
        self._anchors = anchors
        self._found: dict[tuple[str, str], Any] = {}

    def persistent_load(self, key: Any) -> Any:
        if isinstance(key, int):
            return self._anchors[key]
        module, name, by_value = key
        if (module, name) not in self._found:
            found = self._near(module, name) or getattr(sys.modules.get(module), name, None)
            if found is None and by_value is None:
                raise LookupError(f"{module}.{name} is not defined")
            self._found[module, name] = found or _StateUnpickler(io.BytesIO(by_value), ()).load()
        return self._found[module, name]

    def find_class(self, module: str, name: str) -> Any:
        module, name = current_name(module, name)
        if module not in sys.modules and (found := self._near(module, name.rpartition(".")[2])):
            return found
        return super().find_class(module, name)

    def _near(self, module: str, name: str) -> Any:
        return code.find_definition(module, name, self._anchors)


def _views_in(group: list[Any]) -> list[np.ndarray]:
    if all(type(array) is np.ndarray and not array.dtype.hasobject for array in group):
        root = overlaps.root_of(group[0])
        if root.flags.forc and all(overlaps.root_of(array) is root for array in group):
            return [array for array in group if array is not root]
    kinds = " and ".join(sorted({type(array).__name__ for array in group}))
    raise Unsavable(f"it holds objects ({kinds}) that share memory, and would come back apart")


def _is_importable(value: Any) -> bool:
    found: Any = sys.modules.get(value.__module__)
    for name in value.__qualname__.split("."):
        found = getattr(found, name, None)
    return found is value and value.__module__ != "__main__"


@functools.lru_cache(256)
def _by_value(definition: Any) -> bytes | None:
    """A class or function pickled by value, for a reading process that does not define it."""
    try:
        return dumps_with_code(definition)
    except Exception:
        return None


@functools.lru_cache(1024)
def _has_own_hooks(kind: type) -> bool:
    if kind.__module__.startswith("numpy.polynomial."):
        return True  # They save copies of their arrays, which others may refer to.
    hooks = [getattr(kind, name, None) for name in _HOOKS]
    return any(type(h) is types.FunctionType and package_of(h) not in _FAITHFUL for h in hooks)


def _as_it_is(value: Any) -> Any:
    """Reduce an object to its attributes, bypassing its hooks. Its class must be all Python."""
    kind = type(value)
    base: Any = native_base(kind)
    if base not in (None, dict, list):
        raise Unsavable(
            f"{kind.__name__} has pickling hooks of its own over the native {base.__name__}, so "
            "it may come back freshly built"
        )
    items = iter(value) if base is list else None
    pairs = iter(dict.items(value)) if base is dict else None
    return blank, (base or object, kind), attributes_of(value), items, pairs, replace_attributes
