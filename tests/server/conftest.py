import pytest

pytest.register_assert_rewrite("serving")

from serving import DRAFTING, Server  # noqa: E402


@pytest.fixture(scope="session")
def server():
    """Drafts, caches and batches."""
    with Server(*DRAFTING, "--parallel", 8) as running:
        yield running


@pytest.fixture(scope="session")
def plain():
    """Does none of those."""
    with Server("--drafter", "none", "--parallel", 1, "--no-prefix-reuse") as running:
        yield running
