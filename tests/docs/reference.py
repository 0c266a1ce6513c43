"""The API reference, as Markdown, from signatures and docstrings."""

import inspect
import re
import textwrap

from . import interface

HEAD = """\
# API reference

<!-- `python -m tests.docs` writes this page from the docstrings. -->

Only the names on this page are public. For examples, see [the manual](../README.md#documentation).\
"""
_SECTION = re.compile(r"(Args|Attributes|Raises|Returns):\n(.*)", re.DOTALL)
_OPERATORS = {"__getitem__": "x[rows]", "__len__": "len(x)"}


def groups():
    """Each part of the page: its title, its introduction, and what it describes."""
    found = [(f"`{m.__name__}`", _prose(m), interface.exported(m)) for m in interface.MODULES]
    classes = [cls for extra in interface.RETURNED for cls in interface.returned(extra)]
    note = "You get these from the calls above. Their constructors and import paths are not public."
    return [*found, ("Returned objects", note, classes)]


def page():
    parts = [HEAD, "| Part | Names |\n| --- | --- |"]
    for title, _, values in groups():
        parts[1] += f"\n| {title} | {', '.join(_link(value.__name__) for value in values)} |"
    for title, introduction, values in groups():
        parts += [f"## {title}", introduction]
        for value in values:
            parts += [f"### `{value.__name__}`"]
            parts += _class(value) if inspect.isclass(value) else _function(value)
    return "\n\n".join(filter(None, parts)) + "\n"


def _function(function):
    return [_call(function.__name__, function), _prose(function)]


def _class(cls):
    arguments, parameters = interface.constructor(cls), interface.parameters(cls)
    properties, methods = interface.properties(cls), interface.methods(cls)
    described = [_item(f"`{name}`", p) for name, p in properties.items() if _prose(p)]
    rest = [name for name in interface.attributes(cls) if not _prose(properties.get(name))]
    rest = [name for name in rest if not re.search(rf"^- (`\w+`, )*`{name}`", _prose(cls), re.M)]
    has_described = described or "Attributes:" in _prose(cls)
    traits = [f"It inherits from {_base(base)}." for base in interface.bases(cls)]
    if methods.pop("__enter__", None):
        traits.append("A `with` statement closes it.")
    calls = [_item(_method(cls, name, method), method) for name, method in methods.items()]
    return [
        arguments and f"`{cls.__name__}{arguments}`",
        _prose(cls),
        " ".join(traits),
        parameters and f"Parameters: {_codes(parameters)}.",
        described and "Properties:\n\n" + "\n".join(described),
        rest and f"{'Other attributes' if has_described else 'Attributes'}: {_codes(rest)}.",
        calls and "Methods:\n\n" + "\n".join(calls),
    ]


def _method(cls, name, function):
    if name in _OPERATORS:
        return f"`{_OPERATORS[name]}`"
    is_of_class = inspect.ismethod(getattr(cls, name))
    return _call(f"{cls.__name__}.{name}" if is_of_class else name, function, is_method=True)


def _call(name, function, is_method=False):
    # `**unknown` accepts nothing: it is there to suggest the name that was meant.
    arguments = interface.signature(function, is_method).replace(", **unknown", "")
    known = {value.__name__ for _, _, values in groups() for value in values}
    links = [_link(name) for name in names_returned(function) if name in known]
    return f"`{name}{arguments}`" + (f" → {' or '.join(links)}" if links else "")


def names_returned(function):
    """The classes in its return annotation, but for those that are plainly another library's."""
    annotation = str(function.__annotations__.get("return"))
    return re.findall(r"(?<![\w.])(?:manyenv[\w.]*\.)?([A-Z]\w+)", annotation)


def _item(title, value):
    text = textwrap.indent(_prose(value), "  ")
    return f"- {title}" + (f"\\\n{text}" if text else "")


def _prose(value):
    """Its own docstring: an inherited one would change with another library's version."""
    docstring = inspect.cleandoc((value is not None and value.__doc__) or "")
    return "\n\n".join(map(_paragraph, docstring.split("\n\n")))


def _paragraph(text):
    if not (section := _SECTION.fullmatch(text)):
        return text
    title, body = section[1], textwrap.dedent(section[2])
    if title == "Returns":
        return f"Returns: {body}"
    items = (entry.partition(": ") for entry in re.split(r"\n(?=\S)", body))
    lines = (f"- {_codes(names.split(', '))}: {' '.join(text.split())}" for names, _, text in items)
    return f"{title.replace('Args', 'Arguments')}:\n\n" + "\n".join(lines)


def _base(cls):
    library = cls.__module__.partition(".")[0]
    if library == "manyenv":
        return _link(cls.__name__)
    return f"`{cls.__name__}`" + (f" of `{library}`" if library != "builtins" else "")


def _link(name):
    return f"[`{name}`](#{name.lower()})"


def _codes(names):
    return ", ".join(f"`{name}`" for name in names)
