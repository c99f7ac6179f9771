"""Times whole jobs on a GPU, from process start to exit, and prints a Markdown table.

MODEL is a .cfg with its .weights and .names beside it. DATA is a Darknet .data, and TEST the list
of images that the trained models are scored on. Every job starts with an empty kernel cache.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

FOLDER_IMAGES = 20_000
STREAMED_STEPS = 300

Rows = Iterator[tuple[str, str]]


@dataclass
class Bench:
    args: argparse.Namespace
    scratch: Path

    @property
    def images(self) -> list[Path]:
        test: Path = self.args.test
        return [test.parent / line for line in test.read_text().splitlines() if line]

    def fresh_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.scratch))

    def run(self, program: str, *words: object) -> tuple[str, float]:
        command = [str(word) for word in (self.args.build / program, *words)]
        environment = os.environ | {"XDG_CACHE_HOME": str(self.fresh_folder())}
        start = time.perf_counter()
        done = subprocess.run(command, capture_output=True, text=True, env=environment)
        seconds = time.perf_counter() - start
        if done.returncode:
            raise SystemExit(f"{' '.join(command)} failed: {done.stderr[-1000:]}")
        return done.stdout, seconds

    def kiln(self, *words: object) -> tuple[dict[str, Any], float]:
        """The last line of its JSON, and its seconds."""
        output, seconds = self.run("kiln", *words, "--device", self.args.device, "--json", "-")
        return json.loads(output.splitlines()[-1]), seconds

    def test_map(self, model: Path, *options: str) -> float:
        names = self.args.model.with_suffix(".names")
        data = self.fresh_folder() / "test.data"
        classes = len(names.read_text().splitlines())
        data.write_text(f"classes={classes}\nnames={names}\nvalid={self.args.test}\n")
        return float(self.kiln("eval", model, data, *options)[0]["map50"])

    def train(self, *options: object) -> tuple[Path, float]:
        out = self.fresh_folder() / "run"
        return out, self.kiln("train", self.args.data, "--out", out, *options)[1]

    def over_seeds(self, *options: object) -> str:
        runs = [self.train(*options, "--seed", seed) for seed in range(self.args.seeds)]
        scores = [self.test_map(folder) for folder, _ in runs]
        seconds = statistics.median(seconds for _, seconds in runs)
        each = ", ".join(f"{score:.3f}" for score in scores)
        return f"{seconds:.1f} s, mAP@0.5 {statistics.mean(scores):.3f} ({each})"


def frame(b: Bench) -> Rows:
    output, _ = b.run("latency", b.args.model, b.images[0], b.args.device)
    yield "A frame in host memory to its boxes", re.findall(r"[\d.]+ ms", output)[0]


def first_result(b: Bench) -> Rows:
    times = [b.kiln("detect", b.args.model, b.images[0])[1] for _ in range(3)]
    yield "`kiln detect` on one image", f"{statistics.median(times):.2f} s"


def folder(b: Bench) -> Rows:
    images, links = b.images, b.fresh_folder()
    for number in range(FOLDER_IMAGES):
        image = images[number % len(images)]
        (links / f"{number}{image.suffix}").symlink_to(image)
    seconds = b.kiln("detect", b.args.model, links)[1]
    yield f"`kiln detect` on {FOLDER_IMAGES:,} images", f"{FOLDER_IMAGES / seconds:,.0f} images/s"


def precision(b: Bench) -> Rows:
    for kind in ("f32", "f16"):
        yield f"mAP@0.5 in {kind}", f"{b.test_map(b.args.model, '--precision', kind):.4f}"


def own_cfg(b: Bench) -> Rows:
    cfg = b.fresh_folder() / "untrained.cfg"
    cfg.write_text(b.args.model.read_text())
    yield "`kiln train` with the model's cfg", b.over_seeds("--model", cfg)


def built_in(b: Bench) -> Rows:
    yield "`kiln train` with no options", b.over_seeds()


def streaming(b: Bench) -> Rows:
    cfg, batch = b.fresh_folder() / "plain.cfg", 64
    cfg.write_text(re.sub(r"(?m)^mosaic\s*=.*", "", b.args.model.read_text()))
    out, _ = b.train("--model", cfg, "--stream", "--steps", STREAMED_STEPS, "--batch", batch)
    log = [json.loads(line) for line in (out / "log.jsonl").read_text().splitlines()]
    first, last = log[STREAMED_STEPS // 10], log[-2]  # the last step includes a validation
    rate = batch * (last["step"] - first["step"]) / (last["seconds"] - first["seconds"])
    yield "Training with `--stream`, without mosaic", f"{rate:,.0f} images/s"


JOBS: dict[str, Callable[[Bench], Rows]] = {
    job.__name__: job
    for job in (frame, first_result, folder, precision, own_cfg, built_in, streaming)
}


def absolute(text: str) -> Path:
    return Path(text).absolute()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("model", "data", "test"):
        parser.add_argument(name, type=absolute, metavar=name.upper())
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--device", default="cuda")
    parser.add_argument("--build", type=absolute, default=absolute(__file__).parents[1] / "build")
    args = parser.parse_args()
    print("| Job | Result |\n| --- | ---: |")
    with tempfile.TemporaryDirectory() as scratch:
        for job in args.jobs:
            for name, result in JOBS[job](Bench(args, Path(scratch))):
                print(f"| {name} | {result} |", flush=True)


if __name__ == "__main__":
    main()
