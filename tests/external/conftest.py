import contextlib

import pytest
from support.simulators import NUMBER

import manyenv


@pytest.fixture
def stack():
    with contextlib.ExitStack() as stack:
        yield stack


@pytest.fixture(params=["direct", "served"])
def connect(request, stack):
    """Builds an `External`. Returns its learner, and what a simulator calls."""

    def build(observation_space=NUMBER, action_space=NUMBER, **settings):
        api = external = manyenv.External(observation_space, action_space, **settings)
        if request.param == "served":
            server = stack.enter_context(manyenv.serve(external))
            api = stack.enter_context(manyenv.Client(server.url))
        return stack.enter_context(manyenv.to_poll(external)), api

    return build
