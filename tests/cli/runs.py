"""A tiny detector to train, and ways to watch and read its runs."""

import json
import struct
import subprocess
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np
from support import TIMEOUT, read_lines

# It has all that draws random numbers or keeps state.
TINY_CFG = """\
[net]
width=32
height=32
channels=3
batch=12
subdivisions=4
max_batches=12
learning_rate=0.001
decay=0.0005
mosaic=1
hue=.1
ema_alpha=0.9

[convolutional]
batch_normalize=1
filters=8
size=3
stride=2
pad=1
activation=mish

[dropout]
probability=0.1

[convolutional]
batch_normalize=1
filters=16
size=3
stride=2
pad=1
activation=swish

[convolutional]
filters=7
activation=linear

[yolo]
anchors=8,8
classes=2
"""


def tiny(name: str = "tiny", **net: object) -> list[str]:
    """The options that train it on the CPU, with these keys in [net] instead of its own."""
    head, rest = TINY_CFG.split("\n\n", 1)
    lines = [line for line in head.splitlines() if line.split("=")[0] not in net]
    lines += [f"{key}={value}" for key, value in net.items()]
    Path(f"{name}.cfg").write_text("\n".join([*lines, "", rest]))
    return [f"--model={name}.cfg", "--device=cpu", "--threads=1"]


def read_checkpoint(folder: str) -> tuple[dict[str, str], dict[str, np.ndarray]]:
    """The metadata and the float tensors, by the format's own specification."""
    raw = Path(folder, "checkpoint.safetensors").read_bytes()
    start = 8 + struct.unpack_from("<Q", raw)[0]
    header = json.loads(raw[8:start])
    metadata = header.pop("__metadata__")
    assert start + max(entry["data_offsets"][1] for entry in header.values()) == len(raw)
    return metadata, {
        name: np.frombuffer(raw[start:][slice(*entry["data_offsets"])], "<f4")
        for name, entry in header.items()
        if entry["dtype"] == "F32"
    }


def logged(folder: str, field: str) -> list[float | None]:
    return [line.get(field) for line in read_lines(f"{folder}/log.jsonl")]


@contextmanager
def running(command: list[str], folder: str) -> Iterator[subprocess.Popen[str]]:
    """Gives the process once it has logged a step. Resuming cuts the log back first, so a line
    added to its end shows when the process has opened it."""
    log, mark = Path(folder, "log.jsonl"), "unfinished"
    step = 0
    if log.exists():
        step = int(read_checkpoint(folder)[0]["step"])
        log.write_text(log.read_text() + mark)

    def has_logged() -> bool:
        text = log.read_text() if log.exists() else ""
        return not text.endswith(mark) and text.count("\n") > step

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            while process.poll() is None and not has_logged():
                time.sleep(0.005)
            yield process
        finally:
            process.terminate()
            process.wait(TIMEOUT)
