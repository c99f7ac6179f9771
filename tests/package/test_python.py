"""The Python package, against known answers and against the command."""

import gc
import itertools
import os
import pickle
import signal
import sys
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import kiln
import numpy as np
import pytest
from PIL import Image
from support import kiln as command
from support import read_lines, write_spots
from test_classify import COLOURS, paint, palette  # noqa: F401

QUICKLY = {"size": 64, "batch": 2, "device": "cpu", "threads": 1}


@pytest.fixture
def detector(model):
    return kiln.Detector(model, device="cpu", threads=1)


@pytest.fixture
def photo():
    return write_spots("photo.png", spots=[("red", 0, 0), ("blue", 1, 1)])


class Foreign:
    """Another library's tensor, which speaks only DLPack."""

    def __init__(self, array):
        self.__dlpack__ = array.__dlpack__
        self.__dlpack_device__ = array.__dlpack_device__


def test_version_and_devices_are_the_commands():
    assert command("--version").out == f"kiln {kiln.__version__}\n"
    assert kiln.devices()[0].id == "cpu"
    assert kiln.devices()[0].name in command("devices").out


def test_detections_are_rows_and_arrays_of_the_same_memory(detector, photo):
    found = detector.detect(photo)
    assert (detector.names, detector.size, detector.device) == (("red", "blue"), (32, 32), "cpu")
    assert [(d.class_id, d.name, d.box) for d in found] == [
        (0, "red", (40, 30, 80, 60)),
        (1, "blue", (200, 150, 80, 60)),
    ]
    assert found.boxes.tolist() == [list(d.box) for d in found]
    assert found.scores.tolist() == [d.score for d in found]
    assert (found.class_ids.tolist(), found.names) == ([0, 1], ["red", "blue"])
    assert np.shares_memory(found.boxes, found.boxes)
    assert (found[-1], found[:1]) == (found[1], [found[0]])
    assert list(pickle.loads(pickle.dumps(found))) == list(found)

    assert len(detector.detect(photo, limit=1)) == 1
    nothing = detector.detect(photo, threshold=1)
    assert (len(nothing), nothing.boxes.shape, len(found)) == (0, (0, 4), 2)


def test_every_form_of_an_image_gives_the_same_boxes(detector, photo):
    pixels = kiln.read_image(photo)
    assert np.array_equal(pixels, Image.open(photo))
    assert not pixels.flags.owndata
    planes = np.ascontiguousarray(pixels.transpose(2, 0, 1))
    forms = [
        Path(photo),
        pixels,
        np.asarray(Image.open(photo)),
        pixels[..., ::-1].copy()[..., ::-1],
        np.asfortranarray(pixels),
        Image.open(photo),
        Image.open(photo).convert("RGBA"),
        Image.open(photo).convert("P"),
        Foreign(pixels),
        Foreign(planes.transpose(1, 2, 0)),
    ]
    expected = list(detector.detect(photo))
    assert [list(found) for found in detector.detect_all(forms)] == [expected] * len(forms)


@pytest.mark.parametrize(
    "image",
    [
        np.zeros((8, 8, 3), np.float32),
        np.zeros((8, 8, 3), np.int8),
        np.zeros((8, 8), np.uint8),
        np.zeros((3, 8, 8), np.uint8),
        np.zeros((8, 8, 4), np.uint8),
        np.zeros((0, 8, 3), np.uint8),
        Foreign(np.zeros((8, 8, 3))),
        Image.new("I;16", (8, 8)),
    ],
)
def test_an_image_that_would_need_a_guess_is_refused(detector, image):
    with pytest.raises(kiln.InvalidError, match="an image"):
        detector.detect(image)


@pytest.mark.parametrize("batch", [1, 3])
def test_batches_of_random_images_agree_with_the_command(model, batch):
    random = np.random.default_rng(1)
    images = [
        random.integers(120, size=(*random.integers(1, 90, 2), 3), dtype="u1") for _ in "1234567"
    ]
    paths = [f"{number}.png" for number in range(len(images))]
    for image, path in zip(images, paths, strict=True):
        Image.fromarray(image).save(path)
    expected = command("detect", model, *paths, "--threshold=0.1", "--device=cpu", "--json=-").lines
    found = kiln.Detector(model, batch=batch, device="cpu").detect_all(iter(images), threshold=0.1)
    assert sum(map(len, found)) > len(images)
    for ours, line in zip(found, expected, strict=True):
        assert ours.names == [d["name"] for d in line["detections"]]
        assert np.allclose(
            ours.boxes.ravel(), np.ravel([d["box"] for d in line["detections"]]), atol=0.01
        )


def test_evaluation_is_the_commands(detector, model, data):
    expected = command("eval", model, data, "--device=cpu", "--json=-").json
    score = detector.evaluate(data)
    assert (score.map50, score.images) == (expected["map50"], expected["images"])
    assert score.map50_95 == pytest.approx(expected["map50_95"], abs=1e-6)
    assert [(c.name, c.boxes, c.ap50) for c in score.by_class] == [
        (c["name"], c["boxes"], c["ap50"]) for c in expected["by_class"]
    ]
    assert detector.evaluate(kiln.Dataset(data), "train").images == 24 - score.images


def test_a_classifier_ranks_classes_and_is_judged(palette):  # noqa: F811
    classifier = kiln.Classifier(palette, device="cpu", batch=2)
    best = classifier.classify(paint("sky.png", (0, 51, 255)))
    odds = np.exp([4, 0.8, 0])
    assert (best.names, best[0].class_id) == (["blue", "lime", "red"], 2)
    assert best.scores == pytest.approx(odds / odds.sum(), rel=1e-4)
    paths = [paint(f"set/{s}/{c}/0.png", c, 9 + len(s)) for s in ("train", "val") for c in COLOURS]
    assert [g.names for g in classifier.classify_all(paths, top=1)] == [[c] for c in COLOURS] * 2

    paint("set/val/red/1.png", "blue")
    accuracy = classifier.evaluate("set", top=2)
    assert (accuracy.top1, accuracy.k, accuracy.images) == (0.75, 2, 4)
    assert accuracy.by_class[0][:3] == ("red", 2, 0.5)
    last = kiln.train("set", "run", steps=2, batch=2, device="cpu")
    assert (last.map50, last.top1) == (
        None,
        kiln.Classifier("run", device="cpu").evaluate("set").top1,
    )


def pooled(x):
    *lead, height, width = x.shape
    return x.reshape(*lead, height // 16, 16, width // 16, 16).max((-1, -3))


def test_raw_runs_take_arrays_of_any_type_layout_and_size(detector):
    random = np.random.default_rng(2)
    for shape, dtype in itertools.product([(3, 32, 32), (2, 3, 64, 32)], ["f4", ">f8", "u1"]):
        x = random.integers(200, size=shape[::-1]).astype(dtype).T
        y = detector.run(x, layer=0)
        assert (y.dtype, y.flags.owndata) == (np.float32, False)
        assert np.array_equal(y, pooled(x))
    out = np.empty_like(y)
    assert detector.run(x, layer=0, out=out) is out
    assert np.array_equal(out, y)
    assert detector.run(x).shape == (2, 7, 4, 2)
    for wrong in [np.empty((3, 3), "f4"), out.astype("i4"), out.T, np.broadcast_to(y, y.shape)]:
        with pytest.raises(ValueError, match=r"differ|float32|contiguous|read-only"):
            detector.run(x, layer=0, out=wrong)


@pytest.mark.parametrize("dtype", ["f2", "f4", "f8", "i4", "i8", "u1"])
def test_dlpack_tensors_are_used_in_place_and_given_back(detector, dtype):
    x = np.random.default_rng(3).integers(200, size=(32, 64, 3)).astype(dtype).transpose(2, 0, 1)
    expected, alive = pooled(x), weakref.ref(x)
    out = np.zeros((3, 2, 8), dtype)
    detector.run(Foreign(x), layer=0, out=Foreign(out[..., ::2]))
    assert np.array_equal(out[..., ::2], expected)
    assert not out[..., 1::2].any()

    y = detector.run(Foreign(x), layer=0)
    assert (y.shape, y.dtype, y.device) == ((3, 2, 4), "f32", "cpu")
    holders = sys.getrefcount(y._handle)
    y.__dlpack__()
    taken = np.from_dlpack(y)
    loans = sys.getrefcount(y._handle) - holders
    assert loans == 1
    assert np.shares_memory(taken, np.asarray(y))
    del x, y
    gc.collect()
    assert alive() is None
    assert np.array_equal(taken, expected)


def test_a_saved_model_detects_the_same(detector, photo):
    detector.save("copy")
    assert list(kiln.Detector("copy", device="cpu").detect(photo)) == list(detector.detect(photo))


@pytest.mark.parametrize(
    ("options", "flags"),
    [
        ({"f16": True}, "--f16"),
        (
            {"nms": True, "threshold": 0.5, "overlap": 0.3, "limit": 7},
            "--nms --threshold=0.5 --overlap=0.3 --limit=7",
        ),
    ],
)
def test_an_export_is_the_commands_and_opens_again(detector, model, photo, options, flags):
    detector.export("ours.onnx", **options)
    command("export", model, "theirs.onnx", *flags.split())
    assert Path("ours.onnx").read_bytes() == Path("theirs.onnx").read_bytes()
    found = kiln.Detector("ours.onnx", device="cpu").detect(photo)
    assert found.names == ["red", "blue"]
    assert np.allclose(found.boxes, detector.detect(photo).boxes, atol=0.01)


def test_an_onnx_file_that_is_silent_about_its_input_needs_preprocess(palette):  # noqa: F811
    onnx = pytest.importorskip("onnx")
    kiln.Model(palette, device="cpu").export("silent.onnx")
    silent = onnx.load("silent.onnx")
    del silent.metadata_props[:]
    onnx.save(silent, "silent.onnx")
    with pytest.raises(kiln.Error, match="preprocess"):
        kiln.Classifier("silent.onnx", device="cpu")
    classifier = kiln.Classifier("silent.onnx", preprocess="imagenet", device="cpu")
    assert classifier.classify(paint("sky.png", "blue"))[0].class_id == 2


def test_statuses_become_exceptions(detector, model, photo):
    Path("cut.png").write_bytes(Path(photo).read_bytes()[:200])
    cases = [
        (
            kiln.FileError,
            OSError,
            r"caf\\xe9",
            lambda: detector.detect(os.fsdecode(b"caf\xe9.png")),
        ),
        (kiln.BadFileError, ValueError, "cut.png", lambda: kiln.read_image("cut.png")),
        (kiln.FileError, OSError, "absent", lambda: kiln.Dataset("absent")),
        (kiln.InvalidError, ValueError, "threshold", lambda: detector.detect(photo, threshold=2)),
        (kiln.InvalidError, ValueError, "not a classifier", lambda: kiln.Classifier(model)),
        (kiln.InvalidError, ValueError, "precision", lambda: kiln.Model(model, precision="half")),
        (kiln.InvalidError, ValueError, "axes", lambda: detector.run(np.zeros([1] * 7))),
        (
            kiln.UnsupportedError,
            kiln.Error,
            "f32",
            lambda: detector.run(Foreign(np.zeros(3, "i2"))),
        ),
        (kiln.NoDeviceError, kiln.Error, ".", lambda: kiln.Model(model, device="cuda:99")),
        (ValueError, ValueError, "null byte", lambda: kiln.Model(model, weights="a\0b")),
        (kiln.InvalidError, ValueError, "nms", lambda: detector.export("x.onnx", limit=1)),
        (TypeError, TypeError, "treshold", lambda: detector.detect(photo, treshold=0.5)),
        (TypeError, TypeError, "keywords", lambda: detector.detect(photo, 0.5)),
        (TypeError, TypeError, "not NoneType", lambda: detector.detect(None)),
        (TypeError, TypeError, "list of images", lambda: detector.detect_all(photo)),
    ]
    for kind, builtin, message, call in cases:
        with pytest.raises(kind, match=message) as caught:
            call()
        assert isinstance(caught.value, builtin)
    assert len(detector.detect(photo)) == 2


def test_notices_are_logged(data, caplog):
    write_spots(f"{data}/unlabelled %s.png")
    assert kiln.Dataset(data).names == ("red", "blue")
    assert any(r.name == "kiln" and "unlabelled %s" in r.getMessage() for r in caplog.records)


def test_training_reports_each_step_and_gives_the_commands_weights(data):
    seen = []
    last = kiln.train(data, "run", steps=4, seed=5, on_progress=seen.append, **QUICKLY)
    assert ([p.step for p in seen], seen[-1]) == ([1, 2, 3, 4], last)
    assert [p.loss for p in seen] == pytest.approx(
        [e["loss"] for e in read_lines("run/log.jsonl")], rel=1e-4
    )
    assert (last.map50, last.top1) == (
        kiln.Detector("run", device="cpu").evaluate(data).map50,
        None,
    )
    options = [f"--{name}={value}" for name, value in QUICKLY.items()]
    command("train", data, "--out=other", "--steps=4", "--seed=5", *options)
    assert Path("run/model.weights").read_bytes() == Path("other/model.weights").read_bytes()


def test_a_listener_stops_a_run_which_can_be_resumed(data):
    last = kiln.train(data, "run", steps=5, on_progress=lambda p: np.less(p.step, 2), **QUICKLY)
    assert (last.step, last.steps) == (2, 5)
    with pytest.raises(ZeroDivisionError):
        kiln.train(data, "run", resume=True, on_progress=lambda p: 1 / 0, **QUICKLY)
    seen = []
    kiln.train(data, "run", resume=True, on_progress=seen.append, **QUICKLY)
    assert [p.step for p in seen] == [4, 5]


def press_ctrl_c_after(wait):
    """From another thread, which only gets to run if the work has let go of the GIL."""
    threading.Thread(target=lambda: (wait(), os.kill(os.getpid(), signal.SIGINT))).start()


@pytest.fixture
def ctrl_c():
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield press_ctrl_c_after
    signal.signal(signal.SIGINT, previous)


def test_ctrl_c_saves_a_checkpoint_and_stops_training(data, ctrl_c):
    def await_steps(log=Path("run/log.jsonl")):
        while not log.exists() or not log.stat().st_size:
            time.sleep(0.01)

    ctrl_c(await_steps)
    with pytest.raises(KeyboardInterrupt):
        kiln.train(data, "run", steps=10**6, tune=False, **QUICKLY)
    done = len(read_lines("run/log.jsonl"))
    last = kiln.train(data, "run", resume=True, tune=False, on_progress=lambda p: False, **QUICKLY)
    assert last.step == done + 1


def test_ctrl_c_stops_an_evaluation_midway(data, photo, ctrl_c, model):
    """The handler finds the model still in use, and cannot use it."""
    dataset = kiln.Dataset(data)
    detector = kiln.Detector(model, size=1024, device="cpu", threads=1)
    refusals = []

    def handle(number, frame):
        try:
            detector.detect(photo)
        except kiln.InvalidError as error:
            refusals.append(str(error))
            raise KeyboardInterrupt from None
        ctrl_c(lambda: time.sleep(0.01))

    signal.signal(signal.SIGINT, handle)
    ctrl_c(lambda: time.sleep(0.01))
    with pytest.raises(KeyboardInterrupt):  # noqa: PT012
        for _ in range(200):
            detector.evaluate(dataset, "train")
    assert "handler" in refusals[0]
    assert len(detector.detect(photo))


def test_threads_may_share_a_detector(detector):
    corners = [("red", column, row) for column in (0, 1) for row in (0, 1)]
    images = [kiln.read_image(write_spots(f"{n}.png", spots=corners[:n])) for n in range(5)]
    with ThreadPoolExecutor(4) as pool:
        found = list(pool.map(detector.detect, images * 40))
    assert [list(f) for f in found] == [list(detector.detect(image)) for image in images] * 40


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_is_told_to_load_its_own_model(model, photo):
    detector = kiln.Detector(model, device="cpu", threads=2)
    if child := os.fork():
        assert os.waitpid(child, 0)[1] == 0
        return
    count = 0
    try:
        with pytest.raises(kiln.InvalidError, match="fork"):
            detector.detect(photo)
        del detector
        count = len(kiln.Detector(model, device="cpu", threads=2).detect(photo))
    finally:
        os._exit(count != 2)
