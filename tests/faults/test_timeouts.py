import os
import signal
import time

import pytest
from support.envs import CompiledCounter, Scripted, only_in, sleep_for
from support.faults import FAULTS, Fragile

import manyenv


@pytest.mark.parametrize("where", ["on_build", "on_reset", "on_step", "call", "recv"])
def test_an_env_that_hangs_is_an_error_at_the_deadline(make, where):
    def run():
        hooks = {where.replace("recv", "on_step"): FAULTS["freeze"]}
        envs = make(Scripted, 4, num_workers=2, timeout=0.5, env_kwargs=only_in(3, 4, **hooks))
        envs.reset()
        if where == "call":
            envs.call("evaluate", FAULTS["hang"], env_ids=[3])
        if where == "recv":
            envs.send([0] * 4)
            envs.recv()
        envs.step([0] * 4)

    with pytest.raises(manyenv.EnvError, match=r"env 3 is lost.*timeout of 0.5 s") as caught:
        run()
    assert caught.value.env_id == 3


def test_a_hang_is_found_while_other_rows_flow(make):
    envs = make(Fragile, 2, num_workers=2, batch_size=1, timeout=0.3)
    envs.call("arm", "step", "hang", env_ids=[1])
    envs.async_reset()

    def flow():
        while True:
            envs.send([0], envs.recv()[4]["env_id"])

    with pytest.raises(manyenv.EnvError, match="env 1 is lost"):
        flow()
    assert envs.closed


def test_a_stopped_worker_counts_as_hung(make):
    envs = make(Fragile, 1, timeout=0.3)
    envs.reset()
    os.kill(*envs.call("pid"), signal.SIGSTOP)
    with pytest.raises(manyenv.EnvError, match="timeout"):
        envs.step([0])


def test_the_deadline_is_for_each_call_and_not_for_the_batch_or_a_pause(make):
    envs = make(Scripted, 8, num_workers=1, timeout=1, env_kwargs={"on_step": sleep_for(0.2)})
    envs.reset()
    assert envs.step([0] * 8)[4]["valid"].all()
    envs.send([0], [0])
    time.sleep(1.3)
    assert envs.recv()[4]["valid"].all()


class Endless(CompiledCounter):
    def advance(self, action):
        while action:
            self.np_random.random()
        return 0.0, False


def test_auto_puts_a_compiled_env_where_it_can_be_killed(make):
    envs = make(Endless, 1, timeout=1)
    assert envs.backend == "processes"
    envs.reset()
    with pytest.raises(manyenv.EnvError, match="timeout"):
        envs.step([1])
