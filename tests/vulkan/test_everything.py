"""The end-to-end suites of the CPU backend, on lavapipe."""

import os
import subprocess
import sys

import pytest
from drivers import check_program, lavapipe
from harness import BUILD, ROOT, SHARED, environment

pytestmark = pytest.mark.skipif(
    not os.environ.get("SPRIG_VULKAN_ALL"), reason="very slow: runs when SPRIG_VULKAN_ALL is set"
)
SUBGROUPS = [4, 8, 16]
HOURS = 3 * 3600
NOT_THE_TINY_MODEL = "test_shapes or test_smollm2 or test_check_backend or test_bench_on_random_weights"


def on_lavapipe(subgroup):
    return lavapipe(subgroup) | {"SPRIG_TEST_BACKEND": "vulkan", "SPRIG_BUILD": BUILD, "SPRIG_SHARED": SHARED}


def cli_tests(subgroup, chosen):
    """Those of tests/cli that take a backend."""
    env = on_lavapipe(subgroup) | {"SPRIG_FULL": 1, "SPRIG_TEST_TIMEOUT": HOURS, "HF_HUB_OFFLINE": None}
    words = [
        "-v",
        "-rs",
        "-p",
        "no:cacheprovider",
        ROOT / "tests" / "cli",
        "-k",
        f"([vulkan or -vulkan) and ({chosen})",
    ]
    subprocess.run([sys.executable, "-B", "-m", "pytest", *words], env=environment(env), check=True)


@pytest.mark.parametrize("suite", ["engine", "speculation", "mtp"])
@pytest.mark.parametrize("subgroup", SUBGROUPS)
def test_the_engine_with_the_tiny_model(subgroup, suite):
    status, output = check_program(suite, on_lavapipe(subgroup) | {"CK_DEFAULT_TIMEOUT": HOURS})
    assert status == 0, output


@pytest.mark.parametrize("subgroup", SUBGROUPS)
def test_the_commands_with_the_tiny_model(subgroup):
    cli_tests(subgroup, f"not ({NOT_THE_TINY_MODEL})")


def test_conformance_and_other_shapes():
    cli_tests(8, f"({NOT_THE_TINY_MODEL}) and not test_smollm2")


def test_smollm2():
    cli_tests(8, "test_smollm2")
