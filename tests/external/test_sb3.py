import subprocess
import sys

import numpy as np
import pytest
import torch
from gymnasium import spaces
from stable_baselines3 import PPO
from support.simulators import background

import manyenv

# Four copies of a game that pays for naming the sign of a number.
SIMULATOR = """
import random, sys, threading
import manyenv

def play(client, seed):
    draw = random.Random(seed)
    try:
        while True:
            episode = client.start_episode()
            for _ in range(8):
                x = draw.choice([-1, 1]) * draw.uniform(0.5, 1)
                client.log_returns(episode, float(client.get_action(episode, [x]) == (x > 0)))
            client.end_episode(episode, [0])
    except manyenv.External.Closed:
        print("closed", flush=True)

client = manyenv.Client(sys.argv[1], "sesame")
for seed in range(4):
    threading.Thread(target=play, args=(client, seed)).start()
"""


def test_a_simulator_in_another_process_teaches_ppo(stack):
    stack.callback(torch.set_num_threads, torch.get_num_threads())
    torch.set_num_threads(1)
    torch.manual_seed(0)
    external = manyenv.External(spaces.Box(-1, 1, (1,)), spaces.Discrete(2))
    server = stack.enter_context(manyenv.serve(external, token="sesame"))
    command = [sys.executable, "-c", SIMULATOR, server.url]
    simulator = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    stack.callback(simulator.kill)
    envs = manyenv.to_sb3(manyenv.make(external, 4, timeout=60))
    model = PPO("MlpPolicy", envs, 0.003, n_steps=32, n_epochs=4, gamma=0, device="cpu")
    model.learn(1024)
    envs.close()
    returns = [episode["r"] for episode in model.ep_info_buffer]
    assert {episode["l"] for episode in model.ep_info_buffer} == {8}
    assert np.mean(returns[-16:]) > 7, "guessing scores 4"
    assert simulator.communicate(timeout=60)[0].count("closed") == 4
    assert simulator.returncode == 0


def test_a_simulators_info_cannot_pass_for_sb3s_own(stack):
    external = manyenv.External(spaces.Discrete(2), spaces.Discrete(2))

    def simulate():
        while True:
            episode = external.start_episode()
            external.get_action(episode, 0)
            external.log_returns(episode, 1, {"episode": {"r": "x"}, "is_success": "k"})
            external.end_episode(episode, 1)

    background(simulate)
    envs = manyenv.to_sb3(manyenv.make(external, 1, timeout=60))
    stack.callback(envs.close)
    envs.reset()
    with pytest.warns(UserWarning, match="clashes"):
        (info,) = envs.step(np.array([0]))[3]
    assert (info["episode"]["r"], info["env_is_success"]) == (1, "k")
    assert "is_success" not in info
