"""kiln export: its files in ONNX Runtime, and back in Kiln."""

import json
import lzma
import os
import struct
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx_graphs import (
    NETWORKS,
    Net,
    assert_close,
    assert_same_boxes,
    best_boxes,
    detected,
    in_kiln,
    in_onnxruntime,
    noise,
    write,
)
from PIL import Image
from support import kiln, write_spots

SHARED = Path(os.environ.get("KILN_TEST_DATA", "missing"))
TINY = sorted(SHARED.glob("expected/tiny/*/net.cfg"))
PRETRAINED = sorted(SHARED.glob("models/*/*.cfg"))


def export(model, *options, path="out.onnx"):
    kiln("export", model, path, *options)
    onnx.checker.check_model(path, full_check=True)
    return path


def metadata_of(path):
    return {entry.key: entry.value for entry in onnx.load(path).metadata_props}


def planes_of(*paths):
    images = [np.asarray(Image.open(path).convert("RGB"), np.float32) for path in paths]
    return np.stack(images).transpose(0, 3, 1, 2) / 255


def boxes_in(predictions, threshold, size, overlap=0.45):
    rows = best_boxes(predictions[:4].T, predictions[4:].T, threshold, overlap)
    rows[:, :4] = rows[:, :4].clip(0, size * 2)
    return rows[(rows[:, 2:4] > rows[:, :2]).all(axis=1)]


def write_random(layers, stem="random"):
    """A cfg for 32x24 images, with weights that are positive where variances might be."""
    Path(f"{stem}.cfg").write_text(
        "[net]\nwidth=32\nheight=24\nchannels=3\n" + "\n".join(layers.split())
    )
    count = kiln("info", f"{stem}.cfg", "--json=-").json["parameters"]
    values = np.random.default_rng(3).normal(0, 0.2, count).astype("<f4")
    values = np.abs(values) if "batch" in layers else values
    Path(f"{stem}.weights").write_bytes(struct.pack("<iiiq", 0, 2, 5, 0) + values.tobytes())
    return f"{stem}.cfg"


def write_noise(path, seed):
    Image.fromarray(np.random.default_rng(seed).integers(0, 256, (24, 32, 3), np.uint8)).save(path)
    return path


def predictor(filters, activation="linear"):
    return f"[convolutional] filters={filters} size=4 stride=4 activation={activation}"


ANCHORS = "num=3 anchors=4,6,9,5,12,14 classes=2"
HEADS = {
    "yolo": f"{predictor(14)} [yolo] mask=2,0 scale_x_y=1.2 {ANCHORS}",
    "new_coords": f"{predictor(21, 'logistic')} [yolo] new_coords=1 scale_x_y=2 {ANCHORS}",
    "region": f"{predictor(14)} [region] num=2 anchors=1,2,3,1.5 classes=2 softmax=1",
    "gaussian": f"{predictor(33)} [Gaussian_yolo] yolo_point=left_top {ANCHORS}",
    "one after another": f"{predictor(21)} [yolo] scale_x_y=1.1 {ANCHORS}"
    f" [convolutional] filters=7 size=1 activation=linear [yolo] mask=1 {ANCHORS}",
}


@pytest.mark.parametrize("head", HEADS)
def test_every_head_is_decoded_in_the_graph(head):
    model, photos = write_random(HEADS[head]), [write_noise(f"{i}.png", i) for i in range(2)]
    threshold = 0.15 if head == "gaussian" else 0.3
    expected = detected(model, *photos, "--threshold", threshold)
    plain = export(model)
    limited = export(model, "--nms", "--threshold", threshold, "--limit=4", path="limited.onnx")
    predictions, rows = (in_onnxruntime(path, planes_of(*photos)) for path in (plain, limited))
    for image, boxes in enumerate(expected):
        assert_same_boxes(boxes_in(predictions[image], threshold, (32, 24)), boxes)
        assert_same_boxes(rows[rows[:, 0] == image, 1:], boxes[:4])
    for path in (plain, limited):
        again = detected(path, *photos, "--threshold", threshold, "--batch=2")
        for found, boxes in zip(again, expected, strict=True):
            assert_same_boxes(found, boxes)


@pytest.mark.parametrize("options", [[], ["--limit=2"]])
def test_suppression_gives_rows_and_may_find_nothing(model, options):
    path = export(model, "--nms", *options)
    spots = [
        write_spots("none.png", (32, 32), []),
        write_spots("b.png", (32, 32), [("blue", 1, 0)]),
    ]
    assert in_onnxruntime(path, planes_of(spots[0])).shape == (0, 7)
    assert_close(in_onnxruntime(path, planes_of(*spots)), np.float32([[1, 20, 4, 28, 12, 1, 1]]))


ACTIVATIONS = "relu leaky relu6 hardtan logistic loggy swish mish hard_mish tanh ramp elu selu gelu"
ACTIVATIONS += " lhtan plse stair normalize_channels normalize_channels_softmax_maxval"
CONV = "[convolutional] filters=8 size=3 pad=1 activation=leaky"
LAYERS = [f"[activation] activation={name}" for name in ACTIVATIONS.split()] + [
    f"{CONV} batch_normalize=1 [batchnorm] [maxpool] size=2 stride=1 [upsample] stride=-2",
    f"{CONV} stride=2 {CONV} [upsample] stride=2 [route] layers=-1 groups=2 [shortcut] from=0",
    f"{CONV} {CONV} dilation=2 groups=2 [shortcut] from=0 weights_type=per_channel",
    f"{CONV} [reorg] stride=2 [local_avgpool] size=3 stride=2 [avgpool] [scale_channels] from=-2",
    f"{CONV} [connected] output=6 activation=tanh [softmax] groups=2",
]


@pytest.mark.parametrize("layers", LAYERS)
def test_layers_keep_their_meaning(layers):
    model, x = write_random(layers), noise(2, 3, 24, 32) * 12 - 6
    expected, path = in_kiln(model, x).squeeze(), export(model)
    assert_close(in_onnxruntime(path, x).squeeze(), expected)
    if "stair" not in layers:
        assert_close(in_kiln(path, x).squeeze(), expected)


@pytest.mark.parametrize("network", NETWORKS)
def test_imported_networks_are_exported_again(network):
    source, x = write(network), noise(2, 3, 64, 64)
    expected = np.concatenate([in_onnxruntime(source, image[None]) for image in x])
    if network.__name__ == "yolov5":
        expected[..., 5:] *= expected[..., 4:5]
        expected = np.delete(expected, 4, axis=2).transpose(0, 2, 1)
    assert_close(in_onnxruntime(export(source), x), expected)
    assert "kiln.preprocessing" not in metadata_of("out.onnx")
    size = Path("out.onnx").stat().st_size
    assert_close(in_onnxruntime(export(source, "--f16"), x), expected, 0.02)
    assert Path("out.onnx").stat().st_size < 0.7 * size


def test_a_graph_that_mixes_its_batch_is_written_for_one_image():
    net, x = Net(), noise(1, 3, 4, 4)
    source = net.save("mean.onnx", net.Sub("x", net.ReduceMean("x")), x.shape)
    assert "batch of 1" in kiln("export", source, "out.onnx").err
    assert_close(in_onnxruntime("out.onnx", x), x - x.mean())


def test_names_and_preprocessing_travel_with_the_file():
    net = Net()
    source = net.save("flat.onnx", net.Flatten(net.GlobalAveragePool("x")))
    names = ['a "red" one', "grün\\", "it's 青"]
    Path("flat.names").write_text("\n".join(names))
    photo = write_spots("photo.png")
    expected = kiln("classify", source, photo, "--preprocess=imagenet", "--json=-").json
    path = export(source, "--preprocess=imagenet")
    assert kiln("classify", path, photo, "--json=-").json == expected
    metadata = metadata_of(path)
    assert (json.loads(metadata["names"]), metadata["kiln.output"]) == (names, "logits")
    assert json.loads(metadata["kiln.preprocessing"])["fit"] == "centre_crop"


def test_f16_refuses_a_weight_past_its_range():
    net = Net()
    source = net.save("large.onnx", net.Conv("x", net.weights(2, 3, 1, 1) * 1e6))
    assert "range of f16" in kiln("export", source, "out.onnx", "--f16", status=1).err
    assert not Path("out.onnx").exists()


def test_mistakes_are_refused(model):
    assert ".onnx" in kiln("export", model, "spotter.weights", status=1).err
    assert "--nms" in kiln("export", model, "out.onnx", "--limit=3", status=1).err
    assert "itself" in kiln("export", export(model), "./out.onnx", status=1).err
    classifier = write_random("[avgpool] [softmax]")
    assert "not a detector" in kiln("export", classifier, "out.onnx", "--nms", status=1).err


@pytest.mark.skipif(not TINY, reason="needs KILN_TEST_DATA")
def test_synthetic_networks_give_what_darknet_does():
    for cfg in TINY:
        if not cfg.with_name("detections.json").exists():
            y = in_onnxruntime(export(cfg), np.load(cfg.with_name("input.npy"))[None])
            assert_close(y.ravel(), np.load(cfg.with_name("output.npy")).ravel())


@pytest.mark.skipif(not PRETRAINED, reason="needs KILN_TEST_DATA")
@pytest.mark.parametrize("cfg", PRETRAINED or [None], ids=lambda cfg: cfg and cfg.stem)
def test_pretrained_models_give_the_same_results(cfg):
    weights, expected = cfg.with_suffix(".weights"), SHARED / "expected" / cfg.stem
    if not weights.exists():
        packed, weights = Path(f"{weights}.xz"), Path("unpacked.weights")
        weights.write_bytes(lzma.decompress(packed.read_bytes()))
    path, info = export(cfg, "--weights", weights), kiln("info", cfg, "--json=-").json
    photo, size = expected / "exact.png", (info["width"], info["height"])
    if not photo.exists():
        cells = next(SHARED.glob("datasets/bccd/**/BloodImage_00007.jpg"))
        Image.open(cells).resize(size).save(photo := "cells.png")
    y = in_onnxruntime(path, planes_of(photo))[0]
    if not info["detector"]:
        assert_close(y, np.load(next(expected.glob("exact.*.softmax.npy"))))
        return
    photos = [photo, SHARED / "images" / "dog.jpg"]
    # Without suppression, as ONNX has none by DIoU.
    (own,) = detected(cfg, photo, "--weights", weights, "--overlap=1")
    assert_same_boxes(boxes_in(y, 0.25, size, overlap=1), own)
    own = np.vstack(detected(cfg, *photos, "--weights", weights))
    assert_same_boxes(np.vstack(detected(path, *photos)), own)
    halves = in_onnxruntime(export(cfg, "--weights", weights, "--f16"), planes_of(photo))[0]
    assert np.abs(halves[4:] - y[4:]).max() < 0.02
