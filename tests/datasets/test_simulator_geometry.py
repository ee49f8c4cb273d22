"""Scenes small enough to work out by hand."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.datasets.simulator import truth
from toolkit.datasets.simulator.raster import Pinhole, tube_depths
from toolkit.datasets.simulator.render import cast_sunlight, render
from toolkit.datasets.simulator.scene import Limb, Stage

LEFT = Pinhole(400, 240, 700.0, 700.0, 200.0, 120.0)
RIGHT = LEFT._replace(x_m=0.063)


@pytest.fixture
def stage():
    """A plain wall at 4.41 m, which is 10 px of disparity, lit from above the camera."""
    stage = Stage(np.random.default_rng(0), 1.5, (0.3, 0.2), hard=False)
    stage.light["sun"], stage.light["sun_colour"], stage.light["sky_colour"] = (0, -0.6, -0.8), 2.0, 0.2
    stage.material("mottled", np.full(3, 0.3), 1.0, contrast=0)
    add_card(stage, (0, 0, 4.41), 9, 9)
    return stage


def add_card(stage, centre_m, half_width_m, half_height_m):
    stage.add_patches(np.array(centre_m), np.array([half_width_m, 0, 0]), np.array([0, half_height_m, 0]), 0)


def add_limb(stage, start_m, end_m, radius_m, label="branch", parent=None):
    return stage.add_limb(Limb(np.linspace(start_m, end_m, 12), np.full(12, radius_m), label, 0, parent))


def add_tree(stage, tip_m=(0.3, 0, 1.5)):
    trunk = add_limb(stage, (0, 1, 1.5), (0, -1, 1.5), 0.05, "trunk")
    add_limb(stage, (0, 0, 1.5), tip_m, 0.006, parent=trunk)


def shoot(stage, camera=LEFT):
    scene = stage.finish()
    return render(scene, cast_sunlight(scene, 1.5), camera)


def branches(stage):
    scene, owners = stage.finish(), truth.visible_owners(shoot(stage), LEFT.fx_px)
    seen = [s for s in truth.sight_limbs(scene, owners, LEFT, 3.0, 10) if s.outline.label == "branch"]
    return [(s.outline, truth.reference(scene, s, owners, LEFT)) for s in seen]


@given(st.integers(0, 10_000))
def test_a_ray_meets_a_cone_where_it_meets_the_first_of_its_spheres(seed):
    rng = np.random.default_rng(seed)
    ends, radii = rng.normal((0, 0, 1.5), 0.05, (2, 3)), rng.uniform(0.005, 0.06, 2)
    centres, sizes = np.linspace(*ends, 4000), np.linspace(*radii, 4000)
    targets = centres[::200] + rng.normal(0, 0.02, (20, 3))
    rays = targets / np.linalg.norm(targets, axis=1, keepdims=True)
    along = rays @ centres.T
    square = along**2 - (centres**2).sum(axis=1) + sizes**2
    expected = np.where(square > 0, along - np.sqrt(np.abs(square)), np.inf).min(axis=1) * rays[:, 2]
    np.testing.assert_allclose(tube_depths(targets, ends, radii), expected, atol=1e-5)


@pytest.mark.parametrize("radius_m", [0.004, 0.08])
def test_the_picture_holds_every_hit_even_in_a_corner(stage, radius_m):
    wide = LEFT._replace(fx_px=200.0, fy_px=230.0)
    limb = add_limb(stage, (0.2, 0.1, 0.6), (0.7, 0.35, 0.7), radius_m)
    y, x = np.indices((240, 400)).reshape(2, -1)
    rays = np.stack([(x - 200) / 200, (y - 120) / 230, np.ones(len(x))], axis=1)
    expected = tube_depths(rays, limb.axis_m, limb.radius_m).reshape(240, 400)
    view = shoot(stage, wide)
    assert np.isfinite(expected).sum() > 200
    np.testing.assert_array_equal(view.owners == 0, np.isfinite(expected))
    np.testing.assert_allclose(1 / view.nearness, np.minimum(expected, 4.41), rtol=1e-6)


def test_a_level_branch_has_its_distance_diameter_root_and_cut(stage):
    add_tree(stage)
    ((outline, reference),) = branches(stage)
    assert reference.distance_m == pytest.approx(1.494, abs=1e-5)
    assert reference.diameter_mm == reference.cut.diameter_mm == 12
    assert reference.root_m == pytest.approx((0.05, 0, 1.5), abs=1e-5)
    assert reference.cut.point_m == pytest.approx((0.07, 0, 1.5), abs=1e-5)
    assert reference.cut.direction == (1, 0, 0)
    assert reference.axis_m[0][0] < 0.055 and reference.axis_m[-1][0] > 0.295
    assert outline.bounds_px[1::2] == (118, 123)


def test_distance_is_weighted_by_length_in_the_image(stage):
    add_limb(stage, (-0.2, 0, 1.0), (0.4, 0, 2.0), 0.003)
    ((_, reference),) = branches(stage)
    # 1 / depth runs evenly along the image of a straight line. The bark is some 6 mm nearer.
    assert reference.distance_m == pytest.approx(2 * np.log(2) - 0.006, abs=0.003)
    assert reference.root_m is None and reference.cut is None


def test_no_cut_where_the_junction_is_behind_the_trunk(stage):
    add_tree(stage, tip_m=(0.25, 0, 1.9))
    ((_, reference),) = branches(stage)
    assert reference.root_m is not None and reference.cut is None


def test_a_leaf_splits_an_outline_and_hides_a_junction(stage):
    add_tree(stage)
    add_card(stage, (0.05, 0, 1.2), 0.02, 0.02)
    add_card(stage, (0.15, 0, 1.2), 0.01, 0.02)
    ((outline, reference),) = branches(stage)
    assert len(outline.rings) == 2 and reference.cut is None


@pytest.mark.parametrize(("count", "rings"), [(6, 1), (200, 2)])
def test_only_a_solid_tuft_of_needles_splits_an_outline(stage, count, rings):
    add_tree(stage)
    starts_m = np.linspace((0.12, -0.05, 1.4), (0.18, -0.05, 1.4), count)
    stage.add_needles(starts_m, starts_m + np.array([0, 0.1, 0]), 0.0015, 0)
    ((outline, reference),) = branches(stage)
    assert len(outline.rings) == rings
    assert reference.distance_m == pytest.approx(1.494, abs=1e-5)
    assert (1 / shoot(stage).nearness[120]).min() < 1.401


def test_occlusion_lies_left_of_a_near_thing_and_along_the_left_border(stage):
    add_card(stage, (0, 0, 1.47), 20.5 * 1.47 / 700, 1)  # columns 180 to 220, at 30 px of disparity
    hidden = truth.occlusion(shoot(stage).nearness, shoot(stage, RIGHT).nearness, LEFT, RIGHT)
    assert np.flatnonzero(hidden[120]).tolist() == [*range(10), *range(160, 180)]


def test_a_shadow_falls_away_from_the_sun(stage):
    add_card(stage, (0, 0, 1.9), 0.5, 0.3)
    add_limb(stage, (-0.2, -0.15, 1.7), (0.2, -0.15, 1.7), 0.02)
    column = shoot(stage).radiance[:, 200, 1]
    assert column[120] < 0.2 * column[160]
    assert column[90] == pytest.approx(column[160], rel=0.01)
