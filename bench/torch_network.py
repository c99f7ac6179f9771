"""A Darknet .cfg as a PyTorch module with random weights, from the image to the raw heads."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path

import torch
from torch import nn
from torch.nn import functional

ACTIVATIONS: dict[str, Callable[[torch.Tensor], torch.Tensor]] = {
    "linear": lambda x: x,
    "leaky": lambda x: functional.leaky_relu(x, 0.1),
    "relu": functional.relu,
    "mish": functional.mish,
    "swish": functional.silu,
    "logistic": torch.sigmoid,
}
GATING = {"avgpool", "scale_channels"}
KINDS = {"convolutional", "route", "shortcut", "maxpool", "upsample", "yolo", "dropout", *GATING}


@dataclass
class Section:
    kind: str
    keys: dict[str, str] = field(default_factory=dict)

    def number(self, key: str, default: int) -> int:
        return int(self.keys.get(key, default))


@dataclass
class Layer:
    """A section with its keys parsed, since torch.compile traces whatever forward() does."""

    kind: str
    inputs: list[int]  # 0 is the image, and i + 1 the output of layer i
    channels: int
    activation: str
    size: int
    stride: int
    pad: int
    groups: int
    group_id: int
    batch_norm: bool


def read_sections(path: Path) -> list[Section]:
    sections: list[Section] = []
    for raw in path.read_text(errors="replace").splitlines():
        line = raw.split("#")[0].replace(" ", "").strip()
        if line.startswith("["):
            sections.append(Section(line.strip("[]")))
        elif "=" in line:
            key, value = line.split("=", 1)
            sections[-1].keys.setdefault(key, value)
    return sections


def read_layers(path: Path) -> list[Layer]:
    layers: list[Layer] = []
    channels = [3]
    for i, section in enumerate(read_sections(path)[1:]):
        if section.kind not in KINDS:
            raise SystemExit(f"{path}: the peers do not cover [{section.kind}]")
        inputs, width = [i], channels[i]
        size, groups = section.number("size", 1), section.number("groups", 1)
        if section.kind == "convolutional":
            width = section.number("filters", 1)
        elif section.kind == "route":
            inputs = [int(j) % i + 1 for j in section.keys["layers"].split(",")]
            width = sum(channels[j] for j in inputs) // groups
        elif section.kind in ("shortcut", "scale_channels"):
            inputs.append(int(section.keys["from"]) % i + 1)
        channels.append(width)
        layers.append(
            Layer(
                kind=section.kind,
                inputs=inputs,
                channels=width,
                activation=section.keys.get("activation", "linear"),
                size=size,
                stride=section.number("stride", 1),
                pad=size // 2 if section.number("pad", 0) else section.number("padding", 0),
                groups=groups,
                group_id=section.number("group_id", 0),
                batch_norm=bool(section.number("batch_normalize", 0)),
            )
        )
    return layers


class Network(nn.Module):
    def __init__(self, path: Path, batch_norm: bool) -> None:
        """Without `batch_norm`, the network is as if its batch norms had been folded."""
        super().__init__()
        self.layers = read_layers(path)
        self.blocks = nn.ModuleDict()
        for i, layer in enumerate(self.layers):
            if layer.kind != "convolutional":
                continue
            norm = batch_norm and layer.batch_norm
            conv = nn.Conv2d(
                self.layers[i - 1].channels if i else 3,
                layer.channels,
                layer.size,
                layer.stride,
                layer.pad,
                groups=layer.groups,
                bias=not norm,
            )
            nn.init.kaiming_normal_(conv.weight, 0.5)
            self.blocks[str(i)] = (
                nn.Sequential(conv, nn.BatchNorm2d(layer.channels)) if norm else conv
            )

    def forward(self, x: torch.Tensor) -> list[torch.Tensor]:
        maps, heads = [x], []
        for i, layer in enumerate(self.layers):
            if layer.kind == "convolutional":
                x = ACTIVATIONS[layer.activation](self.blocks[str(i)](x))
            elif layer.kind == "route":
                parts = [maps[j] for j in layer.inputs]
                if layer.groups > 1:
                    parts = [part.chunk(layer.groups, 1)[layer.group_id] for part in parts]
                x = parts[0] if len(parts) == 1 else torch.cat(parts, 1)
            elif layer.kind == "shortcut":
                x = ACTIVATIONS[layer.activation](x + maps[layer.inputs[1]])
            elif layer.kind == "maxpool":
                if layer.size % 2 == 0 and layer.stride == 1:
                    x = functional.pad(x, (0, 1, 0, 1), mode="replicate")
                x = functional.max_pool2d(x, layer.size, layer.stride, (layer.size - 1) // 2)
            elif layer.kind == "avgpool":
                x = x.mean((2, 3), keepdim=True)
            elif layer.kind == "scale_channels":
                x = ACTIVATIONS[layer.activation](x * maps[layer.inputs[1]])
            elif layer.kind == "upsample":
                x = functional.interpolate(x, scale_factor=layer.stride)
            elif layer.kind == "yolo":
                heads.append(x)
            maps.append(x)
        return heads or [x]
