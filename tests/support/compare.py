import numpy as np

import manyenv

POOL_KEYS = ("valid", "_valid")


def assert_same(got, expected, where="result", atol=0.0):
    """The same nesting, types, dtypes and values."""
    if type(expected) is int and isinstance(got, np.int64):
        # Gymnasium passes on a `final_obs` as the env gave it; ours has the space's dtype.
        got = int(got)
    assert type(got) is type(expected), f"{where}: {type(got)} is not {type(expected)}"
    if isinstance(expected, dict):
        assert got.keys() == expected.keys(), where
        for key in expected:
            assert_same(got[key], expected[key], f"{where}[{key!r}]", atol)
    elif isinstance(expected, tuple | list) or getattr(expected, "dtype", None) == np.dtype(object):
        assert len(got) == len(expected), where
        for i, pair in enumerate(zip(got, expected, strict=True)):
            assert_same(*pair, f"{where}[{i}]", atol)
    elif isinstance(expected, np.ndarray):
        assert (got.dtype, got.shape) == (expected.dtype, expected.shape), where
        if atol and expected.dtype.kind == "f":
            np.testing.assert_allclose(got, expected, rtol=0, atol=atol, err_msg=where)
        else:
            np.testing.assert_array_equal(got, expected, err_msg=where)
    else:
        assert got == expected, where


def play(envs, steps, seed=0):
    """Every result of a seeded run, less the keys that only a pool adds."""
    envs.action_space.seed(seed)
    results = [envs.reset(seed=seed)]
    for _ in range(steps):
        *values, info = envs.step(envs.action_space.sample())
        results.append((*values, {k: v for k, v in info.items() if k not in POOL_KEYS}))
        ended = values[2] | values[3]
        if envs.metadata["autoreset_mode"].value == "Disabled" and ended.any():
            results.append(envs.reset(options={"reset_mask": ended}))
    return results


def assert_compiles_true(cls, steps=30, atol=0.0, **settings):
    """The compiled batch gives what instances of the class give in Python."""
    settings = {"num_envs": 5, "backend": "inline", "autoreset_mode": "SameStep", **settings}
    with (
        manyenv.make(cls, **settings) as compiled,
        manyenv.make(lambda **kwargs: cls(**kwargs), **settings) as python,
    ):
        assert "compiled" in repr(compiled)
        assert "Python" in repr(python)
        assert_same(play(compiled, steps), play(python, steps), atol=atol)
