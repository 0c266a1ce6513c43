"""Decides what a call is: evaluated by us, run now, modelled, inlined, called back or refused."""

import functools
import types
import typing
from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.compiler.analysis.types import ArrayType
from manyenv.compiler.analysis.values import (
    Array,
    Choice,
    Opaque,
    Record,
    Ref,
    Scalar,
    Union,
    Value,
    is_characters,
    is_objects,
)
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate import complex_calls
from manyenv.compiler.evaluate.call_outs import name_of
from manyenv.compiler.evaluate.classes import (
    MISSING,
    NATIVE_METHODS,
    ModelledMethod,
    class_attribute,
    is_readable,
    python_class,
    type_name,
)
from manyenv.compiler.evaluate.construction import (
    call_generated,
    can_construct,
    construct,
    is_generated,
)
from manyenv.compiler.evaluate.control import (
    checkpoint,
    join_at,
    roll_back,
    run_path,
    split,
    split_all,
    split_options,
)
from manyenv.compiler.evaluate.deferred import call_out
from manyenv.compiler.evaluate.faults import fail, fail_as, unusable
from manyenv.compiler.evaluate.folding import NOT_FOLDED, is_constant
from manyenv.compiler.evaluate.functions import (
    Closure,
    InlineGenerator,
    bind,
    call_generator,
    closure_of,
    inline,
    is_library,
)
from manyenv.compiler.evaluate.numba_calls import extras
from manyenv.compiler.evaluate.numba_calls.call import call_numba
from manyenv.compiler.evaluate.numba_calls.dispatchers import is_from_numba
from manyenv.compiler.evaluate.numbers import may_pass_int
from manyenv.compiler.evaluate.outlining import (
    call_outlined,
    call_recursive,
    inline_unless_large,
    inline_unless_repeated,
    recursion_root,
)
from manyenv.compiler.evaluate.purity import is_pure
from manyenv.compiler.evaluate.state import Args, Dead, Evaluator, Keywords
from manyenv.compiler.evaluate.tables import precompute
from manyenv.compiler.evaluate.words import as_wide
from manyenv.compiler.library.numpy import characters, object_arrays, record_arrays
from manyenv.compiler.library.objects import GLOBAL_GENERATORS, has_fields, is_foreign
from manyenv.compiler.library.registry import OUTLINED, RESUMABLE, SPECIALIZED, STATIC, model_of
from manyenv.compiler.library.standard.functools import CACHED

# The functions that the evaluator carries out itself, by id.
INTRINSICS: dict[int, Callable[..., Any]] = {id(extras.call_method): extras.call_method}
_BOUND = (types.MethodType, types.BuiltinMethodType, types.MethodWrapperType)


def intrinsic(*functions: Any) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    def register(handler: Callable[..., Any]) -> Callable[..., Any]:
        INTRINSICS.update((id(function), handler) for function in functions)
        return handler

    return register


def apply(ev: Evaluator, function: Any, args: Args, keywords: Keywords) -> Any:
    if function is isinstance and ev.facts.numba_extras:
        function, args = extras.with_classes(args)
    function = ev.facts.models.get(id(function), function)
    if extras.is_overloaded(ev, function):
        in_python = functools.partial(_apply, ev, function, args, keywords)
        return extras.call_overloaded(ev, in_python, function, args, keywords)
    return _apply(ev, function, args, keywords)


def _apply(ev: Evaluator, function: Any, args: Args, keywords: Keywords) -> Any:
    kind = type(function)
    if kind is Record and function.cls is types.MethodType:
        return apply(ev, function.items[0], (function.items[1], *args), keywords)
    if (handler := INTRINSICS.get(id(function))) is not None:
        return handler(ev, *args, **keywords)
    if (kind is types.FunctionType and is_library(function)) or (
        kind is CACHED and function in STATIC
    ):
        return _call_library(ev, function, args, keywords)
    if kind is Closure:
        return _call_closure(ev, function, args, keywords)
    if kind is ModelledMethod:
        return _call_known(ev, function.real, function.model, args, keywords)
    if kind is Union or kind is Choice:
        return split_options(ev, function, lambda option: apply(ev, option, args, keywords))
    if kind is Opaque:
        raise unusable(function, "call")
    if isinstance(function, Value):
        return _call_object(ev, function, args, keywords)
    if function is int and len(args) == 1 and not keywords and _is_word_of_program(ev, args[0]):
        return as_wide(ev, args[0])
    if (model := model_of(function)) is not None:
        return _call_known(ev, function, model, args, keywords)
    if kind in _BOUND and (unbound := _unbind(ev, function)) is not None:
        return apply(ev, unbound[0], (unbound[1], *args), keywords)
    if kind is types.FunctionType and not (is_foreign(function) or _runs_in_python(function)):
        return _call_python(ev, function, args, keywords)
    if typing.is_typeddict(function):
        return apply(ev, dict, args, keywords)
    if isinstance(function, type) and can_construct(ev, function):
        return construct(ev, function, args, keywords)
    if kind is types.FunctionType or kind in _BOUND + NATIVE_METHODS or isinstance(function, type):
        return _call_known(ev, function, None, args, keywords)
    return _call_object(ev, function, args, keywords)


def _is_word_of_program(ev: Evaluator, value: Any) -> bool:
    """An `np.uint64` whose int needs all its bits. The models' own are sizes and counts."""
    return type(value) is Scalar and may_pass_int(value.cls) and not ev.frame.is_library


def _runs_in_python(function: types.FunctionType) -> bool:
    return function.__module__ in ("functools", "statistics", "posixpath") and is_pure(function)


def _unbind(ev: Evaluator, method: Any) -> tuple[Any, Any] | None:
    """A bound method that is a constant, as a function and its first argument."""
    receiver = method.__self__
    if receiver is None or isinstance(receiver, types.ModuleType):
        return None
    if id(receiver) in GLOBAL_GENERATORS:
        receiver = ev.facts.generators[id(receiver)]
    found = class_attribute(ev, type(receiver), method.__name__)
    if type(method) is types.MethodType:
        modelled = type(found) is ModelledMethod and found.real is method.__func__
        return found if modelled else method.__func__, receiver
    return None if found is MISSING or isinstance(receiver, type) else (found, receiver)


def _call_object(ev: Evaluator, obj: Any, args: Args, keywords: Keywords) -> Any:
    cls = python_class(obj)
    if is_from_numba(obj) and callable(obj) and not has_fields(cls):
        return call_numba(ev, obj, args, keywords)
    method = class_attribute(ev, cls, "__call__")
    if method is MISSING:
        fail(ev, TypeError, f"'{type_name(obj)}' object is not callable")
    if isinstance(obj, Value) or has_fields(cls):
        return apply(ev, method, (obj, *args), keywords)
    if type(method) is ModelledMethod:
        return _call_known(ev, obj, method.model, args, keywords, receiver=(obj,))
    if isinstance(obj, types.GenericAlias) or cls.__module__ == "typing":
        return apply(ev, obj.__origin__, args, keywords)
    return _call_known(ev, obj, None, args, keywords)


def _call_python(ev: Evaluator, function: Any, args: Args, keywords: Keywords) -> Any:
    if is_generated(function):
        result = call_generated(ev, function, args, keywords)
        if result is not NOT_FOLDED:
            return result
    return _call_closure(ev, closure_of(ev, function), args, keywords)


def _call_closure(ev: Evaluator, closure: Closure, args: Args, keywords: Keywords) -> Any:
    values = bind(ev, closure, args, keywords)
    if closure.syntax.is_generator:
        return call_generator(ev, closure, values)
    if (root := recursion_root(ev, closure, values)) is not None:
        return call_recursive(ev, closure, values, root)
    if closure.parent is None and closure.function in OUTLINED:
        return call_outlined(ev, closure, values)
    if ev.facts.is_compact and closure.parent is None and not closure.is_library:
        return inline_unless_repeated(ev, closure, values)
    if ev.facts.room > 1 and closure.parent is None and not closure.is_library:
        return inline_unless_large(ev, closure, values)
    return inline(ev, closure, values)


def _call_library(ev: Evaluator, function: Any, args: Args, keywords: Keywords) -> Any:
    given = (*args, *keywords.values())
    # A static function sees no union or choice, so that it can answer for each alike.
    if function in STATIC:
        if Union in map(type, args):
            return split_all(ev, args, lambda variants: apply(ev, function, variants, keywords))
        for i, arg in enumerate(args):
            if type(arg) is Choice and issubclass(arg.cls, type):
                return split_options(
                    ev,
                    arg,
                    lambda x: apply(ev, function, (*args[:i], x, *args[i + 1 :]), keywords),  # noqa: B023
                )
        try:
            return function(*args, **keywords)
        except NotImplementedError as error:
            raise Uncompilable(str(error)) from None
        except Exception as error:
            fail_as(ev, error)
    closure = closure_of(ev, function)
    if function not in SPECIALIZED or Union not in map(type, given):
        return _call_closure(ev, closure, args, keywords)

    def call(variants: Args) -> Any:
        named = dict(zip(keywords, variants[len(args) :], strict=True))
        return _call_closure(ev, closure, variants[: len(args)], named)

    if closure.syntax.is_generator:
        # Generators cannot be joined, so the split waits until this one is consumed.
        return _call_closure(ev, closure, args, keywords)
    return split_all(ev, given, call)


def _call_known(
    ev: Evaluator, real: Any, model: Any, args: Args, keywords: Keywords, receiver: Args = ()
) -> Any:
    """A function that the evaluator does not read."""
    if args and type(args[0]) is Union and _needs_split(real, args[0]):
        return split(ev, args[0], lambda x: _call_known(ev, real, model, (x, *args[1:]), keywords))
    if (for_objects := _model_for_objects(ev, real, args, keywords)) is not None:
        return _call_library(ev, for_objects, args, keywords)
    args, keywords = extras.with_dtypes(ev, real, args, keywords)
    if id(real) in record_arrays.MODELS and _has_records((*args, *keywords.values())):
        return _call_library(ev, record_arrays.MODELS[id(real)], args, keywords)
    varies = any(type(arg) in (Scalar, Array, Ref, Union) for arg in args)
    pure = functools.partial(_is_pure_call, ev, real, args, keywords)
    args = complex_calls.as_stored(ev, real, args)
    if model is not None and complex_calls.is_complex_call(real, (*args, *keywords.values())):
        if not keywords and complex_calls.gives_its_argument(real, args):
            return args[0]
        function = np.zeros if real is np.empty else real
        if _is_pure_call(ev, function, args, keywords):
            return call_out(ev, function, args, keywords)
    if not varies and pure():
        known = precompute(ev, real, args, keywords, modelled=model is not None)
        if known is not NOT_FOLDED:
            return known
    if args and id(real) in characters.MODELS and is_characters(args[0]):
        model = characters.MODELS[id(real)]
    if model is None:
        if pure():
            return call_out(ev, real, args, keywords)
        raise Uncompilable(
            f"manyenv cannot compile {name_of(real)}: it does not know this function, and cannot "
            "leave it to Python as it may have side effects",
            "call it in `__init__` or `render`, or do without it while the env steps",
        )
    site = ev.child("iterator") if model in RESUMABLE else None
    model = RESUMABLE[model] if site in ev.facts.resumable else model
    start, done = checkpoint(ev), ev.label()
    run_path(ev, lambda: _call_library(ev, model, (*receiver, *args), keywords), done)
    if len(ev.obstacles) > start.obstacles and pure():
        obstacles = ev.obstacles[start.obstacles :]
        roll_back(ev, start)
        run_path(ev, lambda: call_out(ev, real, args, keywords), done)
        if len(ev.obstacles) > start.obstacles:
            ev.obstacles[start.obstacles :] = obstacles
            raise Dead
    result = join_at(ev, done)
    if site is not None and type(result) is InlineGenerator:
        result.site = site
    return result


def _needs_split(function: Any, first: Union) -> bool:
    """Whether a function has another model for some of the arrays that it may be given."""
    if id(function) not in characters.MODELS and id(function) not in object_arrays.MODELS:
        return False
    arrays = (getattr(variant, "value", variant) for variant in first.type.variants.values())
    return any(isinstance(a, np.ndarray | ArrayType) and a.dtype.kind in "OSU" for a in arrays)


def _has_records(value: Any) -> bool:
    if type(value) is Record:
        is_list = value.cls is list
        return _has_records(value.items) if is_list else value.cls is record_arrays.RecordArray
    if type(value) is tuple:
        return any(map(_has_records, value))
    return isinstance(value, np.dtype) and value.names is not None


def _model_for_objects(ev: Evaluator, function: Any, args: Args, keywords: Keywords) -> Any:
    if not (args and is_objects(args[0])):
        return object_arrays.maker_for(function, args, keywords)
    model = object_arrays.MODELS.get(id(function))
    may_fold = model not in (object_arrays.set_item, object_arrays.fill, object_arrays.copy)
    return None if may_fold and is_constant(ev, args[0]) else model


def _is_pure_call(ev: Evaluator, function: Any, args: Args, keywords: Keywords) -> bool:
    if function is None or not is_pure(function, args, keywords):
        return False
    return not is_readable(function) or not has_fields(type(function)) or is_constant(ev, function)
