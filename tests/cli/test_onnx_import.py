"""ONNX models that others wrote, against ONNX Runtime."""

import os
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import TensorProto
from onnx_graphs import (
    CLASSES,
    FREE,
    NETWORKS,
    Net,
    assert_close,
    assert_same_boxes,
    best_boxes,
    detected,
    in_kiln,
    in_onnxruntime,
    noise,
    resnet,
    write,
    yolov5,
    yolov8,
)
from PIL import Image
from support import kiln


def write_photo(path="photo.png", size=(64, 64)):
    pixels = np.random.default_rng(2).integers(0, 256, (8, 8, 3), np.uint8)
    Image.fromarray(pixels).resize(size, Image.Resampling.BILINEAR).save(path)
    return path


def planes_of(image):
    return np.asarray(image, np.float32).transpose(2, 0, 1)[None] / 255


def refusal(path):
    message = kiln("info", path, status=1).err
    assert message.count("\n") == 1
    assert str(path) in message
    return message


@pytest.mark.parametrize("network", NETWORKS)
def test_networks_run_at_any_size_and_batch(network):
    path = write(network, FREE)
    for shape in [(1, 3, 64, 64), (3, 3, 48, 80)]:
        assert_close(in_kiln(path, noise(*shape)), in_onnxruntime(path, noise(*shape)))


@pytest.mark.parametrize("network", NETWORKS)
def test_networks_are_fused_and_have_fast_kernels(network):
    options = ["--size=64", "--layers", "--no-tune", "--threads=1", "--json=-"]
    report = kiln("bench", write(network, FREE), *options).json
    steps = report["kernels"]
    assert [step for step in steps if step["kernel"] == "reference"] == []
    ops = Counter(step["op"] for step in steps)
    if network not in (yolov5, yolov8):
        # What remains is a hard sigmoid's slope, and each product with a squeezed map.
        assert ops["activation"] == (network.__name__ == "mobilenet")
        assert ops["binary"] == (network != resnet)
    # In 16 bits, the float32 softmax over YOLOv8's bins is narrowed for the convolution after it.
    assert ops["copy"] == (network is yolov8 and report["precision"] != "f32")
    on_maps = [step["op"] for step in steps if step["output"][1:] in ([16, 32, 32], [32, 8, 8])]
    assert "activation" not in on_maps
    assert "batch_norm" not in ops


@pytest.mark.parametrize("batch", [1, 2])
@pytest.mark.parametrize("network", [yolov5, yolov8])
def test_a_fixed_batch_is_no_limit(network, batch):
    path, x = write(network, (batch, 3, 64, 64), batch=batch), noise(4, 3, 64, 64)
    expected = np.concatenate([in_onnxruntime(path, part) for part in np.split(x, 4 // batch)])
    assert_close(in_kiln(path, x), expected)
    assert_close(in_kiln(path, x[0]), expected[0])


def test_a_graph_that_would_mix_a_batch_takes_its_images_one_by_one():
    net, x = Net(), noise(3, 3, 4, 4)
    path = net.save("mean.onnx", net.Sub("x", net.ReduceMean("x")), (1, 3, 4, 4))
    assert_close(in_kiln(path, x), x - x.mean(axis=(1, 2, 3), keepdims=True))
    path = net.save("mean.onnx", net.Sub("x", net.ReduceMean("x")), (2, 3, 4, 4))
    assert (
        "a batch of 2, not 3" in kiln("run", path, "--input=x.npy", "--output=y.npy", status=1).err
    )


def test_sizes_are_asked_for_and_kept_to():
    assert "--size" in refusal(write(resnet, FREE))
    path = write(resnet, FREE, {"imgsz": "[32, 48]"})
    assert kiln("info", path, "--json=-").json["width"] == 48
    assert "64x64, not 32x32" in kiln("info", write(resnet), "--size=32", status=1).err


def test_classify_prepares_images_as_torchvision_does():
    path, photo = write(resnet, (1, 3, 56, 56)), write_photo(size=(200, 100))
    assert "--preprocess" in kiln("classify", path, photo, status=1).err
    crop = Image.open(photo).resize((128, 64), Image.Resampling.BILINEAR).crop((36, 4, 92, 60))
    mean, deviation = np.float32([[0.485, 0.456, 0.406], [0.229, 0.224, 0.225]])[..., None, None]
    shares = np.exp(in_onnxruntime(path, (planes_of(crop) - mean) / deviation)[0])
    guesses = kiln("classify", path, photo, "--preprocess=imagenet", "--json=-").json["classes"]
    assert [guess["class_id"] for guess in guesses] == list(np.argsort(-shares))
    scores = np.array([guess["score"] for guess in guesses])
    assert_close(scores, np.sort(shares / shares.sum())[::-1], 3e-3)


def test_a_softmax_in_the_graph_is_not_repeated():
    options = [write_photo(), "--preprocess=imagenet", "--json=-"]
    net = Net()
    ends_in_softmax = net.save("scores.onnx", net.Softmax(resnet(net)))
    scores = [
        [guess["score"] for guess in kiln("classify", path, *options).json["classes"]]
        for path in (write(resnet), ends_in_softmax)
    ]
    assert scores[0] == pytest.approx(scores[1], abs=2e-3)


@pytest.mark.parametrize(("network", "threshold"), [(yolov5, 0.4), (yolov8, 0.7)])
def test_detect_letterboxes_and_reads_both_layouts(network, threshold):
    path, photo = write(network, batch=1), write_photo(size=(64, 32))
    assert "--preprocess" in kiln("detect", path, photo, status=1).err
    boxed = Image.new("RGB", (64, 64), (114, 114, 114))
    boxed.paste(Image.open(photo), (0, 16))
    y = in_onnxruntime(path, planes_of(boxed))[0]
    boxes, scores = (y[:, :4], y[:, 5:] * y[:, 4:5]) if network == yolov5 else (y[:4].T, y[4:].T)
    expected = best_boxes(boxes - [0, 16, 0, 0], scores, threshold)
    expected[:, :4] = expected[:, :4].clip(0, [64, 32, 64, 32])
    expected = expected[expected[:, 3] > expected[:, 1]]
    options = ["--preprocess=yolo", "--threshold", threshold, "--batch=2"]
    for found in detected(path, photo, write_photo("again.png", (64, 32)), *options):
        assert_same_boxes(found, expected)


NAMES = ["cat", "it's", 'a "b"', "both ' and \" \\", "käse\xa0日本"]


@pytest.mark.parametrize("text", [repr(dict(enumerate(NAMES))), repr(NAMES)])
def test_names_are_read_as_python_writes_them(text):
    path = write(yolov8, metadata={"names": text})
    assert kiln("info", path, "--json=-").json["names"] == NAMES
    Path("own.names").write_text("a\nb\nc\nd\ne\n")
    assert kiln("info", path, "--names=own.names", "--json=-").json["names"] == list("abcde")


@pytest.mark.parametrize("metadata", [{"task": "pose"}, {"names": repr(NAMES[:2])}])
def test_key_points_do_not_pass_for_classes(metadata):
    path = write(yolov8, metadata=metadata)
    assert "not a detector" in kiln("detect", path, write_photo(), status=1).err


def test_not_every_output_of_three_axes_holds_boxes():
    net = Net()
    path = net.save("tokens.onnx", net.Reshape(net.conv("x", 3, 16), [1, 16, -1]))
    assert not kiln("info", path, "--json=-").json["detector"]


def test_other_outputs_are_layers():
    net, x = Net(), noise(1, 3, 4, 4)
    path = net.save("two.onnx", [net.Neg("x"), net.Sqrt("x")], x.shape)
    layers = kiln("info", path, "--json=-").json["by_layer"]
    assert [layer["details"] for layer in layers] == ["Neg0.0", "Sqrt1.0"]
    assert_close(in_kiln(path, x), -x)
    assert_close(in_kiln(path, x, "--layer=1"), np.sqrt(x))


def test_a_model_in_f16_runs():
    net, x = Net(), noise(1, 3, 8, 8).astype(np.float16)
    y = net.Relu(net.Conv("x", net.weights(4, 3, 3, 3).astype(np.float16)))
    path = net.save("half.onnx", y, x.shape, dtype=TensorProto.FLOAT16)
    assert_close(in_kiln(path, x), in_onnxruntime(path, x).astype(np.float32), 2e-3)


def test_all_unsupported_ops_are_named_at_once():
    net = Net()
    y = net.Acos(net.Floor(net.Acos(net.Fancy(net.Relu("x"), domain="com.example"))))
    net.Asin("x")
    message = refusal(net.save("odd.onnx", y))
    assert message.endswith("ops: com.example.Fancy, Acos, Floor (but for constants)\n")


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda net: net.Relu("x", slope=2.0), "attribute 'slope'"),
        (lambda net: net.Relu("missing"), "'missing'"),
        (lambda net: net.conv("x", 4, 8), "do not fit"),
        (lambda net: net.Reshape("x", [7, -1]), "cannot be reshaped"),
        (lambda net: net.Gather("x", [3], axis=1), "index 3"),
        (lambda net: net.Reshape("x", net.Div([1], [0])), "outside the range"),
        (lambda net: net.Add("x", net.Range(0.0, 1e9, 1.0)), "far more constants"),
        (lambda net: net.Tile("x", [2**40, 2**40, 1, 1]), "limit"),
    ],
)
def test_a_wrong_node_is_named(make, cause):
    net = Net()
    assert cause in refusal(net.save("wrong.onnx", make(net)))


def test_what_is_for_darknet_models_is_refused(model, data):
    path = write(resnet)
    assert "does not train" in kiln("train", data, "--model", path, status=1).err
    assert "own weights" in kiln("bench", path, "--weights=spotter.weights", status=1).err
    assert "for ONNX" in kiln("detect", model, write_photo(), "--preprocess=yolo", status=1).err


def write_with_external_data(location="weights.bin"):
    model = onnx.load(write(resnet))
    Path("model").mkdir()
    options = {"save_as_external_data": True, "location": "weights.bin", "size_threshold": 0}
    onnx.save(model, "model/m.onnx", **options)
    for tensor in model.graph.initializer:
        tensor.external_data[0].value = location
    Path("model/m.onnx").write_bytes(model.SerializeToString())
    return "model/m.onnx"


def test_external_data_is_read_and_must_be_whole():
    path, x = write_with_external_data(), noise(1, 3, 64, 64)
    np.testing.assert_array_equal(in_kiln(path, x), in_kiln("resnet.onnx", x))
    os.truncate("model/weights.bin", 1000)
    assert "cut short" in refusal(path)
    os.remove("model/weights.bin")
    assert "weights.bin" in refusal(path)


@pytest.mark.parametrize("location", ["../model2/weights.bin", "link/weights.bin", "absolute"])
def test_external_data_stays_in_the_folder(location):
    outside = Path("model2/weights.bin").absolute()
    path = write_with_external_data(str(outside) if location == "absolute" else location)
    outside.parent.mkdir()
    Path("model/weights.bin").rename(outside)
    Path("model/link").symlink_to(outside.parent)
    assert "outside the model's folder" in refusal(path)


def test_a_cut_file_gets_a_message():
    whole = Path(write(yolov8)).read_bytes()
    for size in [0, 1, 2, 50, 3000, len(whole) // 2, len(whole) - 6, len(whole) - 1]:
        Path("cut.onnx").write_bytes(whole[:size])
        assert "cut short" in refusal("cut.onnx")
    Path("cut.onnx").write_text("version https://git-lfs.github.com/spec/v1\n")
    assert "git lfs pull" in refusal("cut.onnx")


def test_graphs_within_graphs_do_not_overflow_the_stack():
    graph, node, attribute, inner_graph = 0x3A, 0x0A, 0x2A, 0x32
    fields = [graph] + [node, attribute, inner_graph] * 20000
    nested = bytearray()
    for later, tag in zip(range(len(fields) - 1, -1, -1), fields, strict=True):
        length = 4 * later
        nested += bytes([tag, length & 127 | 128, length >> 7 & 127 | 128, length >> 14])
    Path("deep.onnx").write_bytes(nested)
    assert "damaged" in refusal("deep.onnx")


def test_info_counts_the_work():
    net = Net()
    info = kiln("info", net.save("one.onnx", net.conv("x", 3, 8, 3)), "--json=-").json
    assert (info["parameters"], info["flops"]) == (8 * 28, 2 * 64 * 64 * 8 * 27)
    assert kiln("info", write(resnet), "--json=-").json["classes"] == CLASSES
