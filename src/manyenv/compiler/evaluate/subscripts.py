"""Reading, setting and deleting items."""

import functools
import operator as op
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.analysis.values import UNSET, Choice, Opaque, Scalar, Union, WideInt, class_of
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate import numbers
from manyenv.compiler.evaluate.classes import (
    MISSING,
    call_method,
    class_attribute,
    python_class,
    type_name,
)
from manyenv.compiler.evaluate.containers import fixed_dict, fixed_items, make_list
from manyenv.compiler.evaluate.control import side_exit, split
from manyenv.compiler.evaluate.deferred import call_out
from manyenv.compiler.evaluate.faults import fail, fail_as, fail_if, unusable
from manyenv.compiler.evaluate.folding import NOT_FOLDED, as_python, fold, is_constant
from manyenv.compiler.evaluate.memory import load_field, load_item, store_item
from manyenv.compiler.evaluate.operators import as_int, is_key
from manyenv.compiler.evaluate.state import Evaluator
from manyenv.compiler.evaluate.tables import (
    fits_table,
    pick,
    precompute,
    sparse_table,
    table,
    tabulate,
)
from manyenv.compiler.ir.builder import word
from manyenv.compiler.library.objects import is_foreign
from manyenv.compiler.library.primitives import Vector

# Beyond this many items that need code of their own, memory is the better way to pick one.
_MOST_BRANCHES = 8


def get_item(ev: Evaluator, obj: Any, key: Any) -> Any:
    if type(obj) is Union:
        return split(ev, obj, lambda variant: get_item(ev, variant, key))
    if type(obj) is Opaque or type(key) is Opaque:
        raise unusable(obj if type(obj) is Opaque else key, "index")
    cls = python_class(obj)
    if cls is Vector:
        return split(ev, key, lambda index: load_item(ev, obj, numbers.cast(ev, index, int)))
    items = fixed_items(ev, obj)
    if items is not None and cls.__getitem__ not in (tuple.__getitem__, list.__getitem__):  # type: ignore[index]
        items = None
    mapping = fixed_dict(ev, obj) if items is None else None
    if items is not None or mapping is not None:
        if type(key) is Union:
            return split(ev, key, functools.partial(get_item, ev, obj))
        found = _of_dict(ev, mapping, key) if items is None else _of_sequence(ev, obj, items, key)
        if found is not MISSING:
            return found
    elif (known := precompute(ev, op.getitem, (obj, key), {}, modelled=True)) is not NOT_FOLDED:
        return known
    elif cls is np.ndarray and type(obj) is cls and _is_constant_view(ev, obj, key):
        return _of_objects(ev, obj, key)
    is_table = is_foreign(cls) and cls is not np.ndarray and not issubclass(cls, np.generic)
    if is_table and class_attribute(ev, cls, "__getitem__") is getattr(cls, "__getitem__", None):
        return call_out(ev, op.getitem, (obj, key), {})
    if (found := call_method(ev, obj, "__getitem__", key)) is MISSING:
        fail(ev, TypeError, f"'{type_name(obj)}' object is not subscriptable")
    return found


def _is_constant_view(ev: Evaluator, array: np.ndarray, key: Any) -> bool:
    """An array of objects that never changes gives its items, whatever becomes of them."""
    return array.dtype.hasobject and is_constant(ev, key) and ev.heap.is_unchanged(array)


def _of_objects(ev: Evaluator, array: np.ndarray, key: Any) -> Any:
    """An item is the object itself, which folding would take for a new one and copy."""
    try:
        is_item = np.ndim(np.broadcast_to(0, array.shape)[as_python(key)]) == 0
    except Exception as error:
        fail_as(ev, error)
    return array[as_python(key)] if is_item else fold(ev, op.getitem, (array, key), {}, False)


def _of_sequence(ev: Evaluator, obj: Any, items: Any, key: Any) -> Any:
    key, kind = as_int(ev, key), "tuple" if isinstance(obj, tuple) else "list"
    if type(key) is WideInt:
        key = numbers.cast(ev, key, int)
    if type(key) is Scalar and issubclass(key.cls, int | np.integer):
        index, size = numbers.cast(ev, key, int).operand, word(len(items))
        if numbers.may_pass_int(key.cls):
            text = f"cannot fit '{type_name(key)}' into an index-sized integer"
            fail_if(ev, ev.ir.compare("slt", index, word(0)), IndexError, text)
        wrapped = ev.ir.binary("add", index, size)
        index = ev.ir.select(ev.ir.compare("slt", index, word(0)), wrapped, index)
        inside = bool(items) and Scalar(bool, ev.ir.compare("ult", index, size))
        numbers.require(ev, inside, IndexError, f"{kind} index out of range")
        if type(obj) is list and (len(items) > _MOST_BRANCHES or fits_table(ev, tuple(items))):
            return load_item(ev, load_field(ev, obj, "_items_", hidden=True), Scalar(int, index))
        return pick(ev, Scalar(int, index), items)
    if class_of(key) is np.ndarray or not is_constant(ev, key):
        is_index = class_of(key) is not slice and hasattr(class_of(key), "__index__")
        return _of_sequence(ev, obj, items, ev.call(op.index, key)) if is_index else MISSING
    try:
        found = (tuple(items) if kind == "tuple" else list(items))[as_python(key)]
    except Exception as error:
        fail_as(ev, error)
    return make_list(ev, tuple(found)) if class_of(key) is slice and kind == "list" else found


def _of_dict(ev: Evaluator, mapping: Any, key: Any) -> Any:
    if is_key(ev, key):
        return mapping[key] if key in mapping else fail(ev, KeyError, key)
    many = len(mapping) > _MOST_BRANCHES and not fits_table(ev, tuple(mapping.values()))
    if type(key) is Choice:
        return tabulate(ev, key, mapping.__getitem__)
    if many or not has_dense_int_keys(mapping, key):
        return MISSING
    return by_int_key(ev, mapping, key, lambda: fail(ev, KeyError, key))


def has_dense_int_keys(mapping: Any, key: Any) -> bool:
    if type(key) is not Scalar or not issubclass(key.cls, int | np.integer) or not mapping:
        return False
    if not all(isinstance(other, int | np.integer) for other in mapping):
        return False
    is_dense = int(max(mapping)) - int(min(mapping)) < 4 * len(mapping) + 64
    return is_dense and not numbers.may_pass_int(key.cls)


def by_int_key(ev: Evaluator, mapping: Any, key: Scalar, missing: Callable[[], Any]) -> Any:
    values = {int(other): value for other, value in mapping.items()}
    index, low, high = numbers.cast(ev, key, int), min(values), max(values)
    place = numbers.unchecked(ev, op.sub, index, low)
    side_exit(ev, ev.ir.compare("ugt", place.operand, word(high - low)), missing)
    if len(values) <= high - low:
        present = table(ev, place, [other in values for other in range(low, high + 1)])
        side_exit(ev, present.operand, missing, when=False)
    return sparse_table(ev, index, values)


def set_item(ev: Evaluator, obj: Any, key: Any, value: Any) -> None:
    """With `UNSET`, delete it."""
    if type(obj) is Union:
        split(ev, obj, lambda variant: set_item(ev, variant, key, value))
        return
    if type(obj) is Opaque:
        raise unusable(obj, "change")
    cls = python_class(obj)
    if cls is Vector:
        split(ev, key, lambda index: store_item(ev, obj, numbers.cast(ev, index, int), value))
    elif is_foreign(cls) and cls is not np.ndarray and not cls.__module__.startswith("numpy"):
        raise Uncompilable(
            f"compiled code cannot change a {cls.__name__}",
            "keep what changes in arrays, lists or dicts",
        )
    elif value is UNSET:
        if call_method(ev, obj, "__delitem__", key) is MISSING:
            fail(ev, TypeError, f"'{type_name(obj)}' object doesn't support item deletion")
    elif call_method(ev, obj, "__setitem__", key, value) is MISSING:
        fail(ev, TypeError, f"'{type_name(obj)}' object does not support item assignment")
