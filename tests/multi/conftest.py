import contextlib

import pytest

import manyenv


@pytest.fixture
def make_multi():
    """Inline unless a test says otherwise, and closed when it ends."""
    with contextlib.ExitStack() as stack:

        def build(*args, backend="inline", **kwargs):
            return stack.enter_context(manyenv.make_multi(*args, backend=backend, **kwargs))

        yield build
