import collections
import dataclasses
import math

import numpy as np
import pytest
from support.compare import assert_compiles_true
from support.envs import Blank

import manyenv
from manyenv import PerEnv
from manyenv.sources.compiled.constants import RowFingerprints


class Shop(Blank):
    price: float = 2.0
    units: int = 1
    costs: np.ndarray = np.array([0.0, 1.0, 2.0])
    style: str = "plain"

    def __init__(self, tax=0.0, **parameters):
        super().__init__(**parameters)
        self.kept = 1 - tax

    def start(self, level=0.0):
        self.x = level

    def advance(self, action):
        bonus = 100 if self.style == "fancy" else 0
        return self.price * self.units * self.kept - self.costs[action] + bonus, False

    def restock(self, amount):
        self.x += amount
        return self.np_random.random()


def rewards(envs, action=0):
    envs.reset()
    return envs.step([action] * envs.num_envs)[1].tolist()


def test_each_row_can_have_its_own(make, backend):
    kwargs = {
        "price": PerEnv([1, 2.5, 4.0]),
        "units": 2,
        "tax": PerEnv([0.0, 0.0, 0.5]),
        "costs": PerEnv([[0, 1, 0], [0, 2, 0], [0, 3, 0]]),
    }
    assert rewards(make(Shop, 3, backend=backend, env_kwargs=kwargs), action=1) == [1.0, 3.0, 1.0]


def test_set_attr_reaches_the_kernel_in_every_part_of_a_large_pool(make, backend):
    envs = make(Shop, 700, backend=backend)
    envs.set_attr("price", [5.0, 7], env_ids=[699, 300])
    envs.set_attr("costs", np.array([1.0, 0.0, 0.0]), env_ids=[0])
    expected = [2.0] * 700
    expected[0], expected[300], expected[699] = 1.0, 7.0, 5.0
    assert rewards(envs) == expected
    assert envs.get_attr("price", env_ids=[300, 301]) == (7.0, 2.0)
    assert Shop.costs.tolist() == [0.0, 1.0, 2.0]


def test_a_python_method_works_on_the_rows_own_state(make, backend):
    envs = make(Shop, 2, backend=backend)
    envs.reset(seed=0)
    generator = np.random.default_rng(1)
    assert [envs.call("restock", 2.0, env_ids=[1])[0] for _ in "ab"] == generator.random(2).tolist()
    assert envs.step([0, 0])[0].tolist() == [[0.0], [4.0]]


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("prise", 3.0, "Did you mean 'price'"),
        ("units", 1.5, "holds one int"),
        ("price", "3", "holds one float"),
        ("costs", np.zeros(4), r"shape \(3,\)"),
        ("style", "fancy", "compiled in"),
        ("max_episode_steps", 0, "positive integer or None"),
        ("max_episode_steps", 2.5, "positive integer or None"),
    ],
)
def test_a_bad_set_attr_changes_nothing(make, name, value, message):
    envs = make(Shop, 2)
    with pytest.raises(manyenv.EnvError, match=message):
        envs.set_attr(name, value)
    assert rewards(envs) == [2.0, 2.0]
    assert envs.get_attr("style") == ("plain", "plain")


def test_a_constant_is_chosen_for_the_whole_pool(make):
    assert rewards(make(Shop, 1, env_kwargs={"style": "fancy"})) == [102.0]
    with pytest.raises(manyenv.CompileError, match="style differs between env 0 and env 1"):
        make(Shop, 2, env_kwargs={"style": PerEnv(["plain", "fancy"])})


class Exacting(Blank):
    state: float = -0.0
    parameter: float = 0.0

    def __init__(self, **parameters):
        super().__init__(**parameters)
        self.is_open = np.ones(2).all()

    def advance(self, action):
        self.state *= 2
        signs = math.copysign(10, self.state) + math.copysign(100, self.parameter)
        return signs + ~self.is_open, False


def test_numpy_scalars_and_negative_zeros_stay_as_they_are(make):
    envs = make(Exacting, 2, env_kwargs={"parameter": PerEnv([0.0, -0.0])})
    assert rewards(envs) == [90.0, -110.0]
    assert envs.get_attr("is_open")[0] is np.True_


class Lenient(Blank):
    def __init__(self, **extras):
        super().__init__()
        vars(self).update(extras)

    def advance(self, action):
        return self.wage() + getattr(self, "bonus", 0.0), False

    def wage(self):
        return 1.0

    def grant(self, name, value):
        setattr(self, name, value)


@pytest.mark.parametrize(("name", "value"), [("bonus", 5.0), ("wage", lambda: 2.0)])
def test_an_attribute_that_compiled_code_would_miss_is_refused(make, name, value):
    with pytest.raises(manyenv.CompileError, match=f"{name} differs between env 0 and env 1"):
        make(Lenient, 2, env_kwargs=PerEnv([{}, {name: value}]))
    envs = make(Lenient, 2)
    with pytest.raises(manyenv.EnvError, match=f"self.{name} is compiled in"):
        envs.call("grant", name, value)
    envs.call("grant", "window", value)
    assert rewards(envs) == [1.0, 1.0]


def tariff(rate):
    @dataclasses.dataclass(frozen=True)
    class Tariff:
        percent = rate

        @property
        def share(self):
            return self.percent / 100

    return Tariff


class Taxed(Blank):
    def __init__(self, rule):
        super().__init__()
        self.rule = rule

    def advance(self, action):
        return self.rule.share, False


@pytest.mark.parametrize(
    "rule_for",
    [
        tariff,
        lambda rate: tariff(rate)(),
        lambda rate: collections.deque(maxlen=rate),
        lambda rate: collections.defaultdict(lambda: rate),
        lambda rate: [rate].__getitem__,
        lambda rate: (rate,).__len__,
    ],
)
def test_constants_that_only_look_alike_are_told_apart(rule_for):
    fingerprints = RowFingerprints()
    first, same, other = (fingerprints.of(rule_for(rate)) for rate in (1, 1, 2))
    assert first == same != other


def test_rows_may_have_classes_of_their_own_only_if_those_are_alike(make):
    alike, unlike = ({"rule": PerEnv([tariff(50)(), tariff(rate)()])} for rate in (50, 25))
    assert rewards(make(Taxed, 2, env_kwargs=alike)) == [0.5, 0.5]
    with pytest.raises(manyenv.CompileError, match="rule differs between env 0 and env 1"):
        make(Taxed, 2, env_kwargs=unlike)


def test_rows_need_the_same_sizes(make):
    with pytest.raises(manyenv.CompileError, match="costs differs"):
        make(Shop, 2, env_kwargs={"costs": PerEnv([[0, 1, 2], [0, 1, 2, 3]])})


def test_an_unknown_parameter_gets_the_nearest_match(make):
    with pytest.raises(TypeError, match=r"no parameter 'prize'.*Did you mean 'price'"):
        make(Shop, 2, env_kwargs={"prize": 1.0})


def test_a_table_is_copied_when_the_pool_is_made(make):
    costs = np.array([1.0, 1.0, 1.0])
    envs = make(Shop, 2, env_kwargs={"costs": costs})
    costs[:] = 9.0
    assert rewards(envs) == [1.0, 1.0]
    assert_compiles_true(Shop, env_kwargs={"costs": costs})


def test_options_hold_for_one_reset(make, backend):
    envs = make(Shop, 2, backend=backend, max_episode_steps=1, autoreset_mode="SameStep")
    assert envs.reset(options={"level": 3})[0].tolist() == [[3.0], [3.0]]
    assert envs.step([0, 0])[0].tolist() == [[0.0], [0.0]]


def test_bad_options(make):
    envs = make(Shop, 2)
    with pytest.warns(UserWarning, match="ignores the reset option 'levle'. Did you mean 'level'"):
        envs.reset(options={"levle": 3})
    with pytest.raises(ValueError, match="reset option 'level'"):
        envs.reset(options={"level": "high"})
