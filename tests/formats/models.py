"""Small random models in canonical form, and converters that store them as each container does."""

import json
import struct

import numpy as np
from safetensors.numpy import save_file

WIDTH, FFN, VOCABULARY = 128, 256, 40
HEADS, KV_HEADS, HEAD = 4, 2, 64
KEYS, VALUES, DELTA = 2, 6, 64
QK = 2 * KEYS * DELTA

# Canonical name: shape, name in GGUF, name in a checkpoint.
COMMON = {
    "mixer_norm": ((WIDTH,), "attn_norm.weight", "input_layernorm.weight"),
    "ffn_norm": ((WIDTH,), "post_attention_norm.weight", "post_attention_layernorm.weight"),
    "ffn_gate": ((FFN, WIDTH), "ffn_gate.weight", "mlp.gate_proj.weight"),
    "ffn_up": ((FFN, WIDTH), "ffn_up.weight", "mlp.up_proj.weight"),
    "ffn_down": ((WIDTH, FFN), "ffn_down.weight", "mlp.down_proj.weight"),
}
ATTENTION = {
    "query": ((HEADS * HEAD, WIDTH), "attn_q.weight", "self_attn.q_proj.weight"),
    "query_gate": ((HEADS * HEAD, WIDTH), None, None),
    "key": ((KV_HEADS * HEAD, WIDTH), "attn_k.weight", "self_attn.k_proj.weight"),
    "value": ((KV_HEADS * HEAD, WIDTH), "attn_v.weight", "self_attn.v_proj.weight"),
    "attention_out": ((WIDTH, HEADS * HEAD), "attn_output.weight", "self_attn.o_proj.weight"),
    "query_norm": ((HEAD,), "attn_q_norm.weight", "self_attn.q_norm.weight"),
    "key_norm": ((HEAD,), "attn_k_norm.weight", "self_attn.k_norm.weight"),
}
DELTA_NET = {
    "delta_qkv": ((QK + VALUES * DELTA, WIDTH), "attn_qkv.weight", "linear_attn.in_proj_qkv.weight"),
    "delta_gate": ((VALUES * DELTA, WIDTH), "attn_gate.weight", "linear_attn.in_proj_z.weight"),
    "delta_alpha": ((VALUES, WIDTH), "ssm_alpha.weight", "linear_attn.in_proj_a.weight"),
    "delta_beta": ((VALUES, WIDTH), "ssm_beta.weight", "linear_attn.in_proj_b.weight"),
    "delta_decay": ((VALUES,), "ssm_a", "linear_attn.A_log"),
    "delta_bias": ((VALUES,), "ssm_dt.bias", "linear_attn.dt_bias"),
    "delta_conv": ((QK + VALUES * DELTA, 4), "ssm_conv1d.weight", "linear_attn.conv1d.weight"),
    "delta_norm": ((DELTA,), "ssm_norm.weight", "linear_attn.norm.weight"),
    "delta_out": ((WIDTH, VALUES * DELTA), "ssm_out.weight", "linear_attn.out_proj.weight"),
}
TOP = {
    "embedding": ((VOCABULARY, WIDTH), "token_embd.weight", "model.embed_tokens.weight"),
    "output": ((VOCABULARY, WIDTH), "output.weight", "lm_head.weight"),
    "final_norm": ((WIDTH,), "output_norm.weight", "model.norm.weight"),
}
MTP = {
    "join": ((WIDTH, 2 * WIDTH), "eh_proj.weight", "fc.weight"),
    "embedding_norm": ((WIDTH,), "enorm.weight", "pre_fc_norm_embedding.weight"),
    "hidden_norm": ((WIDTH,), "hnorm.weight", "pre_fc_norm_hidden.weight"),
    "final_norm": ((WIDTH,), "shared_head_norm.weight", "norm.weight"),
}
ABSENT = {"qwen35": (), "qwen3": ("query_gate",), "llama": ("query_gate", "query_norm", "key_norm")}


def layout(architecture):
    """Each tensor's canonical name, shape, name in GGUF and name in a checkpoint."""
    hybrid = architecture == "qwen35"
    groups = [(TOP, "", "", "")]
    for i, mixer in enumerate([DELTA_NET if hybrid else ATTENTION, ATTENTION]):
        groups.append((COMMON | mixer, f"layers.{i}.", f"blk.{i}.", f"model.layers.{i}."))
    if hybrid:
        groups += [(MTP, "mtp.", "blk.2.nextn.", "mtp."), (COMMON | ATTENTION, "mtp.layer.", "blk.2.", "mtp.layers.0.")]
    for table, prefix, in_gguf, in_checkpoint in groups:
        for name, (shape, gguf, checkpoint) in table.items():
            gguf = "ffn_norm.weight" if name == "ffn_norm" and not hybrid else gguf
            if name not in ABSENT[architecture]:
                yield prefix + name, shape, gguf and in_gguf + gguf, checkpoint and in_checkpoint + checkpoint


def canonical(architecture):
    """Multiples of 1/1024, so that adding and taking away 1 is exact."""
    random = np.random.default_rng(1)
    model = {name: random.integers(-999, 999, shape) / 1024 for name, shape, *_ in layout(architecture)}
    return {name: (-np.exp(w) if name.endswith("decay") else w).astype(np.float32) for name, w in model.items()}


def with_gate(model, name):
    if not name.endswith(".query") or name + "_gate" not in model:
        return model[name]
    return np.stack([model[n].reshape(HEADS, HEAD, WIDTH) for n in (name, name + "_gate")], 1).reshape(-1, WIDTH)


def tiled(name, values):
    """The tensor with its value heads in GGUF's order."""
    if ".delta_" not in name or name.endswith("norm"):
        return values
    rows = values.T if name.endswith("out") else values
    kept = QK if name.endswith(("qkv", "conv")) else 0
    heads = rows[kept:].reshape(KEYS, VALUES // KEYS, -1).swapaxes(0, 1).reshape(rows[kept:].shape)
    rows = np.concatenate([rows[:kept], heads])
    return rows.T if name.endswith("out") else rows


def as_gguf(architecture):
    model, tensors, hybrid = canonical(architecture), {}, architecture == "qwen35"
    for name, _, stored, _ in layout(architecture):
        values = tiled(name, with_gate(model, name))
        if architecture == "llama" and name.endswith((".query", ".key")):
            values = values.reshape(-1, 2, HEAD // 2, WIDTH).swapaxes(1, 2).reshape(-1, WIDTH)
        if stored:
            tensors[stored] = values
    sizes = {"block_count": 2 + hybrid, "context_length": 512, "embedding_length": WIDTH, "feed_forward_length": FFN}
    sizes |= {"attention.head_count": HEADS, "attention.head_count_kv": KV_HEADS, "attention.key_length": HEAD}
    sizes |= {"attention.layer_norm_rms_epsilon": 1e-5, "rope.freq_base": 5e4}
    if hybrid:
        sizes |= {"nextn_predict_layers": 1, "full_attention_interval": 2, "rope.dimension_count": HEAD // 4}
        sizes |= {"ssm.conv_kernel": 4, "ssm.state_size": DELTA, "ssm.inner_size": VALUES * DELTA}
        sizes |= {"ssm.group_count": KEYS, "ssm.time_step_rank": VALUES}
    return {"general.architecture": architecture} | {f"{architecture}.{k}": v for k, v in sizes.items()}, tensors


def as_checkpoint(architecture):
    model, tensors, hybrid = canonical(architecture), {}, architecture == "qwen35"
    for name, _, _, stored in layout(architecture):
        values = with_gate(model, name)
        if hybrid and name.endswith("norm") and not name.endswith("delta_norm"):
            values = values - 1
        if name.endswith("decay"):
            values = np.round(np.log(-values) * 1024) / 1024
        if stored:
            tensors[stored] = values[:, None, :] if name.endswith("conv") else values
    config = {"model_type": "qwen3_5_text" if hybrid else architecture, "num_hidden_layers": 2, "head_dim": HEAD}
    config |= {"hidden_size": WIDTH, "intermediate_size": FFN, "vocab_size": VOCABULARY, "rms_norm_eps": 1e-5}
    config |= {"num_attention_heads": HEADS, "num_key_value_heads": KV_HEADS, "max_position_embeddings": 512}
    config |= {"rope_theta": 5e4}
    if hybrid:
        config |= {"layer_types": ["linear_attention", "full_attention"], "linear_conv_kernel_dim": 4}
        config |= {"linear_num_key_heads": KEYS, "linear_num_value_heads": VALUES}
        config |= {"linear_key_head_dim": DELTA, "linear_value_head_dim": DELTA}
    return config, tensors


def shape_of(architecture):
    hybrid = architecture == "qwen35"
    return {
        "sizes": [WIDTH, FFN, VOCABULARY, 512],
        "attention": [HEADS, KV_HEADS, HEAD, HEAD // 4 if hybrid else HEAD],
        "delta": [KEYS, VALUES, DELTA, 4] if hybrid else [0] * 4,
        "window": 0,
        "tiled": False,
        "epsilon": float(np.float32(1e-5)),
        "base": 5e4,
        "kinds": [int(hybrid), 0],
    }


def gguf_value(value):
    """A value's type and bytes."""
    if isinstance(value, list):
        kind = gguf_value(value[0])[0] if value else 8
        return 9, struct.pack("<iQ", kind, len(value)) + b"".join(gguf_value(element)[1] for element in value)
    if isinstance(value, str):
        return 8, struct.pack("<Q", len(value.encode())) + value.encode()
    kind, code = {bool: (7, "<?"), int: (5, "<i"), float: (6, "<f")}[type(value)]
    return kind, struct.pack(code, value)


def write_gguf(path, keys, tensors, version=3):
    """A tensor is an array of floats, or (type id, shape, bytes). The gguf package lacks the ternary types."""
    alignment = keys.get("general.alignment", 32)
    header, data = b"GGUF" + struct.pack("<IQQ", version, len(tensors), len(keys)), b""
    for key, value in keys.items():
        kind, content = gguf_value(value)
        header += gguf_value(key)[1] + struct.pack("<i", kind) + content
    for name, tensor in tensors.items():
        kind, shape, content = tensor if isinstance(tensor, tuple) else (0, tensor.shape, tensor)
        header += gguf_value(name)[1] + struct.pack(f"<I{len(shape)}QiQ", len(shape), *shape[::-1], kind, len(data))
        data += content.tobytes() + bytes(-content.nbytes % alignment)
    path.write_bytes(header + bytes(-len(header) % alignment) + data)
    return path


def write_split_gguf(folder, keys, tensors, count):
    paths = [folder / f"m-{i + 1:05}-of-{count:05}.gguf" for i in range(count)]
    for i, path in enumerate(paths):
        split = {"split.no": i, "split.count": count, "split.tensors.count": len(tensors)}
        write_gguf(path, split | ({} if i else keys), dict(list(tensors.items())[i::count]))
    return paths


def write_folder(path, config, tensors, shards=1):
    path.mkdir(exist_ok=True)
    (path / "config.json").write_text(json.dumps(config))
    names = ["model.safetensors"] if shards == 1 else [f"model-{i}.safetensors" for i in range(shards)]
    places = {tensor: names[i % shards] for i, tensor in enumerate(tensors)}
    for name in names:
        save_file({k: np.ascontiguousarray(v) for k, v in tensors.items() if places[k] == name}, path / name)
    if shards > 1:
        (path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    return path
