"""Shows how time and memory grow from 10,000 images to 100,000, and prints a Markdown table.

The images are 32x24 JPEGs with 7 boxes each, so that Kiln's own work is not hidden by decoding.
Training validates on the same 100 images at either size. The files take about 1 GB of a temporary
folder. Each figure is the least of several rounds, with the files in the page cache. The exit
status is 1 if wall time or memory grows more than tenfold. It needs GNU time.
"""

import argparse
import io
import json
import random
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image

SIZES = 10_000, 100_000
WIDTH, HEIGHT, BOXES, CLASSES = 32, 24, 7, 3
JOBS = {
    "`kiln check`, a folder": ["check", "images"],
    "`kiln check`, COCO JSON": ["check", "train.json"],
    "`kiln train`, 10 steps of `nano` at 64x64": [
        *["train", "data.yaml", "--model=nano", "--size=64", "--steps=10", "--device=cpu"],
        "--out=run",
    ],
}


def write_data(folder: Path, count: int) -> None:
    dice = random.Random(0)
    (folder / "images").mkdir(parents=True)
    images, annotations = [], []
    for number in range(count):
        name, jpeg = f"{number:06}", io.BytesIO()
        Image.frombytes("RGB", (WIDTH, HEIGHT), dice.randbytes(3 * WIDTH * HEIGHT)).save(
            jpeg, "JPEG"
        )
        (folder / "images" / f"{name}.jpg").write_bytes(jpeg.getvalue())
        images.append({"id": number, "file_name": f"{name}.jpg", "width": WIDTH, "height": HEIGHT})
        lines = []
        for _ in range(BOXES):
            class_id = dice.randrange(CLASSES)
            x, y, width, height = (dice.uniform(0.1, 0.5) for _ in range(4))
            lines.append(f"{class_id} {x + width / 2:f} {y + height / 2:f} {width:f} {height:f}\n")
            box = [round(v, 2) for v in (x * WIDTH, y * HEIGHT, width * WIDTH, height * HEIGHT)]
            annotations.append({"image_id": number, "category_id": class_id, "bbox": box})
        (folder / "images" / f"{name}.txt").write_text("".join(lines))
    categories = [{"id": i, "name": f"class {i}"} for i in range(CLASSES)]
    coco = {"images": images, "annotations": annotations, "categories": categories}
    (folder / "valid.txt").write_text("".join(f"images/{n:06}.jpg\n" for n in range(100)))
    (folder / "data.yaml").write_text("train: images\nval: valid.txt\n")
    (folder / "train.json").write_text(json.dumps(coco))


def measure(command: list[str], folder: Path) -> tuple[float, float, float]:
    """Wall seconds, CPU seconds and peak MiB. A child of this process would inherit its peak."""
    shutil.rmtree(folder / "run", ignore_errors=True)
    timed = ["/usr/bin/time", "--format=%U %S %M", *command]
    start = time.perf_counter()
    done = subprocess.run(timed, cwd=folder, capture_output=True, text=True, check=True)
    seconds = time.perf_counter() - start
    user, system, kibibytes = map(float, done.stderr.splitlines()[-1].split())
    return seconds, user + system, kibibytes / 1024


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kiln", type=Path, default=Path(__file__).parents[1] / "build/kiln")
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--keep", type=Path, help="a folder in which to keep and reuse the data")
    args = parser.parse_args()
    worst = 0.0
    with tempfile.TemporaryDirectory() as temporary:
        folders = [Path(args.keep or temporary, str(count)) for count in SIZES]
        for folder, count in zip(folders, SIZES, strict=True):
            if not (folder / "train.json").exists():
                write_data(folder, count)
        print("| Work | Wall time, s | CPU time, s | Peak memory, MiB |\n|---|---|---|---|")
        for name, words in JOBS.items():
            command = [str(args.kiln.resolve()), *words]
            rounds = [[measure(command, f) for f in folders] for _ in range(args.rounds)]
            small, large = ([min(r[size][i] for r in rounds) for i in range(3)] for size in (0, 1))
            cells = [
                f"{a:.3g} to {b:.3g} ({b / a:.1f}x)" for a, b in zip(small, large, strict=True)
            ]
            print(f"| {name} | {' | '.join(cells)} |", flush=True)
            worst = max(worst, large[0] / small[0], large[2] / small[2])
    return int(worst > 10)


if __name__ == "__main__":
    sys.exit(main())
