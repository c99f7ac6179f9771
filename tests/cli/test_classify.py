"""Classifiers: running them, their data sets, judging them and training them."""

import math
import struct
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from support import kiln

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
    assert "photos/4.png" in result.err and "1 of 7 inputs failed" in result.err


def test_each_command_refuses_the_other_kind_of_model(palette: str, model: str) -> None:
    assert "is a detector" in kiln("classify", model, paint("a.png", "red"), status=1).err
    assert "is a classifier" in kiln("detect", palette, "a.png", status=1).err
