import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from toolkit.annotations.outline import Outline
from toolkit.datasets.records import CutReference, Reference
from toolkit.evaluation.branch_errors import Row, compare
from toolkit.evaluation.pairing import pair_outlines
from toolkit.evaluation.summary import bootstrap, summarise, wilson
from toolkit.positioning.branch import Branch, Cut, Status


def row(outcome, pair="a", set_distance_m=1.0, **fields):
    return Row(pair, set_distance_m, "labels", None, "trace", 1, outcome, **fields)


@given(st.lists(st.floats(-500, 500), min_size=1, max_size=40))
def test_the_bootstrap_estimates_are_numpys(errors):
    errors = np.array(errors)
    found = bootstrap(errors, [str(index % 5) for index in range(len(errors))], 0)
    assert found["bias_mm"][0] == pytest.approx(errors.mean(), abs=1e-9)
    assert [found["median_mm"][0], found["p95_mm"][0]] == pytest.approx(np.percentile(abs(errors), (50, 95)))


def test_intervals_count_pairs_and_not_branches():
    shifts = np.random.default_rng(0).normal(0, 10, 30)
    _, low, high = bootstrap(np.repeat(shifts, 20), np.repeat(np.arange(30), 20).astype(str), 0)["bias_mm"]
    assert high - low == pytest.approx(2 * 1.96 * shifts.std() / np.sqrt(30), rel=0.15)
    assert bootstrap(shifts, ["one pair"] * 30, 0)["bias_mm"][1:] == (None, None)


def test_wilson_stays_open_at_a_perfect_score():
    assert wilson(10, 10) == pytest.approx((1, 0.7225, 1), abs=1e-4)


def test_refused_and_missed_branches_count_against_the_share():
    rows = [row("measured", reference_m=1, error_mm=e, sigma_mm=2, distance_m=1) for e in (1, -3, 40)]
    rows += [row("refused", reference_m=1), row("missed", set_distance_m=2.0, reference_m=2), row("false")]
    overall, at_1_m, at_2_m = summarise(rows, [], 0)
    assert (overall["within_10mm"], at_1_m["within_10mm"], at_2_m["within_10mm"]) == (0.4, 0.5, 0)
    assert (overall["median_mm"], overall["median_of_all_mm"], overall["p95_of_all_mm"]) == (3, 40, None)
    assert (overall["branches"], overall["false"], overall["over_30mm"]) == (5, 1, 1)
    assert overall["within_2_sigma"] == pytest.approx(2 / 3)


def test_without_references_there_is_a_gap_and_a_spread_but_no_error():
    overall, _ = summarise([row("measured", distance_m=d) for d in (1.19, 1.2, 1.21)], [], 0)
    assert overall["gap_to_set_distance_mm"] == pytest.approx(200)
    assert overall["spread_mm"] == pytest.approx(14.826)
    assert overall["median_mm"] is overall["bias_mm"] is overall["within_10mm"] is None


def test_pose_errors():
    cut = CutReference(point_m=(0, 0, 2), direction=(1, 0, 0), diameter_mm=10)
    truth = Reference(at_px=(0, 0), distance_m=2, diameter_mm=10, axis_m=((0, 0, 2), (1, 0, 2)), cut=cut)
    found_cut = Cut(np.array([0.003, 0.004, 2]), np.array([-1.0, 1, 0]) / np.sqrt(2), 10, 0.001)
    axis_m = np.linspace((0.1, 0, 2.002), (0.9, 0, 2.002), 5)
    branch = Branch(Status.OK, 1.999, diameter_mm=10.5, axis_m=axis_m, cut=found_cut)
    fields = compare(branch, truth)
    names = ("error_mm", "axis_error_mm", "diameter_error_mm", "cut_error_mm", "cut_angle_deg")
    assert [fields[name] for name in names] == pytest.approx([-1, 2, 0.5, 5, 135])
    assert not fields["false_cut"]
    assert compare(branch, truth.model_copy(update={"cut": None, "origin": "simulator"}))["false_cut"]
    assert "false_cut" not in compare(branch, truth.model_copy(update={"cut": None}))


def test_twigs_pair_up_one_to_one():
    def twig(x, **fields):
        return Outline((np.array([[x, 10], [x + 3, 10], [x + 83, 90], [x + 80, 90]]),), **fields)

    labelled = [twig(10), twig(60), twig(110), twig(200, crowd=True)]
    found = [twig(63), twig(61), twig(12), twig(201), twig(900)]
    assert pair_outlines(labelled, found, (300, 100)) == ({0: 2, 1: 1}, [0, 4])
