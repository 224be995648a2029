"""The tiny model in every container, against answers from Transformers."""

import numpy as np
import pytest
from harness import (
    CASES,
    EXPECTED,
    MODEL,
    TINY,
    distance,
    failure,
    log_softmax,
    logits,
    reply,
    report,
    sprig,
    tiny_file,
)
from model_files import read_safetensors

TOKENS = TINY / "scored-tokens.txt"
REFERENCE = np.load(TINY / "logits.npy")
# The distance from the reference logits that each file must stay under.
LIMITS = {
    "tiny-PQ2_0.gguf": 0.008,
    "tiny-PTQ1_0.gguf": 0.008,
    "tiny-Q2_0.gguf": 0.008,
    "tiny-Q2_0_legacy.gguf": 0.008,
    "tiny-PQ2_0-MTP-Q8_0.gguf": 0.008,
    "tiny.ninfer": 0.008,
    "tiny-gguf-codes.ninfer": 0.008,
    "hf": 0.008,
    "tiny-plain-Q8_0.gguf": 0.015,
    "mlx-4bit": 0.08,
}


def assert_replies(model, *words):
    for name, case in CASES.items():
        result = reply(model, case, *words)
        reasoning, _, answer = case["text"].rpartition("</think>\n\n")
        assert result["prompt_tokens"] == case["prompt_tokens"], name
        assert result["tokens"] == case["tokens"], name
        assert (result["reasoning"], result["text"], result["finish"]) == (reasoning, answer, "stop"), name


@pytest.mark.parametrize("name", LIMITS)
def test_nine_replies(name, backend):
    assert_replies(tiny_file(name), *backend)


@pytest.mark.parametrize("name", LIMITS)
def test_logits(name, backend, tmp_path):
    assert distance(logits(tiny_file(name), TOKENS, tmp_path, *backend), REFERENCE) < LIMITS[name]


def test_the_reference_itself_agrees_with_transformers(tmp_path):
    (tmp_path / "start.txt").write_text(" ".join(TOKENS.read_text().replace(",", " ").split()[:70]))
    values = logits(MODEL, tmp_path / "start.txt", tmp_path, "--backend", "reference")
    assert distance(values, REFERENCE[:70]) < LIMITS[MODEL.name]


def test_hadamard_block_override(backend, tmp_path):
    model, option = TINY / "tiny.ninfer", "formats.ninfer.hadamard_block"
    assert "assuming 256" in sprig("inspect", model).stderr
    assert sprig("inspect", model, "--set", f"{option}=256").stderr == ""
    assert distance(logits(model, TOKENS, tmp_path, *backend, "--set", f"{option}=128"), REFERENCE) > 0.5
    for block in (96, 512):
        assert f"Hadamard block, {block}," in failure("inspect", model, "--set", f"{option}={block}")


def test_int8_cache(backend, tmp_path):
    int8 = [*backend, "--set", "kv_dtype=int8"]
    assert_replies(MODEL, *int8)
    rows = logits(MODEL, TOKENS, tmp_path, *int8)
    assert distance(rows, REFERENCE) < LIMITS[MODEL.name]
    assert not np.array_equal(rows, logits(MODEL, TOKENS, tmp_path, *backend))


def test_quantising_at_load(backend, tmp_path):
    """q8 is held to the Q8_0 file's limit. Four bits lose about what MLX's do, and more without its offsets."""
    stored, q8, q4 = (
        distance(logits(tiny_file("hf"), TOKENS, tmp_path, *backend, "--set", f"weights={mode}"), REFERENCE)
        for mode in ("stored", "q8", "q4")
    )
    assert stored < q8 < LIMITS["tiny-plain-Q8_0.gguf"] < q4 < 0.1


@pytest.mark.parametrize("cache", ["bf16", "int8"])
@pytest.mark.parametrize("name", ["tiny-PQ2_0.gguf", "mlx-4bit", "tiny-plain-Q8_0.gguf", "hf"])
def test_same_bits_for_any_chunk_and_threads(name, cache, backend, tmp_path):
    common = [tiny_file(name), TOKENS, tmp_path, *backend, "--set", f"kv_dtype={cache}"]
    first = logits(*common).tobytes()
    for chunk, threads in [(1, 1), (7, 2), (64, 3), (200, 1)]:
        assert logits(*common, "--chunk", chunk, "--threads", threads).tobytes() == first, (chunk, threads)


def test_sampled_reply_depends_on_the_seed_alone(backend):
    def sample(seed, *words):
        flags = ["--temperature", 3, "--top-k", 0, "--top-p", 1, "-n", 40, "--ignore-eos", "--seed", seed]
        return report("run", MODEL, "-p", "Tell me a story.", *flags, *backend, *words)["tokens"]

    assert sample(5) == sample(5, "--chunk", 3, "--threads", 1) != sample(6)


def test_a_top_p_of_zero_keeps_the_best_token_until_it_is_overridden():
    def sample(*words):
        flags = ["--top-k", 0, "-n", 20, "--ignore-eos", "--seed", 5]
        return report("run", MODEL, "-p", "Tell me a story.", "--temperature", 5, *flags, *words)["tokens"]

    greedy, free, configured = sample("--temperature", 0), sample("--top-p", 1), ["--set", "sampling.top_p=0"]
    cut = ["--set", "sampling.presence_penalty=0"]
    assert sample("--top-p", 0, *cut) == sample(*configured, *cut) == greedy != free
    assert sample(*configured, "--top-p", 1) == free


def test_perplexity_and_hidden_states(backend, tmp_path):
    ids = np.loadtxt(TOKENS, int)
    files = ["--logits", tmp_path / "logits.npy", "--hidden", tmp_path / "hidden.npy"]
    result = report("score", MODEL, "--tokens-file", TOKENS, *files, *backend)
    rows, hidden = np.load(tmp_path / "logits.npy"), np.load(tmp_path / "hidden.npy")
    assert (rows.dtype, hidden.dtype, hidden.shape) == (np.float32, np.float32, (200, 256))
    loss = -log_softmax(rows)[np.arange(199), ids[1:]].mean()
    assert result["perplexity"] == pytest.approx(np.exp(loss), rel=1e-5)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["hidden.npy", "logits.npy"]


def test_hidden_states_give_the_logits(backend, tmp_path):
    folder = tiny_file("hf")
    rows = logits(folder, TOKENS, tmp_path, "--hidden", tmp_path / "hidden.npy", *backend)
    head = read_safetensors(folder / "model.safetensors")["model.language_model.embed_tokens.weight"]
    assert distance(np.load(tmp_path / "hidden.npy") @ head.T, rows) < 0.004  # A GPU may round the state to BF16.


@pytest.mark.parametrize("name", ["tiny-PQ2_0.gguf", "tiny.ninfer", "mlx-4bit"])
def test_tokenize(name):
    for case in EXPECTED["tokenizer"]:
        assert report("tokenize", TINY / name, stdin=case["text"])["tokens"] == case["tokens"], case["text"]


def test_token_ids_pipe_into_score():
    prompt = CASES["tool_result"]["prompt"]
    ids = sprig("tokenize", MODEL, "-p", prompt).stdout
    assert [int(word) for word in ids.split()] == CASES["tool_result"]["prompt_tokens"]
    assert report("score", MODEL, "--tokens-file", "-", stdin=ids) == report("score", MODEL, "-p", prompt)
