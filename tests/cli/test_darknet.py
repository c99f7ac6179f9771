"""The darknet command, but for training. The expected texts are Darknet's, to the space."""

import json
import lzma
import os
import re
import struct
import subprocess
from pathlib import Path

import pytest
from support import (
    DARKNET,
    SANITIZED,
    TIMEOUT,
    count_colours,
    darknet,
    kiln,
    write_darknet_data,
    write_spots,
)

SHARED = Path(os.environ["KILN_TEST_DATA"])
PROMPT = "Enter Image Path: "


@pytest.fixture
def files(model, data):
    return [write_darknet_data(data), model, "spotter.weights"]


@pytest.fixture
def pair():
    return write_spots("pair.png", spots=[("red", 1, 0), ("blue", 0, 1)])


def without_times(text):
    return re.sub(r"in \d+\.\d{6} milli", "in T milli", text)


def heading(image):
    return f" Detection layer: 2 - type = 28 \n{image}: Predicted in T milli-seconds.\n"


def test_boxes_are_printed_by_their_left_edge(files, pair):
    result = darknet("detector", "test", *files, "-ext_output", pair)
    assert without_times(result.out) == heading(pair) + (
        "blue: 100%\t(left_x:   40   top_y:  150   width:   80   height:   60)\n"
        "red: 100%\t(left_x:  200   top_y:   30   width:   80   height:   60)\n"
    )
    assert count_colours("predictions.jpg") > 3
    assert "no window" in result.err
    quiet = darknet("detector", "test", *files, pair, "-thresh", "1", "-dont_show\r")
    assert without_times(quiet.out) == heading(pair)
    assert "no window" not in quiet.err


def test_detect_takes_its_names_from_coco_data(files, pair):
    assert "cfg/coco.data" in darknet("detect", *files[1:], pair, status=1).err
    Path("cfg").mkdir()
    Path("cfg/coco.data").write_text("names = other.names\n")
    Path("other.names").write_text("dont_show me\nsky\n")
    assert without_times(darknet("detect", *files[1:], pair).out) == heading(pair) + "sky: 100%\n"


def test_letter_box_changes_the_boxes_shape(files):
    image = write_spots("wide.png", (320, 160))
    result = darknet("detector", "test", *files, image, "-letter_box", "-ext_output")
    assert "width:   80   height:   80)" in result.out


def test_a_list_on_stdin_gives_json_and_passes_over_bad_images(files, pair):
    odd = write_spots('a "b" \\ é.png')
    listing = f"\ufeff{pair}\r\nmissing.png\r\n\r\n{odd}".encode()
    result = darknet("detector", "test", *files, "-out", "out.json", stdin=listing, status=1)
    assert without_times(result.out).split(PROMPT) == [
        "",
        heading(pair) + "blue: 100%\nred: 100%\n",
        "",
        heading(odd) + "red: 100%\n",
        "",
    ]
    assert "1 of 3 images failed" in result.err
    assert Path("bad.list").read_text() == "missing.png\n"
    text = Path("out.json").read_text()
    frames = [(f["frame_id"], f["filename"], len(f["objects"])) for f in json.loads(text)]
    assert frames == [(1, pair, 2), (3, odd, 1)]
    assert (
        '\n  {"class_id":0, "name":"red", "relative_coordinates":{"center_x":0.250000, '
        '"center_y":0.250000, "width":0.250000, "height":0.250000}, "confidence":0.99'
    ) in text


def test_a_script_can_converse_with_the_prompt(files, pair):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([DARKNET, "detector", "test", *files], **pipes) as process:

        def answer():
            text = b""
            while not text.endswith(PROMPT.encode()):
                text += process.stdout.read(4096) or pytest.fail("the command has ended")
            return text.decode()

        assert answer() == PROMPT
        for image, boxes in [(pair, 2), ("spots/0.png", 1)]:
            process.stdin.write(f"{image}\n".encode())
            assert answer().count("%") == boxes
            Path("predictions.jpg").unlink()
        process.stdin.close()
        assert process.wait(TIMEOUT) == 0


def test_a_picture_that_cannot_be_saved_does_not_lose_the_boxes(files, pair):
    Path("predictions.jpg").mkdir()
    result = darknet("detector", "test", *files, pair, "-dont_show")
    assert "red: 100%" in result.out
    assert "predictions.jpg" in result.err


def test_saved_labels_never_replace_others(files):
    fresh, voc = write_spots("new.png"), write_spots("voc/JPEGImages/1.png")
    Path("spots/0.txt").write_text("1 0.5 0.5 0.1 0.1\n")
    listing = f"{fresh}\nspots/0.png\n{voc}\n".encode()
    result = darknet("detector", "test", *files, "-save_labels", stdin=listing, status=1)
    for labels in "new.txt", "voc/labels/1.txt":
        assert Path(labels).read_text() == "0 0.2500 0.2500 0.2500 0.2500\n"
    assert Path("spots/0.txt").read_text() == "1 0.5 0.5 0.1 0.1\n"
    assert "spots/0.txt is kept" in result.err


def test_map_report(files):
    Path("spots/23.txt").write_text("1 0.5 0.5 0.1 0.1\n1 0.75 0.75 0.25 0.25\n")
    assert [line for line in darknet("detector", "map", *files).out.splitlines() if line] == [
        " calculation mAP (mean average precision)...",
        " detections_count = 24, unique_truth_count = 25  ",
        "class_id = 0, name = red, ap = 100.00%   \t (TP = 12, FP = 0) ",
        "class_id = 1, name = blue, ap = 92.31%   \t (TP = 12, FP = 0) ",
        " for conf_thresh = 0.25, precision = 1.00, recall = 0.96, F1-score = 0.98 ",
        " for conf_thresh = 0.25, TP = 24, FP = 0, FN = 1, average IoU = 100.00 % ",
        " IoU threshold = 50 %, used Area-Under-Curve for each unique Recall ",
        " mean average precision (mAP@0.50) = 0.961538, or 96.15 % ",
    ]
    other = darknet("detector", "map", *files, "-points", 11, "-iou_thresh", ".75").out
    assert "75 %, used 11 Recall-points \n mean average precision (mAP@0.75) = 0.954545," in other


def test_map_excuses_difficult_boxes(files, data):
    Path("spots/5.txt").rename("hard5.txt")
    Path("spots/5.txt").touch()
    assert "TP = 23, FP = 1," in darknet("detector", "map", *files).out
    write_darknet_data(data, difficult="hard.list")
    Path("hard.list").write_text("".join(f"hard{number}.png\n" for number in range(24)))
    assert "TP = 23, FP = 0," in darknet("detector", "map", *files).out


@pytest.mark.skipif(not SHARED.is_dir() or SANITIZED, reason="needs the shared data, and speed")
def test_map_agrees_with_darknets_on_bccd():
    stem, data = SHARED / "models/yolov4-tiny-bccd/yolov4-tiny-bccd", SHARED / "datasets/bccd"
    Path("net.weights").write_bytes(lzma.decompress(Path(f"{stem}.weights.xz").read_bytes()))
    Path("obj.data").write_text(f"classes=3\nvalid={data}/test.txt\nnames={stem}.names\n")
    report = darknet("detector", "map", "obj.data", f"{stem}.cfg", "net.weights").out
    expected = (SHARED / "expected/yolov4-tiny-bccd/map-test.txt").read_text()

    def outline(text):
        return [re.sub(r"[\d.]+", "N", line) for line in text.splitlines() if line]

    def mean(text):
        return float(re.search(r"mAP@0.50\) = ([\d.]+)", text)[1])

    assert outline(report) == outline(expected)
    assert "unique_truth_count = 945 " in report
    assert mean(report) == pytest.approx(mean(expected), abs=0.002)


def test_valid_writes_results_for_voc_and_coco(files, data):
    darknet("detector", "valid", *files)
    lines = Path("results/comp4_det_test_red.txt").read_text().splitlines()
    assert len(lines) == 12
    assert re.fullmatch(r"0 0\.99\d{4} 9.000000 9.000000 25.000000 25.000000", lines[0])

    write_darknet_data(data, eval="coco", results="out")
    darknet("detector", "valid", *files)
    found = json.loads(Path("out/coco_results.json").read_text())
    assert [(f["image_id"], f["category_id"]) for f in found] == [(n, n % 2 + 1) for n in range(24)]
    assert found[0]["bbox"] == [8, 8, 16, 16]


def test_calc_anchors_in_pixels_and_in_cells(files):
    command = ["detector", "calc_anchors", files[0], "-num_of_clusters", 1]
    out = darknet(*command, "-width", 416, "-height", 96).out
    assert " read labels from 24 images \n" in out
    assert "\n avg IoU = 100.00 % \n" in out
    assert out.endswith("\nanchors = 104, 24\n")
    assert Path("anchors.txt").read_text() == "104, 24"
    assert Path("counters_per_class.txt").read_text() == "counters_per_class = 12, 12"
    assert darknet(*command, "-width", 13, "-height", 13).out.endswith("= 3.2500,3.2500\n")
    assert "-width" in darknet(*command, status=1).err


def test_partial_saves_the_first_layers_as_unseen(model):
    values = Path("spotter.weights").read_bytes()[20:]
    header = struct.pack("<iiiq", 0, 2, 5, 0)
    Path("seen.weights").write_bytes(header[:12] + struct.pack("<q", 640) + values)
    for layers, expected in [(1, header), (2, header + values), (99, header + values)]:
        darknet("partial", model, "seen.weights", "start.conv", layers)
        assert Path("start.conv").read_bytes() == expected
    assert "source" in darknet("partial", model, "seen.weights", "./seen.weights", 1, status=1).err


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("detector demo a b c -json_port 8070", "-json_port would open a network port"),
        ("detector train a b -mjpeg_port 8090", "-mjpeg_port would open a network port"),
        ("detector demo a b c -http_post_host x", "-http_post_host would open a network port"),
        ("detector test a b c -dontshow", "-dont_show"),
        ("detector test a b c -thresh 25", "from 0 to 1"),
        ("detector test a b c -out", "-out needs a value"),
        ("detector train a b -gpus 0,,1", "such as 0,1"),
        ("detector map a b", "WEIGHTS is missing"),
        ("detector map a b c d", "'d' is one word too many"),
        ("detector trian a b", "train"),
        ("nightmare a b", "nightmare"),
    ],
)
def test_wrong_usage_names_its_cause(words, cause):
    assert cause in darknet(*words.split(), status=2).err


def test_it_says_what_it_is():
    assert f"This is Kiln {kiln('--version').out.split()[1]}" in darknet().err
    assert "darknet detector map DATA CFG WEIGHTS" in darknet("--help").out


def test_files_that_disagree_are_refused(files, data, pair):
    assert "not a classifier" in darknet("classifier", "predict", *files, pair, status=1).err
    Path("cut.weights").write_bytes(Path(files[2]).read_bytes()[:-4])
    assert "cut.weights" in darknet("detector", "map", *files[:2], "cut.weights", status=1).err
    write_darknet_data(data, classes=3, names=None)
    assert "has 2 classes, but obj.data has 3" in darknet("detector", "map", *files, status=1).err
