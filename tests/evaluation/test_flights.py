import json

import numpy as np
import pytest

from toolkit.annotations.outline import Outline
from toolkit.camera.calibration import write_calibration
from toolkit.camera.rig import zed_mini
from toolkit.datasets.records import CutReference, Reference
from toolkit.datasets.store import Dataset
from toolkit.evaluation import run
from toolkit.evaluation.flight_scores import Observation, score_flights
from toolkit.evaluation.flights import FlightPlan
from toolkit.evaluation.protocol import Protocol
from toolkit.positioning.branch import Branch, Cut, Status


def ring(number):
    return np.array([[10, 0], [90, 0], [90, 8], [10, 8]], float) + np.array([0, 30 * number])


def truth(z_m):
    cut = CutReference(point_m=(0, 0, z_m), direction=(1, 0, 0), diameter_mm=10)
    return Reference(at_px=(0, 0), distance_m=z_m, cut=cut)


def found(number, z_m, given=None):
    cut = Cut(np.array([0, 0, z_m]), np.eye(3)[0], 10, 0.001)
    return Branch(Status.OK, z_m, outline_px=(ring(number),), cut=cut, id=given)


def seen(z_m, tracked, single=()):
    return Observation(
        {n: Outline((ring(n),)) for n in (0, 1)}, {0: truth(z_m), 1: truth(z_m)}, tracked, single
    )


def test_a_new_id_after_a_gap_and_an_inherited_id_are_switches():
    frames = [
        seen(1, [found(0, 1, 7)]),
        seen(1, [Branch(Status.LOST, id=7)]),
        seen(1, [found(0, 1, 8), found(2, 1, 9)]),
        seen(1, [found(1, 1.1, 7)]),
    ]
    score = score_flights([frames, frames[2:3]], (100, 100))
    assert (score.switches, score.branch_frames, score.switches_per_1000) == (2, 4, 500)
    assert (score.tracked.reported, score.tracked.false, score.tracked.wrong) == (0.4, 2, 1)
    assert score.jitter_ratio is None and score.single.reported == 0


def test_jitter_leaves_out_true_motion_and_frames_that_one_side_lacks():
    frames = [
        seen(z, [found(0, z + 0.001 * sign, 1), found(1, z + 0.04 * sign, 2)], [found(0, z + 0.004 * sign)])
        for z, sign in zip((2.0, 1.9, 1.7, 1.4), (1, -1, 1, -1), strict=True)
    ]
    score = score_flights([frames], (100, 100))
    assert (score.cut_frames, score.cut_steps, score.switches) == (4, 3, 0)
    assert (score.tracked.jitter_mm, score.jitter_ratio) == pytest.approx((2**0.5, 0.25))
    assert (score.tracked.cut_rms_mm, score.single.cut_median_mm) == pytest.approx((1, 4))


def test_the_command_scores_a_short_flight(bt, tmp_path):
    shown = bt(
        "evaluate", "flights", "--count", 1, "--frames", 4, "--resolution", "vga", "--out", "out"
    ).stdout
    results = json.loads((tmp_path / "out/results.json").read_text())
    assert results["frames"] == 4 and 0 < results["branch_frames"] <= results["visible"]
    assert results["frames_per_s"] > 0 and f"{results['tracked']['reported']:.1%}" in shown
    assert "no resolution" in bt("evaluate", "flights", "--resolution", "8k", ok=False).stderr


def test_a_short_flight_joins_the_report_on_simulated_pairs(bt, tmp_path, monkeypatch):
    write_calibration(tmp_path / "rig.json", zed_mini((480, 270)))
    bt("dataset", "simulate", "--count", 1, "--kind", "plain", "--calib", "rig.json")
    monkeypatch.setattr(run, "GLIMPSE", FlightPlan(count=1, frames=2, resolution="vga"))
    protocol = Protocol(split="all", matchers=[])
    results = run.evaluate(Dataset.open("datasets/branches"), protocol, tmp_path / "out", flights=True)
    switches = f"0 in {results['flights']['branch_frames']}"
    assert results["flights"]["frames"] == 2 and switches in (tmp_path / "out/report.html").read_text()
