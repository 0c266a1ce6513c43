import av
import numpy as np
import pytest
from click.testing import CliRunner
from gymnasium.vector import SyncVectorEnv
from support.batches import Climb, Climbs
from support.compare import assert_same, play
from support.tensors import TorchClimbs

import manyenv
from manyenv.cli import main
from manyenv.core.errors import Unsupported


def shade(height):
    return np.full((15, 17, 3), 20 * int(height), np.uint8)


class Drawn(Climb):
    def __init__(self, render_mode=None):
        super().__init__()
        self.render_mode, self.renders = render_mode, 0

    def render(self):
        self.renders += 1
        return shade(self.height)


class DrawnBatch(Climbs):
    def render_at(self, i):
        return shade(self.height[i])


class DrawnTensors(TorchClimbs):
    render_at = DrawnBatch.render_at


def heights(path):
    with av.open(str(path)) as file:
        return [round(f.to_ndarray(format="rgb24").mean() / 20) for f in file.decode(video=0)]


@pytest.mark.parametrize("env", [Drawn, DrawnBatch, DrawnTensors])
def test_a_video_runs_from_the_first_frame_to_the_last(make, env, mode, tmp_path):
    envs = make(env, 3, backend="inline", autoreset_mode=mode, render_mode="rgb_array")
    recorder = manyenv.record_video(envs, tmp_path, [1], every=2)
    envs.reset(seed=0)
    for _ in range(12):
        terminated = envs.step([1, 1, 1])[2]
        if mode == "Disabled":
            envs.reset(mask=terminated)
    assert [path.name for path in recorder.paths] == ["env1-episode0.mp4", "env1-episode2.mp4"]
    assert [heights(path) for path in recorder.paths] == [[1, 3, 5, 7], [0, 2, 4, 6]]


@pytest.mark.parametrize("env", [Drawn, DrawnBatch, "CartPole-v1", "FrozenLake-v1"])
def test_recording_changes_no_result(make, env, tmp_path):
    settings = {"autoreset_mode": "SameStep", "render_mode": "rgb_array"}
    envs = make(env, 3, **settings)
    manyenv.record_video(envs, tmp_path, [0, 2])
    assert_same(play(envs, 25), play(make(env, 3, **settings), 25))
    if env is Drawn:
        assert [count > 0 for count in envs.get_attr("renders")] == [True, False, True]


def test_first_ready_rows_are_recorded_and_close_finishes_the_file(make, tmp_path):
    (tmp_path / "env0-episode0.mp4").write_text("mine")
    settings = {"autoreset_mode": "SameStep", "render_mode": "rgb_array", "batch_size": 1}
    envs = make(Drawn, 2, backend="inline", **settings)
    recorder = manyenv.record_video(envs, tmp_path)
    envs.async_reset(seed=0)
    for _ in range(9):
        _, _, terminated, _, info = envs.recv()
        assert not terminated[0] or info["final_info"]["height"][0] == info["final_obs"][0][0] >= 6
        envs.send([1], info["env_id"])
    envs.close()
    assert [heights(path) for path in recorder.paths] == [[0, 2, 4, 6], [0, 2]]
    assert (tmp_path / "env0-episode0.mp4").read_text() == "mine"


def test_the_command_line(tmp_path):
    arguments = f"run CartPole-v1 -n 1 --episodes 1 --video {tmp_path}"
    output = CliRunner().invoke(main, arguments.split()).stdout
    report = dict(line.split(":", 1) for line in output.splitlines())
    assert len(heights(tmp_path / "env0-episode0.mp4")) == int(report["steps"]) + 1


def test_a_pool_that_does_not_draw_is_refused(make, tmp_path):
    with pytest.raises(ValueError, match="needs render_mode='rgb_array'"):
        manyenv.record_video(make(Climbs), tmp_path)


def test_a_vector_env_that_hides_the_last_frame_is_refused(make, tmp_path):
    envs = make(SyncVectorEnv([lambda: Drawn("rgb_array")], autoreset_mode="SameStep"))
    with pytest.raises(Unsupported, match="last frame"):
        manyenv.record_video(envs, tmp_path)


def test_pools_that_share_a_folder_overwrite_nothing(make, tmp_path):
    pools = [make(Drawn, backend="inline", render_mode="rgb_array") for _ in range(2)]
    recorders = [manyenv.record_video(envs, tmp_path, fps=np.float32(12.5)) for envs in pools]
    for seed, envs in enumerate(pools):
        envs.reset(seed=seed)
    for envs in pools:
        envs.close()
    assert [heights(recorder.paths[0]) for recorder in recorders] == [[0], [1]]


def test_a_restore_ends_the_video(make, tmp_path):
    envs = make(Drawn, backend="inline", render_mode="rgb_array")
    recorder = manyenv.record_video(envs, tmp_path)
    envs.reset(seed=0)
    snapshot = envs.snapshot()
    envs.step([1])
    envs.restore(snapshot)
    envs.step([0])
    envs.close()
    assert [heights(path) for path in recorder.paths] == [[0, 2]]


def test_recording_can_start_again_after_a_stop(make, tmp_path):
    envs = make(Drawn, backend="inline", render_mode="rgb_array")
    first = manyenv.record_video(envs, tmp_path)
    with pytest.raises(RuntimeError, match="recorded already"):
        manyenv.record_video(envs, tmp_path)
    first.stop()
    second = manyenv.record_video(envs, tmp_path)
    envs.reset(seed=0)
    first.stop()
    envs.step([1])
    envs.close()
    assert (first.paths, [heights(path) for path in second.paths]) == ([], [[0, 2]])


def test_a_policy_may_stop_a_recording(make, tmp_path):
    envs = make("CartPole-v1", 1, render_mode="rgb_array")
    recorder = manyenv.record_video(envs, tmp_path)

    def policy(observations):
        recorder.stop()
        return [0]

    assert manyenv.collect(envs, policy, 3).valid.all()
    assert len(recorder.paths) == 1
