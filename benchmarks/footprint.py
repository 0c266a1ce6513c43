"""Start-up time, memory and idle load. Run as a script, it prints one measurement as JSON.

Each needs a fresh interpreter, whose own start and imports count.
"""

import json
import os
import subprocess
import sys
import time


def measure(kind, n, **variables):
    command = [sys.executable, __file__, kind, str(n), str(time.time())]
    return json.loads(subprocess.check_output(command, env={**os.environ, **variables}))


def main(kind, n, launched):
    import gymnasium
    import numpy as np
    import psutil

    import manyenv

    env = "CartPole-v1" if kind == "compiled" else lambda: gymnasium.make("CartPole-v1")
    with manyenv.make(env, n) as envs:
        envs.reset(seed=0)
        envs.step(np.zeros(n, np.int64))
        seconds = time.time() - launched

        family = [psutil.Process(), *psutil.Process().children(recursive=True)]
        resident = 0
        for _ in range(30):
            results = envs.step(envs.action_space.sample())
            resident = max(resident, sum(process.memory_info().rss for process in family))
        del results

        def cpu_seconds():
            return sum(sum(process.cpu_times()[:2]) for process in family)

        before = cpu_seconds()
        time.sleep(2)
        idle = (cpu_seconds() - before) / 2
    print(json.dumps({"seconds": seconds, "mib": resident / 2**20, "idle": idle}))


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), float(sys.argv[3]))
