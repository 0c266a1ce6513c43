"""How a call is refused when the envs cannot do what it needs."""

from manyenv.core.errors import Unsupported


def lacking(label: str, capability: str, what: str) -> Unsupported:
    """`label` is "name, kind", as a pool's `repr` has it."""
    name, _, kind = label.rpartition(", ")
    remedy = f"make(..., require=[{capability!r}]) picks a path that has it, if there is one"
    if kind == "batched" and capability in ("rest", "first_ready"):
        remedy = "To let rows rest, give its step() a parameter `mask`"
    elif kind == "batched" and capability == "call":
        remedy = "A BatchedEnv has no object for each env"
    elif kind == "external":
        remedy = "Simulators own their loop and their state"
    return Unsupported(
        f"{what} needs the capability {capability!r}, which {name} ({kind}) lacks. {remedy}"
    )
