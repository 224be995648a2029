"""Random models of other shapes, against a forward pass in NumPy."""

from functools import partial

import numpy as np
import pytest
from harness import distance, failure, logits, report, sprig
from model_files import TOKEN_COUNT, write_checkpoint, write_gguf
from network import Network, Shape

# With float weights, only rounding to BF16 is left: 0.002 on each key and value, and on activations on a GPU. Ternary
# weights meet int8 activations, at 0.006 for each of some ten products in a row. A wrong convention costs over 0.2.
FLOAT_LIMIT, TERNARY_LIMIT = 0.01, 0.04

qwen35 = partial(Shape, "qwen35", width=256, ffn=384, heads=2, kv_heads=1, head=256, key_heads=2, value_heads=2)
bonsai = partial(qwen35, ternary=True)
llama = partial(Shape, "llama")
qwen3 = partial(Shape, "qwen3", width=256, ffn=512, heads=4, kv_heads=2, head=128)
split = partial(write_gguf, tensors_a_part=10)
sharded = partial(write_checkpoint, shards=3)

MODELS = {
    "untied": (qwen35(tied=False, vocabulary=769), write_gguf),
    "three value heads a key head": (qwen35(value_heads=6, heads=6, layers=4), write_gguf),
    "three value heads, sharded": (qwen35(value_heads=6, tied=False), sharded),
    "three value heads, ternary, unrotated": (bonsai(value_heads=6), write_gguf),
    "delta heads of 64": (qwen35(width=160, ffn=224, head=64, value_heads=4, delta_head=64), write_gguf),
    "version 1, block 1024": (
        bonsai(width=1024, ffn=2048, heads=4, key_heads=8, value_heads=24, tied=False, block=1024),
        write_gguf,
    ),
    "version 1, block 4096": (bonsai(width=4096, value_heads=4, tied=False, block=4096), write_gguf),
    "version 2, split": (bonsai(value_heads=6, block=128, vocabulary=1001), split),
    "identity signs": (bonsai(ffn=512, value_heads=4, block=256, signed=False), write_gguf),
    "rotated floats": (qwen35(value_heads=4, block=64, tied=False), write_gguf),
    "llama, heads of 48": (llama(width=288, ffn=352, heads=6, kv_heads=2, head=48), write_gguf),
    "llama, heads of 80, sharded": (llama(width=400, ffn=600, heads=5, kv_heads=5, head=80, tied=False), sharded),
    "llama, heads of 128, split": (llama(width=96, ffn=160, heads=7, kv_heads=1, head=128, tied=False), split),
    "qwen3, ternary": (qwen3(ternary=True, vocabulary=1013), write_gguf),
    "qwen3, folder": (qwen3(tied=False), write_checkpoint),
    "YaRN": (qwen3(yarn=(4.0, 256)), write_gguf),
    "YaRN on part of a head, folder": (qwen35(yarn=(2.5, 64)), write_checkpoint),
}


@pytest.mark.parametrize("name", MODELS)
def test_logits(name, backend, tmp_path):
    shape, write = MODELS[name]
    network = Network(shape)
    model, tokens_file = write(network, tmp_path), tmp_path / "tokens.txt"
    tokens = np.append(network.random.integers(0, shape.vocabulary, 69), shape.vocabulary - 1)
    np.savetxt(tokens_file, tokens, "%d")
    rows = logits(model, tokens_file, tmp_path, *backend)
    assert distance(rows, network.logits(tokens)) < (TERNARY_LIMIT if shape.ternary else FLOAT_LIMIT)
    assert logits(model, tokens_file, tmp_path, *backend, "--chunk", 3, "--threads", 3).tobytes() == rows.tobytes()


def test_decoding_follows_the_logits_and_skips_padding(backend, tmp_path):
    """Half of this vocabulary is padding, which random weights would pick half of the time."""
    model = write_gguf(Network(bonsai(value_heads=6, tied=False, vocabulary=1501)), tmp_path)
    result = report("run", model, "-p", "Hello", "--temperature", 0, "-n", 60, "--ignore-eos", *backend)
    np.savetxt(tmp_path / "tokens.txt", result["prompt_tokens"] + result["tokens"][:-1], "%d")
    rows = logits(model, tmp_path / "tokens.txt", tmp_path, *backend)[-60:]
    assert rows[:, :TOKEN_COUNT].argmax(1).tolist() == result["tokens"] != rows.argmax(1).tolist()


@pytest.mark.parametrize("tied", [True, False])
def test_check_fails_noise(tied, tmp_path):
    model = write_gguf(Network(bonsai(tied=tied)), tmp_path)
    done = sprig("check", model, status=1)
    assert "0 passed, 1 failed" in done.stdout
    assert done.stderr.startswith(f"sprig: {model}: reads as noise")


def test_a_row_that_is_not_finite_leaves_earlier_rows_alone(backend, tmp_path):
    network = Network(qwen35(tied=False))
    network.tensors["token_embd.weight"][500] = np.nan
    model, tokens = write_checkpoint(network, tmp_path), tmp_path / "tokens.txt"
    tokens.write_text("1 2 3 4 5 6 500 7")
    wide, narrow = (logits(model, tokens, tmp_path, *backend, "--chunk", chunk) for chunk in (8, 1))
    assert np.isfinite(wide[:6]).all() and wide[:6].tobytes() == narrow[:6].tobytes() and np.isnan(wide[6:]).all()


@pytest.mark.parametrize("mode", ["q8", "q4"])
@pytest.mark.parametrize("value", [np.nan, -np.inf, 2.0**30])
def test_a_weight_that_no_scale_can_hold_is_not_quantised(value, mode, backend, tmp_path):
    network = Network(qwen35())
    network.tensors["blk.1.ffn_down.weight"][200, 77] = value
    words = ("-p", "Hi", "--drafter", "none", "--set", f"weights={mode}")
    message = failure("run", write_checkpoint(network, tmp_path), *words, *backend)
    assert f"row 200 of tensor layers.1.ffn_down holds {value:g}" in message
