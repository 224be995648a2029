"""Writes models as GGUF files and as Hugging Face folders."""

import json
import shutil

import gguf
import numpy as np
from harness import TINY
from network import EPSILON, ROPE_BASE
from safetensors.numpy import save_file

TOKENIZER = TINY / "mlx-4bit"
CONTEXT = 1 << 18
PQ2_0 = 142
CHECKPOINT_NAMES = {
    "attn_norm": "input_layernorm",
    "ffn_norm": "post_attention_layernorm",
    "post_attention_norm": "post_attention_layernorm",
    "ffn_gate": "mlp.gate_proj",
    "ffn_up": "mlp.up_proj",
    "ffn_down": "mlp.down_proj",
    "attn_q": "self_attn.q_proj",
    "attn_k": "self_attn.k_proj",
    "attn_v": "self_attn.v_proj",
    "attn_output": "self_attn.o_proj",
    "attn_q_norm": "self_attn.q_norm",
    "attn_k_norm": "self_attn.k_norm",
    "attn_qkv": "linear_attn.in_proj_qkv",
    "attn_gate": "linear_attn.in_proj_z",
    "ssm_alpha": "linear_attn.in_proj_a",
    "ssm_beta": "linear_attn.in_proj_b",
    "ssm_a": "linear_attn.A_log",
    "ssm_dt.bias": "linear_attn.dt_bias",
    "ssm_conv1d": "linear_attn.conv1d",
    "ssm_norm": "linear_attn.norm",
    "ssm_out": "linear_attn.out_proj",
    "token_embd": "model.embed_tokens",
    "output_norm": "model.norm",
    "output": "lm_head",
}


def read_json(path):
    return json.loads(path.read_text(encoding="utf-8"))


TOKEN_COUNT = 1 + max(added["id"] for added in read_json(TOKENIZER / "tokenizer.json")["added_tokens"])


def read_safetensors(path):
    """A file of BF16 tensors, widened to float32."""
    data = path.read_bytes()
    start = 8 + int.from_bytes(data[:8], "little")
    entries = {name: entry for name, entry in json.loads(data[8:start]).items() if name != "__metadata__"}
    tensors = {}
    for name, entry in entries.items():
        assert entry["dtype"] == "BF16"
        halves = np.frombuffer(data, np.uint16, np.prod(entry["shape"]), start + entry["data_offsets"][0])
        tensors[name] = (halves.astype(np.uint32) << 16).view(np.float32).reshape(entry["shape"])
    return tensors


def add_tokenizer(writer, folder, kind, rows):
    tokenizer, settings = read_json(folder / "tokenizer.json"), read_json(folder / "tokenizer_config.json")
    entries = [(f"[PAD{row}]", gguf.TokenType.UNUSED) for row in range(rows)]
    for text, row in tokenizer["model"]["vocab"].items():
        entries[row] = text, gguf.TokenType.NORMAL
    for added in tokenizer["added_tokens"]:
        entries[added["id"]] = (
            added["content"],
            gguf.TokenType.CONTROL if added["special"] else gguf.TokenType.USER_DEFINED,
        )
    texts = [text for text, _ in entries]
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre(kind)
    writer.add_token_list(texts)
    writer.add_token_types([int(token_type) for _, token_type in entries])
    writer.add_token_merges([m if isinstance(m, str) else " ".join(m) for m in tokenizer["model"]["merges"]])
    writer.add_eos_token_id(texts.index(settings["eos_token"]))
    writer.add_add_bos_token(False)
    writer.add_chat_template(settings.get("chat_template") or (folder / "chat_template.jinja").read_text())


def add_dimensions(writer, config):
    head = config.get("head_dim", config["hidden_size"] // config["num_attention_heads"])
    writer.add_block_count(config["num_hidden_layers"])
    writer.add_context_length(config["max_position_embeddings"])
    writer.add_embedding_length(config["hidden_size"])
    writer.add_feed_forward_length(config["intermediate_size"])
    writer.add_head_count(config["num_attention_heads"])
    writer.add_head_count_kv(config["num_key_value_heads"])
    if head * config["num_attention_heads"] != config["hidden_size"] or writer.arch != "llama":
        writer.add_key_length(head)
        writer.add_value_length(head)
    writer.add_rope_dimension_count(int(head * config.get("partial_rotary_factor", 1)))
    writer.add_rope_freq_base(config["rope_theta"])
    if yarn := config.get("rope_scaling"):
        writer.add_rope_scaling_type(gguf.RopeScalingType.YARN)
        writer.add_rope_scaling_factor(yarn["factor"])
        writer.add_rope_scaling_orig_ctx_len(yarn["original_max_position_embeddings"])
    writer.add_layer_norm_rms_eps(config["rms_norm_eps"])
    if "linear_num_key_heads" in config:
        writer.add_rope_dimension_sections([11, 11, 10, 0])
        writer.add_ssm_conv_kernel(config["linear_conv_kernel_dim"])
        writer.add_ssm_state_size(config["linear_key_head_dim"])
        writer.add_ssm_group_count(config["linear_num_key_heads"])
        writer.add_ssm_time_step_rank(config["linear_num_value_heads"])
        writer.add_ssm_inner_size(config["linear_num_value_heads"] * config["linear_value_head_dim"])
        writer.add_uint32(f"{writer.arch}.full_attention_interval", 2)


def add_rotation(writer, network):
    shape, key = network.shape, "prism.hadamard."
    writer.add_uint32(key + "version", 2 if shape.tied else 1)
    writer.add_bool(key + "tied_output", shape.tied)
    writer.add_uint32(key + "block_size", shape.block)
    writer.add_string(key + "transform", "normalized-sylvester-walsh-hadamard")
    writer.add_string(key + "axis", "input-last-dimension")
    writer.add_string(key + "sign_mode", "explicit" if shape.signed else "identity")
    if shape.signed:
        writer.add_array(key + "sign_widths", list(network.signs))
        writer.add_array(key + "sign_values", np.concatenate(list(network.signs.values())).tolist())
    writer.add_array(key + "weight_names", [name for name in network.rotated if name != "token_embd.weight"])
    writer.add_array(key + "inverse_weight_names", ["token_embd.weight"])
    writer.add_bool(key + "gdn_v_grouped", True)


def add_float_tensor(writer, name, values, config):
    """GGUF's llama turns neighbouring rows of a head, not its two halves."""
    heads = {"attn_q": "num_attention_heads", "attn_k": "num_key_value_heads"}.get(name.split(".")[-2])
    if writer.arch == "llama" and heads:
        values = values.reshape(config[heads], 2, -1, values.shape[1]).swapaxes(1, 2).reshape(values.shape)
    writer.add_tensor(name, values)


def add_ternary_tensor(writer, name, values):
    groups = values.reshape(-1, 128)
    scales = np.abs(groups).max(1, keepdims=True).astype(np.float16)
    codes = (np.sign(groups) + 1).astype(np.uint8)
    packed = codes[:, 0::4] | codes[:, 1::4] << 2 | codes[:, 2::4] << 4 | codes[:, 3::4] << 6
    # As int8, or the writer would look up a type that it does not know.
    blocks = np.concatenate([scales.view(np.uint8), packed], 1).view(np.int8)
    writer.add_tensor(name, blocks, raw_shape=values.shape, raw_dtype=PQ2_0)


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def configuration(shape):
    config = {
        "model_type": shape.architecture,
        "vocab_size": shape.vocabulary,
        "hidden_size": shape.width,
        "intermediate_size": shape.ffn,
        "num_hidden_layers": shape.layers,
        "num_attention_heads": shape.heads,
        "num_key_value_heads": shape.kv_heads,
        "head_dim": shape.head,
        "hidden_act": "silu",
        "max_position_embeddings": CONTEXT,
        "rms_norm_eps": EPSILON,
        "rope_theta": ROPE_BASE,
        "tie_word_embeddings": shape.tied,
    }
    if shape.yarn:
        factor, context = shape.yarn
        config["rope_scaling"] = {"rope_type": "yarn", "factor": factor, "original_max_position_embeddings": context}
    if shape.architecture != "qwen35":
        return config
    return config | {
        "model_type": "qwen3_5_text",
        "partial_rotary_factor": shape.rotary / shape.head,
        "layer_types": ["linear_attention" if shape.is_delta(i) else "full_attention" for i in range(shape.layers)],
        "linear_conv_kernel_dim": 4,
        "linear_key_head_dim": shape.delta_head,
        "linear_value_head_dim": shape.delta_head,
        "linear_num_key_heads": shape.key_heads,
        "linear_num_value_heads": shape.value_heads,
    }


def write_gguf(network, folder, tensors_a_part=0):
    """Returns the file, or the first of its parts."""
    config = configuration(network.shape)
    writer = gguf.GGUFWriter(folder / "model.gguf", network.shape.architecture, split_max_tensors=tensors_a_part)
    add_dimensions(writer, config)
    add_tokenizer(writer, TOKENIZER, "qwen35", network.shape.vocabulary)
    if network.rotated:
        add_rotation(writer, network)
    for name, values in network.tensors.items():
        if name in network.ternary:
            add_ternary_tensor(writer, name, values)
        else:
            add_float_tensor(writer, name, values, config)
    finish(writer)
    return min(folder.glob("model*.gguf"))


def convert_llama(folder, path):
    """A BF16 llama checkpoint with SmolLM's tokenizer, as a float32 GGUF."""
    config, writer = read_json(folder / "config.json"), gguf.GGUFWriter(path, "llama")
    add_dimensions(writer, config)
    add_tokenizer(writer, folder, "smollm", config["vocab_size"])
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config["num_hidden_layers"])
    for name, values in read_safetensors(folder / "model.safetensors").items():
        add_float_tensor(writer, names.get_name(name, try_suffixes=[".weight"]), values, config)
    finish(writer)


def undo_conversion(shape, stem, values):
    """A qwen35 tensor as the checkpoint holds it: value heads grouped, norms less one, and the decay's logarithm."""

    def grouped(rows):
        return (
            rows.reshape(shape.value_heads // shape.key_heads, shape.key_heads, -1).swapaxes(0, 1).reshape(rows.shape)
        )

    if stem in ("attn_qkv", "ssm_conv1d"):
        keys = 2 * shape.key_heads * shape.delta_head
        values = np.concatenate([values[:keys], grouped(values[keys:])])
        return values[:, None] if stem == "ssm_conv1d" else values
    if stem in ("attn_gate", "ssm_alpha", "ssm_beta", "ssm_dt.bias"):
        return grouped(values)
    if stem == "ssm_a":
        return np.log(-grouped(values))
    if stem == "ssm_out":
        return grouped(values.T).T
    return values - 1 if stem.endswith("norm") and stem != "ssm_norm" else values


def write_checkpoint(network, folder, shards=1):
    tensors = {}
    for name, values in network.tensors.items():
        layer, rest = name.split(".", 2)[1:] if name.startswith("blk.") else (None, name)
        stem = rest.removesuffix(".weight")
        name = (f"model.layers.{layer}." if layer else "") + CHECKPOINT_NAMES[stem] + rest[len(stem) :]
        if network.shape.architecture == "qwen35":
            values = undo_conversion(network.shape, stem, values)
        tensors[name] = np.ascontiguousarray(values)
    files = (
        [f"model-{i + 1:05}-of-{shards:05}.safetensors" for i in range(shards)] if shards > 1 else ["model.safetensors"]
    )
    places = {name: files[i % shards] for i, name in enumerate(tensors)}
    for file in files:
        save_file({name: values for name, values in tensors.items() if places[name] == file}, folder / file)
    if shards > 1:
        (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": places}))
    (folder / "config.json").write_text(json.dumps(configuration(network.shape)))
    for name in ("tokenizer.json", "tokenizer_config.json", "chat_template.jinja"):
        shutil.copyfile(TOKENIZER / name, folder / name)
    return folder
