"""Tuple, list, dict and set displays, comprehensions and generator expressions."""

import ast
import functools
from collections.abc import Callable
from typing import Any

from manyenv.compiler.analysis.values import Union
from manyenv.compiler.errors import Uncompilable
from manyenv.compiler.evaluate.classes import call_method
from manyenv.compiler.evaluate.conditions import decide
from manyenv.compiler.evaluate.containers import fixed_dict, fixed_items, make_dict, make_list
from manyenv.compiler.evaluate.control import drop_locals, end_at, join_at, run_path
from manyenv.compiler.evaluate.faults import fail
from manyenv.compiler.evaluate.folding import is_immutable
from manyenv.compiler.evaluate.functions import enter, new_generator
from manyenv.compiler.evaluate.iteration import Body, iterate, known_items
from manyenv.compiler.evaluate.starred import Spread
from manyenv.compiler.evaluate.state import Evaluator, Frame
from manyenv.compiler.evaluate.subscripts import set_item
from manyenv.compiler.evaluate.syntax import Comprehension, syntax_of
from manyenv.compiler.evaluate.unpacking import gather, known_spread, list_of
from manyenv.compiler.library import dicts, sets
from manyenv.compiler.library.iteration import iterator_of

_LONGEST_SPREAD = 256


def _parts(ev: Evaluator, nodes: list[ast.expr]) -> list[tuple[Any, bool]]:
    """Each value, and whether it has yet to be iterated."""
    parts: list[tuple[Any, bool]] = []
    for node in nodes:
        if type(node) is not ast.Starred:
            parts.append((ev.evaluate(node), False))
            continue
        value = ev.evaluate(node.value)
        items = known_items(ev, value)
        if items is not None and (len(items) <= _LONGEST_SPREAD or type(value) is tuple):
            parts += [(item, False) for item in items]
        elif node is nodes[-1]:
            parts.append((value, True))
        else:
            # What follows may change it, so it is gone through now.
            outer, ev.node = ev.node, node
            parts.append((list_of(ev, functools.partial(iterate, ev, value)), True))
            ev.node = outer
    return parts


def list_display(ev: Evaluator, node: ast.List | ast.Tuple | ast.Set) -> Any:
    parts = _parts(ev, node.elts)
    if not any(lazy for _, lazy in parts):
        items = tuple([value for value, _ in parts])
        return make_list(ev, items) if type(node) is ast.List else items

    def produce(add: Body) -> None:
        site = ev.site
        for i, (value, lazy) in enumerate(parts):
            ev.site = ev.child(i)
            iterate(ev, value, add) if lazy else add(value)
            ev.site = site

    return list_of(ev, produce)


def tuple_display(ev: Evaluator, node: ast.Tuple) -> Any:
    items = list_display(ev, node)
    if type(items) is tuple:
        return items
    fixed = fixed_items(ev, items)
    return ev.call(tuple, items) if fixed is None else fixed


def set_display(ev: Evaluator, node: ast.Set) -> Any:
    items = list_display(ev, node)
    if type(items) is not tuple:
        return ev.call(set, items)
    if len(items) > 2 and (constant := _constant_set(ev, node, items)) is not None:
        return ev.call(set, constant)
    return ev.call(sets.from_items, items)


def _constant_set(ev: Evaluator, node: ast.Set, items: tuple[Any, ...]) -> Any:
    """CPython copies a display of literals from a frozenset, which gives it another order."""
    if any(isinstance(part, ast.Name | ast.Attribute | ast.Call) for part in ast.walk(node)):
        return None
    codes = [ev.frame.function.__code__]
    for code in codes if is_immutable(items) else ():
        for constant in code.co_consts:
            if type(constant) is frozenset and constant == frozenset(items):
                return constant
            codes += [constant] if type(constant) is type(code) else []
    return None


def _dict_of(ev: Evaluator, pairs: Any) -> Any:
    if all(is_immutable(key) for key, _ in pairs):
        return make_dict(ev, dict(pairs))
    result = make_dict(ev, {}, in_heap=True)
    site = ev.site
    for i, (key, value) in enumerate(pairs):
        ev.site = ev.child(i)
        set_item(ev, result, key, value)
        ev.site = site
    return result


def dict_display(ev: Evaluator, node: ast.Dict) -> Any:
    pairs: list[tuple[Any, Any]] = []
    result = None
    for key, value in zip(node.keys, node.values, strict=True):
        more = ev.evaluate(value) if key is None else {0: (ev.evaluate(key), ev.evaluate(value))}
        fixed = None if key is not None else fixed_dict(ev, more)
        if result is None and (key is not None or fixed is not None):
            pairs += more.values() if fixed is None else fixed.items()
            continue
        if result is None:
            keys, values = tuple([k for k, _ in pairs]), tuple([v for _, v in pairs])
            result = ev.call(dicts.from_items, (), ())
            call_method(ev, result, "update", tuple(zip(keys, values, strict=True)))
        outer, ev.node = ev.node, value
        call_method(ev, result, "update", more if key is None else (more[0],))
        ev.node = outer
    return _dict_of(ev, pairs) if result is None else result


def _producer(ev: Evaluator, node: Comprehension, resumes: bool = False) -> Callable[[Body], None]:
    """The outermost iterable is evaluated at once, and the rest when the producer runs."""
    first, parent = ev.evaluate(node.generators[0].iter), ev.frame
    first = ev.call(iterator_of, first) if resumes else first

    def produce(add: Body) -> None:
        place, unroll = ev.place(), ev.frame.unroll
        frame = enter(ev, syntax_of(node), parent, parent)
        frame.unroll = unroll
        _clause(ev, node, 0, first, frame, add)
        drop_locals(ev, frame)
        ev.return_to(place)

    return produce


def _clause(ev: Evaluator, node: Any, depth: int, iterable: Any, frame: Frame, add: Body) -> None:
    clause = node.generators[depth]
    names = (name.id for name in ast.walk(clause.target) if type(name) is ast.Name)
    targets = [(frame.site, name) for name in names]

    def turn(item: Any) -> None:
        following = ev.label(targets)

        def body() -> None:
            ev.assign(clause.target, item)
            if not all(decide(ev, test, True, following) for test in clause.ifs):
                return
            if clause is not node.generators[-1]:
                inner = node.generators[depth + 1].iter
                ev.node = inner
                _clause(ev, node, depth + 1, ev.evaluate(inner), frame, add)
            elif type(node) is ast.DictComp:
                add((ev.evaluate(node.key), ev.evaluate(node.value)))
            else:
                add(ev.evaluate(node.elt))
            end_at(ev, following)

        run_path(ev, body)
        join_at(ev, following)

    iterate(ev, iterable, turn)


def list_comprehension(ev: Evaluator, node: ast.ListComp) -> Any:
    return list_of(ev, _producer(ev, node))


def generator_expression(ev: Evaluator, node: ast.GeneratorExp) -> Any:
    ev.frame.makes_closures = True
    site = ev.child("iterator") if len(node.generators) == 1 else None
    resumes = site in ev.facts.resumable
    generator = new_generator(ev, _producer(ev, node, resumes), "generator")
    generator.site, generator.is_resumable = site, resumes
    return generator


def set_comprehension(ev: Evaluator, node: ast.SetComp) -> Any:
    produce = _producer(ev, node)
    result = ev.call(sets.from_items, ())
    produce(lambda item: call_method(ev, result, "add", item))
    return result


def dict_comprehension(ev: Evaluator, node: ast.DictComp) -> Any:
    produce = _producer(ev, node)
    if (pairs := gather(ev, produce, ev.child("dict"))) is not None:
        return _dict_of(ev, pairs)
    result = make_dict(ev, {}, in_heap=True)
    produce(lambda pair: set_item(ev, result, *pair))
    return result


def call_arguments(ev: Evaluator, node: ast.Call) -> tuple[list[Any], dict[str, Any]]:
    args: list[Any] = []
    for arg in node.args:
        if type(arg) is ast.Starred:
            value = ev.evaluate(arg.value)
            outer, ev.node = ev.node, arg
            items = None if type(value) is Union else known_spread(ev, value)
            if items is None and type(value) is not Union:
                value = list_of(ev, functools.partial(iterate, ev, value))
            args += [Spread(value)] if items is None else items
            ev.node = outer
        else:
            args.append(ev.evaluate(arg))
    keywords = {}
    for keyword in node.keywords:
        value = ev.evaluate(keyword.value)
        if keyword.arg is not None:
            keywords[keyword.arg] = value
        elif (mapping := _keywords_of(ev, value)) is not None:
            if repeated := keywords.keys() & mapping.keys():
                fail(ev, TypeError, f"got multiple values for keyword argument '{min(repeated)}'")
            keywords.update(mapping)
        else:
            raise Uncompilable(
                "the keywords after `**` are known only at run time", "pass them one by one"
            )
    return args, keywords


def _keywords_of(ev: Evaluator, mapping: Any) -> Any:
    """As a real dict, if its keys are always the same."""
    if (fixed := fixed_dict(ev, mapping)) is not None or type(mapping) is Union:
        return fixed
    pairs = known_spread(ev, ev.call(dicts.keyword_pairs, mapping))
    return dict(pairs) if pairs is not None and all(type(k) is str for k, _ in pairs) else None
