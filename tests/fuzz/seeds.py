"""seeds.py TARGET FOLDER: writes a target's first inputs in FOLDER, and its dictionary in FOLDER.dict."""

import json
import re
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
sys.path += [str(ROOT / "tests" / folder) for folder in ("formats", "grammar")]

import model_seeds  # noqa: E402
from model_seeds import compact  # noqa: E402
from random_schemas import random_parameters, random_schema  # noqa: E402

PARAMETERS = {
    "type": "object",
    "properties": {"s": {"type": "string"}, "n": {"$ref": "#/$defs/n"}, "x": {"anyOf": [{"enum": [1, "a"]}, {}]}},
    "required": ["s"],
    "$defs": {"n": {"type": ["integer", "null"]}},
}
FUNCTION = {"name": "f", "parameters": PARAMETERS}
TOOLS = [{"type": "function", "function": FUNCTION}]
CALL = "<tool_call>\n<function=f>\n<parameter=s>\né\n</parameter>\n"
CALL += "<parameter=n>\n12\n</parameter>\n</function>\n</tool_call>"
USER = {"role": "user", "content": "Hi"}
MESSAGES = [
    {"role": "system", "content": [{"type": "text", "text": "S"}]},
    USER,
    {
        "role": "assistant",
        "content": "<think>r</think>a",
        "tool_calls": [{"id": id, "function": {"name": "f", "arguments": '{"s":1}'}} for id in "ab"],
    },
    *({"role": "tool", "tool_call_id": id, "content": "1"} for id in "ba"),
]


def spell(*parts):
    return model_seeds.spell(*(part.encode() if isinstance(part, str) else part for part in parts))


def pipeline():
    for path in sorted((ROOT / "configs").glob("*.yaml")):
        yield re.sub(r" *#.*", "", path.read_text()).encode()
    text = "backend: [&c {plugin: cpu, options: {threads: 2}}, *c]\nformats: {ninfer: {hadamard_block: 8K}}\n"
    text += "drafter:\n  0: {head: ~/h.npz, cutoff: none}\nsampling: {top_p: .5, top_k: 3}\nplugin_path: [a, /b]\n"
    text += 'server:\n  host: "h"\n  port: 1\n  api_key: |\n    k\nmodel: hf:a/b\n'
    yield spell(text, "backend.1.threads\n3", "drafter\n[mtp, {plugin: lookup}]", "model\n~/m")
    yield text.encode("utf-16")


def jinja():
    variables = {"messages": [], "n": 5, "s": " Héllo wO-o'e\u3000Σ 🙏\n", "l": [3, 1, 2]}
    variables |= {"d": {"b": [1.0, None], "items": "é"}, "people": [{"name": "Bo", "age": 40}]}
    cases = (ROOT / "tests/text/jinja_cases.txt").read_text().splitlines()
    for case in cases[: cases.index("{{ nothing.a }}")]:
        yield spell(case, compact(variables))
    template = (ROOT / "tests/data/tiny/mlx-4bit/chat_template.jinja").read_text()
    yield spell(template, compact({"messages": MESSAGES, "tools": TOOLS}))


def tokenizer():
    texts = ["The tree's 12 pots\r\n\n  grew.", "e\u0301\u0323 각 \u1100\u1161\u11a8 \u0f73 🙏", "<|im_end|><think>a"]
    yield from (text.encode() for text in texts)
    tokens = "0a\n0b\n0ab\n0Ġ\n0Ġab\n1<e>\n2<ee>\n3\n2</think>\n0Ã\n0©\n0Ã©"
    for pattern, switches in [(r" ?\p{L}+|\s+(?!\S)|[^\s\d]", "7"), ("\\d{1,3}\n(?i:a|b)+", "0"), ("", "4")]:
        yield spell("ab abé<e>1<ee> b", pattern, tokens, "a\nb\nĠ\nab\nÃ\n©", switches)


def tool_calls():
    as_json = '<tool_call>\n{"name": "f", "arguments": {"s": "a", "n": [1.5]}}\n</tool_call>'
    loose = "<tool_call><function=f><parameter=x>True</parameter></function><function=g></function></tool_call> b"
    for reasoning, answer in [("", "a " + CALL), (CALL, "b"), ("r", as_json), (as_json, loose), ("", CALL[:60])]:
        yield spell(compact(TOOLS), reasoning, answer)
    yield spell(compact(TOOLS), "", CALL[:70], "cut short")
    branches = {"anyOf": [{"$ref": "#/$defs/a"}, {"oneOf": [PARAMETERS, {}]}], "$defs": {"a": {"required": ["x"]}}}
    yield spell(compact([{"function": FUNCTION | {"parameters": branches}}]), "", CALL)


def schema():
    yield from (compact(random_schema(seed)) for seed in range(40))
    for seed in range(8):
        yield spell(compact(random_parameters(seed)), "<tool_call>\n<function=f>\n", str(seed))
    yield spell(compact(PARAMETERS), CALL, "6")
    yield spell(compact(PARAMETERS), '{"s": "\\u00e9\\ud83d\\ude00", "x": [-1.5e3, {"a": null}]')


def request():
    def post(path, **body):
        return path.encode() + b"\n" + compact(body)

    chat, parameters = "/v1/chat/completions", {"type": "object"}
    format = {"type": "json_schema", "schema": parameters}
    yield post(chat, messages=MESSAGES, tools=TOOLS, tool_choice={"type": "function", "function": {"name": "f"}})
    yield post(chat, messages=[USER], stream=True, stream_options={"include_usage": True}, stop=["a"], seed=1, top_k=2)
    yield post(chat, messages=[USER], response_format=format, logit_bias={"1": 2}, logprobs=True, top_logprobs=2)
    yield post(chat, messages=[USER], reasoning_effort="low", chat_template_kwargs={"thinking_budget": 4}, top_p=0.5)
    yield post("/v1/completions", prompt=[1, 2], max_tokens=3, logprobs=1, temperature=0)
    yield post("/tokenize", content="Hi<think>", parse_special=False, add_special=True)

    said = [{"type": "thinking", "thinking": "r"}, {"type": "tool_use", "id": "a", "name": "f", "input": {}}]
    result = [
        {"type": "tool_result", "tool_use_id": "a", "content": [{"type": "image"}]},
        {"type": "text", "text": "b"},
    ]
    turns = [USER, {"role": "assistant", "content": said}, {"role": "user", "content": result}]
    tools = [{"name": "f", "input_schema": parameters, "strict": True}]
    yield post("/v1/messages", messages=turns, system="S", tools=tools, tool_choice={"type": "any"}, stream=True)
    thinking = {"type": "enabled", "budget_tokens": 9}
    yield post("/v1/messages", messages=[USER], thinking=thinking, output_config={"format": format, "effort": "max"})
    yield post(
        "/v1/messages/count_tokens", messages=[USER, {"role": "assistant", "content": "a"}], stop_sequences=["a"]
    )

    items = [USER, {"type": "reasoning", "summary": [{"text": "r"}]}]
    items += [{"type": "function_call", "call_id": "a", "namespace": "n", "name": "f", "arguments": "{}"}]
    items += [{"type": "function_call_output", "call_id": "a", "output": "1"}]
    tools = [{"type": "namespace", "name": "n", "tools": [{"type": "function", "name": "f", "parameters": parameters}]}]
    tools += [{"type": "custom", "name": "c", "format": {"type": "grammar", "syntax": "lark", "definition": "d"}}]
    yield post("/v1/responses", input=items, tools=tools, tool_choice={"type": "function", "name": "f"}, stream=True)
    yield spell(
        post("/v1/responses", input="Hi", instructions="S", text={"format": format}, metadata={"a": "b"}),
        post("/v1/responses/input_tokens", previous_response_id="resp_1", reasoning={"effort": "high"}),
    )


# Each target's seeds, and the sources whose strings make its dictionary.
TARGETS = {
    "gguf": (model_seeds.gguf, ["formats/gguf/*.c", "formats/common/architecture.c"]),
    "ninfer": (model_seeds.ninfer, ["formats/ninfer/*.[ch]", "formats/common/hf_config.c", "formats/common/blocks.c"]),
    "npz": (model_seeds.npz, ["formats/npz/*.[ch]"]),
    "safetensors": (model_seeds.safetensors, ["formats/safetensors/*.[ch]", "formats/common/hf_*.c"]),
    "pipeline": (pipeline, ["core/pipeline/settings.c", "core/pipeline/choices.c", "core/pipeline/document.c"]),
    "jinja": (jinja, ["core/text/jinja/*.c", "core/text/conversation.c"]),
    "tokenizer": (tokenizer, ["formats/gguf/tokenizer.c", "core/text/tokenizer.c"]),
    "tool_calls": (tool_calls, ["core/text/tool_calls*.c"]),
    "schema": (schema, ["core/text/grammar/*.c"]),
    "request": (request, ["tools/server/*.c"]),
}


def write(target, folder):
    seeds, patterns = TARGETS[target]
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (folder / f"seed-{number:02}").write_bytes(seed)
    sources = "".join(path.read_text() for pattern in patterns for path in ROOT.glob(pattern))
    words = {word.strip() for word in re.findall(r'"((?:[^"\\\n]|\\.)*)"', sources)}
    words = {word for word in words if re.fullmatch(r"[!#-\[\]-~]{2,48}", word)}
    if target in ("ninfer", "safetensors", "schema", "request"):
        words |= {f'"{word}":1,' for word in words}
    folder.with_suffix(".dict").write_text("".join(json.dumps(word) + "\n" for word in sorted(words)))


if __name__ == "__main__":
    write(sys.argv[1], Path(sys.argv[2]))
