"""The tiny model's files were written by different programs, and must all give one view."""

import numpy as np
import pytest
from views import TINY, assert_same, shared_tiny, view


@pytest.fixture(scope="module")
def ternary():
    return view(TINY / "tiny-PQ2_0-MTP-Q8_0.gguf")


def unrotated(seen, name):
    values, rotation = seen["weights"][name], seen["rotation"]
    if not seen["tensors"][name]["rotated"]:
        return values
    transform = np.ones((1, 1))
    while len(transform) < rotation["block"]:
        transform = np.kron([[1, 1], [1, -1]], transform) / np.sqrt(2)
    signs = next(vector for vector in rotation["signs"] if len(vector) == values.shape[1])
    return (values.reshape(-1, len(transform)) @ transform).reshape(values.shape) * signs


@pytest.mark.parametrize("packing", ["PQ2_0", "PTQ1_0", "Q2_0", "Q2_0_legacy"])
def test_packings_hold_the_same_weights(ternary, packing):
    seen = view(TINY / f"tiny-{packing}.gguf")
    assert_same(seen["weights"], {k: v for k, v in ternary["weights"].items() if not k.startswith("mtp.")})
    assert seen["tensors"]["embedding"]["encoding"] == ["INT2", 128]
    assert all(seen[part] == ternary[part] for part in ("model", "rotation", "vocabulary"))


# The limits are what each rounding costs, with room to spare: a wrong order or gain gives about 1.
@pytest.mark.parametrize(
    ("name", "limit", "parts"),
    [
        ("mlx-4bit", 0.15, {"model"}),
        ("head-mlx-4bit", 0.15, {"head"}),
        ("hf", 0.01, {"model", "head"}),
        ("tiny-plain-Q8_0.gguf", 0.01, {"model", "head"}),
    ],
)
def test_plain_files_hold_the_unrotated_weights(ternary, name, limit, parts):
    seen = view(TINY / name if (TINY / name).exists() else shared_tiny(name))
    for part in ("model", "head"):
        assert seen[part] == (ternary[part] if part in parts else None)
    assert set(seen["weights"]) == {k for k in ternary["weights"] if ("head" if "mtp." in k else "model") in parts}
    for tensor, values in seen["weights"].items():
        expected = unrotated(ternary, tensor)
        assert np.linalg.norm(values - expected) < limit * np.linalg.norm(expected), tensor


def test_both_containers_give_one_tokenizer(ternary):
    in_gguf, in_folder = ternary["vocabulary"], view(TINY / "mlx-4bit")["vocabulary"]
    count = len(in_folder["tokens"])
    assert set(in_gguf["kinds"][count:]) == {3} and in_folder["stops"] == [730, 728]
    assert in_gguf | {"tokens": in_gguf["tokens"][:count], "kinds": in_gguf["kinds"][:count]} == in_folder
