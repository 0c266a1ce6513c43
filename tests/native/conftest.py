import pytest


@pytest.fixture
def both(make):
    """A compiled pool, and a Python pool of the same envs."""

    def build(env, num_envs=5, backend="inline", **settings):
        compiled = make(env, num_envs, compile=True, backend=backend, **settings)
        assert "compiled Python" in repr(compiled)
        return compiled, make(env, num_envs, backend="inline", **settings)

    return build
