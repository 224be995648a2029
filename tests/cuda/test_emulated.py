"""The suites that every backend must pass, on the emulated card, and a rehearsal of tools/gpu-check."""

import os
import re
import subprocess
import sys

import pytest
from harness import BUILD, CASES, MODEL, ROOT, SANITIZED, TINY, reply, report, slow, sprig

EMULATED = ("--backend", "cuda-emulated")
ORDERS = ["forwards", "backwards"]

pytestmark = pytest.mark.skipif(not (BUILD / "lib" / "emulator").exists(), reason="the emulator was not built")
optimised = pytest.mark.skipif(SANITIZED, reason="too slow in a sanitized build")
everything = pytest.mark.skipif(
    not os.environ.get("SPRIG_EMULATE_EVERYTHING"), reason="very slow: runs when SPRIG_EMULATE_EVERYTHING is set"
)


def on_the_emulator(order, *command, **variables):
    env = os.environ | {"SPRIG_TEST_BACKEND": "cuda-emulated", "CUDA_EMULATOR_ORDER": order} | variables
    done = subprocess.run(command, cwd=ROOT / "tests" / "cli", env=env, capture_output=True, text=True, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def cli_tests(order, *words):
    output = on_the_emulator(order, sys.executable, "-B", "-m", "pytest", "-q", "-p", "no:cacheprovider", *words)
    if " passed" not in output:
        pytest.skip(f"all of {words[0]} was skipped")


@pytest.mark.parametrize("order", ORDERS)
def test_the_conformance_suite(order):
    result = report("check", *EMULATED, env={"CUDA_EMULATOR_ORDER": order})
    assert result["failed"] == 0 and result["passed"] > 60


@slow
def test_the_conformance_suite_reaches_every_kernel_on_a_large_card(tmp_path):
    result = report("check", *EMULATED, env={"CUDA_EMULATOR_LARGE": "1", "CUDA_EMULATOR_TRACE": tmp_path / "trace"})
    assert result["failed"] == 0 and result["passed"] > 60
    kernels = set(re.findall(r"\bX\((\w+)\)", (ROOT / "backends/cuda/kernels/args.h").read_text()))
    launched = set(re.findall(r"^kernel (\w+)", (tmp_path / "trace").read_text(), re.MULTILINE))
    assert kernels - launched == {"read_through"}


@pytest.mark.parametrize("order", ORDERS)
def test_the_first_use_check_and_a_drafted_reply(order, tmp_path):
    env = {"CUDA_EMULATOR_ORDER": order, "XDG_CACHE_HOME": tmp_path}
    result = reply(TINY / "tiny-PQ2_0-MTP-Q8_0.gguf", CASES["capital"], "--draft-tokens", 3, *EMULATED, env=env)
    assert result["tokens"] == CASES["capital"]["tokens"] and result["accepted"] > 0


def test_logits():
    cli_tests("backwards", *(f"test_tiny.py::test_logits[cuda-emulated-{name}]" for name in (MODEL.name, "mlx-4bit")))


@pytest.mark.parametrize("model", [MODEL.name, "tiny-Q2_0.gguf"])
def test_wide_and_narrow_kernels_give_the_same_bits(model, tmp_path):
    tokens = " ".join((TINY / "scored-tokens.txt").read_text().split()[:70])
    for chunk in (70, 6):
        files = ("--tokens-file", "-", "--logits", tmp_path / f"{chunk}.npy")
        sprig("score", TINY / model, *files, "--chunk", chunk, *EMULATED, stdin=tokens)
    assert (tmp_path / "70.npy").read_bytes() == (tmp_path / "6.npy").read_bytes()


@slow
@optimised
def test_more_of_the_tiny_model():
    chosen = "test_logits or nine_replies and PTQ1_0 or int8_cache or few_rounds and npz or decoding_follows"
    cli_tests("forwards", "test_tiny.py", "test_drafting.py", "test_shapes.py", "-k", f"cuda-emulated and ({chosen})")


@everything
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("suite", ["tiny", "drafting", "shapes"])
def test_everything_from_the_command_line(suite, order):
    cli_tests(order, f"test_{suite}.py", "-k", "cuda-emulated")


@everything
@pytest.mark.parametrize("order", ORDERS)
@pytest.mark.parametrize("suite", ["engine", "speculation", "mtp"])
def test_everything_in_the_engine(suite, order):
    on_the_emulator(order, BUILD / "test-bin" / f"test_{suite}", CK_TIMEOUT_MULTIPLIER="20")


@everything
@optimised
def test_smollm2():
    cli_tests("forwards", "test_smollm2.py", "-k", "cuda-emulated")


@slow
@optimised
def test_gpu_check_works_from_a_packed_build(tmp_path):
    subprocess.run([ROOT / "tools/gpu-check", "--build", BUILD, "--pack", tmp_path / "all.tar.gz"], check=True)
    subprocess.run(["tar", "-xf", "all.tar.gz"], cwd=tmp_path, check=True)
    copy = tmp_path / "sprig-gpu-check"
    assert sum(path.lstat().st_size for path in copy.rglob("*")) < 50e6
    subprocess.run([copy / "tools/gpu-check", "--rehearse", "--minutes", "25"], cwd=tmp_path, check=True)
    text = (copy / "build/gpu-check.txt").read_text()
    assert text.startswith("A rehearsal") and text.count("\nok  ") == 15
    assert "ffn_down" in text and "Paris" in text


def test_gpu_check_reports_a_backend_that_fails(tmp_path):
    words = ("--build", BUILD, "--backends", "cuda-emulated", "--report", tmp_path / "report.txt")
    env = os.environ | {"CUDA_EMULATOR_MEMORY": "0"}
    assert subprocess.run([ROOT / "tools/gpu-check", *words], env=env, capture_output=True).returncode == 1
    text = (tmp_path / "report.txt").read_text()
    assert "FAILED    cuda-emulated: every op" in text and "finds no card" in text


@pytest.mark.parametrize(
    "on_cuda",
    ["exit 139", "echo 'cannot start: it failed in stream_wait' >&2; exit 1", r"printf 'zq\n\nxx'"],
    ids=["crash", "fault", "nonsense"],
)
def test_gpu_check_does_not_pass_a_broken_card(on_cuda, tmp_path):
    program = tmp_path / "bin" / "sprig"
    program.parent.mkdir()
    others = "echo 'the backend cannot start: no driver' >&2; exit 1"
    program.write_text(f'#!/bin/sh\ncase "$*" in *"backend cuda"*) {on_cuda} ;; *) {others} ;; esac\n')
    program.chmod(0o755)
    assert subprocess.run([ROOT / "tools/gpu-check", "--build", tmp_path], capture_output=True).returncode == 1
    text = (tmp_path / "gpu-check.txt").read_text()
    assert "FAILED    cuda: the tiny model's answers" in text and "skipped   the backend cannot start" in text
