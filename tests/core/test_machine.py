import os

import pytest

from manyenv.core.machine import usable_cores, usable_memory

CORES = len(os.sched_getaffinity(0))


@pytest.mark.parametrize(
    ("membership", "files", "cores", "memory"),
    [
        ("0::/", {"cpu.max": "max 100000", "memory.max": "max"}, CORES, None),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/memory.max": "4096"}, 1, 4096),
        (
            "2:cpu,cpuacct:/\n1:memory:/job",
            {
                "cpu,cpuacct/cpu.cfs_quota_us": "100000",
                "cpu,cpuacct/cpu.cfs_period_us": "100000",
                "memory/job/memory.limit_in_bytes": "8192",
            },
            1,
            8192,
        ),
        ("2:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, CORES, None),
    ],
)
def test_cgroup_limits_count(tmp_path, membership, files, cores, memory):
    for name, text in {**files, "membership": membership}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    where = tmp_path, tmp_path / "membership"
    assert usable_cores(*where) == cores
    assert usable_memory(*where) == memory if memory else usable_memory(*where) > 2**20


def test_affinity_counts(run_script):
    output = run_script("""
        import os, gymnasium, manyenv
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        envs = manyenv.make(lambda: gymnasium.make("Acrobot-v1"), 4)
        envs.reset()
        print(envs.num_workers, envs.step([0] * 4)[1].sum())
    """)
    assert output == "1 -4.0"
