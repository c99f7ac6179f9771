"""Writes torch_fits.csv beside this file: what PyTorch gives for the cases of test_fits.c.

A row has the last epoch's loss and rate, then the trained model's loss, accuracy and a weighted sum
of its predictions. Data and filters are waves that are exact in float32; the work is in float64.
"""

import math
from pathlib import Path

import torch
import torch.nn.functional as F
from torch import Tensor, nn, optim
from torch.optim import lr_scheduler

SAMPLES, BATCH, EPOCHS, STEPS = 11, 4, 6, 3
EPSILON = torch.tensor(1e-5, dtype=torch.float32).item()


def wave(shape, phase: int) -> Tensor:
    values = [math.floor(32 * math.sin(i * i + phase)) / 64 for i in range(math.prod(shape))]
    return torch.tensor(values).reshape(shape)


def network(name: str) -> tuple[nn.Module, tuple[int, ...]]:
    if name == "mlp":
        return nn.Sequential(nn.Linear(5, 7), nn.Tanh(), nn.Linear(7, 3)), (5,)
    if name == "cnn":
        return nn.Sequential(
            nn.Conv2d(2, 4, 3, padding=1, bias=False),
            nn.BatchNorm2d(4, EPSILON),
            nn.LeakyReLU(0.125),
            nn.MaxPool2d(2),
            nn.Flatten(),
            nn.Linear(24, 3),
        ), (2, 4, 6)
    if name == "pixels":
        return nn.Sequential(
            nn.Conv2d(2, 4, 3, stride=2, padding=1, groups=2),
            nn.GELU(),
            nn.Upsample(scale_factor=2),
            nn.AvgPool2d(3, 1, 1, count_include_pad=False),
            nn.Conv2d(4, 3, 1),
        ), (2, 4, 6)
    return nn.Sequential(
        nn.Conv2d(2, 4, 3),
        nn.SiLU(),
        nn.Mish(),
        nn.Sigmoid(),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Softmax(1),
    ), (2, 4, 6)


def targets_for(loss: str, shape: torch.Size) -> Tensor:
    if loss == "ce":
        shape = shape[:1] + shape[2:]
        return (torch.arange(math.prod(shape)) * 7 // 5 % 3).reshape(shape)
    values = wave(shape, 50)
    return {"mse": values, "bce": values + 0.5, "hinge": 2.0 * (values > 0) - 1}[loss]


def metrics(loss: str, y: Tensor, t: Tensor) -> tuple[Tensor, float]:
    if loss == "ce":
        return F.cross_entropy(y, t), (y.argmax(1) == t).double().mean().item()
    if loss == "bce":
        return F.binary_cross_entropy_with_logits(y, t), (y * (t - 0.5) > 0).double().mean().item()
    if loss == "hinge":
        return (1 - y * t).relu().mean(), (y * t > 0).double().mean().item()
    return F.mse_loss(y, t), 0


def fit(name: str, loss: str, method, settings: dict, schedule=None) -> list[float]:
    model, sample = network(name)
    filters = [p for p in model.parameters() if p.dim() > 1]
    others = [p for p in model.parameters() if p.dim() == 1]
    for key, p in model.named_parameters():
        if key.endswith("bias"):
            p.data.zero_()
    for i, p in enumerate(filters):
        p.data = wave(p.shape, 1 + i)
    x = wave((SAMPLES, *sample), 0)
    t = targets_for(loss, model.eval()(x).shape)
    optimiser = method([{"params": filters}, {"params": others, "weight_decay": 0}], **settings)
    scheduler = schedule(optimiser) if schedule else None
    on_plateau = isinstance(scheduler, lr_scheduler.ReduceLROnPlateau)
    model.train()
    for _ in range(EPOCHS):
        mean = 0.0
        for xs, ts in zip(x.split(BATCH), t.split(BATCH), strict=True):
            rate = optimiser.param_groups[0]["lr"]
            optimiser.zero_grad()
            value = metrics(loss, model(xs), ts)[0]
            value.backward()
            optimiser.step()
            mean += value.item() * len(xs) / SAMPLES
            if scheduler and not on_plateau:
                scheduler.step()
        if on_plateau:
            scheduler.step(mean)
    y = model.eval()(x)
    value, accuracy = metrics(loss, y, t)
    return [mean, rate, value.item(), accuracy, (y * wave(y.shape, 99)).sum().item()]


def step(o):
    return lr_scheduler.StepLR(o, 2 * STEPS, 0.5)


def cosine(o):
    return lr_scheduler.CosineAnnealingLR(o, EPOCHS * STEPS, 0.01)


def linear(o):
    return lr_scheduler.LambdaLR(o, lambda i: i / 4 if i < 4 else 1 - i / (EPOCHS * STEPS))


def plateau(o):
    return lr_scheduler.ReduceLROnPlateau(o, factor=0.5, patience=1, min_lr=3e-7)


CASES = [
    ("mlp", "ce", optim.SGD, {}),
    ("mlp", "mse", optim.SGD, {"lr": 0.1, "momentum": 0.9, "weight_decay": 0.05}),
    ("mlp", "bce", optim.Adagrad, {"weight_decay": 0.05}),
    ("mlp", "hinge", optim.RMSprop, {}),
    ("mlp", "ce", optim.RMSprop, {"momentum": 0.5, "alpha": 0.9, "eps": 1e-3}),
    ("mlp", "ce", optim.Adam, {"weight_decay": 0.05}),
    ("mlp", "ce", optim.AdamW, {"lr": 0.05}),
    ("cnn", "ce", optim.Adam, {"lr": 0.01, "betas": (0.8, 0.9)}, step),
    ("pixels", "ce", optim.SGD, {"lr": 0.2}, cosine),
    ("pixels", "mse", optim.SGD, {"lr": 0.2}, linear),
    ("smooth", "mse", optim.SGD, {"lr": 1e-6}, plateau),
    ("smooth", "mse", optim.Adam, {"lr": 0.05}),
]

if __name__ == "__main__":
    torch.set_default_dtype(torch.float64)
    rows = [",".join(repr(value) for value in fit(*case)) for case in CASES]
    lines = ["training_loss,rate,loss,accuracy,predictions", *rows, ""]
    Path(__file__).with_name("torch_fits.csv").write_text("\n".join(lines))
