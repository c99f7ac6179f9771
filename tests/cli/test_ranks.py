"""kiln train under mpirun, with ranks that talk over the loopback interface."""

import os
import shutil
import signal
import subprocess
from pathlib import Path

import numpy as np
import pytest
from runs import logged, read_checkpoint, running, tiny
from support import KILN, TIMEOUT, Result, kiln, read_lines, write_dataset

MPIEXEC = os.environ.get("KILN_MPIEXEC")
LAUNCH = [str(Path(__file__).parents[1] / "loopback.sh"), str(MPIEXEC)]
needs_mpi = pytest.mark.skipif(not MPIEXEC, reason="the build has no MPI")


def ranks(count: int, *args: str) -> list[str]:
    return ["-n", str(count), KILN, "train", *args]


def mpirun(*words: str, fails: bool = False) -> Result:
    done = subprocess.run([*LAUNCH, *words], capture_output=True, text=True, timeout=TIMEOUT)
    assert (done.returncode != 0) == fails, done.stderr
    return Result(done.stdout, done.stderr)


def rank_process(launcher: subprocess.Popen[str], rank: int) -> int:
    children = Path(f"/proc/{launcher.pid}/task/{launcher.pid}/children").read_text().split()
    wanted = f"PMIX_RANK={rank}".encode()
    found = [c for c in children if wanted in Path(f"/proc/{c}/environ").read_bytes().split(b"\0")]
    if not found:
        pytest.skip("this launcher's ranks are not its own children")
    return int(found[0])


def assert_same_run(folder: str, other: str) -> None:
    """But for the order in which the passes' gradients are added."""
    (metadata, tensors), (other_metadata, others) = read_checkpoint(folder), read_checkpoint(other)
    assert metadata["passes"] == other_metadata["passes"]
    assert tensors.keys() == others.keys()
    assert "weights.0.variance" in tensors
    for name, values in tensors.items():
        scale = np.abs(others[name]).max()
        np.testing.assert_allclose(values, others[name], 0, 1e-4 * scale, err_msg=name)
    assert logged(folder, "loss") == pytest.approx(logged(other, "loss"), rel=1e-5)


@needs_mpi
def test_two_ranks_equal_one_process(data: str) -> None:
    kiln("train", data, *tiny(), "--out=alone")
    result = mpirun(*ranks(2, data, *tiny(), "--json=end.json"))
    assert_same_run("runs/train", "alone")
    assert os.listdir("runs") == ["train"]
    assert read_lines("end.json")[0]["steps"] == 12
    assert result.out.count("Trained for") == result.err.count("Folder:") == 1
    assert "over MPI" in result.err


@needs_mpi
@pytest.mark.parametrize(("count", "collective"), [(2, "MPI"), (1, "NCCL")])
def test_ranks_on_a_gpu_equal_one_process(data, monkeypatch, count, collective):
    if kiln("devices", "--json=-").json["why_no_gpu"]:
        pytest.skip("there is no GPU")
    options = [data, *tiny(), "--device=cuda", "--precision=f32"]
    kiln("train", *options, "--out=alone")
    monkeypatch.setenv("KILN_COLLECTIVE", collective.lower())
    assert f"over {collective}" in mpirun(*ranks(count, *options, "--out=ranks")).err
    assert_same_run("ranks", "alone")


@needs_mpi
def test_uneven_shares_streaming_and_adam(data: str) -> None:
    kiln("train", data, *tiny(adam=1), "--out=alone")
    result = mpirun(*ranks(3, data, *tiny(adam=1), "--stream", "--out=three"))
    assert "4 passes do not divide evenly among 3 ranks" in result.err
    assert_same_run("three", "alone")


@needs_mpi
def test_a_batch_of_one_pass_is_split_among_the_ranks(data: str) -> None:
    kiln("train", data, *tiny(subdivisions=2), "--out=alone")
    assert "subdivisions=2" in mpirun(*ranks(2, data, *tiny(subdivisions=1), "--out=two")).err
    assert_same_run("two", "alone")
    refusal = mpirun(*ranks(2, data, *tiny(), "--batch=1"), fails=True).err
    assert "a batch of 1 is too small for 2 ranks" in refusal


@needs_mpi
def test_a_signal_to_any_rank_saves_and_another_count_resumes(data: str) -> None:
    # So low a rate keeps rounding from growing over enough steps for the signal to arrive.
    options = [data, *tiny(max_batches=200, learning_rate=1e-6), "--out=run"]
    with running([*LAUNCH, *ranks(2, *options)], "run") as job:
        os.kill(rank_process(job, 1), signal.SIGTERM)
        messages = job.communicate(timeout=TIMEOUT)[1]
    step = read_checkpoint("run")[0]["step"]
    assert messages.count(f"stopped at step {step} of 200") == 1
    shutil.copytree("run", "copy")
    kiln("train", *options, "--out=alone")
    mpirun(*ranks(3, *options, "--resume"))
    assert_same_run("run", "alone")
    kiln("train", *options, "--out=copy", "--resume")
    assert_same_run("copy", "alone")


@needs_mpi
def test_a_failing_rank_ends_the_job_with_its_cause(data: str) -> None:
    copy = write_dataset("copy")
    options = [*tiny(max_batches=10**6), "--stream", "--out=run"]
    command = [*LAUNCH, *ranks(1, data, *options), ":", *ranks(1, copy, *options)]
    with running(command, "run") as job:
        shutil.rmtree(copy)
        messages = job.communicate(timeout=TIMEOUT)[1]
    assert job.returncode == 1
    assert messages.count("kiln: ") == 1
    assert "kiln: rank 1: cannot open copy/" in messages


@needs_mpi
def test_a_killed_rank_ends_the_job(data: str) -> None:
    with running([*LAUNCH, *ranks(2, data, *tiny(max_batches=10**6), "--out=run")], "run") as job:
        os.kill(rank_process(job, 1), signal.SIGKILL)
        job.communicate(timeout=TIMEOUT)
    assert job.returncode != 0
    assert read_checkpoint("run")[0]["step"] == "0"


@needs_mpi
def test_ranks_must_agree(data: str) -> None:
    first = ranks(1, data, *tiny())
    assert "rank 1: it has seed 5" in mpirun(*first, ":", *first, "--seed=5", fails=True).err
    assert not Path("runs").exists()


@needs_mpi
def test_processes_that_mpi_does_not_connect_are_refused(data: str) -> None:
    command = ["-n", "1", "env", "OMPI_COMM_WORLD_SIZE=2", KILN, "train", data, *tiny()]
    assert "started 2 processes, but MPI connects 1" in mpirun(*command, fails=True).err


def test_several_processes_need_mpi(data: str, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.delenv("LD_LIBRARY_PATH", raising=False)
    command = [shutil.copy(KILN, "./without-modules"), "train", data, *tiny()]

    def run(**variables: str) -> subprocess.CompletedProcess[str]:
        return subprocess.run(command, env=os.environ | variables, capture_output=True, text=True)

    assert "libmpi" not in subprocess.check_output(["ldd", KILN], text=True)
    refused = run(SLURM_STEP_NUM_TASKS="2")
    assert refused.returncode == 1
    assert "one of 2 processes, which need MPI" in refused.stderr
    assert "use auto, mpi, nccl or none" in run(KILN_COLLECTIVE="gloo").stderr
    assert "not a GPU" in run(KILN_COLLECTIVE="nccl").stderr
    assert not Path("runs").exists()
    assert run(SLURM_STEP_NUM_TASKS="2", KILN_COLLECTIVE="none").returncode == 0
    assert run(SLURM_NTASKS="2").returncode == 0
