import contextlib

import pytest

import manyenv


@pytest.fixture
def to_poll():
    """`manyenv.to_poll`, for pollers that close when the test ends."""
    with contextlib.ExitStack() as stack:
        yield lambda *args, **kwargs: stack.enter_context(manyenv.to_poll(*args, **kwargs))
