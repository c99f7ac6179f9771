"""Checks that each folder's C and CUDA files include only what the architecture allows.

Usage, from the repository's root: check_layers.py FILE...
"""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

# A folder may use only itself and those before it. Files elsewhere, such as tests, may use all.
LAYERS = [
    "include/kiln",
    "src/base",
    "src/math",
    "src/graph",
    "src/backend",
    "src/runtime",
    "src/plan",
    "src/formats",
    "src/data",
    "src/vision",
    "src/train",
    "apps/kiln",
    "compat/darknet",
    "python",
]
CUDA_BACK_END = "src/backend/cuda"
BACK_ENDS = ["src/backend/cpu", CUDA_BACK_END]
NAMES_BACK_ENDS = "src/runtime"
SEARCH_PATH = [Path("include"), Path("src")]

INCLUDE = re.compile(r'\s*#\s*include\s*[<"]([^>"]+)[>"]')
CUDA_HEADER = re.compile(r"cuda(_\w+)?\.h|(cublas|cudnn|nccl)\w*\.h|nvtx3/.*")


def folder_of(path: Path, folders: list[str]) -> str | None:
    return next((folder for folder in folders if path.is_relative_to(folder)), None)


def resolve(name: str, source: Path, layer: str) -> Path | None:
    for folder in [source.parent, Path(layer), *SEARCH_PATH]:
        if (folder / name).is_file():
            return Path(os.path.normpath(folder / name))
    return None


def objection(source: Path, layer: str, name: str) -> str | None:
    header = resolve(name, source, layer)
    if header is None:
        if CUDA_HEADER.fullmatch(name) and not source.is_relative_to(CUDA_BACK_END):
            return f"only {CUDA_BACK_END} may include CUDA's headers"
        return None
    used = folder_of(header, LAYERS)
    if used is None or LAYERS.index(used) > LAYERS.index(layer):
        return f"{layer} may not use {used or header.parent}"
    back_end = folder_of(header, BACK_ENDS)
    if back_end not in (None, folder_of(source, BACK_ENDS)) and layer != NAMES_BACK_ENDS:
        return f"only {NAMES_BACK_ENDS} may name a back end"
    return None


def faults(source: Path) -> Iterator[str]:
    layer = folder_of(source, LAYERS)
    if layer is None:
        if source.is_relative_to("src"):
            yield f"{source}: its folder has no place in the list in {Path(__file__).name}"
        return
    for number, line in enumerate(source.read_text(encoding="utf-8").splitlines(), 1):
        if (match := INCLUDE.match(line)) and (reason := objection(source, layer, match[1])):
            yield f"{source}:{number}: includes {match[1]}, but {reason}"


def main() -> int:
    found = [fault for name in sys.argv[1:] for fault in faults(Path(name))]
    for fault in found:
        print(fault)
    return 1 if found else 0


if __name__ == "__main__":
    sys.exit(main())
