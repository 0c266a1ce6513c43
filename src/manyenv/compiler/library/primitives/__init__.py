"""The operations that models are written in. `evaluate/primitives` carries them out.

Nothing here checks its arguments as the program runs: that is the models' work.
"""

from manyenv.compiler.library.primitives.arrays import *  # noqa: F403
from manyenv.compiler.library.primitives.compile_time import *  # noqa: F403
from manyenv.compiler.library.primitives.machine import *  # noqa: F403
from manyenv.compiler.library.primitives.numbers import *  # noqa: F403
from manyenv.compiler.library.primitives.objects import *  # noqa: F403
