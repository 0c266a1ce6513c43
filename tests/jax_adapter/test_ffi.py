"""The fast path depends on the layout in jaxlib's header, and not on its version."""

import re
from pathlib import Path

import jax
import pytest

from manyenv.adapters.jax import ffi
from manyenv.adapters.jax.c_header import Header

TEXT = (Path(jax.ffi.include_dir()) / "xla/ffi/api/c_api.h").read_text("utf-8")


def differences_after(pattern, replacement):
    text, count = re.subn(pattern, replacement, TEXT)
    assert count
    return ffi.differences(Header(text))


def test_the_installed_jax_has_the_fast_path():
    assert ffi.differences(ffi.installed_header()) == []


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"(XLA_FFI_API_MINOR) \d+", r"\1 99"),
        (r"(XLA_FFI_API_MAJOR) \d+", r"\1 2"),
        (r"(XLA_FFI_Attrs attrs;)", r"\1 unheard_of_t more[3];"),
        (r"(int64_t\* dims;)", r"\1 int64_t* strides;"),
        (r"(XLA_FFI_DataType dtype;)", r"\1 int32_t in_the_padding;"),
        (r"XLA_FFI_ExecutionStage\b", "XLA_FFI_Phase"),
    ],
)
def test_a_release_that_moves_nothing_keeps_it(pattern, replacement):
    assert differences_after(pattern, replacement) == []


@pytest.mark.parametrize(
    ("pattern", "replacement", "first"),
    [
        (r"(XLA_FFI_Args args;)", r"void* more; \1", "XLA_FFI_CallFrame.args.size"),
        (r"(XLA_FFI_Args args;)", r"unheard_of_t more; \1", "XLA_FFI_CallFrame.args.size"),
        (r"(void\*\* args;)", r"\1 void* more;", "XLA_FFI_CallFrame.rets.size"),
        (r"(void\*\* args;)", r"\1 int bits : 3;", "XLA_FFI_CallFrame.args.size"),
        (r"int64_t rank;", "int32_t rank;", "XLA_FFI_Buffer.rank"),
        (r"(internal_api;)", r"\1 void* more;", "XLA_FFI_Api.XLA_FFI_Error_Create"),
        (r"(Code errc;)", r"\1 void* more;", "the size of XLA_FFI_Error_Create_Args"),
        (r"Code_UNKNOWN = 2", "Code_UNKNOWN = 20", "XLA_FFI_Error_Code_UNKNOWN"),
    ],
)
def test_a_real_change_is_named(pattern, replacement, first):
    assert differences_after(pattern, replacement)[0] == first
