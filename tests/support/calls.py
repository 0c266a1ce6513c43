"""Every way into a pool of one row, as a function of the pool and a snapshot of it."""

import manyenv

CALLS = {
    "step": lambda envs, _: envs.step([0]),
    "reset": lambda envs, _: envs.reset(),
    "async_reset": lambda envs, _: envs.async_reset(),
    "send": lambda envs, _: envs.send([0]),
    "recv": lambda envs, _: envs.recv(),
    "call": lambda envs, _: envs.call("scaled_length", 2),
    "set_attr": lambda envs, _: envs.set_attr("length", 1),
    "render": lambda envs, _: envs.render(),
    "snapshot": lambda envs, _: envs.snapshot(),
    "restore": lambda envs, snapshot: envs.restore(snapshot),
    "collect": lambda envs, _: manyenv.collect(envs, lambda _: [0], 1),
    "evaluate": lambda envs, _: manyenv.evaluate(envs, lambda _: [0], 1, progress=False),
    "normalize": lambda envs, _: manyenv.normalize(envs, observations=False),
    "to_poll": lambda envs, _: manyenv.to_poll(envs),
}
