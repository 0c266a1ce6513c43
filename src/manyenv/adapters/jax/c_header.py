"""Reads the constants of a C header, and where the fields of its plain structs lie."""

import contextlib
import ctypes
import re
from typing import Any

_NUMBERS = {
    "int": ctypes.c_int,
    "int32_t": ctypes.c_int32,
    "int64_t": ctypes.c_int64,
    "uint32_t": ctypes.c_uint32,
    "uint64_t": ctypes.c_uint64,
    "size_t": ctypes.c_size_t,
}
_COMMENT = re.compile(r"//[^\n]*|/\*.*?\*/", re.DOTALL)
_CONSTANT = re.compile(r"(?:#define (\w+) +|(\w+) = )(\d+)\s*?[,}\n]")
# A macro whose argument is both the type of a function and the name of the field that points to it.
_POINTER_MACRO = re.compile(r"#define (\w+)\((\w+)\) \2\* \2\n")
_DECLARATION = re.compile(
    r"typedef enum \{[^{}]*\} (?P<enum>\w+);"
    r"|typedef (?P<original>\w+) (?P<alias>\w+);"
    r"|struct (?P<struct>\w+) \{(?P<body>[^{}]*)\}"
)
_FIELD = re.compile(r"(?:const |struct )*(\w+)(\*+ | \*+| )(\w+)")


class Header:
    """A struct is read as far as its first field that is not a known type or a pointer."""

    def __init__(self, text: str) -> None:
        text = _COMMENT.sub("", text)
        for macro, _ in _POINTER_MACRO.findall(text):
            text = re.sub(rf"{macro}\((\w+)\);", r"\1* \1;", text)
        self.constants = {a or b: int(value) for a, b, value in _CONSTANT.findall(text)}
        # Only types whose whole size is known, and so which other structs can hold.
        self._types: dict[str, Any] = dict(_NUMBERS)
        self._structs: dict[str, Any] = {}
        for found in _DECLARATION.finditer(text):
            if found["enum"]:
                self._types[found["enum"]] = ctypes.c_int
            elif found["struct"]:
                self._read_struct(found["struct"], found["body"])
            elif found["original"] in self._types:
                self._types[found["alias"]] = self._types[found["original"]]

    def _read_struct(self, name: str, body: str) -> None:
        declarations = [" ".join(part.split()) for part in body.split(";")[:-1]]
        fields = []
        for declaration in declarations:
            field = _FIELD.fullmatch(declaration)
            if field is None or not ("*" in field[2] or field[1] in self._types):
                break
            fields.append((field[3], ctypes.c_void_p if "*" in field[2] else self._types[field[1]]))
        self._structs[name] = type(name, (ctypes.Structure,), {"_fields_": fields})
        if len(fields) == len(declarations):
            self._types[name] = self._structs[name]

    def size(self, struct: str) -> int | None:
        return ctypes.sizeof(self._types[struct]) if struct in self._types else None

    def field(self, path: str) -> tuple[int, int] | None:
        """The offset and the size in bytes of `"struct.field.inner_field"`, if it is known."""
        name, *fields = path.split(".")
        with contextlib.suppress(KeyError, AttributeError):
            holder, offset = self._structs[name], 0
            for field in fields:
                holder, offset = (
                    dict(holder._fields_)[field],
                    offset + getattr(holder, field).offset,
                )
            return offset, ctypes.sizeof(holder)
        return None
