"""Tokens back into reasoning and answer."""

import random

import pytest
from text_driver import ROUNDS, Text, tiny_definition

ANSWER, THINKING, RAW = range(3)


def reply(text, tokens, mode):
    parts = text.ask(tokens=tokens, mode=mode)["parts"]
    return tuple("".join(part for reasoning, part in parts if reasoning == wanted) for wanted in (True, False))


@pytest.mark.parametrize(
    ("written", "mode", "expected"),
    [
        ("Hm.\n</think>\n\nYes.\n<|im_end|>", THINKING, ("Hm.\n", "Yes.\n")),
        ("Never closed é", THINKING, ("Never closed é", "")),
        ("a</think>\n \nb</think>c", THINKING, ("a", " \nb</think>c")),
        ("<think>a</think>\nb", ANSWER, ("a", "b")),
        ("\nA <think> tag<tool_call>", ANSWER, ("", "\nA <think> tag<tool_call>")),
        ("<think>a</think>\nb<|im_end|>", RAW, ("", "<think>a</think>\nb")),
    ],
)
def test_reasoning_is_kept_apart(tiny, written, mode, expected):
    assert reply(tiny, tiny.expected_tokens(written), mode) == expected


def test_bad_bytes_are_replaced_as_the_reference_does(tiny):
    vocabulary = tiny.vocabulary["tokens"]
    high_bytes = [i for i, token in enumerate(vocabulary) if len(token) == 1 and token > "~"]
    awkward = [vocabulary.index(token) for token in "àíðôÂĢĲł¿a"]
    for seed in range(2000 * ROUNDS):
        rng = random.Random(seed)
        tokens = rng.choices(rng.choice([high_bytes, awkward, range(700)]), k=rng.randint(0, 12))
        assert reply(tiny, tokens, RAW) == ("", tiny.reference.decode(tokens)), f"seed {seed}"


def test_a_cut_character_stays_in_the_reasoning(tiny):
    tokens = tiny.expected_tokens("é")[:1] + tiny.expected_tokens("</think>a")
    assert reply(tiny, tokens, THINKING) == ("\ufffd", "a")


def test_padding_gives_no_text(tiny):
    assert reply(tiny, [-1, len(tiny.vocabulary["tokens"]) - 1, 10**6], ANSWER) == ("", "")


@pytest.mark.parametrize("mode", [ANSWER, THINKING])
def test_a_vocabulary_without_tags_only_answers(mode):
    definition = tiny_definition()
    definition["added_tokens"] = [token for token in definition["added_tokens"] if token["special"]]
    with Text(definition) as text:
        assert reply(text, text.expected_tokens("<think>a</think>"), mode) == ("", "<think>a</think>")
        assert not text.render("<think>\n", [])["thinking"]
