"""Times one detection through Python against the same through C, which is bench/latency.c.

Usage, with the package importable: latency.py LATENCY_PROGRAM MODEL IMAGE [DEVICE [PAIRS]]

The two take turns, and each turn gives the median of its detections. The result is the median
difference within a pair, so a machine's slow drifts cancel out.
"""

import re
import statistics
import subprocess
import sys
import time

import kiln

ROUNDS = 301  # as in latency.c


def time_c(program: str, model: str, image: str, device: str) -> float:
    report = subprocess.check_output([program, model, image, device], text=True)
    return 1e3 * float(re.findall(r"([\d.]+) ms", report)[0])


def time_python(model: str, image: str, device: str) -> float:
    detector = kiln.Detector(model, device=device, tune=True)
    pixels = kiln.read_image(image)
    times = []
    for _ in range(ROUNDS):
        start = time.perf_counter()
        detector.detect(pixels)
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def main(program: str, model: str, image: str, device: str = "auto", pairs: str = "9") -> None:
    turns = [
        (time_c(program, model, image, device), time_python(model, image, device))
        for _ in range(int(pairs))
    ]
    c, python = map(statistics.median, zip(*turns, strict=True))
    low, middle, high = statistics.quantiles([ours - base for base, ours in turns], n=4)
    print(f"C {c:.1f} µs, Python {python:.1f} µs")
    print(f"Python adds {middle:.1f} µs (quartiles {low:.1f} and {high:.1f}, of {pairs} pairs)")


if __name__ == "__main__":
    if not 4 <= len(sys.argv) <= 6:
        sys.exit(__doc__)
    main(*sys.argv[1:])
