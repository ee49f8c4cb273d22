"""The tracer on scenes whose answer is known: a drawn rod, the simulator, and other people's pairs."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import toolkit
from toolkit.annotations.outline import Outline
from toolkit.camera.pair import StereoPair, prepare_pair
from toolkit.camera.rig import StereoRig
from toolkit.datasets.simulator.shot import simulate
from toolkit.positioning.trace.centre_line import centre_lines
from toolkit.positioning.trace.curve import smooth
from toolkit.positioning.trace.paths import cheapest_path
from toolkit.positioning.trace.screen import screen_outlines
from toolkit.positioning.trace.settings import TraceSettings
from toolkit.positioning.trace.tracer import trace_branches

RIG = StereoRig((800, 500), 1400, 1400, 399.5, 249.5, 0.063)
BARK, WALL = (150, 105, 75), (120, 150, 170)


def band(start, end, half_px):
    start, end = np.array(start, float), np.array(end, float)
    across = half_px * (end - start)[::-1] * (-1, 1) / np.linalg.norm(end - start)
    return np.array([start + across, end + across, end - across, start - across])


def drawn_pair(*rods, dy_px=0.0, grain=0.25):
    """Round rods (start, end, half-width, disparity of the axis) before a wall at a disparity of 10 px."""
    rng = np.random.default_rng(0)
    ys, xs = np.mgrid[:500, :800].astype(np.float32)
    textures = [
        cv2.GaussianBlur(rng.normal(0, 6, (500, 800)).astype(np.float32), (0, 0), 1.5) for _ in range(4)
    ]
    views = []
    for right in (0, 1):
        y = ys - right * dy_px

        def paint(texture, x, colour, strength, y=y):
            grey = cv2.remap(texture, x.astype(np.float32), y, cv2.INTER_LANCZOS4, borderMode=cv2.BORDER_WRAP)
            return (1 + strength * grey[..., None]) * colour

        view = paint(textures[0], xs + right * 10, WALL, 0.15)
        for texture, (start, end, half_px, disparity_px) in zip(textures[1:], rods, strict=False):
            length = np.hypot(*np.subtract(end, start))
            tx, ty = np.subtract(end, start) / length
            x = xs + right * disparity_px
            along = (x + 0.5 - start[0]) * tx + (y + 0.5 - start[1]) * ty
            across = (y + 0.5 - start[1]) * tx - (x + 0.5 - start[0]) * ty
            bulge = disparity_px / RIG.fx_px * np.sqrt(np.maximum(half_px**2 - across**2, 0))
            cover = np.clip(half_px - np.abs(across) + 0.5, 0, 1) * (along > 0) * (along < length)
            view += cover[..., None] * (paint(texture, x + right * bulge, BARK, grain * 0.5) - view)
        view = cv2.GaussianBlur(view, (0, 0), 0.6) + rng.normal(0, 1.5, view.shape)
        views.append(np.clip(view, 0, 255).astype(np.uint8))
    return views


def trace(views, *outlines, **settings):
    return trace_branches(prepare_pair(*views, RIG), outlines, TraceSettings(**settings))


@pytest.mark.parametrize("end", [(700, 250), (650, 60), (260, 480)], ids=["level", "slanted", "upright"])
@pytest.mark.parametrize("dy_px", [0.0, 1.5])
def test_a_rod_gives_its_depth_axis_and_diameter(end, dy_px):
    views = drawn_pair(((250, 250), end, 5, 58.8), dy_px=dy_px)
    (branch,) = trace(views, Outline((band((250, 250), end, 8),)))  # 3 px too wide on each side
    radius_m = 5 * 1.5 / 1400
    assert branch.distance_m == pytest.approx(1.5 - radius_m, abs=0.002)
    assert branch.diameter_mm == pytest.approx(2000 * radius_m, abs=0.5)
    assert np.median(branch.axis_m[:, 2]) == pytest.approx(1.5, abs=0.002)
    assert 0 < branch.sigma_m < 0.003
    assert branch.cut is None


@pytest.mark.parametrize(
    ("rod", "grain", "statuses"),
    [
        (((0, 250), (800, 250), 5, 58.8), 0.0, {"no_texture", "ambiguous"}),
        (((20, 50), (40, 450), 5, 88.2), 0.25, {"hidden_in_right_view"}),
        (((500, 50), (600, 450), 9, 300), 0.25, {"out_of_range"}),
    ],
)
def test_what_cannot_be_measured_is_refused_with_the_reason(rod, grain, statuses):
    (branch,) = trace(drawn_pair(rod, grain=grain), Outline((band(*rod[:2], rod[2] + 1),)))
    assert branch.status in statuses
    assert branch.distance_m is None


@pytest.fixture(scope="module")
def tree():
    """A branch that leaves a trunk's side at x = 290, 1.5 m away."""
    return drawn_pair(((250, 250), (700, 250), 7, 58.8), ((250, 0), (250, 500), 40, 58.8))


BRANCH_RING = band((700, 250), (290, 250), 8)
TRUNK_OUTLINE = Outline((band((250, 0), (250, 500), 41),), "trunk")


@pytest.mark.parametrize("trunks", [(TRUNK_OUTLINE,), ()], ids=["outlined", "not outlined"])
@pytest.mark.parametrize("stand_off_mm", [20, 60])
def test_the_cut_lies_at_the_stand_off_from_the_trunk(tree, trunks, stand_off_mm):
    (branch,) = trace(tree, *trunks, Outline((BRANCH_RING,)), stand_off_mm=stand_off_mm)
    surface_x_m = (290 - 400) * 1.5 / 1400
    np.testing.assert_allclose(branch.cut.point_m, (surface_x_m + stand_off_mm / 1000, 0, 1.5), atol=0.004)
    assert branch.cut.direction[0] > np.cos(np.radians(5))
    assert branch.cut.diameter_mm == pytest.approx(15, abs=1)
    assert branch.axis_m[0, 0] < branch.axis_m[-1, 0]


def test_wood_too_thick_for_the_tool_has_no_cut(tree):
    (branch,) = trace(tree, TRUNK_OUTLINE, Outline((BRANCH_RING,)), max_diameter_mm=12)
    assert branch.ok and branch.cut is None


def test_a_hidden_junction_has_no_cut(tree):
    (branch,) = trace(tree, TRUNK_OUTLINE, Outline((band((700, 250), (330, 250), 8),)))
    assert branch.ok and branch.cut is None


def test_a_branch_that_passes_behind_a_trunk_has_no_cut():
    views = drawn_pair(((250, 250), (700, 250), 7, 52), ((250, 0), (250, 500), 40, 58.8))
    (branch,) = trace(views, TRUNK_OUTLINE, Outline((BRANCH_RING,)))
    assert branch.ok and branch.cut is None


def test_pieces_are_one_limb_and_forks_are_kept():
    pieces = Outline((band((500, 300), (700, 400), 6), band((100, 100), (400, 250), 6)))
    (limb,) = centre_lines(pieces, RIG.size_wh)
    assert limb.length_px == pytest.approx(np.hypot(600, 300), abs=4)
    assert limb.seen_px == pytest.approx(np.hypot(500, 250), abs=8)
    np.testing.assert_allclose(limb.half_px, 6, atol=0.3)

    rods = ((150, 300), (750, 300), 7, 58.8), ((400, 300), (550, 100), 5, 58.8)
    mask = Outline(tuple(band(*rod[:2], rod[2] + 1) for rod in rods)).mask(RIG.size_wh)
    (branch,) = trace(drawn_pair(*rods), Outline.from_mask(mask))
    (fork,) = branch.forks_m
    assert np.ptp(branch.axis_m[:, 0]) == pytest.approx(600 * 1.5 / 1400, abs=0.01)
    np.testing.assert_allclose(RIG.project(fork[-1]), (550, 100), atol=8)


def test_screening_drops_the_far_and_the_flat_and_splits_two_branches():
    near, far = ((150, 100), (450, 160), 5, 70), ((450, 160), (750, 220), 5, 45)
    pair = prepare_pair(*drawn_pair(near, far, ((200, 300), (700, 380), 4, 22)), RIG)
    both = Outline((band(near[0], far[1], 6),))
    beyond, wall = Outline((band((200, 300), (700, 380), 5),)), Outline((band((200, 420), (700, 470), 5),))
    spans = sorted(outline.bounds_px[::2] for outline in screen_outlines(pair, [both, beyond], 0.4, 3.0))
    np.testing.assert_allclose(spans, [(150, 450), (450, 750)], atol=30)
    assert screen_outlines(pair, [beyond, wall], 0.4, 20.0) == [beyond]


points = st.tuples(st.floats(-100, 900), st.floats(-100, 600))


@given(st.lists(st.lists(points, max_size=9), min_size=1, max_size=3))
def test_any_scribble_gets_a_status_and_finite_numbers(tree, rings):
    pair = StereoPair(*tree, RIG)
    (branch,) = trace_branches(pair, [Outline(tuple(rings))], TraceSettings())
    json.dumps(branch.to_json(), allow_nan=False)
    assert all(outline.rings for outline in screen_outlines(pair, [Outline(tuple(rings))], 0.4, 3.0))


@given(st.integers(0, 99), st.integers(3, 40), st.floats(0.5, 8))
def test_the_smoother_solves_its_equation(seed, count, span):
    rng = np.random.default_rng(seed)
    values, weights = rng.normal(size=(count, 2)), rng.uniform(0.1, 1, count)
    bends = np.diff(np.eye(count), 2, axis=0)
    expected = np.linalg.solve(np.diag(weights) + span**4 * bends.T @ bends, weights[:, None] * values)
    np.testing.assert_allclose(smooth(values, weights, span), expected, atol=1e-4)


@given(st.integers(0, 99), st.sampled_from([0.6, np.inf]))
def test_the_path_is_the_cheapest_of_all(seed, jump_cost):
    costs = np.random.default_rng(seed).uniform(0.01, 2, (4, 5)).astype(np.float32)

    def price(path):
        tolls = [(0, 0.3, jump_cost)[min(abs(move), 2)] for move in np.diff(path)]
        return costs[range(4), path].sum() + sum(tolls)

    path, total = cheapest_path(costs, 0.3, jump_cost)
    assert total == pytest.approx(min(map(price, np.ndindex(5, 5, 5, 5))), abs=1e-5)
    assert price(path) == pytest.approx(total, abs=1e-5)


def test_simulated_branches_and_cuts_meet_the_targets():
    errors_m, cuts_m, cosines, total = [], [], [], 0
    for seed in range(4):
        shot = simulate((77, seed), kind="pine", distance_m=1.5)
        found = toolkit.Locator(shot.rig)(shot.left, shot.right, shot.outlines["left"])
        total += len(found)
        for branch, truth in zip(found, shot.references, strict=True):
            if branch.ok:
                errors_m.append(abs(branch.distance_m - truth.distance_m))
            if branch.cut and truth.cut:
                cuts_m.append(np.linalg.norm(branch.cut.point_m - truth.cut.point_m))
                cosines.append(branch.cut.direction @ truth.cut.direction)
    assert len(errors_m) > 0.6 * total and len(cuts_m) >= 5
    assert np.median(errors_m) < 0.003 and max(errors_m) < 0.03
    assert np.median(cuts_m) < 0.005 and np.median(cosines) > np.cos(np.radians(5))


def load(folder, left, right, labels):
    views = toolkit.read_image(folder / left), toolkit.read_image(folder / right)
    shapes = json.loads(labels.read_text())["shapes"]
    pair = prepare_pair(*views, toolkit.read_calibration(folder / "calib.txt"))
    return pair, [Outline((shape["points"],)) for shape in shapes], shapes


@pytest.fixture(scope="module")
def rendered(shared):
    return [
        (*load(f, "left.jpg", "right.jpg", f / "left.json")[:2], json.loads((f / "truth.json").read_text()))
        for f in sorted((shared / "rendered").glob("*-*"))
    ]


@pytest.mark.parametrize("dy_px", [0.0, 1.2])
def test_path_traced_pairs_meet_the_targets(rendered, dy_px):
    distances_mm, diameters_mm, cuts = [], [], 0
    for pair, outlines, truth in rendered:
        right = cv2.warpAffine(
            pair.right, np.array([[1, 0, 0], [0, 1, dy_px]]), (1920, 1080), flags=cv2.INTER_LANCZOS4
        )
        found = toolkit.Locator(pair.rig)(pair.left, right, outlines)
        for branch, true in zip(found, truth["branches"], strict=True):
            distances_mm.append(1000 * abs(branch.distance_m - true["distance_m"]))
            diameters_mm.append(abs(branch.diameter_mm - true["diameter_mm"]))
            if branch.cut:
                assert truth["kind"] == "forest"
                assert np.linalg.norm(branch.cut.point_m - true["axis_m"][0]) < 0.035
                cuts += 1
    print(f"mm: {np.percentile(distances_mm, [50, 95])}, diameter {np.median(diameters_mm):.2f}, {cuts} cuts")
    assert np.median(distances_mm) < 1.5 and np.percentile(distances_mm, 95) < 5
    assert np.median(diameters_mm) < 0.4
    assert cuts >= 13


def test_outlines_drawn_too_wide_keep_the_diameter(rendered):
    errors_mm, disc = [], cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))
    for pair, outlines, truth in rendered:
        wide = [
            Outline.from_mask(cv2.dilate(o.mask(pair.rig.size_wh).view(np.uint8), disc)) for o in outlines
        ]
        for branch, true in zip(trace_branches(pair, wide, TraceSettings()), truth["branches"], strict=True):
            errors_mm.append(abs(branch.diameter_mm - true["diameter_mm"]))
    print(f"3 px too wide: diameter {np.median(errors_mm):.2f} mm")
    assert np.median(errors_mm) < 0.4


def test_a_wrong_right_view_gives_no_distance(rendered):
    """The forests share a backdrop, so the pair's own check passes them."""
    for (pair, outlines, _), (other, _, _) in zip(rendered, rendered[1:] + rendered[:1], strict=True):
        swapped = replace(pair, left=pair.right, right=pair.left)
        for wrong in replace(pair, right=other.right), replace(pair, right=0 * pair.right + 128), swapped:
            assert not any(branch.ok for branch in trace_branches(wrong, outlines, TraceSettings()))


def test_thin_things_in_real_pairs(shared):
    errors_px = []
    for labels in sorted((shared / "real/thin").glob("*.json")):
        folder = shared / "real/stereo/middlebury2014-quarter" / labels.stem
        pair, outlines, shapes = load(folder, "im0.png", "im1.png", labels)
        for branch, shape in zip(trace_branches(pair, outlines, TraceSettings()), shapes, strict=True):
            found_px = pair.rig.disparity_px(branch.distance_m) if branch.ok else np.inf
            errors_px.append(abs(found_px - pair.rig.disparity_px(shape["distance_m"])))
    print(f"thin: {np.median(errors_px):.3f} px, {np.sum(np.array(errors_px) > 1)} lost")
    assert np.median(errors_px) < 0.15
    assert not any(1 < error_px < np.inf for error_px in errors_px)
    assert np.sum(np.array(errors_px) > 1) <= 1


@pytest.mark.parametrize(
    ("scene", "stated_m", "legs"),
    [
        ("INDOOR", 5, [((891, 800), (889.5, 868), 4), ((1010.5, 800), (1011.5, 868), 4)]),
        ("OUTDOOR", 10, [((1015, 760), (1016, 805), 2.5)]),
    ],
)
def test_chair_legs_in_raw_zed_mini_pairs(shared, scene, stated_m, legs):
    """The factory calibration puts the board at 5.17 and 10.19 m, and the front legs stand just before it."""
    folder = shared / "real/trees/zed-mini-campus"
    views = [toolkit.read_image(next(folder.glob(f"{side}/{scene}*UNREC*"))) for side in ("Left", "Right")]
    locator = toolkit.Locator(toolkit.read_calibration(folder / "SN10027514.conf"))
    for leg in locator(*views, polygons=[band(*leg) for leg in legs]):
        print(f"{scene} leg: {leg.distance_m:.2f} m")
        assert leg.distance_m == pytest.approx(stated_m, rel=0.04)


def test_an_outline_around_the_whole_wall_is_no_branch():
    (branch,) = trace(drawn_pair(), Outline((band((20, 250), (780, 250), 200),)))
    assert branch.status == "too_wide"


@pytest.mark.parametrize(("rise_px", "count"), [(0, 1), (200, 2)], ids=["level", "slanted"])
def test_what_covers_part_of_a_level_branch_is_not_split_off_as_a_nearer_one(rise_px, count):
    start, joint, end = (150, 150), (550, 150 + rise_px * 2 / 3), (750, 150 + rise_px)
    pair = prepare_pair(*drawn_pair((start, end, 6, 45), (joint, end, 6, 80)), RIG)
    kept = screen_outlines(pair, [Outline((band(start, end, 7),))], 0.4, 3.0)
    distances_m = [branch.distance_m for branch in trace_branches(pair, kept, TraceSettings())]
    assert sorted(distances_m, reverse=True) == pytest.approx([1.96, 1.1][:count], abs=0.03)
