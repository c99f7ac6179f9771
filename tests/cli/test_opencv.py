"""What Kiln trains means the same to OpenCV's reader of Darknet's files, which OpenCV 5 lacks."""

import os
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import kiln

cv2 = pytest.importorskip("cv2")

STOCK = Path(os.environ.get("KILN_TEST_DATA", ""), "cfg/yolov4-tiny.cfg")
THRESHOLD = 1e-3


def write_for_opencvs_epsilon(folder, path):
    """Its batch norm adds 1e-6 to a variance, where Darknet's adds 1e-5."""
    values = np.fromfile(f"{folder}/model.weights", "<f4")
    start = 5
    for layer in kiln("info", folder, "--json=-").json["by_layer"]:
        words = layer["details"].split()
        if "bn" in words:
            values[start + 3 * int(words[0]) : start + 4 * int(words[0])] += 9e-6
        start += layer["parameters"]
    values.tofile(path)
    return path


def run_opencv(folder, image):
    """OpenCV reports no score under `thresh`, which Darknet's [yolo] does not read."""
    cfg = Path(folder, "model.cfg").read_text().replace("[yolo]", "[yolo]\nthresh=0")
    Path("all.cfg").write_text(cfg)
    net = cv2.dnn.readNetFromDarknet("all.cfg", write_for_opencvs_epsilon(folder, "all.weights"))
    net.setInput(cv2.dnn.blobFromImage(np.array(Image.open(image)), 1 / 255))
    return net.forward(net.getUnconnectedOutLayersNames())


def opencv_boxes(folder, image, side):
    """Rows of class, score and the clipped edges."""
    rows = np.concatenate(run_opencv(folder, image))
    centres, sizes = rows[:, :2], rows[:, 2:4]
    edges = side * np.hstack([centres - sizes / 2, centres + sizes / 2]).clip(0, 1)
    slots, classes = np.nonzero(rows[:, 5:] > THRESHOLD / 2)
    return np.column_stack([classes, rows[slots, 5 + classes], edges[slots]])


def kiln_boxes(folder, image):
    options = [f"--threshold={THRESHOLD / 2}", "--overlap=1", "--precision=f32", "--json=-"]
    found = kiln("detect", folder, image, *options).json["detections"]
    rows = np.array([[d["class_id"], d["score"], *d["box"]] for d in found])
    rows[:, 4:] += rows[:, 2:4]
    return rows


def assert_among(these, others):
    these = these[these[:, 1] > THRESHOLD]
    assert len(these) > 10
    for row in these:
        assert (abs(others - row) <= [0, 1e-4, 0.05, 0.05, 0.05, 0.05]).all(1).any(), row


@pytest.mark.parametrize("source", ["nano", "small", STOCK])
def test_a_trained_detector_finds_the_same_boxes(data, source):
    if source == STOCK and not STOCK.exists():
        pytest.skip("needs the stock cfgs")
    kiln("train", data, "--model", source, "--size=64", "--batch=4", "--steps=12", "--out=run")
    ours, theirs = kiln_boxes("run", "spots/0.png"), opencv_boxes("run", "spots/0.png", 64)
    assert_among(ours, theirs)
    assert_among(theirs, ours)


@pytest.mark.parametrize("source", ["classifier", "thumbnail"])
def test_a_trained_classifier_gives_the_same_scores(source):
    random = np.random.default_rng(0)
    for number in range(12):
        path = Path(f"set/{number % 3}/{number}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(random.integers(0, 100 + 50 * (number % 3), (32, 32, 3), "u1")).save(path)
    kiln("train", "set", "--model", source, "--size=32", "--batch=8", "--steps=4", "--out=run")
    found = kiln("classify", "run", path, "--precision=f32", "--json=-").json["classes"]
    ours = [guess["score"] for guess in sorted(found, key=lambda guess: guess["class_id"])]
    assert ours == pytest.approx(run_opencv("run", path)[0].ravel(), abs=1e-4)
