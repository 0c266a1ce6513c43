"""Which of MuJoCo's functions compiled code can call, and what each takes.

They are those whose every argument can be checked: models, data, numbers, and arrays whose shape
is declared or listed here.
"""

import functools
import re
from typing import Any, NamedTuple

import numpy as np

from manyenv.compiler.library.mujoco.structs import NUMBERS
from manyenv.compiler.library.mujoco.structure import DATA, MODEL

STATE_SIZE = "state size"

_LEFT_OUT = re.compile(r"(?!mju?_)|.*(delete|free|Stack|print|[tT]hread|Callbacks)")
_JACOBIAN, _VELOCITIES, _POSITIONS = (3, "nv"), ("nv",), ("nq",)
# Each length is a number or a size of the model. The keys are patterns of function and parameter.
_SHAPES = {
    r"mj_jac\w* jac(p|r|Point|Axis)|mj_angmomMat mat": _JACOBIAN,
    r"mj_applyFT qfrc_target|mj_mulM2? (res|vec)|mj_rne result": _VELOCITIES,
    r"mj_(differentiate|integrate)Pos qvel": _VELOCITIES,
    r"mj_(differentiatePos|integratePos|normalizeQuat) qpos\d?": _POSITIONS,
    r"mj_fullM dst": ("nv", "nv"),
    r"mj_fullM M": ("nM",),
    r"mj_ray geomgroup": (6,),
    r"mj_[gs]etState state": (STATE_SIZE,),
}
_OPTIONAL = re.compile(r"jac\w+|geomgroup|fromto|normal")
# MuJoCo reads beyond its arrays where one of these ids is wrong.
_COUNTS = {"body": "nbody", "site": "nsite", "siteid": "nsite", "flexid": "nflex"}
_COUNTS |= dict.fromkeys(("geom", "geomid", "geom1", "geom2", "g1", "g2"), "ngeom")


class Parameter(NamedTuple):
    name: str
    item: Any  # `MODEL`, `DATA`, or the dtype of a number or of an array's elements.
    shape: tuple[Any, ...] | None = None  # An array's.
    is_written: bool = False
    is_optional: bool = False
    limit: str | None = None  # For an id: the size of the model that it must be below.


class Signature(NamedTuple):
    name: str
    result: np.dtype | None
    parameters: tuple[Parameter, ...]


@functools.cache
def signatures() -> dict[str, Signature]:
    import mujoco
    from mujoco.introspect.functions import FUNCTIONS

    found = {}
    for name, declared in FUNCTIONS.items():
        result = str(getattr(declared.return_type, "name", None))
        if _LEFT_OUT.match(name) or not hasattr(mujoco, name) or result not in (*NUMBERS, "void"):
            continue
        parameters: list[Any] = [_parameter(name, each) for each in declared.parameters]
        if parameters and all(parameters):
            found[name] = Signature(name, NUMBERS.get(result), tuple(parameters))
    return found


def _parameter(function: str, declared: Any) -> Parameter | None:
    name, inner = declared.name, getattr(declared.type, "inner_type", None)
    if inner is None:
        of = getattr(declared.type, "name", "")
        item = NUMBERS.get(of, NUMBERS["int"] if of.startswith("mjt") else None)
        if item is None or of == "char":
            return None
        return Parameter(name, item, limit=_COUNTS.get(name) if function[2] == "_" else None)
    of, is_written = getattr(inner, "name", None), not getattr(inner, "is_const", True)
    if of in (MODEL, DATA):
        return Parameter(name, of, None, is_written)
    listed = (shape for key, shape in _SHAPES.items() if re.fullmatch(key, f"{function} {name}"))
    shape = getattr(declared.type, "extents", None) or next(listed, None)
    if of not in NUMBERS or of == "char" or shape is None:
        return None
    is_optional = getattr(declared, "nullable", False) or bool(_OPTIONAL.fullmatch(name))
    return Parameter(name, NUMBERS[of], tuple(shape), is_written, is_optional)
