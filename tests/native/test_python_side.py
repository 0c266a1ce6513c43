"""Reaching, saving and restoring compiled rows, all of which happens in Python."""

import numpy as np
import pytest
from gymnasium import wrappers
from support.compare import assert_same, play
from support.plain_envs import GlobalDraws, Walk

import manyenv
from manyenv.compiler import CompiledRows
from manyenv.sources.native.inspection import closing_may_read

ACTIONS = np.array([0, 1, 2, 1, 1])


def steps(envs, count=10):
    return [envs.step(ACTIONS) for _ in range(count)]


def test_attributes_methods_and_frames_are_those_of_the_rows_state(both):
    def script(envs):
        return [
            play(envs, 3),
            envs.get_attr("position"),
            envs.call("push", 0.5, env_ids=[3, 1]),
            envs.render(),
            steps(envs),
            envs.set_attr("position", 1, env_ids=[2]),
            steps(envs),
            envs.get_attr("episodes"),
        ]

    assert_same(*map(script, both(Walk, render_mode="rgb_array")))


def test_a_changed_constant_is_compiled_again_but_only_once(both):
    def script(envs):
        results = play(envs, 3)
        for edge in (0.5, 4.0, 1.25):
            envs.set_attr("edge", edge)
            results += steps(envs)
        return results

    compiled, python = both(Walk)
    assert_same(script(compiled), script(python))
    assert "Compiles since then: 1." in compiled.explain()


def test_a_changed_global_takes_effect_at_the_next_reset_of_every_row(both):
    settings = {"bonus": 1.0}
    pools = both(
        Walk, wrappers=[lambda env: wrappers.TransformReward(env, lambda r: r + settings["bonus"])]
    )
    assert_same(*(play(envs, 3) for envs in pools))
    settings["bonus"] = 2.0
    assert_same(*(play(envs, 3) for envs in pools))


def test_a_change_that_cannot_be_compiled_sends_the_pool_back_to_python(both, tmp_path):
    def logged(reward):
        (tmp_path / "log").write_text("written")
        return -reward

    compiled, python = both(Walk, wrappers=[lambda env: wrappers.TransformReward(env, abs)])
    for envs in compiled, python:
        play(envs, 3)
        envs.set_attr("func", logged)
    with pytest.warns(UserWarning, match="Walk runs in Python from now on"):
        assert_same(steps(compiled), steps(python))
    assert "gone back to Python" in compiled.explain()
    assert "machine code" not in compiled.explain()
    assert_same(compiled.get_attr("position"), python.get_attr("position"))


def test_snapshots_pass_between_compiled_and_python_pools(both, tmp_path):
    compiled, python = both(Walk, max_episode_steps=5)
    play(compiled, 9)
    compiled.snapshot().save(tmp_path / "run.snapshot")
    expected = steps(compiled)
    for envs in compiled, python:
        envs.restore(manyenv.Snapshot.load(tmp_path / "run.snapshot"))
        assert_same(steps(envs), expected)
    play(python, 4, seed=9)
    compiled.restore(python.snapshot())
    assert_same(steps(compiled), steps(python))
    assert "Compiles since" not in compiled.explain()


def test_restoring_functions_and_helper_objects_compiles_nothing_again(run_script):
    printed = run_script("""
        import dataclasses, gymnasium, numpy as np, manyenv
        from gymnasium import wrappers

        @dataclasses.dataclass
        class Purse:
            coins: float = 0.0

            def add(self, coins):
                self.coins += coins
                return self.coins

        class Saver(gymnasium.Wrapper):
            def __init__(self, env):
                super().__init__(wrappers.TransformReward(env, lambda reward: reward / 2))
                self.purse = Purse()

            def step(self, action):
                observation, reward, *rest = self.env.step(action)
                return observation, self.purse.add(reward), *rest

        for backend in "inline", "processes":
            settings = {"wrappers": [Saver], "backend": backend, "num_workers": 1}
            with manyenv.make("CartPole-v1", 2, compile=True, **settings) as envs:
                envs.reset(seed=0)
                envs.step([0, 1])
                snapshot = envs.snapshot()
                for _ in range(2):
                    envs.restore(snapshot)
                    print(envs.step([0, 1])[1].tolist())
                print("Compiles since" in envs.explain())
    """)
    assert printed.splitlines() == ["[1.0, 1.0]", "[1.0, 1.0]", "False"] * 2


def test_a_snapshot_holds_the_rows_streams(make):
    envs = make(GlobalDraws, 5, compile=True, backend="inline")
    play(envs, 2)
    snapshot, expected = envs.snapshot(), steps(envs)
    envs.restore(snapshot)
    assert_same(steps(envs), expected)


TOTALS = []


def note_total(env):
    TOTALS.append(env.steps)


@pytest.mark.parametrize(
    ("close", "may_read"),
    [
        (lambda self: TOTALS.append(self.steps), True),
        (lambda self: TOTALS.append(self.total), True),
        (lambda self: TOTALS.extend(self.steps for _ in "a"), True),
        (lambda self: TOTALS.append(self.__dict__["steps"]), True),
        (lambda self: note_total(self), True),
        (lambda self: note_total(self.unwrapped), True),
        (lambda self: self.render_mode and self.window.close(), False),
    ],
)
def test_whether_close_may_read_the_state(close, may_read):
    cls = type("Summarised", (Walk,), {"close": close, "total": property(lambda self: self.steps)})
    layers = cls, wrappers.PassiveEnvChecker, wrappers.TimeLimit
    assert closing_may_read(layers, {"steps", "env"}) == may_read


def test_close_sees_the_rows_last_state(make):
    totals = []

    class Summarised(Walk):
        def close(self):
            totals.append(self.steps)

    envs = make(Summarised, 2, compile=True, backend="inline", env_kwargs={"edge": 99})
    play(envs, 3)
    envs.close()
    assert totals.count(3) == 2


def test_envs_that_were_built_beforehand(make):
    built = [Walk() for _ in range(3)]
    envs = make([lambda env=env: env for env in built], compile=True, backend="inline")
    assert_same(play(envs, 10), play(make(Walk, 3, backend="inline"), 10))


def test_a_number_is_read_without_the_rest_of_its_row(both, monkeypatch):
    compiled, python = both(Walk, 3, max_episode_steps=5)
    assert_same(play(compiled, 7), play(python, 7))
    monkeypatch.setattr(CompiledRows, "load", None)
    for name in ("steps", "_elapsed_steps"):
        assert compiled.get_attr(name) == python.get_attr(name)
    monkeypatch.undo()
    assert_same(play(compiled, 3), play(python, 3))
