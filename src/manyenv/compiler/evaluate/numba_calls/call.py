"""Chooses how a call reaches Numba's code."""

import functools
import inspect
from collections.abc import Iterator
from typing import Any, NoReturn

import numpy as np

from manyenv.compiler.analysis.values import Array, Record, Union, Value, class_of, is_wide
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate import call_outs, memory
from manyenv.compiler.evaluate.control import checkpoint, roll_back, run_path, split, split_options
from manyenv.compiler.evaluate.faults import fail_as
from manyenv.compiler.evaluate.numba_calls import direct, dispatchers, through_python
from manyenv.compiler.evaluate.state import Args, Evaluator, Keywords
from manyenv.compiler.evaluate.words import in_memory
from manyenv.compiler.library.numpy.complex_numbers import ComplexArray
from manyenv.compiler.library.primitives import host_value


def call_numba(ev: Evaluator, function: Any, args: Args, keywords: Keywords) -> Any:
    if not ev.heap.is_unchanged(function):
        raise Uncompilable(
            "this function under Numba differs from env to env", "define it once, in its module"
        )
    if not dispatchers.is_dispatcher(function):
        # A ufunc, which changes nothing.
        dispatchers.require_no_hidden_draws(getattr(function, "__wrapped__", function))
        return call_outs.call_out(ev, function, args, keywords)
    if ev.looks_for_writes:
        return ev.apply(function.py_func, args, keywords)
    dispatchers.require_no_hidden_draws(function)
    try:
        bound = inspect.signature(function.py_func).bind(*args, **keywords)
    except TypeError as error:
        fail_as(ev, error)
    bound.apply_defaults()
    given = (*bound.args, *bound.kwargs.values())

    def call(values: Any) -> Any:
        in_python = functools.partial(
            ev.apply,
            function.py_func,
            values[: len(bound.args)],
            dict(zip(bound.kwargs, values[len(bound.args) :], strict=True)),
        )
        return _for_orders(ev, dispatchers.with_bounds_checks(function), values, in_python)

    return _for_variants(ev, given, call)


def call_overload(ev: Evaluator, dispatcher: Any, args: tuple[Any, ...]) -> Any:
    """There is no Python text to fall back on, or to show what it writes to."""

    def refuse() -> NoReturn:
        raise Uncompilable(f"no overload of {dispatcher.__name__} takes these arguments")

    def call(values: Any) -> Any:
        if dispatchers.signature_for(dispatcher, _protected(ev, values)) is None:
            refuse()
        return _for_orders(ev, dispatchers.with_bounds_checks(dispatcher), values, refuse)

    return _for_variants(ev, args, call)


def _protected(ev: Evaluator, value: Any) -> Any:
    """A sample, in which Numba refuses to write to what the rows share."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_protected(ev, item) for item in value])
    sample = _sample(ev, value)
    if class_of(value) not in (list, np.ndarray) or not _is_shared(ev, value):
        return sample
    if type(sample) is list:
        return tuple(sample)
    return np.lib.stride_tricks.as_strided(sample, writeable=False)


def _for_variants(ev: Evaluator, value: Any, use: Any) -> Any:
    """`use` the value, which then has no union in it, even within tuples."""
    if type(value) is Union:
        return split(ev, value, lambda variant: _for_variants(ev, variant, use))
    if not isinstance(value, tuple):
        return use(value)

    def rest(done: tuple[Any, ...]) -> Any:
        if len(done) == len(value):
            return use(tuple.__new__(type(value), done))
        return _for_variants(ev, value[len(done)], lambda item: rest((*done, item)))

    return rest(())


def _for_orders(ev: Evaluator, dispatcher: Any, args: tuple[Any, ...], in_python: Any) -> Any:
    """If the order of one array is known only at run time, each order has its own direct call."""
    unknown = [array for array in _arrays_in(args) if not _has_known_order(array)]
    if len(unknown) != 1 or call_outs.is_in_try(ev):
        return _call(ev, dispatcher, args, in_python)

    def call(order: str) -> Any:
        in_any_order = functools.partial(_call, ev, dispatcher, args, in_python)
        return _call(ev, dispatcher, args, in_any_order, order)

    return split_options(ev, ev.call(direct.order_of, unknown[0]), call)


def _call(
    ev: Evaluator, dispatcher: Any, args: tuple[Any, ...], in_python: Any, order: str | None = None
) -> Any:
    spec = inspect.getfullargspec(dispatcher.py_func)
    try:
        samples = _sample(ev, args, order or "C")
    except Uncompilable:
        return in_python()
    count = len(spec.args)
    folded = (*samples[:count], samples[count:]) if spec.varargs else samples
    if (signature := dispatchers.signature_for(dispatcher, folded)) is None:
        # Numba has no meaning of its own for this call, so Python's is the only one.
        return in_python()
    if ev.facts.numba_extras and not dispatchers.can_hold(signature.return_type):
        # Its result can still be used, as it is when one function under Numba calls another.
        return in_python()
    holders = [each for each in through_python.leaves(samples) if _holds_arrays(each)]
    if holders and not _keeps_arrays_in(holders, signature):
        return in_python()
    arrays = list(_arrays_in(args))
    lists = [each for each in through_python.leaves(args) if class_of(each) is list]
    if holders or any(_is_shared(ev, each) for each in (*arrays, *lists)):
        _refuse_writes_to_shared(ev, in_python)
    writable = tuple(None if _is_shared(ev, a) else memory.writable(ev, a) for a in arrays)
    forms = None if spec.varargs else direct.forms_of(signature.args, args)
    result = direct.result_form(signature.return_type)
    is_ordered = order is not None or all(map(_has_known_order, arrays))
    is_plain = is_ordered and not dispatchers.needs_the_gil(dispatcher)
    if forms is None or result is None or not is_plain or call_outs.is_in_try(ev):
        return _through_python(ev, dispatcher, args, signature, writable)
    place = dispatcher.signatures.index(signature.args)
    address = ev.call(host_value, dispatchers.code_address, dispatcher, place)
    fail = ev.facts.made.setdefault(("fail", dispatcher), direct.raiser(dispatcher.__name__))
    return ev.call(direct.call, address, fail, result, forms, args, writable)


def _through_python(
    ev: Evaluator, dispatcher: Any, args: tuple[Any, ...], signature: Any, writable: tuple[Any, ...]
) -> Any:
    leaves = through_python.leaves(args)
    changing = tuple(
        i
        for i, leaf in enumerate(leaves)
        if class_of(leaf) in (list, np.random.Generator, ComplexArray) and not _is_shared(ev, leaf)
    )
    own = tuple(leaves[i] for i in changing)
    samples = [_sample(ev, each) for each in own]
    copies = tuple(through_python.contents(sample, []) for sample in samples)
    # Numba takes an int as an int64 or a uint64, as its value falls.
    results = dispatchers.examples_of(signature.return_type, any(map(is_wide, leaves)))
    examples = [(through_python.returned(x, [], []), copies) for x in results]
    function = through_python.caller(dispatcher, changing, ev.facts.numba_extras and signature.args)
    result, changed = call_outs.call_out_for(ev, examples, function, _by_address(ev, args))
    for each, sample, copy in zip(own, samples, changed, strict=True):
        has_arrays = through_python.is_list_of_arrays(sample)
        ev.call(
            through_python.take_back_arrays if has_arrays else through_python.take_back, each, copy
        )
    return ev.call(through_python.with_views, result, writable, own)


def _keeps_arrays_in(lists: list[Any], signature: Any) -> bool:
    """Whether the arrays stay the row's own. One within an item, or in the result, would not."""
    gives_arrays = _holds_arrays(dispatchers.examples_of(signature.return_type))
    return all(map(through_python.is_list_of_arrays, lists)) and not gives_arrays


def _holds_arrays(sample: Any) -> bool:
    items = through_python.leaves(tuple(sample)) if type(sample) is list else ()
    return any(type(item) is np.ndarray or _holds_arrays(item) for item in items)


def _by_address(ev: Evaluator, value: Any) -> Any:
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_by_address(ev, item) for item in value])
    if class_of(value) is list and through_python.is_list_of_arrays(_sample(ev, value)):
        return ev.call(through_python.arrays_in_row, value)
    return ev.call(through_python.array_in_row, value) if class_of(value) is np.ndarray else value


def _arrays_in(value: Any) -> Iterator[Any]:
    return (leaf for leaf in through_python.leaves(value) if class_of(leaf) is np.ndarray)


def _is_shared(ev: Evaluator, value: Any) -> bool:
    if type(value) is np.ndarray and not value.flags.writeable:
        return True
    return type(value) is not Record and in_memory(ev, value).shared


def _refuse_writes_to_shared(ev: Evaluator, in_python: Any) -> None:
    """The function's Python text shows what it writes to. The code made of that is dropped."""
    start, ev.looks_for_writes = checkpoint(ev), True
    run_path(ev, in_python)
    ev.looks_for_writes = False
    met = ev.obstacles[start.obstacles :]
    roll_back(ev, start)
    ev.obstacles += [obstacle for obstacle in met if obstacle.write]


def _has_known_order(array: Any) -> bool:
    """Numba has other code for contiguous arrays, which may add in another order."""
    lengths = array.shape if len(array.shape) > 1 else ()
    return not any(isinstance(number, Value) for number in (*lengths, *array.strides))


def _sample(ev: Evaluator, value: Any, order: Any = "C") -> Any:
    """A real object to which Numba gives the same type."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), [_sample(ev, item, order) for item in value])
    if class_of(value) is np.random.Generator:
        return np.random.default_rng(0)
    if type(value) is Array:
        shape = [2 if isinstance(length, Value) else length for length in value.shape]
        if not _has_known_order(value):
            whole = np.zeros([4] * len(shape), value.dtype, "F" if order == "F" else "C")
            return whole[::2] if order == "A" else whole
        # Numba looks at its flags, and reads no element.
        return np.lib.stride_tricks.as_strided(np.zeros(1, value.dtype), shape, value.strides)
    if type(value) is np.ndarray or dispatchers.is_dispatcher(value):
        return value
    return call_outs.sample_of(ev, value)
