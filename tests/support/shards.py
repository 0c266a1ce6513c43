"""Drives one shard by the contract in `core/shard.py`, with no pool or executor in between."""

import copy
import pickle

import numpy as np

from manyenv.core.buffers import Buffers, lay_out
from manyenv.core.commands import RESET, SEEDED_RESET, STEP
from manyenv.core.shard import EVERY_ROW, Load, Placement, Save, StepRequest, own_cursor
from manyenv.core.shard_features import InspectsSnapshots
from manyenv.executors.pickling import dumps_for_worker

NUM_ENVS = 4
ROWS = range(NUM_ENVS)


class Driver:
    """Rows are numbered across the whole pool. Row i is seeded with 100 + i."""

    def __init__(self, source, block=ROWS, threads=1):
        if block != ROWS:
            source = pickle.loads(dumps_for_worker(source.for_block(block), "the source"))
        self.source, self.block, self.cursor = source, block, own_cursor()
        self.shard = source.build(Placement(block, NUM_ENVS, threads, self.cursor))
        self.spec = self.shard.description
        arrays = lay_out(self.spec.columns(), len(block))
        self.buffers = Buffers(self.spec, arrays)
        self.shard.attach(arrays)
        self.buffers.seeds[:, 0] = np.add(block, 100)

    def run(self, commands, rows=None, turn=0):
        """`commands` is one for all rows or one for each. An action depends only on `turn`."""
        commands, ops = np.broadcast_to(np.uint8(commands), len(self.block)).copy(), self.spec.ops
        self.buffers.commands[...] = ops.send(commands)
        space = copy.deepcopy(self.spec.action.space)
        space.seed(turn)
        leaves = self.spec.action.conform(space.sample())
        for buffer, leaf in zip(self.buffers.actions, leaves, strict=True):
            for place in range(len(buffer)):
                buffer[place] = ops.send(np.array(leaf)) if self.spec.device else leaf
        # A pool steps with this very object, and never seeds with it.
        whole = StepRequest() if SEEDED_RESET in commands or RESET in commands else EVERY_ROW
        return self.shard.run(whole if rows is None else StepRequest(np.array(rows)))

    def start(self):
        self.run(SEEDED_RESET if "seed" in self.spec.capabilities else RESET)
        return self

    def read(self, arrays, rows=None):
        places = np.subtract(self.block if rows is None else rows, self.block.start)
        return {name: np.asarray(array)[places] for name, array in arrays.items()}

    def results(self, rows=None):
        return self.read(self.buffers.current | self.buffers.outcomes, rows)

    def ended(self):
        return self.spec.ops.fetch(self.buffers.terminated | self.buffers.truncated)

    def play(self, steps=8, rows=None):
        """The results of `rows` at each of some steps of all rows, under NextStep."""
        results = []
        for turn in range(steps):
            self.run(np.where(self.ended(), RESET, STEP), turn=turn)
            results.append(self.results(rows))
        return results

    def save(self, rows):
        self._inspect()
        return self.shard.save(Save(rows))

    def load(self, rows, state):
        self._inspect()
        self.shard.load(Load(rows, state))

    def _inspect(self):
        if isinstance(self.shard, InspectsSnapshots) and "snapshot" in self.spec.capabilities:
            assert self.shard.inspect_snapshots().obstacle is None
