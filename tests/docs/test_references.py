"""What the pages point at exists: pages, headings, files of the tree and the program's options."""

import re

import pytest
from harness import ROOT, sprig
from manual import PAGES, prose

FOLDERS = "backends|configs|core|docs|drafters|examples|formats|packaging|tests|tools"


def links(page):
    return re.findall(r"\]\(([^)#\s]*)#?([^)\s]*)\)", prose(PAGES[page]))


def anchors(path):
    """As GitHub makes them."""
    headings = re.findall(r"(?m)^#+ (.*)", prose(path.read_text()))
    return {re.sub(r"[^\w\- ]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_links_and_paths_lead_somewhere(page):
    for file, anchor in links(page):
        target = (ROOT / page).parent / file if file else ROOT / page
        assert "://" in file or (target.exists() and (not anchor or anchor in anchors(target))), f"{file}#{anchor}"
    for path in re.findall(rf"(?<![\w/.-])(?:{FOLDERS})/[\w/.-]*\w", PAGES[page]):
        assert (ROOT / path).exists(), path


def test_the_readme_leads_to_every_page():
    assert {file for file, _ in links("README.md")} >= set(PAGES) - {"README.md"}


@pytest.mark.parametrize("page", ["docs/commands.md", "docs/configuration.md", "docs/server.md", "docs/compare.md"])
def test_every_option_is_the_programs(page):
    commands = re.findall(r"(?m)^  ([a-z]+) ", sprig("--help").stdout)
    known = {option for name in commands for option in re.findall(r"(?m)^ .{5}(--\S+)", sprig("help", name).stdout)}
    named = set(re.findall(r"--[a-z][a-z0-9-]*", PAGES[page])) - {"--flag"}
    assert named and named <= known
