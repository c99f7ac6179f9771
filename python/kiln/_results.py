"""What detection, classification and evaluation give."""

from collections.abc import Sequence
from typing import Any, ClassVar, NamedTuple, TypeVar, overload

import numpy as np
from numpy.typing import NDArray

from . import _core

Row = TypeVar("Row")


class Detection(NamedTuple):
    class_id: int
    name: str
    score: float
    box: tuple[float, float, float, float]  # left, top, width and height in pixels


class Guess(NamedTuple):
    class_id: int
    name: str
    score: float


class Ranking(_core.Records, Sequence[Row]):
    """Kiln's own records, best first. Rows and columns are made only when they are asked for."""

    __slots__ = ()
    _record: ClassVar[np.dtype[np.void]]

    def __reduce__(self) -> tuple[type, tuple[bytes, tuple[str, ...]]]:
        return type(self), (self._records().tobytes(), self._classes)

    def _records(self) -> NDArray[np.void]:
        return np.frombuffer(memoryview(self), self._record)

    def _row(self, record: Any) -> Row:
        raise NotImplementedError

    @property
    def scores(self) -> NDArray[np.float32]:
        return self._records()["score"].view(np.float32)

    @property
    def class_ids(self) -> NDArray[np.int32]:
        return self._records()["class_id"].view(np.int32)

    @property
    def names(self) -> list[str]:
        return [self._classes[class_id] for class_id in self.class_ids.tolist()]

    def __len__(self) -> int:
        return len(self._records())

    @overload
    def __getitem__(self, index: int) -> Row: ...
    @overload
    def __getitem__(self, index: slice) -> list[Row]: ...
    def __getitem__(self, index: int | slice) -> Row | list[Row]:
        if isinstance(index, slice):
            return [self._row(record) for record in self._records()[index].tolist()]
        return self._row(self._records()[range(len(self))[index]].item())

    def __repr__(self) -> str:
        return f"{type(self).__name__}({self[:]})"


class Detections(Ranking[Detection]):
    """An image's boxes: a sequence of `Detection`, and the same as arrays."""

    __slots__ = ()
    _record = np.dtype([("box", "f4", 4), ("score", "f4"), ("class_id", "i4")])

    def _row(self, record: Any) -> Detection:
        box, score, class_id = record
        return Detection(class_id, self._classes[class_id], score, tuple(box.tolist()))

    @property
    def boxes(self) -> NDArray[np.float32]:
        """A row for each: left, top, width and height in pixels."""
        return self._records()["box"].view(np.float32)


class Guesses(Ranking[Guess]):
    """An image's best classes: a sequence of `Guess`, and the same as arrays."""

    __slots__ = ()
    _record = np.dtype([("score", "f4"), ("class_id", "i4")])

    def _row(self, record: Any) -> Guess:
        score, class_id = record
        return Guess(class_id, self._classes[class_id], score)


class ClassScore(NamedTuple):
    name: str
    boxes: int
    ap50: float | None  # None for a class without boxes
    ap50_95: float | None


class Score(NamedTuple):
    map50: float
    map50_95: float
    images: int
    by_class: list[ClassScore]


class ClassAccuracy(NamedTuple):
    name: str
    images: int
    top1: float | None  # None for a class without images
    top_k: float | None


class Accuracy(NamedTuple):
    top1: float
    top_k: float
    k: int
    images: int
    by_class: list[ClassAccuracy]
