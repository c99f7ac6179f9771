"""kiln eval against pycocotools, on a trained model and real images."""

import lzma
import os
from pathlib import Path

import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from support import SANITIZED, kiln

DATA = Path(os.environ.get("KILN_TEST_DATA", ""))
BCCD = DATA / "datasets/bccd"
STEM = DATA / "models/yolov4-tiny-bccd/yolov4-tiny-bccd"
LIMIT = 300


def true_boxes(line):
    for label in Path(line["image"]).with_suffix(".txt").read_text().splitlines():
        class_id, x, y, width, height = map(float, label.split())
        width, height = width * line["width"], height * line["height"]
        box = [x * line["width"] - width / 2, y * line["height"] - height / 2, width, height]
        yield {"category_id": int(class_id), "bbox": box, "area": width * height, "iscrowd": 0}


def coco_precision(lines, classes):
    """Precision by overlap, recall and class."""
    boxes = [{**box, "image_id": i} for i, line in enumerate(lines) for box in true_boxes(line)]
    truth = COCO()
    truth.dataset = {
        "info": {},
        "images": [{"id": i} for i in range(len(lines))],
        "categories": [{"id": i} for i in range(classes)],
        "annotations": [{**box, "id": i} for i, box in enumerate(boxes, 1)],
    }
    truth.createIndex()
    found = [
        {"image_id": i, "category_id": d["class_id"], "bbox": d["box"], "score": d["score"]}
        for i, line in enumerate(lines)
        for d in line["detections"]
    ]
    judge = COCOeval(truth, truth.loadRes(found), "bbox")
    judge.params.maxDets = [LIMIT]
    judge.evaluate()
    judge.accumulate()
    return judge.eval["precision"][:, :, :, 0, 0]


@pytest.mark.skipif(SANITIZED, reason="too slow with sanitizers")
@pytest.mark.skipif(not (BCCD.is_dir() and STEM.parent.is_dir()), reason="needs KILN_TEST_DATA")
def test_eval_agrees_on_bccd():
    Path("bccd.weights").write_bytes(lzma.decompress(Path(f"{STEM}.weights.xz").read_bytes()))
    model = [f"{STEM}.cfg", "--weights=bccd.weights", "--precision=f32", "--json=-"]
    score = kiln("eval", *model, BCCD / "bccd.data", "--split=test").json
    lines = kiln("detect", *model, BCCD / "test.txt", "--threshold=0.001", "--limit", LIMIT).lines
    assert score["images"] == len(lines) == 72

    precision = coco_precision(lines, classes=3)
    assert score["map50"] == pytest.approx(precision[0].mean(), abs=0.001)
    assert score["map50_95"] == pytest.approx(precision.mean(), abs=0.001)
    by_class = [one["ap50"] for one in score["by_class"]]
    assert by_class == pytest.approx(precision[0].mean(axis=0), abs=0.001)
    assert score["map50"] > 0.85
