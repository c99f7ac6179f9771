"""No work is lost: kiln train against kills, full disks and damaged checkpoints."""

import os
import random
import resource
import shutil
import signal
import subprocess
import time
from pathlib import Path

import numpy as np
import pytest
from runs import logged, read_checkpoint, running, tiny
from support import KILN, TIMEOUT, kiln

ENDLESS = ["--model=nano", "--size=32", "--batch=2", "--steps=1000000", "--device=cpu"]
SAVED = ["checkpoint.safetensors", "model.cfg", "model.names", "model.weights"]


def stop(process):
    process.terminate()
    messages = process.communicate(timeout=TIMEOUT)[1]
    assert process.returncode == 1, messages
    return messages.splitlines()[-1]


def unfinished():
    return [*Path("run").glob("model.*.part"), *Path("run").glob("checkpoint.*.part")]


@pytest.fixture
def resume(data):
    """The command that goes on with a run of a few steps, whose files are larger than a pipe."""
    command = [KILN, "train", data, *ENDLESS, "--threads=1", "--out=run"]
    with running(command, "run") as process:
        stop(process)
    return [*command, "--resume"]


def assert_goes_on(resume):
    kiln("detect", "run", "spots/0.png")
    with running(resume, "run") as process:
        assert "stopped at step" in stop(process)
    step = int(read_checkpoint("run")[0]["step"])
    assert logged("run", "step") == list(range(1, step + 1))
    assert not unfinished()


@pytest.mark.parametrize("name", ["model.weights", "checkpoint.safetensors"])
def test_a_kill_halfway_through_a_file_leaves_the_last_good_one(resume, name):
    before = Path("run", name).read_bytes()
    with running(resume, "run") as process:
        # A pipe in place of the new file holds the save up until the kill.
        part = Path(f"run/{name}.{process.pid}.part")
        os.mkfifo(part)
        process.terminate()
        with part.open("rb") as pipe:
            assert pipe.read(1000)
            process.kill()
            assert process.wait(TIMEOUT) == -signal.SIGKILL
    assert Path("run", name).read_bytes() == before
    assert_goes_on(resume)


@pytest.mark.parametrize("name", SAVED)
def test_a_full_disk_is_an_error_and_leaves_the_last_good_save(resume, name):
    before = {kept: Path("run", kept).read_bytes() for kept in (name, SAVED[0])}
    with running(resume, "run") as process:
        Path(f"run/{name}.{process.pid}.part").symlink_to("/dev/full")
        assert stop(process) == f"kiln: cannot write run/{name}: No space left on device"
    assert before == {kept: Path("run", kept).read_bytes() for kept in before}
    assert not unfinished()
    assert_goes_on(resume)


def test_a_folder_without_room_fails_before_step_one_and_stays_free(data):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (10000, 10000))

    # The weights fit, and the checkpoint does not. Python ignores SIGXFSZ, and so will the child.
    command = [KILN, "train", data, *tiny(), "--out=run"]
    done = subprocess.run(
        command, preexec_fn=limit_files, restore_signals=False, capture_output=True, text=True
    )
    assert done.returncode == 1
    assert "cannot write run/checkpoint.safetensors: File too large" in done.stderr
    assert os.listdir("run") == []
    kiln(*command[1:])
    assert "Not a directory" in kiln(*command[1:], "--out=tiny.cfg/run", status=1).err


def test_a_run_killed_at_random_moments_ends_as_an_unbroken_one(data):
    options = ["train", data, *tiny(max_batches=300, adam=1)]
    kiln(*options, "--out=unbroken")
    dice = random.Random(0)
    for attempt in range(6):
        with running([KILN, *options, "--out=run", *["--resume"][:attempt]], "run") as process:
            process.terminate()
            time.sleep(dice.uniform(0, 0.01))
            process.kill()
        read_checkpoint("run")
    kiln(*options, "--out=run", "--resume")
    assert Path("run/model.weights").read_bytes() == Path("unbroken/model.weights").read_bytes()
    assert logged("run", "loss") == logged("unbroken", "loss")
    np.testing.assert_equal(read_checkpoint("run")[1], read_checkpoint("unbroken")[1])
    assert not unfinished()


def test_two_processes_never_share_a_folder(resume):
    with running(resume, "run"):
        assert "another run is training into run now" in kiln(*resume[1:], status=1).err


def test_damaged_and_newer_checkpoints_are_refused(data):
    options = ["train", data, *tiny(), "--out=run"]
    kiln(*options)
    path = Path("run/checkpoint.safetensors")
    whole = path.read_bytes()
    path.write_bytes(whole.replace(b'"kiln_checkpoint":"1"', b'"kiln_checkpoint":"2"'))
    assert "has format 2, and this Kiln reads up to 1" in kiln(*options, "--resume", status=1).err
    for size in 0, 100, len(whole) - 1:
        path.write_bytes(whole[:size])
        assert str(path) in kiln(*options, "--resume", status=1).err


def test_the_best_model_is_kept_with_its_score(data):
    kiln("train", data, *tiny(max_batches=200, learning_rate=0.01), "--out=run")
    metadata = read_checkpoint("run")[0]
    scores = {line: score for line, score in enumerate(logged("run", "map50"), 1) if score}
    assert float(metadata["best_score"]) == pytest.approx(max(scores.values()), abs=1e-5)
    assert scores[int(metadata["best_step"])] == max(scores.values())
    again = kiln("eval", "run/best", data, "--device=cpu", "--json=-").json["map50"]
    assert again == pytest.approx(max(scores.values()), abs=1e-4)


def test_divergence_stops_with_a_cause_and_finite_files(data):
    message = kiln("train", data, *tiny(learning_rate=1e30), "--out=run", status=1).err
    assert "diverged at step" in message
    assert "learning_rate" in message
    assert all(np.isfinite(values).all() for values in read_checkpoint("run")[1].values())
    assert np.isfinite(np.fromfile("run/model.weights", "<f4", offset=20)).all()


def test_fine_tuning_starts_at_step_zero_and_says_what_it_took(data):
    def tune(folder, weights):
        options = [*tiny(learning_rate=1e-12, ema_alpha=0), f"--weights={weights}"]
        messages = kiln("train", folder, *options, "--out=tuned").err
        assert logged("tuned", "step") == list(range(1, 13))
        taken = read_checkpoint("tuned")[1]["weights.0.filters"]
        np.testing.assert_allclose(taken, read_checkpoint("first")[1]["weights.0.filters"], 0, 1e-7)
        shutil.rmtree("tuned")
        return messages

    kiln("train", data, *tiny(), "--seed=7", "--out=first")
    assert "took all 5 layers" in tune(data, "first/model.weights")
    first_layer = 20 + 4 * 8 * (4 + 3 * 3 * 3)
    Path("backbone").write_bytes(Path("first/model.weights").read_bytes()[:first_layer])
    assert "took layers 0 to 0 from backbone; layers 1 to 4 start at" in tune(data, "backbone")
    Path(data, "spots.names").write_text("red\nblue\ngreen\n")
    assert "every layer but the convolution before each head (3)" in tune(
        data, "first/model.weights"
    )
