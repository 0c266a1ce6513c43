"""What the two shards on ale-py's native vector env have in common."""

from typing import Any

import ale_py

from manyenv.core.buffers import Arrays, Buffers, ShardSpec
from manyenv.core.errors import Unsupported
from manyenv.core.layout import Layout
from manyenv.core.shard import Assign, Call, Load, Save
from manyenv.sources.atari.controls import Controls
from manyenv.sources.atari.settings import GameSettings, rom_path

INFO_KEYS = ("lives", "frame_number", "episode_frame_number")
NO_SEED = -1


def open_vector_env(settings: GameSettings, num_envs: int, threads: int) -> Any:
    """The layer under `AtariVectorEnv`, which would write to Gymnasium's shared `metadata`.

    After a step that sets a flag, it resets that env in place of the next step.
    """
    return ale_py.ALEVectorInterface(
        rom_path=rom_path(settings.game),
        num_envs=num_envs,
        frame_skip=settings.frameskip,
        stack_num=settings.stack_num,
        img_height=settings.img_height,
        img_width=settings.img_width,
        grayscale=settings.grayscale,
        maxpool=settings.maxpool,
        noop_max=settings.noop_max,
        use_fire_reset=settings.use_fire_reset,
        episodic_life=settings.episodic_life,
        # It would set a flag that no reset follows. `EpisodeProgress` adds it afterwards.
        life_loss_info=False,
        # `GameScores` needs the rewards whole, and clips them afterwards.
        reward_clipping=False,
        max_episode_steps=settings.frame_limit,
        repeat_action_probability=settings.repeat_action_probability,
        full_action_space=settings.full_action_space or settings.continuous,
        batch_size=num_envs,
        num_threads=threads,
        thread_affinity_offset=-1,
        autoreset_mode="NextStep",
    )


def describe(settings: GameSettings, controls: Controls, capabilities: frozenset[str]) -> ShardSpec:
    observation = Layout(settings.observation_space(), "observation")
    action = Layout(controls.space, "action")
    return ShardSpec(observation, action, settings.metadata(), None, capabilities)


class AleShard:
    """The vector env shows nothing of its games but their results."""

    description: ShardSpec

    def attach(self, arrays: Arrays) -> None:
        self._buffers = Buffers(self.description, arrays)

    def call(self, request: Call) -> list[Any]:
        if request.rows and request.name == "render":
            raise ValueError("render() needs a pool made with render_mode='rgb_array'")
        if request.rows:
            raise refusal("call")
        return []

    def assign(self, request: Assign) -> None:
        raise refusal("call")

    def save(self, request: Save) -> Arrays:
        raise refusal("snapshot")

    def load(self, request: Load) -> None:
        raise refusal("snapshot")


def refusal(capability: str) -> Unsupported:
    return Unsupported(f"these games lack {capability!r}: make them with require=[{capability!r}]")
