"""The shipped ridge model, on images that it has never seen."""

import json
import subprocess
import sys

import numpy as np
import pytest

from toolkit.annotations.outline import BRANCH, TRUNK, Outline
from toolkit.annotations.read import read_outlines
from toolkit.base.errors import ToolkitError
from toolkit.base.files import read_json
from toolkit.base.images import read_image
from toolkit.segmentation.ridge.segmentor import SHIPPED_WEIGHTS, RidgeSegmentor

SIZE_WH = 1920, 1080


def iou(one, other):
    return np.count_nonzero(one & other) / np.count_nonzero(one | other)


def test_it_finds_whole_branches_and_trunks_in_another_renderers_images(shared):
    segmentor, overlaps = RidgeSegmentor(), []
    for path in sorted(shared.glob("rendered/*/left.jpg")):
        found = segmentor(read_image(path))
        assert all(outline.model_labelled and 0 < outline.score < 1 for outline in found)
        if path.parent.name.startswith("forest"):
            assert any(outline.label == TRUNK for outline in found)
        masks = [outline.mask(SIZE_WH) for outline in found if outline.label == BRANCH]
        for outline in read_outlines(path.with_suffix(".json"), path, SIZE_WH):
            true = outline.mask(SIZE_WH)
            overlaps.append(max((iou(mask, true) for mask in masks), default=0))
    whole = np.greater(overlaps, 0.5)
    print(f"{whole.sum()} of {len(whole)} at an IoU over 0.5, median {np.median(overlaps):.2f}")
    assert whole.mean() >= 0.85


def test_locate_measures_those_branches_with_no_outlines_given(shared, bt):
    errors_mm, cuts, false_indoors = [], 0, 0
    for folder in sorted(path.parent for path in shared.glob("rendered/*/left.jpg")):
        left = folder / "left.jpg"
        result = bt("locate", left, folder / "right.jpg", "--calib", folder / "calib.txt", "--json")
        found = [branch for branch in json.loads(result.stdout)["branches"] if branch["status"] == "ok"]
        masks = [Outline(tuple(branch["outline_px"])).mask(SIZE_WH) for branch in found]
        truths, matched = read_json(folder / "truth.json")["branches"], set()
        for outline, truth in zip(read_outlines(folder / "left.json", left, SIZE_WH), truths, strict=True):
            true = outline.mask(SIZE_WH)
            overlap, best = max(((iou(mask, true), n) for n, mask in enumerate(masks)), default=(0, 0))
            errors_mm.append(np.inf)
            if overlap > 0.3:
                matched.add(best)
                errors_mm[-1] = 1000 * abs(found[best]["distance_m"] - truth["distance_m"])
                cuts += found[best]["cut"] is not None
        if folder.name.startswith("lab"):  # the others hold unlabelled wood
            false_indoors += len(found) - len(matched)
    close = np.less(errors_mm, 10)
    print(f"{close.sum()} of {len(close)} within 10 mm, median {np.median(errors_mm):.1f} mm")
    print(f"{cuts} cuts, {false_indoors} false branches in the pairs with one branch")
    assert close.mean() >= 0.75
    assert false_indoors <= 1


@pytest.mark.parametrize("shape", [(1, 1), (5, 3000), (376, 672), (1242, 2208)])
@pytest.mark.parametrize("value", [0, 128, 255])
def test_a_blank_image_of_any_size_has_no_branch(shape, value):
    assert RidgeSegmentor()(np.full((*shape, 3), value, np.uint8)) == []


@pytest.mark.parametrize(
    "image", [np.zeros((9, 9), np.uint8), np.zeros((9, 9, 3)), np.zeros((0, 9, 3), np.uint8)]
)
def test_other_arrays_are_refused(image):
    with pytest.raises(ToolkitError, match="RGB uint8"):
        RidgeSegmentor()(image)


@pytest.mark.parametrize("kept_bytes", [0, 5000])
def test_a_damaged_file_is_named(tmp_path, kept_bytes):
    path = tmp_path / "cut.onnx"
    path.write_bytes(SHIPPED_WEIGHTS.read_bytes()[:kept_bytes])
    with pytest.raises(ToolkitError, match=r"cut\.onnx is not a ridge model"):
        RidgeSegmentor(path)


def test_it_runs_without_pytorch():
    code = (
        "import sys, numpy; sys.modules['torch'] = None\n"
        "from toolkit.segmentation.segmentor import build_segmentor\n"
        "print(build_segmentor()(numpy.zeros((64, 64, 3), 'uint8')))"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "[]\n"
