"""Times the C library's tensor ops and its Fashion-MNIST example beside PyTorch, in one run.

Ops run eagerly in PyTorch, in float32, on the shapes of library.c, into results that exist already
where PyTorch allows that. For the epoch, PyTorch keeps the data on the device and uses channels
last and fused AdamW; on a GPU it also uses bf16, torch.compile and one CUDA graph for a step.
"""

import argparse
import json
import re
import statistics
import subprocess
import time
from collections.abc import Callable
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

ROUNDS, REPEATS = 15, 4
IMAGES, BATCH = 60000, 64


def seconds_for(work: Callable[[], object], repeats: int, device: str) -> float:
    wait = torch.cuda.synchronize if device == "cuda" else lambda: None
    wait()
    start = time.perf_counter()
    for _ in range(repeats):
        work()
    wait()
    return time.perf_counter() - start


def torch_ops(device: str) -> dict[str, Callable[[], object]]:
    side, matrix = (8192, 4096) if device == "cuda" else (4096, 1024)
    with torch.device(device):
        a, b, y = torch.randn(3, side, side)
        m, n, product = torch.randn(3, matrix, matrix)
        gamma, beta = torch.randn(2, side)
        maps = torch.randn(side // 64, 96, 55, 55)
    return {
        "add": lambda: torch.add(a, b, out=y),
        "exp": lambda: torch.exp(a, out=y),
        "sum": a.sum,
        "transpose": lambda: y.copy_(a.t()),
        "matmul": lambda: torch.matmul(m, n, out=product),
        "softmax": lambda: torch.softmax(a, -1, out=y),
        "layer norm": lambda: functional.layer_norm(a, (side,), gamma, beta),
        "LRN": lambda: functional.local_response_norm(maps, 5),
        "max-pool": lambda: functional.max_pool2d(maps, 3, 2),
        "Gaussian fill": y.normal_,
    }


def fashion_network() -> nn.Module:
    layers: list[nn.Module] = []
    for inputs, outputs, pool in (1, 16, 2), (16, 32, 2), (32, 64, 3):
        conv = nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
        layers += [conv, nn.BatchNorm2d(outputs), nn.ReLU(), nn.MaxPool2d(pool, 2)]
    layers += [nn.Flatten(), nn.Linear(576, 128), nn.ReLU(), nn.Dropout(0.2), nn.Linear(128, 10)]
    return nn.Sequential(*layers)


def torch_epoch(device: str) -> dict[str, float]:
    on_gpu = device == "cuda"
    torch.backends.cudnn.benchmark = True
    images = torch.randint(256, (IMAGES, 1, 28, 28), dtype=torch.uint8, device=device)
    labels = torch.randint(10, (IMAGES,), device=device)
    picks = torch.randperm(IMAGES, device=device)[:BATCH]
    network = fashion_network().to(device, memory_format=torch.channels_last)
    optimiser = torch.optim.AdamW(network.parameters(), 3e-3, fused=True, capturable=on_gpu)

    def loss() -> torch.Tensor:
        with torch.autocast("cuda", torch.bfloat16, enabled=on_gpu):
            return functional.cross_entropy(network(images[picks] / 255), labels[picks])

    forward = torch.compile(loss) if on_gpu else loss

    def step() -> None:
        optimiser.zero_grad()
        forward().backward()
        optimiser.step()

    steps = -(-IMAGES // BATCH)
    if not on_gpu:
        seconds_for(step, 10, device)
        return {"epoch": seconds_for(step, steps, device)}
    with torch.cuda.stream(torch.cuda.Stream()):
        seconds_for(step, 5, device)
        compiled = seconds_for(step, steps, device)
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    return {"epoch": compiled, "epoch, CUDA graph": seconds_for(graph.replay, steps, device)}


def kiln_epoch(build: Path, device: str, data: str) -> float:
    """The second epoch, with its pass over the test images, which PyTorch is spared."""
    hide_gpus = ["env", "CUDA_VISIBLE_DEVICES="] if device == "cpu" else []
    command = [*hide_gpus, str(build / "example_fashion_mnist"), "2", str(IMAGES), data]
    first, second = re.findall(r"([\d.]+) s$", subprocess.check_output(command, text=True), re.M)
    return float(second) - float(first)


def print_row(name: str, kiln_ms: float, torch_ms: float) -> None:
    ratio = torch_ms / kiln_ms
    print(f"| {name} | {kiln_ms:.4g} ms | {torch_ms:.4g} ms | {ratio:.2f}x |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("parts", nargs="*", default=["ops", "epoch"], metavar="ops|epoch")
    parser.add_argument("--build", type=Path, default=Path(__file__).parent.parent / "build")
    parser.add_argument("--data", default="/usr/share/datasets/fashion-mnist")
    args = parser.parse_args()
    print("| Work | Kiln | PyTorch | Ratio |\n| --- | ---: | ---: | ---: |")
    if "ops" in args.parts:
        kiln = json.loads(subprocess.check_output([args.build / "library", args.device]))
        for name, work in torch_ops(args.device).items():
            times = [seconds_for(work, REPEATS, args.device) for _ in range(ROUNDS)]
            print_row(name, kiln[name], 1000 * statistics.median(times) / REPEATS)
    if "epoch" in args.parts:
        peers = torch_epoch(args.device)
        own = kiln_epoch(args.build, args.device, args.data)
        for name, seconds in peers.items():
            print_row(f"Fashion-MNIST {name}", 1000 * own, 1000 * seconds)


if __name__ == "__main__":
    main()
