"""Random programs of steps, masks, resets and sends, against a model that is too simple to err."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.envs import CompiledCounter, Counter, lengths

import manyenv

LENGTHS, LIMIT = (1, 2, 3, 4, 6), 4
ROWS = range(len(LENGTHS))
MASKS = st.lists(st.booleans(), min_size=5, max_size=5)
PROGRAMS = st.lists(
    st.tuples(st.sampled_from(["step", "step", "all", "reset", "send", "recv", "restart"]), MASKS),
    max_size=40,
)


class Row:
    """Results are (step, reward, terminated, truncated, valid, final step, episode return)."""

    def __init__(self, length, mode):
        self.length, self.mode = length, mode
        self.reset()

    def reset(self):
        self.count, self.total, self.ended = 0, 0, False
        return self.rest()

    def rest(self):
        return self.count, 0, False, False, False, None, None

    def step(self):
        if self.ended:
            return self.reset()
        self.count += 1
        reward = 10 * self.count + 1
        self.total += reward
        flags = self.count == self.length, self.count == LIMIT
        self.ended = any(flags)
        final, total = None, self.total if self.ended else None
        if self.ended and self.mode == "SameStep":
            final = self.count
            self.reset()
        return self.count, reward, *flags, True, final, total


def unpack(observations, rewards, terminated, truncated, info):
    results = []
    for i, count in enumerate(observations[:, 1]):
        final = info["final_obs"][i][1] if "final_obs" in info and info["_final_obs"][i] else None
        assert final is None or info["final_info"]["step"][i] == final
        assert "step" not in info or not info["_step"][i] or info["step"][i] == count
        total = info["episode"]["r"][i] if "episode" in info and info["_episode"][i] else None
        results.append(
            (count, rewards[i], terminated[i], truncated[i], info["valid"][i], final, total)
        )
    return results


@pytest.mark.parametrize("env", [Counter, CompiledCounter])
def test_the_pool_follows_the_model(env, backend, mode):
    @settings(max_examples=40)
    @given(PROGRAMS)
    def run(program):
        envs.reset()
        rows, flying = [Row(length, mode) for length in LENGTHS], {}
        for operation, chosen in program:
            idle = [row for row in ROWS if chosen[row] and row not in flying]
            able = [row for row in idle if not (mode == "Disabled" and rows[row].ended)]
            if operation == "send":
                envs.send([1] * len(able), able[::-1])
                flying |= {row: rows[row].step() for row in able}
            elif operation == "restart":
                envs.async_reset(mask=np.isin(ROWS, idle))
                flying |= {row: rows[row].reset() for row in idle}
            elif flying:
                expected_count = min(2, len(flying))
                result = envs.recv()
                assert unpack(*result) == [flying.pop(row) for row in result[4]["env_id"]]
                assert len(result[1]) == expected_count
            elif operation == "reset":
                expected = [(rows[r].reset() if r in idle else rows[r].rest())[0] for r in ROWS]
                assert envs.reset(mask=chosen)[0][:, 1].tolist() == expected
            elif operation == "all" and mode != "Disabled":
                assert unpack(*envs.step([1] * 5)) == [row.step() for row in rows]
            else:
                expected = [rows[row].step() if row in able else rows[row].rest() for row in ROWS]
                assert unpack(*envs.step([1] * 5, np.isin(ROWS, able))) == expected

    with manyenv.make(
        env,
        5,
        backend=backend,
        num_workers=2,
        batch_size=2,
        autoreset_mode=mode,
        env_kwargs=lengths(*LENGTHS),
        max_episode_steps=LIMIT,
        episode_stats=True,
    ) as envs:
        run()
