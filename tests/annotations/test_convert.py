import errno
import json
import os
import shutil
import time
from pathlib import Path

import numpy as np
import pytest
import yaml
from pycocotools.coco import COCO

from toolkit.annotations.labelset import LabelledImage
from toolkit.annotations.outline import Outline
from toolkit.annotations.output import link_image
from toolkit.base.images import write_image
from toolkit.datasets.store import Dataset

TRIANGLE = [[20, 10], [80, 10], [20, 40]]


def export(folder, *labels):
    write_image(folder / "a.png", np.zeros((100, 200, 3), np.uint8))
    shapes = [{"label": label, "points": TRIANGLE} for label in labels]
    (folder / "a.json").write_text(json.dumps({"shapes": shapes, "imagePath": "a.png"}))
    return folder


@pytest.mark.parametrize(
    ("labels", "options", "expected"),
    [
        (("trunk", "Ast", "branch"), (), ["branch", "trunk", "Ast"]),
        (("trunk",), (), ["branch", "trunk"]),
        (("stem", "leaf: 'no'"), (), ["leaf: 'no'", "stem"]),
        (("leaf", "stem"), ("--map", "Stem=trunk", "--map", "leaf=ignore"), ["branch", "trunk"]),
        (("stem",), ("--classes", "root, stem"), ["root", "stem"]),
    ],
)
def test_class_ids_do_not_depend_on_order(bt, tmp_path, labels, options, expected):
    for source, ordered in (("in", labels), ("reversed", labels[::-1])):
        bt("convert", export(tmp_path / source, *ordered), "--to", "yolo", "--out", "out", *options)
        assert yaml.safe_load((tmp_path / "out/data.yaml").read_text())["names"] == dict(enumerate(expected))


def test_images_are_linked_and_namesakes_kept(bt, tmp_path):
    export(tmp_path / "in/day1", "branch"), export(tmp_path / "in/day2")
    bt("convert", "in", "--to", "yolo", "--out", "out")
    for day, rows in (("day1", 1), ("day2", 0)):
        assert (tmp_path / f"out/images/train/{day}_a.png").samefile(tmp_path / f"in/{day}/a.png")
        assert len((tmp_path / f"out/labels/train/{day}_a.txt").read_text().splitlines()) == rows
    assert "day1/a.png as day1_a.png" in (tmp_path / "out/summary.log").read_text()


@pytest.mark.parametrize("change", ["added", "edited", "source gone"])
def test_only_an_untouched_conversion_is_replaced(bt, tmp_path, change):
    bt("convert", export(tmp_path / "in", "branch"), "--to", "yolo", "--out", "out")
    bt("convert", "in", "--to", "coco", "--out", "out")
    assert not (tmp_path / "out/labels").exists()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["in", "out"]
    if change == "source gone":
        shutil.rmtree(tmp_path / "in")
    else:
        path = tmp_path / "out" / ("mine.txt" if change == "added" else "annotations.json")
        path.write_text("mine")
        os.utime(path, (time.time() + 1,) * 2)
    before = sorted((tmp_path / "out").rglob("*"))
    for out in ("out", "."):
        result = bt("convert", export(tmp_path / "other", "branch"), "--to", "coco", "--out", out, ok=False)
        assert "another --out" in result.stderr
    assert sorted((tmp_path / "out").rglob("*")) == before


def test_a_failure_writes_nothing(bt, tmp_path):
    (export(tmp_path / "in", "branch") / "b.json").write_text('{"shapes": [')
    assert "b.json" in bt("convert", "in", "--to", "coco", "--out", "out", ok=False).stderr
    assert [path.name for path in tmp_path.iterdir()] == ["in"]


def test_a_data_set_converts_with_its_splits(bt, tmp_path):
    dataset = Dataset.create(tmp_path / "set")
    for seed, split in enumerate(("train", "val", "test")):
        image = np.random.default_rng(seed).integers(0, 255, (100, 200, 3), np.uint8)
        dataset.add(image, None, None, split=split, outlines={"left": [Outline((TRIANGLE,))]})
    bt("convert", "set", "--to", "coco", "--out", "out")
    for split in ("train", "val", "test"):
        coco = COCO(tmp_path / f"out/{split}.json")
        assert (tmp_path / "out/images" / coco.imgs[1]["file_name"]).is_file()
        assert coco.anns[1]["area"] == 900 and len(coco.cats) == 2


def test_an_image_on_another_disk_gets_a_symbolic_link(tmp_path, monkeypatch):
    def across_disks(*_):
        raise OSError(errno.EXDEV, "Invalid cross-device link")

    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "link", across_disks)
    Path("a.png").write_bytes(b"pixels")
    Path("out").mkdir()
    link_image(LabelledImage("a.png", (2, 1), [], Path("a.png")), "out/a.png")
    assert Path("out/a.png").is_symlink() and Path("out/a.png").read_bytes() == b"pixels"
