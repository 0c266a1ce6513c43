"""Every code block of the manual runs. A new one runs here, unless a table below excuses it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
from support.manual import BLOCKS, PAGES, ROOT, prose_of

# These need a server, or a network with only loopback.
RUN_BY = {
    ("simulators", "sh"): "tests/external/test_server.py",
    ("ray", "python"): "tests/ray_cluster/test_own_ray.py",
    ("ray", "sh"): "tests/ray_cluster/test_own_ray.py",
    ("trainers#RLlib", "python"): "tests/ray_tests/test_rllib_remote.py",
}
# Commands that install or measure. Each pattern has a file, and what that file must hold.
MATCHED = {
    r"pip install \.": ("noxfile.py", "for target in (str(ROOT), "),
    r"pip install nox": (".ci/run", "\npip install nox\n"),
    r"nox": (".ci/run", "\nnox "),
    r"nox -s (\w+).*": ("noxfile.py", r"def \1(session)"),
    r"python benchmarks/(\w+\.py).*": (r"benchmarks/\1", "__main__"),
    r"(python -m venv )?\.venv-puffer.*": ("benchmarks/run.py", "--puffer-python"),
}
# Only these pages may have `text` blocks, for a drawing.
WITH_TEXT = ("architecture",)


def run_here(language):
    return [
        pytest.param(block, id=f"{block.page}-{block.number}")
        for block in BLOCKS
        if block.language == language
        and not any(block.is_at(place) and kind == language for place, kind in RUN_BY)
    ]


def is_matched(command):
    for pattern, (path, text) in MATCHED.items():
        if match := re.fullmatch(pattern, command.partition(" #")[0].strip()):
            assert match.expand(text) in (ROOT / match.expand(path)).read_text()
            return True
    return False


@pytest.mark.parametrize("block", run_here("python"))
def test_a_python_block_runs(run_script, block):
    assert run_script(f"{block.code}\nprint('done')").endswith("done")


@pytest.mark.parametrize("block", run_here("sh"))
def test_a_shell_block_runs(tmp_path, block):
    """It finds the examples, and each block of its page that starts with a file's name."""
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    for other in BLOCKS:
        if other.page == block.page and (name := re.match(r"# (\w+\.py)\n", other.code)):
            (tmp_path / name[1]).write_text(other.code)
    commands = [c for c in re.split(r"\n| && ", block.code) if not is_matched(c)]
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    result = subprocess.run(
        ["bash", "-eo", "pipefail", "-c", "\n".join(commands)],
        cwd=tmp_path,
        env={**os.environ, "PATH": path},
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr


@pytest.mark.parametrize(("place", "language"), RUN_BY)
def test_the_other_blocks_have_a_test_that_reads_them(place, language):
    assert f'code_of("{place}", "{language}")' in (ROOT / RUN_BY[place, language]).read_text()


def test_no_block_is_of_a_kind_that_is_not_run():
    others = {(b.page, b.language) for b in BLOCKS if b.language not in ("python", "sh")}
    assert others <= {(page, "text") for page in WITH_TEXT}
    # Markdown's other ways to write a block: other fences, and an indent.
    hidden = re.compile(r"```|~~~|<pre|\n\n(    |\t)")
    assert [page.name for page in PAGES if hidden.search(prose_of(page))] == []


def test_the_inventory_example(run_script):
    lines = run_script((ROOT / "examples/inventory.py").read_text()).splitlines()
    profits = [float(line.split()[-1]) for line in lines]
    assert profits[0] < max(profits) > profits[-1]
