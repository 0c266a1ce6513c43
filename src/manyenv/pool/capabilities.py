"""How a call is refused when the envs cannot do what it needs."""

from manyenv.core.errors import Unsupported
from manyenv.core.shard import Source


def lacking(source: Source, capability: str, what: str) -> Unsupported:
    usual = f"make(..., require=[{capability!r}]) picks a path that has it, if there is one"
    return Unsupported(
        f"{what} needs the capability {capability!r}, which {source.name} ({source.kind}) lacks. "
        f"{source.traits.remedies.get(capability, usual)}"
    )


def needs_one_reward(source: Source, objectives: int, user: str, remedy: str) -> Unsupported:
    return Unsupported(
        f"{user} needs one number as a reward, and {source.name} gives vector rewards of "
        f"{objectives} objectives. Add them up in wrappers=, as with "
        f"mo_gymnasium.wrappers.LinearReward{remedy}"
    )
