"""Each stage against its equation, written out in loops on tiny inputs."""

import itertools

import cv2
import numpy as np
import pytest

from toolkit.stereo.classical import aggregation, costs, refinement, selection, thin_paths
from toolkit.stereo.classical.graph_cut import GraphCut
from toolkit.stereo.classical.stage import Band, Evidence, Penalties
from toolkit.stereo.classical.volume import build_volume, right_labels, vertex_px

H, W = 9, 14
RANDOM = np.random.default_rng(0)
RGB = RANDOM.integers(80, 130, (H, W, 3), np.uint8)
LEFT, RIGHT = cv2.cvtColor(RGB, cv2.COLOR_RGB2GRAY), RANDOM.integers(0, 256, (H, W), np.uint8)
BAND = Band(LEFT, RIGHT, RGB, slice(0, H))
COST = RANDOM.random((H, W), np.float32)
VOLUME = RANDOM.random((H, W, 5), np.float32)
HOLED = np.where(RANDOM.random((H, W)) < 0.1, np.nan, 10 * COST)
NAN = np.nan


def window(image, y, x, radius):
    rows, columns = (np.arange(at - radius, at + radius + 1) for at in (y, x))
    return image.take(rows, 0, mode="clip").take(columns, 1, mode="clip").astype(float)


def everywhere(equation):
    return np.array([[equation(y, x) for x in range(W)] for y in range(H)])


def evidence(rgb=RGB, chosen=None, vertex=None, right=None):
    return Evidence(rgb, chosen, vertex, right)


def uncorrelated(a, b):
    return 1 - (a * b).sum() / np.sqrt((a * a).sum() * (b * b).sum())


def census(a, b):
    return ((a < a.flat[a.size // 2]) != (b < b.flat[b.size // 2])).sum()


@pytest.mark.parametrize("d", [2, -1])
@pytest.mark.parametrize(
    ("stage", "equation"),
    [
        (costs.AD(), lambda a, b: np.abs(a - b).sum()),
        (costs.SD(), lambda a, b: np.square(a - b).sum()),
        (costs.SAD(window_px=3), lambda a, b: np.abs(a - b).sum()),
        (costs.SSD(window_px=5), lambda a, b: np.square(a - b).sum()),
        (costs.NCC(window_px=3), uncorrelated),
        (costs.ZNCC(window_px=3), lambda a, b: uncorrelated(a - a.mean(), b - b.mean())),
        (costs.Rank(window_px=3), lambda a, b: abs((a < a[1, 1]).sum() - (b < b[1, 1]).sum())),
        (costs.Census(window_px=3), census),
        (costs.Census(window_px=9), census),
    ],
)
def test_costs(stage, equation, d):
    found, r = stage.prepare(BAND)(d), stage.reach_px
    assert found.dtype == np.float32
    for y, x in itertools.product(range(H), range(r + 2, W - r - 2)):
        expected = equation(window(LEFT, y, x, r), window(RIGHT, y, x - d, r))
        assert found[y, x] == pytest.approx(expected, rel=1e-4)


def test_a_flat_window_correlates_with_nothing():
    flat = Band(np.zeros_like(LEFT), RIGHT, RGB, slice(0, H))
    assert (costs.ZNCC().prepare(flat)(1) == 1).all() and (costs.NCC().prepare(flat)(1) == 1).all()


def box(values, radius=1):
    return everywhere(lambda y, x: window(values, y, x, radius).mean((0, 1)))


def diffused(values):
    padded = np.pad(values, 1, "edge")
    return 0.6 * values + 0.1 * (padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:])


def gaussian(y, x):
    weights = np.exp(-np.square(np.mgrid[-3:4, -3:4]).sum(0) / 2)
    return np.average(window(COST, y, x, 3), weights=weights)


def bilateral(values):
    def at(y, x):
        square, around = np.square(np.mgrid[-2:3, -2:3]).sum(0), window(values, y, x, 2)
        weights = np.exp(-square / (2 * 3**2) - (window(LEFT, y, x, 2) - LEFT[y, x]) ** 2 / (2 * 10**2))
        return np.average(np.nan_to_num(around), weights=weights * (square <= 4) * np.isfinite(around))

    return everywhere(at)


def cross(y, x):
    def arm(v, u, dy, dx):
        for step in 1, 2, 3:
            at = v + step * dy, u + step * dx
            if not (0 <= at[0] < H and 0 <= at[1] < W) or np.abs(RGB[at].astype(int) - RGB[v, u]).max() > 30:
                break
            yield at

    spine = [(y, x), *arm(y, x, 1, 0), *arm(y, x, -1, 0)]
    return np.mean([COST[q] for p in spine for q in (p, *arm(*p, 0, 1), *arm(*p, 0, -1))])


def nine_windows(combine):
    means = box(COST, 2)
    return everywhere(lambda y, x: combine(window(means, y, x, 2)[::2, ::2]))


@pytest.mark.parametrize(
    ("stage", "expected"),
    [
        (aggregation.FixedWindow(window_px=3), box(COST)),
        (aggregation.MultipleWindows(window_px=5), nine_windows(np.mean)),
        (aggregation.MultipleWindows(window_px=5, combine="min"), nine_windows(np.min)),
        (aggregation.Diffusion(iterations=2, rate=0.1), diffused(diffused(COST))),
        (aggregation.Gaussian(sigma_px=1), everywhere(gaussian)),
        (aggregation.Bilateral(window_px=5, sigma_grey=10, sigma_px=3), bilateral(COST)),
        (aggregation.CrossBased(arm_px=3, tolerance_grey=30), everywhere(cross)),
    ],
)
def test_aggregations(stage, expected):
    np.testing.assert_allclose(stage.prepare(BAND)(COST), expected, atol=1e-4)


def test_guided_aggregation_is_the_mean_of_each_windows_ridge_regression():
    def fit(y, x):
        colours, values = window(RGB, y, x, 1).reshape(9, 3), window(COST, y, x, 1).ravel()
        moments = np.cov(colours.T, values, bias=True)
        slope = np.linalg.solve(moments[:3, :3] + 25 * np.eye(3), moments[:3, 3])
        return [*slope, values.mean() - slope @ colours.mean(0)]

    expected = (box(everywhere(fit)) * np.dstack([RGB, np.ones((H, W))])).sum(2)
    found = aggregation.Guided(window_px=3, epsilon=25).prepare(BAND)(COST)
    np.testing.assert_allclose(found, expected, atol=1e-3)


def test_the_volume_holds_each_disparitys_costs_in_their_unit():
    volume = build_volume(BAND, range(-1, 3), costs.AD(), [])
    assert volume[4, 6].tolist() == [abs(int(LEFT[4, 6]) - int(RIGHT[4, 6 - d])) / 16 for d in range(-1, 3)]
    assert (volume[:, :2, 3] == 1).all() and (volume[:, -1, 0] == 1).all()


def test_winner_takes_all_from_both_views():
    stage = selection.WinnerTakesAll()
    assert np.array_equal(
        VOLUME.min(2), np.take_along_axis(VOLUME, stage(VOLUME, BAND)[0][..., None], 2)[..., 0]
    )
    expected = everywhere(lambda y, x: np.argmin([VOLUME[y, x + d, d] for d in range(5) if x + d < W]))
    assert np.array_equal(right_labels(VOLUME.copy(), 0, stage, BAND), expected)


def test_dynamic_programming_finds_each_rows_best_of_all_paths():
    def energy(row, labels):
        return row[range(5), labels].sum() + sum((0, 0.1, 0.3, 0.3)[abs(step)] for step in np.diff(labels))

    volume = VOLUME[:4, :5, :4].copy()
    found, _ = selection.DynamicProgramming(p1=0.1, p2=0.3)(volume, BAND)
    for row, labels in zip(volume, found, strict=True):
        assert tuple(labels) == min(itertools.product(range(4), repeat=5), key=lambda path: energy(row, path))


def path_costs(volume, step, p1, p2):
    (dy, dx), paths = step, volume.astype(float)
    gap = np.abs(np.subtract.outer(*[np.arange(volume.shape[2])] * 2))
    for y, x in itertools.product(range(H)[:: dy or 1], range(W)[:: dx or 1]):
        if 0 <= y - dy < H and 0 <= x - dx < W:
            before = paths[y - dy, x - dx]
            penalty = np.select([gap == 0, gap == 1], [0, min(p1[y, x], p2[y, x])], p2[y, x])
            paths[y, x] += (before + penalty).min(1) - before.min()
    return paths


class ByPixelAndDirection(Penalties):
    def __call__(self, band, step_yx):
        return COST * (2 + step_yx[0]), COST[::-1] * (2 + step_yx[1])


@pytest.mark.parametrize(("paths", "penalties"), [(4, None), (8, None), (8, ByPixelAndDirection())])
def test_semi_global(paths, penalties):
    expected = 0
    for step in [s for s in itertools.product((-1, 0, 1), repeat=2) if any(s) and (paths == 8 or not all(s))]:
        small, large = penalties(BAND, step) if penalties else np.ones((2, H, W))
        expected += path_costs(VOLUME, step, 0.1 * small, 0.4 * large)
    labels, total = selection.SemiGlobal(p1=0.1, p2=0.4, paths=paths, penalties=penalties)(VOLUME, BAND)
    np.testing.assert_allclose(total, expected, rtol=1e-5)
    assert np.array_equal(labels, expected.argmin(2))


def test_contrast_lowers_p2_across_an_edge():
    small, large = selection.Contrast(half_grey=10)(BAND, (1, -1))
    assert small[3, 4] == 1 and large[3, 4] == pytest.approx(
        10 / (10 + abs(int(LEFT[3, 4]) - int(LEFT[2, 5])))
    )


@pytest.mark.parametrize("count", [2, 4])
def test_no_expansion_lowers_the_graph_cuts_energy(count):
    def energy(labels):
        jumps = sum(np.abs(np.diff(labels, axis=axis)).clip(max=2).sum() for axis in (0, 1))
        return np.take_along_axis(volume, labels[..., None], 2).sum() + 0.15 * jumps

    volume = VOLUME[:3, :3, :count]
    found, _ = GraphCut(smoothness=0.15, cap_px=2, sweeps=9)(volume, BAND)
    moves = np.array(list(itertools.product((False, True), repeat=9))).reshape(-1, 3, 3)
    assert energy(found) < energy(volume.argmin(2))
    assert (
        energy(found)
        <= min(energy(np.where(m, alpha, found)) for m in moves for alpha in range(count)) + 1e-6
    )


def test_left_right_check():
    left, right = np.array([[1, 1, 1, 3, 2, NAN]], "f4"), np.array([[1, 4, 3, 0, 0, 0]], "f4")
    np.testing.assert_equal(refinement.LeftRight()(left, evidence(right=right)), [[NAN, 1, NAN, NAN, 2, NAN]])


def test_sub_pixel_finds_a_parabolas_vertex_but_not_past_the_ranges_end():
    volume = np.square(np.arange(5) - np.array([[[2.3], [0.8], [4.4], [2.3]]])).astype("f4")
    chosen = volume.argmin(2)
    known = evidence(chosen=chosen, vertex=vertex_px(volume, chosen))
    np.testing.assert_allclose(
        refinement.SubPixel()(np.array([[2, 1, 4, NAN]]), known), [[2.3, 0.8, 4, NAN]], 1e-5
    )


def test_hole_filling_takes_the_farther_side_and_leaves_wide_gaps():
    rows = np.array([[NAN, 5, NAN, NAN, 2, NAN], [1, NAN, NAN, NAN, 3, 3], [NAN] * 6], "f4")
    np.testing.assert_equal(
        refinement.HoleFilling(widest_px=2)(rows, evidence()), [[5, 5, 2, 2, 2, 2], *rows[1:]]
    )


@pytest.mark.parametrize("radius", [1, 2, 3])
def test_median_of_the_known(radius):
    expected = everywhere(lambda y, x: np.nanquantile(window(HOLED, y, x, radius), 0.5, method="higher"))
    found = refinement.Median(window_px=2 * radius + 1)(HOLED, evidence())
    np.testing.assert_equal(found, expected + 0 * HOLED)


def test_bilateral_of_the_known():
    found = refinement.Bilateral(window_px=5, sigma_grey=10, sigma_px=3)(HOLED, evidence())
    np.testing.assert_allclose(found, bilateral(HOLED) + 0 * HOLED, atol=1e-3)


def test_wls_solves_its_normal_equations_along_a_row():
    rgb, values = np.tile(RGB[:1], (4, 1, 1)), np.tile(10 * COST[:1], (4, 1))
    weights = np.exp(-np.linalg.norm(np.diff(RGB[0].astype(float), axis=0), axis=1) / 20)
    difference = np.diff(np.eye(W), axis=0)
    expected = np.linalg.solve(np.eye(W) + 5 * difference.T @ np.diag(weights) @ difference, values[0])
    found = refinement.WLS(smoothness=5, sigma_grey=20, iterations=1)(values, evidence(rgb))
    np.testing.assert_allclose(found[2], expected, atol=1e-3)


@pytest.mark.parametrize("disparities", [range(-2, 6), range(-70, 5)])
def test_thins_vectors_match_its_equations(disparities):
    right_rgb = np.roll(RGB, -3, 1) + np.random.default_rng(1).integers(0, 12, RGB.shape, np.uint8)
    right, taps = cv2.cvtColor(right_rgb, cv2.COLOR_RGB2GRAY), np.ix_(*[[0, 2, 3, 4, 6]] * 2)

    def cost(y, x, d):
        colour = np.abs(window(RGB, y, x, 0) - window(right_rgb, y, x - d, 0)).sum()
        return census(window(LEFT, y, x, 3)[taps], window(right, y, x - d, 3)[taps]) + min(colour // 2, 24)

    volume, total = everywhere(lambda y, x: [cost(y, x, d) for d in disparities]), 0
    for step in (0, 1), (0, -1), (1, 0):
        contrast = cv2.cvtColor(cv2.absdiff(RGB, np.roll(RGB, step, (0, 1))), cv2.COLOR_RGB2GRAY)
        paths = path_costs(volume, step, np.full((H, W), 24), np.floor(28 + 62 / (1 + (contrast / 8) ** 2)))
        total += (paths - paths.min(2, keepdims=True)) // 2
    found, doubt = thin_paths.select((LEFT, RGB), (right, right_rgb), disparities)
    assert np.array_equal(doubt, total.min(2))
    assert np.abs(found - disparities[0] - total.argmin(2)).max() <= 0.5
