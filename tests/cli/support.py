"""Runs the command, and makes the models and data that its tests use."""

import json
import os
import struct
import subprocess
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

KILN = os.environ["KILN"]
DARKNET = os.environ["KILN_DARKNET"]
SANITIZED = os.environ.get("KILN_SANITIZED") == "1"
TIMEOUT = 900


@dataclass
class Result:
    out: str
    err: str

    @property
    def lines(self):
        return [json.loads(line) for line in self.out.splitlines()]

    @property
    def json(self):
        return json.loads(self.out)


def kiln(*args, status=0, stdout=subprocess.PIPE, program=KILN, stdin=None):
    """Runs the command and checks its exit status. All that it prints must be valid UTF-8."""
    words = [program, *map(str, args)]
    done = subprocess.run(
        words, input=stdin, stdout=stdout, stderr=subprocess.PIPE, timeout=TIMEOUT
    )
    result = Result((done.stdout or b"").decode(), done.stderr.decode())
    assert done.returncode == status, result.err
    return result


def darknet(*args, status=0, stdin=b""):
    return kiln(*args, status=status, program=DARKNET, stdin=stdin)


def read_lines(path):
    return [json.loads(line) for line in Path(path).read_text().splitlines()]


SPOTTER_CFG = """\
[net]
width=32
height=32
channels=3
batch=2

[maxpool]
size=16
stride=16
padding=0

[convolutional]
filters=7
size=1
stride=1
activation=linear

[yolo]
mask=0
anchors=8,8
classes=2
num=1
"""


def write_spotter(stem):
    """A detector with known answers: a box amid each quarter of the image that holds pure red or
    pure blue, a quarter of the image's width and height in size."""
    biases = np.array([0, 0, 0, 0, -10, -10, -10], "<f4")
    filters = np.zeros((7, 3), "<f4")
    filters[4:] = [[20, 0, 20], [20, 0, 0], [0, 0, 20]]
    header = struct.pack("<iiiq", 0, 2, 5, 0)
    Path(f"{stem}.cfg").write_text(SPOTTER_CFG)
    Path(f"{stem}.weights").write_bytes(header + biases.tobytes() + filters.tobytes())
    Path(f"{stem}.names").write_text("red\nblue\n")
    return f"{stem}.cfg"


def write_spots(path, size=(320, 240), spots=(("red", 0, 0),)):
    """A black image with the boxes that the spotter finds, given as (colour, column, row)."""
    width, height = size
    image = Image.new("RGB", size)
    for colour, column, row in spots:
        left, top = width * (1 + 4 * column) / 8, height * (1 + 4 * row) / 8
        ImageDraw.Draw(image).rectangle([left, top, left + width / 4, top + height / 4], colour)
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    image.save(path)
    return path


def write_dataset(folder, count=24):
    """Images with one spot each, their labels and the class names."""
    for number in range(count):
        class_id, column, row = number % 2, number // 2 % 2, number // 4 % 2
        spot = (["red", "blue"][class_id], column, row)
        write_spots(f"{folder}/{number}.png", (64 + number, 64), [spot])
        label = f"{class_id} {0.25 + column / 2} {0.25 + row / 2} 0.25 0.25\n"
        Path(f"{folder}/{number}.txt").write_text(label)
    Path(f"{folder}/spots.names").write_text("red\nblue\n")
    return folder


def write_darknet_data(folder, **more):
    """obj.data for write_dataset()'s folder, with one list of all its images for both splits."""
    images = sorted(Path(folder).glob("*.png"), key=lambda path: int(path.stem))
    Path("all.txt").write_text("".join(f"{path}\n" for path in images))
    keys = {"classes": 2, "train": "all.txt", "valid": "all.txt", "names": f"{folder}/spots.names"}
    lines = [f"{key} = {value}\n" for key, value in (keys | more).items() if value is not None]
    Path("obj.data").write_text("".join(lines))
    return "obj.data"


def count_colours(path):
    return len(Image.open(path).convert("RGB").getcolors(1 << 24))
