"""What was built against the frozen headers keeps working, and the check that says so can tell."""

import json
import re
import shutil
import subprocess
import sys

import numpy as np
import pytest
from harness import BUILD, CASES, FRANCE, MODEL, PROGRAM, ROOT, SANITIZED, distance, environment, logits, reply, slow
from installed import WITH_HEAD, write_raw_model

HEADERS, FROZEN = ROOT / "core" / "include", ROOT / "tests" / "abi" / "frozen"
SCRIPTS = {"libsprig": ROOT / "core" / "libsprig.map", "libsprig-text": ROOT / "core" / "text" / "libsprig-text.map"}
static = pytest.mark.skipif(SANITIZED, reason="reads files only, and runs in the optimised build")


def output(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def check(*words):
    command = [sys.executable, ROOT / "tools" / "abi", "check", *words]
    return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def edited(folder, *edits):
    shutil.copytree(FROZEN, folder / "include")
    for header, old, new in edits:
        path = folder / "include" / "sprig" / header
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new, 1))
    return folder / "include"


def grown(source, folder):
    """A copy of the headers, with a field added to every struct that starts with its size."""
    shutil.copytree(source, folder / "include")
    for path in (folder / "include").glob("sprig/*.h"):
        text, count = re.subn(
            r"(?s)(\{\n    uint32_t size;.*?)\n\}", r"\1\n    uint64_t added[3];\n}", path.read_text()
        )
        assert count == text.count("uint32_t size;")
        path.write_text(text)
    return folder / "include"


@static
def test_todays_headers_keep_the_abi():
    done = check()
    assert done.returncode == 0, done.stdout


@static
def test_growth_passes(tmp_path):
    additions = [
        ("base.h", "} sprig_status;", "SPRIG_NEW_STATUS } sprig_status;\n#define SPRIG_NEW 1"),
        ("ops.h", "    };\n", "struct { sprig_value_id in, out; } twist; };\n"),
        (
            "sprig.h",
            "#endif",
            "typedef struct sprig_new sprig_new;\nSPRIG_API sprig_new *sprig_new_call(void);\n#endif",
        ),
    ]
    done = check("--headers", grown(edited(tmp_path / "first", *additions), tmp_path))
    assert done.returncode == 0, done.stdout


APPENDED = ("backend.h", "} sprig_segment;", "uint64_t added; } sprig_segment;")
BREAKS = {
    "an inserted field": ("inserted", [("plugin.h", "    const void *table;", "void *inserted; const void *table;")]),
    "a removed call": ("release", [("drafter.h", "void (*release)(sprig_drafting *self, uint32_t sequence);", "")]),
    "swapped fields, beside growth": ("keep", [("backend.h", "tentative, keep;", "keep, tentative;"), APPENDED]),
    "a field of another type": ("temperature", [("drafter.h", "float temperature;", "int32_t temperature;")]),
    "a renamed field": ("first_seen", [("backend.h", "uint32_t first_visible;", "uint32_t first_seen;")]),
    "a field in the padding": ("hidden", [("backend.h", "} sprig_device_info;", "int hidden; } sprig_device_info;")]),
    "growth without a size": ("sprig_rows", [("tensor.h", "} sprig_rows;", "void *more; } sprig_rows;")]),
    "growth of an op": ("sprig_join_op", [("ops.h", "} sprig_join_op;", "uint32_t more; } sprig_join_op;")]),
    "another parameter in a table": ("recognises", [("format.h", "size_t length);", "size_t length, int more);")]),
    "another return type": ("sprig_job_close", [("sprig.h", "void sprig_job_close", "int sprig_job_close")]),
    "a removed function": ("sprig_version", [("sprig.h", "SPRIG_API const char *sprig_version(void);", "")]),
    "a renumbered enum": ("SPRIG_OP_PICK", [("ops.h", "    SPRIG_OP_JOIN,", "SPRIG_OP_NEW, SPRIG_OP_JOIN,")]),
    "a changed macro": ("SPRIG_PAGE_ROWS", [("ops.h", "SPRIG_PAGE_ROWS 64", "SPRIG_PAGE_ROWS 32")]),
}


@static
@pytest.mark.parametrize("name", BREAKS)
def test_a_break_is_named(name, tmp_path):
    word, edits = BREAKS[name]
    done = check("--headers", edited(tmp_path, *edits))
    assert done.returncode == 1 and word in done.stdout and "break the ABI" in done.stdout, done.stdout


@static
def test_a_released_symbol_version_is_closed(tmp_path):
    script = tmp_path / "libsprig.map"
    script.write_text(
        SCRIPTS["libsprig"].read_text().replace("sprig_version;", "sprig_late;") + "SPRIG_99 { sprig_new; } SPRIG_0.1;"
    )
    assert check("--version-scripts", script, SCRIPTS["libsprig-text"]).stdout.splitlines()[:-1] == [
        "no longer exported: sprig_version@SPRIG_0.1",
        "a new symbol needs a new version: sprig_late@SPRIG_0.1",
    ]


@static
def test_only_the_declared_functions_are_exported():
    def exports(path):
        lines = output("nm", "-D", "--defined-only", path).splitlines()
        return {name for _, kind, name in map(str.split, lines) if kind != "A"}

    text = "".join(path.read_text() for path in HEADERS.glob("sprig/*.h"))
    declared = set(re.findall(r"(?m)^SPRIG_API [^(]*?(\w+)\(", text)) - {"sprig_plugin_entry"}
    exported = set()
    for name in SCRIPTS:
        assert f"[{name}.so.0]" in output("readelf", "-d", BUILD / "lib" / f"{name}.so")
        exported |= exports(BUILD / "lib" / f"{name}.so")
    assert {re.sub(r"@@SPRIG_[\d.]+$", "!", name) for name in exported} == {f"{name}!" for name in declared}
    for plugin in (BUILD / "lib" / "sprig").glob("*.so"):
        assert exports(plugin) == {"sprig_plugin_entry"} and "libsprig" not in output("readelf", "-d", plugin), plugin


@static
def test_each_header_stands_alone_in_c_and_cpp():
    for language in (["cc", "-xc", "-std=c11"], ["c++", "-xc++", "-std=c++11"]):
        flags = ["-fsyntax-only", "-pedantic", "-Wall", "-Wextra", "-Wconversion", "-Werror", f"-I{HEADERS}"]
        output(*language, *flags, *HEADERS.glob("sprig/*.h"))


def compile_c(headers, *words):
    sanitizers = ["-fsanitize=address,undefined"] * SANITIZED
    output("cc", "-fPIC", "-D_GNU_SOURCE", f"-I{headers}", *sanitizers, *words, "-lm", "-ldl")


def build_plugin(headers, folder, name, kind, *words):
    compile_c(headers, "-shared", "-o", folder / f"{name}.so", *words)
    (folder / f"{name}.yaml").write_text(f"name: {name}\nkind: {kind}\nlibrary: {name}.so\n")


def assert_outsiders_work(headers, folder):
    """A plugin of each kind, and a program, built against these headers."""
    examples, env = ROOT / "examples", {"SPRIG_PLUGIN_PATH": folder}
    build_plugin(headers, folder, "raw", "format", examples / "format" / "raw.c")
    build_plugin(headers, folder, "block", "drafter", ROOT / "tests" / "drafters" / "block.c")
    cpu = BUILD / "lib" / "sprig" / "cpu.so"
    build_plugin(headers, folder, "trace", "backend", examples / "backend" / "trace.c", f'-DINNER="{cpu}"')
    link = [f"-L{BUILD}/lib", f"-Wl,-rpath,{BUILD}/lib", "-lsprig", "-lsprig-text"]
    compile_c(headers, "-o", folder / "ask", examples / "embed" / "ask.c", *link)

    expected = write_raw_model(folder)
    rows = logits(folder / "model.raw", folder / "tokens.txt", folder, "--set", f"plugin_path={folder}")
    assert distance(rows, expected) < 0.01 and np.isfinite(rows).all()
    result = reply(MODEL, CASES["capital"], "--backend", "trace", "--drafter", "block", "--draft-tokens", 15, env=env)
    assert result["tokens"] == CASES["capital"]["tokens"] and result["drafted"] > 15
    assert "Paris" in output(folder / "ask", WITH_HEAD, FRANCE, env=environment())


def test_what_was_built_against_the_frozen_headers_works(tmp_path):
    assert_outsiders_work(FROZEN, tmp_path)


@slow
def test_what_is_built_against_later_headers_works(tmp_path):
    assert_outsiders_work(grown(HEADERS, tmp_path), tmp_path)


@slow
def test_a_later_core_works_with_todays_program_and_plugins(tmp_path):
    for folder in ("bin", "lib"):
        (tmp_path / folder).mkdir()
    program = shutil.copy(PROGRAM, tmp_path / "bin")
    (tmp_path / "lib" / "libsprig-text.so.0").symlink_to(BUILD / "lib" / "libsprig-text.so.0")
    sources = [path for path in (ROOT / "core").glob("**/*.c") if ROOT / "core" / "text" not in path.parents]
    flags = ["-shared", f"-I{ROOT}/core", '-DSPRIG_VERSION="later"', f"-Wl,--version-script={SCRIPTS['libsprig']}"]
    compile_c(grown(HEADERS, tmp_path), *flags, "-o", tmp_path / "lib" / "libsprig.so.0", *sources, "-lyaml")
    assert output(program, "--version") == "sprig later\n"

    def run(*words):
        plugins = f"{BUILD}/lib/sprig/plugins.d:{BUILD}/test-plugins"
        env = environment({"SPRIG_PLUGIN_PATH": plugins, "SPRIG_CACHE": tmp_path})
        return json.loads(output(program, *words, "--json", env=env))

    question = ("-p", FRANCE, "--temperature", 0, "--draft-tokens", 3, "--drafter")
    for drafter in (["mtp", "--set", "drafter={bits: 4, shortlist: 400}"], ["model", "--head", MODEL], ["block"]):
        result = run("run", WITH_HEAD, *question, *drafter)
        assert result["tokens"] == CASES["capital"]["tokens"] and result["drafted"] > 0
    assert run("check", WITH_HEAD, "--drafter", "mtp")["failed"] == 0  # Several jobs at once, so arrays of each kind.
    assert run("inspect", MODEL)["memory"]["state_bytes"] > 0
