"""What the backend asks of the driver for the published shapes, in runs that skip the kernels themselves."""

import re
from itertools import pairwise

import pytest
from harness import BUILD, MODEL, SANITIZED, failure, report, slow, sprig

EMULATED = ("--backend", "cuda-emulated")
LAYERS, SMS = 24, 28
MIXERS = ("delta_128", "attend")

pytestmark = pytest.mark.skipif(not (BUILD / "lib" / "emulator").exists(), reason="the emulator was not built")
full_size = pytest.mark.skipif(SANITIZED, reason="full-size weights are too slow in a sanitized build")


@pytest.fixture(scope="module")
def dry():
    sprig("run", MODEL, "-p", "Hello", "-n", 1, *EMULATED)  # The first use's self-check needs the kernels to run.
    return {"CUDA_EMULATOR_DRY": 1}


def rounds_of_a_reply(dry, folder, *words):
    """The driver's events from each wait to the next, for the 2B's prompt and then for each round of its reply."""
    env = dry | {"CUDA_EMULATOR_TRACE": folder / "trace"}
    result = report("bench", "--random", "2B", *EMULATED, "--repeat", 1, "--new-tokens", 12, *words, env=env)
    events = (folder / "trace").read_text()
    assert set(re.findall(r"close (\d+)", events)) == {"0"}, "something was never freed"
    running = events[events.index("graph\n") : events.index("wait\n", events.rindex("graph\n"))]
    assert "allocate" not in running and "instantiate" not in running
    return result, [part.splitlines() for part in running.split("wait\n")]


def launches(events):
    return [(words[1], int(words[2])) for words in map(str.split, events) if words[0] == "kernel"]


def assert_fills_the_card(rounds):
    matmuls = {launch for events in rounds for launch in launches(events) if launch[0].startswith("matmul")}
    assert matmuls and [launch for launch in matmuls if launch[1] < SMS] == []


@full_size
@pytest.mark.parametrize("prompt_tokens", [40, pytest.param(20, marks=slow), pytest.param(512, marks=slow)])
def test_a_plain_token_is_one_graph_and_one_wait(prompt_tokens, dry, tmp_path):
    _, rounds = rounds_of_a_reply(dry, tmp_path, "--drafter", "none", "--prompt-tokens", prompt_tokens)
    assert len(rounds) == 8 + 12  # The warm-up's tokens, and the run's.
    assert all(events.count("graph") == 1 for events in rounds)
    names = [name for name, _ in launches(rounds[-1])]
    # Each layer has one mixer, so there is a layer's worth of launches from one to the next.
    mixers = [i for i, name in enumerate(names) if name.startswith(MIXERS)]
    assert len(mixers) == LAYERS and max(after - before for before, after in pairwise(mixers)) <= 6
    assert len(names) == 131  # The figure in docs/cuda.md.
    assert_fills_the_card(rounds)


@full_size
def test_a_speculative_round_is_one_wait(dry, tmp_path):
    result, rounds = rounds_of_a_reply(dry, tmp_path, "--drafter", "mtp", "--draft-tokens", 3, "--prompt-tokens", 9)
    assert result["drafted"] > 3
    passes = [sum(name == "delta_128" for name, _ in launches(events)) / 18 for events in rounds]
    # Closing waits for the drafter's upkeep after the last round.
    assert passes[:-1] == [1] * (len(rounds) - 1), "the host waited without a pass of the model"
    assert max(events.count("graph") for events in rounds) >= 4
    for events in rounds:
        mixers = [i for i, (name, _) in enumerate(launches(events)) if name.startswith(MIXERS)]
        first = next((n for n, i in enumerate(mixers) if launches(events)[i][0] == "delta_128"), 0)
        assert all(after - before <= 10 for before, after in pairwise(mixers[first : first + LAYERS]))
    passes = [graph for events in rounds for graph in "\n".join(events).split("graph\n") if "delta_128" in graph]
    assert 155 in {graph.count("kernel ") for graph in passes}  # The figure in docs/cuda.md.
    assert_fills_the_card(rounds)


@slow
@full_size
def test_12_gb_hold_the_27b_its_head_and_64k_of_int8_context(dry):
    words = ("--drafter", "mtp", "--draft-tokens", 2, "--set", "kv_dtype=int8", "--prompt-tokens", 8, "--repeat", 1)
    done = sprig("bench", "--random", "27B", *EMULATED, *words, "--new-tokens", 8, env=dry)
    print(done.stderr)
    assert int(re.search(r"1 x (\d+) tokens of context", done.stderr)[1]) >= 65536
    assert "drafter   mtp" in done.stdout


@slow
@full_size
def test_the_context_leaves_room_for_an_old_drivers_graphs(dry):
    old = {"CUDA_EMULATOR_OLD_DRIVER": 1}
    sprig("run", MODEL, "-p", "Hello", "-n", 1, *EMULATED, env=old)  # Another driver has its own self-check.
    words = ("--drafter", "none", "--prompt-tokens", 2, "--new-tokens", 2, "--repeat", 1)
    done = sprig("bench", "--random", "27B", *EMULATED, *words, env=dry | old)
    assert int(re.search(r"1 x (\d+) tokens of context", done.stderr)[1]) >= 40_000


def test_the_context_follows_the_free_memory(dry):
    words = ("run", MODEL, "-p", "Hello", "-n", 1, "--drafter", "none", *EMULATED)
    small = dry | {"CUDA_EMULATOR_MEMORY": 200}
    fitted = int(re.search(r"MB left for 1 x (\d+) tokens", sprig(*words, env=small).stderr)[1])
    largest = int(re.search(r"the largest that fits is (\d+)", failure(*words, "--context", "256K", env=small))[1])
    assert 10_000 < fitted <= largest < 200e6 / 2048
    sprig(*words, "--context", largest, env=small)
    assert "the weights need" in failure(*words, env=dry | {"CUDA_EMULATOR_MEMORY": 1})


@pytest.mark.parametrize(
    ("device", "problem"),
    [
        ("0", None),
        ("rtx 30", None),
        ("3060", None),
        ("1", "needs compute capability 8.0"),
        ("GTX", "1 is Emulated GTX 1080 (6.1)"),
        ("7", 'no card matches device "7": 0 is Emulated RTX 3060'),
    ],
)
def test_choosing_a_card(device, problem):
    words = ("plugins", "--set", "backend=cuda-emulated", "--set", f"backend.device={device}")
    found = next(plugin for plugin in report(*words)["plugins"] if plugin["name"] == "cuda-emulated")["problem"]
    assert problem in found if problem else not found


def test_a_driver_with_no_card():
    assert "finds no card" in failure("run", MODEL, "-p", "Hello", *EMULATED, env={"CUDA_EMULATOR_MEMORY": 0})


def test_the_emulator_is_never_picked_unasked():
    assert report("run", MODEL, "-p", "Hello", "-n", 1, env={"SPRIG_BACKEND": None})["backend"] != "cuda-emulated"


@pytest.mark.parametrize(("asked", "newer"), [(None, True), ("true", True), ("true", False), ("false", True)])
def test_launches_overlap_only_in_narrow_passes_of_kernels_built_for_it(asked, newer, tmp_path):
    env = {"CUDA_EMULATOR_OVERLAP": 1 if newer else None}
    engine = (MODEL, "--drafter", "none", "--context", 64, "--set", "backend=cuda-emulated")
    engine += ("--set", f"backend.overlap={asked}") if asked else ()
    sprig("run", *engine, "-p", "Hello", "-n", 1, env=env)  # Keeps the first use's self-check out of the trace.
    env |= {"CUDA_EMULATOR_TRACE": tmp_path / "trace"}
    sprig("bench", *engine, "--prompt-tokens", 40, "--new-tokens", 2, "--repeat", 1, env=env)
    trace = (tmp_path / "trace").read_text()
    assert all(f"kernel {name} " in trace for name in ("read_through", "matmul_ternary_wide", "matmul_fused"))
    for graph in trace.split("graph\n"):
        overlaps = newer and asked != "false" and "matmul_ternary_wide" not in graph
        for line in re.findall(r"^kernel .*", graph, re.MULTILINE):
            assert line.endswith("overlaps") == (overlaps and "read_through" not in line), line
