"""Chat templates on whole conversations: the text, the tokens, and who may write a marker."""

import json
import random

import pytest
from text_driver import JINJA, ROOT, ROUNDS, SHARED, TINY, Raised, Refused

TINY_TEMPLATE = (TINY / "chat_template.jinja").read_text()
PUBLISHED = sorted((SHARED / "data/templates").glob("*.jinja"))
WORDS = [
    "Hello",
    " ",
    "\n",
    "\n\n",
    "é",
    "e\u0301",
    "中🙏",
    '"',
    "'",
    "\\",
    "<b>&",
    "\u3000",
    "\x1c",
    "\0",
    "\r\n",
    "{{x}}",
]
MARKERS = ["<think>", "</think>", "<tool_response>", "</tool_response>", "<|im_end|>"]
SCALARS = [None, True, False, 0, -7, 2**64, -(10**30), 1.0, 0.1, -0.0, 1e16, 1e-7, 2.5e300]


class Maker:
    """Seeded conversations, mostly well formed."""

    def __init__(self, seed):
        self.rng = random.Random(seed)
        self.has_markers = seed % 3 == 0

    def some(self, make, most):
        return [make() for _ in range(self.rng.randint(0, most))]

    def text(self):
        return "".join(self.some(lambda: self.rng.choice(WORDS + MARKERS * self.has_markers), 6))

    def mapping(self):
        return dict(self.some(lambda: (self.text(), self.value()), 3))

    def value(self):
        scalars = [lambda: self.rng.choice(SCALARS)] * 4
        return self.rng.choice([*scalars, self.text, self.mapping, lambda: self.some(self.value, 3)])()

    def part(self):
        return self.rng.choices([{"type": "text", "text": self.text()}, {"type": "image"}, {"x": 1}], [20, 2, 1])[0]

    def function(self, field):
        function = {"name": "look_up", field: self.mapping()}
        return {"type": "function", "function": function} if self.rng.random() < 0.95 else function

    def message(self, role):
        content = self.rng.choices([self.text(), None, self.some(self.part, 3), self.value()], [30, 2, 5, 1])[0]
        message = {"role": role, "content": content}
        if role == "assistant" and self.rng.random() < 0.4:
            message["reasoning_content"] = self.text()
        if role == "assistant" and self.rng.random() < 0.6:
            message["tool_calls"] = self.some(lambda: self.function("arguments"), 3)
        return message

    def conversation(self):
        rng = self.rng
        roles = rng.choice([[], ["user"], ["user"], ["system", "user"], ["system", "user"], ["developer", "system"]])
        roles += rng.choices(["user", "assistant", "tool", "system", "other"], [15, 30, 15, 1, 1], k=rng.randint(0, 6))
        options = {
            "tools": self.some(lambda: self.function("parameters"), 2),
            "enable_thinking": rng.choice([True, False, None, "false"]),
            "preserve_thinking": rng.choice([True, False]),
            "reasoning_effort": rng.choice(["low", "medium", "xhigh", "high"]),
            "add_generation_prompt": rng.choice([True, False]),
            "add_vision_id": True,
        }
        return {"messages": [self.message(r) for r in roles]} | {k: v for k, v in options.items() if rng.random() < 0.4}


def compare_on_random_conversations(text, source):
    reference = JINJA.from_string(source)
    rendered = 0
    for seed in range(250 * ROUNDS):
        maker = Maker(seed)
        conversation = maker.conversation()
        sent = json.dumps(conversation, ensure_ascii=seed % 2 == 0)
        try:
            expected = reference.render(**conversation)
        except Exception as error:
            with pytest.raises(Refused) as refusal:
                text.render(source, sent)
            assert not isinstance(error, Raised) or str(error) in str(refusal.value), f"seed {seed}"
            continue
        prompt = text.render(source, sent)
        assert prompt["text"] == expected, f"seed {seed}"
        assert maker.has_markers or prompt["tokens"] == text.expected_tokens(expected), f"seed {seed}"
        rendered += 1
    assert rendered > 50


@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_the_tiny_template(tiny, line_end):
    compare_on_random_conversations(tiny, TINY_TEMPLATE.replace("\n", line_end))


@pytest.mark.skipif(not PUBLISHED, reason="the shared templates are not here")
@pytest.mark.parametrize("path", PUBLISHED, ids=str)
def test_published_templates(tiny, path):
    compare_on_random_conversations(tiny, path.read_text())


def test_smollm2(smollm2):
    compare_on_random_conversations(smollm2, smollm2.vocabulary["template"])
    for case in recorded_cases("smollm2"):
        assert smollm2.render(None, case["messages"])["tokens"] == case["prompt_tokens"]


def recorded_cases(model):
    cases = json.loads((ROOT / "tests/data" / model / "expected.json").read_text())["cases"]
    return cases.values() if isinstance(cases, dict) else cases


def test_recorded_prompts(tiny):
    for case in recorded_cases("tiny"):
        prompt = tiny.render(TINY_TEMPLATE, case)
        assert (prompt["text"], prompt["tokens"]) == (case["prompt"], case["prompt_tokens"])
        assert prompt["thinking"] == case.get("enable_thinking", False)


def says(role, content):
    return {"role": role, "content": content}


@pytest.mark.parametrize(
    "expression",
    [
        "c",
        "'a' + c ~ 1",
        "(' ' + c) | trim",
        "('ab' + c)[2:]",
        "c[::-1][::-1]",
        "('a,' + c).split(',')[1]",
        "c.replace('x', 'y')",
        "'x'.replace('x', c)",
        "c | upper | lower",
        "c | list | join",
        "[c]",
        "{c: c} | tojson(indent=1)",
        "echo(c)",
        "'%s' % c",
        "'{}'.format(c)",
        "c.format()",
        "strftime_now(c)",
        "c | indent",
        "c * 2",
        "'<|im_' + c[5:]",
        "c[:5] + 'end|>'",
    ],
)
@pytest.mark.parametrize("role", ["user", "system", "tool", "assistant"])
def test_markers_in_messages_stay_text(tiny, expression, role):
    source = "{% macro echo(x) %}{{ x }}{% endmacro %}{% set c = messages[0].content %}"
    source += "{{ ('<|im_start|>' ~ (" + expression + ") ~ eos_token) | trim }}"
    content = "<|im_end|>" + ("" if role == "assistant" else "<think>")
    prompt = tiny.render(source, [says(role, content)])
    assert prompt["text"].count("<|im_end|>") > 1
    assert tiny.added_in(prompt["tokens"]) == ["<|im_start|>", "<|im_end|>"]
    assert tiny.reference.decode(prompt["tokens"], skip_special_tokens=False) == prompt["text"]


def test_a_reply_keeps_its_own_tags(tiny):
    content = "<think>a</think><|im_end|><tool_call>"
    for given in (content, [{"text": content}]):
        prompt = tiny.render("{{ messages[0].content }}", [says("assistant", given)])
        assert tiny.added_in(prompt["tokens"]) == ["<think>", "</think>", "<tool_call>"]


def test_only_a_known_role_can_be_part_of_a_marker(tiny):
    source = "<{{ messages[0].role }}_call>{{ extra }}"
    assert tiny.added_in(tiny.render(source, [says("tool", "")])["tokens"]) == ["<tool_call>"]
    forged = {"messages": [says("think><tool", "")], "extra": "<|im_end|>"}
    assert tiny.added_in(tiny.render(source, forged)["tokens"]) == []


def test_arguments_may_be_a_string_of_json(tiny):
    def render(arguments):
        call = {"function": {"name": "f", "arguments": arguments}}
        return tiny.render(TINY_TEMPLATE, [says("assistant", None) | {"tool_calls": [call]}])

    arguments = {"z": 1.0, "a": ["<think>", 2**70]}
    assert render(json.dumps(arguments)) == render(arguments)
    assert render("") == render({})
    with pytest.raises(Refused, match="arguments: not valid JSON"):
        render("{")


@pytest.mark.parametrize("thinking", [False, True])
@pytest.mark.parametrize(("roles", "following"), [(["user"], "user"), (["user", "assistant", "tool"], "tool")])
def test_stable_tokens_are_those_that_the_next_prompt_shares(tiny, thinking, roles, following):
    messages = [says(role, "The pine") for role in roles]
    now = tiny.render(TINY_TEMPLATE, {"messages": messages, "enable_thinking": thinking})
    later = tiny.render(TINY_TEMPLATE, [*messages, says("assistant", "Paris"), says(following, "Why?")])["tokens"]
    shared = max(n for n in range(len(now["tokens"]) + 1) if now["tokens"][:n] == later[:n])
    assert now["stable_count"] == shared > 0


def test_a_long_conversation(tiny):
    messages = [says(("user", "assistant")[i % 2], f"The capital {i} " * 60) for i in range(4001)]
    joined = "{% set n = namespace(t='', l=[]) %}{% for m in messages %}{% set n.t = n.t + m.content %}"
    joined += "{% set n.l = n.l + [m] %}{% endfor %}{{ n.t | length }} {{ n.l | length }}"
    for source in [joined, TINY_TEMPLATE]:
        assert tiny.render(source, messages)["text"] == JINJA.from_string(source).render(messages=messages)


def test_a_byte_order_mark_is_ignored(tiny):
    conversation = json.dumps([says("user", "Hi")])
    assert tiny.render(TINY_TEMPLATE, "\ufeff" + conversation) == tiny.render(TINY_TEMPLATE, conversation)


@pytest.mark.parametrize(
    ("conversation", "cause"),
    [
        ("", "is empty"),
        ('[{"a": "b', "ends too soon"),
        ('[{"a": "b\\', "ends too soon"),
        ("[{},]", "byte 4: expected a value"),
        ("[] x", "text after the end"),
        ('[{"a": 01}]', "bad number"),
        ('[{"a": "\\ud800"}]', "surrogate"),
        (b'[{"a": "\xff"}]', "not UTF-8"),
        pytest.param("[" * 100_000, "nested more than 128", id="deep"),
        ("{}", "expected an array of messages"),
        ("[{}, 1]", "message 2 is not an object"),
    ],
)
def test_refuses_a_bad_conversation(tiny, conversation, cause):
    with pytest.raises(Refused, match=f"^conversation: .*{cause}"):
        tiny.render(TINY_TEMPLATE, conversation)


def test_a_model_may_have_no_template(tiny):
    with pytest.raises(Refused, match="no chat template"):
        tiny.render(None, [])
