"""Each mistake gets one line that names the file and the cause."""

import os
import shutil
import signal
import struct
import subprocess

import pytest
from harness import FRANCE, MODEL, PROGRAM, ROOT, TINY, environment, failure, report, sprig, start

LFS_POINTER = b"version https://git-lfs.github.com/spec/v1\noid sha256:" + b"0" * 64 + b"\nsize 1498208\n"


def with_number(data, after, skip, value):
    """Overwrites the 32-bit number that comes `skip` bytes after the last use of a name."""
    at = data.rindex(after) + len(after) + skip
    return data[:at] + struct.pack("<I", value) + data[at + 4 :]


DAMAGE = {
    "cut in the weights": (lambda data: data[: len(data) // 2], "download"),
    "cut in the header": (lambda data: data[:3000], "download"),
    "one byte short": (lambda data: data[:-1], "download"),
    "empty": (lambda data: b"", "empty"),
    "LFS pointer": (lambda data: LFS_POINTER, "LFS"),
    "tensor type": (lambda data: with_number(data, b"blk.0.ffn_up.weight", 4 + 2 * 8, 77), "77"),
    "rotation version": (lambda data: with_number(data, b"prism.hadamard.version", 4, 9), "version 9"),
    "architecture": (lambda data: data.replace(b"qwen35", b"mamba9"), "mamba9"),
}


@pytest.mark.parametrize("name", DAMAGE)
@pytest.mark.parametrize("command", [["run", "-p", FRANCE], ["inspect"]], ids=["run", "inspect"])
def test_damaged_model(command, name, tmp_path):
    damage, cause = DAMAGE[name]
    path = tmp_path / "m.gguf"
    path.write_bytes(damage(MODEL.read_bytes()))
    line = failure(*command, path)
    assert line.count(str(path)) == 1 and cause in line.replace(str(path), "")


@pytest.mark.parametrize(
    ("file", "damage", "cause"),
    [
        ("model.safetensors", lambda data: data[:-1000], "download"),
        ("model.safetensors", lambda data: LFS_POINTER, "LFS"),
        ("config.json", lambda data: data.replace(b"qwen3_5", b"mamba9"), "mamba9"),
    ],
)
def test_damaged_folder(file, damage, cause, tmp_path):
    folder = shutil.copytree(TINY / "mlx-4bit", tmp_path / "m", copy_function=shutil.copyfile)
    (folder / file).write_bytes(damage((folder / file).read_bytes()))
    line = failure("run", folder, "-p", FRANCE)
    assert str(folder) in line and cause in line


def test_misspelt_key(tmp_path):
    config = tmp_path / "pipeline.yaml"
    config.write_text("backend: cpu\ncontxet: 8K\n")
    line = failure("run", MODEL, "-c", config, "-p", FRANCE)
    assert f"{config}:2" in line and "contxet" in line and "context" in line


def test_plugin_for_another_abi(tmp_path):
    source, library = tmp_path / "future.c", tmp_path / "future.so"
    source.write_text(
        "#include <sprig/plugin.h>\n"
        'static const sprig_plugin plugin = {sizeof plugin, SPRIG_ABI + 1, SPRIG_BACKEND, "future"};\n'
        "const sprig_plugin *sprig_plugin_entry(void) { return &plugin; }\n"
    )
    compiler = os.environ.get("CC", "cc").split()
    subprocess.run([*compiler, "-shared", "-fPIC", f"-I{ROOT}/core/include", source, "-o", library], check=True)
    (tmp_path / "future.yaml").write_text("name: future\nkind: backend\nlibrary: future.so\n")
    env = {"SPRIG_PLUGIN_PATH": tmp_path}
    line = failure("run", MODEL, "--backend", "future", "-p", FRANCE, env=env)
    assert str(library) in line and "ABI" in line
    (listed,) = [
        plugin
        for plugin in report("plugins", env=env)["plugins"]
        if not plugin["usable"] and "ABI" in plugin["problem"]
    ]
    assert listed["path"] == str(library)


@pytest.mark.parametrize("command", [["run"], ["run", "--raw"], ["score"]])
def test_prompt_longer_than_the_context(command, tmp_path):
    prompt = tmp_path / "long.txt"
    prompt.write_text("The pine grew slowly. " * 100)
    line = failure(*command, MODEL, "--prompt-file", prompt, "--context", 64)
    assert str(prompt) in line and "context" in line and "64" in line


@pytest.mark.parametrize(
    ("command", "flag", "data", "cause"),
    [
        ("run", "--prompt-file", None, "No such file"),
        ("run", "--prompt-file", b"", "empty"),
        ("run", "--prompt-file", b"caf\xe9 noir", "UTF-8"),
        ("run", "--prompt-file", b"\xff\xfea\x00\x00\xd8b\x00", "UTF-16"),
        ("run", "--messages", b'[\n{"role" "user"}]', ":2: not valid JSON"),
        ("run", "--messages", b'{"prompt": "Hello"}', "`messages`"),
        ("run", "--messages", b'["Hello"]', "message 1 has no `role`"),
        ("run", "--messages", b'[{"role": "wizard", "content": "Hello"}]', "Unknown role: wizard"),
        ("run", "--messages", b"[" * 100000, "not valid JSON"),
        ("run", "--config", None, "No such file"),
        ("score", "--tokens-file", b"1 2 768", "'768' is not a token id"),
        ("score", "--tokens-file", b"1 -2", "'-2' is not a token id"),
        ("score", "--tokens-file", b"1 2.5", "'2.5' is not a token id"),
        ("score", "--tokens-file", b" \n", "no tokens"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_bad_input_file(command, flag, data, cause, tmp_path):
    path = tmp_path / "input"
    if data is not None:
        path.write_bytes(data)
    line = failure(command, MODEL, flag, path)
    assert str(path) in line and cause in line.replace(str(path), "")


def test_paths_that_lead_nowhere(tmp_path):
    missing = tmp_path / "missing" / "file"
    assert f"{missing}: " in failure("run", missing, "-p", FRANCE)
    assert f"{tmp_path}: Is a directory" in failure("run", MODEL, "--prompt-file", tmp_path)
    assert "/dev/zero: too long" in failure("tokenize", MODEL, "--prompt-file", "/dev/zero")


def test_failed_score_leaves_files_as_they_were(tmp_path):
    earlier, missing = tmp_path / "logits.npy", tmp_path / "missing" / "hidden.npy"
    earlier.write_text("earlier")
    assert f"{missing}: cannot write" in failure("score", MODEL, "-p", FRANCE, "--logits", earlier, "--hidden", missing)
    assert "No space" in failure("score", MODEL, "-p", FRANCE, "--logits", earlier, "--hidden", "/dev/full")
    assert list(tmp_path.iterdir()) == [earlier] and earlier.read_text() == "earlier"


@pytest.mark.parametrize("stream", ["stdout", "stderr", "fd"])
def test_an_output_that_is_already_open_is_appended_to(stream, tmp_path):
    (log := tmp_path / "log").write_text("earlier")
    with log.open("a") as file:
        path = f"/dev/fd/{file.fileno()}" if stream == "fd" else f"/dev/{stream}"
        opened = {"pass_fds": [file.fileno()]} if stream == "fd" else {stream: file}
        subprocess.run(
            [PROGRAM, "score", MODEL, "-p", FRANCE, "--hidden", path], env=environment(), check=True, **opened
        )
    assert log.read_bytes().startswith(b"earlier\x93NUMPY")
    assert (b"perplexity" in log.read_bytes()) == (stream == "stdout")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["m.gguf", "--prompt-file", "in.txt", "--logits", "./in.txt"], "overwrite"),
        (["m.gguf", "--tokens-file", "in.txt", "--hidden", "link"], "overwrite"),
        (["m.gguf", "--logits", "in.txt"], "overwrite"),
        (["m.gguf", "-p", "Hi", "--logits", "m.gguf"], "overwrite"),
        (["folder", "-p", "Hi", "--logits", "folder/model.safetensors"], "overwrite"),
        (["folder", "-p", "Hi", "--logits", "folder/config.json"], "overwrite"),
        (["folder", "-p", "Hi", "--logits", "folder/chat_template.jinja"], "overwrite"),
        (["folder/model.safetensors", "-p", "Hi", "--logits", "folder/tokenizer.json"], "overwrite"),
        (["m.gguf", "-p", "Hi", "--logits", "a.npy", "--hidden", "./a.npy"], "both name"),
        (["m.gguf", "-p", "Hi", "--logits", "in.txt", "--hidden", "link"], "both name"),
    ],
    ids=str,
)
def test_an_output_replaces_no_input_or_other_output(words, cause, tmp_path):
    def files():
        return {path: path.stat().st_ino for path in tmp_path.rglob("*")}

    shutil.copyfile(MODEL, tmp_path / "m.gguf")
    (tmp_path / "folder").mkdir()
    for path in (TINY / "mlx-4bit").iterdir():
        shutil.copyfile(path, tmp_path / "folder" / path.name)
    (tmp_path / "in.txt").write_text("1 2 3")
    (tmp_path / "link").symlink_to("in.txt")
    before = files()
    with open(tmp_path / "in.txt" if len(words) == 3 else os.devnull) as stdin:
        line = [PROGRAM, "score", *words]
        done = subprocess.run(line, stdin=stdin, capture_output=True, env=environment(), cwd=tmp_path, text=True)
    assert done.returncode == 2 and cause in done.stderr and files() == before


def test_a_replaced_file_keeps_its_mode(tmp_path):
    (out := tmp_path / "out.npy").touch()
    out.chmod(0o660)
    report("score", MODEL, "-p", FRANCE, "--hidden", out)
    assert out.stat().st_size and out.stat().st_mode & 0o777 == 0o660


def test_the_disk_fills_under_the_logits(tmp_path):
    (earlier := tmp_path / "logits.npy").write_text("earlier")
    line = ["prlimit", "--fsize=20000", PROGRAM, "score", MODEL, "-p", FRANCE * 9, "--logits", earlier]
    done = subprocess.run(line, capture_output=True, env=environment(), text=True)
    assert (done.returncode, done.stderr) == (1, f"sprig: {earlier}: cannot write: File too large\n")
    assert list(tmp_path.iterdir()) == [earlier] and earlier.read_text() == "earlier"


def test_ctrl_c_leaves_no_logits(tmp_path):
    """The hidden states go to a pipe, which holds the program back until the signal has come."""
    os.mkfifo(pipe := tmp_path / "pipe")
    with start("score", MODEL, "-p", FRANCE * 40, "--logits", tmp_path / "out.npy", "--hidden", pipe) as process:
        with pipe.open("rb") as hidden:
            process.send_signal(signal.SIGINT)
            hidden.read()
        assert process.communicate() == (b"", b"") and process.returncode == 130
    assert list(tmp_path.iterdir()) == [pipe]


def test_ctrl_c_while_waiting_for_input(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with start("run", MODEL, "--prompt-file", pipe) as process, pipe.open("wb"):
        process.send_signal(signal.SIGINT)
        assert process.communicate() == (b"", b"") and process.returncode == -signal.SIGINT


@pytest.mark.parametrize(
    "words", [["--help"], ["inspect", MODEL], ["tokenize", MODEL], ["score", MODEL, "--json"], ["chat", MODEL]], ids=str
)
def test_a_closed_pipe_is_no_failure(words):
    reader, writer = os.pipe()
    os.close(reader)
    done = subprocess.run(
        [PROGRAM, *words], input=b"Hi\nHi\n", stdout=writer, stderr=subprocess.PIPE, env=environment()
    )
    os.close(writer)
    assert done.returncode == 0 and b"sprig:" not in done.stderr and done.stderr.count(b"prompt:") <= 1


def test_output_that_is_lost():
    with open("/dev/full", "w") as full:
        done = subprocess.run([PROGRAM, "inspect", MODEL], stdout=full, stderr=subprocess.PIPE, env=environment())
    assert (done.returncode, done.stderr) == (1, b"sprig: standard output: No space left on device\n")


@pytest.mark.parametrize(
    ("words", "hint"),
    [
        (["benhc"], "did you mean 'bench'?"),
        (["--verison"], "did you mean '--version'?"),
        (["run", "--temprature", "0"], "did you mean --temperature?"),
        (["run", "--temp=0"], "did you mean --temperature?"),
        (["run", "-x"], "sprig run --help"),
        (["run", "-p"], "-p needs a value"),
        (["run", "-n", "many"], "-n takes a whole number"),
        (["run", "--seed", "-1"], f"from 0 to {2**63 - 1},"),
        (["run", "--chunk", "2M"], "from 1 to 1048576, not '2M'"),
        (["run", MODEL, "-p", "Hi", "--threads", 0], "threads must be a whole number"),
        (["run", MODEL, "-p", "Hi", "--drafter", "mpt"], 'did you mean "mtp"?'),
        (["run", MODEL, "-p", "Hi", "--set", "drafter.cutof=1"], 'did you mean "cutoff"?'),
        (["run", MODEL, "-p", "Hi", "--set", "backend.threads=" + "9" * 300], "threads must be a whole number"),
        (["check", "--backend", "cup"], 'did you mean "cpu"?'),
        (["run", "--top-p", "1.5"], "from 0 to 1"),
        (["run", "--temperature", "nan"], "not 'nan'"),
        (["run", "--raw=yes"], "takes no value"),
        (["run", "--think", "--no-think"], "cannot be used with"),
        (["run", "--raw", "--system", "Be brief."], "cannot be used with"),
        (["run", "-p", "a", "--messages", "b"], "cannot be used with"),
        (["run", "--set", "context"], "KEY=VALUE"),
        (["run", "--set", "contxt=8K"], "context"),
        (["run", "--context", "lots"], "--context lots"),
        (["run", "one", "two"], "unexpected argument 'two'"),
        (["run", "", "-p", "Hi"], "an argument is empty"),
        (["compare", "", "cpu"], "an argument is empty"),
        (["inspect"], "needs a FILE"),
        (["pull"], "needs a NAME"),
        (["bench", "--random", "3B"], "3B"),
        (["bench", "model", "--random", "2B"], "cannot be used with"),
    ],
)
def test_wrong_usage(words, hint):
    assert hint in failure(*words, status=2)


def test_a_wrong_setting_from_elsewhere_is_not_wrong_usage():
    assert "SPRIG_THREADS" in failure("run", MODEL, "-p", "Hi", "--context", 64, env={"SPRIG_THREADS": 0}, status=1)


@pytest.mark.parametrize(
    "words",
    [
        ("compare", "none", "lookup", MODEL, "-c", "/dev/stdin"),
        ("compare", "/dev/stdin", "none", MODEL),
        ("check", "--drafter", "lookup", MODEL, "-c", "/dev/stdin"),
    ],
)
def test_a_command_that_rereads_its_pipeline_refuses_a_pipe(words):
    assert "/dev/stdin is a pipe, and this command reads" in sprig(*words, stdin="context: 1K", status=2).stderr
