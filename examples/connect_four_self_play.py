"""One network plays both sides of PettingZoo's Connect Four, compiled, and learns from who won.

The action masks keep it to legal moves. At the end it plays an opponent who moves at random.
"""

import numpy as np
import pettingzoo
import torch
from torch import nn

import manyenv

NUM_ENVS, UPDATES, LEARNING_RATE, ENTROPY = 256, 60, 1e-2, 0.01


def policy(network, boards, masks):
    """The moves' distribution, and the value. A board is seen from the side that is to move."""
    outputs = network(boards.flatten(1).float())
    logits = outputs[:, :-1].masked_fill(masks == 0, -1e9)
    return torch.distributions.Categorical(logits=logits, validate_args=False), outputs[:, -1]


def at_random(boards):
    return torch.zeros(len(boards), 8)


@torch.no_grad()
def play(envs, networks):
    """One game in each env. Returns its moves, and each player's result in each env."""
    obs, info = envs.reset()
    turns, results = [], {player: np.zeros(envs.num_envs, np.float32) for player in networks}
    playing = np.ones(envs.num_envs, bool)
    while playing.any():
        actions = {}
        for player, network in networks.items():
            if (moving := info["active"][player]).any():
                boards = torch.from_numpy(obs[player]["observation"][moving])
                masks = torch.from_numpy(info["action_mask"][player][moving])
                moves = policy(network, boards, masks)[0].sample()
                # The action of a player who is not active is ignored.
                actions[player] = np.zeros(envs.num_envs, int)
                actions[player][moving] = moves.numpy()
                turns.append((player, moving, boards, masks, moves))
        # An env whose game is over rests until the next reset.
        obs, rewards, _, _, info = envs.step(actions, mask=playing)
        playing &= ~info["episode_over"]
        for player in networks:
            results[player] += rewards[player]
    return turns, results


def train(envs):
    network = nn.Sequential(nn.Linear(6 * 7 * 2, 128), nn.ReLU(), nn.Linear(128, 8))
    optimizer = torch.optim.Adam(network.parameters(), LEARNING_RATE)
    for _ in range(UPDATES):
        turns, results = play(envs, dict.fromkeys(envs.possible_agents, network))
        rows = [(*seen, torch.from_numpy(results[who][moving])) for who, moving, *seen in turns]
        boards, masks, moves, outcomes = map(torch.cat, zip(*rows, strict=True))
        choice, values = policy(network, boards, masks)
        errors = outcomes - values
        gain = choice.log_prob(moves) * errors.detach() + ENTROPY * choice.entropy()
        optimizer.zero_grad()
        (errors.square() - gain).mean().backward()
        optimizer.step()
    return network


def share_won(envs, network):
    """Against random moves, going first in half of the games."""
    wins = []
    for ours in envs.possible_agents:
        sides = dict.fromkeys(envs.possible_agents, at_random) | {ours: network}
        wins.append(play(envs, sides)[1][ours] > 0)
    return np.mean(wins)


def connect_four():
    return pettingzoo.make("aec", "classic/connect_four_v3")


if __name__ == "__main__":
    torch.set_num_threads(1)
    torch.manual_seed(0)
    with manyenv.make_multi(connect_four, NUM_ENVS, compile=True) as envs:
        print(f"Against random moves, its share of wins is {share_won(envs, train(envs)):.2f}")
