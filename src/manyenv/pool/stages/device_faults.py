"""Raises, now and then, the faults that a device has noted."""

from manyenv.core.batching import Info
from manyenv.core.device import STEPS_BETWEEN_READINGS, TorchOps
from manyenv.pool.stages.stage import Stage, StepOutcome


class DeviceFaults(Stage):
    def __init__(self, device: TorchOps) -> None:
        self._device = device
        self._steps = 0

    def after_step(self, outcome: StepOutcome, info: Info) -> None:
        self._steps += 1
        if self._steps % STEPS_BETWEEN_READINGS == 0:
            self._device.raise_faults()
