"""Small PettingZoo envs, and PettingZoo's own loops to compare a pool with."""

import time

import numpy as np
from gymnasium import spaces
from pettingzoo import AECEnv, ParallelEnv


class Visitors(ParallelEnv):
    """`host` stays to the end. `guest` leaves at step 2 and is back at 4. `late` joins at 3."""

    metadata = {"name": "visitors", "render_modes": ["ansi"]}
    possible_agents = ["host", "guest", "late"]
    state_space = spaces.Box(0, 99, (1,))
    _observations = spaces.Box(0, 99, (3,))
    _actions = spaces.Discrete(3)

    def __init__(self, length=None, fault=None, render_mode=None):
        self.fixed_length, self.fault, self.render_mode = length, fault, render_mode

    def observation_space(self, agent):
        return self._observations

    def action_space(self, agent):
        return self._actions

    def observe(self, agent):
        return np.float32([self.t, self.possible_agents.index(agent) + 1, self.rng.random()])

    def state(self):
        return np.float32([self.t])

    def render(self):
        return f"step {self.t}"

    def infos_of(self, agents):
        return {a: {"t": self.t, "action_mask": np.int8([1, 1, self.t % 2])} for a in agents}

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(seed)
        self.t, self.agents = 0, ["host", "guest"]
        self.length = self.fixed_length or int(self.rng.integers(3, 8))
        return {a: self.observe(a) for a in self.agents}, self.infos_of(self.agents)

    def step(self, actions):
        assert list(actions) == self.agents
        self.t += 1
        if self.fault and self.t == 3:
            time.sleep(60 if self.fault == "hang" else 0)
            raise RuntimeError("a fault")
        shown = self.agents + {3: ["late"], 4: ["guest"]}.get(self.t, [])
        terminated = {a: a == "guest" and self.t == 2 for a in shown}
        truncated = dict.fromkeys(shown, self.t == self.length)
        self.agents = [a for a in shown if not (terminated[a] or truncated[a])]
        rewards = {a: 10 * self.t + np.sum(actions.get(a, 0.5)) for a in shown}
        observations = {a: self.observe(a) for a in shown}
        return observations, rewards, terminated, truncated, self.infos_of(shown)


class Talkers(Visitors):
    _observations = spaces.Dict(word=spaces.Text(9), level=spaces.Discrete(9, start=1))
    _actions = spaces.Tuple([spaces.Text(3), spaces.Discrete(2, start=5)])

    def observe(self, agent):
        return {"word": f"{agent}{self.t}", "level": self.t + 1}

    def step(self, actions):
        return super().step({agent: len(word) + n for agent, (word, n) in actions.items()})


class Strays(Visitors):
    def observe(self, agent):
        return super().observe(agent) - self.t**2


class Overpaid(Visitors):
    def step(self, actions):
        return super().step(dict.fromkeys(actions, np.inf))


class Unseeded(Visitors):
    def reset(self, seed=None, options=None):
        return super().reset()


class Knockout(AECEnv):
    """Every move pays every player, and a move of 2 knocks the mover out."""

    metadata = {"name": "knockout"}
    possible_agents = [2, 0, 1]
    state_space = spaces.Box(0, 99, (1,))
    render_mode = None

    def __init__(self, stake=0.0):
        self.stake = stake

    def observation_space(self, agent):
        return spaces.Box(0, 99, (2,))

    def action_space(self, agent):
        return spaces.Discrete(3)

    def observe(self, agent):
        # It draws, so one call too many would show.
        return np.float32([self.moves, self.rng.random()])

    def state(self):
        return np.float32([self.moves])

    def reset(self, seed=None, options=None):
        if seed is not None or not hasattr(self, "rng"):
            self.rng = np.random.default_rng(seed)
        self.moves, self.agents = 0, list(self.possible_agents)
        self.rewards = dict.fromkeys(self.agents, 0)
        self._cumulative_rewards = dict.fromkeys(self.agents, self.stake)
        self.terminations = dict.fromkeys(self.agents, False)
        self.truncations = dict.fromkeys(self.agents, False)
        self.infos = {agent: {"id": agent} for agent in self.agents}
        self.agent_selection, self._skip_agent_selection = self.agents[0], None

    def step(self, action):
        mover = self.agent_selection
        if self.terminations[mover] or self.truncations[mover]:
            return self._was_dead_step(action)
        self.moves += 1
        self._cumulative_rewards[mover] = 0
        self.rewards = {agent: self.moves + agent / 4 for agent in self.agents}
        self._accumulate_rewards()
        self.terminations[mover] = action == 2
        self.truncations = dict.fromkeys(self.agents, self.moves == 9)
        self.agent_selection = self.agents[(self.agents.index(mover) + 1) % len(self.agents)]
        self._deads_step_first()


class PlainLoop:
    """One env. Each call returns `{agent: (obs, reward, terminated, truncated, info)}`."""

    def __init__(self, env):
        self.env, self.turn_based = env, isinstance(env, AECEnv)

    @property
    def acting(self):
        agents = self.env.agents
        return [self.env.agent_selection] if self.turn_based and agents else list(agents)

    def reset(self, seed=None):
        result = self.env.reset(seed=seed)
        self.acted = set()
        if self.turn_based:
            return self._turns()
        return {a: (result[0][a], 0, False, False, result[1][a]) for a in self.env.agents}

    def step(self, actions):
        self.acted |= set(actions)
        if self.turn_based:
            self.env.step(actions[self.env.agent_selection])
            return self._turns()
        dicts = self.env.step(actions)
        return {agent: tuple(part[agent] for part in dicts) for agent in dicts[0]}

    def _turns(self):
        turns = {}
        while self.env.agents:
            turns[self.env.agent_selection] = turn = self.env.last()
            if not (turn[2] or turn[3]):
                break
            self.env.step(None)
        return turns
