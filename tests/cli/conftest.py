import pytest

pytest.register_assert_rewrite("harness")

from harness import BACKENDS, report  # noqa: E402


@pytest.fixture(params=BACKENDS, scope="session")
def backend(request):
    """The flags that choose one backend. Only the CPU's must be there."""
    problems = {plugin["name"]: plugin["problem"] for plugin in report("plugins")["plugins"]}
    problem = problems.get(request.param, "it was not built")
    if problem and request.param != "cpu":
        pytest.skip(f"the {request.param} backend cannot run here: {problem}")
    return ["--backend", request.param]
