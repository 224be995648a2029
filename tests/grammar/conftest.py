import sys
from pathlib import Path

import pytest

sys.path.append(str(Path(__file__).resolve().parents[1] / "cli"))

from grammar_driver import Driver  # noqa: E402


@pytest.fixture(scope="session")
def driver():
    with Driver() as opened:
        yield opened
