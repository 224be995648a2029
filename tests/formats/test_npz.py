"""The npz plugin, against archives that NumPy and zipfile write."""

import io
import json
import struct
import zipfile

import numpy as np
import pytest
from views import assert_refused, assert_same, dump, updated, view

HEADS, HEAD = 4, 32
NORMS = {"e_norm": "embedding_norm", "h_norm": "hidden_norm", "out_norm": "final_norm", "in_norm": "layer.mixer_norm"}
NORMS |= {"post_norm": "layer.ffn_norm", "q_norm": "layer.query_norm", "k_norm": "layer.key_norm"}


def meta(width=96, ffn=192, **changes):
    keys = {"D": width, "NH": HEADS, "NHKV": 2, "HD": HEAD, "NFF": ffn, "W": 48, "rope_dim": 8, "rope_theta": 1e7}
    return np.frombuffer(json.dumps(updated(keys, changes)).encode(), np.uint8)


def head(width=96, ffn=192, floats=np.float32):
    """The arrays, and the canonical weights that they stand for."""
    random, arrays, weights = np.random.default_rng(2), {"meta": meta(width, ffn)}, {}
    for stem, name in NORMS.items():
        arrays[stem] = random.normal(1, 0.2, HEAD if stem in ("q_norm", "k_norm") else width).astype(floats)
        weights["mtp." + name] = arrays[stem].astype(np.float32)
    for stem, name, shape in [
        ("fc", "join", (width, 2 * width)),
        ("q", "layer.query", (2 * HEADS * HEAD, width)),
        ("k", "layer.key", (2 * HEAD, width)),
        ("v", "layer.value", (2 * HEAD, width)),
        ("o", "layer.attention_out", (width, HEADS * HEAD)),
        ("gate", "layer.ffn_gate", (ffn, width)),
        ("up", "layer.ffn_up", (ffn, width)),
        ("down", "layer.ffn_down", (width, ffn)),
    ]:
        codes = arrays[stem + ".w"] = random.integers(-128, 128, shape, np.int8)
        scales = arrays[stem + ".s"] = random.normal(0, 0.01, shape[0]).astype(floats)
        weights["mtp." + name] = codes * scales.astype(np.float32)[:, None]
    runs = weights["mtp.layer.query"].reshape(HEADS, 2, HEAD, width)
    weights["mtp.layer.query"], weights["mtp.layer.query_gate"] = (runs[:, i].reshape(-1, width) for i in (0, 1))
    return arrays, weights


def save(tmp_path, arrays, writer=np.savez):
    writer(tmp_path / "head.npz", **arrays)
    return tmp_path / "head.npz"


def zipped(tmp_path, arrays, method=zipfile.ZIP_STORED, version=(1, 0)):
    with zipfile.ZipFile(tmp_path / "head.npz", "w", method) as archive:
        archive.comment = b"PK\5\6 in a comment is not the end record"
        for name, values in arrays.items():
            member = io.BytesIO()
            np.lib.format.write_array(member, values, version)
            archive.writestr(name + ".npy", member.getvalue())
    return tmp_path / "head.npz"


def patch_entry(path, member, offset, layout, value):
    """Overwrites a field of a member's entry in the zip directory."""
    data = bytearray(path.read_bytes())
    struct.pack_into(layout, data, data.rindex(member.encode()) - 46 + offset, value)
    path.write_bytes(data)


@pytest.mark.parametrize("floats", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("writer", [np.savez, np.savez_compressed])
def test_canonical_view(tmp_path, writer, floats):
    arrays, weights = head(floats=floats)
    seen = view(save(tmp_path, arrays | {"meta": meta(base_sha256="0" * 64)}, writer), "k.s")
    assert_same(seen["weights"], weights | {"k.s": arrays["k.s"].astype(np.float32)})
    assert (seen["model"], seen["vocabulary"], seen["architecture"]) == (None, None, "qwen35")
    expected = {"sizes": [96, 192, 0, 0], "attention": [HEADS, 2, HEAD, 8], "window": 48, "base": 1e7, "kinds": [0]}
    assert seen["head"] == seen["head"] | expected | {"epsilon": float(np.float32(1e-6))}


@pytest.mark.parametrize(
    ("ffn", "encoding"), [(640, ["INT8", 128]), (192, ["INT8", 64]), (96, ["INT8", 32]), (600, ["F32", 0])]
)
def test_groups_follow_the_width(tmp_path, ffn, encoding):
    arrays, weights = head(ffn=ffn)
    seen = view(save(tmp_path, arrays))
    assert_same(seen["weights"], weights)
    assert seen["tensors"]["mtp.layer.ffn_down"]["encoding"] == encoding


@pytest.mark.parametrize("method", [zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED])
def test_zip64_directory_and_npy_version_2(tmp_path, monkeypatch, method):
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", 1000)
    arrays, weights = head()
    path = zipped(tmp_path, arrays, method, (2, 0))
    assert b"PK\6\6" in path.read_bytes()
    assert_same(view(path)["weights"], weights)


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"meta": None}, "is not an MTP head"),
        ({"meta": np.array([{"D": 96}], object)}, "pickled"),
        ({"meta": np.array("{}")}, "unsupported type '<U2'"),
        ({"meta": meta()[:-20]}, "meta: cut short"),
        ({"meta": meta(W=None)}, "meta: W is missing"),
        ({"meta": meta(rope_theta=None)}, "meta: rope_theta is missing"),
        ({"meta": meta(NHKV=3)}, "4 query heads cannot share 3"),
        ({"meta": meta(width=128)}, "fc.w is 96 x 192, but the model's sizes call for 128 x 256"),
        ({"up.w": None}, "up.w is missing"),
        ({"up.s": None}, "up.s is missing"),
        ({"up.s": np.ones(191, np.float32)}, "up.s is 1 x 191"),
        ({"up.s": np.full(192, np.nan, np.float32)}, "up.s holds nan"),
        ({"up.s": np.ones(192, ">f4")}, "unsupported type '>f4'"),
        ({"up.w": np.ones((192, 96), np.float32)}, "up.w is float32, but must be int8"),
        ({"up.w": np.ones((96, 192), np.int8).T}, "Fortran order"),
        ({"up.w": np.ones((2, 96, 96), np.int8)}, "at most two axes"),
        ({"up.b": np.ones(192, np.float32)}, "up.b has no place"),
    ],
)
def test_refused_arrays(tmp_path, changes, words):
    assert_refused(save(tmp_path, updated(head()[0], changes)), words)


@pytest.mark.parametrize(
    ("writer", "field", "words"),
    [
        (np.savez, (8, "<H", 1), "encrypted"),
        (np.savez, (10, "<H", 12), "compression method 12"),
        (np.savez, (24, "<I", 200), "impossible size"),
        (np.savez, (42, "<I", 7), "not where the zip directory says"),
        (np.savez_compressed, (16, "<I", 0), "CRC"),
        (np.savez_compressed, (20, "<I", 100), "does not inflate"),
        (np.savez_compressed, (24, "<I", 200), "does not inflate"),
        (np.savez_compressed, (24, "<I", 1 << 20), "does not inflate"),
        (np.savez_compressed, (24, "<I", 1 << 31), "would inflate to over 256 MiB"),
    ],
)
def test_refused_entries(tmp_path, writer, field, words):
    path = save(tmp_path, head()[0], writer)
    patch_entry(path, "down.w.npy", *field)
    assert_refused(path, words)


def test_a_changed_weight_fails_the_crc(tmp_path):
    arrays, _ = head()
    path, row = save(tmp_path, arrays), arrays["up.w"][5]
    path.write_bytes(path.read_bytes().replace(row.tobytes(), row[::-1].tobytes()))
    assert_refused(path, "member up.w.npy is damaged: it fails its CRC check")


def test_damage_to_the_directory_never_crashes(tmp_path):
    arrays, weights = head(32, 32)
    path = save(tmp_path, arrays, np.savez_compressed)
    data = path.read_bytes()
    for at in range(len(data) - 22 - 46 - len("down.s.npy"), len(data)):
        path.write_bytes(data[:at] + b"\xff" + data[at + 1 :])
        if dump(path).returncode == 0:
            assert_same(view(path)["weights"], weights)
        else:
            assert_refused(path, "")
