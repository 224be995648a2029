"""Downloads, against a hub that the tests run."""

import json
import resource
import shutil
import signal
import socket
import ssl
import subprocess
import time
from pathlib import Path

import mock_hub
import pytest
from harness import CASES, FRANCE, MODEL, TINY, failure, report, sprig, start
from mock_hub import Hub, file_hash
from model_files import write_checkpoint
from network import Network, Shape

WEIGHTS = MODEL.read_bytes()
ONE_FILE, FOLDER = "hf:acme/packed/tiny.gguf", "hf:acme/folder"
SMOLLM2 = "HuggingFaceTB/SmolLM2-135M-Instruct"
BONSAI, BONSAI_FILE = "prism-ml/Ternary-Bonsai-2-2B-gguf", "Ternary-Bonsai-2-2B-PQ2_0.gguf"


def files_of(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


CHECKPOINT = files_of(TINY / "mlx-4bit")


@pytest.fixture
def hub():
    with Hub() as server:
        server.repositories["acme/packed"] = {"tiny.gguf": WEIGHTS, "README.md": b"Hello"}
        server.repositories["acme/folder"] = CHECKPOINT | {"pytorch_model.bin": b"x", "other/model.safetensors": b"y"}
        yield server


@pytest.fixture
def env(hub, tmp_path):
    unset = ["HF_HUB_OFFLINE", "HF_TOKEN", "HF_TOKEN_PATH", "HF_HUB_CACHE", "CURL_CA_BUNDLE", "SSL_CERT_FILE"]
    places = {"SPRIG_CACHE": tmp_path / "cache", "HF_HOME": tmp_path / "hf"}
    return dict.fromkeys(unset) | places | {"HF_ENDPOINT": hub.url + "/", "no_proxy": "*"}


def pull(name, env):
    return Path(sprig("pull", name, env=env).stdout.removesuffix("\n"))


def pull_error(name, env):
    """Progress may come before the one line."""
    done = sprig("pull", name, env=env, status=1, capped=True)
    assert done.stdout == "" and done.stderr.count("sprig: ") == 1
    line = done.stderr.splitlines()[-1]
    assert line.startswith("sprig: ")
    return line


def stored(env):
    return {path.name: path.stat().st_size for path in (env["SPRIG_CACHE"] / "models").rglob("*") if path.is_file()}


def test_file_is_fetched_once(hub, env):
    done = sprig("pull", ONE_FILE, env=env)
    path = env["SPRIG_CACHE"] / "models" / "acme" / "packed" / "tiny.gguf"
    assert done.stdout == f"{path}\n" and "100%" in done.stderr
    assert path.read_bytes() == WEIGHTS and list(stored(env)) == ["tiny.gguf"]
    hub.requests.clear()
    assert report("pull", ONE_FILE, env=env) == {"path": str(path)}
    assert hub.requests == []


def test_a_pipeline_file_may_name_a_head_on_the_hub(hub, env, tmp_path):
    hub.repositories["acme/heads"] = {"head.npz": (TINY / "head-deflated.npz").read_bytes()}
    pipeline = tmp_path / "pipeline.yaml"
    pipeline.write_text("drafter: [lookup, {plugin: mtp, head: 'hf:acme/heads/head.npz', draft_tokens: 2}]")
    words = ("run", MODEL, "-c", pipeline, "-p", "What is the capital of France?", "--temperature", 0)
    report(*words, "--drafter", "none", env=env)
    assert hub.requests == []
    assert report(*words, env=env)["accepted"] > 0 and list(stored(env)) == ["head.npz"]


def test_folder_takes_only_the_model(hub, env):
    hub.page_size = 2
    assert files_of(pull(FOLDER, env)) == CHECKPOINT


@pytest.mark.parametrize("name", [ONE_FILE, "hf:acme/packed", FOLDER, f"{FOLDER}/model.safetensors"])
def test_commands_fetch_what_they_need(name, env):
    assert sprig("run", name, "-p", FRANCE, "--temperature", 0, env=env).stdout == CASES["capital"]["text"] + "\n"


def test_a_repositorys_only_file_is_then_cached_by_its_name_too(env):
    assert pull("hf:acme/packed", env) == pull(ONE_FILE, env | {"HF_HUB_OFFLINE": "1"})


def test_default_cache_folders(env, tmp_path):
    env |= {"SPRIG_CACHE": None, "XDG_CACHE_HOME": tmp_path / "xdg", "HOME": tmp_path / "home"}
    assert pull(ONE_FILE, env).is_relative_to(tmp_path / "xdg" / "sprig")
    assert pull(ONE_FILE, env | {"XDG_CACHE_HOME": None}).is_relative_to(tmp_path / "home" / ".cache" / "sprig")


def test_split_file_brings_every_part(hub, env):
    parts = {f"a b/m#1-0000{part}-of-00003.gguf": bytes([part]) * 100 for part in (1, 2, 3)}
    hub.repositories["acme/split"] = parts
    first = pull("hf:acme/split/a b/m#1-00002-of-00003.gguf", env)
    assert first.name == "m#1-00001-of-00003.gguf" and len(stored(env)) == 3
    del parts["a b/m#1-00003-of-00003.gguf"]
    assert "lacks the part" in pull_error("hf:acme/split", env)


def test_a_choice_is_left_to_the_user(hub, env):
    hub.repositories["acme/packed"]["other.gguf"] = b"x"
    assert "tiny.gguf, other.gguf" in failure("pull", "hf:acme/packed", env=env)
    assert "no file or model folder named none.gguf" in failure("pull", "hf:acme/packed/none.gguf", env=env)


def test_dropped_connections_are_taken_up_again(hub, env):
    hub.bytes_a_connection = 600000
    assert pull(ONE_FILE, env).read_bytes() == WEIGHTS
    assert [wanted for _, wanted in hub.downloads()] == [None, "bytes=600000-", "bytes=1200000-"]


@pytest.mark.parametrize("trouble", [None, "ranges ignored", "part damaged"])
def test_a_later_run_resumes(trouble, hub, env):
    hub.fails_from["tiny.gguf"] = 500000
    assert "resume" in pull_error(ONE_FILE, env)
    (part,) = env["SPRIG_CACHE"].rglob("*.part")
    assert stored(env) == {part.name: 500000}
    if trouble == "part damaged":
        part.write_bytes(bytes(500000))
    hub.fails_from, hub.requests, hub.honours_ranges = {}, [], trouble != "ranges ignored"
    assert pull(ONE_FILE, env).read_bytes() == WEIGHTS and list(stored(env)) == ["tiny.gguf"]
    assert hub.downloads()[0] == ("tiny.gguf", "bytes=500000-")


def test_half_a_folder_is_not_present(hub, env):
    hub.fails_from["model.safetensors"] = 1000
    pull_error(FOLDER, env)
    assert "cannot reach" in pull_error(FOLDER, env | {"HF_HUB_OFFLINE": "1"})
    hub.fails_from, hub.requests = {}, []
    assert files_of(pull(FOLDER, env)) == CHECKPOINT
    assert [name for name, _ in hub.downloads()] == ["model.safetensors", "config.json"]


def test_a_cached_file_that_was_cut_is_fetched_again(env):
    pull(ONE_FILE, env).write_bytes(WEIGHTS[:1000])
    assert pull(ONE_FILE, env).read_bytes() == WEIGHTS


@pytest.mark.parametrize(("name", "kind"), [("model.safetensors", "SHA-256"), ("config.json", "SHA-1")])
def test_wrong_bytes_are_deleted(name, kind, hub, env):
    hub.substitutes[name] = CHECKPOINT[name][::-1]
    line = pull_error(FOLDER, env)
    assert name in line and kind in line
    assert not any(file.startswith(name) for file in stored(env))


def test_more_bytes_than_listed(hub, env):
    hub.substitutes["tiny.gguf"] = WEIGHTS * 2
    assert "more than" in pull_error(ONE_FILE, env) and stored(env) == {}


def test_known_files_are_pinned(hub, env):
    hub.repositories[BONSAI] = {BONSAI_FILE: WEIGHTS}
    hub.honours_ranges = False
    assert f"cut short at {len(WEIGHTS)} of 517312992 bytes" in pull_error("Bonsai2-2B", env)
    assert BONSAI_FILE not in stored(env)


def test_the_default_model_is_never_swapped(hub, env):
    line = failure("run", "-p", "Hello", env=env)
    assert "bonsai2-2b" in line and "refused" in line
    assert [path for path, _ in hub.requests] == [f"/{BONSAI}/resolve/main/{BONSAI_FILE}"]


def test_names():
    files = {model["alias"]: model["file"] for model in report("pull", "--list")["models"]}
    assert [files[f"bonsai2-{size}b"].removeprefix("Ternary-Bonsai-2-") for size in (2, 4, 9, 27)] == [
        "2B-PQ2_0.gguf",
        "4B-PQ2_0-MTP-Q8_0.gguf",
        "9B-PQ2_0-MTP-Q8_0.gguf",
        "27B-PQ2_0.gguf",
    ]
    assert "did you mean bonsai2-4b?" in failure("pull", "bonsai-4b")
    assert "did you mean smollm2-135m?" in failure("run", "smolm2-135m", "-p", "Hello")


@pytest.mark.parametrize(
    ("status", "words"), [(401, "refused"), (403, "refused"), (404, "refused"), (503, "cannot reach")]
)
def test_hub_says_no(status, words, hub, env):
    hub.status = status
    for name in (ONE_FILE, "bonsai2-2b"):
        line = failure("pull", name, env=env)
        assert name in line and str(status) in line
        assert [phrase for phrase in ("refused", "cannot reach") if phrase in line] == [words]


def test_no_hub(hub, env):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        line = failure("pull", ONE_FILE, env=env | {"HF_ENDPOINT": f"http://127.0.0.1:{deaf.getsockname()[1]}"})
    assert "cannot reach" in line and "refused" not in line
    assert "cannot reach" in failure("pull", ONE_FILE, env=env | {"HF_HUB_OFFLINE": "TRUE"})
    assert hub.requests == []


def test_stalled_server(hub, env):
    hub.may_send.clear()
    assert "cannot reach" in pull_error(ONE_FILE, env | {"HF_HUB_DOWNLOAD_TIMEOUT": "1"})


def test_endless_redirects(hub, env):
    hub.redirect = hub.url
    assert "redirects more than" in pull_error(ONE_FILE, env)


@pytest.mark.parametrize("saved", [False, True])
def test_token_goes_to_the_hub_alone(saved, hub, env):
    env["HF_HOME"].mkdir()
    (env["HF_HOME"] / "token").write_text("made-up-saved\r\n")
    with Hub() as store:
        store.repositories, hub.redirect = hub.repositories, store.url
        assert pull(ONE_FILE, env | {"HF_TOKEN": None if saved else "made-up"}).read_bytes() == WEIGHTS
    assert {headers["Authorization"] for _, headers in hub.requests} == {"Bearer made-up" + "-saved" * saved}
    assert [headers["Authorization"] for _, headers in store.requests] == [None]


@pytest.mark.parametrize("name", ["../outside.safetensors", "a/../../outside.gguf", "/outside.gguf", "a\\b.gguf"])
def test_names_that_leave_the_folder(name, hub, env, tmp_path):
    hub.repositories["acme/folder"][name] = b"x"
    assert "unsafe file name" in failure("pull", FOLDER, env=env)
    assert "not of the form" in failure("pull", f"{FOLDER}/{name}", env=env)
    assert list(tmp_path.iterdir()) == []


def test_second_pull_waits_for_the_first(hub, env):
    hub.may_send.clear()
    with start("pull", ONE_FILE, env=env) as first:
        assert hub.sending.wait(60)
        with start("pull", ONE_FILE, env=env) as second:
            waiting = second.stderr.readline()
            hub.may_send.set()
            assert first.communicate()[0] == second.communicate()[0] != b""
    assert waiting.startswith(b"Waiting") and len(hub.downloads()) == 1


def wait_for_part(env, size):
    deadline = time.monotonic() + 120
    while size not in stored(env).values():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def assert_resumes(hub, env, size):
    """Nothing is in use yet, and the next pull takes up what there is."""
    assert [name.endswith(".part") for name in stored(env)] == [True]
    assert "not cached" in failure("run", ONE_FILE, "-p", FRANCE, env=env | {"HF_HUB_OFFLINE": "1"})
    hub.may_go_on.set()
    assert pull(ONE_FILE, env).read_bytes() == WEIGHTS and list(stored(env)) == ["tiny.gguf"]
    assert hub.downloads()[-1] == ("tiny.gguf", f"bytes={size}-")


@pytest.mark.parametrize("ending", [signal.SIGKILL, signal.SIGINT, signal.SIGTERM], ids=lambda ending: ending.name)
def test_a_download_that_is_stopped(ending, hub, env):
    hub.pauses_at = 500000
    with start("pull", ONE_FILE, env=env) as process:
        wait_for_part(env, 500000)
        process.send_signal(ending)
        assert process.communicate()[0] == b"" and process.returncode == -ending
    assert_resumes(hub, env, 500000)


def test_a_waiting_pull_takes_over_from_a_killed_one(hub, env):
    hub.pauses_at = 500000
    with start("pull", ONE_FILE, env=env) as first:
        wait_for_part(env, 500000)
        with start("pull", ONE_FILE, env=env) as second:
            assert second.stderr.readline().startswith(b"Waiting")
            first.kill()
            first.wait()
            hub.may_go_on.set()
            assert Path(second.communicate()[0].decode().strip()).read_bytes() == WEIGHTS
    assert [wanted for _, wanted in hub.downloads()] == [None, "bytes=500000-"]


def pull_with_room_for(size, name, env, hub):
    """A limit on the size of a file makes a write fail part of the way, as a full disk does."""
    hub.may_send.clear()
    with start("pull", name, env=env) as process:
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (size, size))
        hub.may_send.set()
        output, errors = process.communicate()
    assert (process.returncode, output) == (1, b"")
    return errors.decode().splitlines()[-1]


def test_the_disk_fills_during_a_download(hub, env):
    assert f"cannot write {env['SPRIG_CACHE']}" in pull_with_room_for(300000, ONE_FILE, env, hub)
    assert_resumes(hub, env, 300000)


def test_the_disk_fills_before_the_record(hub, env):
    hub.repositories["acme/packed"]["tiny.gguf"] = b"short"
    assert "tiny.gguf.json: cannot write" in pull_with_room_for(20, ONE_FILE, env, hub)
    assert [path.name for path in (env["SPRIG_CACHE"] / "records").rglob("*") if path.is_file()] == [".lock"]
    assert pull(ONE_FILE, env).read_bytes() == b"short" and len(hub.downloads()) == 1


def test_a_file_larger_than_the_disk(hub, env, monkeypatch):
    usual = mock_hub.listed
    monkeypatch.setattr(mock_hub, "listed", lambda *file: usual(*file) | {"size": 1 << 60})
    assert "set SPRIG_CACHE to a larger disk" in failure("pull", ONE_FILE, env=env)
    assert stored(env) == {} and hub.downloads() == []


def test_a_listing_without_end(hub, env):
    hub.page_size = 0
    assert "over 100 pages" in failure("pull", ONE_FILE, env=env, capped=True)


def fill_hugging_face_cache(root, files):
    folder = root / "models--acme--folder"
    snapshot = folder / "snapshots" / ("a" * 40)
    for part in (folder / "refs", folder / "blobs", snapshot):
        part.mkdir(parents=True)
    (folder / "refs" / "main").write_text(snapshot.name)
    for name, data in files.items():
        (folder / "blobs" / file_hash(name, data)).write_bytes(data)
        (snapshot / name).symlink_to(f"../../blobs/{file_hash(name, data)}")
    return snapshot


def test_hugging_face_cache_is_reused(hub, env):
    snapshot = fill_hugging_face_cache(env["HF_HOME"] / "hub", CHECKPOINT)
    (snapshot / "config.json").write_bytes(CHECKPOINT["config.json"][::-1])
    assert files_of(pull(FOLDER, env)) == CHECKPOINT
    assert hub.downloads() == [("config.json", None)]


def test_hugging_face_cache_serves_offline_if_whole(env, tmp_path):
    env |= {"HF_HUB_CACHE": tmp_path / "elsewhere", "HF_HUB_OFFLINE": "1"}
    index = json.dumps({"weight_map": {"a": "one.safetensors", "b": "two.safetensors"}}).encode()
    shards = {"model.safetensors.index.json": index, "one.safetensors": b"1", "two.safetensors": b"2"}
    snapshot = fill_hugging_face_cache(env["HF_HUB_CACHE"], shards | {"config.json": b"{}", "tokenizer.json": b"{ }"})
    assert pull(FOLDER, env) == snapshot
    (snapshot / "two.safetensors").unlink()
    assert "cannot reach" in pull_error(FOLDER, env)


def test_known_model_is_checked_once(hub, env):
    hub.repositories[SMOLLM2] = CHECKPOINT
    assert "reads as language" in sprig("pull", "smollm2-135m", env=env).stderr
    assert sprig("pull", "smollm2-135m", env=env).stderr == ""


def test_known_model_that_reads_as_noise(hub, env, tmp_path):
    (tmp_path / "noise").mkdir()
    noise = write_checkpoint(Network(Shape("llama", 64, 128, 2, 1, 32)), tmp_path / "noise")
    hub.repositories[SMOLLM2] = files_of(noise)
    for _ in range(2):
        assert "reads as noise" in pull_error("smollm2-135m", env)
    sprig("pull", "smollm2-135m", "--no-check", env=env)


@pytest.mark.skipif(not shutil.which("openssl"), reason="making a certificate needs the openssl program")
def test_certificates(hub, env, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=hub"
    files = ["-addext", "subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run(request.split() + files, check=True, capture_output=True)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(certificate, key)
    with Hub(tls) as secure:
        secure.repositories, env["HF_ENDPOINT"] = hub.repositories, secure.url
        assert "certificate" in pull_error(ONE_FILE, env)
        assert pull(ONE_FILE, env | {"CURL_CA_BUNDLE": certificate}).read_bytes() == WEIGHTS
        secure.redirect = hub.url
        assert "not an https:// address" in pull_error(FOLDER, env | {"SSL_CERT_FILE": certificate})


def test_the_2b_comes_with_its_head_if_the_hash_is_right(hub, env):
    """The model's own hash is pinned too, so it is planted in the cache as already fetched."""
    known = next(model for model in report("pull", "--list")["models"] if model["alias"] == "bonsai2-2b")
    model, record = (env["SPRIG_CACHE"] / kind / BONSAI / BONSAI_FILE for kind in ("models", "records"))
    for path in (model, record):
        path.parent.mkdir(parents=True)
    with model.open("wb") as file:
        file.truncate(known["bytes"])
    files = {BONSAI_FILE: {"bytes": known["bytes"], "hash": known["sha256"]}}
    Path(f"{record}.json").write_text(json.dumps({"entry": BONSAI_FILE, "files": files}))
    hub.repositories["ahtx/kindi-mtp-heads"] = {"kindi-mtp-2b-v1.npz": bytes(60_960_552)}

    done = sprig("pull", "bonsai2-2b", "--no-check", env=env)
    assert done.stdout == f"{model}\n" and list(stored(env)) == [BONSAI_FILE]
    assert "without the draft head kindi-mtp-2b" in done.stderr and "1b5c0c790a594af3" in done.stderr


def test_a_split_file_in_hugging_faces_cache_needs_every_part(env):
    first, second = (f"m-0000{part}-of-00002.gguf" for part in (1, 2))
    snapshot = fill_hugging_face_cache(env["HF_HOME"] / "hub", {first: b"1", second: b"2"})
    env |= {"HF_HUB_OFFLINE": "1"}
    assert pull(f"{FOLDER}/{second}", env) == snapshot / first
    (snapshot / second).unlink()
    assert "not cached" in pull_error(f"{FOLDER}/{first}", env)
