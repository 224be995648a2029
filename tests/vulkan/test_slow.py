"""Other subgroup sizes, the integer dot product, long contexts and full-size models."""

import re

import pytest
from drivers import REFERENCE, VULKAN, WITH_HEAD, StandIn, check_program, lavapipe, score
from harness import CASES, SANITIZED, distance, reply, report, slow, sprig
from model_files import write_gguf
from network import Network, Shape

pytestmark = [slow, pytest.mark.skipif(SANITIZED, reason="adds only shaders to what the sanitizers have seen")]
DOT = ("--set", "backend.integer_dot=true")


def test_conformance_with_the_integer_dot_product():
    result = report("check", *VULKAN, *DOT, env=lavapipe())
    assert result["failed"] == 0 and result["passed"] > 60


def test_the_integer_dot_product_changes_no_bit(tmp_path):
    assert score(tmp_path, *DOT, env=lavapipe()).tobytes() == score(tmp_path, env=lavapipe()).tobytes()


@pytest.mark.parametrize("subgroup", [4, 16])
def test_other_subgroup_sizes(subgroup, tmp_path):
    stand_in, case = StandIn(tmp_path, lavapipe(subgroup)), CASES["story"]
    logits = score(tmp_path, env=stand_in.env)
    assert stand_in.events("device") == [{"subgroup": subgroup}]
    assert distance(logits, REFERENCE) < 0.008
    assert score(tmp_path, "--chunk", 7, env=stand_in.env).tobytes() == logits.tobytes()
    result = reply(WITH_HEAD, case, *VULKAN, "--draft-tokens", 3, "-n", 32, env=stand_in.env)
    assert result["tokens"] == case["tokens"][:32] and result["accepted"] > 16


def test_a_long_context_with_every_limit_low(tmp_path):
    """Past 2,048 positions a split has several pages. The low limits also spread the pages over several allocations,
    and make attention work in batches."""
    network = Network(Shape("llama", width=64, ffn=64, heads=2, kv_heads=1, head=64, layers=1))
    tokens = network.random.integers(0, network.shape.vocabulary, 2200)
    given = {"model": write_gguf(network, tmp_path), "tokens": tokens}
    logits = score(tmp_path, env=lavapipe(), **given)
    assert distance(logits[2048:], network.logits(tokens)[2048:]) < 0.01

    stand_in = StandIn(tmp_path, groups=7, allocation=1 << 18)
    words = ("--chunk", 61, "--context", 2200, "--set", "backend.submit_work=4M")
    # These options need a self-check of their own, which does not fit such small allocations.
    score(tmp_path, *words, env=lavapipe(), model=given["model"], tokens=tokens[:2])
    assert score(tmp_path, *words, env=stand_in.env, **given).tobytes() == logits.tobytes()
    passes = " ".join(words[0] for words in stand_in.lines()).split("wait")
    submissions = [one.count("submit") for one in passes if "submit" in one][-36:]
    assert max(submissions[-4:]) > 5 * min(submissions[:4]), "a pass deep in the context is cut into more parts"
    assert {one["queued"] for one in stand_in.events("pace")} == {7}
    assert max(one.count("submit") for one in " pace ".join(passes[-36:]).split("pace")) <= 9 < max(submissions)


def test_auto_leaves_most_of_an_integrated_gpus_memory(tmp_path):
    model = write_gguf(Network(Shape("llama", width=64, ffn=64, heads=64, kv_heads=64, head=256, layers=2)), tmp_path)

    def context(*words, integrated):
        env = StandIn(tmp_path, card=True, integrated=integrated, no_dot=True).env
        done = sprig("run", model, "-p", "Hi", "--raw", "-n", 0, "--chunk", 1, *VULKAN, *words, env=env)
        return int(re.search(r"1 x (\d+) tokens of context", done.stderr)[1])

    most = context(integrated=False)
    assert most / 5 < context(integrated=True) < most / 3
    assert context("--context", most // 2, integrated=True) == most // 2


def test_the_full_size_4b_agrees_with_the_cpu():
    status, output = check_program("vulkan_full_size", lavapipe())
    assert status == 0, output
