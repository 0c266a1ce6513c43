"""Numba's pipeline, with our passes added, for every function that the user wrote."""

import sysconfig
import types as python_types
from typing import Any

from numba.core import compiler, errors, lowering, typed_passes, untyped_passes
from numba.core.callconv import CPUCallConv
from numba.core.compiler_machinery import FunctionPass, register_pass
from numba.core.cpu import CPUContext
from numba.core.registry import CPUDispatcher

from manyenv.sources.compiled.compiler import diagnostics
from manyenv.sources.compiled.compiler.bytecode import resolve_super, without_keyword_only
from manyenv.sources.compiled.compiler.checks import Checker
from manyenv.sources.compiled.compiler.frame import Frame
from manyenv.sources.compiled.compiler.rewrites import Rewriter
from manyenv.sources.compiled.compiler.unbound import guard_unbound_locals
from manyenv.sources.compiled.constants import is_library

_OPTIONS = {"nopython": True, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class Functions:
    """The dispatchers of one compilation. Each is new, so none holds a stale constant."""

    def __init__(self, cls: type) -> None:
        self._cls = cls
        # Whether any calls what was taught to Numba from outside, which the cache key cannot see.
        self.extended = False
        self._dispatchers: dict[Any, Any] = {}
        self._pipeline = type("Pipeline", (_UserPipeline,), {"compiled": self})

    def is_foreign(self, function: Any) -> bool:
        """Whether this is from an installed package, other than one that the env is from."""
        homes = tuple(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib"))
        own = {base.__module__.partition(".")[0] for base in self._cls.__mro__} - {"gymnasium"}
        installed = function.__code__.co_filename.startswith(homes)
        return installed and function.__module__.partition(".")[0] not in own

    def __call__(self, value: Any) -> Any:
        """A dispatcher for a user's function; any other value as it is."""
        if not isinstance(value, python_types.FunctionType) or is_library(value):
            return value
        if value not in self._dispatchers:
            self._dispatchers[value] = CPUDispatcher(
                without_keyword_only(resolve_super(value, self._cls)),
                targetoptions=dict(_OPTIONS),
                pipeline_class=self._pipeline,
            )
        return self._dispatchers[value]


def compile_glue(function: Any, frame: Frame) -> Any:
    """Compile generated code that takes a frame. It needs none of the passes for users' code."""
    dispatcher = CPUDispatcher(function, targetoptions={**_OPTIONS, "forceinline": True})
    dispatcher.compile((frame,))
    return dispatcher.overloads[(frame,)]


class _UserPipeline(compiler.CompilerBase):
    compiled: Functions

    def compile_extra(self, function: Any) -> Any:
        self.state.compiled = self.compiled
        # Whatever sees the frame must be inlined, or the frame stays in memory.
        self.state.flags.forceinline = any(isinstance(kind, Frame) for kind in self.state.args)
        try:
            return super().compile_extra(function)
        except errors.ForceLiteralArg:
            raise
        except Exception as error:
            if self.compiled.is_foreign(function):
                raise diagnostics.refuse_foreign(function) from None
            raise diagnostics.locate(error, function) from None

    def define_pipelines(self) -> list[Any]:
        manager = compiler.DefaultPassBuilder.define_nopython_pipeline(self.state)
        manager.add_pass_after(_Rewrite, untyped_passes.InlineClosureLikes)
        ours = {
            typed_passes.NopythonTypeInference: _InferAndCheck,
            typed_passes.NativeLowering: _Lower,
        }
        manager.passes = [(ours.get(step, step), text) for step, text in manager.passes]
        manager.finalize()
        return [manager]


@register_pass(mutates_CFG=False, analysis_only=False)
class _Rewrite(FunctionPass):
    _name = "manyenv_rewrite"

    def __init__(self) -> None:
        super().__init__()

    def run_pass(self, state: Any) -> bool:
        Rewriter(state.func_ir, state.compiled).run()
        guard_unbound_locals(state.func_ir)
        # Takes in the compiled functions that the rewrite has just made.
        state.typingctx.refresh()
        return True


@register_pass(mutates_CFG=True, analysis_only=False)
class _InferAndCheck(typed_passes.NopythonTypeInference):
    _name = "manyenv_infer_and_check"

    def run_pass(self, state: Any) -> bool:
        declared = state.return_type
        super().run_pass(state)
        state.compiled.extended |= any(map(_is_extended, state.typemap.values()))
        if Checker(state.func_ir, state.typemap).run():
            state.typingctx.refresh()
            state.return_type = declared
            super().run_pass(state)
        return True


def _is_extended(kind: Any) -> bool:
    templates = getattr(kind, "templates", None) or [getattr(kind, "template", None)]
    overloads = filter(None, (getattr(t, "_overload_func", None) for t in templates))
    # Those that Numba generates have no module.
    return any(
        f.__module__ and not f.__module__.startswith(("numba.", "manyenv.")) for f in overloads
    )


class _LocatingCalls(CPUCallConv):
    """Gives each exception raised in a user's function, a bad index too, its file and line."""

    def set_static_user_exc(
        self, builder: Any, exc: Any, exc_args: Any = None, loc: Any = None, func_name: Any = None
    ) -> None:
        lower = self.context.lower
        if builder is lower.builder:
            loc, func_name = lower.loc, lower.fndesc.qualname
        if exc is not None and exc.__module__ != "builtins":
            # By name alone: the class may not exist wherever the cached code is loaded.
            exc, exc_args = Exception, (f"{exc.__name__}:", *(exc_args or ()))
        super().set_static_user_exc(builder, exc, exc_args, loc, func_name)


class _LocatingContext(CPUContext):
    call_conv = property(_LocatingCalls)


class _LocatingLower(lowering.Lower):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # The context is this function's own copy.
        self.context.__class__ = _LocatingContext
        self.context.lower = self
        self.context.error_model = type(self.context.error_model)(self.context.call_conv)


@register_pass(mutates_CFG=True, analysis_only=False)
class _Lower(typed_passes.NativeLowering):
    _name = "manyenv_lower"
    lowering_class = _LocatingLower
