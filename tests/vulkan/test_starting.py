"""Choosing a device, and failing to."""

import json
import shutil

import pytest
from drivers import VULKAN, StandIn, lavapipe, manifest
from harness import FRANCE, MODEL, ROOT, TINY, failure, report, sprig

ASK = ("run", MODEL, "-p", FRANCE, "-n", 1, "--drafter", "none")


def skipping_line(done):
    """All that the vulkan backend and its driver made the program say."""
    (line,) = (
        line for line in done.stderr.splitlines() if not line.startswith(("note:", "[cpu]")) and "cuda" not in line
    )
    assert json.loads(done.stdout)["backend"] == "cpu" and "skipping the vulkan backend" in line
    return line


def problem(*words, env):
    return next(one["problem"] for one in report("plugins", *words, env=env)["plugins"] if one["name"] == "vulkan")


@pytest.mark.parametrize("backends", ["auto", "[vulkan,cpu]"])
def test_a_software_device_is_skipped_in_one_line_before_any_shader_is_compiled(backends, tmp_path):
    stand_in = StandIn(tmp_path)
    line = skipping_line(sprig(*ASK, "--set", f"backend={backends}", "--json", env=stand_in.env))
    assert "llvmpipe" in line and "software device" in line
    assert not stand_in.events("pipeline") and not stand_in.events("submit")


def test_no_driver_and_no_loader_are_reasons(tmp_path):
    env = lavapipe() | {"VK_ICD_FILENAMES": tmp_path / "absent.json"}
    assert "no Vulkan driver is installed" in failure(*ASK, *VULKAN, env=env)
    (tmp_path / "libvulkan.so.1").write_text("not a library")
    assert "there is no Vulkan loader" in problem(env={"LD_LIBRARY_PATH": tmp_path})


@pytest.fixture
def two_devices(tmp_path):
    """Device 0 is lavapipe, and device 1 poses as a card."""
    second = shutil.copy(manifest("lvp"), tmp_path / "second.json")
    return StandIn(tmp_path, lavapipe() | {"VK_ICD_FILENAMES": f"{manifest('lvp')}:{second}"}, card=True)


@pytest.mark.parametrize(
    ("device", "is_card"), [("auto", 1), ("0", 0), ("1", 1), ("LLVMpipe", 0), ("pretend", 1), ("6600", 1)]
)
def test_device_picks_by_index_or_name(device, is_card, two_devices):
    assert not problem("--set", f"backend={{plugin: vulkan, device: {device}}}", env=two_devices.env)
    assert two_devices.events("open") == [{"integer_dot": is_card}]


@pytest.mark.parametrize("device", ["2", "Voodoo"])
def test_an_absent_device_lists_those_there_are(device, two_devices):
    line = failure(*ASK, *VULKAN, "--set", f"backend.device={device}", env=two_devices.env)
    assert f'no Vulkan device matches "{device}"; there are 0: llvmpipe' in line and "1: Pretend Card 6600" in line


def test_the_integer_dot_product_is_used_only_where_it_exists(tmp_path):
    stand_in = StandIn(tmp_path, card=True, no_dot=True)
    assert not problem(env=stand_in.env) and stand_in.events("open") == [{"integer_dot": 0}]
    assert "lacks the integer dot product" in failure(
        *ASK, *VULKAN, "--set", "backend.integer_dot=true", env=stand_in.env
    )


@pytest.mark.parametrize("setting", ["integer_dot=maybe", "submit_work=0", "timeout=soon"])
def test_a_bad_option_is_an_error_and_not_a_fallback(setting):
    words = ("--set", "backend=[vulkan,cpu]", "--set", f"backend.0.{setting}")
    assert setting.split("=")[0] in failure(*ASK, *words, env=lavapipe(), status=None)


def test_a_card_that_fails_its_self_check_is_skipped(tmp_path):
    env = StandIn(tmp_path, card=True, lose_at=1).env | {"XDG_CACHE_HOME": tmp_path}
    line = skipping_line(sprig(*ASK, "--set", "backend=[vulkan,cpu]", "--json", env=env))
    assert "self-check" in line and "the device was lost" in line


def test_a_hung_device_is_an_error(tmp_path):
    env = StandIn(tmp_path, hang_at=1).env | {"ASAN_OPTIONS": "detect_leaks=0"}  # Its objects are left alone.
    assert "finished no work in 1 s" in failure(*ASK, *VULKAN, "--set", "backend.timeout=1", env=env)


@pytest.mark.parametrize("name", ["vulkan", "vulkan-plain", "cpu", "cpu-plain"])
def test_ready_pipelines_name_one_backend_and_draft_unless_plain(name, tmp_path):
    words = ("run", TINY / "tiny-PQ2_0-MTP-Q8_0.gguf", "-p", FRANCE, "-c", ROOT / "configs" / f"{name}.yaml")
    env = {"SPRIG_BACKEND": None, "VK_ICD_FILENAMES": tmp_path / "absent.json"}
    if name.startswith("vulkan"):
        manifest("lvp")
        assert "the vulkan backend cannot start" in failure(*words, env=env)
        env["SPRIG_BACKEND"] = "cpu"
    result = report(*words, env=env)
    assert result["backend"] == "cpu" and (result["drafted"] == 0) == name.endswith("plain")
