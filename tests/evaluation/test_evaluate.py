import csv
import json
import shutil
from dataclasses import replace
from pathlib import Path

import pytest

from toolkit.annotations.outline import Outline
from toolkit.base.files import read_model
from toolkit.camera.calibration import write_calibration
from toolkit.camera.rig import Drift, zed_mini
from toolkit.datasets.simulator.shot import simulate
from toolkit.datasets.store import Dataset
from toolkit.evaluation import run
from toolkit.evaluation.measure import Contestants, PairTrial
from toolkit.evaluation.protocol import Protocol
from toolkit.segmentation.ridge.segmentor import SHIPPED_WEIGHTS
from toolkit.stereo.sgbm import SgbmWls
from toolkit.training.runs import plan_run
from toolkit.training.settings import TrainSettings

PROTOCOLS = Path(__file__).parents[2] / "evaluation"
QUICK = ("evaluate", "--dataset", "data", "--out", "out", "--seg", "labels")


@pytest.fixture(scope="module")
def shots():
    rig = zed_mini((1280, 720))
    return [simulate(seed, distance_m=d, kind="backdrop", rig=rig) for seed, d in enumerate((1.0, 1.5))]


def make_dataset(path, shots, references=True, labels=True):
    dataset = Dataset.create(path)
    for index, shot in enumerate(shots):
        dataset.add(
            shot.left,
            shot.right,
            shot.rig,
            name=f"pair-{index}",
            split="test",
            set_distance_m=shot.distance_m,
            outlines=shot.outlines if labels else None,
            references=shot.references if references else (),
        )
    return dataset


def read_csv(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_the_default_evaluation_and_its_report_in_a_browser(bt, shots, tmp_path, need):
    name = "<img src=x onerror=alert(1)>"
    make_dataset(tmp_path / name, shots)
    results = json.loads(bt("evaluate", "--dataset", name, "--out", "out", "--json").stdout)
    lines = {(x["segmentor"], x["method"], x["set_distance_m"]): x for x in results["summary"]}
    assert len(lines) == 2 * 5 * 3
    traced = lines["labels", "trace", None]
    assert traced["branches"] == sum(len(shot.references) for shot in shots)
    assert traced["median_mm"] < 10 and traced["axis_error_mm"] < 10
    assert lines["labels", "centroid", None]["median_mm"] < 40
    assert len(read_csv(tmp_path / "out/summary.csv")) == len(lines)
    saved = json.loads((tmp_path / "out/results.json").read_text())
    assert len(read_csv(tmp_path / "out/branches.csv")) == len(saved["branches"]) > 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == set(run.OUTPUTS)

    browser_path = shutil.which("chromium")
    need(browser_path, "chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=browser_path, args=["--enable-unsafe-swiftshader"]
        )
        page, faults, requests = browser.new_page(), [], []
        page.set_default_timeout(300_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: requests.append(request.url))
        page.goto((tmp_path / "out/report.html").as_uri())
        before = page.evaluate("document.getElementById('scene').data[0].x")
        page.select_option("#scene-choice", index=1)
        assert page.evaluate("document.getElementById('scene').data[0].x") != before
        assert page.locator("#scene canvas").count() and page.locator(".histogram .bars").count() == 2
        text = page.inner_text("body")
    assert not faults and [url for url in requests if not url.startswith(("data:", "blob:"))] == [page.url]
    assert name in text and "in place of a segmentor" in text and "Worst cases" in text


def test_without_references_nothing_is_called_an_error(bt, shots, tmp_path):
    make_dataset(tmp_path / "data", shots, references=False)
    printed = bt(*QUICK).stdout
    body = (tmp_path / "out/report.html").read_text().partition("<script>")[0]
    assert "gap to set distance" in printed and "Spread" in body
    assert "Median error" not in body and "Worst cases" not in body and ", error " not in body


def test_what_cannot_be_known_is_not_counted_as_zero(bt, shots, tmp_path):
    make_dataset(tmp_path / "data", shots[:1], references=False, labels=False)
    printed = bt("evaluate", "--dataset", "data", "--out", "out", "--method", "trace").stdout
    assert "accuracy is unknown" in printed and "'labels'" not in printed
    line = read_csv(tmp_path / "out/summary.csv")[0]
    assert (line["missed"], line["false"]) == ("", "")


def test_all_splits_at_once(bt, shots, tmp_path):
    dataset, shot = make_dataset(tmp_path / "data", shots[:1]), shots[1]
    dataset.add(shot.left, shot.right, shot.rig, split="train", outlines=shot.outlines)
    results = json.loads(bt(*QUICK, "--method", "trace", "--split", "all", "--json").stdout)
    assert results["pairs"] == 2 and "Not held out" in (tmp_path / "out/report.html").read_text()


def test_missed_and_false_branches_with_one_map_for_all(shots, tmp_path):
    shot, calls = shots[0], []
    (stored,) = make_dataset(tmp_path, shots[:1]).pairs()
    first = shot.branch_outlines[0]
    stray = Outline(([[0, 0], [9, 0], [9, 60], [0, 60]],))

    def matcher(pair, range_px):
        calls.append(range_px)
        return SgbmWls()(pair, range_px)

    contestants = Contestants(Protocol(reach_m=1e4), {"some": lambda _: [stray, first]}, {"counted": matcher})
    rows = PairTrial(stored, contestants).run().rows
    outcomes = [row.outcome for row in rows if (row.segmentor, row.method) == ("some", "trace")]
    assert outcomes == ["measured", *["missed"] * (len(shot.references) - 1), "false"]
    assert len(calls) == 1


def test_references_serve_unlabelled_pairs(shots, tmp_path):
    (stored,) = make_dataset(tmp_path, shots[:1], labels=False).pairs()
    contestants = Contestants(Protocol(), {"some": lambda _: shots[0].branch_outlines[:1]}, {})
    (row,) = PairTrial(stored, contestants).run().rows
    assert (row.outcome, row.reference_m) == ("measured", shots[0].references[0].distance_m)


def test_a_damaged_pair_counts_as_refused(bt, shots, tmp_path):
    pairs = make_dataset(tmp_path / "data", shots).pairs()
    pairs[0].image_path("right").write_bytes(b"")
    results = json.loads(bt(*QUICK, "--method", "trace", "--json").stdout)
    assert list(results["refused_pairs"]) == ["pair-0"]
    assert results["summary"][0]["refused"] >= len(shots[0].references)
    pairs[1].image_path("right").write_bytes(b"")
    assert "No pair" in bt(*QUICK, ok=False).stderr


def test_a_corrected_rig_replaces_its_cameras_own(bt, shots, tmp_path):
    make_dataset(tmp_path / "data", shots[:1])
    write_calibration(tmp_path / "drifted.json", shots[0].rig.with_drift(Drift(disparity_px=1.0)))
    write_calibration(tmp_path / "other.json", replace(shots[0].rig, baseline_m=0.12))
    before, after = (
        json.loads(bt(*QUICK, "--method", "trace", "--json", *more).stdout)["summary"][0]["bias_mm"]
        for more in ((), ("--calib", "drifted.json"))
    )
    assert after - before > 10
    assert "No pair came from" in bt(*QUICK, "--calib", "other.json", ok=False).stderr


def test_finished_runs_join_in_and_a_broken_one_is_noted(bt, shots, tmp_path):
    dataset = make_dataset(tmp_path / "data", shots[:1])
    for name, weights in (("good", SHIPPED_WEIGHTS.read_bytes()), ("broken", b"no model")):
        trained = plan_run("seg", TrainSettings(model="ridge"), dataset, tmp_path / "runs/seg" / name)
        (trained.saved("finished").folder / "best.onnx").write_bytes(weights)
    results = json.loads(bt("evaluate", "--dataset", "data", "--method", "trace", "--json").stdout)
    assert {line["segmentor"] for line in results["summary"]} == {"labels", "ridge", "runs/seg/good"}
    assert "runs/seg/broken is left out" in results["notes"][0]


def test_an_interrupted_run_resumes(shots, tmp_path, monkeypatch):
    dataset, protocol = make_dataset(tmp_path / "data", shots), Protocol(segmentors=[], matchers=[])
    measure, done = PairTrial.run, []

    def fail_once(trial, warm_up):
        done.append(measure(trial, warm_up))
        if len(done) == 2:
            raise KeyboardInterrupt
        return done[-1]

    monkeypatch.setattr(PairTrial, "run", fail_once)
    with pytest.raises(KeyboardInterrupt):
        run.evaluate(dataset, protocol, tmp_path / "out")
    results = run.evaluate(dataset, protocol, tmp_path / "out")
    assert [result.name for result in done] == ["pair-0", "pair-1", "pair-1"]
    assert results["summary"][0]["branches"] == sum(len(shot.references) for shot in shots)


def test_mistakes_are_named_before_any_work(bt, shots, tmp_path):
    make_dataset(tmp_path / "data", shots[:1])
    (tmp_path / "typo.yaml").write_text("matcher: [sgbm]")
    assert "matcher" in bt(*QUICK, "--protocol", "typo.yaml", ok=False).stderr
    assert "centroid" in bt(*QUICK, "--method", "mean", ok=False).stderr
    assert "val split" in bt(*QUICK, "--split", "val", ok=False).stderr
    (tmp_path / "out").mkdir()
    (tmp_path / "out/report.html").write_text("my own")
    assert "would be lost" in bt(*QUICK, ok=False).stderr
    assert (tmp_path / "out/report.html").read_text() == "my own"


def test_the_shipped_protocols():
    assert read_model(PROTOCOLS / "default.yaml", Protocol) == Protocol()
    assert read_model(PROTOCOLS / "preprocessing.yaml", Protocol).split == "train"
    assert read_model(PROTOCOLS / "fusion.yaml", Protocol).fusions["k = 2"].settings.mad_k == 2
