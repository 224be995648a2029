"""The README and the pages under docs/, taken apart."""

import re
from typing import NamedTuple

from harness import ROOT

PAGES = {
    str(path.relative_to(ROOT)): path.read_text() for path in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
FENCE = re.compile(r"(?ms)^ *```(\w*)\n(.*?)^ *```$")


class Block(NamedTuple):
    page: str
    line: int
    language: str
    text: str

    def __str__(self):
        return f"{self.page}:{self.line}"

    def commands(self):
        """A shell block's lines, with continued ones joined, and without comments."""
        lines = (re.sub(r"(^|\s+)# .*", "", line).strip() for line in self.text.replace("\\\n", " ").splitlines())
        return [line for line in lines if line]


BLOCKS = [
    Block(page, text.count("\n", 0, found.start()) + 1, *found.groups())
    for page, text in PAGES.items()
    for found in FENCE.finditer(text)
]


def prose(text):
    return FENCE.sub("", text)
