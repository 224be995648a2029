"""The limits on model files that the formats' own tests leave out, each under a cap on memory and time."""

import json
import struct
import zipfile
import zlib

import models
import numpy as np
import pytest
from harness import failure, slow, sprig
from models import as_checkpoint, write_folder, write_gguf
from ninfer_files import PLAIN, Model, parameter

MIB = 1 << 20
ONE = np.zeros(1, np.float32)
INDEX = "model.safetensors.index.json"
DELTA = {"full_attention_interval": 9, "ssm.conv_kernel": 4, "ssm.state_size": 1, "ssm.inner_size": 1}
DELTA |= {"ssm.group_count": 1, "ssm.time_step_rank": 1}
WORDS = {"model": "gpt2", "pre": "gpt-2", "tokens": ["a"], "token_type": [1], "merges": []}


def refusal(path, command="inspect"):
    return failure(command, path, capped=True, stdin="a").replace(str(path), "")


def sparse(path, start, size):
    with path.open("wb") as file:
        file.write(start)
        file.truncate(size)
    return path


def skeleton(path, sizes=None, keys=None, tensors=None):
    """A GGUF file with every tensor that its keys call for, each of one weight."""
    own = {"block_count": 1, "context_length": 8, "embedding_length": 2, "feed_forward_length": 2}
    own |= {"attention.head_count": 1, "attention.key_length": 2, "attention.layer_norm_rms_epsilon": 1e-5}
    own |= sizes or {}
    architecture = "qwen35" if "ssm.state_size" in own else "qwen3"
    names = [name for _, _, name, _ in models.layout(architecture) if name]
    layer = [name.removeprefix("blk.0") for name in names if name.startswith("blk.0.")]
    names = [name for name in names if not name.startswith("blk.")]
    names += [f"blk.{i}{name}" for i in range(min(own["block_count"], 513)) for name in layer]
    keys = {"general.architecture": architecture} | {f"{architecture}.{k}": v for k, v in own.items()} | (keys or {})
    return write_gguf(path / "m.gguf", keys, dict.fromkeys(names, ONE) | (tensors or {}))


def rotation(**changes):
    keys = {"version": 1, "block_size": 2, "transform": "normalized-sylvester-walsh-hadamard"}
    keys |= {"axis": "input-last-dimension", "sign_mode": "identity", "weight_names": ["output.weight"]}
    return {f"prism.hadamard.{key}": value for key, value in (keys | changes).items()}


SHAPES = {
    "layers is 513, but must be from 1 to 512": {"sizes": {"block_count": 513}},
    "1025 layers; the limit is 1024": {"sizes": {"block_count": 1025}},
    "hidden size is 65537": {"sizes": {"embedding_length": 65537}},
    "feed-forward size is 262145": {"sizes": {"feed_forward_length": 262145}},
    "vocabulary size is 4194305": {"tensors": {"token_embd.weight": np.zeros((4194305, 1), np.float32)}},
    "attention heads is 257": {"sizes": {"attention.head_count": 257}},
    "head size is 514": {"sizes": {"attention.key_length": 514}},
    "value heads is 257": {"sizes": DELTA | {"ssm.time_step_rank": 257, "ssm.inner_size": 257}},
    "delta-net head size is 257": {"sizes": DELTA | {"ssm.state_size": 257, "ssm.inner_size": 257}},
    "convolution's length is 9": {"sizes": DELTA | {"ssm.conv_kernel": 9}},
    "2 MTP layers": {"sizes": DELTA | {"block_count": 3, "nextn_predict_layers": 2}},
    "Hadamard block 8192": {"keys": rotation(block_size=8192), "tensors": {"output.weight": np.zeros(8192, "f")}},
    "1 to 64 widths": {"keys": rotation(sign_mode="explicit", sign_widths=[2] * 65, sign_values=[1])},
    "must be from 1 to 16777216": {"sizes": {"context_length": 16777217}},
    "1 to 16777216 rows and columns": {"tensors": {"output.weight": (0, (16777217, 1), ONE)}},
    "a key has a name of 256 bytes": {"keys": {"k" * 256: 1}},
    "a tensor has a name of 256 bytes": {"tensors": {"t" * 256: ONE}},
    "513 parts; the limit is 512": {"keys": {"split.count": 513}},
}


@pytest.mark.parametrize("cause", SHAPES)
def test_sizes(cause, tmp_path):
    assert cause in refusal(skeleton(tmp_path, **SHAPES[cause]))


def gguf_start(tensors=0, keys=1):
    return b"GGUF" + struct.pack("<IQQ", 3, tensors, keys)


def byte_array(count):
    return models.gguf_value("k")[1] + struct.pack("<IIQ", 9, 0, count)


@pytest.mark.parametrize(
    ("start", "cause"),
    [
        (gguf_start(tensors=65537), "limits are 65536 and 65536"),
        (gguf_start(keys=1 << 63), "limits are 65536 and 65536"),
        (gguf_start() + byte_array(1 << 62), "elements"),
        (gguf_start() + byte_array(256 * MIB), "the header is over 256 MiB"),
    ],
    ids=["tensors", "keys", "elements", "bytes"],
)
def test_gguf_counts(start, cause, tmp_path):
    assert cause in refusal(sparse(tmp_path / "m.gguf", start, 1 << 33))


def test_gguf_parts_share_the_limits(tmp_path):
    first = write_gguf(tmp_path / "m-00001-of-00002.gguf", {"split.count": 2, "a": "a" * 99}, {})
    second = sparse(tmp_path / "m-00002-of-00002.gguf", gguf_start() + byte_array(256 * MIB - 99), 1 << 30)
    assert "the header is over 256 MiB" in refusal(first)
    sparse(second, gguf_start(keys=65535), 1 << 30)
    assert "limits are 65536 and 65536" in refusal(first)


@slow
@pytest.mark.parametrize(("key", "cause"), [("tokens", "1 to 4194304 tokens"), ("merges", "over 4194304 merges")])
def test_gguf_vocabulary(key, cause, tmp_path):
    keys, tensors = models.as_gguf("llama")
    keys |= {f"tokenizer.ggml.{k}": v for k, v in (WORDS | {key: [""] * 4194305}).items()}
    assert cause in refusal(write_gguf(tmp_path / "m.gguf", keys, tensors), "tokenize")


def header(entries):
    text = json.dumps(entries).encode()
    return struct.pack("<Q", len(text)) + text


def tokenizer(step):
    return json.dumps({"model": {"vocab": {str(i): i for i in range(9)}, "merges": []}, "pre_tokenizer": step})


def sequence(*steps):
    return {"type": "Sequence", "pretokenizers": steps}


def nest(step, depth):
    return nest(sequence(step), depth - 1) if depth else step


EMPTY = {"dtype": "I8", "data_offsets": [0, 0]}
BYTES = {"type": "ByteLevel"}
FOLDERS = {
    "over 64 MiB of text": ("config.json", 64 * MIB + 1),
    "chat_template.jinja: holds over 64 MiB": ("chat_template.jinja", 1 << 40),
    "4194304 JSON values": ("config.json", lambda: '{"a": [' + "[]," * (2 << 20) + "0]}"),
    "maximum parsing depth": ("config.json", lambda: '{"a": ' + "[" * 2048 + "]" * 2048 + "}"),
    "over 65536 tensors": ("model.safetensors", lambda: header(dict.fromkeys(range(65537), EMPTY))),
    "name is over 255 bytes": ("model.safetensors", lambda: header({"t" * 256: EMPTY})),
    "over 512 shards": (INDEX, lambda: json.dumps({"weight_map": {i: str(i) for i in range(513)}})),
    "more than 64 stop tokens": ("generation_config.json", lambda: json.dumps({"eos_token_id": [1] * 65})),
    "over 16 pre-tokenizers": ("tokenizer.json", lambda: tokenizer(sequence(*[{"type": "Digits"}] * 16, BYTES))),
    "nest over 8 deep": ("tokenizer.json", lambda: tokenizer(nest(BYTES, 9))),
}


@pytest.mark.parametrize("cause", FOLDERS)
def test_folders(cause, tmp_path):
    name, content = FOLDERS[cause]
    write_folder(tmp_path, *as_checkpoint("llama"), shards=1 + (name == INDEX))
    (tmp_path / "tokenizer.json").write_text(tokenizer(BYTES))
    data = content() if callable(content) else b""
    data = data.encode() if isinstance(data, str) else data
    sparse(tmp_path / name, data, len(data) or content)
    assert cause in refusal(tmp_path, "tokenize")


def test_one_shard_under_many_names(tmp_path):
    write_folder(tmp_path, *as_checkpoint("llama"), shards=2)
    (tmp_path / "s").write_bytes(header({"__metadata__": "a" * MIB}))
    (tmp_path / INDEX).write_text(json.dumps({"weight_map": {i: "./" * i + "s" for i in range(512)}}))
    assert "headers hold over 64 MiB" in refusal(tmp_path)


def ranges(id, *spans):
    return {"parts": [{"object": id, "range": span} for span in spans]}


def share_one_row(model):
    """A matrix of 16 GiB from an object of 512 KiB."""
    model.config["vocab_size"] = 1 << 22
    table = model.floats(np.zeros((1024, models.WIDTH)))
    model.bindings[parameter("embedding")] = ranges(table, *[[0, 1024 * models.WIDTH]] * 4096)


def slice_a_long_row(model):
    """Each weight would take a read of the whole row."""
    row = model.floats(np.zeros(MIB))
    model.bindings[parameter("final_norm")] = ranges(row, *[[0, 1]] * models.WIDTH)


def reread_signs(model):
    signs = model.floats(np.ones(1 << 16))
    model.rotate("layers.0.ffn_up")
    model.uses[0]["auxiliaries"]["hadamard_signs"] = ranges(signs, [0, models.WIDTH])
    for start in range(1, 999):
        model.uses.append(model.uses[0] | {"auxiliaries": {"hadamard_signs": ranges(signs, [start, start + 128])}})


def widen_signs(model):
    ffn = model.config["intermediate_size"] = 262145
    for name, shape in [("gate", (ffn, 128)), ("up", (ffn, 128)), ("down", (128, ffn))]:
        size = shape[0] * (shape[1] + -shape[1] % 128)
        data = bytes(size // 4 + -size // 4 % 256 + size // 64)
        model.bind(f"layers.0.ffn_{name}", model.store(data, shape, "t2_g128_fp16", "row_split_k128_v1"))
    model.use("layers.0.ffn_down", hadamard_signs=model.store(b"", [1], "none", PLAIN))


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (share_one_row, "more than 4 times over"),
        (slice_a_long_row, "more than 4 times over"),
        (reread_signs, "more than 4 times over"),
        (widen_signs, "sign vectors of 262144 values"),
        (lambda model: model.objects.extend([0] * 65536), "objects; the limit is 65536"),
        (lambda model: model.bindings.update(dict.fromkeys(range(65536))), "bindings; the limit is 65536"),
        (lambda model: model.uses.extend([0] * 65537), "more than 65536 uses"),
        (lambda model: model.bindings.update(a=ranges("o0", *[[0, 1]] * 4097)), "1 to 4096 parts"),
    ],
)
def test_ninfer(change, cause, tmp_path):
    change(model := Model())
    assert cause in refusal(model.write(tmp_path))


def test_ninfer_framing(tmp_path):
    assert "to 64 MiB" in refusal(sparse(tmp_path / "m", b"NINFER\0\3" + struct.pack("<Q", 1 << 32), 1 << 33))
    more = '"files": [' + "{}," * 512
    assert "513 parts" in refusal(Model().write(tmp_path, edit=lambda text: text.replace('"files": [', more)))


def array(length, header_bytes=64):
    text = f"{{'descr': '|u1', 'fortran_order': False, 'shape': ({length},)}}".encode().ljust(header_bytes)
    return b"\x93NUMPY\1\0" + struct.pack("<H", len(text)) + text + b" " * length


@pytest.mark.parametrize(
    ("members", "comment", "cause"),
    [
        ({f"{i}.npy": b"" for i in range(257)}, 0, "limit of 256 members"),
        ({f"{i}.npy": b"" for i in range(17)}, 65535, "1 MiB of zip directory"),
        ({"meta.npy": array(MIB + 1)}, 0, "needs an array `meta`"),
        ({"meta.npy": array(1, 4097)}, 0, "header of member meta.npy is too long"),
    ],
    ids=["members", "directory", "meta", "header"],
)
def test_npz(members, comment, cause, tmp_path):
    with zipfile.ZipFile(tmp_path / "h.npz", "w") as archive:
        for name, data in members.items():
            archive.writestr(name, data)
            archive.getinfo(name).comment = bytes(comment)
    assert cause in refusal(tmp_path / "h.npz")


@pytest.mark.parametrize(
    ("stated", "padding", "cause"),
    [
        (1 << 30, 0, "would inflate to over 256 MiB"),
        (1000, 0, "does not inflate to its stated size"),
        (1 << 30, 64 * MIB, "would inflate to over 520 MiB"),
        ((1 << 30) + 1, 1 << 30, "would inflate to over 1024 MiB"),
    ],
)
def test_zip_bomb(stated, padding, cause, tmp_path):
    """A MiB of deflate that stands for a GiB of zeros: one flushed block, over and over."""
    packer = zlib.compressobj(9, wbits=-15)
    bomb = (packer.compress(bytes(MIB)) + packer.flush(zlib.Z_FULL_FLUSH)) * 1024 + packer.flush()
    fields = struct.pack("<HHHIIIIHH", 20, 0, 8, 0, 0, len(bomb), stated, 5, 0)
    start, entry = b"PK\3\4" + fields + b"a.npy" + bomb, b"PK\1\2\0\0" + fields + bytes(14) + b"a.npy"
    with sparse(tmp_path / "h.npz", start, len(start) + padding).open("ab") as file:
        file.write(entry + b"PK\5\6" + struct.pack("<4xHHIIH", 1, 1, len(entry), len(start) + padding, 0))
    assert cause in refusal(tmp_path / "h.npz")


def test_context_and_rows_are_cut(tmp_path):
    shapes = {"token_embd.weight": (1, 2), "output.weight": (1, 2), "output_norm.weight": (2,)}
    for _, shape, name, _ in models.layout("qwen3"):
        if name.startswith("blk.0."):
            shapes[name] = (2,) * len(shape)
    tensors = {name: np.ones(shape, np.float32) for name, shape in shapes.items()}
    keys = {f"tokenizer.ggml.{key}": value for key, value in WORDS.items()}
    path = skeleton(tmp_path, {"context_length": 1 << 24}, keys, tensors)
    done = sprig("run", path, "--raw", "-p", "a", "-n", 1, "--context", "8M", "--chunk", 1 << 20, capped=True)
    assert "a context of 4194304 tokens at most" in done.stderr and done.stdout == "a\n"
