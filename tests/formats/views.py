"""Runs format_dump, and compares the views that it prints."""

import io
import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))

from caps import capped  # noqa: E402

ROOT = Path(__file__).resolve().parents[2]
TINY = ROOT / "tests/data/tiny"
SHARED = Path(os.environ.get("SPRIG_SHARED", ROOT.parent / "shared"))
DUMP = Path(os.environ.get("SPRIG_BUILD", ROOT / "build")) / "test-bin/format_dump"


def tiny_file(name):
    path = TINY / name if (TINY / name).exists() else SHARED / "data/tiny" / name
    if not path.exists():
        pytest.skip(f"needs {path}")
    return path


def dump(path, *stored_names):
    return subprocess.run(capped(DUMP, path, *stored_names), capture_output=True, check=False, timeout=120)


def view(path, *stored_names):
    """The file's description, with `weights` and `tensors` by name."""
    done = dump(path, *stored_names)
    assert done.returncode == 0, done.stderr.decode()
    stream, tensors, weights = io.BytesIO(done.stdout), {}, {}
    while "shape" in (line := json.loads(stream.readline())):
        rows, columns = line["shape"]
        tensors[line["name"]] = line
        weights[line["name"]] = np.frombuffer(stream.read(4 * rows * columns), np.float32).reshape(rows, columns)
    return line | {"tensors": tensors, "weights": weights, "log": done.stderr.decode()}


def assert_refused(path, words, culprit=None):
    done = dump(path)
    message = done.stderr.decode(errors="replace")
    assert done.returncode == 3, message
    assert message.count("\n") == 1 and message.startswith(f"{culprit or path}: ") and words in message, message


def assert_same(actual, expected):
    assert sorted(actual) == sorted(expected)
    for name, values in expected.items():
        # Two exp functions may differ in the last bits; everything else is exact.
        tolerance = 3e-7 if name.endswith("delta_decay") else 0
        np.testing.assert_allclose(actual[name], np.atleast_2d(values), rtol=tolerance, atol=0, err_msg=name)


def updated(settings, changes):
    """A copy with the changes made; None removes a key."""
    return {key: value for key, value in (settings | changes).items() if value is not None}
