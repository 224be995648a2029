"""Talks to the library through driver.c, and renders templates as Transformers does."""

import json
import os
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import jinja2
import jinja2.ext
import jinja2.sandbox
import tokenizers

sys.path.append(str(Path(__file__).resolve().parents[1] / "support"))

from caps import capped  # noqa: E402

ROOT = Path(__file__).resolve().parents[2]
SHARED = Path(os.environ.get("SPRIG_SHARED", ROOT.parent / "shared"))
TINY = ROOT / "tests/data/tiny/mlx-4bit"
ROUNDS = 10 if os.environ.get("SPRIG_FULL") else 1
NORMAL, CONTROL, ADDED, PADDING = "\0\1\2\3"
READ_MARKERS, ADD_BOS = 1, 2
GPT2_PATTERN = r"'s|'t|'re|'ve|'m|'ll|'d| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


class Refused(Exception):
    pass


def tiny_definition():
    return json.loads((TINY / "tokenizer.json").read_text())


def patterns_of(step):
    if step["type"] == "Sequence":
        return [pattern for inner in step["pretokenizers"] for pattern in patterns_of(inner)]
    if step["type"] == "ByteLevel":
        return [GPT2_PATTERN] if step["use_regex"] else []
    return [r"\p{N}" if step["type"] == "Digits" else step["pattern"]["Regex"]]


def vocabulary_of(definition):
    model = definition["model"]
    entries = {index: (text, NORMAL) for text, index in model["vocab"].items()}
    entries |= {t["id"]: (t["content"], CONTROL if t["special"] else ADDED) for t in definition["added_tokens"]}
    tokens, kinds = zip(*(entries.get(i, ("[PAD]", PADDING)) for i in range(max(entries) + 2)), strict=True)
    return {
        "tokens": tokens,
        "kinds": "".join(kinds),
        "merges": [part for merge in model["merges"] for part in (merge.split() if isinstance(merge, str) else merge)],
        "patterns": patterns_of(definition["pre_tokenizer"]),
        "nfc": int(definition["normalizer"] is not None),
        "whole_pieces": int(model.get("ignore_merges", False)),
        "bos": tokens.index("<|endoftext|>"),
        "eos": tokens.index("<|im_end|>"),
    }


class Text:
    """Our tokenizer for a tokenizer.json, with Hugging Face's as `reference`."""

    def __init__(self, definition, **changes):
        self.reference = tokenizers.Tokenizer.from_str(json.dumps(definition)).compile()
        self.vocabulary = vocabulary_of(definition) | changes

    def __enter__(self):
        program = Path(os.environ["SPRIG_BUILD"]) / "test-bin/text_driver"
        line = capped(program, mebibytes=1024, seconds=60 * ROUNDS)
        self.process = subprocess.Popen(line, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
        try:
            self.ask(**self.vocabulary)
        except Refused:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        self.process.communicate()
        assert self.process.returncode == 0

    def ask(self, **request):
        if "input" in request:
            given = request["input"]
            request["input"] = (given if isinstance(given, bytes) else given.encode()).decode("latin-1")
        self.process.stdin.write(json.dumps(request).encode() + b"\n")
        self.process.stdin.flush()
        answer = json.loads(self.process.stdout.readline())
        if "error" in answer:
            raise Refused(answer["error"])
        return answer

    def tokenize(self, text, flags=READ_MARKERS):
        return self.ask(input=text, flags=flags)["tokens"]

    def expected_tokens(self, text):
        return list(self.reference.encode(text, add_special_tokens=False).ids)

    def render(self, template, conversation):
        raw = isinstance(conversation, str | bytes)
        return self.ask(template=template, input=conversation if raw else json.dumps(conversation))

    def added_in(self, ids):
        return [self.vocabulary["tokens"][i] for i in ids if self.vocabulary["kinds"][i] != NORMAL]


class Generation(jinja2.ext.Extension):
    tags = {"generation"}

    def parse(self, parser):
        next(parser.stream)
        return jinja2.nodes.Scope(parser.parse_statements(["name:endgeneration"], drop_needle=True))


class Raised(Exception):
    pass


def raise_exception(message):
    raise Raised(message)


def tojson(value, ensure_ascii=False, indent=None, separators=None, sort_keys=False):
    return json.dumps(value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys)


JINJA = jinja2.sandbox.ImmutableSandboxedEnvironment(
    trim_blocks=True, lstrip_blocks=True, extensions=[Generation, jinja2.ext.loopcontrols]
)
JINJA.filters["tojson"] = tojson
JINJA.globals |= {"raise_exception": raise_exception, "strftime_now": lambda form: datetime.now().strftime(form)}
JINJA.globals |= {"bos_token": "<|endoftext|>", "eos_token": "<|im_end|>"}
JINJA.globals |= {"add_generation_prompt": True, "tools": None, "documents": None}
