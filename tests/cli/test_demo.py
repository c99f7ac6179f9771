"""kiln demo."""

from pathlib import Path

import pytest
from support import SANITIZED, count_colours, kiln


@pytest.mark.skipif(SANITIZED, reason="too slow with sanitizers")
def test_demo_learns_its_shapes():
    summary = kiln("demo", "--json", "-").json
    assert summary["map50"] >= 0.9
    unseen = kiln("detect", summary["folder"], "kiln-demo/run/unseen", "--json", "-").lines
    names = {found["name"] for line in unseen for found in line["detections"]}
    assert names == {"circle", "square", "triangle"}


def test_a_second_demo_leaves_the_first_alone():
    def contents(folder):
        return {p.relative_to(folder): p.read_bytes() for p in Path(folder).rglob("*.*")}

    result = kiln("demo", "--steps=2")
    for picture in ["kiln-demo/run/detections.png", "kiln-demo/run/model/chart.png"]:
        assert picture in result.out
        assert count_colours(picture) > 100

    Path("kiln-demo/run/notes.txt").write_text("mine")
    before = contents("kiln-demo/run")
    kiln("demo", "--steps=2")
    assert contents("kiln-demo/run") == before
    assert contents("kiln-demo/run2/data") == contents("kiln-demo/run/data")
