"""Drives a `BatchedEnv`: gives it seeds, and finds out what it can do."""

import inspect
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from manyenv.core.buffers import ShardSpec
from manyenv.core.copies import own_copy
from manyenv.core.device import NUMPY_OPS, NumpyOps, TorchOps
from manyenv.core.errors import Unsupported
from manyenv.core.layout import Layout
from manyenv.core.shard import Assign, Call
from manyenv.core.values import SpaceMismatch
from manyenv.sources.batched.batch import GivenSeeds
from manyenv.sources.batched.env import BatchedEnv

_NO_OBJECTS = "a BatchedEnv has no object for each env"
_SEED_BITS = 2**63 - 1
# Knuth's constants for a 64-bit linear congruential generator (MMIX).
_MULTIPLIER, _INCREMENT = 6364136223846793005, 1442695040888963407
_SHIFT = 31  # It mends that generator's weak low bits.


def takes(function: Any, name: str) -> bool:
    """Whether it has a parameter that can be given by this name."""
    parameter = inspect.signature(function).parameters.get(name)
    return parameter is not None and parameter.kind is not parameter.POSITIONAL_ONLY


def capabilities_of(cls: type[BatchedEnv]) -> frozenset[str]:
    resting = {"rest", "first_ready"} if takes(cls.step, "mask") else set()
    # Whether it is truly there is known once the env is built, and then the reason is too.
    return frozenset({"seed", "masked_reset", "snapshot"} | resting)


class UserBatch:
    def __init__(self, env: BatchedEnv, count: int) -> None:
        self.env = env
        for name in ("observation_space", "action_space"):
            if not hasattr(env, name):
                raise TypeError(f"{type(env).__name__} must set `{name}`, that of one env")
        device = _device_of(env)
        self._ops = device or NUMPY_OPS
        self.max_episode_steps = env.max_episode_steps
        unsavable = _lacks_state_methods(type(env))
        if device and device.device.type == "meta":
            unsavable = "tensors on the meta device hold no values"
        lacking = {"first_ready"} if device else set()
        self.description = ShardSpec(
            Layout(env.observation_space, "observation"),
            Layout(env.action_space, "action"),
            dict(env.metadata),
            env.render_mode,
            capabilities_of(type(env)) - lacking - ({"snapshot"} if unsavable else set()),
            device=device,
            unsavable=unsavable,
        )
        self._takes_mask = takes(env.step, "mask")
        self._takes_options = takes(env.reset, "options")
        self._resets_by_name = takes(env.reset, "mask") and takes(env.reset, "seeds")
        names = list(inspect.signature(env.reset).parameters)
        if not self._resets_by_name and (names[:1] in (["seed"], ["seeds"]) or "mask" in names[1:]):
            raise TypeError(
                f"{type(env).__name__}.reset() must take (mask, seeds), not ({', '.join(names)})"
            )
        self._may_hide_tensors = device is None
        # Each row's latest seed. Its next follows from that alone, whatever other rows do.
        self.seeds = self._ops.zeros((count,), np.int64)
        self.seeds[...] = self._ops.send(np.frombuffer(os.urandom(8 * count), np.int64))
        self._following = _seed_sequence(self._ops)
        # The state in which `np_random` was left when it was seeded, if it has been.
        self.seeded_as: str | None = None

    def reset(
        self, mask: Any, choice: Any, seeds: GivenSeeds | None, options: dict[str, Any] | None
    ) -> tuple[Any, Any]:
        ops, extra = self._ops, {}
        ops.update(self.seeds, self._following, choice)
        if seeds is not None:
            self._take(seeds)
        if self._takes_options:
            extra["options"] = own_copy(options)
        elif options:
            name = type(self.env).__name__
            warnings.warn(f"{name} ignores reset options: its reset() takes none", stacklevel=1)
        mask, row_seeds = ops.copy(mask), ops.copy(self.seeds)
        if self._resets_by_name:
            observations = self.env.reset(mask=mask, seeds=row_seeds, **extra)
        else:
            observations = self.env.reset(mask, row_seeds, **extra)
        if self._may_hide_tensors:
            self._may_hide_tensors = False
            if _first_device(observations) is not None:
                warnings.warn(
                    f"{type(self.env).__name__} returns tensors, but the pool will take and give "
                    "NumPy arrays: set `self.device` in its __init__ to keep tensors",
                    stacklevel=1,
                )
        if _ends_in_dict(observations) and not isinstance(self.description.observation.tree, tuple):
            raise SpaceMismatch(
                "a BatchedEnv's reset() returns the observations alone, with no info"
            )
        return observations, None

    def _take(self, seeds: GivenSeeds) -> None:
        ops = self._ops
        low, high = seeds.words.view(np.int64).T
        # A seed too large for an int64 is folded into one.
        following = _seed_sequence(NUMPY_OPS)
        folded = following(following(low) ^ high) ^ (low < 0)
        given = np.where((low < 0) | (high != 0), folded, low)
        ops.put(self.seeds, ops.send(given), ops.choose(ops.send(seeds.rows)))
        # Seeding a few rows must not make the draws of the others repeat.
        if seeds.rows.all() or self.seeded_as is None:
            entropy = np.random.SeedSequence(given[seeds.rows].view(np.uint32), spawn_key=(1,))
            self.env.np_random = np.random.default_rng(entropy)
            self.seeded_as = str(self.env.np_random.bit_generator.state)

    def step(self, actions: Any, mask: Any) -> Any:
        if self._takes_mask:
            return self.env.step(actions, mask=self._ops.copy(mask))  # type: ignore[call-arg]
        return self.env.step(actions)

    def call(self, request: Call) -> list[Any]:
        if request.name != "render":
            raise Unsupported(_NO_OBJECTS)
        return [own_copy(self.env.render_at(row)) for row in request.rows]

    def assign(self, request: Assign) -> None:
        raise Unsupported(_NO_OBJECTS)

    def env_objects(self) -> None:
        return None

    def close(self) -> None:
        self.env.close()


def _lacks_state_methods(cls: type) -> str | None:
    if all(callable(getattr(cls, name, None)) for name in ("get_state", "set_state")):
        return None
    return f"{cls.__name__} does not define get_state() and set_state(state)"


def _ends_in_dict(result: Any) -> bool:
    return type(result) is tuple and len(result) == 2 and isinstance(result[1], dict)


def _seed_sequence(ops: NumpyOps) -> Callable[[Any], Any]:
    """What gives the seed of each row's next episode, from that of its last."""
    numbers = _MULTIPLIER, _INCREMENT, _SEED_BITS, _SHIFT
    multiplier, increment, bits, shift = (ops.constant(number, np.int64) for number in numbers)

    def following(seeds: Any) -> Any:
        seeds = (seeds * multiplier + increment) & bits
        return seeds ^ (seeds >> shift)

    return following


def _device_of(env: BatchedEnv) -> TorchOps | None:
    if "torch" not in sys.modules:
        return None
    device = _first_device(vars(env)) if env.device is None else env.device
    return None if device is None else TorchOps(device)


def _first_device(holder: Any) -> Any:
    """Where the first tensor in some nested containers is, if they hold one."""
    torch = sys.modules.get("torch")
    if torch is None:
        return None
    return next((value.device for value in _members(holder, 3) if torch.is_tensor(value)), None)


def _members(holder: Any, depth: int) -> Iterator[Any]:
    yield holder
    if depth and isinstance(holder, dict | list | tuple):
        for member in holder.values() if isinstance(holder, dict) else holder:
            yield from _members(member, depth - 1)
