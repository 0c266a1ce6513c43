"""The public names are imported on first use."""

import ast
import pickle
from pathlib import Path

import pytest

import manyenv


def test_importing_loads_no_pool_or_server(run_script):
    run_script("""
        import sys
        import manyenv

        unwanted = {"manyenv.pool.pool", "manyenv.sources.compiled.source", "asyncio", "tqdm"}
        assert not unwanted & sys.modules.keys()
        assert set(manyenv.__all__) <= set(dir(manyenv))
        assert manyenv.envs.CartPole
    """)


def test_type_checkers_see_the_names_that_programs_get():
    nodes = ast.walk(ast.parse(Path(manyenv.__file__).read_text()))
    imports = [node for node in nodes if isinstance(node, ast.ImportFrom)]
    seen = {alias.name: node.module for node in imports for alias in node.names}
    for name in set(manyenv.__all__) - {"spaces"}:
        value = getattr(manyenv, name)
        assert value.__module__ == seen[name]
        assert pickle.loads(pickle.dumps(value)) is value


def test_an_unknown_name_is_an_attribute_error():
    with pytest.raises(AttributeError, match="'manyenv' has no attribute 'mkae'"):
        _ = manyenv.mkae
