"""Formats, strict tools and forced calls in each protocol, judged by jsonschema."""

import json
import os
import random

import jsonschema
import pytest
from harness import FRANCE, SANITIZED, SHARED
from serving import ARGUMENTS, TOOLS, WEATHER, Server, streamed, user

SCHEMAS = 200 if os.environ.get("SPRIG_FULL") or not SANITIZED else 8
PLACE = {
    "type": "object",
    "properties": {"city": {"type": "string", "maxLength": 8}, "big": {"type": "boolean"}},
    "required": ["city", "big"],
    "additionalProperties": False,
}


def response_format(schema):
    return {"type": "json_schema", "json_schema": {"name": "reply", "schema": schema}}


def tool(name, schema, **more):
    return {"type": "function", "function": {"name": name, "parameters": schema} | more}


def arguments(message):
    return [json.loads(call["function"]["arguments"]) for call in message["tool_calls"]]


def random_object(rng, depth):
    properties = {
        name: random_schema(rng, depth - 1) for name in rng.sample(["a", "b", "é", "city"], rng.randint(1, 3))
    }
    return {"type": "object", "properties": properties, "required": list(properties)[:2], "additionalProperties": False}


def random_schema(rng, depth):
    least = rng.randint(0, 2)
    simple = [
        {"type": "string", "minLength": least, "maxLength": least + 4},
        {"type": rng.choice(["integer", "number", "boolean", "null"])},
        {"type": ["string", "null"], "maxLength": 3},
        {"enum": rng.sample(["1", 1, "True", None, 0.5, [1], {"k": "v"}], 3)},
        {"const": rng.choice(["x", 2, False])},
        {"$ref": "#/$defs/shared"},
    ]
    kind = rng.randrange(len(simple) + 4 * (depth > 0))
    if kind < len(simple):
        return simple[kind]
    if kind == len(simple):
        return {"type": "array", "items": random_schema(rng, depth - 1), "minItems": least, "maxItems": least + 1}
    if kind == len(simple) + 1:
        return {"anyOf": [random_schema(rng, depth - 1) for _ in range(2)]}
    return random_object(rng, depth)


def test_random_schemas(server, plain):
    """Every second one is a tool's, whose arguments also have to survive being written without quotes."""
    finished = 0
    for seed in range(SCHEMAS):
        rng = random.Random(seed)
        schema = (random_object if seed % 2 else random_schema)(rng, 2) | {"$defs": {"shared": {"enum": [1, "two"]}}}
        fields = {"temperature": 1, "seed": seed, "max_tokens": 120}
        if seed % 2:
            fields |= {
                "tools": [tool("f", schema, strict=True)],
                "tool_choice": "required",
                "parallel_tool_calls": False,
            }
        else:
            fields["response_format"] = response_format(schema)
        choices = [each.chat("Describe Peru in JSON.", **fields)["choices"][0] for each in (server, plain)]
        texts = [
            c["message"]["tool_calls"][0]["function"]["arguments"] if seed % 2 else c["message"]["content"]
            for c in choices
        ]
        assert texts[0] == texts[1], seed
        if choices[0]["finish_reason"] != "length":
            assert jsonschema.Draft202012Validator(schema).is_valid(json.loads(texts[0])), (seed, texts[0], schema)
            finished += 1
    assert finished > 0.7 * SCHEMAS


@pytest.mark.parametrize("thinking", [{"enable_thinking": True}, {"thinking_budget": 2}])
def test_the_constraint_starts_after_the_reasoning(thinking, server):
    fields = thinking | {"response_format": response_format(PLACE)}
    message = server.say(FRANCE, **fields)
    assert "The user asks about France.".startswith(message["reasoning_content"].rstrip())
    jsonschema.validate(json.loads(message["content"]), PLACE)
    assert streamed(server.stream(FRANCE, **fields)) == message["content"]


def test_a_template_that_leaves_the_reasoning_to_the_model():
    path = SHARED / "data" / "templates" / "qwen3.jinja"
    if not path.exists():
        pytest.skip("the real templates are only in the shared data")
    with Server("--chat-template", path) as server:
        message = server.say(FRANCE, response_format=response_format(PLACE), thinking_budget=20)
        assert message["reasoning_content"]
        jsonschema.validate(json.loads(message["content"]), PLACE)


def test_json_object(server):
    message = server.say("Describe Peru in JSON.", response_format={"type": "json_object"})
    assert json.loads(message["content"]) == {"country": "Peru", "capital": "Lima"}


def test_tool_choices(server):
    tools = [*TOOLS, tool("locate", PLACE | {"patternProperties": {}})]
    named = server.say(WEATHER, tools=tools, tool_choice={"type": "function", "function": {"name": "locate"}})
    assert named["tool_calls"][0]["function"]["name"] == "locate"
    jsonschema.validate(arguments(named)[0], PLACE)
    strict = [tool("get_weather", TOOLS[0]["function"]["parameters"], strict=True)]
    assert arguments(server.say(WEATHER, tools=strict)) == [ARGUMENTS]
    assert arguments(server.say(WEATHER, tools=TOOLS, response_format=response_format(PLACE))) == [ARGUMENTS]
    assert "tool_calls" not in server.say(FRANCE, tools=strict)
    jsonschema.validate(arguments(server.say(FRANCE, tools=[tool("locate", PLACE)], tool_choice="required"))[0], PLACE)


def test_the_other_protocols(server):
    shape = {"type": "json_schema", "schema": PLACE}
    body = {"messages": [user(FRANCE)], "temperature": 0}
    text = server.json("/v1/messages", body | {"output_config": {"format": shape}})["content"][0]["text"]
    jsonschema.validate(json.loads(text), PLACE)
    reply = server.json("/v1/responses", {"input": FRANCE, "temperature": 0, "text": {"format": shape}})
    assert reply["output"][0]["content"][0]["text"] == text
    for choice in ({"type": "any"}, {"type": "tool", "name": "locate"}):
        forced = body | {"tools": [{"name": "locate", "input_schema": PLACE}], "tool_choice": choice}
        jsonschema.validate(server.json("/v1/messages", forced)["content"][0]["input"], PLACE)


def test_refused_schemas(server):
    deep = {"type": "integer"}
    for _ in range(40):
        deep = {"type": "array", "items": deep}
    for schema, words in [({"pattern": "a"}, "pattern"), (deep, "32"), ({"const": "x" * 300_000}, "256")]:
        assert words in server.chat(FRANCE, response_format=response_format(schema), status=400)["error"]["message"]
    strict = [tool("f", {"properties": {"a": {"minimum": 1}}}, strict=True)]
    assert "minimum" in server.chat(FRANCE, tools=strict, status=400)["error"]["message"]
