"""Random programs of steps, masks, resets, sends and restores, against a simple model."""

import copy

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, precondition, rule, run_state_machine_as_test
from support.envs import CompiledCounter, Counter, lengths

LENGTHS, LIMIT = (1, 2, 3, 4, 6), 4
ROWS = range(len(LENGTHS))
MASKS = st.lists(st.booleans(), min_size=5, max_size=5)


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


class Program(RuleBasedStateMachine):
    def __init__(self, envs):
        super().__init__()
        self.envs, self.mode = envs, envs.autoreset_mode.value
        envs.set_attr("length", LENGTHS)
        envs.reset()
        self.rows, self.flying = [Row(length, self.mode) for length in LENGTHS], {}
        self.save()

    def idle(self, chosen):
        return [row for row in ROWS if chosen[row] and row not in self.flying]

    def able(self, chosen):
        return [
            r for r in self.idle(chosen) if not (self.mode == "Disabled" and self.rows[r].ended)
        ]

    @rule(chosen=MASKS)
    def send(self, chosen):
        able = self.able(chosen)
        self.envs.send([1] * len(able), able[::-1])
        self.flying |= {row: self.rows[row].step() for row in able}

    @rule(chosen=MASKS)
    def async_reset(self, chosen):
        idle = self.idle(chosen)
        self.envs.async_reset(mask=np.isin(ROWS, idle))
        self.flying |= {row: self.rows[row].reset() for row in idle}

    @precondition(lambda self: self.flying)
    @rule(times=st.integers(1, 3))
    def recv(self, times):
        while times and self.flying:
            count, result, times = min(2, len(self.flying)), self.envs.recv(), times - 1
            assert unpack(*result) == [self.flying.pop(row) for row in result[4]["env_id"]]
            assert len(result[1]) == count

    @precondition(lambda self: not self.flying)
    @rule(chosen=MASKS)
    def reset(self, chosen):
        expected = [
            (row.reset() if c else row.rest())[0] for c, row in zip(chosen, self.rows, strict=True)
        ]
        assert self.envs.reset(mask=chosen)[0][:, 1].tolist() == expected

    @precondition(lambda self: not self.flying)
    @rule(chosen=MASKS)
    def step(self, chosen):
        able = self.able(chosen)
        expected = [self.rows[r].step() if r in able else self.rows[r].rest() for r in ROWS]
        assert unpack(*self.envs.step([1] * 5, np.isin(ROWS, able))) == expected

    @precondition(lambda self: not self.flying and self.mode != "Disabled")
    @rule()
    def step_all(self):
        assert unpack(*self.envs.step([1] * 5)) == [row.step() for row in self.rows]

    @precondition(lambda self: not self.flying)
    @rule()
    def save(self):
        self.snapshot, self.saved = self.envs.snapshot(), copy.deepcopy(self.rows)

    @precondition(lambda self: not self.flying)
    @rule()
    def restore(self):
        self.rows = copy.deepcopy(self.saved)
        assert self.envs.restore(self.snapshot)[:, 1].tolist() == [row.count for row in self.rows]

    @precondition(lambda self: not self.flying)
    @rule(origin=st.sampled_from(ROWS), chosen=MASKS.filter(any))
    def branch(self, origin, chosen):
        for row in self.idle(chosen):
            self.rows[row] = copy.deepcopy(self.saved[origin])
        observations = self.envs.restore(self.snapshot[[origin]], self.idle(chosen))
        assert observations[:, 1].tolist() == [row.count for row in self.rows]


@pytest.mark.parametrize("env", [Counter, CompiledCounter])
def test_the_pool_follows_the_model(make, env, backend, mode):
    envs = make(
        env,
        5,
        backend=backend,
        num_workers=2,
        batch_size=2,
        autoreset_mode=mode,
        env_kwargs=lengths(*LENGTHS),
        max_episode_steps=LIMIT,
        episode_stats=True,
        # With no fault, restarts must change nothing.
        on_error="restart" if backend == "threads" else "raise",
    )
    run_state_machine_as_test(
        lambda: Program(envs), settings=settings(max_examples=12, stateful_step_count=40)
    )
