"""The levels of kernels that this CPU may lack: Arm's under qemu-user, and x86's with plain C for the instructions."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

HERE = Path(__file__).parent
ROOT = HERE.parents[1]
CPU, CORE = ROOT / "backends" / "cpu", ROOT / "core"
FLAGS = ["-std=gnu11", "-D_GNU_SOURCE", "-ffp-contract=off", "-fno-math-errno", "-ffunction-sections", "-Wno-psabi"]
FLAGS += ["-fdata-sections", *(f"-I{folder}" for folder in (CORE, CORE / "include", CPU, HERE))]
SUITE = [HERE / "check_alone.c", *CORE.glob("check/*.c"), *CORE.glob("model/*.c"), *ROOT.glob("backends/reference/*.c")]
SUITE = [path for path in SUITE if path.name not in ("check.c", "plugin.c")]
ARM = "aarch64-linux-gnu-gcc"

pytestmark = pytest.mark.skipif(
    not os.environ.get("SPRIG_FULL") or "SPRIG_SANITIZED" in os.environ,
    reason="slow: runs when SPRIG_FULL is set, without sanitizers",
)


def compile_level(compiler, level, folder, *flags):
    words = [compiler, *FLAGS, f"-DLEVEL={level}", f"-DLEVEL_{level}", *flags, "-r", *CPU.glob("kernels/*.c")]
    subprocess.run([*words, "-o", folder / f"{level}.o"], check=True)
    return folder / f"{level}.o"


def link(compiler, folder, *words):
    libraries = ["-static", "-Wl,--gc-sections", "-pthread", "-lm"]
    subprocess.run([compiler, *FLAGS, "-O1", *SUITE, *words, *libraries, "-o", folder / "check"], check=True)
    return folder / "check"


def assert_conforms(*command):
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    assert done.returncode == 0 and done.stdout.count("ok ") > 60, done.stdout + done.stderr


@pytest.mark.skipif(not shutil.which(ARM) or not shutil.which("qemu-aarch64"), reason=f"needs {ARM} and qemu-user")
def test_neon(tmp_path):
    neon = compile_level(ARM, "neon", tmp_path, "-O3", "-march=armv8.2-a+dotprod")
    portable = compile_level(ARM, "portable", tmp_path, "-O1", "-DKEEP_LOOPS")
    program = link(ARM, tmp_path, *CPU.glob("*.c"), neon, portable)
    assert_conforms("qemu-aarch64", "-cpu", "neoverse-n1", program, "neon")
    without = subprocess.run(["qemu-aarch64", "-cpu", "cortex-a53", program, "neon"], capture_output=True, text=True)
    assert "this CPU cannot run the neon kernels" in without.stdout


@pytest.mark.parametrize("level", ["avxvnni", "avx512bw", "avx512", "avx512zen", "amx"])
def test_x86_blocks(level, tmp_path):
    built_with = "avx512" if level == "amx" else level
    kernels = compile_level("cc", built_with, tmp_path, "-O1", "-DKEEP_LOOPS", '-DSIMD_STAND_IN="x86_stand_in.h"')
    backend = [path for path in CPU.glob("*.c") if path.name != "levels.c"]
    # A Zen 5 fetches near, with loops that a Zen 4 does not take, and has others for models larger than any case here.
    far, near = ["-DFETCHES_NEAR=0"], ["-DFETCHES_NEAR=1"]
    bypassing = [*near, "-Wl,--wrap=should_bypass_cache"]
    for fetching in (far, near, bypassing) if level == "avx512zen" else (far,):
        choices = [f"-DONLY_KERNELS=kernels_{level}", *fetching]
        assert_conforms(link("cc", tmp_path, *backend, HERE / "only_level.c", *choices, kernels), level)
