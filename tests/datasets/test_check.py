import json

import cv2
import numpy as np

from toolkit.annotations.outline import Outline
from toolkit.base.images import read_image
from toolkit.datasets.check import outline_faults
from toolkit.datasets.similar import look_alike
from toolkit.datasets.store import Dataset


def test_broken_outlines_are_named_and_thin_ones_are_not(toy):
    outlines = [
        toy.box(10, 10, 200, 20),
        Outline.from_mask(np.eye(100, dtype=bool), (20, 40)),
        Outline(([[10, 150], [300, 170], [300, 171]],)),
        toy.box(400, 10, 500, 20),
        toy.box(200, 100, 640, 120),
        Outline(([[10, 60], [200, 75], [200, 60], [10, 75]],)),
        toy.box(10, 10, 201, 20),
        toy.box(10, 90, 20, 99, label="leaf"),
    ]
    faults = dict(outline_faults(outlines, (320, 180)))
    assert sorted(faults) == [3, 4, 5, 6, 7]
    for index, words in {
        3: "no pixel",
        4: "outside",
        5: "crosses",
        6: "repeats outline 1",
        7: "leaf",
    }.items():
        assert words in faults[index]


def test_check_finds_leaks_duplicates_and_damage(bt, toy):
    dataset = Dataset.create("set")
    dataset.add(*toy.views(0), toy.rig, name="a", split="train")
    dataset.add(*toy.views(1), toy.rig, name="b", split="train")
    dataset.add(toy.views(1)[0] // 2, name="b-dark", split="train")
    assert "Near duplicate: b, b-dark" in bt("dataset", "check", "--dataset", "set").stdout
    dataset.add(toy.views(0)[0] // 2, name="a-dark", split="test")
    dataset.add(*toy.views(2)[::-1], toy.rig, name="swapped")
    cut = dataset.add(*toy.views(3), toy.rig, name="cut").image_path("right")
    cut.write_bytes(cut.read_bytes()[:5000])
    (dataset.add(*toy.views(4), name="garbled").folder / "pair.json").write_text("{")
    findings = json.loads(bt("dataset", "check", "--dataset", "set", "--json", ok=False).stdout)["findings"]
    assert {(finding["kind"], finding["where"]) for finding in findings} == {
        ("near duplicate", "b, b-dark"),
        ("leak", "a (train), a-dark (test)"),
        ("misaligned", "swapped"),
        ("damaged", "cut"),
        ("damaged", "garbled"),
    }


def test_a_retake_is_a_duplicate_and_another_branch_on_its_backdrop_is_not(shared, tmp_path):
    dataset = Dataset.create(tmp_path / "set")
    pair = dataset.add(shared / "rendered/lab-100/left.jpg")
    noise = np.random.default_rng(0).normal(0, 4, (1080, 1920, 3))
    retake = np.clip(np.roll(pair.image(), (2, 3), (0, 1)) * 1.1 + noise, 0, 255).astype(np.uint8)
    assert look_alike(retake, [pair]) is pair
    assert look_alike(cv2.resize(pair.image(), (1280, 720), interpolation=cv2.INTER_AREA), [pair]) is pair
    assert look_alike(read_image(shared / "rendered/lab-104/left.jpg"), [pair]) is None


def test_the_contact_sheet_draws_outlines_where_they_lie(bt, toy, tmp_path):
    grey = np.full((180, 320, 3), 90, np.uint8)
    Dataset.create("set").add(grey, grey, name="a", outlines={"right": [toy.box(80, 45, 240, 135)]})
    bt("dataset", "show", "--dataset", "set", "--out", "sheet.png")
    sheet = read_image(tmp_path / "sheet.png").astype(int)
    columns = np.nonzero(sheet[..., 0] - sheet[..., 2] > 60)[1] / sheet.shape[1]
    assert abs(columns.min() - 0.625) < 0.01 and abs(columns.max() - 0.875) < 0.01
    assert "no pair 'b'" in bt("dataset", "show", "b", "--dataset", "set", ok=False).stderr
