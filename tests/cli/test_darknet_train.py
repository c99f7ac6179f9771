"""Training with the darknet command."""

import re
import signal
import struct
import subprocess
from pathlib import Path

import pytest
from support import (
    DARKNET,
    SPOTTER_CFG,
    TIMEOUT,
    count_colours,
    darknet,
    kiln,
    write_darknet_data,
)

NUMBER = r"\d+\.\d{6}"
PROGRESS = re.compile(
    rf"^ (\d+): ({NUMBER}), {NUMBER} avg loss, {NUMBER} rate, {NUMBER} seconds, (\d+) images, "
    rf"{NUMBER} hours left$",
    re.M,
)


def write_cfg(steps, batch=2):
    recipe = f"batch={batch}\nmax_batches={steps}\nlearning_rate=0.01"
    Path("net.v2.cfg").write_text(SPOTTER_CFG.replace("batch=2", recipe))
    return "net.v2.cfg"


def train(steps, *words, status=0):
    return darknet("detector", "train", "obj.data", write_cfg(steps), *words, status=status)


def iterations(result):
    return [int(step) for step, _, _ in PROGRESS.findall(result.out)]


def seen(path):
    return struct.unpack("<q", Path(path).read_bytes()[12:20])[0]


def backups(folder="backup"):
    return {path.stem: seen(path) for path in Path(folder).glob("*.weights")}


def test_a_run_prints_and_saves_as_darknet_does(data):
    write_darknet_data(data, saveweights=100, backup="kept/")
    result = train(230, "-map", "-dont_show")
    lines = PROGRESS.findall(result.out)
    assert [(int(step), int(n)) for step, _, n in lines] == [(n, 2 * n) for n in range(1, 231)]
    assert float(lines[-1][1]) < float(lines[0][1])
    saved = backups("kept")
    assert saved.pop("net_best") in (200, 400, 460)
    assert saved == {"net_100": 200, "net_200": 400, "net_last": 460, "net_final": 460}
    assert "Saving weights to kept/net_final.weights\n" in result.err
    assert count_colours("chart.png") > 100
    assert Path("chart_net.png").exists()

    scores = re.findall(rf"^ mean_average_precision \(mAP@0.50\) = ({NUMBER}) $", result.out, re.M)
    assert len(scores) == 3
    best = darknet("detector", "map", "obj.data", "net.v2.cfg", "kept/net_best.weights", "-i", -1)
    assert float(re.search(r"\) = (\S+), or", best.out)[1]) == pytest.approx(
        float(max(scores)), abs=0.01
    )


def test_it_learns_exactly_what_kiln_learns(data):
    write_darknet_data(data)
    train(12, "-nogpu")
    kiln("train", "obj.data", "--model=net.v2.cfg", "--out=run", "--device=cpu")
    assert Path("backup/net_final.weights").read_bytes() == Path("run/model.weights").read_bytes()


def test_weights_give_the_iteration_and_earlier_files_are_kept(data):
    write_darknet_data(data, valid=None)
    train(4, "")
    first = Path("backup/net_final.weights").read_bytes()
    assert "-clear" in train(4, "backup/net_last.weights", status=1).err
    assert iterations(train(7, "backup/net_last.weights")) == [5, 6, 7]
    assert backups() == {"net_last": 14, "net_final": 14}
    assert backups("backup/earlier") == {"net_final": 8}
    assert Path("backup/earlier/net_final.weights").read_bytes() == first
    assert iterations(train(2, "backup/net_last.weights", "-clear")) == [1, 2]
    assert backups("backup/earlier2") == {"net_last": 14, "net_final": 14}


def test_ctrl_c_saves_the_last_weights(data):
    command = [DARKNET, "detector", "train", write_darknet_data(data), write_cfg(10**7)]
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, **pipes) as process:
        assert any("avg loss" in line for line in process.stdout)
        process.send_signal(signal.SIGINT)
        _, err = process.communicate(timeout=TIMEOUT)
    assert process.returncode == 1
    step = int(re.search(r"stopped at iteration (\d+)", err)[1])
    assert backups() == {"net_last": 2 * step}


def test_what_would_waste_a_run_is_refused_before_it(data):
    files = [write_darknet_data(data), write_cfg(5, batch=1)]
    assert "batch=1" in darknet("detector", "train", *files, status=1).err
    write_darknet_data(data, backup="all.txt/backup")
    result = train(5, status=1)
    assert "all.txt" in result.err
    assert not iterations(result)


def test_several_gpus_get_the_line_for_mpirun(data):
    write_darknet_data(data)
    advice = train(5, "my start.conv", "-gpus", "0,2,3", status=1).err.split("Run: ")[1]
    assert advice == (
        "CUDA_VISIBLE_DEVICES=0,2,3 mpirun -n 3 kiln train obj.data --model net.v2.cfg "
        "--weights 'my start.conv'\n"
    )
    assert iterations(train(1, "-gpus", "0")) == [1]
