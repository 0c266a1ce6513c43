"""Makes arithmetic on small integer types agree with NumPy's.

NumPy keeps `uint8 + uint8` in eight bits and Numba widens it. Where NumPy's type is certain, the
result is wrapped as NumPy wraps it. Beside a 64-bit variable it is not: that may be a Python int,
which takes the small type, or an `np.int64`, which widens it. The two agree while the result fits
the small type, so there it is checked at run time.
"""

import operator
from typing import Any, NamedTuple

import numpy as np
from numba.core import cgutils, ir, types
from numba.core.extending import intrinsic
from numba.core.imputils import impl_ret_borrowed
from numba.np import numpy_support

from manyenv.sources.compiled.compiler.editing import Editor, is_expression
from manyenv.sources.compiled.compiler.idioms import clip
from manyenv.sources.compiled.compiler.in_place import is_operand
from manyenv.sources.compiled.compiler.stores import Store

_SELECTIONS = (min, max, abs, clip, np.abs, np.minimum, np.maximum, np.clip, np.where)
_ARITHMETIC = (
    *(sum, np.add, np.subtract, np.multiply, np.floor_divide, np.mod, np.power),
    *(np.left_shift, np.right_shift, np.bitwise_and, np.bitwise_or, np.bitwise_xor),
)


class Small(NamedTuple):
    dtype: np.dtype
    certain: bool


def small_dtype(kind: Any) -> np.dtype | None:
    element = kind.dtype if isinstance(kind, types.Array) else kind
    if isinstance(element, types.Integer) and types.unliteral(element) != types.int64:
        return numpy_support.as_dtype(element)
    return None


def narrower(dtype: np.dtype, checked: bool, name: str) -> Any:
    """A compiled function that casts an integer, or an array or tuple of them, to `dtype`."""
    target = numpy_support.from_dtype(dtype)
    low, high = max(np.iinfo(dtype).min, -(2**63)), min(np.iinfo(dtype).max, 2**63 - 1)
    message = f"{name} must fit {dtype}"

    def narrow_array(array: Any) -> Any:
        if checked:
            for value in array.flat:
                if value < low or value > high:
                    raise OverflowError(message)
        return array.astype(target)

    @intrinsic
    def narrow(typing: Any, kind: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
            if isinstance(kind, types.Array):
                return context.compile_internal(builder, narrow_array, signature, args)
            store = Store(context, builder, dtype, name)
            if isinstance(kind, types.BaseTuple):
                parts = zip(cgutils.unpack_tuple(builder, args[0]), kind, strict=True)
                items = [store.convert(*part, OverflowError) for part in parts]
                return context.make_tuple(builder, signature.return_type, items)
            if checked:
                return store.convert(args[0], kind, OverflowError)
            return context.cast(builder, args[0], kind, target)

        if isinstance(kind, types.Array):
            return types.Array(target, kind.ndim, "F" if kind.layout == "F" else "C")(
                kind
            ), generate
        if isinstance(kind, types.BaseTuple):
            return types.UniTuple(target, len(kind))(kind), generate
        return target(kind), generate

    return narrow


@intrinsic
def widen(typing: Any, kind: Any) -> Any:
    """What `.item()` gives in Python. In Numba it keeps a small type."""
    wide = {types.Integer: types.int64, types.Float: types.float64}.get(type(kind), kind)

    def generate(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return impl_ret_borrowed(context, builder, wide, context.cast(builder, args[0], kind, wide))

    return wide(kind), generate


class SmallIntegers:
    def __init__(self, editor: Editor, typemap: Any) -> None:
        self._editor = editor
        self._typemap = typemap
        self._small = {
            name: Small(dtype, True)
            for name, kind in typemap.items()
            if (dtype := small_dtype(kind)) is not None
        }
        assignments = [s for s in editor.statements() if isinstance(s, ir.Assign)]
        # What NumPy's type would be spreads along assignments, and around loops.
        for _ in assignments:
            before = dict(self._small)
            for assignment in assignments:
                if (small := self._result(assignment)) is not None:
                    self._small[assignment.target.name] = small
            if self._small == before:
                break

    def patch(self, statement: Any) -> bool:
        """Narrow the result of this statement if NumPy would. Returns whether it did."""
        if not isinstance(statement, ir.Assign) or (small := self._result(statement)) is None:
            return False
        value = statement.value
        if not (
            is_expression(value, "binop", "inplace_binop", "unary")
            or self._calls(value, *_ARITHMETIC)
        ):
            return False
        if small_dtype(self._typemap[statement.target.name]) == small.dtype:
            return False
        name = f"NumPy may keep this in {small.dtype} (widen it with int() or .astype()), so it"
        narrow = narrower(small.dtype, not small.certain, name)
        statement.value = self._editor.call(narrow, self._editor.bind(value))
        return True

    def _calls(self, value: Any, *functions: Any) -> bool:
        if not is_expression(value, "call"):
            return False
        key = getattr(self._typemap[value.func.name], "typing_key", None)
        return any(key is function for function in functions)

    def _is_in_place_operand(self, call: Any) -> bool:
        return is_operand(getattr(self._editor.definition(call.func), "value", None))

    def _result(self, assignment: Any) -> Small | None:
        """The small type that NumPy would give an integer value, if it might give one."""
        value, kind = assignment.value, self._typemap.get(assignment.target.name)
        if not isinstance(getattr(kind, "dtype", kind), types.Integer):
            return None
        if isinstance(value, ir.Var):
            return self._small.get(value.name)
        if is_expression(value, "phi"):
            operands = [v for v in value.incoming_values if isinstance(v, ir.Var)]
            return self._combine(operands, literals_adapt=False)
        if is_expression(value, "unary"):
            return None if value.fn is operator.not_ else self._small.get(value.value.name)
        if is_expression(value, "binop", "inplace_binop"):
            if value.op == "inplace_binop" and isinstance(
                self._typemap[value.lhs.name], types.Array
            ):
                return self._small.get(value.lhs.name)
            return self._combine([value.lhs, value.rhs], literals_adapt=True)
        if is_expression(value, "call") and self._is_in_place_operand(value):
            return self._small.get(value.args[1].name)
        if self._calls(value, *_ARITHMETIC):
            return self._combine(value.args, literals_adapt=True)
        if self._calls(value, *_SELECTIONS):
            return self._combine(value.args, literals_adapt=False)
        return None

    def _combine(self, operands: list[Any], literals_adapt: bool) -> Small | None:
        smalls = [self._small[v.name] for v in operands if v.name in self._small]
        others = [self._typemap[v.name] for v in operands if v.name not in self._small]
        if not smalls or any(isinstance(k, types.Array) and k.dtype == types.int64 for k in others):
            return None
        dtype = np.result_type(*(small.dtype for small in smalls))
        if dtype.kind == "f" or dtype == np.int64:
            return None
        adapt = all(
            isinstance(getattr(kind, "dtype", kind), types.Boolean | types.IntegerLiteral)
            for kind in others
        )
        certain = all(small.certain for small in smalls) and (
            not others or (literals_adapt and adapt)
        )
        return Small(dtype, certain)
