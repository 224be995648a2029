"""Every part of a split model counts as an input."""

import subprocess

import pytest
from harness import MODEL, TIMEOUT, command_line, environment, failure, report
from models import as_gguf, write_split_gguf


@pytest.mark.parametrize("named", [0, 1])
def test_an_output_replaces_no_part(named, tmp_path):
    parts = write_split_gguf(tmp_path, *as_gguf("qwen35"), 2)
    (tokens := tmp_path / "tokens.txt").write_text("1 2 3")
    words, other = ["score", parts[named], "--tokens-file", tokens, "--logits"], parts[1 - named]
    before = other.read_bytes()
    assert "would overwrite an input" in failure(*words, other, status=2)
    assert other.read_bytes() == before
    for _ in range(2):
        report(*words, tmp_path / "logits.npy")


def test_an_output_that_the_caller_holds_open_is_no_part(tmp_path):
    (tokens := tmp_path / "tokens.txt").write_text("1 2 3")
    (logits := tmp_path / "logits.npy").touch()
    with logits.open() as held:
        line = command_line(["score", MODEL, "--tokens-file", tokens, "--logits", logits])
        subprocess.run(line, pass_fds=[held.fileno()], env=environment(), check=True, timeout=TIMEOUT)
    assert logits.stat().st_size
