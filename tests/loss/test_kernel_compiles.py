"""NVRTC compiles the kernel to machine code for Ampere and Hopper. That needs no GPU or driver."""

import ctypes
import importlib.metadata
import re

import pytest

from motionpiece.loss.launch import COMPILER_OPTIONS, Variant, kernel_source

# Every type, and every option both on and off.
VARIANTS = [
    Variant("float32", "int64", smooth=False, masked=False, gradient=False),
    Variant("bfloat16", "int32", smooth=False, masked=False, gradient=True),
    Variant("float16", "float32", smooth=True, masked=True, gradient=True),
]


@pytest.fixture(scope="module")
def nvrtc():
    try:
        files = importlib.metadata.files("nvidia-cuda-nvrtc-cu12")
    except importlib.metadata.PackageNotFoundError:
        pytest.skip("needs the nvidia-cuda-nvrtc-cu12 package, from the test extra")
    (library,) = [file for file in files if file.name == "libnvrtc.so.12"]
    return ctypes.CDLL(str(library.locate()))


def compile_source(nvrtc, source, architecture):
    """Returns the compiler's log, the PTX and the machine code."""
    program = ctypes.c_void_p()
    status = nvrtc.nvrtcCreateProgram(
        ctypes.byref(program), source.encode(), b"k.cu", 0, None, None
    )
    assert status == 0

    def fetch(what):
        size = ctypes.c_size_t()
        getattr(nvrtc, f"nvrtcGet{what}Size")(program, ctypes.byref(size))
        buffer = ctypes.create_string_buffer(size.value)
        getattr(nvrtc, f"nvrtcGet{what}")(program, buffer)
        return buffer

    try:
        options = [*COMPILER_OPTIONS, f"--gpu-architecture={architecture}", "--ptxas-options=-v"]
        encoded = (ctypes.c_char_p * len(options))(*[option.encode() for option in options])
        status = nvrtc.nvrtcCompileProgram(program, len(options), encoded)
        log = fetch("ProgramLog").value.decode()
        assert status == 0, log
        return log, fetch("PTX").value.decode(), fetch("CUBIN").raw
    finally:
        nvrtc.nvrtcDestroyProgram(ctypes.byref(program))


@pytest.mark.parametrize("architecture", ["sm_80", "sm_90"])
@pytest.mark.parametrize("variant", VARIANTS, ids=lambda variant: "-".join(map(str, variant)))
def test_kernel_compiles_with_wide_loads_and_stays_in_registers(nvrtc, architecture, variant):
    if architecture == "sm_90" and variant.gradient:
        variant = variant._replace(blocks_per_row=4)
    log, ptx, cubin = compile_source(nvrtc, kernel_source() + variant.entry_point(), architecture)
    assert "warning" not in log
    assert cubin.startswith(b"\x7fELF")
    assert re.search(r"ld\.global(\.\w+)*\.v4\.[ub]32", ptx)
    # With every option on, a few registers spill. An array in local memory would take far more.
    assert int(re.search(r"(\d+) bytes stack frame", log)[1]) <= 32, log
