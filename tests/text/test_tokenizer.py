"""The tokenizer against Hugging Face's."""

import json
import random

import pytest
from text_driver import ADD_BOS, GPT2_PATTERN, ROOT, ROUNDS, Refused, Text, tiny_definition

FRAGMENTS = [
    *"abeinost AZ019.,!'<|>\n\r\t\0\x04\x0b\x0c\x1c\x1f\x7f\x85\xa0\xad\u1680\u180e\u2003\u200b\u2028\u3000\ufeff",
    *"éßſİKÅ²½٣ह्िน้ำ中こ각\u1100\u1161\u11a7\u11a8\u0301\u0323\u0327\u0344\u0958\u0f73🙏\U0001d160\U0010ffff",
    *["'S", "'ll", "'Ve", "  ", "\r\n", " the", "The capital of France", "2026", "\n\n"],
    *["<think>", "</think>", "<|im_end|>", "<|im_start|>", "<|im_", "<tool_call", "<<|endoftext|>>"],
]
PRINTABLE_BYTES = [*range(0x21, 0x7F), *range(0xA1, 0xAD), *range(0xAE, 0x100)]
BYTE_SPELLED = {chr(byte): byte for byte in PRINTABLE_BYTES}
BYTE_SPELLED |= {chr(0x100 + i): byte for i, byte in enumerate(sorted(set(range(0x100)) - set(PRINTABLE_BYTES)))}
CONTINUATION_BYTES = range(0x80, 0xC0)


def compare_on_random_text(text):
    for seed in range(1500 * ROUNDS):
        rng = random.Random(seed)
        sample = "".join(rng.choices(rng.sample(FRAGMENTS, rng.randint(1, 30)), k=rng.randint(0, 40)))
        assert text.tokenize(sample) == text.expected_tokens(sample), f"seed {seed}: {sample!r}"


@pytest.mark.parametrize("model", ["tiny", "smollm2"])
def test_matches_the_reference(request, model):
    text = request.getfixturevalue(model)
    for case in json.loads((ROOT / "tests/data" / model / "expected.json").read_text())["tokenizer"]:
        assert text.tokenize(case["text"]) == case["tokens"]
    compare_on_random_text(text)


def can_be_neighbours(left, right):
    """Whether two bytes, as byte-level BPE spells them, can follow each other in UTF-8."""
    first, second = BYTE_SPELLED[left], BYTE_SPELLED[right]
    if first < 0x80:
        return second not in CONTINUATION_BYTES
    return first in CONTINUATION_BYTES or second in CONTINUATION_BYTES


def with_every_pair():
    """Any two neighbouring bytes can merge, so a cut in the wrong place changes the tokens."""
    definition = tiny_definition()
    alphabet = [token for token in definition["model"]["vocab"] if len(token) == 1 and token != "Ą"]
    # With the pairs that no text holds too, the reference's perfect hash takes many tries to build, and can run out.
    merges = [[left, right] for left in alphabet for right in alphabet if can_be_neighbours(left, right)]
    merges += [["aa", "aa"], ["ĠĠ", "ĠĠ"]]
    random.Random(1).shuffle(merges)
    tokens = alphabet + ["".join(merge) for merge in merges] + ["Ġthe"]
    definition["model"] |= {"vocab": {token: i for i, token in enumerate(tokens)}, "merges": merges}
    for i, added in enumerate(definition["added_tokens"]):
        added["id"] = len(tokens) + i
    return definition


@pytest.mark.parametrize("style", ["qwen", "digits first", "whole pieces"])
def test_other_vocabularies(style):
    definition = with_every_pair()
    definition["model"]["ignore_merges"] = style == "whole pieces"
    if style == "digits first":
        steps = definition["pre_tokenizer"]["pretokenizers"]
        steps[0]["pattern"]["Regex"] = GPT2_PATTERN
        steps.insert(0, {"type": "Digits", "individual_digits": True})
        definition["normalizer"] = None
    with Text(definition) as text:
        compare_on_random_text(text)


def test_very_long_runs():
    with Text(with_every_pair()) as text:
        for unit in ["a", " ", "\n", " \n", "!", "\u0301\u0323", "\u3000"]:
            # At a megabyte, the reference runs out of stack.
            sample = unit * (100_000 // len(unit.encode())) + "x"
            assert text.tokenize(sample) == text.expected_tokens(sample), repr(unit)
        four_spaces = text.vocabulary["tokens"].index("ĠĠĠĠ")
        assert text.tokenize(" " * 2**20) == [four_spaces] * 2**18


def test_flags(tiny):
    plain = tiny.tokenize("<think><|im_end|>", flags=ADD_BOS)
    assert tiny.added_in(plain) == []
    assert tiny.reference.decode(plain) == "<think><|im_end|>"
    with Text(tiny_definition(), add_bos=1) as text:
        assert text.tokenize("a", flags=ADD_BOS) == [text.vocabulary["bos"], *text.tokenize("a")]


@pytest.mark.parametrize("bad", [b"\xff", b"\xc3", b"\xc0\x80", b"\xed\xa0\x80", b"\xf4\x90\x80\x80"])
def test_refuses_text_that_is_not_utf8(tiny, bad):
    with pytest.raises(Refused, match="not UTF-8 at byte 2"):
        tiny.tokenize(b"ab" + bad)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"merges": ["a", "absent"]}, "merge 0 needs a token"),
        ({"patterns": ["(a"]}, "bad split pattern"),
        ({"patterns": ["a"] * 17}, "more than 16"),
        ({"patterns": ["(a|aa)+b|c"]}, "backtracks too much"),
        ({"patterns": ["a" * 16385]}, "longer than 16384 bytes"),
        ({"patterns": [r"(a+)\1b"]}, "may not have a back reference"),
        ({"patterns": [r"\x{1234}a{257,}b"]}, "over 256 repeats"),
        ({"tokens": ["a" * 257], "kinds": "\2"}, "longer than 256 bytes"),
        ({"tokens": ["a" * 5000]}, "token 0 is longer"),
        ({"add_bos": 1, "bos": 10**6}, "BOS id"),
    ],
)
def test_refuses_a_bad_vocabulary(changes, cause):
    with pytest.raises(Refused, match=cause), Text(tiny_definition(), **changes) as text:
        text.tokenize("a" * 200 + "!b")


@pytest.mark.parametrize("pattern", ["a*+[bc]", "(?=.*$)a", r"(?:a|\x{1234})+?\d"])
def test_a_pattern_cannot_take_quadratic_time(pattern):
    with pytest.raises(Refused, match="backtracks too much"), Text(tiny_definition(), patterns=[pattern]) as text:
        text.tokenize("a" * 200_000)
