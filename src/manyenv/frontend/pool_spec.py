"""The `spec` of a pool that was made from an id. `gymnasium.make_vec` makes the same pool of it."""

import dataclasses
from collections.abc import Callable
from typing import Any

import cloudpickle
from gymnasium.envs.registration import EnvSpec

from manyenv.core.recipe import PerEnv, RowKwargs


def arguments_of(spec: EnvSpec) -> dict[str, Any]:
    """The arguments with which `EnvSpec` would build this spec again."""
    return {f.name: getattr(spec, f.name) for f in dataclasses.fields(spec) if f.init}


class PoolSpec(EnvSpec):
    """It compares, and is written as JSON, as the spec of one env."""

    def of_one_env(self) -> EnvSpec:
        fields = arguments_of(self)
        if isinstance(self.vector_entry_point, _PoolMaker):
            fields["vector_entry_point"] = self.vector_entry_point.spec.vector_entry_point
        return EnvSpec(**fields)

    def to_json(self) -> str:
        return self.of_one_env().to_json()

    def __eq__(self, other: object) -> bool:
        return self.of_one_env() == (other.of_one_env() if isinstance(other, PoolSpec) else other)


@dataclasses.dataclass(repr=False)
class _PoolMaker:
    make: Callable[..., Any]
    spec: EnvSpec
    num_envs: int
    kwargs: RowKwargs
    settings: dict[str, Any]

    def __call__(self, num_envs: int, **given: Any) -> Any:
        """`given` has the env's arguments, which stay the env's whatever their names."""
        ours = given.keys() & self.settings.keys() - self.spec.kwargs.keys()
        settings = self.settings | {name: given.pop(name) for name in ours}
        own = self.kwargs.own
        env_kwargs = PerEnv({**given, **row} for row in own) if own else given
        # `make_vec` passes 1 when it is told no number.
        count = self.num_envs if num_envs == 1 else num_envs
        return self.make(self.spec, count, env_kwargs=env_kwargs, **settings)

    def __deepcopy__(self, memo: dict[int, Any]) -> "_PoolMaker":
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # Wrappers are often lambdas.
        return _unpickled, (cloudpickle.dumps(vars(self)),)


def _unpickled(fields: bytes) -> _PoolMaker:
    return _PoolMaker(**cloudpickle.loads(fields))


def spec_as_made(
    make: Callable[..., Any],
    spec: EnvSpec,
    num_envs: int,
    kwargs: RowKwargs,
    settings: dict[str, Any],
) -> EnvSpec:
    """`settings` are the other arguments of `make`."""
    limit = settings["max_episode_steps"] or spec.max_episode_steps
    made = dataclasses.replace(
        spec, kwargs={**spec.kwargs, **kwargs.shared}, max_episode_steps=limit
    )
    if spec.additional_wrappers:
        return made  # `make_vec` refuses these beside a vector entry point.
    fields = arguments_of(made)
    fields["vector_entry_point"] = _PoolMaker(make, made, num_envs, kwargs, settings)
    return PoolSpec(**fields)
