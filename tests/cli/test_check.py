"""kiln check, and odd data sets from end to end. tests/data has each fault and layout in turn."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from runs import tiny
from support import kiln, write_spots

HAS_FFMPEG = os.environ.get("KILN_FFMPEG") == "1"
TURNED_CLOCKWISE = 6


def trained(data):
    shutil.rmtree("run", ignore_errors=True)
    kiln("train", data, *tiny(), "--out=run")
    return Path("run/model.weights").read_bytes()


def save_turned(image, path, kind, **options):
    exif = Image.Exif()
    exif[0x0112] = TURNED_CLOCKWISE
    image.rotate(90, expand=True).save(path, kind, exif=exif, **options)


def save_deep(image, path):
    Image.fromarray(np.asarray(image.convert("L"), np.uint16) * 257).save(path, "PNG")


ODD_IMAGES = {
    "grey.png": lambda image, path: image.convert("L").save(path),
    "palette.PNG": lambda image, path: image.quantize(dither=Image.Dither.NONE).save(path),
    "alpha.Png": lambda image, path: image.convert("RGBA").save(path),
    "16 bits.png": save_deep,
    'it\'s "é猫" a PNG.JPG': lambda image, path: image.save(path, "PNG"),
    "turned.png": lambda image, path: save_turned(image, path, "PNG"),
}
if HAS_FFMPEG:
    ODD_IMAGES |= {
        "bitmap.BMP": lambda image, path: image.save(path),
        "packed.tiff": lambda image, path: image.save(path, compression="tiff_lzw"),
        "web.webp": lambda image, path: save_turned(image, path, "WEBP", lossless=True),
    }


def test_odd_files_train_and_detect_as_clean_ones():
    for folder in "clean", "my set/my images":
        os.makedirs(folder)
    dice = np.random.default_rng(0)
    for number, (name, save) in enumerate(ODD_IMAGES.items()):
        image = Image.fromarray(dice.integers(8, size=(30, 50), dtype=np.uint8) * 36).convert("RGB")
        image.save(f"clean/{number}.png")
        Path(f"clean/{number}.txt").write_text(f"{number % 2} 0.25 0.5 0.25 0.5\n")
        odd = Path("my set/my images", name)
        save(image, odd)
        odd.with_suffix(".txt").write_text(
            f"\ufeff\r\n {number % 2}.0\t0,25  0,5 0,25 0,5 \r\n\r\n"
        )
    clean = [f"clean/{number}.png" for number in range(len(ODD_IMAGES))]
    Path("clean.txt").write_text("\n".join(clean))
    Path("clean.data").write_text("classes=2\ntrain=clean.txt\n")
    Path("my set/list.txt").write_text("".join(f"my images\\{n} \r\n\r\n" for n in ODD_IMAGES))
    Path("my set/odd.data").write_text("\ufeffclasses = 2\r\ntrain = list.txt\r\n")
    assert trained("my set/odd.data") == trained("clean.data")

    def detections(images):
        lines = kiln("detect", "run", *images, "--threshold=0.01", "--json=-").lines
        return [(line["width"], line["height"], line["detections"]) for line in lines]

    expected = detections(clean)
    assert all(boxes for _, _, boxes in expected)
    assert detections(f"my set/my images/{name}" for name in ODD_IMAGES) == expected


@pytest.fixture
def faulty(data):
    Path(data, "1.txt").write_text("0 .5 .5 .1 .1\n2 .5 .5 .1 .1\n0 .9 .5 .5 .1\n0 .5 .5 .1 .1 1\n")
    Path(data, "2.txt").write_text("0 .5 .5 .1 .1\n", "utf-16")
    cut = Path(data, "3.png")
    cut.write_bytes(cut.read_bytes()[:-40])
    return data


def test_check_reports_all_faults_at_once(faulty):
    report = kiln("check", faulty, "--json=-", status=1).json
    found = {(fault["kind"], fault["message"].split(": ")[0]) for fault in report["faults"]}
    assert found == {
        ("class-range", "spots/1.txt:2"),
        ("box-outside", "spots/1.txt:3"),
        ("columns", "spots/1.txt:4"),
        ("syntax", "spots/2.txt:1"),
        ("image", "spots/3.png"),
    }
    assert (report["images"], report["errors"]) == (24, 5)
    assert kiln("check", faulty, status=1).out.count("error: spots/") == 5


def test_train_checks_first_and_leaves_nothing(faulty):
    assert "5 errors in all" in kiln("train", faulty, *tiny(), status=1).err
    assert not Path("runs").exists()


def test_check_counts_classes_sizes_and_shared_images(data):
    os.makedirs("set/valid")
    shutil.copytree(data, "set/train")
    Image.open(f"{data}/0.png").convert("RGBA").save("set/valid/copy.png")
    shutil.copy(f"{data}/0.txt", "set/valid/copy.txt")
    report = kiln("check", "set", "--json=-").json
    assert [(c["name"], c["boxes"]["train"], c["boxes"]["valid"]) for c in report["by_class"]] == [
        ("red", 12, 1),
        ("blue", 12, 0),
    ]
    widths = [16, *(np.arange(64, 88) / 4)]
    quantiles = np.percentile(widths, [0, 5, 50, 95, 100], method="nearest")
    assert report["box_widths"] == pytest.approx(quantiles, abs=0.051)
    assert (report["shared"], report["warnings"]) == (1, 1)


def test_names_stay_text():
    name = 'a "b" \\ %s%n \x1b[2J $(x) é'
    for stem in "0", "1", name:
        write_spots(f"set/{stem}.png", (64 + len(stem), 64))
    for stem in "0", "1":
        Path(f"set/{stem}.txt").write_text("0 .25 .25 .25 .25\n")
    Path("set/data.yaml").write_text(json.dumps({"names": [name, "other"]}))
    report = kiln("check", "set", "--json=-").json
    assert report["by_class"][0]["name"] == name
    assert any(f"{name[:12]}" in fault["message"] for fault in report["faults"])
    for result in kiln("check", "set"), kiln("train", "set", *tiny(), "--out=run"):
        assert "%s%n" in result.out + result.err
        assert "\x1b" not in result.out + result.err
    assert Path("run/model.names").read_text().splitlines() == [name, "other"]
