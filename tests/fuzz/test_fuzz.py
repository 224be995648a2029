"""Each fuzz target on its seeds and on changed copies of them, which are the same on every run."""

import os
import subprocess
from pathlib import Path

import pytest
import seeds

PROGRAM = Path(os.environ.get("SPRIG_BUILD", seeds.ROOT / "build")) / "test-bin" / "fuzz"
COPIES = 20_000 if os.environ.get("SPRIG_FULL") else 1000


@pytest.mark.parametrize("target", seeds.TARGETS)
def test_target(target, tmp_path):
    seeds.write(target, tmp_path / "seeds")
    files = sorted((tmp_path / "seeds").iterdir())
    rounds = COPIES // len(files)
    done = subprocess.run([PROGRAM, target, str(rounds), *files], cwd=tmp_path, capture_output=True, timeout=1500)
    assert done.returncode == 0, f"on {tmp_path / 'input'}:\n{done.stderr.decode(errors='replace')}"
    accepted_seeds, accepted_copies = map(int, done.stdout.split())
    assert accepted_seeds == len(files)
    assert 0 < accepted_copies < rounds * len(files)
