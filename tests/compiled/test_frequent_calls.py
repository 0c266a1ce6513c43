"""A call that is made often is compiled, and gives what it gave in Python."""

import types
import weakref

import gymnasium
import numpy as np
import pytest
from support.compiling import assert_identical
from support.envs import Blank

import manyenv
from manyenv.sources.compiled.calls import frequent
from manyenv.sources.compiled.calls.recycling import RowArrays

PRICES = [1.0]


class Board(Blank):
    cells: np.ndarray = manyenv.array(3, np.int8)
    asked: int

    def __init__(self, market=None, **parameters):
        super().__init__(**parameters)
        self.tax, self.market = 0.5, market

    def advance(self, action):
        self.cells[self.np_random.integers(3)] ^= 1
        return 0.0, False

    def action_masks(self):
        return self.cells == 0

    def legal(self, least):
        """Its results differ in form, and it changes the state."""
        self.asked += 1
        found = [i for i in range(least, 3) if not self.cells[i]]
        return found or self.np_random.random()

    def price(self):
        if self.tax < 0:
            raise ValueError("no price")
        return PRICES[0] + self.tax + self.market.fee

    def key(self):
        self.asked += 1
        return (self.asked * 2**40 * 3**30 + int(self.cells[0])) % 1_000_000_007

    def logged(self):
        return open(__file__).close()


@pytest.fixture(autouse=True)
def _compile_early(monkeypatch):
    monkeypatch.setattr(frequent, "LEAST_CALLS", 2)
    monkeypatch.setattr(frequent, "LEAST_ROWS", 2)


@pytest.fixture
def market():
    return types.SimpleNamespace(fee=0.0)


@pytest.fixture(params=["columns", "rows"])
def envs(request, make, market):
    wrappers = [gymnasium.Wrapper] * (request.param == "rows")
    pool = make(Board, 5, wrappers=wrappers, env_kwargs={"market": market}, compile=True)
    pool.reset(seed=0)
    return pool


def test_results_and_effects_are_those_of_python(make, envs):
    python = make(lambda: Board(), 5, backend="inline")
    python.reset(seed=0)
    kept = []
    for step in range(8):
        for name, *args in (("action_masks",), ("legal", 1), ("asked",), ("logged",)):
            ids = [4, 0, 1] if step % 3 == 2 else None
            kept.append([pool.call(name, *args, env_ids=ids) for pool in (envs, python)])
        assert_identical(envs.step([0] * 5), python.step([0] * 5))
    for got, expected in kept:
        assert_identical(got, expected)
    assert "call('action_masks') runs as machine code" in envs.explain()
    assert "call('legal', 1) runs as machine code" in envs.explain()
    assert "call('logged') stays in Python" in envs.explain()


def test_a_call_whose_ints_pass_64_bits_stays_in_python(make, envs):
    python = make(lambda: Board(), 5, backend="inline")
    python.reset(seed=0)
    for _ in range(4):
        assert envs.call("key") == python.call("key")
    assert "call('key') stays in Python: compiled, it raised" in envs.explain()


def test_it_sees_a_changed_global_or_attribute(envs, market):
    def prices():
        return [envs.call("price") for _ in range(3)][-1]

    assert prices() == (1.5,) * 5
    assert "call('price') runs as machine code" in envs.explain()
    try:
        PRICES[0] = 2.0
        assert envs.call("price") == prices() == (2.5,) * 5
    finally:
        PRICES[0] = 1.0
    prices()
    market.fee = 7.0
    assert envs.call("price") == (8.5,) * 5
    market.fee = 0.0
    prices()
    envs.set_attr("tax", [1.0, -1.0], env_ids=[1, 2])
    assert envs.call("price", env_ids=[0, 1]) == (1.5, 2.0)
    with pytest.raises(manyenv.EnvError, match="no price") as caught:
        prices()
    assert caught.value.env_id == 2


def reshape(array):
    array.resize((3, 1), refcheck=False)


@pytest.mark.parametrize(
    "use", [lambda a: a, lambda a: a[1:], memoryview, reshape, lambda a: a.setflags(write=False)]
)
def test_an_array_is_used_again_only_if_nothing_could_tell(use):
    values = np.zeros((4, 3))
    arrays = RowArrays(values)
    assert len({id(arrays.copies()[2]) for _ in range(3)}) == 1
    kept = use(arrays.copies()[2])
    values += 1
    again = arrays.copies()[2]
    assert (again.tolist(), again.flags.writeable) == ([1, 1, 1], True)
    assert kept is None or not np.any(kept)


def test_an_array_with_a_weak_reference_is_not_filled_again():
    values = np.zeros((4, 3))
    arrays = RowArrays(values)
    weak = weakref.ref(arrays.copies()[2])
    values += 1
    for _ in range(5):
        arrays.copies()
        assert weak() is None or not weak().any()
