"""A small model drafting for a large one, and a two-way block drafter against the same network in NumPy."""

import json
import re
from dataclasses import replace

import numpy as np
import pytest
from harness import BUILD, CASES, FRANCE, MODEL, TINY, failure, logits, reply, report, sprig
from model_files import TOKEN_COUNT, read_json, write_checkpoint
from network import Network, Shape, rms, silu

LLAMA = Shape("llama", width=64, ffn=96, heads=2, kv_heads=1, head=32, layers=4, tied=False)
QWEN35 = replace(LLAMA, architecture="qwen35", key_heads=1, value_heads=2, delta_head=32)
REPLY = ("-p", FRANCE, "-n", 100, "--ignore-eos", "--temperature", 0)


def write(network, folder):
    folder.mkdir()
    return write_checkpoint(network, folder)


def large_and_small(shape, folder):
    """The small model is the first half of the large one, whose other layers change the stream only a little."""
    large, small = Network(shape), Network(replace(shape, layers=2))
    for name, values in large.tensors.items():
        if name in small.tensors:
            small.tensors[name] = values
        elif re.search("attn_output|ssm_out|ffn_down", name):
            values *= 0.2
    return write(large, folder / "large"), write(small, folder / "small")


@pytest.mark.parametrize("shape", [LLAMA, QWEN35], ids=["attention", "recurrent"])
def test_a_small_models_drafts_are_its_own_best_tokens(shape, backend, tmp_path):
    large, small = large_and_small(shape, tmp_path)
    words = ("run", large, *REPLY, "--set", "sampling.presence_penalty=0.5", *backend)
    plain = report(*words, "--drafter", "none")
    drafted = report(*words, "--drafter", "model", "--head", small, "--draft-tokens", 4)
    assert drafted["tokens"] == plain["tokens"]

    # Scoring the reply with the small model says which drafts must have stood, and so how the rounds fell.
    np.savetxt(tmp_path / "tokens.txt", plain["prompt_tokens"] + plain["tokens"][:-1], "%d")
    rows = logits(small, tmp_path / "tokens.txt", tmp_path, *backend)[-100:, :TOKEN_COUNT]
    for at, row in enumerate(rows):
        row[plain["tokens"][:at]] -= 0.5
    agrees = rows.argmax(1) == plain["tokens"]
    at, rounds = 1, 0
    while at < 100:
        at += 1 + int(np.cumprod(agrees[at : min(at + 4, 99)]).sum())
        rounds += 1
    assert (drafted["rounds"], drafted["accepted"]) == (rounds, 99 - rounds)
    assert 30 < drafted["accepted"] < drafted["drafted"] - 30


def test_a_recurrent_model_drafts_for_one_whose_prompts_are_cut_back(tmp_path):
    large = write(Network(LLAMA), tmp_path / "large")
    cases = report("check", large, "--drafter", "model", "--head", MODEL, status=1)["cases"]
    assert [case["name"] for case in cases if not case["ok"]] == [str(large)]  # Random weights read as noise.


@pytest.mark.parametrize("bits", ["stored", 4])
def test_another_packing_drafts_the_story(bits, backend):
    words = ("--drafter", "model", "--head", TINY / "tiny-Q2_0.gguf", "--set", f"drafter.bits={bits}")
    result = reply(TINY / "mlx-4bit", CASES["story"], *words, "--draft-tokens", 7, *backend)
    assert result["tokens"] == CASES["story"]["tokens"] and result["accepted"] > 6 * result["rounds"]


def test_what_cannot_draft_is_refused(tmp_path):
    other = write(Network(LLAMA), tmp_path / "other")
    tokenizer = read_json(other / "tokenizer.json")
    ids = tokenizer["model"]["vocab"]
    ids["a"], ids["b"] = ids["b"], ids["a"]
    (other / "tokenizer.json").write_text(json.dumps(tokenizer))
    for words, cause in [
        ((), "set `head`"),
        (("--head", TINY / "head-deflated.npz"), "only a head"),
        (("--head", other), f"another tokenizer than the model: they differ at token {ids['b']}"),
        (("--head", MODEL, "--set", "drafter.bits=5"), "stored, 8 or 4"),
    ]:
        assert cause in failure("run", MODEL, "-p", FRANCE, "--drafter", "model", *words)


def block_matrix(name, rows, columns):
    """The weights that tests/drafters/block.c makes up."""
    seed = 0
    for byte in name.encode():
        seed = (seed * 131 + byte) % 2**64
    x = (np.uint64(seed) + np.arange(rows * columns, dtype=np.uint64)) * np.uint64(0x9E3779B97F4A7C15)
    x = (x ^ x >> np.uint64(31)) * np.uint64(0xBF58476D1CE4E5B9)
    return ((x >> np.uint64(40)) / 2**21 - 4).reshape(rows, columns) / np.sqrt(columns)


def block_drafts(network, tokens, taps=(0, 1, 3), two_way=True):
    x, streams = network["token_embd"][tokens[:-1]], []
    for at in (f"blk.{layer}." for layer in range(4)):
        x = x + network.attention(at, rms(x, network[at + "attn_norm"]))
        n = rms(x, network[at + "ffn_norm"])
        x = x + network.apply(
            at + "ffn_down", silu(network.apply(at + "ffn_gate", n)) * network.apply(at + "ffn_up", n)
        )
        streams.append(x)

    def apply(name, rows, x):
        return x @ block_matrix(name, rows, x.shape[1]).T

    context = rms(apply("fuse", 64, np.hstack([streams[layer] for layer in taps])), 1)
    x = network["token_embd"][[tokens[-1]] + [0] * 15]
    for at in ("layers.0.", "layers.1."):
        n = np.vstack([context, rms(x, 1)])
        q = network.turn(apply(at + "query", 128, n).reshape(-1, 4, 32))
        k, v = (apply(at + name, 64, n).reshape(-1, 2, 32).repeat(2, 1) for name in ("key", "value"))
        weights = np.exp(np.einsum("tha,uha->htu", q, network.turn(k)) / np.sqrt(32))
        weights = (weights if two_way else np.tril(weights))[:, -16:]
        mixed = np.einsum("htu,uha->tha", weights / weights.sum(-1, keepdims=True), v)
        x = x + apply(at + "attention_out", 64, mixed.reshape(16, -1))
        n = rms(x, 1)
        x = x + apply(at + "ffn_down", 64, silu(apply(at + "ffn_gate", 128, n)) * apply(at + "ffn_up", 128, n))
    return network.apply("output", rms(x[1:], 1))[:, :TOKEN_COUNT].argmax(1)


def test_a_block_drafter_sees_three_layers_and_both_ways(backend, tmp_path):
    network = Network(LLAMA)
    words = ("run", write(network, tmp_path / "model"), *REPLY, "--chunk", 7, "--json", *backend)
    drafter = ("--set", "drafter={plugin: block, draft_tokens: 15, log: true}")
    done = sprig(*words, *drafter, env={"SPRIG_PLUGIN_PATH": BUILD / "test-plugins"})
    result = json.loads(done.stdout)
    assert result["tokens"] == report(*words, "--drafter", "none")["tokens"]
    rounds = {}
    for length, token in re.findall(r"after (\d+) tokens: (\d+)", done.stderr):
        rounds.setdefault(int(length), []).append(int(token))
    whole = [length for length, drafts in rounds.items() if len(drafts) == 15][::8]
    text = result["prompt_tokens"] + result["tokens"]

    def agreement(**changes):
        return np.mean([block_drafts(network, text[:length], **changes) == rounds[length] for length in whole])

    # A BF16 cache turns a few near ties. The two wrong networks show that the comparison can tell.
    assert len(whole) >= 8 and agreement() > 0.9
    assert agreement(two_way=False) < 0.7 and agreement(taps=(0, 2, 3)) < 0.7
