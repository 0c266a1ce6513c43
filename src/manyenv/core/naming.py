"""The one rule by which a nested space gets string keys, for libraries that have no Tuple."""

from collections.abc import Iterable

from manyenv.core.errors import Unsupported, did_you_mean
from manyenv.core.layout import Layout, Leaf

SEPARATOR = "/"


def keys_of(leaf: Leaf) -> tuple[str, ...]:
    """A Dict's keys as strings, and a Tuple's places as "0", "1", and so on."""
    return tuple(map(str, leaf.path))


def name_of(leaf: Leaf) -> str:
    """The keys joined by "/". A space that is itself a leaf has the empty name."""
    return SEPARATOR.join(keys_of(leaf))


def named_leaves(layout: Layout, leave_out: Iterable[str] = ()) -> dict[str, int]:
    """Each leaf's place in `layout.leaves`, by name, less those at or under the names given."""
    places: dict[str, int] = {}
    for place, leaf in enumerate(layout.leaves):
        if (other := places.setdefault(name_of(leaf), place)) != place:
            clash = f"{layout.leaves[other].name} and {leaf.name}"
            raise Unsupported(f"{clash} would both be named {name_of(leaf)!r}")
    kept = dict(places)
    for unwanted in [leave_out] if isinstance(leave_out, str) else leave_out:
        if not isinstance(unwanted, str):
            raise TypeError(f"leave_out takes names, such as {str(unwanted)!r}; got {unwanted!r}")
        under = [name for name in places if f"{name}{SEPARATOR}".startswith(unwanted + SEPARATOR)]
        if not under:
            raise ValueError(
                f"leave_out names {unwanted!r}, but the {layout.name}'s leaves are {list(places)}."
                + did_you_mean(unwanted, places)
            )
        kept = {name: place for name, place in kept.items() if name not in under}
    return kept


def array_leaves(
    layout: Layout, user: str, leave_out: Iterable[str] | None = None
) -> dict[str, int]:
    """`named_leaves`, but a leaf of variable size is refused in the name of `user`.

    `leave_out` is None for a user that has no such argument to suggest.
    """
    places = named_leaves(layout, leave_out or ())
    unfit = [name for name, place in places.items() if not layout.leaves[place].fixed]
    if unfit:
        leaf = layout.leaves[places[unfit[0]]]
        can_drop = leave_out is not None and len(unfit) < len(places)
        hint = f" To do without, pass leave_out={unfit}." if can_drop else ""
        raise Unsupported(f"{user} cannot hold {leaf.name}, which is {leaf.space!s:.120}.{hint}")
    if not places:
        raise Unsupported(f"{user} needs at least one leaf in the {layout.name}")
    return places
