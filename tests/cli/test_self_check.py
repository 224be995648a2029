"""A backend is checked against the reference before it is trusted."""

import pytest
from harness import BUILD, CASES, FRANCE, MODEL, failure, report, sprig

GREEDY = ("-p", FRANCE, "--temperature", 0, "--drafter", "none")


@pytest.fixture
def env(tmp_path):
    return {"SPRIG_PLUGIN_PATH": BUILD / "test-plugins", "XDG_CACHE_HOME": tmp_path}


@pytest.mark.parametrize(("fault", "op"), [("rotary", "attention"), ("signs", "prepare"), ("rollback", "delta")])
def test_a_faulty_backend_is_named_with_its_op_and_skipped(fault, op, env):
    choice = f"backend=[{{plugin: faulty, fault: {fault}}}, cpu]"
    for _ in range(2):
        done = sprig("run", MODEL, *GREEDY, "--set", choice, env=env)
        assert f'skipping the faulty backend: it failed its self-check at "{op}: ' in done.stderr
        assert "[cpu]" in done.stderr and done.stdout.strip() == CASES["capital"]["text"].removesuffix("<|im_end|>")


def test_one_name_means_no_fallback(env):
    line = failure("run", MODEL, *GREEDY, "--set", "backend={plugin: faulty, fault: signs}", env=env)
    assert "faulty" in line and "self-check" in line


def test_no_backend_is_trusted_without_the_reference(tmp_path):
    (tmp_path / "reference.yaml").write_text("name: reference\nkind: backend\nlibrary: gone.so\nexplicit: true\n")
    env = {"SPRIG_PLUGIN_PATH": tmp_path, "XDG_CACHE_HOME": tmp_path}
    for words in (("run", MODEL, *GREEDY), ("check",)):
        line = failure(*words, "--backend", "cpu", env=env)
        assert "no reference to check cpu against" in line and "gone.so" in line


def test_the_suite_lists_what_is_wrong(env):
    result = report("check", "--backend", "faulty", "--set", "backend.fault=rollback", env=env, status=1)
    failed = [case["name"].removeprefix("later rows not finite: ") for case in result["cases"] if not case["ok"]]
    assert {name.split(":")[0] for name in failed} == {"delta"}


def test_a_pass_is_remembered_for_the_same_options_only(env):
    def checks(*words):
        return (
            "checking the faulty" in sprig("run", MODEL, *GREEDY, "-v", "--backend", "faulty", *words, env=env).stderr
        )

    assert [checks(), checks(), checks("--set", "backend.fault=none")] == [True, False, True]


@pytest.mark.parametrize(
    ("variables", "folder"),
    [
        ({"SPRIG_CACHE": "~/own", "XDG_CACHE_HOME": "/nowhere"}, "own"),
        ({"XDG_CACHE_HOME": "~/shared"}, "shared/sprig"),
        ({"SPRIG_CACHE": "", "XDG_CACHE_HOME": "relative"}, ".cache/sprig"),
    ],
)
def test_a_pass_is_remembered_in_the_cache_folder(variables, folder, tmp_path):
    sprig("run", MODEL, *GREEDY, "-n", 1, env=variables | {"HOME": tmp_path}, cwd=tmp_path)
    assert [path.parent for path in tmp_path.rglob("cpu-*")] == [tmp_path / folder / "checked"]


def test_bench_goes_without_the_optional_read_rate(env):
    words = ("bench", MODEL, "--backend", "faulty", "--prompt-tokens", 8, "--new-tokens", 4, "--repeat", 1)
    result = report(*words, env=env)
    assert result["decode_tps"] > 0 and result["stream_gbps"] is None
    done = sprig(*words, env=env)
    assert "cannot measure its read rate" in done.stderr and "nan" not in done.stdout
