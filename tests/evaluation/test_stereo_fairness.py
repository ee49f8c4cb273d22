"""`bt evaluate stereo` scores each set on its own sound truth, and says what a matcher has seen or cannot."""

import json
from pathlib import Path

import cv2
import numpy as np

from toolkit.base.images import write_image, write_pfm
from toolkit.camera.pair import StereoPair
from toolkit.camera.rig import zed_mini
from toolkit.datasets.stereo.sets import open_stereo_set
from toolkit.evaluation.stereo import field, measure
from toolkit.stereo.classical import recipe
from toolkit.stereo.learned import LearnedMatcher
from toolkit.stereo.matcher import build_matcher
from toolkit.training.runs import plan_run
from toolkit.training.settings import TrainSettings

TRUE_PX = np.full((96, 192), 12, np.float32)


def views(seed=0):
    noise = np.random.default_rng(seed).integers(0, 256, (96, 204, 3), np.uint8)
    wall = cv2.normalize(cv2.GaussianBlur(noise, (0, 0), 1.2), None, 0, 255, cv2.NORM_MINMAX)
    return wall[:, :192].copy(), wall[:, 12:].copy()


def put(scene, truth_px=TRUE_PX, seed=0):
    for number, view in enumerate(views(seed)):
        write_image(Path(scene, f"im{number}.png"), view)
    write_pfm(Path(scene, "disp0.pfm"), truth_px)


def evaluate(bt, *arguments):
    return json.loads(bt("evaluate", "stereo", "--out", "out", "--json", *arguments).stdout)["sets"]


def test_sets_whose_files_have_the_same_names_and_sizes_are_each_scored(bt):
    put("whole/wall")
    put("half/wall", np.where(np.arange(96)[:, None] < 48, TRUE_PX, np.nan))
    sets = evaluate(bt, "--dataset", "whole", "--dataset", "half")
    assert [data["matchers"][0]["pixels"] for data in sets] == [96 * 192, 48 * 192]


def test_a_map_of_zeros_or_of_something_else_is_left_out(bt):
    other_px = np.random.default_rng(0).uniform(30, 60, TRUE_PX.shape).astype(np.float32)
    for name, truth_px in zip("abcd", (TRUE_PX, 0 * TRUE_PX, other_px, TRUE_PX), strict=True):
        put(f"set/{name}", truth_px)
    (data,) = evaluate(bt, "--dataset", "set")
    assert data["pairs"] == 2 and data["matchers"][0]["bad3"] < 0.1
    assert "no valid pixel" in data["skipped_pairs"]["b"] and "do not match" in data["skipped_pairs"]["c"]


def test_truth_beyond_a_networks_own_range_is_noted(bt, monkeypatch):
    class Short(LearnedMatcher):
        max_disparity_px = 8

        def predict(self, left, right):
            return np.full(left.shape[:2], 8.0)

    put("set/wall")
    monkeypatch.setattr(
        field.MatcherChoice, "build", lambda c: Short("") if c.stereo == "net" else build_matcher()
    )
    (data,) = evaluate(bt, "--dataset", "set", "--stereo", "net", "--stereo", "sgbm-wls")
    assert data["notes"] == [
        "Up to 100.0% of the true disparities lie beyond the search of net: raise --max-disparity."
    ]


def test_a_run_has_seen_its_further_sets_and_those_of_the_run_that_it_started_from(bt, monkeypatch):
    names = "first", "further", "last", "unseen"
    for seed, name in enumerate(names):
        put(f"{name}/{name}", seed=seed)
    start = TrainSettings(model="psmnet", options={"also": ["further"]})
    plan_run("stereo", start, open_stereo_set("first"), Path("start")).saved("finished")
    tuned = TrainSettings(model="psmnet", weights=Path("start").resolve())
    plan_run("stereo", tuned, open_stereo_set("last"), Path("tuned")).saved("finished")
    monkeypatch.setattr(field.MatcherChoice, "build", lambda _: build_matcher("bm"))
    sets = evaluate(bt, "--stereo", "tuned", *(part for name in names for part in ("--dataset", name)))
    assert ["Not held out" in "".join(data["notes"]) for data in sets] == [True, True, True, False]


def test_a_recipe_gives_both_of_its_maps_from_one_volume(monkeypatch):
    pair, matcher = StereoPair(*views(), zed_mini((192, 96))), build_matcher("census-sgm")
    pair.right[:, 80:100] = pair.right[::-1, 80:100].copy()
    wanted = matcher(pair, (0, 16)), matcher.unfilled(pair, (0, 16))
    found_px, unfilled = measure._match(matcher, pair, (0, 16))
    monkeypatch.delattr(recipe, "build_volume")
    np.testing.assert_array_equal((found_px, unfilled()), wanted)
    assert np.isnan(unfilled()).sum() > np.isnan(found_px).sum()
