import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import toolkit
from toolkit.base.errors import ToolkitError
from toolkit.base.files import read_model
from toolkit.base.images import read_pfm, write_image, write_pfm
from toolkit.camera.rig import zed_mini
from toolkit.datasets.simulator.shot import simulate
from toolkit.datasets.stereo.sets import open_stereo_set
from toolkit.datasets.store import Dataset
from toolkit.evaluation.stereo import field
from toolkit.evaluation.stereo.measure import Judge
from toolkit.evaluation.stereo.protocol import StereoProtocol
from toolkit.stereo import matcher
from toolkit.stereo.monocular import MonocularModel
from toolkit.training.runs import plan_run
from toolkit.training.settings import TrainSettings

PROTOCOLS = Path(__file__).parents[2] / "evaluation"
RIG = zed_mini((640, 360))
NAME = "<img src=x onerror=alert(1)>"


@pytest.fixture(scope="module")
def shots():
    return [simulate(n, distance_m=d, kind="backdrop", rig=RIG) for n, d in enumerate((1.0, 1.5, 2.0))]


@pytest.fixture(scope="module")
def data(shots, tmp_path_factory):
    dataset = Dataset.create(tmp_path_factory.mktemp("stereo") / NAME)
    for shot in shots:
        dataset.add(
            shot.left,
            shot.right,
            shot.rig,
            split="test",
            set_distance_m=shot.distance_m,
            outlines=shot.outlines,
            references=shot.references,
            disparity_px=shot.disparity_px,
            layers={"occlusion": shot.occlusion},
        )
    return dataset.path


@pytest.fixture(scope="module")
def tiny(tmp_path_factory, need):
    """A MiDaS and a Depth Anything with random weights, saved as the hub has them."""
    from importlib.util import find_spec

    need(find_spec("transformers"), "the monocular extra is not installed")
    import torch
    import transformers as hf

    torch.manual_seed(0)
    body = {"hidden_size": 16, "num_hidden_layers": 4, "num_attention_heads": 2, "initializer_range": 0.2}
    neck = {"neck_hidden_sizes": [8] * 4, "fusion_hidden_size": 8}
    backbone = hf.Dinov2Config(**body, image_size=56, out_indices=[1, 2, 3, 4], reshape_hidden_states=False)
    dpt = hf.DPTConfig(**body, **neck, intermediate_size=16, image_size=64, backbone_out_indices=[0, 1, 2, 3])
    anything = hf.DepthAnythingConfig(backbone_config=backbone, reassemble_hidden_size=16, **neck)
    root = tmp_path_factory.mktemp("monocular")
    for name, config, side in ("first", dpt, 64), ("second", anything, 56):
        model = hf.AutoModelForDepthEstimation.from_config(config)
        last = [layer for layer in model.head.modules() if isinstance(layer, torch.nn.Conv2d)][-1]
        last.weight.data.abs_()  # or the final ReLU may leave nothing
        model.save_pretrained(root / name)
        hf.DPTImageProcessor(size={"height": side, "width": side}).save_pretrained(root / name)
    return root / "first", root / "second"


def evaluate(bt, *arguments):
    return json.loads(bt("evaluate", "stereo", "--out", "out", "--json", *arguments).stdout)


def test_known_errors_give_known_figures(bt, data, shots, monkeypatch):
    def off_by(error_px):
        truths = {shot.left.tobytes(): shot.disparity_px for shot in shots}
        return lambda pair, _: truths.get(pair.left.tobytes(), pair.left[..., 0] * 0.0) + np.float32(error_px)

    monkeypatch.setattr(field.MatcherChoice, "build", lambda choice: off_by(float(choice.stereo)))
    (results,) = evaluate(bt, "--dataset", data, "--stereo", "2.5", "--stereo", "0")["sets"]
    exact, off = results["matchers"]
    assert (exact["matcher"], exact["rank"], exact["rmse_px"], exact["d1_fg_noc"]) == ("0", 1, 0, 0)
    assert exact["pixels"] == 3 * 640 * 360 > exact["branch_pixels"] > 0
    assert exact["distance_median_mm"] < 15 and exact["branches_measured"] > exact["branches"] / 2
    assert off["epe_px"] == pytest.approx(2.5) and (off["branch_bad2"], off["bad3"], off["density"]) == (
        1,
        0,
        1,
    )
    assert 70 < off["distance_unchecked_median_mm"] < 300  # 2.5 px is 78 mm at 1 m, and 290 mm at 2 m


def test_the_leaderboard_and_the_monocular_check_in_a_browser(bt, data, tiny, tmp_path, need, monkeypatch):
    monkeypatch.setattr(field, "MATCHERS", ["sgbm", "sgbm-wls", "psmnet"])
    text = (PROTOCOLS / "leaderboard.yaml").read_text()
    (tmp_path / "board.yaml").write_text(text.replace("[simulated]", "[]"))
    results = evaluate(
        bt, "--protocol", "board.yaml", "--dataset", data, "--monocular", tiny[0], "--monocular", tiny[1]
    )
    (scores,) = results["sets"]
    assert {line["matcher"] for line in scores["matchers"]} == {"sgbm", "sgbm-wls"}
    assert "psmnet is left out" in results["left_out"][0]
    assert all(line["quoted_from"] for line in results["published"])
    assert [row["set_distance_m"] for row in scores["monocular"]] == [1, 1.5, 2]
    for row in scores["monocular"]:
        assert row["stereo_depth_m"] == pytest.approx(row["true_depth_m"], rel=0.1)
        assert all(0 < value < 1 for value in row["relative_nearness"].values())

    need(shutil.which("chromium"), "chromium is not installed")
    with pytest.importorskip("playwright.sync_api").sync_playwright() as playwright:
        page, faults = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.set_default_timeout(300_000)
        page.on("pageerror", lambda error: faults.append(error))
        page.on("request", lambda request: request.url.startswith("http") and faults.append(request.url))
        page.goto((tmp_path / "out/report.html").as_uri())
        assert page.locator("#plot-0 .point").count() == 2 and page.locator(".monocular img").count() == 12
        assert page.evaluate("[...document.images].every((image) => image.naturalWidth)")
        text = page.inner_text("body")
    assert not faults and NAME in text and "quoted, not measured" in text and "relative, no unit" in text


def test_a_monocular_model_never_gives_a_distance(bt, data, tiny):
    for source in (
        "midas",
        "depth-anything/Depth-Anything-V2-Small-hf",
        tiny[0],
        tiny[1] / "model.safetensors",
    ):
        assert "relative" in bt("evaluate", "stereo", "--dataset", data, "--stereo", source, ok=False).stderr
    with pytest.raises(ToolkitError, match="can never become a distance"):
        toolkit.Locator(RIG, stereo=MonocularModel(tiny[1]))


def test_a_models_own_code_is_not_run_and_missing_weights_are_refused(tiny, tmp_path):
    from safetensors.torch import load_file, save_file

    folder = shutil.copytree(tiny[0], tmp_path / "model")
    weights = load_file(folder / "model.safetensors")
    save_file({k: v.clone() for k, v in weights.items() if "head" not in k}, folder / "model.safetensors")
    with pytest.raises(ToolkitError, match=r"lacks \d+ of its weights"):
        MonocularModel(folder)
    (folder / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    (folder / "config.json").write_text('{"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}')
    with pytest.raises(ToolkitError, match="cannot be loaded"):
        MonocularModel(folder)
    assert not (tmp_path / "ran").exists()


def test_a_finished_run_joins_by_default_and_only_on_pairs_that_it_has_not_seen(bt, shared, monkeypatch):
    folder = shared / "real/stereo/middlebury2003-2006"
    assert [(s["split"], s["pairs"]) for s in evaluate(bt, "--dataset", folder)["sets"]] == [("all", 2)]
    plan_run("stereo", TrainSettings(model="psmnet"), open_stereo_set(folder), None).saved("finished")
    monkeypatch.setattr(field.MatcherChoice, "build", lambda _: matcher.build_matcher("sgbm"))
    (held_out,) = evaluate(bt, "--dataset", folder)["sets"]
    assert (held_out["split"], held_out["pairs"], held_out["notes"]) == ("test", 1, [])
    assert [line["matcher"] for line in held_out["matchers"]] == ["sgbm-wls", "runs/stereo/psmnet"]
    assert 0 < held_out["matchers"][0]["d1_all"] < 0.2 and held_out["matchers"][0]["d1_fg"] is None
    assert "Not held out" in evaluate(bt, "--dataset", folder, "--split", "all")["sets"][0]["notes"][0]


def test_empty_truth_is_counted_and_a_wrong_sign_stops(bt, shots, tmp_path):
    for name, factor in ("good", 1), ("empty", np.nan):
        write_image(tmp_path / f"set/{name}/im0.png", shots[0].left)
        write_image(tmp_path / f"set/{name}/im1.png", shots[0].right)
        write_pfm(tmp_path / f"set/{name}/disp0.pfm", shots[0].disparity_px * factor)
    (results,) = evaluate(bt, "--dataset", "set")["sets"]
    assert results["pairs"] == 1 and list(results["skipped_pairs"]) == ["empty"]
    write_pfm(tmp_path / "set/good/disp0.pfm", -read_pfm(tmp_path / "set/good/disp0.pfm"))
    assert "implausible sign" in bt("evaluate", "stereo", "--dataset", "set", ok=False).stderr
    assert not (tmp_path / "runs").exists()


def test_an_interrupted_run_resumes_and_foreign_files_are_kept(bt, data, tmp_path, monkeypatch):
    arguments, score, calls = ("--dataset", data, "--stereo", "sgbm"), Judge.score, []

    def interrupted(*given):
        calls.append(given)
        if len(calls) == 3:
            raise ToolkitError("stopped")
        return score(*given)

    monkeypatch.setattr(Judge, "score", interrupted)
    bt("evaluate", "stereo", *arguments, "--out", "out", ok=False)
    printed = bt("evaluate", "stereo", *arguments, "--out", "out").stdout
    assert len(calls) == 4 and "3 pairs" in printed and "Branch distance error" in printed
    assert len((tmp_path / "out/pairs.csv").read_text().splitlines()) == 4
    (tmp_path / "out/results.json").write_text("{}")
    assert "would be lost" in bt("evaluate", "stereo", *arguments, "--out", "out", ok=False).stderr


def test_the_shipped_protocols_say_what_they_need(bt, data):
    for name in "leaderboard.yaml", "monocular.yaml":
        assert read_model(PROTOCOLS / name, StereoProtocol).matchers
        assert "bt evaluate stereo" in bt("evaluate", "--protocol", PROTOCOLS / name, ok=False).stderr
    paper = ("evaluate", "--protocol", PROTOCOLS / "paper-pipeline.yaml", "--dataset", data)
    assert "runs/seg/yolov9e" in bt(*paper, ok=False).stderr
    assert "nerf-stereo.tar does not exist" in bt(*paper, "--seg", "labels", ok=False).stderr
