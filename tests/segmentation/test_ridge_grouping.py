"""Outlines become targets, and targets, read as a perfect network's output, the same outlines again."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from toolkit.annotations.outline import BRANCH, TRUNK, Outline
from toolkit.segmentation.ridge.layout import BINS, CELL_PX, MASKS_AT
from toolkit.segmentation.ridge.segmentor import MIN_SCORE, outlines_from_maps

pytest.importorskip("torch")
from toolkit.training.ridge.centre_lines import centre_line
from toolkit.training.ridge.frames import KNOWN, Frame
from toolkit.training.ridge.targets import target_maps

SIZE_WH, WORKING_WH = (1280, 768), (640, 384)
BLANK = np.zeros((*SIZE_WH[::-1], 3), np.uint8)


def tube(start, stop, width_px, sag_px=0.0, label=BRANCH):
    along = np.linspace(0, 1, 60)[:, None]
    chord = np.subtract(stop, start)
    line = start + along * chord + 4 * sag_px * along * (1 - along) * chord[::-1] * (-1, 1) / np.hypot(*chord)
    normals = np.gradient(line, axis=0)[:, ::-1] * (-1, 1)
    normals *= width_px / 2 / np.linalg.norm(normals, axis=1, keepdims=True)
    return Outline((np.vstack([line + normals, (line - normals)[::-1]]),), label)


def perfect_maps(outlines):
    frame = Frame.prepare(BLANK, outlines, WORKING_WH[0])
    maps = np.ascontiguousarray(target_maps(frame.cover, frame.lines)[0].transpose(2, 0, 1))
    for chances in (maps[:BINS], maps[MASKS_AT:]):
        chances[:] = np.log((chances + 0.03) / (1.03 - chances))
    return maps


def assert_found(maps, truth, min_iou=0.8):
    found = outlines_from_maps(maps, WORKING_WH, SIZE_WH, MIN_SCORE)
    assert len(found) == len(truth)
    masks = [(outline.label, outline.mask(SIZE_WH)) for outline in found]
    for outline in truth:
        true = outline.mask(SIZE_WH)
        assert max((m & true).sum() / (m | true).sum() for c, m in masks if c == outline.label) > min_iou


@settings(max_examples=30, deadline=None, derandomize=True)
@given(st.floats(0, np.pi), st.floats(7, 50), st.floats(-80, 80))
def test_a_branch_of_any_angle_width_and_bend_comes_back(angle, width_px, sag_px):
    half = 300 * np.array([np.cos(angle), np.sin(angle)])
    truth = [tube(np.subtract((640, 384), half), np.add((640, 384), half), width_px, sag_px)]
    assert_found(perfect_maps(truth), truth, 0.88)


@pytest.mark.parametrize("rise_px", [100, 200, 330])
def test_crossing_branches_stay_whole_and_apart(rise_px):
    truth = [tube((240, 384 - s * rise_px), (1040, 384 + s * rise_px), 12) for s in (1, -1)]
    assert_found(perfect_maps(truth), truth)


def test_a_fork_leaves_the_parent_whole():
    truth = [tube((100, 500), (1100, 500), 18), tube((510, 492), (900, 200), 10)]
    assert_found(perfect_maps(truth), truth)


def test_opposite_branches_of_a_whorl_are_not_joined_through_the_trunk():
    trunk = tube((640, 0), (640, 768), 50, label=TRUNK)
    truth = [trunk, tube((200, 400), (615, 400), 12), tube((665, 400), (1100, 400), 12)]
    assert_found(perfect_maps(truth), truth)


def test_a_gap_in_the_networks_answer_is_bridged():
    truth = [tube((100, 200), (1100, 560), 10, 30)]
    maps = perfect_maps(truth)
    hidden = slice(300 // CELL_PX, 340 // CELL_PX)
    maps[:BINS, :, hidden] = maps[MASKS_AT:, :, hidden] = -6
    assert_found(maps, truth)


def test_nothing_in_view_gives_no_outline():
    assert_found(perfect_maps([]), [])


def test_the_centre_line_of_a_split_label_runs_through_the_gap():
    mask = tube((100, 100), (400, 250), 8).mask(SIZE_WH)
    mask[:, 230:260] = False
    x, y, _, _, radius = centre_line(mask).T
    assert np.abs(y - 50 - x / 2).max() < 0.7
    assert np.abs(np.diff(x)).max() < 1.1
    assert np.median(radius) == pytest.approx(4, abs=0.3)


def test_a_forked_label_gives_a_line_in_every_limb():
    parts = tube((100, 300), (700, 300), 10), tube((400, 300), (600, 80), 10)
    line = centre_line(parts[0].mask(SIZE_WH) | parts[1].mask(SIZE_WH))
    for point in ((200, 300), (600, 300), (500, 190)):
        assert np.linalg.norm(line[:, :2] - point, axis=1).min() < 2


def test_a_crowd_is_neither_wood_nor_background():
    crowd = Outline(tube((100, 400), (900, 400), 100).rings, crowd=True)
    frame = Frame.prepare(BLANK, [crowd], WORKING_WH[0])
    assert not len(frame.lines)
    assert frame.cover[200, 250].tolist() == [0, 0, 0]
    assert frame.cover[20, 250, KNOWN] == 255
