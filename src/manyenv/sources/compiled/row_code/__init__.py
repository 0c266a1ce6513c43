"""A `CompiledEnv`'s kernel, in plain Python that is compiled together with the env's methods."""

from manyenv.compiler.library.registry import LIBRARY_PACKAGES

LIBRARY_PACKAGES.append(f"{__name__}.")
