"""The few array operations that differ between NumPy on the host and tensors on a device."""

from collections.abc import Callable
from typing import Any

import numpy as np

from manyenv.core.values import SpaceMismatch, as_numbers, conform

# A device's faults are read back once in this many steps, since each reading waits for it.
STEPS_BETWEEN_READINGS = 32
ErrorFactory = Callable[[int], Exception]


class NumpyOps:
    """For NumPy arrays. `choose` turns a mask into the `choice` that `put` and `update` take."""

    xp: Any = np
    # Whether a value can be looked at without waiting for a device.
    readable = True

    def may_have(self, mask: Any) -> bool:
        """False only if no entry is true."""
        return bool(mask[mask.argmax()])

    def choose(self, mask: Any) -> Any:
        return mask.nonzero()[0]

    def put(self, buffer: Any, value: Any, choice: Any) -> None:
        """Copy the chosen rows of `value`, a whole batch or a number, to `buffer`."""
        buffer[choice] = value.take(choice, 0) if type(value) is np.ndarray else value

    def update(self, buffer: Any, change: Callable[[Any], Any], choice: Any) -> None:
        buffer[choice] = change(buffer[choice])

    def copy(self, array: Any) -> Any:
        return array.copy()

    def dtype(self, dtype: Any) -> Any:
        return np.dtype(dtype)

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        return np.zeros(shape, dtype)

    def constant(self, number: int, dtype: Any) -> Any:
        """In the form that arithmetic is quickest with: NumPy converts an int at each use."""
        return np.array(number, dtype)

    def send(self, array: np.ndarray) -> Any:
        return array

    def fetch(self, array: Any) -> np.ndarray:
        return array

    def conform(self, value: Any, shape: tuple[int, ...], dtype: Any, name: str) -> Any:
        """As `values.conform`, for a batch. `SpaceMismatch` names `name`."""
        if type(value) is np.ndarray and value.dtype == dtype and value.shape == shape:
            return value
        try:
            return conform(value, shape, np.dtype(dtype))
        except SpaceMismatch as mismatch:
            raise SpaceMismatch(f"{name} {mismatch}", mismatch.index) from None

    def refuse(self, unfit: Any, make_error: ErrorFactory, key: str) -> None:
        """Raise `make_error(row)` for the first row of the mask `unfit`, if there is one."""
        if self.may_have(unfit):
            raise make_error(int(self.fetch(unfit).argmax()))

    def raise_faults(self) -> None:
        """Raise what `refuse` has only noted. On the host it never puts anything off."""


NUMPY_OPS = NumpyOps()


class TorchOps(NumpyOps):
    """torch tensors. Off the CPU, nothing here but `fetch` and `raise_faults` waits for them."""

    def __init__(self, device: Any) -> None:
        self.device = self.xp.empty(0, device=device).device
        self.readable = self.device.type == "cpu"
        self._faults: dict[str, tuple[Any, ErrorFactory]] = {}

    @property
    def xp(self) -> Any:
        import torch

        return torch

    def may_have(self, mask: Any) -> bool:
        return not self.readable or bool(mask.any())

    def choose(self, mask: Any) -> Any:
        return mask

    def put(self, buffer: Any, value: Any, choice: Any) -> None:
        mask = choice.reshape(-1, *[1] * (buffer.ndim - 1))
        if self.xp.is_tensor(value):
            buffer.copy_(self.xp.where(mask, value, buffer))
        else:
            buffer.masked_fill_(mask, value)

    def update(self, buffer: Any, change: Callable[[Any], Any], choice: Any) -> None:
        self.put(buffer, change(buffer), choice)

    def copy(self, array: Any) -> Any:
        return array.detach().clone()

    def dtype(self, dtype: Any) -> Any:
        name = np.dtype(dtype).name
        return getattr(
            self.xp, "float32" if (name, self.device.type) == ("float64", "mps") else name
        )

    def zeros(self, shape: tuple[int, ...], dtype: Any) -> Any:
        # Ordinary tensors even under `inference_mode`, so that they can be written outside it.
        with self.xp.inference_mode(False):
            return self.xp.zeros(shape, dtype=self.dtype(dtype), device=self.device)

    def constant(self, number: int, dtype: Any) -> Any:
        return number

    def send(self, array: Any) -> Any:
        if self.xp.is_tensor(array):
            return array.detach().to(self.device)
        array = as_numbers(array)
        return self.xp.from_numpy(array.copy()).to(self.device, self.dtype(array.dtype))

    def fetch(self, array: Any) -> np.ndarray:
        return array.detach().cpu().numpy()

    def conform(self, value: Any, shape: tuple[int, ...], dtype: Any, name: str) -> Any:
        try:
            tensor = self.send(value)
        except SpaceMismatch as mismatch:
            raise SpaceMismatch(f"{name} {mismatch}") from None
        if tensor.shape != shape:
            raise SpaceMismatch(f"{name} must have shape {shape}, got shape {tuple(tensor.shape)}")
        if tensor.is_complex():
            raise SpaceMismatch(f"{name} must hold real numbers, got {tensor.dtype}")
        cast = tensor.to(self.dtype(dtype))
        if cast.dtype != tensor.dtype and not cast.is_floating_point():
            self.refuse(
                self.in_each_row(self._comparable(cast) != self._comparable(tensor)),
                lambda row: SpaceMismatch(f"{name} must fit {np.dtype(dtype)}", (row,)),
                name,
            )
        return cast

    def _comparable(self, tensor: Any) -> Any:
        """torch compares its wider unsigned types with no other type."""
        wide = not tensor.dtype.is_signed and tensor.element_size() > 1
        return tensor.double() if wide else tensor

    def in_each_row(self, flags: Any) -> Any:
        return flags.flatten(1).any(1) if flags.ndim > 1 else flags

    def refuse(self, unfit: Any, make_error: ErrorFactory, key: str) -> None:
        """Off the CPU, the fault is only noted, under `key`, for `raise_faults`."""
        if self.readable:
            return super().refuse(unfit, make_error, key)
        if key in self._faults:
            unfit = unfit | self._faults[key][0]
        self._faults[key] = unfit, make_error

    def raise_faults(self) -> None:
        faults, self._faults = list(self._faults.values()), {}
        # A meta tensor has a shape but no values.
        if not faults or self.device.type == "meta":
            return
        found = self.fetch(self.xp.stack([unfit for unfit, _ in faults]))
        for rows, (_, make_error) in zip(found, faults, strict=True):
            if rows.any():
                error = make_error(int(rows.argmax()))
                error.add_note(
                    f"This happened to env {rows.argmax()} within the last "
                    f"{STEPS_BETWEEN_READINGS} steps: checks on a device are read late. Discard "
                    "those steps, and reset."
                )
                raise error


# The names under which a `Normalizer` pickled by version 0.1 holds these.
Host, Device = NumpyOps, TorchOps
