"""Simulators that call the learner: on threads, and from other processes over HTTP.

Each reward repeats the action before it and each observation counts the steps, so the learner can
tell if anything is lost or doubled. Run as a script, this file is a process of clients.
"""

import statistics
import subprocess
import sys
import threading
import time

import numpy as np
from gymnasium import spaces

import manyenv

LENGTH = 100
SECONDS = 3.0
ROUNDS = 6
AGENT = "agent0"


def simulate(api):
    observation = np.zeros(4, np.float32)
    try:
        while True:
            episode = api.start_episode()
            for observation[0] in range(LENGTH):
                api.log_returns(episode, float(api.get_action(episode, observation)))
            observation[0] = LENGTH
            api.end_episode(episode, observation)
    except manyenv.External.Closed:
        pass


def start_threads(apis):
    threads = [threading.Thread(target=simulate, args=(api,)) for api in apis]
    for thread in threads:
        thread.start()
    return threads


def pool_learner(external, n):
    envs = manyenv.make(external, n, timeout=60, autoreset_mode="SameStep")
    random = np.random.default_rng(0)
    steps = envs.reset()[0][:, 0]

    def advance():
        nonlocal steps
        actions = random.integers(1000, size=n)
        obs, rewards, *_ = envs.step(actions)
        faults = np.count_nonzero((rewards != actions) | (obs[:, 0] != (steps + 1) % LENGTH))
        steps = obs[:, 0]
        return n, faults

    return advance, envs.close


def poll_learner(external, n):
    poller, sent, counter = manyenv.to_poll(external), {}, iter(range(10**12))

    def advance():
        obs, rewards, terminateds, *_ = poller.poll(60)
        actions, faults = {}, 0
        for env, own in obs.items():
            step, action = sent.pop(env, (-1, None))
            faults += own[AGENT][0] != step + 1 or rewards[env].get(AGENT) != action
            if not terminateds[env]["__all__"]:
                sent[env] = step + 1, next(counter) % 1000
                actions[env] = {AGENT: sent[env][1]}
        poller.send_actions(actions)
        return len(actions), faults

    advance()
    return advance, poller.close


def run(learner, external, n):
    """The median of the rounds' actions a second, and how many steps were wrong."""
    advance, close = learner(external, n)
    speeds, wrong = [], 0
    for _ in range(ROUNDS):
        count, started = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - started) < SECONDS / ROUNDS:
            actions, faults = advance()
            count, wrong = count + actions, wrong + faults
        speeds.append(count / elapsed)
    close()
    return statistics.median(speeds), wrong


def new_external():
    return manyenv.External(spaces.Box(0, LENGTH, (4,)), spaces.Discrete(1000))


def measure(results, arguments):
    for name, learner in (("a pool", pool_learner), ("poll", poll_learner)):
        external = new_external()
        threads = start_threads([external] * 64)
        speed, wrong = run(learner, external, 64)
        for thread in threads:
            thread.join()
        results.rate(f"External, 64 threads, under {name}", speed, 10_000, "actions")

        external = new_external()
        with manyenv.serve(external) as server:
            command = [sys.executable, "-P", __file__, server.url, "16"]
            processes = [subprocess.Popen(command, stdout=subprocess.PIPE) for _ in range(2)]
            for process in processes:
                process.stdout.readline()
            speed, more = run(learner, external, 32)
            for process in processes:
                process.communicate(timeout=60)
        results.rate(f"Served, 32 loopback clients, under {name}", speed, 1000, "actions")
        results.limit(f"External under {name}: steps lost or doubled", wrong + more, 0, "")


if __name__ == "__main__":
    start_threads([manyenv.Client(sys.argv[1]) for _ in range(int(sys.argv[2]))])
    print("started", flush=True)
