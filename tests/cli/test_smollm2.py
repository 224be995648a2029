"""Real weights: SmolLM2-135M-Instruct, downloaded by name, against answers from Transformers."""

import os
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest
from harness import BUILD, ROOT, SANITIZED, log_softmax, logits, reply, report, slow, sprig
from model_files import convert_llama, read_json

DATA = ROOT / "tests" / "data" / "smollm2"
EXPECTED = read_json(DATA / "expected.json")
ONLINE = {"SPRIG_CACHE": BUILD / "test-models", "HF_HUB_OFFLINE": os.environ.get("HF_HUB_OFFLINE")}
NEAR_TIE = 0.25

pytestmark = pytest.mark.skipif(SANITIZED, reason="real weights are too slow in a sanitized build")


@pytest.fixture(scope="module")
def folder():
    done = sprig("pull", "smollm2-135m", env=ONLINE, status=None)
    if done.returncode and ("cannot reach" in done.stderr or "refused" in done.stderr):
        pytest.skip(f"SmolLM2 cannot be downloaded: {done.stderr.splitlines()[-1]}")
    assert done.returncode == 0, done.stderr
    return Path(done.stdout.strip())


def divergence(model, scratch, *words):
    """Mean KL from the reference, over its 16 likeliest tokens and one bucket for the rest."""
    rows, ids = logits(model, DATA / "scored-tokens.txt", scratch, *words), np.load(DATA / "top-ids.npy")
    (scratch / "logits.npy").unlink()
    ours = np.exp([log_softmax(row)[top] for row, top in zip(rows, ids, strict=True)])
    theirs = np.exp(np.load(DATA / "top-logprobs.npy").astype(np.float64))
    p, q = (np.column_stack([top, np.maximum(1 - top.sum(1), 1e-12)]) for top in (theirs, ours))
    return (p * np.log(p / q)).sum(1).mean()


def test_tokenize(folder):
    for case in EXPECTED["tokenizer"]:
        assert report("tokenize", folder, stdin=case["text"])["tokens"] == case["tokens"], case["text"]


def test_published_weights(folder, backend, tmp_path):
    assert divergence(folder, tmp_path, *backend) < 0.0005


@pytest.mark.parametrize(
    "name",
    [name if name in ("sky", "french", "capital") else pytest.param(name, marks=slow) for name in EXPECTED["cases"]],
)
def test_reply_parts_only_at_a_near_tie(name, folder, backend):
    case = EXPECTED["cases"][name]
    result = reply("smollm2-135m", case, "-n", 160, *backend, env=ONLINE)
    assert result["prompt_tokens"] == case["prompt_tokens"]
    parted = [
        i for i, (ours, theirs) in enumerate(zip(result["tokens"], case["tokens"], strict=False)) if ours != theirs
    ]
    if parted:
        assert case["margins"][parted[0]] < NEAR_TIE
    else:
        assert (result["tokens"], result["text"]) == (case["tokens"], case["text"])


def test_reads_as_language(folder):
    assert report("check", folder)["passed"] == 1


@slow
@pytest.mark.parametrize(("setting", "limit"), [("weights=q8", 0.004), ("kv_dtype=int8", 0.001)])
def test_settings(setting, limit, folder, backend, tmp_path):
    assert divergence(folder, tmp_path, "--set", setting, *backend) < limit


@pytest.fixture(scope="module", params=["Q8_0", "Q4_K_M"])
def quantised(request, folder, tmp_path_factory):
    quantiser = os.environ.get("LLAMA_QUANTIZE") or shutil.which("llama-quantize")
    if not quantiser:
        pytest.skip("llama-quantize is not on PATH, and LLAMA_QUANTIZE is not set")
    scratch = tmp_path_factory.mktemp("quantised")
    floats, path = scratch / "F32.gguf", scratch / f"{request.param}.gguf"
    convert_llama(folder, floats)
    # It may itself use Vulkan, and the validation layer that is set up for Sprig would stop it.
    env = {name: value for name, value in os.environ.items() if not name.startswith("VK_")}
    subprocess.run([quantiser, floats, path, request.param], check=True, capture_output=True, env=env)
    floats.unlink()
    yield path
    path.unlink()


@slow
def test_files_from_llama_quantize(quantised, backend, tmp_path):
    assert divergence(quantised, tmp_path, *backend) < {"Q8_0": 0.004, "Q4_K_M": 0.055}[quantised.stem]
    case = EXPECTED["cases"]["capital"]
    assert reply(quantised, case, "-n", 1, *backend)["prompt_tokens"] == case["prompt_tokens"]


def tokens_a_round(folder, names, *words):
    results = [reply(folder, EXPECTED["cases"][name], "-n", 160, "--draft-tokens", 2, *words) for name in names]
    return sum(len(result["tokens"]) - 1 for result in results) / sum(result["rounds"] for result in results)


def test_the_shipped_head_is_found(folder):
    assert tokens_a_round(folder, ["sky"]) > 1.2


@slow
def test_the_shipped_head_drafts_as_well_as_in_transformers(folder, backend):
    assert tokens_a_round(folder, EXPECTED["cases"], *backend) >= 0.95 * 1.58


def test_a_known_head_that_is_damaged_is_only_noted(folder, tmp_path):
    for file in folder.iterdir():
        shutil.copyfile(file, tmp_path / file.name)
    (tmp_path / "smollm2-135m-mtp.npz").write_bytes(b"PK\3\4 and nothing more")
    done = sprig("run", tmp_path, "-p", "Hello", "-n", 4)
    assert "going on without drafter mtp" in done.stderr and "smollm2-135m-mtp.npz" in done.stderr and done.stdout
    head = tmp_path / "smollm2-135m-mtp.npz"
    head.symlink_to(head.rename(tmp_path / "elsewhere"))
    assert "going on without" not in sprig("run", tmp_path, "-p", "Hello", "-n", 4).stderr, "a link is passed over"
