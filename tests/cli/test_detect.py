"""kiln detect: its inputs, its results and its pictures."""

import os
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import kiln, read_lines, write_spots


def files_in(folder):
    return {path.name: path.read_bytes() for path in Path(folder).iterdir()}


def test_json_fields(model):
    write_spots("a.png", spots=[("red", 0, 0), ("blue", 1, 1)])
    result = kiln("detect", model, "a.png", "--json", "-")
    line = result.json
    assert (line["image"], line["width"], line["height"]) == ("a.png", 320, 240)
    found = sorted((d["class_id"], d["name"], d["box"]) for d in line["detections"])
    assert found == [(0, "red", [40, 30, 80, 60]), (1, "blue", [200, 150, 80, 60])]
    assert all(0.99 < d["score"] <= 1 for d in line["detections"])
    assert not re.search(r"\.\d{7}", result.out)


def test_text_goes_with_a_json_file(model):
    result = kiln("detect", model, write_spots("a.png"), "--json", "new/found.jsonl")
    assert re.fullmatch(
        r"a.png: 1 object\n +100% +red +left +40 +top +30 +width +80 +height +60\n", result.out
    )
    assert len(read_lines("new/found.jsonl")) == 1


@pytest.mark.parametrize(("option", "count"), [("--threshold=1", 0), ("--limit=1", 1)])
def test_fewer_boxes(model, option, count):
    write_spots("a.png", spots=[("red", 0, 0), ("blue", 1, 1)])
    assert len(kiln("detect", model, "a.png", option, "--json", "-").json["detections"]) == count


def test_images_folders_and_lists_in_order(model):
    names = ["z.jpg", "photos/a.png", "photos/deeper/b.jpg", "listed.png"]
    for name in names:
        write_spots(name)
    Path("photos/notes.md").write_text("not an image")
    Path("list.txt").write_text("listed.png\n")
    lines = kiln("detect", model, "z.jpg", "photos", "list.txt", "--json", "-").lines
    assert [os.path.normpath(line["image"]) for line in lines] == names


def test_batches_give_the_same_results(model, data):
    def run(batch):
        options = ["--device=cpu", "--json=-", f"--batch={batch}", f"--out={batch}"]
        return kiln("detect", model, data, *options).lines, files_in(str(batch))

    lines, pictures = run(1)
    assert len(lines) == len(pictures) == 24
    assert run(5) == run(100) == (lines, pictures)


@pytest.mark.parametrize("batch", [1, 3])
def test_bad_inputs_do_not_stop_the_rest(model, batch):
    Path("cut.jpg").write_bytes(Path(write_spots("first.jpg")).read_bytes()[:900])
    Path("words.png").write_text("not a picture")
    Path("empty").mkdir()
    bad = ["cut.jpg", "words.png", "missing.jpg", "empty", "missing.txt"]
    inputs = ["first.jpg", *bad, write_spots("last.png")]
    result = kiln("detect", model, *inputs, "--batch", batch, "--json", "found.jsonl", status=1)
    assert [line["image"] for line in read_lines("found.jsonl")] == ["first.jpg", "last.png"]
    assert all(name in result.err for name in bad)
    assert result.err.endswith("5 of 7 inputs failed\n")


def test_a_lone_bad_image_gets_one_line_and_spares_older_results(model):
    Path("found.jsonl").write_text("older")
    result = kiln("detect", model, "missing.jpg", "--json", "found.jsonl", status=1)
    assert re.fullmatch(r"kiln: .*missing\.jpg.*No such file.*\n", result.err)
    assert Path("found.jsonl").read_text() == "older"


@pytest.mark.parametrize(
    ("name", "in_json", "in_text"),
    [
        ('a "b" \\ %s é猫', 'a "b" \\ %s é猫', 'a "b" \\ %s é猫'),
        (os.fsdecode(b"caf\xe9\xed\xa0\x80"), "caf" + 4 * "\ufffd", r"caf\xe9\xed\xa0\x80"),
        ("a\x1b[2J\n\x9b", "a\x1b[2J\n\x9b", r"a\x1b[2J\x0a\xc2\x9b"),
        (250 * "n", 250 * "n", 250 * "n"),
    ],
    ids=["punctuation", "not UTF-8", "control characters", "long"],
)
def test_odd_names(model, name, in_json, in_text):
    write_spots(f"{name}.png")
    Path("odd.names").write_text(in_json.replace("\n", "") + "\nblue\n")
    options = ["--names=odd.names", "--json=found.jsonl", "--out=out"]
    result = kiln("detect", model, f"{name}.png", f"{name}.jpg", *options, status=1)
    assert read_lines("found.jsonl")[0]["image"] == f"{in_json}.png"
    assert f"{in_text}.png: 1 object" in result.out
    assert f"{in_text}.jpg" in result.err
    assert (result.out + result.err).replace("\n", "").isprintable()
    assert len(files_in("out")) == 1


def test_pictures_show_each_class_in_its_own_colour(model):
    write_spots("one.png", spots=[("red", 0, 0), ("blue", 1, 1)])
    write_spots("two.png", spots=[("blue", 0, 0)])
    kiln("detect", model, "one.png", "two.png", "--out", "out")
    original, one, two = (np.array(Image.open(f"{n}.png")) for n in ["one", "out/one", "out/two"])
    assert one.shape == original.shape
    red_frame, blue_frame = one[60, 40].tolist(), one[180, 200].tolist()
    assert red_frame != original[60, 40].tolist()
    assert red_frame != blue_frame == two[60, 40].tolist()
    assert one[20, 50:90].any(), "the label is above the box"
    assert (one[140:, :150] == original[140:, :150]).all()


def test_a_tiny_picture_is_enlarged(model):
    kiln("detect", model, write_spots("tiny.jpg", (16, 8)), "--out", "out")
    picture = Image.open("out/tiny.jpg")
    assert (picture.format, picture.size) == ("JPEG", (160, 80))


def test_picture_names_never_collide_and_a_rerun_reuses_them(model):
    inputs = [write_spots(name) for name in ["a/x.jpg", "b/x.jpg", "x-2.jpg", "x.jpeg", "x.png"]]
    for _ in range(2):
        kiln("detect", model, *inputs, "--out", "out")
        assert set(files_in("out")) == {"x.jpg", "x-2.jpg", "x-2-2.jpg", "x-3.jpg", "x.png"}


def test_nothing_beside_an_input_is_overwritten(model):
    write_spots("photos/x.png")
    write_spots("photos/x-2.png")
    before = files_in("photos")
    kiln("detect", model, "photos/x.png", "--out", "./photos/")
    assert files_in("photos").items() > before.items()


def test_an_input_is_not_overwritten_through_a_link(model):
    before = Path(write_spots("y.png")).read_bytes()
    Path("out").mkdir()
    Path("out/x.png").symlink_to("../y.png")
    kiln("detect", model, write_spots("x.png"), "y.png", "--out", "out")
    assert Path("y.png").read_bytes() == before


@pytest.mark.parametrize("name", ["a.png", "a.jpg"])
def test_a_lost_picture_is_a_failure(model, name):
    Path("out").mkdir()
    Path("out", name).symlink_to("/dev/full")
    result = kiln("detect", model, write_spots(name), "--out", "out", status=1)
    assert f"cannot write out/{name}: No space left" in result.err


def test_tiles_find_what_the_whole_image_blurs(model):
    """The network's size is 32x32, and these tiles start at 0, 24 and 48."""
    image = Image.new("RGB", (80, 32))
    image.paste("red", (70, 22, 72, 24))
    image.save("wide.png")
    found = kiln("detect", model, "wide.png", "--tile", "--json=-").json["detections"]
    assert [68, 20, 8, 8] in [d["box"] for d in found]
    assert "up to 0.75" in kiln("detect", model, "wide.png", "--tile-overlap=0.9", status=2).err


def test_saved_labels_follow_the_folders_and_train(model):
    write_spots("set/images/a/x.png", spots=[("blue", 1, 0)])
    write_spots("set/images/b/x.png", spots=[])
    kiln("detect", model, "set/images/", "--save-labels", "set/labels")
    assert Path("set/labels/a/x.txt").read_text() == "1 0.750000 0.250000 0.250000 0.250000\n"
    assert Path("set/labels/b/x.txt").read_text() == ""
    write_spots("set/images/c.png")
    assert (
        "Wrote 1 label file" in kiln("detect", model, "set/images", "--save-labels=set/labels").err
    )
    report = kiln("check", "set", "--json=-").json
    assert (report["images"], report["boxes"]) == (3, 2)
    assert [entry["name"] for entry in report["by_class"]] == ["red", "blue"]


@pytest.mark.parametrize("older", ["labels/x.txt", "images/x.txt", "labels/x.TXT"])
def test_existing_labels_stay_and_get_no_rival(model, older):
    write_spots("images/x.png")
    Path("labels").mkdir()
    Path(older).write_text("0 0.5 0.5 1 1\n")
    result = kiln("detect", model, "images", "--save-labels=labels")
    assert "Kept the labels that 1 image had" in result.err
    assert [path.read_text() for path in Path().glob("*/x.[tT]*")] == ["0 0.5 0.5 1 1\n"]


def test_images_do_not_share_a_label_file(model):
    inputs = [write_spots("a/x.png"), write_spots("b/x.png", spots=[]), write_spots("classes.png")]
    result = kiln("detect", model, *inputs, "--save-labels=out", "--batch=3", status=1)
    assert "b/x.png gets no labels, as out/x.txt is for a/x.png" in result.err
    assert "classes.png gets no labels" in result.err
    assert files_in("out")["x.txt"].startswith(b"0 0.25")


def test_labels_of_other_classes_are_not_mixed_in(model):
    Path("classes.txt").write_text("blue\nred\n")
    result = kiln("detect", model, write_spots("x.png"), "--save-labels=.", status=1)
    assert "line 1 of ./classes.txt is not the model's class 'red'" in result.err
    assert not Path("x.txt").exists()
