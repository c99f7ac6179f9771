"""Data sets, and training on them."""

import os
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple

from . import _core
from ._arguments import Path, Precision, Size, optional_path, width_and_height


class Dataset:
    """A folder of labelled images, a Darknet .data, an Ultralytics data.yaml or a COCO .json.

    `checked` decodes every image in full, so that a long run meets no corrupt one.
    """

    names: tuple[str, ...]

    def __init__(self, path: Path, *, checked: bool = False) -> None:
        # Opening can take minutes and writes nothing, so Ctrl-C simply abandons it.
        opened: Future[tuple[object, list[str]]] = Future()

        def work() -> None:
            try:
                opened.set_result(_core.open_dataset(os.fsencode(path), checked))
            except BaseException as error:
                opened.set_exception(error)

        threading.Thread(target=work, daemon=True).start()
        self._handle, names = opened.result()
        self.names = tuple(names)


def as_dataset(data: Dataset | Path, *, checked: bool = False) -> Dataset:
    return data if isinstance(data, Dataset) else Dataset(data, checked=checked)


class Progress(NamedTuple):
    step: int
    steps: int
    loss: float
    rate: float
    seconds: float
    map50: float | None  # the scores are None at a step without validation
    map50_95: float | None
    top1: float | None  # a classifier has these two in place of the mAPs
    top5: float | None
    best_step: int | None  # whose model is in the folder `best`
    best_score: float | None


def train(
    data: Dataset | Path,
    out: Path,
    *,
    model: Path | None = None,
    weights: Path | None = None,
    steps: int | None = None,
    batch: int | None = None,
    size: Size | None = None,
    seed: int = 0,
    device: str = "auto",
    threads: int | None = None,
    precision: Precision = "auto",
    tune: bool | None = None,
    resume: bool = False,
    stream: bool = False,
    on_progress: Callable[[Progress], object] | None = None,
) -> Progress:
    """Trains into the folder `out`, as `kiln train` does, and returns the last step's progress.

    `on_progress` gets every step. If it returns False or raises, or on Ctrl-C, the run saves a
    checkpoint and stops; `resume` goes on from there.
    """

    def goes_on(row: tuple[Any, ...]) -> bool:
        answer = on_progress(Progress(*row)) if on_progress else None
        return answer is None or bool(answer)

    last = _core.train(
        as_dataset(data, checked=True)._handle,
        os.fsencode(out),
        optional_path(model),
        optional_path(weights),
        steps or 0,
        batch or 0,
        width_and_height(size),
        seed,
        device,
        threads or 0,
        precision,
        tune,
        resume,
        stream,
        goes_on if on_progress else None,
    )
    return Progress(*last)
