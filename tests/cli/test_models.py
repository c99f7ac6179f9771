"""kiln info, run, bench, eval and devices, and what commands say of a bad model."""

import re
from pathlib import Path

import numpy as np
import pytest
from support import SPOTTER_CFG, kiln, write_spots


def test_info_needs_no_weights(model):
    weights = Path("spotter.weights")
    size = weights.stat().st_size
    weights.unlink()
    info = kiln("info", model, "--json", "-").json
    assert (info["layers"], info["weights_bytes"], info["names"]) == (3, size, ["red", "blue"])
    assert [layer["output"] for layer in info["by_layer"][:2]] == [[3, 2, 2], [7, 2, 2]]
    assert re.search(r"^ +1 +convolutional .* 7x2x2 +28 ", kiln("info", model).out, re.MULTILINE)


@pytest.mark.parametrize("batch", [(), (2,)])
def test_run_gives_a_layer(model, batch):
    x = np.random.default_rng(1).random((*batch, 3, 32, 64), np.float32)
    np.save("x.npy", x)
    kiln("run", model, "--input=x.npy", "--output=y.npy", "--layer=0", "--precision=f32")
    pooled = x.reshape(*batch, 3, 2, 16, 4, 16).max(axis=(-3, -1))
    np.testing.assert_array_equal(np.load("y.npy"), pooled)
    kiln("run", model, "--input=x.npy", "--output=y.npy")
    assert np.load("y.npy").shape == (*batch, 7, 2, 4)


@pytest.mark.parametrize(("channels", "layer", "word"), [(4, 0, "channel"), (3, 3, "layer")])
def test_run_refuses_what_does_not_fit(model, channels, layer, word):
    np.save("x.npy", np.zeros((channels, 32, 32), np.float32))
    result = kiln("run", model, "--input=x.npy", "--output=y.npy", "--layer", layer, status=1)
    assert word in result.err
    assert not Path("y.npy").exists()


@pytest.mark.parametrize(("options", "batch"), [([], 1), (["--batch=3"], 3), (["--train"], 2)])
def test_bench_needs_no_weights(model, options, batch):
    Path("spotter.weights").unlink()
    timing = kiln("bench", model, *options, "--layers", "--json", "-").json
    assert 0 < timing["fastest_ms"] <= timing["ms"] <= timing["slowest_ms"]
    assert timing["batch"] == batch
    assert 1 in [kernel["layer"] for kernel in timing["kernels"]]


def test_eval_scores_each_class(model):
    write_spots("a.png", spots=[("red", 0, 0), ("blue", 1, 1)])
    Path("a.txt").write_text("0 0.25 0.25 0.25 0.25\n1 0.25 0.75 0.25 0.25\n")
    Path("list.txt").write_text("a.png\n")
    Path("a.data").write_text("classes=2\nnames=spotter.names\ntrain=list.txt\nvalid=list.txt\n")
    score = kiln("eval", model, "a.data", "--json", "-").json
    assert (score["map50"], score["map50_95"], score["images"]) == (0.5, 0.5, 1)
    assert [(c["name"], c["ap50"]) for c in score["by_class"]] == [("red", 1), ("blue", 0)]
    assert re.search(r"^red +1 +1.000 +1.000$", kiln("eval", model, "a.data").out, re.MULTILINE)
    assert "test" in kiln("eval", model, "a.data", "--split", "test", status=1).err


def test_devices_explain_a_missing_gpu(model, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    listed = kiln("devices", "--json", "-").json
    assert [device["id"] for device in listed["devices"]] == ["cpu"]
    assert listed["why_no_gpu"]
    assert f"No GPU: {listed['why_no_gpu']}" in kiln("devices").out
    assert listed["why_no_gpu"] in kiln("bench", model, "--device", "cuda", status=1).err


def refusal(model):
    result = kiln("detect", model, write_spots("a.png"), status=1)
    assert result.out == ""
    return result.err


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("[maxpool]", "[maxpoool]", r"spotter\.cfg:7: .*maxpoool"),
        ("linear", "lineer", r"spotter\.cfg:16: .*lineer"),
        ("filters=7", "filters=8", r"spotter\.cfg:\d+: .*filters=7"),
    ],
)
def test_bad_cfg(model, old, new, expected):
    Path(model).write_text(SPOTTER_CFG.replace(old, new))
    assert re.search(expected, refusal(model))


def test_cut_weights(model):
    weights = Path("spotter.weights")
    weights.write_bytes(weights.read_bytes()[:100])
    message = refusal(model)
    assert all(part in message for part in ["spotter.weights", "132", "100"])


@pytest.mark.parametrize("name", ["spotter.weights", "spotter.cfg"])
def test_missing_file(model, name):
    Path(name).unlink()
    assert name in refusal(model)


def test_an_image_in_the_models_place():
    assert "the model must come first" in refusal("a.png")
