"""The recipe for a pool whose rows are the live episodes of an `External`."""

from manyenv.core.errors import Unsupported
from manyenv.core.shard import Placement, SourceTraits
from manyenv.sources.external.external import External, calls_of
from manyenv.sources.external.shard import CAPABILITIES, NO_OPTIONS, ExternalShard


class ExternalSource:
    name = "External"
    kind = "external"
    traits = SourceTraits(
        untrusted_infos=True,
        waits=True,
        refuses_options=NO_OPTIONS,
        cannot_rebuild="a simulator",
        cannot_fork="its simulators talk to the parent",
        remedies=dict.fromkeys(
            ("seed", "call", "snapshot"), "Simulators own their loop and their state"
        ),
    )
    capabilities = CAPABILITIES
    backends: tuple[str, ...] = ("inline",)
    native = False
    row_bytes = 2048

    def __init__(self, external: External, num_envs: int, timeout: float | None) -> None:
        if external.multi_agent:
            raise Unsupported("a row holds one agent. Read many through manyenv.to_poll(external)")
        if timeout is None:
            raise ValueError(
                f"a pool over an External waits for {num_envs} simulators, so it needs "
                "timeout=, in seconds"
            )
        limit = calls_of(external).exchange.max_episodes
        if num_envs > limit:
            raise ValueError(
                f"num_envs={num_envs} is more than the External's max_episodes={limit}"
            )
        self._external = external
        self._timeout = timeout

    def for_block(self, block: range) -> "ExternalSource":
        return self

    def build(self, placement: Placement) -> ExternalShard:
        return ExternalShard(self._external, placement.num_envs, float(self._timeout))
