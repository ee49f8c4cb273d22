import json
from dataclasses import replace

import numpy as np
import pytest
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from toolkit.annotations.formats.coco import write_coco
from toolkit.annotations.labelset import LabelledImage, LabelSet
from toolkit.annotations.outline import Outline
from toolkit.base.errors import ToolkitError
from toolkit.base.images import write_image
from toolkit.evaluation.seg import as_detection, mask_width_px, score_detections, score_segmentor
from toolkit.evaluation.seg_table import score_grid

SIZE = (640, 480)


def stick(start, end, width, **fields):
    start, end = np.array(start, float), np.array(end, float)
    side = (end - start)[::-1] * (-1, 1) * width / 2 / np.linalg.norm(end - start)
    return Outline((np.array([start - side, end - side, end + side, start + side]),), **fields)


THIN, THICK = stick((20, 20), (420, 400), 5), stick((500, 30), (560, 450), 20)


def score(labelled, found):
    labelset = LabelSet([LabelledImage("a.png", SIZE, labelled)])
    return score_detections(lambda image: [as_detection(outline, SIZE) for outline in found], labelset)


def test_the_labels_themselves_score_100(tmp_path):
    write_image(tmp_path / "a.png", np.zeros((480, 640, 3), np.uint8))
    labelset = LabelSet([LabelledImage("a.png", SIZE, [THIN, THICK], path=tmp_path / "a.png")])
    scores = score_segmentor(lambda image: [THIN, THICK], labelset)
    assert [scores.box_map, scores.mask_map, scores.centre_line_f1] == pytest.approx([100] * 3)
    assert scores.mask_map_by_width_px == pytest.approx({"0-8": 100, "8-16": None, "16-32": 100, "32+": None})


def test_finding_nothing_scores_0():
    scores = score([THIN], [])
    assert (scores.box_map, scores.mask_map, scores.centre_line_recall, scores.centre_line_f1) == (0, 0, 0, 0)


def test_a_missed_thin_branch_shows_in_its_own_band():
    scores = score([THIN, THICK], [THICK])
    assert scores.mask_map_by_width_px["0-8"] == 0
    assert scores.mask_map_by_width_px["16-32"] == pytest.approx(100)
    assert 40 < scores.centre_line_recall < 60 and scores.centre_line_precision == 100


def test_a_mask_too_wide_for_iou_still_has_the_centre_line():
    scores = score([THIN], [stick((20, 20), (420, 400), 12)])
    assert scores.mask_map == 0 and scores.centre_line_f1 > 98


def test_what_is_found_on_a_crowd_is_not_false():
    scores = score([THIN, replace(THICK, crowd=True)], [replace(THICK, score=0.9), replace(THIN, score=0.5)])
    assert [scores.mask_map, scores.centre_line_precision, scores.instances] == pytest.approx([100, 100, 1])


def test_scores_equal_a_plain_pycocotools_script(tmp_path):
    random = np.random.default_rng(0)
    images, found = [], {}
    for number in range(6):
        ends = random.uniform(40, 440, (5, 2, 2))
        labels = ["branch"] * 3 + ["trunk"] * 2
        outlines = [stick(*pair, 25, label=label) for pair, label in zip(ends, labels, strict=True)]
        images.append(LabelledImage(f"{number}.png", SIZE, outlines))
        moved = [
            replace(o.mapped(lambda r: r + random.normal(0, 4, 2)), score=random.random()) for o in outlines
        ]
        found[f"{number}.png"] = [as_detection(outline, SIZE) for outline in moved]
    ours = score_detections(lambda image: found[image.name], LabelSet(images))

    truth = COCO()
    truth.dataset = json.loads(write_coco(LabelSet(images), tmp_path / "coco")[0].read_text())
    truth.createIndex()
    ids = {category["name"]: category["id"] for category in truth.dataset["categories"]}
    results = [
        {"image_id": image["id"], "category_id": ids[d.label], "score": d.score}
        | {"bbox": list(d.box_xywh_px), "segmentation": d.rle}
        for image, mine in zip(truth.dataset["images"], images, strict=True)
        for d in found[mine.name]
    ]
    for kind, expected in (
        ("bbox", [ours.box_map, ours.box_map50]),
        ("segm", [ours.mask_map, ours.mask_map50]),
    ):
        plain = COCOeval(truth, truth.loadRes(results), kind)
        plain.evaluate()
        plain.accumulate()
        plain.summarize()
        assert 100 * plain.stats[:2] == pytest.approx(expected)
        assert 10 < expected[0] < 95


@pytest.mark.parametrize("end", [(420, 20), (420, 190), (420, 420)])
@pytest.mark.parametrize("width", [4, 10, 30])
def test_width_is_measured_at_any_angle(end, width):
    mask = stick((30, 20), end, width).mask(SIZE).view(np.uint8)
    assert mask_width_px(mask) == pytest.approx(width, rel=0.1)


def test_the_28_grid_alone_loses_a_thin_diagonal_and_a_finer_one_keeps_it():
    labelset = LabelSet([LabelledImage("a.png", SIZE, [THIN])])
    coarse, fine = (score_grid(cells, labelset).scores for cells in (28, 224))
    assert coarse.box_map == pytest.approx(100) and coarse.mask_map < 12 and fine.mask_map > 60


def test_images_that_are_missing_or_not_the_labelled_ones_are_refused(tmp_path):
    write_image(tmp_path / "a.png", np.zeros((48, 64, 3), np.uint8))
    for path, cause in ((None, "--images"), (tmp_path / "a.png", "drawn at 640x480")):
        with pytest.raises(ToolkitError, match=cause):
            score_segmentor(lambda image: [], LabelSet([LabelledImage("a.png", SIZE, [THIN], path=path)]))
    with pytest.raises(ToolkitError, match="no outlines"):
        score([], [THIN])


def test_the_command_takes_a_coco_file_with_other_class_names(bt, tmp_path):
    (written,) = write_coco(LabelSet([LabelledImage("a.png", SIZE, [THICK])]), tmp_path / "written")
    content = json.loads(written.read_text())
    for category in content["categories"]:
        category["name"] = {"branch": "ast"}.get(category["name"], category["name"])
    (tmp_path / "coco.json").write_text(json.dumps(content))
    bt(
        "evaluate",
        "seg",
        "--dataset",
        "coco.json",
        "--map",
        "ast=branch",
        "--mask-grid",
        112,
        "--out",
        "table",
    )
    (row,) = json.loads((tmp_path / "table" / "segmentors.json").read_text())["segmentors"]
    assert row["scores"]["mask_map_by_class"]["branch"] > 80
    assert "112x112" in (tmp_path / "table" / "segmentors.csv").read_text()
