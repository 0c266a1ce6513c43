"""Pools inside programs that have torch, JAX or Jupyter running."""

import numpy as np
from support.compare import assert_same


def test_cpu_tensors_as_actions_masks_and_ids(make, backend):
    import torch

    envs = make("Pendulum-v1", 2, backend=backend)

    def result(actions, mask):
        envs.reset(seed=0)
        return envs.step(actions, mask)

    actions = torch.tensor([[0.5], [-1.0]], requires_grad=True)
    expected = result(np.array([[0.5], [-1.0]], np.float32), np.array([True, False]))
    assert_same(result(actions, torch.tensor([True, False])), expected)
    assert envs.get_attr("g", torch.tensor([1])) == (10.0,)


def test_workers_start_clean_after_jax_and_torch(run_script):
    output = run_script("""
        import sys, warnings
        import jax.numpy as jnp, torch, gymnasium, manyenv
        torch.ones(500, 500) @ torch.ones(500, 500), jnp.ones(9).sum()
        warnings.simplefilter("error")

        class Reports(gymnasium.Wrapper):
            def heavy(self): return {"jax", "torch"} & set(sys.modules)

        for env, wrappers in ("CartPole-v1", []), ("Acrobot-v1", [Reports]):
            envs = manyenv.make(env, 2, wrappers=wrappers)
            envs.reset()
            print(envs.step(jnp.zeros(2, int))[1])
        print(envs.call("heavy"))
    """)
    assert output.splitlines() == ["[1. 1.]", "[-1. -1.]", "(set(), set())"]


CLASS_CELL = """
class Cell(manyenv.CompiledEnv):
    observation_space = action_space = Discrete(9)
    def start(self): pass
    def advance(self, action): return bonus(), False
    def observe(self): return 0
"""
RUN_CELL = """
for env, backend in (Cell, "threads"), (Cell, "processes"), (lambda: Cell(), "processes"):
    with manyenv.make(env, 2, backend=backend) as envs:
        envs.reset()
        print(envs.step([0, 0])[1][1])
"""


def test_a_notebook(tmp_path):
    import nbclient
    import nbformat

    sources = [
        "import manyenv\nfrom gymnasium.spaces import Discrete\ndef bonus(): return 1.0",
        CLASS_CELL,
        RUN_CELL,
        "def bonus(): return 2.0",
        RUN_CELL,
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, sources)))
    nbclient.execute(notebook, cwd=tmp_path)
    printed = [output.text for cell in notebook.cells for output in cell.outputs]
    assert "".join(printed).split() == ["1.0"] * 3 + ["2.0"] * 3
