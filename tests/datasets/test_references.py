import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.datasets.references import Reference, as_depth, branch_references
from toolkit.datasets.store import Dataset


@pytest.fixture
def pair(bt, toy):
    """A trunk, and two branches that cross at their middles."""
    outlines = [toy.box(0, 0, 20, 180, label="trunk"), toy.box(200, 84, 300, 96), toy.box(244, 40, 256, 140)]
    return Dataset.create("datasets/branches").add(
        *toy.views(0), toy.rig, name="0042", outlines={"left": outlines}
    )


def depths_m(pair):
    return [reference and reference.distance_m for reference in branch_references(pair)]


@given(st.floats(0, 320), st.floats(0, 180), st.floats(0.4, 5), st.tuples(*[st.floats(-0.1, 0.1)] * 3))
def test_a_range_from_anywhere_gives_back_the_depth(toy, x, y, depth_m, zero_m):
    range_m = np.linalg.norm(toy.rig.unproject((x - 0.5, y - 0.5), depth_m) - zero_m)
    reference = Reference(at_px=(x, y), distance_m=range_m, kind="range", zero_m=zero_m)
    assert as_depth(reference, toy.rig).distance_m == pytest.approx(depth_m)


@pytest.mark.parametrize(
    "table",
    [
        "pair,branch,distance_m,kind,origin,tolerance_mm\n0042,1,1.5,depth,tape,5\n0042,2,1.25,depth,tape,5\n",
        "\ufeffSurvey\r\n\r\nPair;Branch #;Tape depth in cm;Tolerance\r\n"
        "42;1;150,0;0,5\r\n;;;\r\n42;2,0;125;0,5\r\n",
        "image\tx\ty\tdistance\ttype\tsource\taccuracy\n0042/left.png\t210\t90\t1500 mm\tDepth\tTape\t5mm\n"
        "0042\t250\t50\t1.25\tDepth\tTape\t0.005\n",
    ],
)
def test_tables_as_people_save_them_survive_repeats_and_relabelling(bt, pair, table):
    Path("tape.csv").write_bytes(table.encode())
    for _ in range(2):
        bt("dataset", "reference", "tape.csv")
    assert [(r.origin, r.tolerance_m) for r in pair.references] == [("tape", 0.005)] * 2
    assert depths_m(pair) == [1.5, 1.25]
    Dataset.open("datasets/branches").set_outlines(pair, "left", pair.outlines()[::-1])
    assert depths_m(pair) == [1.25, 1.5]


def test_a_column_that_is_not_read_is_named(bt, pair):
    Path("tape.csv").write_text("pair,branch,Tape (mm),offset_mm\n0042,1,1500,30\n")
    assert "not read: offset_mm" in bt("dataset", "reference", "tape.csv", "--kind", "depth").stderr
    assert [(r.origin, r.distance_m) for r in pair.references] == [("tape", 1.5)]


def test_a_range_from_between_the_lenses(bt, pair):
    Path("tape.csv").write_text("pair,x,y,distance_m\n0042,300,90,1.5\n")
    bt("dataset", "reference", "tape.csv", "--kind", "range", "--measured-from", "centre")
    depth_m = depths_m(pair)[0]
    assert np.hypot(depth_m, depth_m * 140 / 700 - 0.0315) == pytest.approx(1.5)


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ("0042,2,1500,depth", "reads as 1500 m"),
        ("0042,0,1.5,depth", "branch from 1 to 2"),
        ("0042,2,1.5,", "--kind"),
        ("0043,2,1.5,depth", "no pair is called '0043'"),
        ("0042,1,1.6,depth", "another figure"),
        ("0042,2,1,5,depth", "decimal comma"),
    ],
)
def test_one_bad_row_stores_nothing(bt, pair, row, words):
    Path("tape.csv").write_text(f"pair,branch,distance,kind\n0042,1,1.5,depth\n{row}\n")
    message = bt("dataset", "reference", "tape.csv", ok=False).stderr
    assert "line 3" in message and words in message
    assert pair.references == []


def test_the_finer_instrument_counts_and_a_doubtful_point_does_not(pair):
    references = [
        Reference(at_px=(210, 90), distance_m=1.5, origin="tape", tolerance_m=0.01),
        Reference(at_px=(290, 90), distance_m=1.49, origin="lidar", tolerance_m=0.002),
        Reference(at_px=(250, 90), distance_m=1.2, origin="guess"),
    ]
    Dataset.open("datasets/branches").set_references(pair, references)
    assert depths_m(pair) == [1.49, None]


def test_true_disparity_gives_the_depths_of_real_thin_things(bt, shared):
    bt("dataset", "add", shared / "real/stereo/middlebury2014-quarter")
    bt("annotate", "import", shared / "real/thin")
    errors_px = []
    for path in (shared / "real/thin").glob("*.json"):
        pair = Dataset.open("datasets/branches").pair(path.stem)
        for depth_m, shape in zip(depths_m(pair), json.loads(path.read_text())["shapes"], strict=True):
            errors_px.append(abs(pair.rig.disparity_px(depth_m) - pair.rig.disparity_px(shape["distance_m"])))
    assert len(errors_px) == 29 and np.median(errors_px) < 0.03 and max(errors_px) < 0.35
