import pytest

from manyenv.compiler.ir.verifier import verify
from manyenv.compiler.targets.cpu import linker


@pytest.fixture(autouse=True)
def _verify_every_program(monkeypatch):
    def verified(module, to_llvm=linker.to_llvm):
        verify(module)
        return to_llvm(module)

    monkeypatch.setattr(linker, "to_llvm", verified)
