import itertools
from types import SimpleNamespace

import cv2
import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.base.images import read_pfm, write_image
from toolkit.camera.pair import StereoPair, prepare_pair
from toolkit.camera.rig import zed_mini
from toolkit.datasets.stereo.sets import open_stereo_set
from toolkit.datasets.stereo.tubes import tube_disparity
from toolkit.stereo.classical import recipe
from toolkit.stereo.classical.recipe import Recipe, read_recipe
from toolkit.stereo.classical.stage import STAGES
from toolkit.stereo.matcher import build_matcher
from toolkit.stereo.metrics import disparity_errors
from toolkit.stereo.sgbm import with_preprocessing

PRESETS = ("bm", "sgbm", "sgbm-wls", "census-sgm", "thin")


def wall(shift_px, size_wh=(96, 40)):
    width, height = size_wh
    noise = np.random.default_rng(0).integers(0, 256, (height, width + 80, 3), np.uint8)
    texture = cv2.GaussianBlur(noise, (0, 0), 0.7)
    return StereoPair(*(texture[:, x : x + width].copy() for x in (40, 40 + shift_px)), zed_mini(size_wh))


@pytest.mark.parametrize("selection", STAGES["selection"])
def test_every_cost_and_aggregation_combines_with_every_selection(selection):
    pair = wall(5, (48, 24))
    for cost, aggregation in itertools.product(
        sorted(STAGES["cost"].keys() - {"mc-cnn-accurate"}), STAGES["aggregation"]
    ):
        found = Recipe(cost, aggregation, selection, list(STAGES["refinement"]))(pair, (2, 8))
        assert found.dtype == np.float32
        assert (np.abs(found[:, 12:-4] - 5) < 0.5).mean() > 0.95, (cost, aggregation)


@pytest.mark.parametrize("shift_px", [9, -7])
@pytest.mark.parametrize("name", PRESETS)
def test_presets_find_a_wall(name, shift_px):
    found = with_preprocessing(build_matcher(name), "denoise")(wall(shift_px), (-12.5, 20.5))
    assert found.dtype == np.float32 and found.shape == (40, 96)
    assert (np.abs(found[6:-6, 16:-16] - shift_px) < 0.5).mean() > 0.98
    assert not (found > np.arange(96)).any()


@pytest.mark.parametrize("name", PRESETS)
def test_presets_take_the_smallest_pair_and_a_range_wider_than_it(name):
    matcher = build_matcher(name)
    assert matcher(wall(1, (16, 16)), (0, 40)).shape == matcher(wall(1, (16, 16)), (3, 3)).shape == (16, 16)
    with pytest.raises(ToolkitError, match="16 px"):
        matcher(wall(1, (40, 8)), (0, 8))


@pytest.mark.parametrize("name", ["sgbm-wls", "thin"])
def test_a_wide_blank_area_stays_unknown_but_not_the_twig_before_it(name):
    pair, twig = wall(4, (320, 200)), wall(0, (6, 160)).left
    for view, shift_px in (pair.left, 0), (pair.right, 4):
        view[20:180, 60 - shift_px : 300 - shift_px] = 10
    pair.left[20:180, 200:206], pair.right[20:180, 180:186] = twig, twig
    found = build_matcher(name)(pair, (0, 40))
    assert np.isnan(found[40:160, 80:160]).all()
    assert (np.abs(found[30:170, 200:206] - 20) < 1).mean() > 0.95


def test_thin_keeps_a_diagonal_three_pixels_wide():
    pair, bark = wall(4, (200, 100)), wall(30, (4, 100)).right // 2
    for y in range(100):
        pair.left[y, 60 + y : 64 + y] = pair.right[y, 35 + y : 39 + y] = bark[y]
    found = build_matcher("thin").unfilled(pair, (0, 40))
    assert np.mean([abs(found[y, 61 + y] - 25) < 1 for y in range(100)]) > 0.9


def test_bands_of_rows_give_the_whole_images_map(monkeypatch):
    pair = wall(5, (64, 150))
    pair.right[:] = pair.right[::-1].copy()
    matcher = Recipe("census", ["cross-based", "multiple-windows"], refinement=["left-right", "sub-pixel"])
    whole = matcher(pair, (0, 9))
    monkeypatch.setattr(recipe, "_BAND_BYTES", 1)
    assert matcher.band_rows((150, 64), 10) < 50
    assert np.isclose(matcher(pair, (0, 9)), whole, atol=1e-3, equal_nan=True).mean() > 0.999


def test_guesses_are_not_measured():
    pair = wall(5)
    pair.right[:, 40:60] = pair.right[::-1, 40:60].copy()
    matcher = build_matcher("census-sgm")
    assert np.isnan(matcher.unfilled(pair, (0, 16))[:, 20:]).any()
    assert np.isfinite(matcher(pair, (0, 16))[:, 20:]).mean() > 0.99
    assert not hasattr(Recipe(), "unfilled")


def test_what_cannot_fit_is_refused_before_any_cost(monkeypatch):
    monkeypatch.setattr("psutil.virtual_memory", lambda: SimpleNamespace(available=16e9))
    assert build_matcher("census-sgm").band_rows((1080, 1920), 481) >= 32
    monkeypatch.delattr(recipe, "build_volume")
    with pytest.raises(ToolkitError, match=r"graph-cut on 1920x1080 with 481 disparities needs 5\.\d GB"):
        Recipe(selection="graph-cut")(wall(5, (1920, 1080)), (0, 480))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no stereo recipe"),
        ("cost: ad\nrefinment: median", "no keys but"),
        ("cost: sadd", "ad, sd, sad, ssd, ncc, zncc, rank, census"),
        ("cost: [ad, sd]", "NAME"),
        ("cost: {sad: 5}", "OPTION"),
        ("cost: {sad: {window_px: 4}}", "odd"),
        ("cost: {sad: {window: 5}}", "Options: window_px"),
        ("cost: ad\nselection: {semi-global: {p1: .nan}}", "p1"),
        ("cost: ad\nselection: {semi-global: {penalties: edges}}", "contrast"),
        ("cost: ad\npreprocess: [1]", "denoise"),
        ("cost: ad\nmemory_gb: lots", "memory_gb"),
    ],
)
def test_a_wrong_recipe_names_its_file_and_the_fix(tmp_path, text, message):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(ToolkitError, match=rf"mine\.yaml.*{message}"):
        read_recipe(tmp_path / "mine.yaml")


def test_a_recipe_file_runs_with_a_picture_of_each_stage(bt, tmp_path):
    pair = wall(12, (480, 240))
    write_image(tmp_path / "l.png", pair.left)
    write_image(tmp_path / "r.png", pair.right)
    (tmp_path / "mine.yaml").write_text(
        "cost: ZNCC\naggregation:\n  - guided: {window_px: 5}\n"
        "selection: semi-global\nrefinement: [median, median]"
    )
    bt("disparity", "l.png", "r.png", "--stereo", "mine.yaml", "--max-disparity", 16, "--stages", "s")
    assert np.nanmedian(read_pfm(tmp_path / "disparity.pfm")) == 12
    assert [path.stem for path in sorted((tmp_path / "s").iterdir())][4:] == [
        "5-cost-zncc",
        "6-aggregation-guided",
        "7-selection-semi-global",
        "8-refinement-median",
        "9-refinement-median-5",
    ]


@pytest.mark.parametrize(("folder", "share"), [("rendered", 0.5), ("real/stereo/middlebury2014-quarter", 1)])
def test_thin_against_the_papers_matcher(shared, folder, share):
    wrong, samples = {"thin": 0, "sgbm-wls": 0}, open_stereo_set(shared / folder)
    for sample in (samples[index] for index in range(0, len(samples), 4)):
        pair = prepare_pair(sample.left, sample.right, zed_mini(sample.size_wh))
        truth_px = tube_disparity(sample) if sample.disparity_px is None else sample.disparity_px
        for name in wrong:
            wrong[name] += disparity_errors(build_matcher(name)(pair, (0, 127)), truth_px).over_2px
    assert wrong["thin"] < share * wrong["sgbm-wls"]
