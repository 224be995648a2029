"""The smallest models of each format, spelt as target_model.c reads them. Their weights are zeros."""

import io
import json
import math
import struct
import zipfile

import models
import ninfer_files
import numpy as np

VOCABULARY = 6
TOKENS = ["a", "b", "ab", "1", "Ġ", "<e>"]
TOKENIZER = {
    "added_tokens": [{"id": 5, "content": "<e>", "special": True, "lstrip": False}],
    "normalizer": {"type": "NFC"},
    "pre_tokenizer": {
        "type": "Sequence",
        "pretokenizers": [
            {"type": "Digits", "individual_digits": True},
            {"type": "Split", "pattern": {"Regex": r"\w+"}, "behavior": "Isolated"},
            {"type": "ByteLevel", "use_regex": False},
        ],
    },
    "post_processor": {
        "type": "TemplateProcessing",
        "single": [{"SpecialToken": {"id": "<e>"}}, {"Sequence": {}}],
        "special_tokens": {"<e>": {"ids": [5]}},
    },
    "model": {"type": "BPE", "vocab": {t: i for i, t in enumerate(TOKENS[:5])}, "merges": [["a", "b"], "a b"]},
}
SETTINGS = {
    "eos_token": {"content": "<e>"},
    "added_tokens_decoder": {"5": {"content": "<e>"}},
    "chat_template": [{"name": "default", "template": "x"}],
}
GENERATION = {"eos_token_id": [5, 4], "temperature": 0.5}


def compact(value):
    return json.dumps(value, separators=(",", ":")).encode()


def spell(*parts):
    return b"\n@@".join(parts)


def zeros(count):
    return b"Z%d" % count


class Sizes:
    """One layer, with two heads that share a key head; as a delta net, four value heads that share two."""

    def __init__(self, architecture, delta=False, head=False, width=32, ffn=32):
        self.architecture, self.delta, self.head, self.width, self.ffn = architecture, delta, head, width, ffn

    def tensors(self, gate_apart=False):
        """Each canonical name, shape, name in GGUF and name in a checkpoint."""
        width, ffn, hybrid = self.width, self.ffn, self.architecture == "qwen35"
        shapes = {
            "ffn_gate": (ffn, width),
            "ffn_up": (ffn, width),
            "ffn_down": (width, ffn),
            "join": (width, 2 * width),
        }
        shapes |= {"query": (64 if hybrid and not gate_apart else 32, width), "query_gate": (32, width)}
        shapes |= {"key": (16, width), "value": (16, width), "query_norm": (16,), "key_norm": (16,)}
        shapes |= {"attention_out": (width, 32), "embedding": (VOCABULARY, width), "output": (VOCABULARY, width)}
        shapes |= {"delta_qkv": (64, width), "delta_gate": (32, width), "delta_out": (width, 32), "delta_norm": (8,)}
        shapes |= {"delta_alpha": (4, width), "delta_beta": (4, width), "delta_conv": (64, 2)}
        shapes |= {"delta_decay": (4,), "delta_bias": (4,)}
        kept = "0" if self.delta or not hybrid else "1"
        for name, _, *stored in models.layout(self.architecture):
            if name.startswith("mtp.") and not self.head:
                continue
            if name.startswith("layers.") and name.split(".")[1] != kept:
                continue
            if stored[0] or gate_apart:
                names = [n and n.replace(".1.", ".0.").replace("blk.2.", "blk.1.") for n in (name, *stored)]
                yield names[0], shapes.get(name.split(".")[-1], (width,)), *names[1:]

    def config(self):
        config = models.as_checkpoint(self.architecture)[0]
        config |= {"num_hidden_layers": 1, "hidden_size": self.width, "intermediate_size": self.ffn, "head_dim": 16}
        config |= {"vocab_size": VOCABULARY, "num_attention_heads": 2, "num_key_value_heads": 1}
        if self.architecture != "qwen35":
            return config | {"rope_parameters": {"rope_type": "default"}}
        config |= {"layer_types": ["linear_attention" if self.delta else "full_attention"], "linear_conv_kernel_dim": 2}
        return config | {"linear_num_value_heads": 4, "linear_key_head_dim": 8, "linear_value_head_dim": 8}


# Type id: the weights and the bytes of a block.
BLOCKS = {0: (1, 4), 1: (1, 2), 30: (1, 2), 2: (32, 18), 3: (32, 20), 6: (32, 22), 7: (32, 24), 8: (32, 34)}
BLOCKS |= {12: (256, 144), 13: (256, 176), 14: (256, 210), 20: (32, 18), 23: (256, 136), 41: (128, 18)}
BLOCKS |= {42: (64, 18), 142: (128, 34), 143: (128, 28)}


def gguf_part(name, keys, tensors):
    """A tensor is a name, a shape and a type id."""
    header, end = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(keys)), 0
    for key, value in keys.items():
        kind, content = models.gguf_value(value)
        header += models.gguf_value(key)[1] + struct.pack("<i", kind) + content
    for tensor, shape, kind in tensors:
        header += models.gguf_value(tensor)[1] + struct.pack(f"<I{len(shape)}QiQ", len(shape), *shape[::-1], kind, end)
        end += math.prod(shape) // BLOCKS[kind][0] * BLOCKS[kind][1]
        end += -end % 32
    return spell(b"F%s\n" % name + header, zeros(-len(header) % 32 + end))


def gguf_model(sizes, types, extra):
    own = {"block_count": 1 + sizes.head, "context_length": 16, "embedding_length": sizes.width}
    own |= {"feed_forward_length": sizes.ffn, "attention.head_count": 2, "attention.head_count_kv": 1}
    own |= {"attention.key_length": 16, "attention.layer_norm_rms_epsilon": 1e-5}
    if sizes.architecture == "qwen35":
        own |= {"nextn_predict_layers": int(sizes.head), "attention.recurrent_layers": [int(sizes.delta)]}
        own |= {"ssm.conv_kernel": 2, "ssm.state_size": 8, "ssm.inner_size": 32, "rope.dimension_count": 4}
        own |= {"ssm.group_count": 2, "ssm.time_step_rank": 4}
    keys = {"general.architecture": sizes.architecture} | {f"{sizes.architecture}.{k}": v for k, v in own.items()}
    tensors, types = [], iter(types)
    for _, shape, name, _ in sizes.tensors():
        tensors.append((name, shape, next(types, 1) if len(shape) == 2 and shape[1] == sizes.width else 0))
    return keys | extra, tensors


def gguf():
    words = {"model": "gpt2", "pre": "gpt-2", "tokens": TOKENS, "token_type": [1] * 5 + [3], "merges": ["a b"]}
    tokenizer = {f"tokenizer.ggml.{k}": v for k, v in (words | {"eos_token_id": 5}).items()}
    words = {"version": 1, "block_size": 32, "transform": "normalized-sylvester-walsh-hadamard"}
    words |= {"axis": "input-last-dimension", "sign_mode": "explicit", "sign_widths": [32], "sign_values": [1, -1] * 16}
    words |= {"weight_names": ["blk.0.ssm_out.weight", "output.weight"], "inverse_weight_names": ["token_embd.weight"]}
    rotation = {f"prism.hadamard.{k}": v for k, v in words.items()}
    for model in [
        (Sizes("llama", width=8, ffn=4), [30], tokenizer | {"general.sampling.temp": 0.5, "general.name": "n"}),
        (Sizes("qwen3", width=256, ffn=2), [12, 13, 14, 23, 41, 142, 143], {}),
        (Sizes("qwen35", delta=True), [2, 3, 6, 7, 8, 20], rotation),
        (Sizes("qwen35", delta=True, head=True, width=8, ffn=4), [], {}),
        (Sizes("qwen35", width=128, ffn=2), [42] * 7, {}),
    ]:
        yield gguf_part(b"m", *gguf_model(*model))
    keys, tensors = gguf_model(Sizes("llama", width=8, ffn=4), [], {"split.count": 2})
    tensors = [t for t in tensors if t[0][6:] not in ("attn_q.weight", "attn_k.weight", "attn_v.weight")]
    yield spell(
        gguf_part(b"m-00001-of-00002.gguf", keys, tensors),
        gguf_part(b"m-00002-of-00002.gguf", {"split.count": 2, "split.no": 1}, [("blk.0.attn_qkv.weight", (64, 8), 0)]),
    )


def shard(name, tensors):
    header, end = {}, 0
    for tensor, shape, kind in tensors:
        start, end = end, end + math.prod(shape) * (4 if kind.endswith("32") else 2)
        header[tensor] = {"dtype": kind, "shape": shape, "data_offsets": [start, end]}
    return spell(b"F%s\n" % name, b"L\0" + compact(header), zeros(end))


def safetensors():
    def files(**documents):
        return [b"F%s.json\n" % name.encode() + compact(value) for name, value in documents.items()]

    def floats(sizes, kind):
        return [(name, shape, kind) for _, shape, _, name in sizes.tensors()]

    sizes = Sizes("llama", width=8, ffn=4)
    text = files(tokenizer=TOKENIZER, tokenizer_config=SETTINGS, generation_config=GENERATION)
    yield spell(shard(b"model.safetensors", floats(sizes, "BF16")), *files(config=sizes.config()), *text)

    sizes = Sizes("qwen35", delta=True, head=True, width=8, ffn=4)
    tensors = floats(sizes, "F32")
    index = files(
        config={"text_config": sizes.config()}, **{"model.safetensors.index": {"weight_map": {"x": "a", "y": "b"}}}
    )
    yield spell(*index, shard(b"a", tensors[:9]), shard(b"b", tensors[9:]))

    sizes, tensors = Sizes("qwen35"), []
    bits = {"model.embed_tokens": 3, "lm_head": 5, "model.layers.0.self_attn.q_proj": 2}
    for name, shape, kind in floats(sizes, "F16"):
        stem = name.removesuffix(".weight")
        if stem in bits:
            tensors += [(f"{stem}.{part}", (shape[0], 1), kind) for part in ("scales", "biases")]
        tensors.append((name, (shape[0], bits[stem]), "U32") if stem in bits else (name, shape, kind))
    quantisation = {"bits": 4, "group_size": 32} | {stem: {"bits": count} for stem, count in bits.items()}
    yield spell(shard(b"model.safetensors", tensors), *files(config=sizes.config() | {"quantization": quantisation}))


class Ninfer:
    """Parameters of one shape and format share an object, which keeps the directory short."""

    def __init__(self, sizes):
        self.objects, self.bindings, self.uses, self.data, self.end = {}, {}, [], b"", 0
        self.components = {"text": {"config": sizes.config()}} | ({"mtp": {}} if sizes.head else {})
        self.sizes = sizes

    def store(self, key, size, **record):
        if key not in self.objects:
            self.objects[key] = {"id": str(len(self.objects)), "offset": self.end, "bytes": size} | record
            self.end += size
        return self.objects[key]["id"]

    def tensor(self, shape, format="fp16"):
        size, layout = 2 * math.prod(shape), ninfer_files.PLAIN
        if format in ninfer_files.FORMATS:
            (bits, group, *_), weights = ninfer_files.FORMATS[format], shape[0] * (shape[1] + -shape[1] % 128)
            planes = [4, bits - 4] if bits in (5, 6) else [bits]
            size = sum(-(-weights * plane // 8 // 256) * 256 for plane in planes) + weights // group * 2
            layout = ninfer_files.SPLIT
        return self.store((shape, format), size, kind="tensor", shape=shape, format=format, layout=layout)

    def content(self, data, **record):
        """Comes before the zeros."""
        self.data += data
        return self.store(data, len(data), **record)

    def bind_all(self, formats):
        formats = iter(formats)
        for name, shape, *_ in self.sizes.tensors(gate_apart=True):
            if name.endswith("qkv"):
                for part, rows in [("query", 16), ("key", 16), ("value", 32)]:
                    parts = [
                        {"object": self.tensor((32, shape[1]), next(formats, "fp16")), "range": [0, rows * shape[1]]}
                    ]
                    self.bindings[f"text/layers/0/gdn/{part}"] = {"parts": parts}
                continue
            format = next(formats, "fp16") if shape[1:] == (32,) else "fp16"
            shape = shape[::-1] if name.endswith("conv") else shape
            self.bindings[ninfer_files.parameter(name)] = {"object": self.tensor(shape, format)}

    def spelt(self, second_part=0):
        first = self.end - second_part
        files = [{"payload_bytes": first}] + [{"path": "p", "payload_bytes": second_part}] * bool(second_part)
        root = {"components": self.components, "bindings": self.bindings, "uses": self.uses, "files": files}
        directory = b"L\x10" + bytes(16) + compact(root | {"objects": list(self.objects.values())})
        parts = [b"Fm\nNINFER\0\3", directory, b"P" + (self.data or b"\0"), zeros(first - max(len(self.data), 1))]
        return spell(*parts, *[b"Fp\nNINPRT\0\3\1", zeros(4087 + second_part)] * bool(second_part))


def ninfer():
    model = Ninfer(Sizes("qwen35", delta=True))
    vector = {"kind": "tensor", "shape": [32], "layout": ninfer_files.PLAIN}
    signs = {"hadamard_signs": {"object": model.content(np.float16([1, -1] * 16).tobytes(), format="fp16", **vector)}}
    order = np.arange(32, dtype=np.int32).reshape(2, 2, 8).swapaxes(0, 1).tobytes()
    columns = {"input_columns": {"object": model.content(order, format="int32", **vector)}}
    model.bind_all(["t2_g128_fp16", "t2_g128_fp16", *ninfer_files.FORMATS])
    for name, auxiliaries in [("output", signs), ("layers.0.ffn_up", signs), ("layers.0.delta_out", columns)]:
        model.uses.append({"parameter": ninfer_files.parameter(name), "auxiliaries": auxiliaries})
    yield model.spelt()

    model = Ninfer(Sizes("qwen35", head=True, width=8, ffn=4))
    model.bind_all([])
    yield model.spelt(second_part=100)

    model = Ninfer(Sizes("qwen35", width=8, ffn=4))
    documents = {"tokenizer.json": TOKENIZER, "generation_config.json": GENERATION}
    resource = {"kind": "resource", "encoding": "raw_bytes_v1"}
    model.components["text"]["resources"] = {k: model.content(compact(v), **resource) for k, v in documents.items()}
    model.bind_all([])
    halves = [{"object": model.tensor((3, 16), "q5_g64_fp16"), "range": span} for span in ([1, 9], [4, 28])]
    model.bindings["text/layers/0/mlp/up"] = {"parts": halves}
    yield model.spelt()


def npz():
    for width, method, floats in [(2, zipfile.ZIP_STORED, np.float16), (32, zipfile.ZIP_DEFLATED, np.float64)]:
        meta = {"D": width, "NH": 1, "NHKV": 1, "HD": 2, "NFF": 1, "W": 4, "rope_dim": 2, "rope_theta": 10}
        arrays = {"meta": np.frombuffer(json.dumps(meta).encode(), np.uint8)}
        arrays |= {f"{stem}_norm": np.zeros(width, floats) for stem in ("e", "h", "out", "in", "post")}
        arrays |= {f"{stem}_norm": np.zeros(2, np.float32) for stem in "qk"}
        shapes = {"fc": (width, 2 * width), "q": (4, width), "k": (2, width), "v": (2, width), "o": (width, 2)}
        for stem, shape in (shapes | {"gate": (1, width), "up": (1, width), "down": (width, 1)}).items():
            arrays |= {f"{stem}.w": np.zeros(shape, np.int8), f"{stem}.s": np.zeros(shape[0], floats)}
        with zipfile.ZipFile(stream := io.BytesIO(), "w", method) as archive:
            for name, values in arrays.items():
                header = repr(np.lib.format.header_data_from_array_1_0(values)).encode()
                member = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header + values.tobytes()
                archive.writestr(zipfile.ZipInfo(name + ".npy"), member, method)
            for entry in archive.filelist:
                entry.CRC = 0
            archive.filelist[0].extra = struct.pack("<HHQ", 0x99, 8, 0)
        data = stream.getvalue()
        yield b"Fm\n" + data
    # The last one again, with the end records and a member's sizes as zip64 has them.
    count, size, offset = struct.unpack("<HII", data[-12:-2])
    first = data[offset:].replace(struct.pack("<HHQ", 0x99, 8, 0), struct.pack("<HH4s4x", 1, 8, data[offset + 24 :]), 1)
    body = data[:offset] + first[:24] + b"\xff" * 4 + first[28:-22]
    end = (
        b"PK\6\6" + bytes(28) + struct.pack("<QQQ", count, size, offset) + struct.pack("<4s4xQ4x", b"PK\6\7", len(body))
    )
    yield b"Fm\n" + body + end + data[-22:]
