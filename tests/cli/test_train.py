"""kiln train, and the commands that use what it wrote."""

import os
import pty
import shlex
import signal
import subprocess
from pathlib import Path

import pytest
from runs import logged, running
from support import KILN, TIMEOUT, count_colours, kiln, read_lines, write_dataset

SMALL = ["--model=nano", "--size=64", "--batch=2"]


def test_train_then_eval_and_detect(data):
    result = kiln("train", data, *SMALL, "--steps=12", "--out=my run", "--json=my run/end.json")
    [summary] = read_lines("my run/end.json")
    assert summary["steps"] == 12
    assert summary["seconds"] > 0
    assert logged("my run", "step") == list(range(1, 13))
    assert Path("my run/model.names").read_text() == "red\nblue\n"
    assert count_colours("my run/chart.png") > 100
    assert "\r" not in result.err

    score = kiln("eval", "my run", data, "--json=-").json
    assert score["map50"] == pytest.approx(summary["map50"], abs=0.02)

    _, *advice = shlex.split(result.out.splitlines()[-1].replace("IMAGE", f"{data}/0.png"))
    assert kiln(*advice).out.startswith(f"{data}/0.png: ")
    assert Path("labelled/0.png").exists()


def test_each_run_gets_a_new_folder(data):
    assert "nowhere" in kiln("train", "nowhere", status=1).err
    assert "no run" in kiln("train", data, "--resume", status=1).err
    folders = [kiln("train", data, *SMALL, "--steps=2", "--json=-").json["folder"] for _ in "12"]
    assert folders == ["runs/train", "runs/train2"]

    before = Path("runs/train/model.weights").read_bytes()
    again = kiln("train", data, *SMALL, "--steps=3", "--out=runs/train", status=1)
    assert "runs/train" in again.err
    assert Path("runs/train/model.weights").read_bytes() == before


def stop_after_a_step(number, *args):
    """Sends the signal once the log has grown, and returns the last line of stderr."""
    with running([KILN, *args], "runs/train") as process:
        process.send_signal(number)
        messages = process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode == 1, messages
    return messages.splitlines()[-1]


def test_signals_stop_a_run_that_can_go_on():
    data = write_dataset("it's data")
    message = stop_after_a_step(signal.SIGINT, "train", data, *SMALL, "--steps=1000000")
    first_stop = logged("runs/train", "step")[-1]
    assert f"stopped at step {first_stop} of 1000000" in message
    assert Path("runs/train/chart.png").exists()

    _, *advice = shlex.split(message.split("go on with: ")[1])
    stop_after_a_step(signal.SIGTERM, *advice)
    stop_after_a_step(signal.SIGINT, "train", data, "--resume")
    steps = logged("runs/train", "step")
    assert steps == list(range(1, len(steps) + 1))
    assert steps[-1] > first_stop


def test_streaming_trains_the_same_model(data):
    for folder, options in [("kept", []), ("streamed", ["--stream"])]:
        kiln("train", data, *SMALL, "--steps=3", "--device=cpu", f"--out={folder}", *options)
    assert Path("kept/model.weights").read_bytes() == Path("streamed/model.weights").read_bytes()


def test_resuming_refuses_files_that_it_would_ignore(data):
    kiln("train", data, *SMALL, "--steps=1", "--out=first")
    again = ["train", data, *SMALL, "--steps=1", "--out=second", "--weights=first/model.weights"]
    kiln(*again)
    kiln(*again, "--resume")
    second = ["train", data, "--out=second", "--resume"]
    kiln(*second, "--model=second", "--weights=second/model.weights")
    assert "did not start from small" in kiln(*second, "--model=small", status=1).err
    first = ["train", data, "--out=first", "--resume", "--weights=second/model.weights"]
    assert "did not start from second/model.weights" in kiln(*first, status=1).err


def shrink_every_box(data):
    for labels in Path(data).rglob("*.txt"):
        rows = [line.split() for line in labels.read_text().splitlines()]
        if rows and len(rows[0]) == 5:
            labels.write_text("".join(f"{' '.join(row[:3])} 0.05 0.06\n" for row in rows))


def test_resuming_refuses_other_data(data):
    kiln("train", data, *SMALL, "--steps=1", "--out=run")
    shrink_every_box(data)
    assert "other images or labels" in kiln("train", data, "--out=run", "--resume", status=1).err


def test_fine_tuning_keeps_the_anchors_of_trained_heads(data):
    def anchors(run, *options):
        kiln("train", data, *SMALL, "--steps=1", f"--out={run}", *options)
        lines = Path(run, "model.cfg").read_text().splitlines()
        return next(line for line in lines if line.startswith("anchors"))

    first = anchors("first")
    shrink_every_box(data)
    assert anchors("tuned", "--weights=first/model.weights") == first
    assert anchors("fresh") != first


def test_a_terminal_gets_a_bar(data, monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    ours, theirs = pty.openpty()
    with subprocess.Popen([KILN, "train", data, *SMALL, "--steps=1000000"], stderr=theirs) as run:
        os.close(theirs)
        shown = b""
        try:
            while shown.count(b" left\x1b[K") < 2:
                shown += os.read(ours, 4096)
        finally:
            run.kill()
    os.close(ours)
    bar = shown.decode().split("\r")[-2].removesuffix("\x1b[K")
    assert bar.startswith("[>")
    assert "/1000000  loss " in bar
    assert len(bar) < 80
