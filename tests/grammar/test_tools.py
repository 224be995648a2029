"""The masks of tool calls, read back by a parser of the test's own and by Sprig's, and judged by jsonschema."""

import json
import re

import pytest
from grammar_driver import Refused, strict_loads
from harness import SANITIZED, slow
from jsonschema import Draft202012Validator as Validator
from random_schemas import random_branches, random_parameters

CALL = re.compile(
    r"<tool_call>\n<function=([^>]+)>\n((?:<parameter=[^>]+>\n.*?\n</parameter>\n)*?)</function>\n</tool_call>", re.S
)
PARAMETER = re.compile(r"<parameter=([^>]+)>\n(.*?)\n</parameter>\n", re.S)
WEATHER = {
    "properties": {
        "city": {"type": "string", "minLength": 1, "maxLength": 20},
        "days": {"type": "integer"},
        "unit": {"enum": ["C", "", 'say "F"']},
        "where": {"type": ["object", "string"], "properties": {"x": {"type": "number"}, "y": {"type": "string"}}},
    },
    "required": ["city"],
}
TOOLS = {"weather": WEATHER, "weather_now": None, "free": {"type": "object"}}


def call(name, *pairs, **arguments):
    body = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in (*pairs, *arguments.items()))
    return f"<tool_call>\n<function={name}>\n{body}</function>\n</tool_call>"


def read_value(text, schema, key):
    """JSON if it is a value that the parameter allows and not a string, and otherwise the raw text."""
    part = schema["properties"].get(key, schema.get("additionalProperties", True))
    try:
        value = strict_loads({"True": "true", "False": "false", "None": "null"}.get(text, text))
    except (ValueError, AssertionError):
        return text
    allowed = Validator({"anyOf": [part], "$defs": schema["$defs"]}).is_valid(value)
    return value if allowed and not isinstance(value, str) else text


@pytest.mark.parametrize("seeds", [range(20 if SANITIZED else 150), pytest.param(range(150, 2000), marks=slow)])
def test_random_calls_satisfy_random_schemas(driver, seeds):
    finished = 0
    for seed in seeds:
        tools = {"a": random_parameters(seed), "ab": random_parameters(seed + 10000)}
        required, parallel = seed % 2 == 0, seed % 3 == 0
        for reply in driver.replies([seed] * 3, tools=tools, required=required, parallel=parallel):
            prose, opening, rest = reply.decode().partition("<tool_call>")
            calls = list(CALL.finditer(opening + rest))
            assert "\n".join(found[0] for found in calls) == opening + rest, (seed, reply)
            assert (not required or (calls and not prose)) and (parallel or len(calls) <= 1), (seed, reply)
            for found in calls:
                schema, pairs = tools[found[1]], PARAMETER.findall(found[2])
                arguments = {key: read_value(text, schema, key) for key, text in pairs}
                assert len(arguments) == len(pairs) and Validator(schema).is_valid(arguments), (seed, schema, reply)
                finished += 1
    assert finished > 2 * len(seeds)


@pytest.mark.parametrize(
    ("text", "allowed"),
    [
        (call("weather", city="Oslo"), True),
        (call("weather", days=-3, unit='say "F"', city='"a"\n\\ <b>é\n'), True),
        (call("weather", city="x" * 20, unit="", where='{"y": "\\n", "x": 1.5}'), True),
        (call("weather", city="\n</parameter", where="near {here}"), True),
        (call("weather_now"), True),
        (call("free", a="[1]", b="text"), True),
        ("", False),
        ("Well. " + call("weather_now"), False),
        (call("weather_now") + "\n", False),
        (call("weather_now") + "\n" + call("weather_now"), False),
        (call("weathe"), False),
        (call("weather_now", a=1), False),
        (call("weather", days=3), False),
        (call("weather", city=""), False),
        (call("weather", city="x" * 21), False),
        (call("weather", city="a</parameter>"), False),
        (call("weather", city="a", days="1.5"), False),
        (call("weather", city="a", unit='"C"'), False),
        (call("weather", city="a", where='{"x": "far"}'), False),
        (call("weather", city="a", where=' {"x": "far"}'), False),
        (call("weather", ("city", "b"), city="a"), False),
        (call("free", ("a", 1), a=2), False),
        (call("free", ("", 1)), False),
    ],
)
def test_a_required_call(driver, text, allowed):
    assert driver.allows(text, tools=TOOLS, required=True) == allowed


def test_free_text_with_strict_calls(driver):
    good, bad = call("weather", city="Oslo"), call("weather")
    for text in ["", "a <tool> <<tool_call é", good, f"Let me look.\n\n{good}\n{good}"]:
        assert driver.allows(text, tools=TOOLS, parallel=True), text
    for text in ["<<tool_call>", bad, f"Look: {good}\n{bad}", good + " Done.", b"\xc3"]:
        assert not driver.allows(text, tools=TOOLS, parallel=True), text


def test_calls_wait_for_the_end_of_the_reasoning(driver):
    request = {"tools": TOOLS, "required": True, "thinking": True}
    assert driver.allows("Hm.</think>\n\n" + call("weather_now"), **request)
    opening = [driver.ids[b"a"], driver.ids[b"<tool_call>"]]
    assert driver.ask([opening], **request) == [1]


def test_calls_or_an_answer_in_json(driver):
    request = {"tools": TOOLS, "schema": {"type": "array"}}
    assert driver.allows("[1]", **request) and driver.allows(call("weather_now"), **request)
    assert not driver.allows("text", **request) and not driver.allows("[1]", required=True, **request)


def test_a_lenient_tool_keeps_what_is_implemented(driver):
    properties = {
        "n": {"type": "integer", "minimum": 5, "required": True},
        "list": {"type": "array", "prefixItems": [{}], "items": False},
        "other": {"$ref": "elsewhere.json"},
    }
    request = {"tools": {"t": {"properties": properties}}, "required": True}
    with pytest.raises(Refused, match="tool t: the keyword `minimum` at #/properties/n is not supported"):
        driver.ask(**request)
    assert driver.allows(call("t", n=1, list="[1]", other="x"), lenient=True, **request)
    assert not driver.allows(call("t", n="x"), lenient=True, **request)


@pytest.mark.parametrize(
    ("tools", "words"),
    [
        ({"f" * 257: None}, "256"),
        ({}, "takes 1 to 1024"),
        ({str(i): None for i in range(1025)}, "takes 1 to 1024"),
        ({"a>b": None}, "tool 1: a name is"),
        ({"t": {"type": "string"}}, "tool t: no arguments can satisfy"),
        ({"t": {"required": ["a>b"]}}, "tool t: no arguments can satisfy"),
        ({"t": {"const": {}}}, "tool t: `const` is not supported"),
    ],
)
def test_refusals(driver, tools, words):
    with pytest.raises(Refused, match=words):
        driver.ask(tools=tools)


STRING, INTEGER = {"type": "string"}, {"type": "integer"}


def closed(**properties):
    return {"properties": properties, "required": list(properties), "additionalProperties": False}


def round_trip(driver, schema, name="f", **arguments):
    """The arguments that are read from a call that the grammar allows."""
    text, tools = call(name, **arguments), {name: schema}
    assert driver.allows(text, tools=tools, required=True)
    answer, [(called, read)] = driver.read(text, tools)
    assert (answer, called, list(read)) == ("", name, list(arguments))
    return read


BY_KIND = [closed(kind={"const": "name"}, v=STRING), closed(kind={"const": "id"}, v=INTEGER)]


@pytest.mark.parametrize("branches", [BY_KIND, BY_KIND[::-1]])
def test_a_value_is_typed_by_the_branch_that_the_call_satisfies(driver, branches):
    for kind, value in [("id", 42), ("name", "42")]:
        expected = {"kind": kind, "v": value}
        assert round_trip(driver, {"anyOf": branches}, kind=kind, v=42) == expected
        assert round_trip(driver, {"anyOf": branches}, v=42, kind=kind) == expected
        incomplete = {"oneOf": branches, "required": ["absent"]}
        assert driver.read(call("f", v=42, kind=kind), {"f": incomplete}) == ("", [("f", expected)])


def test_every_part_of_the_schema_has_a_say_in_a_type(driver):
    assert round_trip(driver, {"anyOf": [closed(v=STRING | {"maxLength": 1}), closed(v=INTEGER)]}, v=42) == {"v": 42}
    assert round_trip(driver, closed(v={}) | {"$ref": "#/$defs/a", "$defs": {"a": closed(v=STRING)}}, v=1) == {"v": "1"}
    assert round_trip(driver, closed(v={"enum": ["[1]", [2]]}), v="[1]") == {"v": "[1]"}
    open_branches = {"anyOf": [{"properties": {key: INTEGER}} for key in "ab"]}
    assert driver.read(call("f", a=1, b=2), {"f": open_branches}) == ("", [("f", {"a": 1, "b": 2})])


OPEN, OSLO = "<tool_call>\n<function=f>\n<parameter=c>\nOslo", ("f", {"c": "Oslo"})


@pytest.mark.parametrize(
    ("rest", "answer", "calls"),
    [
        ("\n</function>\n</tool_call>", "", [OSLO]),
        ("</function>", "", [OSLO]),
        ("\n</tool_call>\n", "", [OSLO]),
        ("\n</parameter>\n</tool_call>\nDone.", "\nDone.", [OSLO]),
        ("\n</parameter>\n</tool_call>\n" + call("f", c="Oslo"), "", [OSLO, OSLO]),
        ("\n</parameter>\n" + call("f", c="Oslo"), "", [OSLO, OSLO]),
        ("</parameter>\n<parameter=n>\n1\n</parameter>\n</function>\n</tool_call>", "", [("f", {"c": "Oslo", "n": 1})]),
    ],
)
def test_missing_and_misplaced_closing_tags(driver, rest, answer, calls):
    assert driver.read(OPEN + rest, {"f": closed(c=STRING, n=INTEGER)}) == (answer, calls)


@pytest.mark.parametrize(
    "text", ["close with </parameter>\n</function>\nand more", "a</parameter>\n<parameter=other>b"]
)
def test_a_closing_tag_that_only_ends_a_line_may_be_quoted(driver, text):
    assert driver.read(call("f", c=text), {"f": closed(c=STRING)}) == ("", [("f", {"c": text})])


def test_an_array_before_inline_closing_tags_leaves_the_next_call_alone(driver):
    one = "<tool_call>\n<function=f>\n<parameter=c>\n[1]</parameter></function></tool_call>"
    assert driver.read(f"{one}\n{one}", {"f": closed(c={"type": "array"})}) == ("", [("f", {"c": [1]})] * 2)


def test_long_enums_count_against_the_search_for_a_branch(driver):
    """Uncounted, they would take hours."""
    schema = {"properties": {"n": {"const": 1, "oneOf": [{"$ref": "#/$defs/e"}] * 250}}}
    schema |= {"$defs": {"e": {"enum": [0, 1] * 5000}}, "allOf": [{"anyOf": [{"required": ["z"]}] * 2}] * 18}
    assert driver.read(call("f", n=1), {"f": schema}) == ("", [("f", {"n": 1})])


def test_markup_in_a_well_formed_value_is_kept(driver):
    text = "a\n</function>\n</tool_call>\n<tool_call>\n<function=f>\n<parameter=n>\n</function>\n</tool_call>"
    assert round_trip(driver, closed(c=STRING), c=text) == {"c": text}
    items = ["</parameter><parameter=n>", "</parameter></function></tool_call>", "</parameter></tool_call>"]
    assert round_trip(driver, closed(c={"type": "array"}), c=json.dumps(items)) == {"c": items}


@pytest.mark.parametrize("value", [True, False, None])
def test_an_argument_may_be_spelt_as_the_template_does(driver, value):
    for schema in ({"type": ["boolean", "null"]}, {"const": value}, {}):
        assert round_trip(driver, closed(v=schema), v=value)["v"] is value
    for schema, text in [(INTEGER, value), ({"enum": [not value]}, value), ({"type": "array"}, [value])]:
        assert not driver.allows(call("f", v=text), tools={"f": closed(v=schema)}, required=True)


@pytest.mark.parametrize("key", ["DateSent<", "k" * 300], ids=["bracket", "long"])
def test_every_name_that_may_be_written_is_read(driver, key):
    arguments = {key: 1, "n": 2}
    for schema in (closed(**dict.fromkeys(arguments, INTEGER)), {"additionalProperties": INTEGER}):
        assert round_trip(driver, schema, key[:256], **arguments) == arguments


def test_a_tag_is_no_name_for_a_function(driver):
    text = "<tool_call><function=</tool_call>"
    assert driver.read(text, TOOLS) == (text, [])


@pytest.mark.parametrize("seeds", [range(10 if SANITIZED else 60), pytest.param(range(60, 2000), marks=slow)])
def test_random_calls_are_read_as_valid_arguments(driver, seeds):
    for seed in seeds:
        schema = random_branches(seed)
        for reply in driver.replies([seed] * 3, tools={"f": schema}, required=True):
            answer, [(_, arguments)] = driver.read(reply.decode(), {"f": schema})
            assert not answer and Validator(schema).is_valid(arguments), (seed, schema, reply)


def test_the_keys_of_a_call_in_json(driver):
    for key in ("arguments", "parameters", "input"):
        text = f"<tool_call>\n{json.dumps({'name': 'f', key: {'c': 'Oslo'}})}\n</tool_call>"
        assert driver.read(text, {"f": None}) == ((text, []) if key == "input" else ("", [OSLO]))


def test_nullable_adds_nothing_to_listed_values(driver):
    nullable = STRING | {"nullable": True}
    assert round_trip(driver, closed(v=nullable), v="None") == {"v": None}
    for listed in ({"enum": ["None"]}, {"const": "None"}, {"anyOf": [{"const": "None"}]}):
        assert round_trip(driver, closed(v=nullable | listed), v="None") == {"v": "None"}
    wrapped = closed(v={"nullable": True, "allOf": [STRING]})
    assert driver.read(call("f", v=None), {"f": wrapped}) == ("", [("f", {"v": None})])


@pytest.mark.parametrize("wrap", [lambda text: {"example": text}, lambda text: ['"', "\\", text], str])
def test_an_answer_in_json_may_quote_a_call(driver, wrap):
    answer = json.dumps(wrap("See <tool_call><function=free></function></tool_call>"))
    assert driver.allows(answer, tools=TOOLS, schema=True)
    assert driver.read(answer, TOOLS) == (answer, [])


def test_prose_that_starts_like_json_may_lead_to_a_call(driver):
    inline = call("free").replace("\n", "")
    for prose, text in [('"Well', call("free")), ('["a"]', inline), ('"a\nb', inline), ('A 5" nail', inline)]:
        assert driver.read(prose + text, TOOLS) == (prose, [("free", {})])


def test_integers_past_64_bits_in_a_schema(driver):
    wide, exact = 2**64 - 1, 2**63 - 1
    schema = closed(n={"const": exact, "default": wide, "examples": [-wide]}, s={"const": f'" {wide}'})
    assert round_trip(driver, schema, n=exact, s=f'" {wide}') == {"n": exact, "s": f'" {wide}'}
    tools = {"f": closed(n={"enum": [1, wide]})}
    assert driver.allows(call("f", n=1), tools=tools, required=True, lenient=True)
