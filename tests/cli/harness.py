"""Runs the built program as a user would."""

import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))

import caps  # noqa: E402

# Every test that takes the `backend` fixture runs on each of these that works on this machine.
BACKENDS = os.environ.get("SPRIG_TEST_BACKEND", "cpu").split(",")

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("SPRIG_BUILD", ROOT / "build"))
PROGRAM = BUILD / "bin" / "sprig"
CACHE = BUILD / "test-cache"  # tools/test empties it before each run.
SHARED = Path(os.environ.get("SPRIG_SHARED", ROOT.parent / "shared"))
TINY = ROOT / "tests" / "data" / "tiny"
MODEL = TINY / "tiny-PQ2_0.gguf"
EXPECTED = json.loads((TINY / "expected.json").read_text(encoding="utf-8"))
CASES = EXPECTED["cases"]
FRANCE = "What is the capital of France?"

TIMEOUT = int(os.environ.get("SPRIG_TEST_TIMEOUT", 900))
SANITIZED = bool(os.environ.get("SPRIG_SANITIZED"))
slow = pytest.mark.skipif(not os.environ.get("SPRIG_FULL"), reason="slow: runs when SPRIG_FULL is set")


def environment(changes=None):
    """Without the user's settings, on the CPU and offline, unless `changes` says otherwise. None removes one."""
    kept = {name: value for name, value in os.environ.items() if not name.startswith(("SPRIG_", "KINDI_"))}
    merged = kept | {"SPRIG_BACKEND": "cpu", "HF_HUB_OFFLINE": "1", "XDG_CONFIG_HOME": os.devnull} | (changes or {})
    return {name: str(value) for name, value in merged.items() if value is not None}


def command_line(words):
    return [str(word) for word in (PROGRAM, *words)]


def sprig(*words, status=0, stdin="", env=None, cwd=None, capped=False):
    """The finished process, whose output must be UTF-8. `status` is the one expected, or None for any."""
    data = stdin.encode() if isinstance(stdin, str) else stdin
    line = caps.capped(*command_line(words)) if capped else command_line(words)
    done = subprocess.run(line, input=data, capture_output=True, env=environment(env), cwd=cwd, timeout=TIMEOUT)
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode(errors="replace")
    assert "Sanitizer" not in done.stderr and "runtime error" not in done.stderr, done.stderr
    assert status is None or done.returncode == status, done.stderr
    return done


def start(*words, env=None):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    return subprocess.Popen(command_line(words), env=environment(env), bufsize=0, **pipes)


def report(*words, **options):
    return json.loads(sprig(*words, "--json", **options).stdout)


def failure(*words, status=1, **options):
    """The one line that a failing command prints."""
    done = sprig(*words, status=status, **options)
    assert done.stdout == ""
    assert done.stderr.startswith("sprig: ") and done.stderr.count("\n") == 1, done.stderr
    return done.stderr


def reply(model, case, *words, **options):
    """The greedy reply to one of an expected.json's cases."""
    request = {key: case[key] for key in ("messages", "tools") if key in case}
    think = ["--think"] if case.get("enable_thinking") else []
    return report(
        "run", model, "--messages", "-", "--temperature", 0, *think, *words, stdin=json.dumps(request), **options
    )


def logits(model, tokens_file, folder, *words):
    out = folder / "logits.npy"
    sprig("score", model, "--tokens-file", tokens_file, "--logits", out, *words)
    return np.load(out)


def distance(values, reference):
    assert values.shape == reference.shape
    return np.linalg.norm(values.astype(np.float64) - reference) / np.linalg.norm(reference)


def log_softmax(rows):
    shifted = rows.astype(np.float64) - rows.max(-1, keepdims=True)
    return shifted - np.log(np.exp(shifted).sum(-1, keepdims=True))


def tiny_file(name):
    for folder in (TINY, SHARED / "data" / "tiny"):
        if (folder / name).exists():
            return folder / name
    pytest.skip(f"{name} is only in the shared data")
