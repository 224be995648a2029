"""The masks of JSON grammars, with Python's json and jsonschema as the judges."""

import json
import re

import pytest
from grammar_driver import STOP, Driver, Refused, strict_loads, usual_tokens
from harness import SANITIZED, slow
from jsonschema import Draft202012Validator as Validator
from random_schemas import random_schema

STRING = {"type": "string"}
PAIR = {"properties": {"a": {"type": "integer"}, "b": STRING}, "type": "object"}
TREE = {"type": "object", "properties": {"kids": {"type": "array", "items": {"$ref": "#"}}}, "required": ["kids"]}
SHAPES = {"anyOf": [{"properties": {"n": STRING, "k": {"const": k}}, "required": ["n", "k"]} for k in range(200)]}
SHAPES["type"] = "object"


@pytest.mark.parametrize("seeds", [range(40 if SANITIZED else 300), pytest.param(range(300, 4000), marks=slow)])
def test_random_replies_satisfy_random_schemas(driver, seeds):
    finished = 0
    for seed in seeds:
        schema = random_schema(seed)
        for reply in driver.replies([seed] * 4, schema=schema):
            assert Validator(schema).is_valid(strict_loads(reply)), (seed, schema, reply)
            finished += 1
    assert finished > 3 * len(seeds)


def test_any_object(driver):
    replies = driver.replies(range(20 if SANITIZED else 150))
    assert len(set(replies)) > 10 and all(isinstance(strict_loads(reply), dict) for reply in replies)


@pytest.mark.parametrize("layout", [{}, {"indent": 2}, {"indent": "\t"}, {"separators": (",", ":")}])
@pytest.mark.parametrize("escaped", [False, True])
def test_usual_layouts(driver, layout, escaped):
    value = {"a": [1, -0.5, 1e21, {}, [], None, True], "b": {"a": 'é😀\n"\\\x1f', "": False}}
    assert driver.allows(json.dumps(value, ensure_ascii=escaped, **layout))


VALUES = [None, True, False, 0, 1, 12, 1.5, 0.1, "", "a", "é😀", "abc", [], [1], [1, "a"], [1, 2, 3], [[]], {}]
VALUES += [{"a": 1}, {"a": "x"}, {"b": "x"}, {"a": 1, "b": "x"}, {"a": 1, "b": "x", "c": None}, {"kids": []}]


@pytest.mark.parametrize(
    "schema",
    [
        True,
        {"title": "x", "format": "date", "default": 1, "x-mine": {"pattern": 1}, "uniqueItems": False},
        {"type": ["integer", "null"]},
        {"type": "number"},
        {"minLength": 1, "maxLength": 2.0},
        {"items": {"type": "integer"}, "minItems": 1, "maxItems": 2},
        {"items": False},
        {"enum": [1, 12, 0.1, "a", "abc", None, [1], {"a": 1}], "maxLength": 1},
        {"enum": [1, True, 12], "anyOf": [{"const": 1.0}, {"type": "string"}]},
        {"enum": [{"a": 1}, {"a": "x"}, {}], "required": ["a"], "properties": {"a": {"anyOf": [STRING]}}},
        {"required": ["a"], "maxProperties": 2},
        {"minProperties": 2, "additionalProperties": {"type": ["integer", "string"]}},
        {"properties": {"a": False}, "additionalProperties": True},
        PAIR | {"additionalProperties": False, "minProperties": 2},
        PAIR | {"additionalProperties": False, "maxProperties": 1, "required": ["b"]},
        PAIR | {"additionalProperties": {"type": "null"}, "anyOf": [{"required": ["b"]}, {"maxProperties": 0}]},
        {"$ref": "#/definitions/a~1b%20c", "definitions": {"a/b c": {"minLength": 1}}, "maxLength": 2},
        {"anyOf": [STRING, {"type": "array", "items": {"$ref": "#/anyOf/0"}}]},
        TREE,
    ],
    ids=json.dumps,
)
def test_allows_exactly_what_jsonschema_does(driver, schema):
    for value in VALUES:
        assert driver.allows(json.dumps(value), schema=schema) == Validator(schema).is_valid(value), value


@pytest.mark.parametrize(
    "text",
    [
        *[b"", b" 1", b"1 ", b"\n1", b"[1,]", b"[,1]", b"[1 2]", b'{"a":1,}', b'{"a"}', b"{a:1}", b"[1}", b"tru"],
        *[b"01", b"-", b"1.", b".5", b"+1", b"1e", b"1e+", b"1e100", b"1" * 19, b"0." + b"1" * 19, b"NaN"],
        *[b"[  1]", b"[\n\n1]", b"[\n" + b" " * 33 + b"1]"],
        *[b'"\n"', rb'"\x"', rb'"\u12"', rb'"\u00g0"', rb'"\ud83d"', rb'"\ude00"', rb'"\ud83d\u0041"', rb'"\u0000"'],
        *[b'"\xc3"', b'"\x80"', b'"\xc0\xaf"', b'"\xe0\x80\x80"', b'"\xed\xa0\x80"', b'"\xf4\x90\x80\x80"'],
        *[b'{"a":1,"b":2,"a":3}', rb'{"a":1,"\u0061":2}', rb'{"/":1,"\/":2}', b'"<|im_start|>"', b'"</think>"'],
        b"[" * 65 + b"]" * 65,
    ],
)
def test_forbidden_text(driver, text):
    assert not driver.allows(text, schema=True)


def test_extremes_that_are_allowed(driver):
    texts = ["[" * 64 + "]" * 64, "-" + "9" * 18, "0." + "1" * 18 + "E-99", "[\n" + " " * 32 + "1]"]
    for text in [*texts, '"\x7f\x80\u07ff\u0800\ud7ff\ue000\U00010000\U0010ffff"']:
        assert driver.allows(text, schema=True), text


def test_a_long_token_counts_in_full(driver):
    for most in (299, 300):
        assert driver.allows('"' + "z" * 300 + '"', schema={"maxLength": most}) == (most == 300)


def test_listed_properties_keep_their_order_and_admit_no_others(driver):
    assert driver.allows('{"a": 1, "b": ""}', schema=PAIR)
    assert not driver.allows('{"b": "", "a": 1}', schema=PAIR)
    assert not driver.allows('{"a": 1, "c": 2}', schema=PAIR)


def test_recursion_stops_where_it_can_still_be_closed(driver):
    assert driver.allows('{"kids":[' * 32 + "]}" * 32, schema=TREE)
    assert not driver.allows('{"kids":[' * 33 + "]}" * 33, schema=TREE)


def test_a_late_choice_among_many_alternatives(driver):
    assert driver.allows('{"n": "x", "k": 199}', schema=SHAPES)
    assert not driver.allows('{"n": "x", "k": 200}', schema=SHAPES)


def test_ambiguity_at_every_level_stays_bounded(driver):
    schema = {"anyOf": [{"type": "array", "items": {"$ref": "#"}, "maxItems": most} for most in (1, 2, 3)]}
    assert driver.allows("[" * 12 + "]" * 12, schema=schema)


def test_early_keys_are_remembered_through_a_long_reply(driver):
    start = "{" + "".join(f'"{i}":[[{i}]],' for i in range(120))
    assert driver.allows(start + '"120":0}')
    assert not driver.allows(start + '"3":0}')


def test_reasoning_is_free_but_cannot_stop(driver):
    for text, allowed in [
        (b"any {\xff <tool_call></think>\n\n{}", True),
        (b"</think>{}", True),
        (b"{}", False),
        (b"</think>", False),
        (b"</think>\n\n\n{}", False),
        (b"</think>\n\nSure: {}", False),
    ]:
        assert driver.allows(text, thinking=True) == allowed, text


def nested(depth, wrap):
    return wrap(nested(depth - 1, wrap)) if depth else {}


def test_the_deepest_schema(driver):
    assert driver.allows("[" * 32 + "1" + "]" * 32, schema=nested(32, lambda inner: {"items": inner}))


@pytest.mark.parametrize(
    "keyword",
    "pattern minimum maximum exclusiveMinimum exclusiveMaximum multipleOf allOf oneOf not if prefixItems contains"
    " uniqueItems patternProperties propertyNames dependentRequired unevaluatedProperties $dynamicRef".split(),
)
def test_other_keywords_are_refused_by_name(driver, keyword):
    with pytest.raises(Refused, match=re.escape(f"`{keyword}` at #/properties/a/anyOf/0 is not supported")):
        driver.ask(schema={"properties": {"a": {"anyOf": [{keyword: True}]}}})
    driver.ask(schema={"properties": {keyword: {}}})


CHOICES = {str(i): {"anyOf": [{"type": "null"}, {"const": None}], "$ref": f"#/$defs/{i + 1}"} for i in range(25)}
# A chain of 24 array schemas, each with a chain of three for its items.
OVERLAID = {str(i): {"items": {"$ref": f"#/$defs/{i}a"}, "$ref": f"#/$defs/{i + 1}"} for i in range(24)} | {"24": {}}
OVERLAID |= {f"{i}a": {"minLength": 1, "$ref": f"#/$defs/{i}b"} for i in range(24)}
OVERLAID |= {f"{i}b": {"minLength": 2} for i in range(24)}
REFUSALS = [
    ("", "not valid JSON"),
    ("[" * 100000, "not valid JSON"),
    ([], "must be an object"),
    ({"const": "\0"}, "U+0000"),
    ({"const": 2**64 - 1}, "`const` at # holds a whole number past 64 bits"),
    ({"items": {"enum": [1, {"a": [-1.8446744073709552e19]}]}}, "`enum` at #/items holds a whole number past 64 bits"),
    ({"type": "text"}, "`type` at # must be"),
    ({"type": ["null"] * 8}, "`type` at # must be"),
    ({"items": [{}]}, "`items` at # must be one schema"),
    ({"maxLength": -1}, "`maxLength` at # must be a whole number"),
    ({"required": [1]}, "`required` at # must be"),
    ({"anyOf": []}, "`anyOf` at # must be"),
    ({"properties": {"a": 1}}, "`properties` at # must be"),
    ({"$ref": "other.json#/a"}, "must point into this schema"),
    ({"$ref": "#/$defs/absent"}, "must point into this schema"),
    ({"$ref": "#/" + "a" * 4095, "a" * 4095: {}}, "limit of 4096 bytes"),
    ({"anyOf": [STRING, {"$ref": "#"}]}, "stand for itself"),
    ({"items": {"$id": "inner", "items": {"$ref": "#"}}}, "`$id`"),
    (False, "no value can satisfy"),
    ({"enum": []}, "no value can satisfy"),
    ({"const": 1, "type": "string"}, "no value can satisfy"),
    (STRING | {"minLength": 3, "maxLength": 2}, "no value can satisfy"),
    ({"type": "object", "required": ["a"], "additionalProperties": False}, "no value can satisfy"),
    (PAIR | {"minProperties": 3, "additionalProperties": False}, "no value can satisfy"),
    ({"type": "array", "items": {"$ref": "#"}, "minItems": 1}, "no value can satisfy"),
    ({"description": "x" * 262144}, "limit of 256 KiB"),
    (nested(33, lambda inner: {"items": inner}), "deeper than the limit of 32"),
    (nested(33, lambda inner: {"anyOf": [inner]}), "deeper than the limit of 32"),
    ({"$ref": "#/$defs/0", "$defs": OVERLAID}, "over 64 of its parts apply to one value"),
    ({"required": [str(i) for i in range(1025)]}, "limit of 1024 properties"),
    ({"anyOf": [STRING] * 257}, "limit of 256 alternatives"),
    ({"$ref": "#/$defs/0", "$defs": CHOICES | {"25": {}}}, "too complex"),
]


@pytest.mark.parametrize(("schema", "words"), REFUSALS, ids=[words for _, words in REFUSALS])
def test_refusals(driver, schema, words):
    with pytest.raises(Refused, match=re.escape(words)):
        driver.ask(schema=schema)


@pytest.mark.parametrize(("missing", "words"), [(STOP, "a stop token"), (b"\xc3", "the byte 0xc3")])
def test_a_vocabulary_that_could_get_stuck_is_refused(missing, words):
    with Driver([token for token in usual_tokens() if token != missing]) as poor, pytest.raises(Refused, match=words):
        poor.ask([0], schema={"const": "é"})
