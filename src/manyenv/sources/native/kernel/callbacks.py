"""Where the kernel sends the values that it has no native code for."""

import ctypes
import weakref
from typing import Any, Protocol

from manyenv.core.layout import Path
from manyenv.core.values import read_number, read_vector


class Receiver(Protocol):
    def put_observation(self, place: int, observation: Any) -> None: ...

    def put_info(self, place: int, info: Any) -> None: ...

    def put_entry(self, place: int, path: Path, value: Any) -> None: ...


# By the address of its output table.
RECEIVERS: weakref.WeakValueDictionary[int, Receiver] = weakref.WeakValueDictionary()


def put_observation(outputs: int, place: int, observation: Any) -> None:
    RECEIVERS[outputs].put_observation(place, observation)


def put_info(outputs: int, place: int, info: Any) -> None:
    RECEIVERS[outputs].put_info(place, info)


def put_entry(outputs: int, place: int, path: Path, key: Any, value: Any) -> None:
    RECEIVERS[outputs].put_entry(place, (*path, key), value)


def put_reward(address: int, size: int, reward: Any) -> None:
    (ctypes.c_double * size).from_address(address)[:] = read_vector(
        reward, (size,), "reward"
    ).tolist()


def as_float(name: str, value: Any) -> float:
    if name == "reward" and hasattr(value, "__float__") and not hasattr(value, "__len__"):
        return float(value)
    return read_number(value, name)


OWN = (put_observation, put_info, put_entry, put_reward, as_float)
