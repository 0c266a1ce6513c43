"""Large arrays are stored once, what is shared stays shared, and frames in infos stay intact."""

import multiprocessing
import os
import resource
from multiprocessing import shared_memory

import gymnasium
import numpy as np
import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.envs import Scripted
from support.lookup import Lookup

import manyenv
from manyenv.core import large_arrays
from manyenv.core.large_arrays import ArrayStore

MIB = 2**20


def memory_of(pids):
    return sum(psutil.Process(pid).memory_full_info().pss for pid in set(pids))


@pytest.mark.parametrize(
    "route",
    ["kwargs", "id", "closure", "memmap", "read-only memmap", "registered", "registered, factory"],
)
def test_a_large_table_is_stored_once(make, route, tmp_path, monkeypatch):
    table = np.ones(100 * MIB // 8)
    if "memmap" in route:
        np.save(file := tmp_path / "table.npy", table)
        table = np.load(file, mmap_mode="r" if "read-only" in route else "r+")
        # The name now stands for other data.
        file.unlink()
        np.save(file, np.zeros(3))
    if route == "closure":
        envs = make(lambda: Lookup(table), 8, num_workers=2)
    elif "registered" in route:
        spec = gymnasium.envs.registration.EnvSpec("Lookup-v0", Lookup, kwargs={"table": table})
        monkeypatch.setitem(gymnasium.registry, spec.id, spec)
        env = (lambda: gymnasium.make("Lookup-v0")) if "factory" in route else spec.id
        envs = make(env, 8, num_workers=2)
    else:
        env = gymnasium.envs.registration.EnvSpec("Lookup-v0", Lookup) if route == "id" else Lookup
        envs = make(env, 8, num_workers=2, env_kwargs={"table": table})
    assert envs.call("total") == (len(table),) * 8
    # Two interpreters with Gymnasium take about 60 MiB.
    assert memory_of(envs.call("pid")) < (100 + 90) * MIB
    envs.reset()
    # The envs in one process share what a closure holds.
    expected = [1, 2, 4, 7, 5, 10, 16, 23] if route == "closure" else range(1, 9)
    assert envs.step(np.arange(8))[1].tolist() == list(expected)
    assert table[0] == 1


def test_registered_arguments_are_copied_as_gymnasium_copies_them(make):
    def build(table, id, more):
        given.append((table, id, more))
        return Lookup(table)

    table, given = np.ones((512, 512), order="F"), []
    table.flags.writeable = False
    kwargs = {"more": 1, "table": table, "id": [table[0].copy()]}
    spec = gymnasium.envs.registration.EnvSpec("Lookup-v0", build, kwargs=kwargs)
    envs = make(spec, 2, backend="inline", env_kwargs={"more": 2})
    (first, name, more), (second, other_name, _) = given
    first[0] = name[0][0] = 3
    assert (second == 1).all()
    assert other_name[0][0] == 1
    assert (first.flags.f_contiguous, more) == (True, 2)
    assert list(envs.get_attr("spec")[0].kwargs) == list(kwargs)


class BatchedLookup(manyenv.BatchedEnv):
    observation_space = action_space = gymnasium.spaces.Box(0, np.inf, (), np.float64)

    def __init__(self, num_envs, table):
        self.num_envs, self.table = num_envs, table

    def reset(self, mask, seeds):
        self.table[0] += 1
        return np.full(self.num_envs, self.table[::512].sum())

    def step(self, actions):
        raise NotImplementedError


class CompiledLookup(manyenv.CompiledEnv):
    observation_space = gymnasium.spaces.Box(0, np.inf, (), np.float64)
    action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, table):
        self.table = table

    def start(self):
        pass

    def advance(self, action):
        return 0.0, False

    def observe(self):
        total = 1.0
        for i in range(0, len(self.table), 512):  # An entry of each page.
            total += self.table[i]
        return total


@pytest.mark.parametrize("cls", [BatchedLookup, CompiledLookup])
def test_workers_of_other_sources_keep_no_copy(make, cls):
    table, before = np.ones(100 * MIB // 8), set(psutil.Process().children())
    envs = make(cls, 2, backend="processes", num_workers=2, env_kwargs={"table": table})
    assert envs.reset()[0].tolist() == [len(table) // 512 + 1] * 2
    workers = set(psutil.Process().children()) - before
    assert len(workers) >= 2
    own = [memory.rss - memory.shared for memory in map(psutil.Process.memory_info, workers)]
    assert max(own) < table.nbytes


def test_part_of_a_memmap_that_is_larger_than_memory(make, tmp_path):
    table = np.memmap(
        tmp_path / "table", np.float64, "w+", shape=psutil.virtual_memory().total // 2
    )
    table[-1001] = 40
    envs = make(Lookup, 2, num_workers=1, env_kwargs={"table": table[-1001::-3]})
    envs.reset()
    assert envs.step([1, 2])[1].tolist() == [41, 42]


@pytest.mark.parametrize("backend", ["inline", "threads"])
def test_in_one_process_more_envs_than_descriptors_share_a_table(make, backend):
    table, limits = np.ones(4 * MIB // 8), resource.getrlimit(resource.RLIMIT_NOFILE)
    before = memory_of([os.getpid()])
    resource.setrlimit(resource.RLIMIT_NOFILE, (psutil.Process().num_fds() + 50, limits[1]))
    try:
        envs = make(Lookup, 200, backend=backend, env_kwargs={"table": table})
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    table[:] = 5
    assert set(envs.call("total")) == {len(table)}
    assert memory_of([os.getpid()]) - before < 100 * MIB
    envs.reset()
    assert (envs.step(np.arange(200) % 8)[1] == 1 + np.arange(200) % 8).all()


@pytest.mark.parametrize("backend", ["inline", "processes"])
def test_an_envs_copy_is_in_c_order_whatever_its_size(make, backend):
    def build(table):
        table.reshape(-1)[1] = 7  # In any other order this writes to a temporary copy.
        return Lookup(table)

    tables = manyenv.PerEnv([np.zeros((2, 2)).T, np.zeros((512, 512)).T])
    envs = make(build, 2, backend=backend, num_workers=1, env_kwargs={"table": tables})
    assert envs.call("total") == (7, 7)


def test_a_memmap_can_be_filled_again_for_another_pool(make, tmp_path):
    table = np.memmap(tmp_path / "table", np.float64, "w+", shape=MIB // 8)
    table[:] = 1
    envs = make(Lookup, env_kwargs={"table": table}, on_error="restart")
    envs.reset()
    table[:] = 5
    assert envs.call("total") == (len(table),)
    os.kill(*envs.call("pid"), 9)
    envs.step([0])
    assert envs.call("total") == (len(table),)


def test_a_pool_inside_a_worker_gets_a_table_as_it_is_by_then(make):
    table = np.ones(MIB // 8)

    def build():
        table[:] = 2
        with manyenv.make(Lookup, 1, backend="inline", env_kwargs={"table": table}) as inner:
            return Lookup(np.array(inner.call("total")))

    assert make(build).call("total") == (2 * len(table),)


def test_beyond_the_limit_on_maps_envs_get_plain_copies(make, monkeypatch):
    monkeypatch.setattr(large_arrays, "_MOST_MAPS", 0)
    envs = make(Lookup, 2, backend="inline", env_kwargs={"table": np.ones(MIB)})
    envs.reset()
    assert envs.step([1, 2])[1].tolist() == [2, 3]


@pytest.mark.parametrize("compile", [False, True])
def test_a_table_that_is_written_can_be_saved_and_compiled(make, compile):
    kwargs = {"table": np.ones(MIB // 8)}
    envs = make(Lookup, 2, backend="inline", env_kwargs=kwargs, compile=compile)
    envs.reset()
    envs.step([1, 2])
    snapshot = envs.snapshot()
    envs.step([7, 7])
    envs.restore(snapshot)
    assert envs.step([1, 2])[1].tolist() == [3, 5]


@given(
    st.sampled_from(["u1", ">i4", "f8", "M8[s]", "U2", [("a", "u1"), ("b", "f4")]]),
    st.lists(st.sampled_from([1, -1, 2]), min_size=3, max_size=3),
    st.permutations(range(3)),
)
def test_any_layout_is_stored_faithfully(dtype, steps, axes):
    array = np.arange(60).astype(dtype).reshape(3, 4, 5)
    array = array[tuple(slice(None, None, step) for step in steps)].transpose(axes)
    store = ArrayStore()
    store.add(np.ones(3))
    copy = store.add(array).map()
    store.close()
    assert (copy.dtype, copy.tolist()) == (array.dtype, array.tolist())


def test_what_was_made_to_be_shared_stays_shared_even_after_a_restart(make, request):
    import torch

    spawn, manager = multiprocessing.get_context("spawn"), multiprocessing.Manager()
    block = shared_memory.SharedMemory(create=True, size=64)
    request.addfinalizer(manager.shutdown)
    request.addfinalizer(block.unlink)
    tensor, plain = torch.zeros(4).share_memory_()[1:], torch.zeros(1)
    array = np.ndarray(4, np.int64, block.buf)[2:]
    value, raw, queue, notes = (
        spawn.Value("i"),
        multiprocessing.RawValue("i"),
        spawn.Queue(),
        manager.dict(),
    )

    def count():
        for number in tensor, plain, array:
            number[0] += 1
        with value.get_lock():
            value.value += 1
        raw.value += 1
        notes["count"] += 1
        queue.put(int(tensor[1]))

    envs = make(Scripted, env_kwargs={"on_reset": count}, on_error="restart")
    notes["count"], tensor[1] = 0, 7
    envs.reset()
    assert queue.get(timeout=30) == 7
    os.kill(*envs.call("evaluate", os.getpid), 9)
    envs.step([0])
    assert [tensor[0], array[0], value.value, raw.value, notes["count"]] == [2] * 5
    assert plain[0] == 0
    assert not plain.is_shared()


@pytest.mark.parametrize("build", [lambda fork: fork.Value("i"), lambda fork: fork.Queue()])
def test_what_can_reach_only_a_fork_is_refused_with_what_works(make, build):
    with pytest.raises(TypeError, match=r"get_context\('spawn'\) or .*Manager"):
        make(Lookup, env_kwargs={"table": build(multiprocessing.get_context("fork"))})


class Camera(gymnasium.Env):
    """Its frames are filled with its step count. They grow, so that they cannot be stacked."""

    observation_space = action_space = gymnasium.spaces.Discrete(2)

    def __init__(self, row):
        self.row, self.count = row, 0

    def reset(self, *, seed=None, options=None):
        return 0, {}

    def step(self, action):
        self.count += 1
        frame = np.full((64, 64, 3), self.count + self.row, np.uint8)
        return (
            0,
            0.0,
            False,
            False,
            {"rgb": frame, "ragged": frame.repeat(1 + self.row + action, 0)},
        )


def test_frames_in_infos_stay_intact_for_as_long_as_they_are_kept():
    with manyenv.make(
        Camera, 4, num_workers=2, env_kwargs={"row": manyenv.PerEnv(range(4))}
    ) as envs:
        envs.reset()
        kept = {t: envs.step([t % 2] * 4)[4] for t in range(1, 41)}  # More than there are slots.
        kept = {t: kept[t] for t in (3, 40)}
        for t in range(41, 51):
            envs.send([0] * 4)
            assert envs.recv()[4]["rgb"].max() == t + 3
        forked = envs.step([0] * 4)[4]["ragged"]
        assert isinstance(np.asarray(forked[0]).base, np.ndarray | memoryview)
        read, write = os.pipe()
        if not (child := os.fork()):
            os.read(read, 1)
            os._exit(int(forked[0].max()))
        del forked
        for _ in range(5):
            envs.step([1] * 4)
        os.write(write, b"x")
        assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 51
        os.close(read), os.close(write)
    for t, info in kept.items():
        for row in range(4):
            assert (info["rgb"][row] == t + row).all()
            assert (info["ragged"][row] == t + row).all()
