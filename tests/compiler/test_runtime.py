"""The collector, the limit on memory, faults, call-outs and threads."""

import concurrent.futures
import ctypes
import threading

import numpy as np
import pytest
from support.compiling import assert_identical, compile_cases

from manyenv.compiler import CompiledRows
from manyenv.compiler.library.primitives import call_out_like
from manyenv.compiler.runtime import tables


class Node:
    def __init__(self, value):
        self.value, self.links, self.data = value, [], np.full(value % 7, value)


class World:
    def __init__(self, seed):
        self.seed = seed
        self.nodes = [Node(i) for i in range(8)]
        self.first = self.nodes[0]
        self.view = self.nodes[5].data[1:]

    def draw(self, bound):
        self.seed = (self.seed * 1103515245 + 12345) % 2**31
        return self.seed // 256 % bound

    def churn(self):
        for _ in range(self.draw(40)):
            a, b = self.nodes[self.draw(8)], self.nodes[self.draw(8)]
            move = self.draw(5)
            if move == 0:
                self.nodes[self.draw(8)] = Node(a.value + self.draw(100))
            elif move == 1:
                a.links.append(b)
            elif move == 2 and a.links:
                self.first.value += a.links.pop().value % 5
            elif move == 3:
                self.view = a.data[::2]
            else:
                self.view += 1


def test_collections_keep_cycles_views_and_sharing():
    worlds = copies(3)
    rows = compile_cases(World.churn, [(world,) for world in copies(3)])
    for _ in range(5):
        for _ in range(100):
            assert rows.run("call") == {}
            for world in worlds:
                world.churn()
        assert_identical([rows.load(row).arguments[0] for row in range(3)], worlds)


def copies(count):
    return [World(seed) for seed in range(count)]


class Hoard:
    def __init__(self):
        self.arrays = []

    def keep(self, row, count):
        if count == 0:
            self.arrays = []
        for _ in range(count):
            self.arrays.append(np.full(1000, count))

    def waste(self, row, count):
        self.total = np.ones(count).sum()


@pytest.fixture
def hoards():
    entries = {"keep": Hoard.keep, "waste": Hoard.waste}
    return CompiledRows([Hoard(), Hoard()], entries, heap_limit=2**22)


def test_a_heap_grows_and_shrinks(hoards):
    hoards.run("keep", 0)
    hoards.run("keep", 300, [(0, 1)])
    assert hoards.heap_sizes()[0] > 300 * 8000 > 100 * hoards.heap_sizes()[1]
    for count in (0, 10) * 50:
        assert hoards.run("keep", count) == {}
    assert hoards.heap_sizes().max() < 50 * 8000


def test_a_row_past_the_limit_fails_alone_and_recovers(hoards):
    for entry, argument, times in (("keep", 10**6, 1), ("keep", 10, 200), ("waste", 10**9, 1)):
        faults = next(filter(None, (hoards.run(entry, argument, [(1, 2)]) for _ in range(times))))
        assert type(faults[1].error) is MemoryError
        assert "more than the 4 MiB" in str(faults[1].error)
        hoards.store({1: Hoard()})
        assert hoards.run("keep", 1) == hoards.run("waste", 10**5) == {}
        assert (len(hoards.load(1).arrays), hoards.load(1).total) == (1, 10**5)


class TooFar(ValueError):
    pass


def check_distance(position):
    if position[0] > 1:
        raise TooFar(f"{position * 2} is {position[0] - 1:.2f} too far")


def test_a_fault_is_the_real_exception_and_other_rows_go_on():
    rows = compile_cases(check_distance, [(np.full(2, x),) for x in (2.0, 0.0, 3.5)])
    faults = rows.run("call")
    assert list(faults) == [0, 2]
    error, location = faults[2]
    assert (type(error), str(error)) == (TooFar, "[7. 7.] is 2.50 too far")
    assert (location.file, location.function) == (__file__, "check_distance")
    assert "raise TooFar" in str(location)
    assert rows.load(1).result is None


ANSWERS = {0: np.arange(6.0)[::-2], 1: np.zeros(3, np.int8), 2: None}


def answer(n):
    if n == 3:
        raise KeyboardInterrupt
    return ANSWERS[n], n


def test_each_result_of_a_call_out_is_checked_and_nothing_is_swallowed():
    def ask(n):
        return call_out_like((np.zeros(3), n), answer, n)

    rows = compile_cases(ask, [(n,) for n in range(5)])
    faults = rows.run("call")
    assert_identical(rows.load(0).result, (np.array([5.0, 3.0, 1.0]), 0))
    errors = [type(fault.error) for fault in faults.values()]
    assert errors == [TypeError, TypeError, KeyboardInterrupt, KeyError]
    assert "`answer` returned another kind of value" in str(faults[1].error)


def test_threads_run_spans_at_once_with_call_outs_and_collections():
    def step(world, row, argument):
        world.churn()
        world.view = call_out_like(world.view.copy(), np.flip, world.view)

    rows, start = CompiledRows(copies(8), {"step": step}), threading.Barrier(4)

    def work(first):
        job = np.zeros(tables.JOB_SPANS + 2, np.int64)
        job[tables.JOB_TABLE], job[tables.JOB_SPAN_COUNT] = rows.table("step").ctypes.data, 1
        job[tables.JOB_SPANS :] = first, first + 2
        start.wait()
        return [rows.kernel(ctypes.c_void_p(job.ctypes.data)) for _ in range(100)]

    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        assert not np.any(list(pool.map(work, range(0, 8, 2))))
    for row, world in enumerate(copies(8)):
        for _ in range(100):
            world.churn()
            world.view = np.flip(world.view).copy()
        assert_identical(rows.load(row), world)


def test_four_threads_compile_at_once_in_a_new_process(run_script, tmp_path):
    script = """
        import concurrent.futures, types

        def work(factor):
            from manyenv.compiler import CompiledRows

            def step(root, row, argument):
                root.x = root.x * factor + row

            rows = CompiledRows([types.SimpleNamespace(x=1) for _ in "ab"], {"step": step})
            rows.run("step")
            return rows.load(1).x

        print(list(concurrent.futures.ThreadPoolExecutor(4).map(work, range(2, 6))))
    """
    assert run_script(script, MANYENV_CACHE_DIR=str(tmp_path)) == "[3, 4, 5, 6]"
