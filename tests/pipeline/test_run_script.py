"""tools/run, in a copy of the tree whose program and system tools are stand-ins."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

TOOLS = Path(__file__).resolve().parents[2] / "tools"
STAND_INS = {
    "bin/cmake": "cat >/dev/null; echo build noise",
    "bin/sudo": 'exec "$@"',
    "bin/dpkg-query": '[ "$4" = "${LACKING:-}" ] || echo installed',
    "bin/apt-get": 'cat >/dev/null; echo "$*" >>"$APT_LOG"',
    "build/bin/sprig": """
if [ "$1" = run ]; then shift; echo "model=${SPRIG_MODEL:-} arguments=$* input=$(cat)"; exit 7; fi
cat >/dev/null
case " $HUB " in
*" $2 "*) echo "fetching $2" >&2; echo "/cache/$2" ;;
*" interrupted "*) exit 130 ;;
*) echo "sprig: the hub refused $2" >&2; exit 1 ;;
esac""",
}


@pytest.fixture
def run(tmp_path):
    tree = tmp_path / "a tree"
    shutil.copytree(TOOLS / "scripts", tree / "tools/scripts")
    shutil.copy(TOOLS / "run", tree / "tools")
    for name, text in STAND_INS.items():
        (tree / name).parent.mkdir(parents=True, exist_ok=True)
        (tree / name).write_text(f"#!/bin/sh\n{text}\n")
        (tree / name).chmod(0o755)
    (tmp_path / "with.yaml").write_text("\ufeffModel: a.gguf\r\n", encoding="utf-8")
    (tmp_path / "wide.yaml").write_text("{context: 1, model: a.gguf}", encoding="utf-16")
    (tmp_path / "without.yaml").write_text("# model: a.gguf\ncontext: 1 # model: b\n")

    def call(*arguments, **variables):
        environment = {"PATH": f"{tree}/bin:{os.environ['PATH']}", "HUB": "bonsai2-2b", **variables}
        command = [tree / "tools/run", *arguments]
        return subprocess.run(command, cwd=tmp_path, env=environment, input="Hi", text=True, capture_output=True)

    return call


@pytest.mark.parametrize(
    "arguments",
    ["", "-p a.gguf", "-n 5 --json", "--threads=2", "-c without.yaml", "--set context=1", "-p --help", "--"],
)
def test_the_default_model_is_fetched(run, arguments):
    result = run(*arguments.split())
    assert result.stdout == f"model=/cache/bonsai2-2b arguments={arguments} input=Hi\n"
    assert (result.returncode, result.stderr) == (7, "fetching bonsai2-2b\n")


@pytest.mark.parametrize(
    "arguments",
    [
        "a",
        "-p x --raw a",
        "-- a",
        "-c with.yaml",
        "--config=wide.yaml",
        "--set model=a",
        "--set=model=a",
        "--help",
        "-p",
    ],
)
def test_nothing_is_fetched_without_need(run, arguments):
    result = run(*arguments.split())
    assert (result.stdout, result.stderr) == (f"model= arguments={arguments} input=Hi\n", "")


def test_the_environment_may_give_the_model(run):
    assert run(SPRIG_MODEL="mine").stdout.startswith("model=mine ")


def test_each_fallback_gets_one_line(run):
    refused = "tools/run: bonsai2-2b is not available (the hub refused bonsai2-2b), so using smollm2-135m"
    result = run(HUB="smollm2-135m")
    assert result.stdout.startswith("model=/cache/smollm2-135m ")
    assert result.stderr.splitlines() == [refused, "fetching smollm2-135m"]
    result = run(HUB="")
    assert "a tree/tests/data/tiny/tiny-PQ2_0-MTP-Q8_0.gguf " in result.stdout
    first, second = result.stderr.splitlines()
    assert first == refused and "so using the tiny test model" in second


def test_an_interrupted_download_is_not_replaced(run):
    result = run(HUB="interrupted")
    assert (result.returncode, result.stdout) == (1, "")


def test_only_missing_packages_are_installed(run, tmp_path):
    log = tmp_path / "apt.log"
    result = run("a", LACKING="libyaml-dev", APT_LOG=str(log))
    assert (result.stdout, result.stderr) == ("model= arguments=a input=Hi\n", "tools/run: installing libyaml-dev\n")
    update, install = log.read_text().splitlines()
    assert update.endswith(" update") and install.endswith(" install -y --no-install-recommends libyaml-dev")
