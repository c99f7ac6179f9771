"""Times Kiln and its peers in one run, and prints a Markdown table.

A case is NAME:CFG:SIZE:BATCH:WORK:DEVICE, where SIZE is N or WxH, WORK is infer or train, and
DEVICE is cpu or cuda:

  compare.py nano:models/nano.cfg:416:1:infer:cpu small:models/small.cfg:640x384:32:train:cuda

@FILE stands for the cases in a file. This reruns the GPU table of docs/performance.md:

  compare.py --peers compiled --cfgs DARKNET/cfg @bench/gpu_cases.txt

A ratio is the peer's time over Kiln's, so above 1 Kiln is faster. Rows appear as they are
measured. If an engine fails, its message goes to stderr and the exit status is 1.
"""

import argparse
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from pathlib import Path

HERE = Path(__file__).resolve().parent


@dataclass(frozen=True)
class Case:
    name: str
    cfg: str
    size: str
    batch: str
    work: str
    device: str

    def options(self, threads: int) -> list[str]:
        return [self.cfg, "--size", self.size, "--batch", self.batch, "--threads", str(threads)]


@dataclass(frozen=True)
class Peer:
    title: str
    engine: str
    covers: tuple[str, ...]
    compiled: bool = False

    def takes(self, case: Case) -> bool:
        return f"{case.device} {case.work}" in self.covers

    def command(self, case: Case, threads: int) -> list[str]:
        script = [sys.executable, str(HERE / "peer.py"), self.engine, case.device, case.work]
        return script + case.options(threads) + (["--compile", "default"] if self.compiled else [])


PEERS = {
    "compiled": Peer("PyTorch compiled", "torch", ("cuda infer", "cuda train"), compiled=True),
    "eager": Peer("PyTorch eager", "torch", ("cuda infer", "cuda train", "cpu infer", "cpu train")),
    "onnxruntime": Peer("ONNX Runtime", "onnxruntime", ("cpu infer",)),
    "openvino": Peer("OpenVINO", "openvino", ("cpu infer",)),
    "ncnn": Peer("ncnn", "ncnn", ("cpu infer",)),
}


def parse_case(text: str) -> Case:
    parts = text.split(":")
    if len(parts) != 6 or parts[4] not in ("infer", "train") or parts[5] not in ("cpu", "cuda"):
        raise argparse.ArgumentTypeError(f"{text} is not NAME:CFG:SIZE:BATCH:infer|train:cpu|cuda")
    return Case(*parts)


def parse_peers(text: str) -> list[Peer]:
    try:
        return [PEERS[name] for name in text.split(",") if name]
    except KeyError as name:
        raise argparse.ArgumentTypeError(f"{name} is not one of {', '.join(PEERS)}") from None


def output_of(command: list[str]) -> str | None:
    try:
        done = subprocess.run(command, capture_output=True, text=True)
    except OSError as error:
        print(error, file=sys.stderr)
        return None
    if done.returncode:
        print(f"Failed: {' '.join(command)}\n{done.stderr[-1500:]}", file=sys.stderr)
        return None
    return done.stdout


def milliseconds(command: list[str]) -> float | None:
    output = output_of(command)
    return json.loads(output.splitlines()[-1])["ms"] if output else None


def take_turns(commands: list[list[str]], rounds: int) -> list[float | None]:
    """Each command's best round: on a shared machine, others can only ever slow it down."""
    turns = [[milliseconds(command) for command in commands] for _ in range(rounds)]
    return [min(filter(None, times), default=None) for times in zip(*turns, strict=True)]


def kiln_command(kiln: Path, case: Case, threads: int) -> list[str]:
    options = [*case.options(threads), "--device", case.device, "--json", "-"]
    return [str(kiln), "bench", *options, *(["--train"] if case.work == "train" else [])]


def compile_side_by_side(args: argparse.Namespace) -> None:
    """A case takes minutes to compile. PyTorch keeps the result on disk for the timed run."""
    commands = [
        [*peer.command(case, args.threads), "--prepare"]
        for case in args.cases
        for peer in args.peers
        if peer.compiled and peer.takes(case)
    ]
    if commands:
        print(f"Compiling {len(commands)} PyTorch cases", file=sys.stderr)
    with ThreadPoolExecutor(args.jobs) as pool:
        list(pool.map(output_of, commands))


def cell(ms: float | None, kiln_ms: float | None = None) -> str:
    if ms is None:
        return "failed"
    return f"{ms:.4g} ms" + (f" ({ms / kiln_ms:.2f}x)" if kiln_ms else "")


def print_row(cells: list[str]) -> None:
    print(f"| {' | '.join(cells)} |", flush=True)


def parse_arguments() -> argparse.Namespace:
    cores = len(os.sched_getaffinity(0))
    parser = argparse.ArgumentParser(
        description=__doc__,
        formatter_class=argparse.RawDescriptionHelpFormatter,
        fromfile_prefix_chars="@",
    )
    parser.add_argument("cases", nargs="+", type=parse_case, metavar="CASE")
    parser.add_argument("--cfgs", type=Path, default=".", help="the folder that CFGs are in")
    parser.add_argument("--kiln", type=Path, default=HERE.parent / "build" / "kiln")
    parser.add_argument(
        "--peers", type=parse_peers, default=",".join(PEERS), help="default: %(default)s"
    )
    parser.add_argument("--threads", type=int, default=cores, help="default: every core")
    parser.add_argument("--rounds", type=int, default=1, help="turns that each engine takes")
    parser.add_argument("--jobs", type=int, default=cores, help="cases to compile at once")
    parser.add_argument(
        "--prepare", action="store_true", help="only compile the PyTorch cases, for a later run"
    )
    parser.add_argument("--prepared", action="store_true", help="they are compiled already")
    args = parser.parse_args()
    args.cases = [replace(case, cfg=str(args.cfgs / case.cfg)) for case in args.cases]
    return args


def main() -> int:
    args = parse_arguments()
    if not args.prepared:
        compile_side_by_side(args)
    if args.prepare:
        return 0
    peers = [peer for peer in args.peers if any(map(peer.takes, args.cases))]
    print_row(["Case", "Work", "Size", "Batch", "Kiln", *(peer.title for peer in peers)])
    print_row(["---", "---", *["---:"] * (3 + len(peers))])
    failed = False
    for case in args.cases:
        rivals = [peer for peer in peers if peer.takes(case)]
        own = kiln_command(args.kiln.resolve(), case, args.threads)
        commands = [own, *(peer.command(case, args.threads) for peer in rivals)]
        kiln_ms, *others = take_turns(commands, args.rounds)
        times = dict(zip(rivals, others, strict=True))
        failed |= None in (kiln_ms, *times.values())
        row = [case.name, f"{case.work}, {case.device}", case.size, case.batch, cell(kiln_ms)]
        print_row(row + [cell(times[peer], kiln_ms) if peer in times else "" for peer in peers])
    return int(failed)


if __name__ == "__main__":
    sys.exit(main())
