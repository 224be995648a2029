"""Stores the small random model as a .ninfer file, in any of its formats."""

import itertools
import json
import struct

import models
import numpy as np

SPLIT, PLAIN = "row_split_k128_v1", "contiguous_le_v1"
# Format: bits, group, least code, greatest code.
FORMATS = {
    "t2_g128_fp16": (2, 128, -1, 1),
    "q2_g64_fp16": (2, 64, -1, 2),
    "q4_g64_fp16": (4, 64, -8, 7),
    "q5_g64_fp16": (5, 64, -16, 15),
    "q6_g64_fp16": (6, 64, -32, 31),
    "q8_g32_fp16": (8, 32, -127, 127),
}
TOP = {"embedding": "text/token_embedding", "output": "text/output_head", "final_norm": "text/final_norm"}
NAMES = {
    "join": "input_projection",
    "mixer_norm": "input_norm",
    "ffn_norm": "post_attention_norm",
    "query_gate": "attention/gate",
    "attention_out": "attention/output",
    "delta_gate": "gdn/z",
    "delta_alpha": "gdn/a_projection",
    "delta_beta": "gdn/b_projection",
    "delta_decay": "gdn/a_log",
    "delta_bias": "gdn/dt_bias",
    "delta_conv": "gdn/convolution",
    "delta_norm": "gdn/norm",
    "delta_out": "gdn/output",
}
NAMES |= {f"ffn_{name}": f"mlp/{name}" for name in ("gate", "up", "down")}
NAMES |= {name: f"attention/{name}" for name in ("query", "key", "value", "query_norm", "key_norm")}


def parameter(name):
    if name in TOP:
        return TOP[name]
    prefix, _, last = name.rpartition(".")
    prefix = prefix.replace("layers.", "text/layers/").replace("mtp.layer", "mtp/layers/0")
    return f"{prefix}/{NAMES.get(last, last)}"


def padded(data, step):
    return data + bytes(-len(data) % step)


def bit_plane(words, bits):
    return np.packbits((words[..., None] >> np.arange(bits) & 1).astype(np.uint8), bitorder="little").tobytes()


class Model:
    """Starts as FP32. `weights` is the canonical view that the file should give."""

    def __init__(self, ffn=models.FFN):
        self.random, self.payload = np.random.default_rng(3), bytearray()
        self.objects, self.bindings, self.uses = [], {}, []
        self.config = models.as_checkpoint("qwen35")[0] | {"intermediate_size": ffn}
        head = {"config": {"architectures": ["Qwen3_5MTP"]}, "target": "text"}
        self.components = {"text": {"config": self.config}, "mtp": head}
        self.weights = models.canonical("qwen35")
        for name, values in self.weights.items():
            if name.endswith(("ffn_gate", "ffn_up", "ffn_down")):
                values = self.weights[name] = values[:, :ffn] if name.endswith("down") else values[:ffn]
            if name.endswith("norm") and not name.endswith("delta_norm"):
                values = values - 1
            if name.endswith("decay"):
                values = np.round(np.log(-values) * 1024) / 1024
            if name.endswith("qkv"):
                split = np.split(values, [models.QK // 2, models.QK])
                for part, rows in zip(("query", "key", "value"), split, strict=True):
                    self.bindings[f"text/layers/0/gdn/{part}"] = {"object": self.floats(rows)}
            else:
                self.bind(name, self.floats(values.T if name.endswith("conv") else values))

    def store(self, data, shape, format, layout):
        self.payload += bytes(-len(self.payload) % 256)
        record = {"id": f"o{len(self.objects)}", "kind": "tensor", "shape": shape, "format": format, "layout": layout}
        self.objects.append(record | {"offset": len(self.payload), "bytes": len(data)})
        self.payload += data
        return record["id"]

    def floats(self, values):
        return self.store(values.astype(np.float32).tobytes(), values.shape, "fp32", PLAIN)

    def split(self, shape, format, gguf_codes=False):
        """A random object in row-split planes, and its weights."""
        (rows, columns), (bits, group, least, most) = shape, FORMATS[format]
        codes = self.random.integers(least, most + 1, (rows, columns + -columns % 128))
        codes[:, columns:] = 0
        scales = self.random.normal(size=(rows, codes.shape[1] // group)).astype(np.float16)
        words = codes + 1 if gguf_codes or format.startswith("q2") else codes
        low = 4 if bits in (5, 6) else bits
        data = padded(bit_plane(words, low), 256) + padded(bit_plane(words >> 4, bits - low), 256) + scales.tobytes()
        weights = codes.astype(np.float32) * scales.repeat(group, 1)
        return self.store(data, shape, format, SPLIT), weights[:, :columns]

    def bind(self, name, id, weights=None):
        self.bindings[parameter(name)] = {"object": id}
        if weights is not None:
            self.weights[name] = weights

    def quantise(self, name, format, gguf_codes=False):
        self.bind(name, *self.split(self.weights[name].shape, format, gguf_codes))

    def use(self, name, **auxiliaries):
        roles = {role: {"object": id} for role, id in auxiliaries.items()}
        self.uses.append({"parameter": parameter(name), "input": "x", "auxiliaries": roles})

    def rotate(self, name, seed=0):
        signs = np.random.default_rng(seed).choice([-1, 1], self.weights[name].shape[1])
        self.use(name, hadamard_signs=self.floats(signs))
        return signs.tolist()

    def write(self, folder, cuts=(), edit=lambda text: text):
        """`cuts` are the offsets in the payload at which a new part starts."""
        ends = [0, *cuts, len(self.payload)]
        pieces = [self.payload[begin:end] for begin, end in itertools.pairwise(ends)]
        files = [{"path": f"part-{i}" if i else None, "payload_bytes": len(piece)} for i, piece in enumerate(pieces)]
        root = {key: getattr(self, key) for key in ("components", "objects", "bindings", "uses")}
        text, id = edit(json.dumps(root | {"files": files, "metadata": {"name": "small"}})).encode(), bytes(range(16))
        for i, piece in enumerate(pieces):
            header = b"NINPRT\0\3" + struct.pack("<Q", i) + id
            if not i:
                header = b"NINFER\0\3" + struct.pack("<Q", len(text)) + id + text
            (folder / f"part-{i}").write_bytes(padded(header, 4096) + piece)
        return folder / "part-0"
