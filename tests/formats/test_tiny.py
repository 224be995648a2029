"""The tiny model's files were written by different programs, and must all give one view."""

import numpy as np
import pytest
from views import TINY, assert_same, tiny_file, view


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
    seen = view(tiny_file(name))
    for part in ("model", "head"):
        assert seen[part] == (ternary[part] if part in parts else None)
    assert set(seen["weights"]) == {k for k in ternary["weights"] if ("head" if "mtp." in k else "model") in parts}
    for tensor, values in seen["weights"].items():
        expected = unrotated(ternary, tensor)
        assert np.linalg.norm(values - expected) < limit * np.linalg.norm(expected), tensor


@pytest.mark.parametrize("name", ["tiny.ninfer", "tiny-gguf-codes.ninfer"])
def test_ninfer_holds_the_same_weights(ternary, name):
    seen = view(tiny_file(name))
    assert (seen["model"], seen["rotation"]) == (ternary["model"], ternary["rotation"] | {"version": 0})
    assert seen["vocabulary"] == view(TINY / "mlx-4bit")["vocabulary"]
    assert set(seen["weights"]) == {k for k in ternary["weights"] if not k.startswith("mtp.")}
    for tensor, values in seen["weights"].items():
        rotated = ternary["tensors"][tensor]["rotated"]
        assert seen["tensors"][tensor]["rotated"] == rotated, tensor
        # All but the ternary matrices are rounded to BF16's 8 bits, the norms before their 1 is added.
        limit = 0 if rotated else 2**-8
        np.testing.assert_allclose(values, ternary["weights"][tensor], rtol=limit, atol=limit / 4, err_msg=tensor)


@pytest.mark.parametrize("name", ["head.npz", "head-deflated.npz"])
def test_npz_holds_the_same_head(ternary, name):
    seen, sizes = view(tiny_file(name)), ternary["head"]["sizes"]
    assert (seen["model"], seen["head"]) == (None, ternary["head"] | {"window": 64, "sizes": [*sizes[:2], 0, 0]})
    assert set(seen["weights"]) == {k for k in ternary["weights"] if k.startswith("mtp.")}
    for tensor, values in seen["weights"].items():
        expected = unrotated(ternary, tensor)
        assert np.linalg.norm(values - expected) < 0.02 * np.linalg.norm(expected), tensor  # Two roundings to 8 bits.


def test_both_containers_give_one_tokenizer(ternary):
    in_gguf, in_folder = ternary["vocabulary"], view(TINY / "mlx-4bit")["vocabulary"]
    count = len(in_folder["tokens"])
    assert set(in_gguf["kinds"][count:]) == {3} and in_folder["stops"] == [730, 728]
    assert in_gguf | {"tokens": in_gguf["tokens"][:count], "kinds": in_gguf["kinds"][:count]} == in_folder
