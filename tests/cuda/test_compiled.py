"""What nvcc made, and what the backend and the emulator assume about NVIDIA's interfaces."""

import re
import subprocess
from pathlib import Path

import pytest
from harness import BUILD, MODEL, ROOT, SANITIZED, failure, report
from machine_code import TERNARY_DECODE, can_read, dump, read_kernels

FATBIN = BUILD / "cuda-kernels.fatbin"
HERE = Path(__file__).parent
CACHE = dict(re.findall(r"^(\w+):\w+=(.*)$", (BUILD / "CMakeCache.txt").read_text(), re.MULTILINE))
TOOLKIT = Path(CACHE["SPRIG_NVCC"]).resolve().parents[1]

pytestmark = [
    pytest.mark.skipif(not FATBIN.exists(), reason="the cuda backend was not built, for want of nvcc"),
    pytest.mark.skipif(SANITIZED, reason="the card's code is checked in the optimised build"),
]


@pytest.fixture(scope="module")
def kernels():
    if not can_read(FATBIN):
        pytest.skip("cuobjdump and nvdisasm are not installed")
    if "86" not in CACHE["SPRIG_CUDA_ARCHITECTURES"].split(";"):
        pytest.skip("this build has no code for sm_86")
    return read_kernels(FATBIN, "sm_86")


def test_matmuls_and_attention_use_tensor_cores(kernels):
    for prefix, opcode, count in [
        ("matmul_ternary", "IMMA", 2),
        ("matmul_fused", "IMMA", 1),
        ("matmul_integer", "IMMA", 2),
        ("matmul_float", "HMMA", 2),
        ("attend", "HMMA", 6),
    ]:
        assert [k.count(opcode) > 0 for name, k in kernels.items() if name.startswith(prefix)] == [True] * count
    assert kernels["matmul_ternary_wide"].count("LDGSTS") > 0


@pytest.mark.parametrize("architecture", ["sm_80", "sm_86", "sm_89", "sm_90", "sm_120"])
def test_no_kernel_spills(architecture, kernels):
    if architecture not in dump(FATBIN, "-lelf"):
        pytest.skip(f"this build has no code for {architecture}")
    built = read_kernels(FATBIN, architecture)
    assert built.keys() == kernels.keys() and len(built) > 20 and all(k.code for k in built.values())
    assert [name for name, k in built.items() if k.stack_bytes or k.count("(STL|LDL)")] == []


@pytest.mark.parametrize("name", ["prepare", "matmul_fused"])
def test_preparing_does_not_wait_for_one_division_after_another(name, kernels):
    assert kernels[name].count("FCHK") == 0 < kernels[name].count("MUFU.RCP")


@pytest.mark.parametrize("name", TERNARY_DECODE)
def test_the_ternary_loop_is_lean(name, kernels):
    costs = kernels[name].ternary_costs()
    assert costs and all(0.04 < cost <= 0.11 for cost in costs), costs


@pytest.mark.parametrize(
    ("name", "least"),
    [("matmul_fused", 8), ("matmul_ternary", 8), ("attend_bf16", 8), ("attend_int8", 16), ("delta_128", 32)],
)
def test_loads_start_together(name, least, kernels):
    assert kernels[name].most_loads_in_flight() >= least


def test_every_architecture_is_there_with_ptx(kernels):
    known = subprocess.run([CACHE["SPRIG_NVCC"], "--list-gpu-code"], capture_output=True, text=True).stdout.split()
    wanted = {f"sm_{number}" for number in CACHE["SPRIG_CUDA_ARCHITECTURES"].split(";")} & set(known)
    assert set(re.findall(r"sm_\d+", dump(FATBIN, "-lelf"))) == wanted
    assert "sm_80.ptx" in dump(FATBIN, "-lptx")


def test_driver_declarations_match_the_toolkits():
    includes = [f"-I{folder}" for folder in (ROOT / "backends/cuda", ROOT / "core/include", TOOLKIT / "include")]
    subprocess.run(["cc", "-fsyntax-only", *includes, HERE / "against_cuda_h.c"], check=True)


def test_fragment_layouts_match_cute(tmp_path):
    cutlass, emulator = BUILD / "cuda-tools" / "include", ROOT / "tests" / "emulator"
    if not (cutlass / "cute").exists():
        pytest.skip("CUTLASS is not installed")
    folders = (cutlass, emulator, ROOT / "core/include", TOOLKIT / "include", TOOLKIT / "include/cccl")
    includes = [f"-I{folder}" for folder in folders]
    subprocess.run(["c++", "-std=c++17", *includes, HERE / "against_cute.cpp"], cwd=tmp_path, check=True)

    def places(*words):
        return [int(count) for count in subprocess.check_output([tmp_path / "a.out", *words]).split()]

    assert places() == [2 * (512 + 256 + 128) + 256 + 128 + 128, 0]
    assert places("swapped")[1] == 2 * 512 + 256
    theirs = (cutlass / "cute/arch/mma_sm80.hpp").read_text()
    ours = re.findall(r"mma\.sync[.\w]+ ", (ROOT / "backends/cuda/kernels/ptx.cuh").read_text())
    assert len(ours) == 3 and all(instruction in theirs for instruction in ours)


def test_the_plugin_loads_without_a_driver_and_says_why_it_cannot_start():
    plugin = next(plugin for plugin in report("plugins")["plugins"] if plugin["name"] == "cuda")
    assert "NVIDIA" in plugin["description"]
    if not plugin["problem"]:
        pytest.skip("this machine has a card")
    assert plugin["problem"] in failure("run", MODEL, "-p", "Hello", "--backend", "cuda")


def test_the_real_plugin_finds_libcuda_and_hands_it_a_fatbin(tmp_path):
    if not (BUILD / "lib" / "emulator").exists():
        pytest.skip("the emulator was not built")
    env = {"LD_LIBRARY_PATH": BUILD / "lib" / "emulator", "SPRIG_BACKEND": None, "XDG_CACHE_HOME": tmp_path}
    assert report("run", MODEL, "-p", "Hello", "-n", 1, "--context", 64, env=env)["backend"] == "cuda"
