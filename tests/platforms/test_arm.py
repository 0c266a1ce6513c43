"""The code that an Arm machine would ask for becomes Arm instructions. `qemu.py` runs it."""

import re

import llvmlite.binding as llvm
import pytest

from manyenv.compiler.targets.cpu.linker import optimised
from manyenv.compiler.targets.cpu.machine import machine_for

TARGETS = {"arm64-apple-darwin": "apple-m1", "aarch64-unknown-linux-gnu": "neoverse-n1"}
FUSED = re.compile(r"^\s*fn?m(add|sub|la|ls)\b", re.MULTILINE)

RECORD = """
    import pathlib, platform
    platform.machine = lambda: "arm64"
    import gymnasium, manyenv
    from manyenv.compiler.targets.cpu import linker

    def record(text, compile_text=linker.compile_text):
        pathlib.Path(f"{hash(text)}.ll").write_text(text)
        return compile_text(text)

    linker.compile_text = record
    for envs in (
        manyenv.make("CartPole-v1", 4096, num_workers=2),
        manyenv.make(lambda: gymnasium.make("Pendulum-v1"), 2, compile=True),
    ):
        manyenv.normalize(envs)
        envs.reset(seed=0)
        for _ in range(5):
            envs.step(envs.action_space.sample())
"""


def assembly(text, triple):
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    machine = machine_for(triple, TARGETS[triple], "")
    with optimised(text, machine) as module:
        return machine.emit_assembly(module)


def test_every_kernel_builds_and_only_fast_sines_fuse(run_script, tmp_path):
    run_script(RECORD, MANYENV_CACHE_DIR=str(tmp_path / "cache"))
    texts = [file.read_text() for file in tmp_path.glob("*.ll")]
    assert any("@fegetenv" in text for text in texts), "the threads' code is among them"
    # LLVM would end the process over one of these.
    assert not [text for text in texts if "llvm.x86" in text]
    for triple in TARGETS:
        for text in texts:
            code = assembly(text, triple)
            assert re.search(r"^\s*(ret|br\s+x\d+)$", code, re.MULTILINE)
            assert not FUSED.search(code) or re.search(r"@manyenv_sin|@llvm\.fma\.", text)


@pytest.mark.parametrize("triple", TARGETS)
def test_a_product_is_rounded_before_it_is_added(triple):
    def function(body):
        return f"define double @f(double %a, double %b) {{\n{body}\nret double %c\n}}"

    plain = "%p = fmul double %a, %a\n%c = fadd double %p, %b"
    fused = "%c = call double @llvm.fmuladd.f64(double %a, double %a, double %b)"
    assert not FUSED.search(assembly(function(plain), triple))
    assert FUSED.search(assembly(function(fused), triple))
