"""Writes torch_cases.safetensors beside this file: what PyTorch gives for test_autograd.c's cases.

A case NAME has inputs NAME.x0 and on, the result NAME.y, weights NAME.dy, and the gradients
NAME.dx0 and on of sum(y * dy). Inputs are float32, so they are exact in both of Kiln's types, and
everything is computed in float64. Constants that Kiln holds as floats are exact in float32.
"""

import json
import struct
import zlib
from collections.abc import Callable
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor

Maker = Callable[[], Tensor]
EPSILON = 2**-10


def real(*shape: int) -> Maker:
    return lambda: torch.randn(shape)


def positive(*shape: int) -> Maker:
    return lambda: torch.rand(shape) * 2 + 0.25


def fixed(values: list[float] | list[list[int]]) -> Maker:
    return lambda: torch.tensor(values)


def lrn(x: Tensor, size: int) -> Tensor:
    """ONNX puts an even window's spare channel after the centre, and PyTorch before it."""
    return F.local_response_norm(x.flip(1), size, alpha=0.7, beta=0.75, k=1.5).flip(1)


def batch_norm(x: Tensor, gamma: Tensor, beta: Tensor) -> Tensor:
    return F.batch_norm(x, None, None, gamma, beta, training=True, eps=EPSILON)


def stored_norm(x: Tensor, gamma: Tensor, beta: Tensor, mean: Tensor, variance: Tensor) -> Tensor:
    return F.batch_norm(x, mean.detach(), variance.detach(), gamma, beta, eps=EPSILON)


def network(x: Tensor, filters: Tensor, gamma: Tensor, beta: Tensor, weights: Tensor) -> Tensor:
    mapped = F.silu(batch_norm(F.conv2d(x, filters, padding=1), gamma, beta)) + x
    return F.log_softmax(F.max_pool2d(mapped, 2).flatten(1) @ weights.T, -1)


ROWS, MAP = real(2, 3, 4), real(2, 2, 4, 5)
CASES: dict[str, tuple[Callable[..., Tensor], list[Maker]]] = {
    "add": (torch.add, [real(2, 3, 2, 2), real(3, 1, 1)]),
    "subtract": (torch.sub, [real(4), ROWS]),
    "multiply": (torch.mul, [real(2, 1, 4), real(3, 1)]),
    "divide": (torch.div, [ROWS, positive(3, 4)]),
    "pow": (torch.pow, [positive(2, 3, 4), real(4)]),
    "pow_edges": (torch.pow, [fixed([0.0, 0.0, 0.0, 2.0]), fixed([0.0, 1.0, 2.0, 0.0])]),
    "maximum": (torch.maximum, [real(3, 1), ROWS]),
    "maximum_ties": (torch.maximum, [fixed([1.0, 2.0, 3.0]), fixed([2.0])]),
    "minimum": (torch.minimum, [ROWS, real(4)]),
    "equal": (lambda a, b: (a == b).double(), [fixed([1.0, 2.0, 3.0]), fixed([2.0])]),
    "prelu": (lambda x, slope: F.prelu(x, slope.flatten()), [MAP, real(2, 1, 1)]),
    "scale": (lambda x: x * 0.1 + 0.3, [ROWS]),
    "exp": (torch.exp, [ROWS]),
    "log": (torch.log, [positive(2, 3, 4)]),
    "sqrt": (torch.sqrt, [positive(2, 3, 4)]),
    "abs": (torch.abs, [ROWS]),
    "erf": (torch.erf, [ROWS]),
    "relu": (F.relu, [ROWS]),
    "leaky_relu": (lambda x: F.leaky_relu(x, 0.125), [ROWS]),
    "elu": (lambda x: F.elu(x, 1.5), [ROWS]),
    "clip": (lambda x: x.clamp(-0.5, 0.75), [ROWS]),
    "sigmoid": (torch.sigmoid, [ROWS]),
    "tanh": (torch.tanh, [ROWS]),
    "swish": (F.silu, [ROWS]),
    "mish": (F.mish, [ROWS]),
    "gelu": (F.gelu, [ROWS]),
    "gelu_tanh": (lambda x: F.gelu(x, approximate="tanh"), [ROWS]),
    "matmul": (torch.matmul, [real(3, 4), real(4, 5)]),
    "matmul_batched": (torch.matmul, [real(2, 1, 3, 4), real(3, 4, 2)]),
    "matmul_row": (torch.matmul, [real(3), ROWS]),
    "matmul_column": (torch.matmul, [ROWS, real(4)]),
    "matmul_left": (lambda a, b: a.mT @ b, [ROWS, real(3, 5)]),
    "matmul_right": (lambda a, b: a @ b.mT, [ROWS, real(5, 4)]),
    "matmul_both": (lambda a, b: a.mT @ b.mT, [ROWS, real(2, 5, 3)]),
    "sum": (lambda x: x.sum((0, 2), keepdim=True), [ROWS]),
    "mean": (lambda x: x.mean().reshape(1), [MAP]),
    "max": (lambda x: x.amax((2, 3), keepdim=True), [MAP]),
    "argmax": (lambda x: x.argmax(-2, keepdim=True).double(), [ROWS]),
    "softmax": (lambda x: x.softmax(1), [real(2, 3, 2, 2)]),
    "log_softmax": (lambda x: x.log_softmax(-1), [ROWS]),
    "reshape": (lambda x: x.reshape(3, 2, 2, 2), [real(2, 3, 2, 2)]),
    "transpose": (lambda x: x.permute(2, 0, 3, 1), [real(2, 3, 2, 2)]),
    "concat": (lambda a, b: torch.cat([a, b, a], 1), [real(2, 8, 1, 2), real(2, 3, 1, 2)]),
    "slice": (lambda x: x.flip(-1)[..., ::2], [MAP]),
    "pad_constant": (lambda x: F.pad(x, (2, -1, 0, 1), value=0.3), [ROWS]),
    "pad_edge": (lambda x: F.pad(x, (2, 1, 0, 2), "replicate"), [real(1, 2, 3, 4)]),
    "pad_reflect": (lambda x: F.pad(x, (2, 1, 0, 2), "reflect"), [real(1, 2, 3, 4)]),
    "pad_wrap": (lambda x: F.pad(x, (2, 1, 0, 2), "circular"), [real(1, 2, 3, 4)]),
    "gather": (lambda x, i: x[:, i], [ROWS, fixed([[2, 0], [-1, 2]])]),
    "conv": (lambda x, f, b: F.conv2d(x, f, b, padding=1), [MAP, real(3, 2, 3, 3), real(3)]),
    "conv_grouped": (
        lambda x, f: F.conv2d(x, f, None, (2, 1), (1, 0), (1, 2), groups=2),
        [MAP, real(4, 1, 3, 2)],
    ),
    "conv_transpose": (
        lambda x, f, b: F.conv_transpose2d(x, f, b, 2, 1, (1, 0), groups=2),
        [real(1, 4, 3, 3), real(4, 1, 3, 3), real(2)],
    ),
    "max_pool": (lambda x: F.max_pool2d(x, 3, 2, 1), [MAP]),
    "mean_pool": (lambda x: F.avg_pool2d(x, 2, padding=1, count_include_pad=False), [MAP]),
    "resize_bilinear": (lambda x: F.interpolate(x, (7, 3), mode="bilinear"), [MAP]),
    "resize_corners": (
        lambda x: F.interpolate(x, (1, 8), mode="bilinear", align_corners=True),
        [MAP],
    ),
    "resize_nearest": (lambda x: F.interpolate(x, (7, 3)), [MAP]),
    "resize_doubled": (lambda x: F.interpolate(x, (4, 6)), [real(1, 2, 2, 3)]),
    "batch_norm": (batch_norm, [MAP, real(2), real(2)]),
    "batch_norm_rows": (batch_norm, [real(5, 3), real(3), real(3)]),
    "batch_norm_stored": (stored_norm, [MAP, real(2), real(2), real(2), positive(2)]),
    "batch_variance": (lambda x: x.detach().var((0, 2, 3)), [MAP]),
    "layer_norm": (
        lambda x, gamma, beta: F.layer_norm(x, (4, 5), gamma, beta, 1e-5),
        [MAP, real(4, 5), real(4, 5)],
    ),
    "layer_norm_plain": (lambda x: F.layer_norm(x, (4,), eps=1e-5), [ROWS]),
    "lrn": (lambda x: lrn(x, 3), [real(2, 5, 2, 2)]),
    "lrn_even": (lambda x: lrn(x, 4), [real(2, 6, 2)]),
    "network": (network, [MAP, real(2, 2, 3, 3), real(2), real(2), real(3, 8)]),
}


def run_case(name: str) -> dict[str, Tensor]:
    function, makers = CASES[name]
    torch.manual_seed(zlib.crc32(name.encode()))
    stored = [make() for make in makers]
    inputs = [x.double().requires_grad_() if x.is_floating_point() else x for x in stored]
    y = function(*inputs)
    dy = torch.randn(y.shape)
    if y.requires_grad:
        (y * dy).sum().backward()
    tensors = {"y": y.detach(), "dy": dy}
    for i, x in enumerate(inputs):
        tensors[f"x{i}"] = stored[i]
        if x.is_floating_point():
            tensors[f"dx{i}"] = torch.zeros_like(x) if x.grad is None else x.grad
    return {f"{name}.{key}": value for key, value in tensors.items()}


def write_safetensors(path: Path, tensors: dict[str, Tensor]) -> None:
    types = {torch.float32: ("F32", "f"), torch.float64: ("F64", "d"), torch.int64: ("I64", "q")}
    header: dict[str, object] = {"__metadata__": {"torch": torch.__version__}}
    data = b""
    for name, tensor in tensors.items():
        dtype, code = types[tensor.dtype]
        raw = struct.pack(f"<{tensor.numel()}{code}", *tensor.flatten().tolist())
        span = [len(data), len(data) + len(raw)]
        header[name] = {"dtype": dtype, "shape": list(tensor.shape), "data_offsets": span}
        data += raw
    text = json.dumps(header, separators=(",", ":")).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data)


if __name__ == "__main__":
    write_safetensors(
        Path(__file__).with_name("torch_cases.safetensors"),
        {key: value for name in CASES for key, value in run_case(name).items()},
    )
