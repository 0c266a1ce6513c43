import jax
import pytest

import manyenv


@pytest.fixture
def make_sim(make):
    def build(*args, mode="SameStep", info=None, **kwargs):
        return manyenv.to_jax(make(*args, **{"backend": "inline", **kwargs}), mode, info=info)

    return build


@pytest.fixture
def x64():
    jax.config.update("jax_enable_x64", True)
    yield
    jax.config.update("jax_enable_x64", False)


@pytest.fixture
def fails():
    """Asserts that a call raises once it runs, which JAX may put off."""

    def check(message, function, *args):
        # JAX raises the second for a program that it has run before.
        with pytest.raises((jax.errors.JaxRuntimeError, ValueError), match=message):
            jax.block_until_ready(function(*args))

    return check
