"""Writes a network as ncnn's .param and .bin, with activations fused as ncnn's own tools do."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import torch
from torch_network import GATING, Layer, Network

FUSED = {"linear": "", "relu": "9=1", "leaky": "9=2 -23310=1,0.1", "logistic": "9=4", "mish": "9=5"}
SEPARATE = {
    "relu": ("ReLU", ""),
    "leaky": ("ReLU", "0=0.1"),
    "logistic": ("Sigmoid", ""),
    "mish": ("Mish", ""),
    "swish": ("Swish", ""),
}
FLOAT32_TAG = bytes(4)
IMAGE = "image"


@dataclass
class Operator:
    kind: str
    inputs: list[str]
    outputs: list[str]
    settings: str = ""


class Translation:
    def __init__(self, network: Network) -> None:
        self.operators = [Operator("Input", [], [IMAGE])]
        self.weights = bytearray()
        self.heads: list[str] = []
        blobs = [IMAGE]
        for i, layer in enumerate(network.layers):
            inputs = [blobs[j] for j in layer.inputs]
            if layer.kind == "convolutional":
                blobs.append(self.convolution(layer, inputs, network.blocks[str(i)]))
            else:
                blobs.append(self.weightless(layer, inputs))
        self.heads = self.heads or [blobs[-1]]

    def add(self, kind: str, inputs: list[str], settings: str, outputs: int = 1) -> list[str]:
        names = [f"b{len(self.operators)}_{i}" for i in range(outputs)]
        self.operators.append(Operator(kind, inputs, names, settings))
        return list(names)

    def activate(self, blob: str, activation: str) -> str:
        if activation == "linear":
            return blob
        kind, settings = SEPARATE[activation]
        return self.add(kind, [blob], settings)[0]

    def convolution(self, layer: Layer, inputs: list[str], conv: torch.nn.Conv2d) -> str:
        self.weights += FLOAT32_TAG
        for tensor in (conv.weight, conv.bias):
            self.weights += tensor.detach().numpy().tobytes()
        kind = "Convolution" if layer.groups == 1 else "ConvolutionDepthWise"
        settings = (
            f"0={layer.channels} 1={layer.size} 3={layer.stride} 4={layer.pad} 5=1 "
            f"6={conv.weight.numel()} 7={layer.groups} {FUSED.get(layer.activation, '')}"
        )
        blob = self.add(kind, inputs, settings)[0]
        return blob if layer.activation in FUSED else self.activate(blob, layer.activation)

    def weightless(self, layer: Layer, inputs: list[str]) -> str:
        if layer.kind in GATING:
            raise SystemExit(f"the translation for ncnn does not cover [{layer.kind}]")
        if layer.kind == "route":
            if layer.groups > 1:
                even = f"-23300={layer.groups}" + ",-233" * layer.groups
                inputs = [
                    self.add("Slice", [blob], even, layer.groups)[layer.group_id] for blob in inputs
                ]
            return self.add("Concat", inputs, "")[0] if len(inputs) > 1 else inputs[0]
        if layer.kind == "shortcut":
            return self.activate(self.add("BinaryOp", inputs, "0=0")[0], layer.activation)
        if layer.kind == "maxpool":
            before = (layer.size - 1) // 2
            after = layer.size // 2 if layer.stride == 1 else before
            pads = f"3={before} 13={before} 14={after} 15={after} 5=1"
            return self.add("Pooling", inputs, f"0=0 1={layer.size} 2={layer.stride} {pads}")[0]
        if layer.kind == "upsample":
            return self.add("Interp", inputs, f"0=1 1={layer.stride}.0 2={layer.stride}.0")[0]
        if layer.kind == "yolo":
            self.heads.append(inputs[0])
        return inputs[0]


def with_splits(operators: list[Operator]) -> list[Operator]:
    """ncnn lets a blob have one reader only."""
    readers = Counter(blob for operator in operators for blob in operator.inputs)
    copies: dict[str, list[str]] = {}
    result = []
    for operator in operators:
        inputs = [copies[blob].pop() if blob in copies else blob for blob in operator.inputs]
        result.append(Operator(operator.kind, inputs, operator.outputs, operator.settings))
        for blob in operator.outputs:
            if readers[blob] > 1:
                copies[blob] = [f"{blob}_copy{i}" for i in range(readers[blob])]
                result.append(Operator("Split", [blob], list(copies[blob])))
    return result


def write_ncnn_files(network: Network, param: Path, weights: Path) -> list[str]:
    """Returns the names of the heads' blobs. The network must have no batch norm."""
    translation = Translation(network)
    operators = with_splits(translation.operators)
    lines = ["7767517", f"{len(operators)} {sum(len(op.outputs) for op in operators)}"]
    for i, op in enumerate(operators):
        blobs = " ".join(op.inputs + op.outputs)
        lines.append(f"{op.kind} l{i} {len(op.inputs)} {len(op.outputs)} {blobs} {op.settings}")
    param.write_text("\n".join(lines) + "\n")
    weights.write_bytes(translation.weights)
    return translation.heads
