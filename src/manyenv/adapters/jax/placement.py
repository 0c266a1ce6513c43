"""Where a call runs: on which platform, and on which devices.

The FFI or a callback is chosen once XLA's target is known, which is after tracing.
`jax.lax.platform_dependent` would not tell the number of devices, and would give a program on the
CPU the callback's effects too.
"""

import functools
from collections.abc import Callable
from typing import Any

import jax
import jax.numpy as jnp
from jax.extend.core import Primitive, jaxpr_as_fun
from jax.interpreters import mlir
from jax.sharding import NamedSharding, PartitionSpec

Call = Callable[..., list[Any]]

_call = Primitive("manyenv_call")
_call.multiple_results = True


def ffi_or_callback(through_ffi: Call, through_python: Call, *arguments: Any) -> list[Any]:
    """Both take the arguments and give the same results. Our FFI handlers run on the CPU alone."""
    leaves, tree = jax.tree.flatten(arguments)

    def from_leaves(*given: Any) -> list[Any]:
        return through_python(*jax.tree.unflatten(tree, given))

    program = jax.make_jaxpr(through_ffi)(*arguments)
    return list(_call.bind(*leaves, program=program, through_python=from_leaves))


def over_lanes(call: Call, size: int, mapped: list[bool], arguments: list[Any], *rest: Any) -> Any:
    """For `vmap`: `call(lanes, *rest)`, where every one of `lanes` has the mapped axis first.

    If a mesh with explicit axes splits that axis, each device runs its own part.
    """

    def run(size: int, given: list[Any], *rest: Any) -> list[Any]:
        each = zip(given, mapped, strict=True)
        return call([x if has else jnp.broadcast_to(x, (size, *x.shape)) for x, has in each], *rest)

    first = mapped.index(True) if any(mapped) else None
    sharding = None if first is None else jax.typeof(arguments[first]).sharding
    if first is None or sharding is None or not any(sharding.spec[:1]):
        return run(size, arguments, *rest)
    mesh, split = sharding.mesh, PartitionSpec(sharding.spec[0])
    specs = [split if has_axis else PartitionSpec() for has_axis in mapped]
    placed = jax.sharding.reshard(arguments, [NamedSharding(mesh, spec) for spec in specs])
    return jax.shard_map(
        lambda given, rest: run(len(given[first]), given, *rest),
        mesh=mesh,
        in_specs=(specs, PartitionSpec()),
        out_specs=split,
        check_vma=False,
    )(placed, rest)


def _lower_for_cpu(context: Any, *arguments: Any, program: Any, through_python: Call) -> Any:
    devices = getattr(context.module_context.axis_context, "num_devices", 1)
    # XLA cannot split a side effect among devices. It runs a callback on the first.
    function = through_python if program.effects and devices > 1 else jaxpr_as_fun(program)
    return mlir.lower_fun(function)(context, *arguments)


def _lower(context: Any, *arguments: Any, program: Any, through_python: Call) -> Any:
    return mlir.lower_fun(through_python)(context, *arguments)


def _run_eagerly(*arguments: Any, **parameters: Any) -> Any:
    with jax.disable_jit(False):
        return jax.jit(functools.partial(_call.bind, **parameters))(*arguments)


_call.def_impl(_run_eagerly)
_call.def_effectful_abstract_eval(lambda *_, program, **__: (program.out_avals, program.effects))
mlir.register_lowering(_call, _lower)
mlir.register_lowering(_call, _lower_for_cpu, platform="cpu")
