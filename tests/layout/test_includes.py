"""Dependencies point one way, as docs/architecture.md describes them."""

import os
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
SOURCES = {".c", ".h", ".cu", ".cuh"}
CORE = ["core/common", "core/pipeline", "core/model", "core/check", "core/decode", "core"]
MAY_USE = {part: set(CORE[:place]) for place, part in enumerate(CORE)} | {
    **{f"formats/{folder.name}": {"formats/common"} for folder in (ROOT / "formats").iterdir()},
    "tools/sprig": {"tools/common", "tools/server", "tools/sprig/hub"},
    "tools/sprig/hub": {"tools/common"},
    "tools/bench": {"tools/common"},
    "tools/op-times": {"tools/common"},
    "tools/server": {"tools/common"},
}


def part_of(path):
    if path == Path("core/common.h"):
        return "core/common"
    if path.parent == Path("tools/sprig/hub"):
        return str(path.parent)
    return "/".join(path.parent.parts[:2])


def includes(path):
    """The files of the tree that it names in quotes. Any other is made by the build."""
    folders = [path.parent, Path(*path.parts[:2]), Path("core"), Path("formats/common")]
    for name in re.findall(r'(?m)^\s*#\s*include\s+"([^"]+)"', (ROOT / path).read_text()):
        found = [Path(os.path.normpath(folder / name)) for folder in folders if (ROOT / folder / name).is_file()]
        yield from found[:1]


USES = {
    path.relative_to(ROOT): set(includes(path.relative_to(ROOT)))
    for top in ("core", "formats", "backends", "drafters", "tools", "examples")
    for path in (ROOT / top).rglob("*")
    if path.suffix in SOURCES
}
CROSSINGS = [(path, used) for path, all_used in USES.items() for used in all_used if part_of(path) != part_of(used)]


def test_each_part_uses_only_those_below_it():
    assert (Path("core/decode/engine.h"), Path("core/model/model.h")) in CROSSINGS
    assert [(path, used) for path, used in CROSSINGS if part_of(used) not in MAY_USE.get(part_of(path), ())] == []


def test_no_header_leads_back_to_itself():
    assert set(TopologicalSorter(USES).static_order()) >= set(USES)
