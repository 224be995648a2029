"""Random models, and their forward pass in float64. Tensors have GGUF's names and conventions, as [rows, columns]."""

from dataclasses import dataclass

import numpy as np

EPSILON = 1e-6
ROPE_BASE = 10000.0


@dataclass(frozen=True)
class Shape:
    architecture: str
    width: int
    ffn: int
    heads: int
    kv_heads: int
    head: int
    vocabulary: int = 777
    layers: int = 2  # In qwen35, every second one is attention.
    key_heads: int = 0
    value_heads: int = 0
    delta_head: int = 128
    tied: bool = True
    ternary: bool = False
    block: int = 0  # Every matrix whose input width this divides is rotated.
    signed: bool = True
    yarn: tuple = ()  # Its factor, and the context that it stretches.

    @property
    def rotary(self):
        return self.head // 4 if self.architecture == "qwen35" else self.head

    @property
    def ffn_norm(self):
        return "post_attention_norm" if self.architecture == "qwen35" else "ffn_norm"

    def is_delta(self, layer):
        return self.architecture == "qwen35" and layer % 2 == 0


def hadamard(x, block):
    y, span = x.reshape(-1, block), 1
    while span < block:
        y = y.reshape(-1, 2, span)
        y, span = np.stack([y[:, 0] + y[:, 1], y[:, 0] - y[:, 1]], 1), 2 * span
    return y.reshape(x.shape) / np.sqrt(block)


def sigmoid(x):
    return 1 / (1 + np.exp(-x))


def silu(x):
    return x * sigmoid(x)


def rms(x, gain):
    return gain * x / np.sqrt((x * x).mean(-1, keepdims=True) + EPSILON)


class Network:
    def __init__(self, shape, seed=1):
        self.shape, self.random = shape, np.random.default_rng(seed)
        self.tensors, self.ternary, self.rotated, self.signs = {}, set(), [], {}
        self.add_matrix("token_embd", shape.vocabulary, shape.width, gain=8)
        self.add_gains("output_norm", shape.width)
        if not shape.tied:
            self.add_matrix("output", shape.vocabulary, shape.width)
        for layer in range(shape.layers):
            at = f"blk.{layer}."
            self.add_gains(at + "attn_norm", shape.width)
            self.add_gains(at + shape.ffn_norm, shape.width)
            self.add_matrix(at + "ffn_gate", shape.ffn, shape.width)
            self.add_matrix(at + "ffn_up", shape.ffn, shape.width)
            self.add_matrix(at + "ffn_down", shape.width, shape.ffn, gain=0.5)
            (self.add_delta_net if shape.is_delta(layer) else self.add_attention)(at)

    def add_floats(self, name, values):
        self.tensors[name] = values.astype(np.float32)

    def add_gains(self, name, count):
        self.add_floats(name + ".weight", self.random.uniform(0.5, 1.5, count))

    def add_matrix(self, name, rows, columns, gain=1):
        name, scale = name + ".weight", gain / np.sqrt(columns)
        if self.shape.ternary:
            scales = (self.random.uniform(0.8, 1.6, (rows, columns // 128, 1)) * scale).astype(np.float16)
            codes = self.random.integers(-1, 2, (rows, columns // 128, 128), np.int8)
            self.add_floats(name, (codes * scales.astype(np.float32)).reshape(rows, columns))
            self.ternary.add(name)
        else:
            self.add_floats(name, self.random.normal(0, scale, (rows, columns)))
        if self.shape.block and columns % self.shape.block == 0:
            self.rotated.append(name)
            self.signs.setdefault(columns, self.random.choice([-1, 1] if self.shape.signed else [1], columns))

    def add_attention(self, at):
        s = self.shape
        self.add_matrix(at + "attn_q", (2 if s.architecture == "qwen35" else 1) * s.heads * s.head, s.width)
        self.add_matrix(at + "attn_k", s.kv_heads * s.head, s.width)
        self.add_matrix(at + "attn_v", s.kv_heads * s.head, s.width)
        self.add_matrix(at + "attn_output", s.width, s.heads * s.head)
        if s.architecture != "llama":
            self.add_gains(at + "attn_q_norm", s.head)
            self.add_gains(at + "attn_k_norm", s.head)

    def add_delta_net(self, at):
        s = self.shape
        channels = (2 * s.key_heads + s.value_heads) * s.delta_head
        self.add_matrix(at + "attn_qkv", channels, s.width)
        self.add_matrix(at + "attn_gate", s.value_heads * s.delta_head, s.width)
        self.add_matrix(at + "ssm_out", s.width, s.value_heads * s.delta_head, gain=0.5)
        for name in ("ssm_alpha.weight", "ssm_beta.weight"):
            self.add_floats(at + name, self.random.normal(0, s.width**-0.5, (s.value_heads, s.width)))
        self.add_floats(at + "ssm_a", -self.random.uniform(0.02, 0.5, s.value_heads))
        self.add_floats(at + "ssm_dt.bias", self.random.normal(0, 0.5, s.value_heads))
        self.add_floats(at + "ssm_conv1d.weight", self.random.normal(0, 0.5, (channels, 4)))
        self.add_gains(at + "ssm_norm", s.delta_head)

    def __getitem__(self, name):
        return self.tensors[name if name in self.tensors else name + ".weight"].astype(np.float64)

    def apply(self, name, x):
        if name + ".weight" in self.rotated:
            x = hadamard(self.signs[x.shape[-1]] * x, self.shape.block)
        return x @ self[name].T

    def turn(self, x):
        half = self.shape.rotary // 2
        rates, growth = ROPE_BASE ** (-np.arange(half) / half), 1
        if self.shape.yarn:
            factor, context = self.shape.yarn
            turns = rates * context / (2 * np.pi)
            ramp = [max((turns >= 32).sum() - 1, 0), (turns > 1).sum()]
            rates, growth = rates * np.interp(np.arange(half), ramp, [1, 1 / factor]), 1 + np.log(factor) / 10
        angles = np.arange(len(x))[:, None, None] * rates
        a, b, cos, sin = x[..., :half], x[..., half : 2 * half], growth * np.cos(angles), growth * np.sin(angles)
        return np.concatenate([a * cos - b * sin, a * sin + b * cos, x[..., 2 * half :]], -1)

    def attention(self, at, n):
        s, count = self.shape, len(n)
        q, gate = np.split(self.apply(at + "attn_q", n).reshape(count, s.heads, -1), [s.head], -1)
        k, v = (self.apply(at + name, n).reshape(count, s.kv_heads, s.head) for name in ("attn_k", "attn_v"))
        if s.architecture != "llama":
            q, k = rms(q, self[at + "attn_q_norm"]), rms(k, self[at + "attn_k_norm"])
        shared = np.arange(s.heads) // (s.heads // s.kv_heads)
        weights = np.tril(np.exp(np.einsum("tha,uha->htu", self.turn(q), self.turn(k)[:, shared]) / np.sqrt(s.head)))
        out = np.einsum("htu,uha->tha", weights / weights.sum(-1, keepdims=True), v[:, shared])
        return self.apply(at + "attn_output", (out * sigmoid(gate) if gate.size else out).reshape(count, -1))

    def delta_net(self, at, n):
        s, count = self.shape, len(n)
        padded, taps = np.pad(self.apply(at + "attn_qkv", n), ((3, 0), (0, 0))), self[at + "ssm_conv1d"]
        mixed = silu(sum(padded[tap : tap + count] * taps[:, tap] for tap in range(4))).reshape(count, -1, s.delta_head)
        q, k, v = np.split(mixed, [s.key_heads, 2 * s.key_heads], 1)
        tiled = np.arange(s.value_heads) % s.key_heads
        q, k = ((x / np.sqrt((x * x).sum(-1, keepdims=True) + EPSILON))[:, tiled] for x in (q, k))
        beta = sigmoid(self.apply(at + "ssm_beta", n))
        decay = np.exp(self[at + "ssm_a"] * np.logaddexp(0, self.apply(at + "ssm_alpha", n) + self[at + "ssm_dt.bias"]))
        state, out = np.zeros((s.value_heads, s.delta_head, s.delta_head)), np.empty_like(v)
        for t in range(count):
            state *= decay[t, :, None, None]
            state += k[t, :, :, None] * (beta[t, :, None] * (v[t] - np.einsum("hkv,hk->hv", state, k[t])))[:, None]
            out[t] = np.einsum("hkv,hk->hv", state, q[t]) / np.sqrt(s.delta_head)
        out = rms(out, self[at + "ssm_norm"]) * silu(self.apply(at + "attn_gate", n)).reshape(out.shape)
        if at + "ssm_out.weight" in self.rotated:  # Rotated columns stay grouped by key head.
            out = out.reshape(count, -1, s.key_heads, s.delta_head).swapaxes(1, 2)
        return self.apply(at + "ssm_out", out.reshape(count, -1))

    def logits(self, tokens):
        s, x = self.shape, self["token_embd"][tokens]
        if "token_embd.weight" in self.rotated:
            x = self.signs[s.width] * hadamard(x, s.block)
        for layer in range(s.layers):
            at = f"blk.{layer}."
            x = x + (self.delta_net if s.is_delta(layer) else self.attention)(at, rms(x, self[at + "attn_norm"]))
            n = rms(x, self[at + s.ffn_norm])
            x = x + self.apply(at + "ffn_down", silu(self.apply(at + "ffn_gate", n)) * self.apply(at + "ffn_up", n))
        return self.apply("token_embd" if s.tied else "output", rms(x, self["output_norm"]))
