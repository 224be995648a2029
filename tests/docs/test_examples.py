"""Every fenced block of the manual is run, or is listed here with the reason why not."""

import contextlib
import json
import re
import shlex
import shutil
import subprocess
from urllib.parse import urlsplit

import pytest
from harness import BUILD, CASES, FRANCE, ROOT, TINY, environment, report, sprig
from manual import BLOCKS
from mock_hub import Hub
from serving import HEADED, Server, user

# By the start of the command.
NOT_RUN = {
    "tools/run": "installs and downloads; tests/pipeline runs it with stand-ins, and tools/bare-debian for real",
    "tools/test": "is what runs this test",
    "tools/bare-debian": "needs root and a Debian mirror",
    "tools/abi freeze": "rewrites the frozen headers",
    "tools/fuzz": "needs libFuzzer, and takes minutes; tests/fuzz runs the same targets",
    "tools/gpu-check": "needs a card; tools/test --full rehearses it on the emulator",
    "python3 tests/cuda/machine_code.py": "needs nvcc and NVIDIA's disassembler; tests/cuda runs it where they are",
    "python3 tools/bench/against_peer.py": "needs another engine",
    "python3 tools/bench/drafting.py": "needs another engine",
    "SPRIG_1=": "names other machines; tests/server runs that configuration on loopback",
    "claude ": "is another maker's program; the test sends a request with its variables",
}
# These build against an installation, so tests/package runs their shell blocks in one.
INSTALLED = ["docs/embedding.md", "docs/writing-a-backend.md", "docs/writing-a-drafter.md", "docs/writing-a-format.md"]
# A path wins over a name, so a link to the tiny model stands in for each of these.
MODELS = """smollm2-135m bonsai2-2b bonsai2-4b bonsai2-27b model.gguf path/to/model.gguf smollm2-Q8_0.gguf""".split()
# The last of two equal options wins, so those added at the end only make a long run short.
STAND_INS = {
    r"^(sprig compare .*)\b(cuda|vulkan)\b": r"\1cpu",
    r"(sprig compare .*)": r"\1 --repeat 1 -n 8",
    r"(sprig bench .*)": r"\1 --repeat 1 --prompt-tokens 4 --new-tokens 2",
    r"(sprig (run|chat) .*)": r"\1 -n 48",
    r"sprig pull bonsai2-4b": "sprig pull smollm2-135m",  # Only the real file has the hash that Sprig knows.
}
ADDRESS, KEY = "http://127.0.0.1:8080", "secret"


def blocks(*languages):
    return pytest.mark.parametrize("block", [block for block in BLOCKS if block.language in languages], ids=str)


def is_run(command):
    return not command.startswith(tuple(NOT_RUN))


@pytest.fixture(scope="module")
def hub():
    with Hub() as mock:
        mock.repositories["OWNER/REPO"] = {"model-Q8_0.gguf": HEADED.read_bytes()}
        folder = {path.name: path.read_bytes() for path in (TINY / "mlx-4bit").iterdir()}
        mock.repositories["HuggingFaceTB/SmolLM2-135M-Instruct"] = folder
        mock.repositories["HuggingFaceTB/SmolLM2-1.7B-Instruct"] = folder
        yield mock


@pytest.fixture(scope="module")
def env(hub, tmp_path_factory):
    home = tmp_path_factory.mktemp("home")
    return {
        "PATH": f"{BUILD / 'bin'}:{environment()['PATH']}",
        "SPRIG_CACHE": home / "cache",
        "SPRIG_THREADS": 1,
        "HF_HOME": home / "hf",
        "HF_ENDPOINT": hub.url,
        "no_proxy": "*",
    } | dict.fromkeys(["HF_HUB_OFFLINE", "HF_HUB_CACHE", "HF_TOKEN", "HF_TOKEN_PATH"])


@pytest.fixture(scope="module")
def server(env):
    with Server("--api-key", KEY, "--default-max-tokens", 16, env=env) as started:
        yield started


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """The working directory, with every file that the examples take for granted."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "path" / "to").mkdir(parents=True)
    links = dict.fromkeys(MODELS, HEADED) | {
        "Ternary-Bonsai-2-4B-PQ2_0.ninfer": TINY / "tiny.ninfer",
        "old.yaml": ROOT / "configs" / "cpu-plain.yaml",
        "new.yaml": ROOT / "configs" / "cpu.yaml",
        "build": BUILD,
    }
    for name, target in links.items():
        (tmp_path / name).symlink_to(target)
    (tmp_path / "chat.json").write_text(json.dumps([user(FRANCE)]))
    return tmp_path


def shell(script, env):
    """Standard output. `chat` reads its one message from standard input."""
    line = ["bash", "-e", "-o", "pipefail", "-c", script]
    done = subprocess.run(line, input=FRANCE + "\n", capture_output=True, text=True, env=environment(env), timeout=900)
    assert done.returncode == 0, (script, done.stderr)
    return done.stdout


def run_commands(commands, env, serve):
    """Servers take a free port, and the page's address leads to the latest."""
    started = None
    for command in commands:
        for pattern, stand_in in STAND_INS.items():
            command = re.sub(pattern, stand_in, command)
        if found := re.match(r"(\S*sprig serve|ninfer-serve) (\S+)(.*)", command):
            started = serve(*shlex.split(found[3]), "--port", 0, model=found[2], command=found[1].split())
            assert started.json("/health") == {"status": "ok"}
            continue
        assert "://" not in command.replace(ADDRESS, ""), "it would reach a server that is not the test's"
        if ADDRESS in command:
            started = started or serve(defaults=None)
            command = command.replace(ADDRESS, started.url)
        said = shell(command, env)
        assert said or re.search(r" > |^export ", command), command
        if command.startswith("curl "):
            assert json.loads(said)["usage"]["completion_tokens"] > 0


@blocks("sh")
def test_commands(block, env, folder):
    if block.page in INSTALLED:
        assert f'examples_in("{block.page.removeprefix("docs/")}")' in (ROOT / "tests/package/installed.py").read_text()
        return
    if "curl " in block.text and not shutil.which("curl"):
        pytest.skip("curl is not installed")
    with contextlib.ExitStack() as servers:

        def serve(*words, defaults=("--default-max-tokens", 16), **options):
            return servers.enter_context(Server(*words, defaults=defaults, env=env, **options))

        run_commands(filter(is_run, block.commands()), env | {"SPRIG_MODEL": HEADED}, serve)


def check_manifest(text, env, folder):
    """With a real library under the name that it gives, only that library's own name is wrong."""
    (folder / "plugins.d").mkdir()
    (folder / "plugins.d" / "mine.yaml").write_text(text)
    shutil.copyfile(BUILD / "lib" / "sprig" / "cpu.so", folder / "mine.so")
    plugins = report("plugins", "--set", "plugin_path=plugins.d", env=env)["plugins"]
    (mine,) = [plugin for plugin in plugins if plugin["name"] == "mine"]
    assert mine["path"] == str(folder / "mine.so") and 'is the plugin "cpu"' in mine["problem"]


@blocks("yaml")
def test_yaml(block, env, folder):
    if "\nlibrary:" in block.text:
        check_manifest(block.text, env, folder)
        return
    (folder / "pipeline.yaml").write_text(block.text)
    model = [] if re.search(r"(?m)^model:", block.text) else [HEADED]
    env = env | ({"SPRIG_BACKEND": None} if "backend:" in block.text else {})
    words = ["run", *model, "-c", "pipeline.yaml", "-p", FRANCE, "--temperature", 0]
    done = sprig(*words, env=env, status=None)
    # A backend is started only after its options have been checked.
    lacks_card = re.search(r"plugin: (cuda|vulkan)", block.text) and "backend cannot start" in done.stderr
    assert lacks_card or done.stdout == "The capital of France is Paris.\n", done.stderr


@blocks("c")
def test_c(block, folder):
    (folder / "example.c").write_text(block.text)
    flags = ["-std=c11", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-Wl,--no-undefined"]
    places = [f"-I{ROOT / 'core' / 'include'}", f"-L{BUILD / 'lib'}"]
    subprocess.run(["cc", *flags, *places, "example.c", "-lsprig", "-lsprig-text", "-lm"], check=True)


def assert_answers(server, address, route, key, body):
    """Asks the test's server as an agent with these settings would ask its own."""
    assert address.startswith(ADDRESS)
    reply = server.json(urlsplit(address).path + route, body | {"temperature": 0}, {"Authorization": f"Bearer {key}"})
    assert "Paris" in json.dumps(reply)


@blocks("json")
def test_json(block, env, server):
    value = json.loads(block.text)
    if "messages" in value:
        assert report("run", HEADED, "--messages", "-", "-n", 16, stdin=block.text, env=env)["tokens"]
        return
    provider, model = value["model"].split("/")
    options, body = value["provider"][provider]["options"], {"model": model, "messages": [user(FRANCE)]}
    assert_answers(server, options["baseURL"], "/chat/completions", options["apiKey"], body)


@blocks("toml")
def test_toml(block, server):
    value = pytest.importorskip("tomllib").loads(block.text)
    provider = value["model_providers"][value["model_provider"]]
    body = {"model": value["model"], "input": FRANCE}
    assert_answers(server, provider["base_url"], "/" + provider["wire_api"], KEY, body)


def test_claude_codes_variables(server):
    (text,) = [block.text for block in BLOCKS if "ANTHROPIC_BASE_URL" in block.text]
    given, body = dict(re.findall(r"ANTHROPIC_(\w+)=(\S+)", text)), {"messages": [user(FRANCE)]}
    assert_answers(server, given["BASE_URL"], "/v1/messages", given["AUTH_TOKEN"], body)


# For each block of output, by its start: a file, and the options with which `run` then prints it.
OUTPUTS = {
    "sprig: pipeline.yaml": ("pipeline.yaml", "drafter: none\ncontxet: 8K\n", "-p Hello -c"),
    "sprig: city.json": ("city.json", '{"properties": {"city": {"pattern": "^P"}}}', "-p Hello --json-schema"),
    "<tool_call>": (
        "tools.json",
        json.dumps({key: CASES["tool_call"][key] for key in ("messages", "tools")}),
        "--temperature 0 --messages",
    ),
}


@blocks("text")
def test_output(block, env, folder):
    ((name, content, words),) = [recipe for start, recipe in OUTPUTS.items() if block.text.startswith(start)]
    (folder / name).write_text(content)
    done = sprig("run", HEADED, *words.split(), name, env=env, status=None)
    assert block.text in (done.stdout, done.stderr)


def test_no_block_is_passed_over_and_no_reason_is_stale():
    assert {block.language for block in BLOCKS} == {"sh", "yaml", "c", "json", "toml", "text"}
    commands = [command for block in BLOCKS if block.language == "sh" for command in block.commands()]
    assert [start for start in NOT_RUN if not any(command.startswith(start) for command in commands)] == []
