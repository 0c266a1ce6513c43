"""What a Gymnasium `VectorEnv` can be trusted to do."""

from gymnasium import vector
from gymnasium.vector import AsyncVectorEnv, AutoresetMode, SyncVectorEnv, VectorEnv
from gymnasium.wrappers.vector import RecordEpisodeStatistics

from manyenv.core.errors import Unsupported
from manyenv.core.shard import declared_capabilities

# Their `reset` and `step` only pass each batch through a function.
_MAPPERS = (
    vector.VectorWrapper,
    vector.VectorObservationWrapper,
    vector.VectorActionWrapper,
    vector.VectorRewardWrapper,
)


def mode_of(envs: VectorEnv) -> AutoresetMode:
    # The attribute first: some vector envs share one `metadata` dict with others of another mode.
    mode = getattr(envs.unwrapped, "autoreset_mode", None) or envs.metadata.get("autoreset_mode")
    if mode is None:
        raise ValueError(
            f"{type(envs).__name__} does not say how it resets: set its metadata['autoreset_mode']"
        )
    return AutoresetMode(mode)


def capabilities_of(envs: VectorEnv) -> frozenset[str]:
    """A vector env that ignores `reset_mask` does so silently, so only known ones are trusted."""
    core, mode = envs.unwrapped, mode_of(envs)
    offered = set(declared_capabilities(core) or ()) & {"seed", "masked_reset", "call"}
    if isinstance(core, SyncVectorEnv | AsyncVectorEnv):
        offered |= {"seed", "masked_reset", "call"}
    elif mode is AutoresetMode.DISABLED:
        offered.add("masked_reset")
    if forgets_resets(envs) or mask_blind_wrapper(envs):
        offered.discard("masked_reset")
    return frozenset(offered)


def reward_shape_of(envs: VectorEnv) -> tuple[int, ...]:
    """MO-Gymnasium's vector envs have a `reward_space`. Gymnasium's wrappers do not pass it on."""
    shape = getattr(getattr(envs, "reward_space", None), "shape", None) or ()
    return tuple(shape) if len(shape) == 1 and shape != (1,) else ()


def forgets_resets(envs: VectorEnv) -> bool:
    """Gymnasium's bug: without shared memory, a reset leaves a pending autoreset armed."""
    core = envs.unwrapped
    unshared = isinstance(core, AsyncVectorEnv) and not core.shared_memory
    return unshared and mode_of(envs) is AutoresetMode.NEXT_STEP


def mask_blind_wrapper(envs: VectorEnv) -> str | None:
    """The name of a wrapper that may take a reset of some rows for a reset of them all.

    Gymnasium's vector envs pop `reset_mask` from the options before a wrapper can read it there.
    """
    # In this mode every loop resets by mask, so a wrapper is trusted unless it is known to fail.
    by_hand = mode_of(envs) is AutoresetMode.DISABLED
    while isinstance(envs, vector.VectorWrapper):
        cls = type(envs)
        maps = any(cls.reset is base.reset and cls.step is base.step for base in _MAPPERS)
        if isinstance(envs, RecordEpisodeStatistics) or not (maps or by_hand):
            return cls.__name__
        envs = envs.env
    return None


def require_regular(envs: VectorEnv) -> None:
    """Refuse the vector envs whose steps are not what their autoreset mode says."""
    core, name = envs.unwrapped, type(envs.unwrapped).__name__
    config = getattr(core, "config", None)  # EnvPool's.
    size = config.get("batch_size") if type(config) is dict else getattr(core, "batch_size", None)
    # A pool has a `batch_size` too, but its `step` returns every row.
    if isinstance(size, int) and 0 < size < core.num_envs and declared_capabilities(core) is None:
        raise Unsupported(
            f"{name} returns {size} of its {core.num_envs} envs at a time: make it without "
            "batch_size"
        )
    arguments = getattr(core.spec, "kwargs", {})
    if arguments.get("life_loss_info") and mode_of(envs) is AutoresetMode.NEXT_STEP:
        raise Unsupported(
            f"{name} has no reset step after a lost life, which NextStep promises: make it with "
            "autoreset_mode='SameStep', or give make() the game's id"
        )
