"""The recipe for a pool of Python envs that are stepped as machine code."""

import dataclasses
from dataclasses import dataclass
from typing import TYPE_CHECKING

from manyenv.core.garbage import without_full_collections
from manyenv.core.shard import CAPABILITIES, Placement
from manyenv.sources.compiled.source_text import SourceText, provide_text, text_of_session
from manyenv.sources.native.trial import TrialSettings
from manyenv.sources.python.source import PythonSource

if TYPE_CHECKING:
    from manyenv.sources.native.shard import NativeShard


@dataclass
class NativeSource:
    """Building a shard raises `CompileError` if the env is refused or gains too little.

    Attributes:
        python: It builds the envs.
        least_gain: How many times the speed of Python the compiled env must have.
        trial: How long the two are compared.
        fast_math: Whether results may differ from Python's by rounding.
        source_text: What a worker needs to read the env's code, once this is cut to its block.
    """

    python: PythonSource
    least_gain: float = 0.0
    trial: TrialSettings = dataclasses.field(default_factory=TrialSettings)
    fast_math: bool = False
    source_text: SourceText = dataclasses.field(default_factory=dict)

    kind: str = "compiled Python"
    capabilities: frozenset[str] = CAPABILITIES
    backends: tuple[str, ...] = ("threads", "inline", "processes")
    native: bool = True

    def __post_init__(self) -> None:
        self.name, self.row_bytes = self.python.name, self.python.row_bytes
        traits = self.python.traits
        self.traits = dataclasses.replace(
            traits,
            saved_kind=self.python.kind,
            explains=True,
            caches_row_options=traits.takes_row_options,
        )

    def for_block(self, block: range) -> "NativeSource":
        return dataclasses.replace(
            self, python=self.python.for_block(block), source_text=text_of_session()
        )

    def build(self, placement: Placement) -> "NativeShard":
        # Programs that compile nothing should not wait for the compiler to be imported.
        from manyenv.sources.native.shard import NativeShard

        provide_text(self.source_text)
        with without_full_collections():
            return NativeShard(self.python, placement, self.trial, self.least_gain, self.fast_math)
