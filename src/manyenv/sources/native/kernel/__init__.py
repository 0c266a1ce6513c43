"""What one row does for a command, in plain Python that is compiled together with the env.

It handles the usual values itself, and hands any other to the Python shard's own checks.
"""

from manyenv.compiler.library.registry import LIBRARY_PACKAGES

LIBRARY_PACKAGES.append(f"{__name__}.")
