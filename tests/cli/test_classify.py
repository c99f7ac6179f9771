"""Classifiers: running them, their data sets, judging them and training them."""

import math
import re
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import darknet, kiln, read_lines

COLOURS = ["red", "lime", "blue"]

PALETTE_CFG = """\
[net]
width=8
height=8
channels=3

[avgpool]

[connected]
output=3
activation=linear

[softmax]
"""


@pytest.fixture
def palette() -> str:
    """A classifier with known answers: its logits are four times the mean of each channel."""
    values = np.concatenate([np.zeros(3), 4 * np.eye(3).ravel()]).astype("<f4")
    Path("palette.cfg").write_text(PALETTE_CFG)
    Path("palette.weights").write_bytes(struct.pack("<iiiq", 0, 2, 5, 0) + values.tobytes())
    Path("palette.names").write_text("\n".join(COLOURS))
    return "palette.cfg"


def paint(path: str, colour: str | tuple[int, int, int], width: int = 20) -> str:
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    Image.new("RGB", (width, 12), colour).save(path)
    return path


def test_classes_come_best_first_with_their_scores(palette: str) -> None:
    result = kiln("classify", palette, paint("sky.png", (0, 51, 255)), "--json", "-").json
    total = 1 + math.exp(0.8) + math.exp(4)
    assert result["image"] == "sky.png"
    assert [(c["class_id"], c["name"]) for c in result["classes"]] == [
        (2, "blue"),
        (1, "lime"),
        (0, "red"),
    ]
    assert result["classes"][1]["score"] == pytest.approx(math.exp(0.8) / total, rel=0.01)
    assert kiln("classify", palette, "sky.png").out.startswith("sky.png: blue\n  0.94")


def test_only_the_centre_of_an_image_counts(palette: str) -> None:
    flag = Image.new("RGB", (200, 40), "red")
    flag.paste("blue", (75, 0, 125, 40))
    flag.save("flag.png")
    (best,) = kiln("classify", palette, "flag.png", "--top", 1, "--json", "-").json["classes"]
    assert best["name"] == "blue"
    assert best["score"] == pytest.approx(math.exp(4) / (2 + math.exp(4)), rel=0.01)


@pytest.mark.parametrize("batch", [1, 3])
def test_a_bad_image_among_many_is_passed_over(palette: str, batch: int) -> None:
    for number in range(7):
        paint(f"photos/{number}.png", COLOURS[number % 3], 10 + number)
    Path("photos/4.png").write_text("no image")
    result = kiln("classify", palette, "photos", "--batch", batch, "--json", "-", status=1)
    assert [(line["image"], line["classes"][0]["name"]) for line in result.lines] == [
        (f"photos/{number}.png", COLOURS[number % 3]) for number in [0, 1, 2, 3, 5, 6]
    ]
    assert "photos/4.png" in result.err
    assert "1 of 7 inputs failed" in result.err


def test_each_command_refuses_the_other_kind_of_model(palette: str, model: str) -> None:
    assert "is a detector" in kiln("classify", model, paint("a.png", "red"), status=1).err
    assert "is a classifier" in kiln("detect", palette, "a.png", status=1).err


def paint_all(folder, places, count=3):
    """`count` images that all differ in each place, of the colour that the place ends with."""
    for index, place in enumerate(places):
        colour = next((c for c in COLOURS if place.endswith(c)), "grey")
        for number in range(count):
            paint(f"{folder}/{place}/{number}.png", colour, 12 + count * index + number)
    return folder


def census(data, status=0):
    report = kiln("check", data, "--json=-", status=status).json
    assert report["task"] == "classify"
    classes = {c["name"]: tuple(c["images"].values()) for c in report["by_class"]}
    return classes, [fault["kind"] for fault in report["faults"]]


@pytest.mark.parametrize(
    "pattern",
    [
        "{split}/{name}",
        "{name}/{split}",
        "unpacked/{split}/{name}",
        "{split}/{split}/{name}",
        "images/{split}/{name}",
        "{split}/{name}/images",
        "{split}/{name}/{name}-batch",
    ],
)
def test_layouts_with_splits(pattern):
    places = [pattern.format(split=s, name=n) for s in ["train", "val"] for n in ["red", "blue"]]
    assert census(paint_all("set", places)) == ({"blue": (3, 3, 0), "red": (3, 3, 0)}, [])


@pytest.mark.parametrize("splits", [[""], ["train/", "valid/"]])
def test_a_class_may_be_called_train(splits):
    names = ["bus", "test", "train"]
    classes, faults = census(paint_all("set", [s + n for s in splits for n in names], 9))
    assert {n: sum(c) for n, c in classes.items()} == dict.fromkeys(names, 9 * len(splits))
    assert not faults
    assert all(count[2] == 0 for count in classes.values())


def test_holding_out_leaves_every_class_in_training():
    places = [str(n) for n in range(40)]
    classes, _ = census(paint_all("set", places, 1))
    assert list(classes.items()) == [(name, (1, 0, 0)) for name in places]


def test_a_names_file_orders_or_names_the_folders():
    paint_all("named", ["red", "blue"])
    paint_all("numbered", ["0", "1"])
    for folder in ["named", "numbered"]:
        Path(folder, "classes.txt").write_text("red\r\nblue\r\n")
        assert list(census(folder)[0]) == ["red", "blue"]


def test_strays_and_contradictions_are_reported():
    paint_all("set", ["train/red", "train/blue", "valid/red", "valid/Blue", "test"], 2)
    paint("set/train/blue/again.png", "red", 12)
    classes, faults = census("set")
    assert classes == {"Blue": (0, 2, 0), "blue": (3, 0, 0), "red": (2, 2, 0)}
    assert sorted(faults) == ["class-unused", "no-class", "no-class", "two-classes"]


def test_splits_with_other_names_are_not_taken_for_classes():
    paint_all("set", ["seg_a/red", "seg_a/blue", "seg_b/red", "seg_b/blue"])
    assert "could be classes, or splits" in kiln("train", "set", status=1).err


@pytest.mark.parametrize("clue", ["day/0.xml", "night/1.json", "classes.txt"])
def test_a_detectors_images_are_not_taken_for_classes(clue):
    Path(paint_all("set", ["day", "night"]), clue).write_text("car\n")
    assert "no labels at all" in kiln("train", "set", status=1).err


def write_lists(labels, paths):
    for width, path in enumerate(paths, 12):
        paint(f"cats/{path}", "red", width)
    Path("cats/all.list").write_text("\n".join(paths))
    Path("cats/labels.list").write_text("\n".join(labels))
    Path("cats/set.data").write_text("train = all.list\nlabels = labels.list\ntop = 2\n")
    return Path("cats/set.data").absolute()


@pytest.mark.parametrize(
    ("path", "label"),
    [
        ("train/7_cat.png", "cat"),
        ("dog/location.png", "dog"),
        ("train/location_dog3.png", "dog"),
        ("train/1_hot_dog.png", "hot_dog"),
        ("dogs/1.png", "dog"),
        ("train/1_train.png", "train"),
    ],
)
def test_darknets_labels_are_found_in_paths(path, label):
    classes, _ = census(write_lists(["cat", "dog", "hot_dog", "train"], [path]))
    assert [name for name, counts in classes.items() if sum(counts)] == [label]


def test_a_path_with_no_label_or_two_is_an_error():
    data = write_lists(["cat", "dog"], ["a/cat.png", "a/bird.png", "a/cat_and_dog.png"])
    report = kiln("check", data, status=1).out
    assert "all.list:2: " in report
    assert "bird.png has no class" in report
    assert "all.list:3: " in report
    assert "could be of the class cat or dog" in report


def test_accuracy_goes_by_names_and_counts_mistakes(palette):
    paint_all("set", ["test/red", "test/blue"])
    paint("set/test/blue/odd.png", (0, 255, 128))
    for data in ["set", "set/test"]:
        score = kiln("eval", palette, data, "--top=2", "--json=-").json
        assert (score["top1"], score["top_k"], score["images"]) == (round(6 / 7, 6), 1, 7)
    assert [(c["name"], c["top1"], c["mistaken_for"]) for c in score["by_class"]] == [
        ("red", 1, None),
        ("lime", None, None),
        ("blue", 0.75, 1),
    ]


def test_data_and_model_must_be_of_one_kind(palette, model, data):
    classes = paint_all("set", ["red", "blue"], 9)
    for one, other, cause in [(palette, data, "has boxes"), (model, classes, "has no boxes")]:
        assert cause in kiln("eval", one, other, status=1).err
        assert cause in kiln("train", other, "--model", one, "--steps=1", status=1).err
        assert cause in kiln("check", other, "--model", one, status=1).out


@pytest.mark.parametrize(("side", "built_in"), [(12, "thumbnail"), (60, "classifier")])
def test_a_built_in_classifier_is_chosen_and_learns(side, built_in):
    random = np.random.default_rng(1)
    for number in range(60):
        pixels = random.integers(0, 120, (side, side, 3), np.uint8)
        pixels[..., number % 3] += 120
        path = f"set/{'train' if number < 45 else 'valid'}/{COLOURS[number % 3]}/{number}.png"
        Path(path).parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(path)
    options = ["--steps=60", "--batch=8", "--size=16" if side < 32 else "--size=32"]
    result = kiln("train", "set", "--out=run", *options, "--json=-").json
    assert Path("run/model.cfg").read_text().startswith(f"# {built_in}:")
    assert result["top1"] == read_lines("run/log.jsonl")[-1]["top1"] == 1
    assert kiln("eval", "run", "set", "--json=-").json["top1"] == 1
    assert kiln("classify", "run", path).out.startswith(f"{path}: blue\n")
    assert kiln("train", "set", "--out=run", "--resume", "--json=-").json["top1"] == 1


def write_colour_lists(**tints):
    """Four images of each colour, for Darknet. `tints` paints a class in another colour."""
    paths = [paint(f"set/{n}_{c}.png", tints.get(c, c), 20 + n) for c in COLOURS for n in range(4)]
    Path("all.list").write_text("\n".join(paths))
    Path("set.data").write_text("train=all.list\nvalid=all.list\nlabels=palette.names\ntop=2\n")
    return "set.data"


def test_darknet_predicts_and_validates(palette):
    files = [write_colour_lists(lime="#ff8000"), palette, "palette.weights"]
    best, other = math.exp(4) / (math.exp(4) + 2), 1 / (math.exp(4) + 2)
    size, timing, *lines = darknet(
        "classifier", "predict", *files, "set/0_blue.png"
    ).out.splitlines()
    assert size == "8 8"
    assert re.fullmatch(r"set/0_blue.png: Predicted in \d+\.\d{6} milli-seconds\.", timing)
    guesses = [re.fullmatch(r"(\w+): (0\.\d{6})", line).groups() for line in lines]
    assert [name for name, _ in guesses] == ["blue", "red"]
    assert [float(score) for _, score in guesses] == pytest.approx([best, other], abs=2e-3)

    piped = darknet("classifier", "predict", *files, "-t", 1, stdin=Path("all.list").read_bytes())
    assert re.findall(r"(\w+): 0\.\d+\nEnter Image Path: ", piped.out) == ["red"] * 8 + ["blue"] * 4

    running = darknet("classifier", "valid", *files).out.splitlines()
    assert running[3] == "3: top 1: 1.000000, top 2: 1.000000"
    assert running[11:] == ["11: top 1: 0.666667, top 2: 1.000000"]


def test_darknet_trains_a_classifier(palette):
    recipe = "[net]\nbatch=4\nmax_batches=120\nlearning_rate=0.1\nmin_crop=8\nmax_crop=8"
    Path("net.cfg").write_text(PALETTE_CFG.replace("[net]", recipe))
    files = [write_colour_lists(), "net.cfg"]
    out = darknet("classifier", "train", *files, "-topk", "-dont_show").out
    line = r"^120, 40.000: \S+, \S+ avg, 0.100000 rate, \S+ seconds, 480 images, \S+ hours left$"
    assert re.search(line, out, re.M)
    assert out.count("\n accuracy top2 = 1.000000 \n") == 2
    assert sorted(path.stem for path in Path("backup").iterdir()) == ["net_final", "net_last"]
    judged = darknet("classifier", "valid", *files, "backup/net_final.weights")
    assert judged.out.endswith("11: top 1: 1.000000, top 2: 1.000000\n")
