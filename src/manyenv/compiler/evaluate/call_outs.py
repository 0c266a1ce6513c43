"""Calls back into Python, for pure functions that have no model.

The function runs on several sample arguments while compiling, to find the type of its result.
The type is checked again at every call.
"""

import enum
import pickle
import warnings
from typing import Any, NoReturn, TypeGuard

import numpy as np

from manyenv.compiler import abi
from manyenv.compiler.analysis.heap_types import ITEM
from manyenv.compiler.analysis.types import (
    NOTHING,
    ArrayType,
    ChoiceType,
    ConstantType,
    RecordType,
    RefType,
    ScalarType,
    Type,
    WideType,
)
from manyenv.compiler.analysis.values import (
    UNSET,
    Opaque,
    Record,
    has_memory,
    is_number,
    is_numeric_array,
    is_wide,
    signed_bits,
)
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate.control import jump, side_exit, split_all, switch, unwind
from manyenv.compiler.evaluate.faults import (
    caught_in_python,
    end_with_fault,
    fail_as,
    transient_kept,
)
from manyenv.compiler.evaluate.folding import is_constant
from manyenv.compiler.evaluate.samples import REMEDY, TRIALS, Samples
from manyenv.compiler.evaluate.state import Args, Cleanup, Dead, Evaluator, Handler, Keywords
from manyenv.compiler.evaluate.words import (
    holds_transient,
    in_memory,
    load_slot,
    narrowed,
    store_slot,
    variant_value,
)
from manyenv.compiler.ir.builder import word
from manyenv.compiler.ir.nodes import I64, PTR
from manyenv.compiler.library.numpy.array_bytes import ArrayBytes
from manyenv.compiler.library.numpy.complex_numbers import in_both_domains, record_class
from manyenv.compiler.library.numpy.times import Datetime, Timedelta
from manyenv.compiler.library.objects import has_fields, hidden_fields_of
from manyenv.compiler.library.primitives import Vector
from manyenv.compiler.library.registry import heap_model
from manyenv.compiler.program import CallOut, Catching, Caught, Message, raise_again

_HOLDERS: dict[type, Any] = {bytes: ArrayBytes, np.datetime64: Datetime, np.timedelta64: Timedelta}


class PandasResult(Uncompilable):
    def __init__(self, function: Any, cls: type) -> None:
        problem = f"{name_of(function)} gives a {cls.__name__}, which compiled code cannot hold"
        super().__init__(problem, "take the table's columns as arrays in `__init__`")
        self.cls = cls


def is_from_pandas(cls: type) -> bool:
    return cls.__module__.partition(".")[0] == "pandas"


def name_of(function: Any) -> str:
    module = str(getattr(function, "__module__", None) or "builtins").partition(".")[0]
    name = getattr(function, "__qualname__", None) or getattr(function, "__name__", repr(function))
    return name if module == "builtins" else f"{module.lstrip('_')}.{name}"


def call_out(ev: Evaluator, function: Any, args: Args, keywords: Keywords) -> Any:
    def call(given: Args) -> Any:
        positional, named = given[: len(args)], dict(zip(keywords, given[len(args) :], strict=True))
        result = _result_type(ev, function, positional, named)
        return _emit(ev, function, positional, named, result)

    return split_all(ev, (*args, *keywords.values()), call)


def call_out_like(
    ev: Evaluator, example: Any, function: Any, args: Args, keywords: Keywords
) -> Any:
    if example is None:
        return _emit(ev, function, args, keywords, None)
    sample = Samples(ev, 0).of(ev.heap.type_of(example))
    result = _type_like(ev, sample, (), same_shape=type(example) is np.ndarray)
    return _emit(ev, function, args, keywords, result)


def _arguments(ev: Evaluator, function: Any, args: Args, keywords: Keywords) -> tuple[Any, Type]:
    given = _current(ev, (tuple(args), tuple(keywords.values())))
    types = ev.heap.type_of(given)
    if (what := holds_transient(types)) is None:
        return given, types
    if what:
        raise Uncompilable(f"{name_of(function)} does not compile with {what}")
    raise transient_kept(what)


def call_out_for(ev: Evaluator, examples: list[Any], function: Any, args: Args) -> Any:
    """The result is like one of the examples, but its arrays may have any shape."""
    result = NOTHING
    for example in examples:
        result = ev.heap.join(result, _type_like(ev, example, ()))
    return _emit(ev, function, args, {}, result)


def sample_of(ev: Evaluator, value: Any) -> Any:
    """A real object of the value's type."""
    return Samples(ev, 2).of(ev.heap.type_of(_current(ev, value)))


def _emit(ev: Evaluator, function: Any, args: Args, keywords: Keywords, result: Type | None) -> Any:
    """What a handler of the program would catch comes back as a value, and is raised here."""
    handlers = [region for region in ev.regions[::-1] if _may_catch(region)]
    if not handlers or ev.raising:
        return _call(ev, function, args, keywords, result)
    inside = ev.regions[ev.regions.index(handlers[-1]) :]
    if any(isinstance(region, Cleanup) and region.skipped_for for region in inside):
        raise Uncompilable(
            f"{name_of(function)} runs in Python, and `with` cannot pass on what it raises there",
            "move the `try` inside the `with`",
        )
    heap = ev.heap
    catching = Catching(function, tuple(handler.classes for handler in handlers), result is None)
    parts = (0, "", "", *[""] * catching.keeps_exception)
    items = tuple(_type_like(ev, part, ("caught", i)) for i, part in enumerate(parts))
    tag = heap.tag_of(Record(Caught, items))
    caught = Type({tag: RecordType(Caught, items, None, frozenset())})
    value = _call(ev, catching, args, keywords, heap.join(result or heap.type_of(None), caught))

    def handle() -> None:
        error = variant_value(ev, value, tag)
        place = error.items[0].operand
        switch(ev, place, range(len(handlers)), lambda i: jump(ev, handlers[i].label, error))

    side_exit(ev, ev.ir.compare("eq", value.scalars[0], word(tag)), handle)
    return narrowed(ev, value, [other for other in value.type.variants if other != tag])


def raise_caught(ev: Evaluator, caught: Record) -> NoReturn:
    """Raise in Python again what came from there, so that outer handlers see its class."""
    if len(caught.items) < 4:
        raise caught_in_python()
    ev.raising, start = False, len(ev.call_outs)
    _emit(ev, raise_again, caught.items[-1:], {}, None)
    ev.call_outs[start] = ev.call_outs[start]._replace(only_before_faults=True)
    ev.ir.effect("unreachable")
    raise Dead


def is_in_try(ev: Evaluator) -> bool:
    return any(map(_may_catch, ev.regions))


def _may_catch(region: Any) -> TypeGuard[Handler]:
    """The models catch StopIteration to end their loops, and nothing called back raises it."""
    return isinstance(region, Handler) and region.is_written and region.classes is not StopIteration


def _call(ev: Evaluator, function: Any, args: Args, keywords: Keywords, result: Type | None) -> Any:
    ir, context = ev.ir, ev.current.context
    if context is None:
        raise Uncompilable("a function with a C signature cannot call back into Python")
    given, types = _arguments(ev, function, args, keywords)
    ev.call_outs.append(
        CallOut(function, tuple(keywords), types, result, ev.location(), ev.raising)
    )
    inputs = ir.emit(PTR, "alloca", detail=types.size)
    outputs = ir.emit(PTR, "alloca", detail=result.size if result else 0)
    store_slot(ev, given, types, inputs, None)
    callback = ir.load(PTR, ir.offset(context, abi.CALL_OUT * abi.WORD))
    index = word(len(ev.call_outs) - 1)
    raised = ir.emit(I64, "call_indirect", callback, context, index, inputs, outputs)

    def pass_on() -> None:
        unwind(ev, 0)
        end_with_fault(ev, word(abi.RAISED_IN_CALL_OUT))

    side_exit(ev, ir.compare("ne", raised, word(0)), pass_on)
    return None if result is None else load_slot(ev, result, outputs, None)


def _current(ev: Evaluator, value: Any) -> Any:
    """A constant object that changes is passed from the row's memory."""
    if type(value) is tuple:
        return tuple(_current(ev, item) for item in value)
    if type(value) is Opaque and value.text is not None:
        return Message(_current(ev, value.text.parts))
    if type(value) is Record and value.cls in (list, dict):
        return Record(value.cls, _current(ev, value.items), value.names, value.sites)
    mutable = has_memory(value) or (heap_model(type(value)) and has_fields(type(value)))
    return in_memory(ev, value) if mutable and not is_constant(ev, value) else value


def _result_type(ev: Evaluator, function: Any, args: Args, keywords: Keywords) -> Type:
    types = _arguments(ev, function, args, keywords)[1]
    joined, errors = NOTHING, []
    for trial in range(TRIALS):
        samples = Samples(ev, trial)
        positional, named = samples.of(types)
        before = pickle.dumps(samples.mutable)
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore")
                result = function(*positional, **dict(zip(keywords, named, strict=True)))
        except Exception as error:
            errors.append(error)
            continue
        if pickle.dumps(samples.mutable) != before or _aliases(result, samples.mutable):
            problem = f"{name_of(function)} runs in Python, and changes or shares its argument"
            raise Uncompilable(problem, REMEDY)
        if is_from_pandas(type(result)):
            raise PandasResult(function, type(result))
        try:
            for example in in_both_domains(function, result):
                joined = ev.heap.join(joined, _type_like(ev, example, ()))
        except Uncompilable as error:
            raise Uncompilable(f"{name_of(function)} gives {error.problem}", REMEDY) from None
    if joined.variants:
        return joined
    if all(isinstance(error, TypeError) for error in errors):
        # It is the classes that are wrong, so the real call would fail too.
        fail_as(ev, errors[0])
    raise Uncompilable(
        f"{name_of(function)} runs in Python, and fails on sample arguments ({errors[0]!r})",
        REMEDY,
    )


def _aliases(result: Any, arguments: list[Any]) -> bool:
    if isinstance(result, np.ndarray):
        return any(isinstance(a, np.ndarray) and np.may_share_memory(a, result) for a in arguments)
    if any(result is argument for argument in arguments):
        return True
    parts = result.values() if isinstance(result, dict) else result
    return isinstance(result, tuple | list | dict) and any(_aliases(x, arguments) for x in parts)


def _type_like(
    ev: Evaluator, example: Any, path: tuple[Any, ...], same_shape: bool = False
) -> Type:
    """A type for every value of the example's kind."""
    heap, cls = ev.heap, type(example)
    variant: Any
    if example is None or example is NotImplemented or isinstance(example, np.dtype):
        variant = ConstantType(example)
    elif is_number(example):
        variant = ScalarType(cls)
    elif is_wide(example):
        variant = WideType.holding(signed_bits(example), None)
    elif isinstance(example, enum.Enum):
        variant = ChoiceType(cls, frozenset(map(heap.constant_index, type(example))))
    elif is_numeric_array(example):
        target = heap.type_of_site(ev.child(("result", path)), np.ndarray, frozenset())
        shape = example.shape if same_shape else (None,) * example.ndim
        variant = ArrayType(example.dtype, (*shape, *[None] * (example.ndim + 1)), target, False)
    elif (holder := _HOLDERS.get(cls) or record_class(example)) is not None:
        parts = holder.from_python(example)
        items = tuple(_type_like(ev, x, (*path, name), same_shape) for name, x in parts.items())
        variant = RecordType(holder, items, tuple(parts), frozenset())
        example = Record(holder, items, tuple(parts))
    elif isinstance(example, tuple):
        items = tuple(_type_like(ev, x, (*path, i), same_shape) for i, x in enumerate(example))
        variant = RecordType(cls, items, None, frozenset())
    elif cls is Vector or (heap_model(cls) is not None and cls is not np.str_):
        fields = {ITEM: example} if cls is Vector else hidden_fields_of(example)
        target = heap.type_of_site(ev.child(("result", path)), cls, frozenset(fields))
        heap.note_write(target)
        for name, value in fields.items():
            for part in value if cls is Vector else [value]:
                if part is not UNSET:
                    heap.widen(target, name, _type_like(ev, part, (*path, name)))
        return Type({heap.tag(("ref", cls)): RefType(cls, target, False)})
    else:
        raise Uncompilable(f"a {cls.__name__}, which compiled code cannot hold")
    return Type({heap.tag_of(example): variant})
