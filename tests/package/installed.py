"""Uses an installation as an outside author would: from another folder, as a user who is not root."""

import contextlib
import os
import re
import shutil
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from harness import ROOT, TINY, distance
from network import Network, Shape

NOBODY = 65534
WITH_HEAD = TINY / "tiny-PQ2_0-MTP-Q8_0.gguf"


class Stranger:
    """A home folder with a model in it, whose shell finds the installation in `prefix`."""

    def __init__(self, home, prefix):
        self.home, self.prefix = home, prefix
        self.env = {
            "HOME": home,
            "PATH": f"{prefix}/bin:/usr/bin:/bin",
            "PKG_CONFIG_PATH": prefix / "lib" / "pkgconfig",
            "MODEL": shutil.copyfile(WITH_HEAD, home / "model.gguf"),
            "SPRIG_BACKEND": "cpu",
            "HF_HUB_OFFLINE": "1",
        }

    def shell(self, script, **variables):
        """The script's output, both streams together. Every command in it must succeed."""
        identity = {"user": NOBODY, "group": NOBODY, "extra_groups": []} if os.geteuid() == 0 else {}
        if identity:
            os.chown(self.home, NOBODY, NOBODY)
        done = subprocess.run(
            ["bash", "-e", "-o", "pipefail", "-c", "exec 2>&1\n" + script],
            cwd=self.home,
            env={name: str(value) for name, value in (self.env | variables).items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            text=True,
            timeout=900,
            **identity,
        )
        assert done.returncode == 0, done.stdout
        return done.stdout


@contextlib.contextmanager
def public_folder():
    """Unlike pytest's own, one that every user may enter."""
    with tempfile.TemporaryDirectory(prefix="sprig-package-", dir="/tmp") as name:
        os.chmod(name, 0o755)
        yield Path(name)


def examples_in(page):
    return "\n".join(re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S))


def follow_embedding(stranger):
    assert stranger.shell(examples_in("embedding.md")).count("The capital of France is Paris.") == 2


def follow_writing_a_drafter(stranger):
    (stranger.home / "text.txt").write_text("The capital of France is Paris.")
    assert " passed, 0 failed" in stranger.shell(examples_in("writing-a-drafter.md"))
    assert np.load(stranger.home / "hidden.npy").shape == (7, 256)


def follow_writing_a_backend(stranger):
    said = stranger.shell(examples_in("writing-a-backend.md"))
    assert " passed, 0 failed" in said and "Paris" in said
    assert "slot 0 keeps 0 rows, then reads 19 from position 0, 0 tentatively" in said


def write_raw_model(folder):
    """Writes model.raw and tokens.txt, and returns the right logits."""
    shape = Shape("llama", width=64, ffn=96, heads=4, kv_heads=2, head=16)
    network = Network(shape)
    parts = "attn_norm ffn_norm ffn_gate ffn_up ffn_down attn_q attn_k attn_v attn_output".split()
    names = ["token_embd", "output_norm", *(f"blk.{layer}.{part}" for layer in range(shape.layers) for part in parts)]
    header = np.array([shape.layers, shape.width, shape.ffn, shape.heads, shape.kv_heads, shape.vocabulary, 512], "<i4")
    weights = b"".join(network[name].astype("<f4").tobytes() for name in names)
    (folder / "model.raw").write_bytes(b"RAWLLAMA" + header.tobytes() + weights)
    tokens = network.random.integers(0, shape.vocabulary, 40)
    np.savetxt(folder / "tokens.txt", tokens, "%d")
    return network.logits(tokens)


def follow_writing_a_format(stranger):
    expected = write_raw_model(stranger.home)
    assert "layers.1.attention_out" in stranger.shell(examples_in("writing-a-format.md"), MODEL="model.raw")
    # Only the cache's rounding to BF16 is left, as for the other float models.
    assert distance(np.load(stranger.home / "logits.npy"), expected) < 0.01
    refusal = stranger.shell("! sprig run model.raw -p Hello --set plugin_path=.")
    assert "model.raw" in refusal and "no tokenizer" in refusal
