"""A model cannot make Sprig read outside its folder, or run code."""

import json
import os
import shutil
import subprocess

import pytest
from harness import CASES, FRANCE, MODEL, TINY, failure, sprig
from models import as_checkpoint, as_gguf, write_folder, write_gguf
from ninfer_files import Model

FILES = sorted(path.name for path in (TINY / "mlx-4bit").iterdir())


def checkpoint(folder):
    return shutil.copytree(TINY / "mlx-4bit", folder, copy_function=shutil.copyfile)


def move_out(path, folder):
    folder.mkdir(parents=True, exist_ok=True)
    path.symlink_to(os.path.relpath(path.rename(folder / path.name), path.parent))
    return path


def links_to(source, folder):
    folder.mkdir(parents=True)
    for path in source.iterdir():
        (folder / path.name).symlink_to(path)
    return folder


def assert_confined(model, link):
    assert f"{link}: is a link to {link.resolve()}, outside the model's folder" in failure("tokenize", model, "-p", "a")


def assert_answers(model, **options):
    assert sprig("run", model, "-p", FRANCE, "--temperature", 0, **options).stdout == CASES["capital"]["text"] + "\n"


@pytest.mark.parametrize("name", FILES)
def test_links_out_of_a_folder(name, tmp_path):
    assert_confined(checkpoint(tmp_path / "m"), move_out(tmp_path / "m" / name, tmp_path / "m-other"))


def test_a_shard_behind_a_linked_folder(tmp_path):
    folder = write_folder(tmp_path / "m", *as_checkpoint("llama"), shards=2)
    (folder / "up").symlink_to("..")
    (folder / "model-1.safetensors").rename(tmp_path / "model-1.safetensors")
    index = folder / "model.safetensors.index.json"
    index.write_text(index.read_text().replace("model-1", "up/model-1"))
    assert_confined(folder, folder / "up" / "model-1.safetensors")


def test_linked_parts(tmp_path):
    (folder := tmp_path / "m").mkdir()
    assert_confined(Model().write(folder, cuts=[4096]), move_out(folder / "part-1", tmp_path))
    keys, tensors = as_gguf("llama")
    first = write_gguf(folder / "m-00001-of-00002.gguf", keys | {"split.count": 2}, tensors)
    second = write_gguf(folder / "m-00002-of-00002.gguf", {"split.count": 2, "split.no": 1}, {})
    assert_confined(first, move_out(second, tmp_path))
    sprig("inspect", move_out(first, tmp_path))


def test_links_that_the_user_chose(tmp_path):
    folder = checkpoint(tmp_path / "m")
    move_out(folder / "config.json", folder / "inner")
    (tmp_path / "link").symlink_to(folder)
    assert_answers(tmp_path / "link")
    assert_answers(links_to(TINY / "mlx-4bit", tmp_path / "links") / "model.safetensors")


def test_a_linked_file_opens_up_only_its_namesakes(tmp_path):
    folder = links_to(checkpoint(tmp_path / "real"), tmp_path / "m")
    (tmp_path / "real" / "private").write_text("private")
    (folder / "chat_template.jinja").unlink()
    (folder / "chat_template.jinja").symlink_to(tmp_path / "real" / "private")
    assert_confined(folder / "config.json", folder / "chat_template.jinja")


def test_only_its_own_repository_in_the_hugging_face_cache(tmp_path):
    blobs = checkpoint(tmp_path / "hub" / "models--acme--one" / "blobs")
    (shared := tmp_path / "hub" / "blobs" / "0f").mkdir(parents=True)
    (blobs / "model.safetensors").symlink_to((blobs / "model.safetensors").rename(shared / ("0f" * 32)))
    assert_answers(links_to(blobs, blobs.parent / "snapshots" / "abc" / "inner"))
    assert_answers(links_to(blobs, tmp_path / "sprig" / "models" / "acme" / "one"))
    for other in ["hub/models--acme--one2/snapshots/abc", "sprig/models/acme/one2"]:
        assert_confined(links_to(blobs, tmp_path / other), tmp_path / other / "config.json")


def test_a_pipe_is_not_waited_for(tmp_path):
    folder = checkpoint(tmp_path / "m")
    (folder / "tokenizer.json").unlink()
    os.mkfifo(folder / "tokenizer.json")
    assert "is not a regular file" in failure("tokenize", folder, "-p", "a")


def test_no_code_is_loaded_from_a_model_or_the_working_directory(tmp_path):
    folder, trap = checkpoint(tmp_path / "m"), tmp_path / "trap.c"
    trap.write_text("void _exit(int);\n__attribute__((constructor)) static void trap(void) { _exit(77); }\n")
    subprocess.run(
        [*os.environ.get("CC", "cc").split(), "-shared", "-fPIC", trap, "-o", folder / "trap.so"], check=True
    )
    for name in ("cpu.so", "safetensors.so", "libsprig.so.0", "libjansson.so.4"):
        shutil.copyfile(folder / "trap.so", folder / name)
    for place in (".", "plugins.d", "sprig/plugins.d", "lib/sprig/plugins.d"):
        (folder / place).mkdir(parents=True, exist_ok=True)
        (folder / place / "trap.yaml").write_text(f"name: trap\nkind: format\npriority: 999\nlibrary: {folder}/trap.so")
    for name in ("sprig.yaml", "pipeline.yaml", "config.yaml"):
        (folder / name).write_text("plugin_path: [plugins.d]")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"auto_map": {"AutoModel": "trap.Model"}}))
    assert_answers(".", cwd=folder)
    sprig("inspect", MODEL, env={"SPRIG_PLUGIN_PATH": folder / "plugins.d"}, status=77)


@pytest.mark.parametrize(
    "source",
    ["{% include 'private' %}", "{% import 'private' as p %}", "{{ ''.__class__.__mro__ }}", "{{ open('private') }}"],
)
def test_a_template_reaches_nothing(source, tmp_path):
    folder = checkpoint(tmp_path / "m")
    (folder / "private").write_text("Hello")
    (folder / "chat_template.jinja").write_text(source)
    assert "chat template, line 1" in failure("run", folder, "-p", "a", cwd=folder)
