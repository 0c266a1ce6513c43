"""A pool as a batched `EnvBase`. TorchRL does the resetting, so the pool's autoreset is off."""

from collections.abc import Iterable
from typing import Any, NoReturn

import torch
from gymnasium.vector import AutoresetMode
from tensordict import TensorDict, TensorDictBase
from torchrl.data import Categorical, Composite, TensorSpec, Unbounded
from torchrl.envs import EnvBase

from manyenv.adapters.restarts import refuse_restarts
from manyenv.adapters.torchrl.entries import Key, entries
from manyenv.adapters.torchrl.infos import info_entries
from manyenv.adapters.torchrl.seeds import PendingSeeds
from manyenv.core.batching import Info
from manyenv.core.device import TorchOps
from manyenv.core.guard import Guard, guarded
from manyenv.pool.pool import Pool, engine_of

_FLAGS: dict[Key, torch.dtype] = {
    "done": torch.bool,
    "terminated": torch.bool,
    "truncated": torch.bool,
}
_STATISTICS: dict[Key, torch.dtype] = {
    ("episode", "r"): torch.float32,
    ("episode", "l"): torch.int64,
}


class PoolEnv(EnvBase):
    """Build one with `manyenv.to_torchrl`.

    Everything observed is under "observation", so no key of a Dict can clash with TorchRL's.

    Attributes:
        pool: The pool, for `render`, `call` and the like. Step and reset through this env only.
    """

    def __init__(
        self, envs: Pool, leave_out: Iterable[str], info_keys: Any, allow_restarts: bool
    ) -> None:
        engine = engine_of(envs, "to_torchrl()")
        engine.require("masked_reset", "to_torchrl()")
        refuse_restarts(engine, "to_torchrl()", allow_restarts)
        ops, count = engine.ops, envs.num_envs
        super().__init__(
            device=ops.device if isinstance(ops, TorchOps) else "cpu",
            batch_size=(count,),
            # No row is ever done after a reset, and TorchRL's check of that waits for the device.
            allow_done_after_reset=not ops.readable,
        )
        self.pool, self._engine = envs, engine
        self._guard = Guard()
        self._ops = ops
        self._seeds = PendingSeeds(count, ops)
        self._observation_layout = observation = engine.observation_layout
        self._action_layout = action = engine.description.action
        self._observed = entries(observation, count, ops, leave_out)
        self._acted = list(entries(action, count, ops, None).values())
        # Keys of the pool's info that are passed on, each with its dtype.
        self._reports: dict[Key, torch.dtype] = {
            **(_STATISTICS if engine.has_statistics else {}),
            **({"restarted": torch.bool} if engine.restarts else {}),
        }
        self._infos = info_entries(engine, info_keys)
        # One row's shape, for the entries that may have another than (1,).
        self._shapes: dict[Key, tuple[int, ...]] = {e.key: e.shape for e in self._infos}
        self._shapes["reward"] = self._shapes["episode", "r"] = engine.description.reward_shape
        self._confusable_branches = _confusable_branches([entry.key for entry in self._acted])
        self._declare_specs()
        # Last, so that a refusal leaves the pool as it was, and open.
        engine.claim("to_torchrl()", AutoresetMode.DISABLED)
        self.is_closed = False

    def _declare_specs(self) -> None:
        observed = {entry.key: entry.spec(self.device) for entry in self._observed.values()}
        infos = {entry.key: TorchOps("cpu").dtype(entry.dtype) for entry in self._infos}
        columns = self._column_specs(self._reports | infos)
        self.full_observation_spec = self._composite(observed | columns)
        self.full_action_spec = self._composite({e.key: e.spec(self.device) for e in self._acted})
        self.full_reward_spec = self._composite(self._column_specs({"reward": torch.float32}))
        self.full_done_spec = self._composite(self._column_specs(_FLAGS))

    def _column_specs(self, dtypes: dict[Key, torch.dtype]) -> dict[Key, TensorSpec]:
        specs: dict[Key, TensorSpec] = {}
        for key, dtype in dtypes.items():
            form = {"shape": self._shape_of(key), "dtype": dtype, "device": self.device}
            specs[key] = Categorical(2, **form) if dtype is torch.bool else Unbounded(**form)
        return specs

    def _shape_of(self, key: Key) -> tuple[int, ...]:
        return (*self.batch_size, *(self._shapes.get(key) or (1,)))

    def _composite(self, specs: dict[Key, TensorSpec]) -> Composite:
        composite = Composite(shape=self.batch_size, device=self.device)
        for key, spec in specs.items():
            composite[key] = spec
        return composite

    @guarded
    def _reset(
        self,
        tensordict: TensorDictBase | None,
        *,
        seed: Any = None,
        options: dict[str, Any] | None = None,
    ) -> TensorDictBase:
        mask = None if tensordict is None else self._mask(tensordict, "_reset")
        fresh = self._reset_rows(mask, seed, options)
        for branch in self._confusable_branches:
            fresh.set(branch, fresh.empty())
        return fresh

    def _reset_rows(self, mask: Any, seed: Any = None, options: Any = None) -> TensorDictBase:
        waiting = self._seeds.due(mask)
        observations, info = self._engine.reset(
            seed=waiting if seed is None else seed,
            options=options,
            mask=mask,
            automatic=options is None,
        )
        self._seeds.spend(waiting)
        blank = {key: self._zeros(key, dtype) for key, dtype in (_FLAGS | self._reports).items()}
        return self._pack(observations, blank | self._info_columns(info))

    def _info_columns(self, info: Info) -> dict[Key, torch.Tensor]:
        count = self._engine.num_envs
        return {e.key: self._column(e.read(info, count, self._ops)) for e in self._infos}

    @guarded
    def _step(self, tensordict: TensorDictBase) -> TensorDictBase:
        mask = self._mask(tensordict, "_step")
        observations, rewards, terminated, truncated, info = self._engine.step(
            self._actions(tensordict), mask
        )
        columns: dict[Key, torch.Tensor] = {
            "done": self._column(terminated | truncated),
            "terminated": self._column(terminated),
            "truncated": self._column(truncated),
        }
        for key, dtype in self._reports.items():
            value = info[key] if isinstance(key, str) else info.get(key[0], {}).get(key[1])
            columns[key] = self._zeros(key, dtype) if value is None else self._column(value, dtype)
        if self._infos:
            columns |= self._info_columns(info)
        if mask is not None:
            # A row that rests is as done as it was, or it would never be reset.
            stepped = self._column(mask)
            for key, column in columns.items():
                if (before := tensordict.get(key, None)) is not None:
                    chosen = stepped.reshape(-1, *[1] * (column.ndim - 1))
                    columns[key] = torch.where(chosen, column, before.reshape(column.shape))
        columns["reward"] = self._column(rewards, torch.float32)
        return self._pack(observations, columns)

    @guarded
    def maybe_reset(self, tensordict: TensorDictBase) -> TensorDictBase:
        """Reset the rows that are done. Off the CPU, it does not ask whether there are any."""
        mask = self._mask(tensordict, "done")
        if mask is None or not self._ops.may_have(mask):
            return tensordict
        # As in `reset`, but without its checks: other entries of these rows become 0.
        going_on = ~tensordict.get("done").reshape(-1)
        return tensordict.where(going_on, self._reset_rows(mask), out=tensordict, pad=0)

    def set_seed(self, seed: int | None = None, static_seed: bool = False) -> int | None:
        """Row i's next episode has `seed + i`, or with `static_seed` every row's has `seed`."""
        self._guard.run("set_seed()", self._seeds.set, seed, static_seed)
        return super().set_seed(seed, static_seed)

    def _set_seed(self, seed: int | None) -> None:
        """`set_seed` does the work, since this is not told of `static_seed`."""

    def close(self, *, raise_if_closed: bool = True) -> None:
        """Close the pool. It is safe to call twice."""
        self.is_closed = True
        self.pool.close()

    def __getstate__(self) -> NoReturn:
        raise TypeError(
            "a pool cannot be copied or sent to another process: give TorchRL a function that "
            "builds the env, such as `lambda: manyenv.to_torchrl(manyenv.make(...))`"
        )

    def _mask(self, tensordict: TensorDictBase, key: str) -> Any:
        mask = tensordict.get(key, None)
        if mask is None:
            return None
        if mask.dtype is not torch.bool or mask.shape[1:] not in ((), (1,)):
            raise ValueError(
                f"{key!r} must hold one boolean for each env; "
                f"got dtype {mask.dtype} and shape {tuple(mask.shape)}"
            )
        mask = mask.reshape(-1)
        return mask if isinstance(self._ops, TorchOps) else mask.numpy(force=True)

    def _actions(self, tensordict: TensorDictBase) -> Any:
        batches = []
        for entry in self._acted:
            try:
                tensor = tensordict.get(entry.key, None)
            except ValueError:  # A tensor stands where the key goes deeper.
                tensor = None
            if not isinstance(tensor, torch.Tensor):
                raise KeyError(
                    f"step() needs a tensor at each of {self.action_keys}, "
                    f"but the tensordict has {list(tensordict.keys(True, True))}"
                )
            batches.append(entry.from_tensor(tensor))
        return self._action_layout.join(batches)

    def _column(self, values: Any, dtype: torch.dtype | None = None) -> torch.Tensor:
        values = values[:, None] if values.ndim == 1 else values
        return torch.as_tensor(values, dtype=dtype, device=self.device)

    def _zeros(self, key: Key, dtype: torch.dtype) -> torch.Tensor:
        return torch.zeros(self._shape_of(key), dtype=dtype, device=self.device)

    def _pack(self, observations: Any, columns: dict[Key, torch.Tensor]) -> TensorDictBase:
        leaves = self._observation_layout.split(observations)
        observed = {entry.key: entry.to_tensor(leaves[i]) for i, entry in self._observed.items()}
        return TensorDict(observed | columns, self.batch_size, self.device)


def _confusable_branches(action_keys: list[Key]) -> list[Key]:
    """The action's branches, outermost first, if a leaf is named as some branch is.

    A collector compares a policy's output with its input. Where the input lacks a branch,
    tensordict 0.15 looks in the branch's parent instead, and fails on a key such as
    ("action", "0", "0"). So a reset gives these branches, empty.
    """
    nested = [key for key in action_keys if not isinstance(key, str)]
    branches = sorted({key[:depth] for key in nested for depth in range(1, len(key))})
    names = {"observation", "episode", "collector", *(branch[-1] for branch in branches)}
    return list(branches) if any(key[-1] in names for key in nested) else []
