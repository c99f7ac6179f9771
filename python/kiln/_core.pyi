from collections.abc import Callable
from typing import Any

from typing_extensions import Self

from ._images import Image
from ._results import Detections

VERSION: str
THRESHOLD: float
OVERLAP: float
TOP: int

def list_devices() -> list[tuple[str, str, str, int, int, int]]: ...

# core/records.c
class Records:
    _classes: tuple[str, ...]
    def __new__(cls, memory: bytes, classes: tuple[str, ...], /) -> Self: ...
    def __buffer__(self, flags: int, /) -> memoryview: ...

# core/detector.c
class Detector:
    def _bind(
        self, session: object, classes: tuple[str, ...], result: type[Detections], /
    ) -> None: ...
    def detect(
        self,
        image: Image,
        /,
        *,
        threshold: float = ...,
        overlap: float = ...,
        limit: int | None = None,
    ) -> Detections: ...
    def _detect_batch(
        self, images: tuple[Image, ...], /, *, threshold: float, overlap: float, limit: int | None
    ) -> list[Detections]: ...

# core/model.c
def load(
    source: bytes,
    weights: bytes | None,
    names: bytes | None,
    size: tuple[int, int],
    preprocess: str | None,
    device: str,
    threads: int,
    batch: int,
    precision: str,
    tune: bool | None,
    /,
) -> tuple[object, str, list[str], tuple[int, int], int]: ...
def save(session: object, folder: bytes, /) -> None: ...
def export_onnx(
    session: object,
    path: bytes,
    f16: bool,
    nms: bool,
    threshold: float,
    overlap: float,
    limit: int,
    /,
) -> None: ...

# core/vision.c
def read_image(path: bytes, /) -> tuple[object, int, int, int]: ...
def prepare(session: object, detects: bool, /) -> None: ...
def classify(session: object, images: tuple[object, ...], top: int, /) -> list[bytes]: ...
def evaluate(
    session: object, dataset: object, split: str, /
) -> tuple[float, float, int, list[tuple[int, float | None, float | None]]]: ...
def measure_accuracy(
    session: object, dataset: object, split: str, k: int, /
) -> tuple[float, float, int, int, list[tuple[int, float | None, float | None]]]: ...

# core/tensor.c
def borrow_array(session: object, array: object, writable: bool, /) -> object: ...
def inbox_stream(session: object, /) -> int | None: ...
def borrow_dlpack(session: object, capsule: object, /) -> object: ...
def lend(tensor: object, /) -> object: ...
def describe_tensor(tensor: object, /) -> tuple[str, list[int], list[int], int, int]: ...
def copy_to_host(tensor: object, /) -> object: ...
def run(session: object, x: object, out: object, layer: int, /) -> object: ...

# core/train.c
def open_dataset(path: bytes, checked: bool, /) -> tuple[object, list[str]]: ...
def train(
    dataset: object,
    out: bytes,
    model: bytes | None,
    weights: bytes | None,
    steps: int,
    batch: int,
    size: tuple[int, int],
    seed: int,
    device: str,
    threads: int,
    precision: str,
    tune: bool | None,
    resume: bool,
    stream: bool,
    goes_on: Callable[[tuple[Any, ...]], bool] | None,
    /,
) -> tuple[Any, ...]: ...
