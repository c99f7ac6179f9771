"""Models, each on a device of its own."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any, Literal, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from . import _core
from ._arguments import Path, Precision, Size, Split, optional_path, width_and_height
from ._errors import InvalidError
from ._images import Image
from ._results import Accuracy, ClassAccuracy, ClassScore, Detections, Guesses, Score
from ._tensors import DLPack, Tensor, borrow
from ._training import Dataset, as_dataset

Output = TypeVar("Output", bound=DLPack)


class Model:
    """Any network that Kiln loads. Threads that share one take turns.

    `source` is a folder that training wrote, an .onnx file, or a Darknet .cfg with its .weights
    and .names beside it. The keywords are the command's options; `size` may be (width, height).
    """

    names: tuple[str, ...]
    size: tuple[int, int]
    channels: int
    device: str

    def __init__(
        self,
        source: Path,
        *,
        weights: Path | None = None,
        names: Path | None = None,
        size: Size | None = None,
        preprocess: Literal["imagenet", "yolo"] | None = None,
        device: str = "auto",
        threads: int | None = None,
        batch: int = 1,
        precision: Precision = "auto",
        tune: bool | None = None,
    ) -> None:
        self._session, self.device, classes, self.size, self.channels = _core.load(
            os.fsencode(source),
            optional_path(weights),
            optional_path(names),
            width_and_height(size),
            preprocess,
            device,
            threads or 0,
            batch,
            precision,
            tune,
        )
        self.names = tuple(classes)
        self._batch = max(batch, 1)
        self._prepare()

    def _prepare(self) -> None:
        """Compiles what a subclass runs."""

    def _batches(self, images: Iterable[Image]) -> Iterator[tuple[Image, ...]]:
        if isinstance(images, str):
            raise TypeError("give a list of images, not one path")
        rest = iter(images)
        return iter(lambda: tuple(islice(rest, self._batch)), ())

    def __repr__(self) -> str:
        width, height = self.size
        kind = type(self).__name__
        return f"<kiln.{kind} {width}x{height}, {len(self.names)} classes, on {self.device}>"

    @overload
    def run(self, x: DLPack, *, layer: int | None = None, out: Output) -> Output: ...
    @overload
    def run(self, x: NDArray[Any], *, layer: int | None = None) -> NDArray[np.float32]: ...
    @overload
    def run(self, x: DLPack, *, layer: int | None = None) -> Tensor: ...
    def run(self, x: DLPack, *, layer: int | None = None, out: DLPack | None = None) -> DLPack:
        """The output of the network, or of one layer, for NCHW or CHW values taken as they are.

        An array gives an array. Any other tensor gives a `Tensor` on the same device, unless there
        is an `out` to write to. A new shape or layer compiles the network again.
        """
        if isinstance(x, np.ndarray):
            x = x.astype(np.float32, order="C", casting="same_kind", copy=False)
        given = None if out is None else self._borrow(out, writable=True)
        result = _core.run(self._session, self._borrow(x), given, -1 if layer is None else layer)
        if out is not None:
            return out
        return Tensor(result).numpy() if isinstance(x, np.ndarray) else Tensor(result)

    def _borrow(self, tensor: DLPack, *, writable: bool = False) -> object:
        if isinstance(tensor, np.ndarray):
            return _core.borrow_array(self._session, tensor, writable)
        if not hasattr(tensor, "__dlpack__"):
            raise TypeError(f"expected an array or a DLPack tensor, not {type(tensor).__name__}")
        return borrow(self._session, tensor)

    def save(self, folder: Path) -> None:
        """Writes model.cfg, model.weights and model.names."""
        _core.save(self._session, os.fsencode(folder))

    def export(
        self,
        path: Path,
        *,
        f16: bool = False,
        nms: bool = False,
        threshold: float = _core.THRESHOLD,
        overlap: float = _core.OVERLAP,
        limit: int | None = None,
    ) -> None:
        """Writes standard ONNX. `nms` ends a detector with suppression by the last three."""
        if not nms and (threshold, overlap, limit) != (_core.THRESHOLD, _core.OVERLAP, None):
            raise InvalidError("threshold, overlap and limit need nms=True")
        _core.export_onnx(
            self._session, os.fsencode(path), f16, nms, threshold, overlap, limit or 0
        )


class Detector(Model, _core.Detector):
    """Finds objects in images."""

    def _prepare(self) -> None:
        _core.prepare(self._session, True)
        self._bind(self._session, self.names, Detections)

    def detect_all(
        self,
        images: Iterable[Image],
        *,
        threshold: float = _core.THRESHOLD,
        overlap: float = _core.OVERLAP,
        limit: int | None = None,
    ) -> list[Detections]:
        """As `detect`, for images of any sizes, `batch` at a time."""
        return [
            found
            for batch in self._batches(images)
            for found in self._detect_batch(
                batch, threshold=threshold, overlap=overlap, limit=limit
            )
        ]

    def evaluate(self, data: Dataset | Path, split: Split = "valid") -> Score:
        """COCO's mean average precision."""
        map50, map50_95, images, rows = _core.evaluate(
            self._session, as_dataset(data)._handle, split
        )
        by_class = [ClassScore(name, *row) for name, row in zip(self.names, rows, strict=True)]
        return Score(map50, map50_95, images, by_class)


class Classifier(Model):
    """Says what whole images show."""

    def _prepare(self) -> None:
        _core.prepare(self._session, False)

    def classify(self, image: Image, *, top: int | None = None) -> Guesses:
        """The `top` best classes of an RGB image or of the file at a path; by default up to 5."""
        return self.classify_all([image], top=top)[0]

    def classify_all(self, images: Iterable[Image], *, top: int | None = None) -> list[Guesses]:
        """The same for images of any sizes, `batch` at a time."""
        top = min(_core.TOP if top is None else top, len(self.names))
        return [
            Guesses(best, self.names)
            for batch in self._batches(images)
            for best in _core.classify(self._session, batch, top)
        ]

    def evaluate(
        self, data: Dataset | Path, split: Split = "valid", *, top: int | None = None
    ) -> Accuracy:
        """The shares of images whose class is the best, and among the `top` best."""
        top1, top_k, k, images, rows = _core.measure_accuracy(
            self._session, as_dataset(data)._handle, split, top or 0
        )
        by_class = [ClassAccuracy(name, *row) for name, row in zip(self.names, rows, strict=True)]
        return Accuracy(top1, top_k, k, images, by_class)
