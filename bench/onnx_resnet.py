"""Exports ResNet-50 from PyTorch, checks Kiln's logits against PyTorch's, and times batch 1.

  onnx_resnet.py cpu     beside ONNX Runtime on the same file, in f32
  onnx_resnet.py cuda    beside torch.compile: f16, channels last, batch norm folded, a CUDA graph

The weights are random. The ratio is the peer's time over Kiln's, so above 1 Kiln is faster.
"""

import argparse
import json
import os
import statistics
import subprocess
import tempfile
from pathlib import Path
from typing import Any

import numpy
import torch
from peer import Work, time_on_cpu, time_on_gpu
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

SIZE = 224
ROUNDS = 3
# As shares of the largest logit.
TOLERANCES = {"f32": 1e-4, "f16": 2e-2}


def normalised_conv(inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Sequential:
    conv = nn.Conv2d(inputs, outputs, size, stride, size // 2, bias=False)
    return nn.Sequential(conv, nn.BatchNorm2d(outputs, momentum=1.0))


class Bottleneck(nn.Module):
    def __init__(self, inputs: int, width: int, stride: int) -> None:
        super().__init__()
        last = normalised_conv(width, 4 * width, 1)
        # With branches as strong as the trunk, a random network magnifies rounding errors.
        nn.init.constant_(last[1].weight, 0.2)
        self.branch = nn.Sequential(
            normalised_conv(inputs, width, 1),
            nn.ReLU(),
            normalised_conv(width, width, 3, stride),
            nn.ReLU(),
            last,
        )
        fits = inputs == 4 * width
        self.trunk = nn.Identity() if fits else normalised_conv(inputs, 4 * width, 1, stride)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        return torch.relu(self.branch(x) + self.trunk(x))


def resnet50() -> nn.Module:
    layers = [normalised_conv(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    channels = 64
    for width, blocks, stride in [(64, 3, 1), (128, 4, 2), (256, 6, 2), (512, 3, 2)]:
        for block in range(blocks):
            layers.append(Bottleneck(channels, width, 1 if block else stride))
            channels = 4 * width
    network = nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(2048, 1000))
    network(torch.randn(2, 3, SIZE, SIZE))  # gives the batch norms their statistics
    return network.eval()


def fold_batch_norms(network: nn.Module) -> None:
    for pair in list(network.modules()):
        if isinstance(pair, nn.Sequential) and isinstance(pair[-1], nn.BatchNorm2d):
            pair[0], pair[1] = fuse_conv_bn_eval(pair[0], pair[1]), nn.Identity()


def kiln(args: argparse.Namespace, *words: object) -> Any:
    options = ["--device", args.device, "--threads", args.threads, "--json", "-"]
    command = [str(word) for word in (args.kiln, *words, *options)]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def logits_agree(
    args: argparse.Namespace, model: Path, image: torch.Tensor, expected: torch.Tensor
) -> bool:
    x, y = model.with_name("x.npy"), model.with_name("y.npy")
    numpy.save(x, image.numpy())
    agree, largest = True, float(expected.abs().max())
    for precision in ["f32", "f16"] if args.device == "cuda" else ["f32"]:
        kiln(args, "run", model, "--input", x, "--output", y, "--precision", precision)
        error = float(numpy.abs(numpy.load(y) - expected.numpy()).max())
        print(f"In {precision}, logits of up to {largest:.3g} differ by at most {error:.2g}")
        agree &= error <= TOLERANCES[precision] * largest
    return agree


def compiled_work(network: nn.Module, image: torch.Tensor) -> Work:
    torch.backends.cudnn.benchmark = True
    fold_batch_norms(network)
    model = torch.compile(network.to("cuda", torch.float16, memory_format=torch.channels_last))
    x = image.to("cuda", torch.float16, memory_format=torch.channels_last)
    return lambda: model(x)


def onnxruntime_ms(model: Path, image: torch.Tensor, threads: int) -> float:
    """The session ends with the call, as its idle threads would spin beside Kiln's."""
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    runtime = onnxruntime.InferenceSession(model, options)
    return time_on_cpu(lambda: runtime.run(None, {"image": image.numpy()}))


def compare(args: argparse.Namespace, model: Path) -> bool:
    torch.manual_seed(0)
    torch.set_num_threads(1)
    torch.set_grad_enabled(False)
    network, image = resnet50(), torch.randn(1, 3, SIZE, SIZE)
    torch.onnx.export(network, (image,), model, input_names=["image"], dynamo=False)
    agree = logits_agree(args, model, image, network(image))

    work = compiled_work(network, image) if args.device == "cuda" else None
    ours, theirs = [], []
    for _ in range(ROUNDS):
        ours.append(kiln(args, "bench", model)["ms"])
        theirs.append(time_on_gpu(work) if work else onnxruntime_ms(model, image, args.threads))
    kiln_ms, peer_ms = statistics.median(ours), statistics.median(theirs)
    peer = "PyTorch compiled" if work else "ONNX Runtime"
    print(f"Kiln {kiln_ms:.4g} ms, {peer} {peer_ms:.4g} ms ({peer_ms / kiln_ms:.2f}x)")
    return agree


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("device", choices=["cpu", "cuda"])
    parser.add_argument("--kiln", type=Path, default=Path(__file__).parent.parent / "build/kiln")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="gets resnet50.onnx")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        if not compare(args, Path(args.keep or scratch, "resnet50.onnx")):
            raise SystemExit("Kiln does not compute what PyTorch does")


if __name__ == "__main__":
    main()
