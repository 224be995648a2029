"""`sprig run --json-schema` on the tiny model."""

import json

import pytest
from grammar_driver import strict_loads
from harness import FRANCE, MODEL, SANITIZED, TINY, failure, report, sprig
from jsonschema import Draft202012Validator as Validator
from random_schemas import random_schema

WITH_HEAD = TINY / "tiny-PQ2_0-MTP-Q8_0.gguf"
SMALL = ["--backend", "cpu", "--threads", 1, "--context", 512, "-p", FRANCE]
CITY = {"properties": {"city": {"enum": ["Paris", "Rome"]}}, "required": ["city"], "type": "object"}


@pytest.fixture
def schema_file(tmp_path):
    def write(schema):
        path = tmp_path / "schema.json"
        path.write_text(json.dumps(schema))
        return path

    return write


def test_random_schemas_with_and_without_the_drafter(schema_file):
    count = 6 if SANITIZED else 200
    finished = accepted = 0
    for seed in range(count):
        schema = random_schema(seed, longest=12)
        words = ["run", WITH_HEAD, *SMALL, "--json-schema", schema_file(schema), "--temperature", 1, "--seed", seed]
        words += ["--top-k", 0, "--top-p", 1, "-n", 160]
        plain = report(*words, "--drafter", "none")
        drafted = report(*words, "--drafter", "mtp", "--draft-tokens", 2)
        assert drafted["drafter"] == "mtp" and drafted["tokens"] == plain["tokens"], seed
        accepted += drafted["accepted"]
        if plain["finish"] == "stop":
            assert Validator(schema).is_valid(strict_loads(plain["text"])), (seed, schema, plain["text"])
            finished += 1
    assert finished >= 0.8 * count
    assert accepted or SANITIZED


def test_the_reasoning_is_left_alone(schema_file):
    words = ["run", MODEL, *SMALL, "--think", "--temperature", 0, "-n", 200]
    free, held = report(*words), report(*words, "--json-schema", schema_file(CITY))
    assert held["reasoning"] == free["reasoning"] != ""
    assert held["finish"] == "stop" and Validator(CITY).is_valid(strict_loads(held["text"]))


@pytest.mark.parametrize("mode", ["--no-think", "--raw"])
def test_standard_output_is_the_json_alone(schema_file, mode):
    done = sprig("run", MODEL, *SMALL, mode, "--seed", 1, "--json-schema", schema_file(CITY))
    assert Validator(CITY).is_valid(strict_loads(done.stdout))


def test_errors_name_the_file(schema_file, tmp_path):
    path = schema_file({"pattern": "a+"})
    assert f"{path}: the keyword `pattern`" in failure("run", MODEL, *SMALL, "--json-schema", path)
    assert "absent.json" in failure("run", MODEL, *SMALL, "--json-schema", tmp_path / "absent.json")
    assert "--ignore-eos" in failure("run", MODEL, *SMALL, "--json-schema", path, "--ignore-eos", status=2)
