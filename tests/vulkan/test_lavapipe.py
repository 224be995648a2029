"""Real runs on lavapipe, under the validation layer. They set no options, since each set has its own self-check."""

import pytest
from drivers import REFERENCE, VULKAN, WITH_HEAD, StandIn, check_program, lavapipe, score
from harness import CASES, FRANCE, MODEL, SANITIZED, distance, reply, sprig
from model_files import write_gguf
from network import Network, Shape

ONE_TOKEN = ("run", MODEL, "-p", "Hi", "--raw", "-n", 1, "--drafter", "none", *VULKAN)
optimised = pytest.mark.skipif(SANITIZED, reason="adds only shaders to what the sanitizers have seen")


@pytest.fixture(scope="module")
def logits(tmp_path_factory):
    """The first use also runs the backend's self-check, which the traces of later runs must not include."""
    return score(tmp_path_factory.mktemp("logits"), env=lavapipe())


def test_calls():
    status, output = check_program("vulkan_calls", lavapipe())
    assert status == 0, output


@optimised
def test_the_validation_layer_is_listening(tmp_path):
    status, output = check_program("vulkan_calls", StandIn(tmp_path, no_barriers=True).env)
    assert status != 0 and "SYNC-HAZARD" in output


def test_logits_are_right(logits):
    assert distance(logits, REFERENCE) < 0.008


@optimised
def test_narrow_passes_few_workgroups_and_a_false_subgroup_size_give_the_same_bits(logits, tmp_path):
    stand_in = StandIn(tmp_path, groups=3, subgroup=64)
    assert score(tmp_path, "--chunk", 15, env=stand_in.env).tobytes() == logits.tobytes()
    assert max(one["dispatches"] for one in stand_in.events("submit")) > 200, "uncut, a pass has about 50"


@pytest.mark.usefixtures("logits")
def test_a_tensor_larger_than_a_binding_or_an_allocation_gives_the_same_bits(tmp_path):
    shape = Shape("qwen3", 256, 256, heads=2, kv_heads=1, head=256, vocabulary=20001, layers=1, ternary=True)
    network, limit = Network(shape), 1 << 20
    assert shape.vocabulary * shape.width / 4 > limit
    given = {"model": write_gguf(network, tmp_path), "tokens": [5, 20000, 15391, 15392, 15393, 17000, 0, 9000]}
    whole = score(tmp_path, "--chunk", 8, env=lavapipe(), **given)
    assert distance(whole, network.logits(given["tokens"])) < 0.04
    sliced = score(tmp_path, "--chunk", 8, "--context", 2048, env=StandIn(tmp_path, allocation=limit).env, **given)
    assert sliced.tobytes() == whole.tobytes()


@pytest.mark.usefixtures("logits")
def test_a_drafted_round_waits_once_and_replays_its_commands(tmp_path):
    stand_in, case = StandIn(tmp_path), CASES["story"]
    result = reply(WITH_HEAD, case, *VULKAN, "--draft-tokens", 3, "-n", 32, env=stand_in.env)
    assert result["tokens"] == case["tokens"][:32] and result["accepted"] > 16
    kinds = [words[0] for words in stand_in.lines()]
    rounds = " ".join(kinds[kinds.index("record") :]).split("wait")
    assert len(rounds) - 1 <= 1 + result["rounds"] + 1, "the prompt, each round, and closing"
    assert not any("allocate" in one or "pipeline" in one for one in rounds)
    assert sum("record" not in one and one.count("submit") >= 4 for one in rounds) >= result["rounds"] // 2


@pytest.mark.usefixtures("logits")
def test_a_lost_device_is_an_error(tmp_path):
    env = StandIn(tmp_path, lose_at=2).env
    done = sprig("run", MODEL, "-p", FRANCE, "--drafter", "none", *VULKAN, env=env, status=1)
    assert done.stderr.splitlines()[-1].startswith("sprig: ") and done.stderr.count("the device was lost") == 1


@optimised
@pytest.mark.usefixtures("logits")
def test_the_pipeline_cache_is_used_only_when_it_is_whole(tmp_path):
    def bytes_loaded(folder=tmp_path / "new" / "cache"):
        stand_in = StandIn(tmp_path)
        sprig(*ONE_TOKEN, "--chunk", 1, env=stand_in.env | {"SPRIG_CACHE": folder})
        return stand_in.events("cache")[0]["bytes"]

    assert bytes_loaded() == 0
    (file,) = (tmp_path / "new" / "cache").glob("vulkan-*")
    whole = file.read_bytes()
    for damaged in (whole[:-1], whole[:-1] + bytes([whole[-1] ^ 1]), b"\xff" * len(whole)):
        file.write_bytes(damaged)
        assert bytes_loaded() == 0 and file.read_bytes() == whole
    assert bytes_loaded() > 0
    assert bytes_loaded(file / "not-a-folder") == 0
