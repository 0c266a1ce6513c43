"""A saved row goes on bit for bit in another row, shard or process."""

import contextlib
import pickle

import gymnasium
import numpy as np
import pytest
from support.compare import assert_same

from manyenv.core.buffers import lay_out
from manyenv.core.commands import SEEDED_RESET, STEP_THEN_RESET
from manyenv.core.recipe import RowKwargs
from manyenv.core.shard import Assign, Call, Load, Placement, Save, StepRequest
from manyenv.frontend.families import mujoco as family
from manyenv.frontend.request import Request

RESULTS = ("observations_0", "rewards", "terminated", "truncated")


def build(env_id, block, **kwargs):
    source = family.choose(Request(gymnasium.spec(env_id), block.stop, RowKwargs(kwargs), 20))
    shard = source.build(Placement(block, block.stop, 2, memoryview(bytearray(8)).cast("q")))
    arrays = lay_out(shard.description.columns(), len(block))
    shard.attach(arrays)
    arrays["commands"][:] = SEEDED_RESET
    arrays["seeds"][:, 0] = block
    shard.run(StepRequest())
    arrays["commands"][:] = STEP_THEN_RESET
    return shard, arrays


def run(shard, arrays, place, steps):
    rng, actions, results = np.random.default_rng(0), arrays["actions_0"], []
    for _ in range(steps):
        actions[:] = rng.uniform(-0.4, 0.4, actions.shape[1])
        shard.run(StepRequest())
        results.append([arrays[name][place].copy() for name in RESULTS])
    return results


@pytest.fixture
def shard_of():
    with contextlib.ExitStack() as stack:

        def open_shard(*args, **kwargs):
            shard, arrays = build(*args, **kwargs)
            stack.callback(shard.close)
            return shard, arrays

        yield open_shard


@pytest.mark.parametrize("env_id", family.ids())
@pytest.mark.parametrize("steps", [0, 15])
def test_another_row_of_another_shard(shard_of, env_id, steps):
    first, second = shard_of(env_id, range(2)), shard_of(env_id, range(4, 7))
    first[0].assign(Assign([1], "frame_skip", [3]))
    run(*first, 1, steps)
    state = first[0].save(Save([1]))
    assert all(array.dtype.kind in "buif" and len(array) == 1 for array in state.values())
    picture = first[0].call(Call([1], "data", (), {}))[0].geom_xpos
    expected = run(*first, 1, 30)
    second[0].load(Load([6], state))
    assert_same(second[0].call(Call([6], "data", (), {}))[0].geom_xpos, picture)
    assert_same(run(*second, 2, 30), expected)
    assert second[0].call(Call([6, 5], "np_random_seed", (), {})) == [1, 5]


def test_another_process(shard_of, run_script, tmp_path, request):
    shard, arrays = shard_of("Humanoid-v5", range(2))
    run(shard, arrays, 1, 12)
    np.savez(tmp_path / "state.npz", **shard.save(Save([1])))
    script = """
        import pickle
        import numpy as np
        from mujoco_tasks.test_snapshot import Load, build, run

        shard, arrays = build("Humanoid-v5", range(1), width=64, render_mode="rgb_array")
        shard.load(Load([0], dict(np.load("state.npz"))))
        print(pickle.dumps(run(shard, arrays, 0, 30)).hex())
    """
    printed = run_script(script, PYTHONPATH=str(request.path.parents[1]))
    assert_same(pickle.loads(bytes.fromhex(printed)), run(shard, arrays, 1, 30))


def test_a_state_that_does_not_fit_changes_nothing(shard_of, edited_xml):
    shard, _ = shard_of("Ant-v5", range(2))
    before = shard.save(Save([0, 1]))
    heavy = edited_xml("ant.xml", ('density="5.0"', 'density="6.0"'))
    others = [
        (shard_of("Hopper-v5", range(5, 7))[0].save(Save([5, 6])), "another kind of env"),
        (shard_of("Ant-v5", range(5, 7), xml_file=heavy)[0].save(Save([5, 6])), "another task"),
        (shard_of("Ant-v5", range(5, 7), main_body=2)[0].save(Save([5, 6])), "another task"),
        (shard.save(Save([1])), "of shape"),
    ]
    for state, message in others:
        with pytest.raises(ValueError, match=message):
            shard.load(Load([0, 1], state))
    assert_same(shard.save(Save([0, 1])), before)


def test_an_order_for_some_rows_leaves_the_others_buffers(shard_of):
    shard, arrays = shard_of("Hopper-v5", range(4, 8))
    for name in RESULTS:
        arrays[name][:] = 1
    report = shard.run(StepRequest(np.array([7, 5])))
    assert [block.rows.tolist() for block in report.infos] == [[5, 7]]
    for name in RESULTS:
        assert (arrays[name][[0, 2]] == 1).all()
        assert (arrays[name][[1, 3]] != 1).all()
