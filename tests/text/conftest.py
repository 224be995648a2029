import json

import pytest
from text_driver import Text, tiny_definition


@pytest.fixture(scope="session")
def tiny():
    with Text(tiny_definition()) as text:
        yield text


@pytest.fixture(scope="session")
def smollm2():
    """Its tokenizer and its template, if the Hugging Face cache has them."""
    from huggingface_hub import try_to_load_from_cache

    loaded = []
    for name in ("tokenizer.json", "tokenizer_config.json"):
        path = try_to_load_from_cache("HuggingFaceTB/SmolLM2-135M-Instruct", name)
        if not isinstance(path, str):
            pytest.skip("SmolLM2 is not in the Hugging Face cache")
        with open(path, encoding="utf-8") as file:
            loaded.append(json.load(file))
    with Text(loaded[0], template=loaded[1]["chat_template"]) as text:
        yield text
