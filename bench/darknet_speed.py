"""Times the darknet command beside kiln, and libdarknet.so beside Kiln's C interface.

Commands are timed from start to exit, in a scratch folder. The libraries go from an image's bytes
in memory to its final boxes. The contenders take turns, and each figure is the median of --rounds.
"""

import argparse
import os
import re
import resource
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

JOBS = ["image", "list", "map", "train", "library"]


@dataclass
class Command:
    words: list[object]
    stdin: str = ""
    environment: dict[str, str] = field(default_factory=dict)

    def run(self) -> str:
        with tempfile.TemporaryDirectory() as folder:
            Path(folder, "backup").mkdir()
            done = subprocess.run(
                [str(word) for word in self.words],
                input=self.stdin,
                capture_output=True,
                text=True,
                errors="replace",
                cwd=folder,
                env=os.environ | self.environment,
            )
        if done.returncode:
            raise SystemExit(f"{self.words[0]} failed: {done.stderr[-1000:]}")
        return done.stdout


def wall_ms(command: Command) -> float:
    start = time.perf_counter()
    command.run()
    return 1000 * (time.perf_counter() - start)


def cpu_ms(command: Command) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command.run()
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return 1000 * (after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def reported_ms(command: Command) -> float:
    return float(re.findall(r"([\d.]+) ms \(median", command.run())[0])


def print_row(
    name: str, commands: list[Command], measure: Callable[[Command], float], rounds: int
) -> None:
    for command in commands[:2]:  # warms the caches of files and of kernel choices
        command.run()
    samples = [[measure(command) for command in commands] for _ in range(rounds)]
    kiln, ours, *peer = (statistics.median(column) for column in zip(*samples, strict=True))
    cells = [f"{ms:,.2f} ms" for ms in (kiln, ours)] + [f"{ours / kiln:.2f}"]
    print("|", " | ".join([name, *cells, *(f"{ms:,.2f} ms" for ms in peer)]), "|", flush=True)


def write_inputs(args: argparse.Namespace, images: list[str], folder: Path) -> None:
    """Every path in them is absolute, so that any Darknet finds it from any folder."""
    names = args.cfg.with_suffix(".names")
    (folder / "images.txt").write_text("".join(f"{image}\n" for image in images))
    (folder / "all.data").write_text(
        f"classes={len(names.read_text().splitlines())}\nnames={names}\nbackup=backup\n"
        f"train={folder}/images.txt\nvalid={folder}/images.txt\n"
    )
    text = args.cfg.read_text()
    for key, value in {"max_batches": args.steps, "batch": args.batch, "subdivisions": 1}.items():
        text = re.sub(rf"(?m)^{key}\s*=.*", f"{key}={value}", text)
    (folder / "short.cfg").write_text(text)


def compare(args: argparse.Namespace, folder: Path) -> None:
    images = [str(args.list.parent / line) for line in args.list.read_text().splitlines() if line]
    write_inputs(args, images, folder)
    cfg, weights = args.cfg, args.cfg.with_suffix(".weights")
    data, listing, short = folder / "all.data", folder / "images.txt", folder / "short.cfg"
    gpu = -1 if args.device == "cpu" else 0
    programs = [args.build / "darknet", *([args.peer] if args.peer else [])]
    pairs: dict[str, tuple[str, list[object], list[object]]] = {
        "image": (
            "one image, with its picture",
            ["detect", cfg, images[0], "--out=."],
            ["test", data, cfg, weights, images[0]],
        ),
        "list": (f"{len(images)} images", ["detect", cfg, listing], ["test", data, cfg, weights]),
        "map": (f"mAP of {len(images)} images", ["eval", cfg, data], ["map", data, cfg, weights]),
        "train": (
            f"{args.steps} steps of {args.batch} images, then mAP",
            ["train", data, "--model", short, "--weights", weights],
            ["train", data, short, weights, "-clear", "-map"],
        ),
    }
    print(
        "| Job | Kiln's own interface | Darknet's interface | Ratio |" + " Peer |" * bool(args.peer)
    )
    print("| --- |" + " ---: |" * (2 + len(programs)))
    for name, ours, theirs in (pairs[job] for job in args.jobs if job in pairs):
        commands = [Command([args.build / "kiln", *ours, "--device", args.device])]
        commands += [
            Command([program, "detector", *theirs, "-dont_show", "-i", gpu], listing.read_text())
            for program in programs
        ]
        print_row(name, commands, cpu_ms if args.cpu_time else wall_ms, args.rounds)
    if "library" in args.jobs:
        call = [args.build / "darknet_latency", cfg, weights, images[0], gpu]
        commands = [Command([args.build / "latency", cfg, images[0], args.device]), Command(call)]
        if args.peer and args.peer.with_name("libdarknet.so").exists():
            commands.append(Command(call, environment={"LD_LIBRARY_PATH": str(args.peer.parent)}))
        print_row("one image in the library", commands, reported_ms, args.rounds)


def absolute(text: str) -> Path:
    return Path(text).absolute()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("cfg", type=absolute, help="with its .weights and .names beside it")
    parser.add_argument("list", type=absolute, help="of images, which map and train need labelled")
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=JOBS)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--steps", type=int, default=20)
    parser.add_argument("--batch", type=int, default=8)
    parser.add_argument("--cpu-time", action="store_true", help="for commands on a busy machine")
    parser.add_argument("--peer", type=absolute, help="another darknet, and any library beside it")
    parser.add_argument("--build", type=absolute, default=absolute(__file__).parents[1] / "build")
    with tempfile.TemporaryDirectory() as folder:
        compare(parser.parse_args(), Path(folder))


if __name__ == "__main__":
    main()
