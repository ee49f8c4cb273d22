"""Whole shots: the pictures agree with the truth, and the scenes cover what a drone meets."""

from dataclasses import replace

import cv2
import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.camera.rig import StereoRig, zed_mini
from toolkit.datasets.simulator.kinds import KINDS
from toolkit.datasets.simulator.shot import Take, simulate, simulate_crops

SMALL = zed_mini((640, 360))


def measured_offsets_px(shot, where=True):
    """The disparity and row offsets that best explain the right view, given the true disparity."""
    left, right = (cv2.GaussianBlur(v.mean(axis=2, dtype="f4"), (0, 0), 1) for v in (shot.left, shot.right))
    smooth = cv2.morphologyEx(shot.disparity_px, cv2.MORPH_GRADIENT, np.ones((3, 3))) < 0.5
    mask = (
        cv2.erode((smooth & where & (shot.occlusion == 0)).astype(np.uint8), np.ones((7, 7)), borderValue=0)
        > 0
    )
    down, across = np.gradient(left)
    terms = np.stack([across[mask], -down[mask], left[mask], np.ones(mask.sum())], axis=1)
    y, x = np.indices(left.shape, np.float32)
    offsets = np.zeros(2, np.float32)
    for _ in range(10):
        warped = cv2.remap(right, x - shot.disparity_px - offsets[0], y + offsets[1], cv2.INTER_LANCZOS4)
        offsets += np.linalg.lstsq(terms, warped[mask])[0][:2]
    return tuple(offsets)


@pytest.mark.parametrize("kind", KINDS)
def test_truth_agrees_with_itself_and_with_the_pictures(kind):
    shot = simulate(3, kind=kind, distance_m=1.5, rig=zed_mini((960, 540)))
    # Far foliage mixes several depths in a pixel, so the picture is judged on what is near.
    offsets_px = measured_offsets_px(shot, where=shot.disparity_px > shot.rig.disparity_px(6.0))
    assert offsets_px == pytest.approx((0, shot.row_offset_px), abs=0.04)
    for number, outline in enumerate(shot.outlines["left"], 1):
        np.testing.assert_array_equal(outline.mask((960, 540)), shot.instances == number)
    assert shot.references
    for outline, reference in zip(shot.branch_outlines, shot.references, strict=True):
        mask, axis_m = outline.mask((960, 540)), np.array(reference.axis_m)
        assert mask[int(reference.at_px[1]), int(reference.at_px[0])]
        x, y = np.rint(shot.rig.project(axis_m)).clip(0, (959, 539)).astype(int).T
        under_m = (axis_m[:, 2] - shot.rig.depth_m(shot.disparity_px[y, x]))[mask[y, x]]
        assert 0 < np.percentile(under_m, 25) < 4 * max(reference.radius_m)
        assert axis_m[:, 2].min() - 0.1 < reference.distance_m < axis_m[:, 2].max()


def test_offsets_move_the_right_view_but_not_the_truth():
    rig = StereoRig((640, 400), 520.0, 500.0, 300.0, 210.0, 0.1, doffs_px=6.0)
    take = Take(5, kind="backdrop", rig=rig)
    plain, drifted = take.shoot(row_offset_px=0), take.shoot(row_offset_px=-1.2, disparity_offset_px=0.5)
    assert measured_offsets_px(plain) == pytest.approx((0, 0), abs=0.04)
    assert measured_offsets_px(drifted) == pytest.approx((0.5, -1.2), abs=0.04)
    assert drifted.references == plain.references and drifted.rig == rig
    np.testing.assert_array_equal(drifted.disparity_px, plain.disparity_px)


def test_limb_ids_tie_the_two_views():
    shot = simulate(3, kind="indoor", rig=SMALL)
    right = dict(zip(shot.limb_ids["right"], shot.outlines["right"], strict=True))
    limb_id, outline = max(
        zip(shot.limb_ids["left"], shot.outlines["left"], strict=True), key=lambda p: p[1].area_px
    )
    y, x = np.nonzero(outline.mask(SMALL.size_wh) & (shot.occlusion == 0))
    assert (
        right[limb_id].mask(SMALL.size_wh)[y, np.rint(x - shot.disparity_px[y, x]).astype(int)].mean() > 0.8
    )


def test_a_seed_fixes_every_pixel():
    first, again, other = (simulate(seed, kind="indoor", rig=SMALL) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.right, again.right)
    assert first.references == again.references != other.references
    alone = simulate(1, kind="indoor", rig=SMALL, views=("left",))
    np.testing.assert_array_equal(alone.left, first.left)
    assert alone.right is None and alone.occlusion is None and list(alone.outlines) == ["left"]


def test_a_window_is_that_part_of_the_frame():
    whole, part = simulate(3, rig=SMALL), simulate(3, rig=SMALL, window=(200, 90, 300, 170))
    np.testing.assert_allclose(part.disparity_px, whole.disparity_px[90:260, 200:500], atol=1e-3)
    assert np.abs(part.left - whole.left[90:260, 200:500].astype(int)).mean() < 6
    assert part.rig == replace(SMALL, size_wh=(300, 170), cx_px=119.5, cy_px=89.5)


def test_crops_on_wood_show_wood():
    crops = list(simulate_crops(4, 10, (160, 128), on_wood=1))
    assert {crop.left.shape for crop in crops} == {(128, 160, 3)}
    assert sum(bool(crop.references) for crop in crops) >= 8


def test_a_longer_reach_labels_the_trees_behind():
    take = Take(3, kind="pine", rig=SMALL)
    near, everything = take.shoot(views=("left",)), take.shoot(views=("left",), reach_m=np.inf)
    assert max(r.distance_m for r in near.references) < 3 < max(r.distance_m for r in everything.references)
    assert everything.unlabelled_wood.sum() < 0.3 * near.unlabelled_wood.sum()


def test_scenes_cover_thin_and_thick_level_and_steep_wood_near_the_set_distance():
    shots = [simulate(seed, distance_m=1.5, rig=zed_mini((480, 270)), views=("left",)) for seed in range(40)]
    assert {shot.kind for shot in shots} == set(KINDS) - {"plain"}
    assert all(shot.references for shot in shots)
    references = [reference for shot in shots for reference in shot.references]
    diameters_mm = [reference.diameter_mm for reference in references]
    assert 5 <= min(diameters_mm) < 6 and 40 < max(diameters_mm) <= 60
    assert np.median([reference.distance_m for reference in references]) == pytest.approx(1.5, abs=0.15)
    spans = np.abs([np.subtract(r.axis_m[-1], r.axis_m[0]) for r in references])
    counts, _ = np.histogram(np.degrees(np.arctan2(spans[:, 1], spans[:, 0])), np.arange(0, 91, 10))
    assert counts.min() >= 3
    assert 0.3 < np.mean([reference.cut is not None for reference in references]) < 0.9


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"kind": "palm"}, "choose from pine"),
        ({"distance_m": 1500}, "give metres"),
        ({"distance_m": float("nan")}, "give metres"),
        ({"window": (1800, 0, 200, 200)}, "not inside the frame"),
        ({"views": ("right",)}, "views must be"),
        ({"row_offset_px": float("inf")}, "finite"),
        ({"rig": zed_mini((8000, 6000))}, "another size"),
        ({"rig": replace(SMALL, fx_px=20)}, "field of view"),
    ],
)
def test_an_impossible_request_names_its_cause(arguments, cause):
    with pytest.raises(ToolkitError, match=cause):
        simulate(0, **arguments)
