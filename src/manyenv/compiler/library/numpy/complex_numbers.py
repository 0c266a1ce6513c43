"""Complex numbers and arrays. Compiled code holds their two parts, and Python computes on them."""

import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from manyenv.compiler.library.numpy.computed_in_python import ComputedInPython
from manyenv.compiler.library.numpy.strides import converted_alike, laid_out_alike
from manyenv.compiler.library.primitives import call_out, record
from manyenv.compiler.library.registry import static


def _parts(value: Any) -> dict[str, Any]:
    if record_class(value) is None:
        return {}
    if type(value) is np.ndarray:
        return {"real": laid_out_alike(value.real), "imag": laid_out_alike(value.imag)}
    return {"real": value.real, "imag": value.imag}


class Complex(ComputedInPython):
    what = "a complex value"
    methods = tuple("conj conjugate sum prod mean max min argmax argmin dot astype item".split())  # noqa: SIM905
    real: Any
    imag: Any


def _scalar(cls: type) -> type:
    def to_python(fields: dict[str, Any]) -> Any:
        return cls(fields["real"], fields["imag"])

    members = {"_stands_for_": cls, "to_python": to_python, "from_python": _parts}
    return type(cls.__name__, (Complex,), {**members, "__module__": __name__})


_SCALARS = {cls: _scalar(cls) for cls in (complex, np.complex64, np.complex128)}


class ComplexArray(Complex):
    _stands_for_ = np.ndarray
    from_python = _parts
    is_mutable = True
    held_array = property(lambda self: self.real)
    shape = property(lambda self: self.real.shape)
    size = property(lambda self: self.real.size)
    ndim = property(lambda self: self.real.ndim)
    dtype = property(lambda self: np.promote_types(self.real.dtype, np.complex64))
    T = property(lambda self: _joined(self.real.T, self.imag.T))

    @staticmethod
    def to_python(fields: dict[str, Any]) -> Any:
        real = fields["real"]
        dtype = np.promote_types(real.dtype, np.complex64)
        array = converted_alike(real, dtype, dtype.itemsize)
        array.imag = fields["imag"]
        return array

    def __len__(self) -> int:
        return len(self.real)

    def __iter__(self) -> Iterator[Any]:
        for i in range(len(self.real)):
            yield self[i]

    def __getitem__(self, key: Any) -> Any:
        return _joined(self.real[key], self.imag[key])

    def __setitem__(self, key: Any, value: Any) -> None:
        self.real[key], self.imag[key] = np.real(value), np.imag(value)

    def copy(self) -> Any:
        # As in NumPy, each part has gaps for the other.
        both = np.empty((*self.real.shape, 2), self.real.dtype)
        both[..., 0], both[..., 1] = self.real, self.imag
        return _joined(both[..., 0], both[..., 1])

    def reshape(self, *shape: Any) -> Any:
        return _joined(self.real.reshape(*shape), self.imag.reshape(*shape))


def _add_in_place(name: str, function: Any) -> None:
    def update(self: Any, other: Any) -> Any:
        self[...] = call_out(function, self, other)
        return self

    setattr(ComplexArray, f"__i{name}__", update)


for _name in ("add", "sub", "mul", "truediv", "pow"):
    _add_in_place(_name, getattr(operator, _name))


def _joined(real: Any, imag: Any) -> Any:
    cls = ComplexArray if type(real) is np.ndarray else _scalar_of(real.dtype)
    return record(cls, real=real, imag=imag)


@static
def _scalar_of(part: np.dtype) -> type:
    return _SCALARS[np.promote_types(part, np.complex64).type]


def in_both_domains(function: Any, result: Any) -> list[Any]:
    """These give real or complex arrays as the values fall, which samples may not show."""
    if not any(function is each for each in (np.roots, np.linalg.eig, np.linalg.eigvals)):
        return [result]
    if isinstance(result, tuple):
        forms = zip(*(in_both_domains(function, part) for part in result), strict=True)
        return [type(result)(*parts) for parts in forms]
    return [result.real, result + 0j]


def record_class(value: Any) -> Any:
    """The class that holds a real complex number or array. None for any other value."""
    if type(value) is np.ndarray and value.dtype.type in _SCALARS:
        return ComplexArray
    return _SCALARS.get(type(value))
