"""Trains and runs convolutional networks on CPUs and NVIDIA GPUs. docs/python.md is the guide."""

from . import _core
from ._devices import Device, devices
from ._errors import (
    BadFileError,
    DeviceError,
    Error,
    FileError,
    InvalidError,
    NoDeviceError,
    NotFiniteError,
    OutOfMemoryError,
    UnsupportedError,
)
from ._images import read_image
from ._models import Classifier, Detector, Model
from ._results import (
    Accuracy,
    ClassAccuracy,
    ClassScore,
    Detection,
    Detections,
    Guess,
    Guesses,
    Score,
)
from ._tensors import Tensor
from ._training import Dataset, Progress, train

__version__: str = _core.VERSION

__all__ = [
    "Accuracy",
    "BadFileError",
    "ClassAccuracy",
    "ClassScore",
    "Classifier",
    "Dataset",
    "Detection",
    "Detections",
    "Detector",
    "Device",
    "DeviceError",
    "Error",
    "FileError",
    "Guess",
    "Guesses",
    "InvalidError",
    "Model",
    "NoDeviceError",
    "NotFiniteError",
    "OutOfMemoryError",
    "Progress",
    "Score",
    "Tensor",
    "UnsupportedError",
    "devices",
    "read_image",
    "train",
]
