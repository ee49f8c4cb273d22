# ruff: noqa: E402
import json
from pathlib import Path

import numpy as np
import pytest

torch = pytest.importorskip("torch")

from toolkit.base.errors import ToolkitError
from toolkit.datasets.rgbd import WoodFrame
from toolkit.evaluation.wood import score_models
from toolkit.occlusion.finder import WoodFinder
from toolkit.occlusion.models import MODELS, Card, find_architecture
from toolkit.occlusion.networks.weights import build_network, save_network, with_size
from toolkit.training.job import Job
from toolkit.training.recipes import read_recipe
from toolkit.training.settings import TrainSettings
from toolkit.training.wood.export import export_wood
from toolkit.training.wood.losses import WoodLoss
from toolkit.training.wood.options import LOSSES, WoodOptions, read_options
from toolkit.training.wood.samples import Windows, coarsen, repainted, window
from toolkit.training.wood.trainer import train


def small(name, **card):
    torch.manual_seed(0)
    return build_network(Card(model=name, width=0.0625, long_side_px=96, **card))


@pytest.mark.parametrize(
    ("name", "millions"),
    [("mask-baseline", 31.04), ("transunet", 88.92), ("esanet", 46.91), ("wood-lite", 1.75)],
)
def test_full_sizes_are_the_papers(name, millions):
    assert with_size(Card(model=name)).parameters / 1e6 == pytest.approx(millions, abs=0.05)


@pytest.mark.parametrize("name", MODELS)
def test_each_network_learns(name, trees):
    data = Windows(trees.pairs(), 92, WoodOptions(window_px=64, augment=False), (0, 0))
    frames, targets = (torch.tensor(np.stack(part)) for part in zip(data[0], data[1], strict=True))
    network, loss = small(name), WoodLoss(MODELS[name].loss, MODELS[name].kind)
    optimiser, totals = torch.optim.Adam(network.parameters(), 5e-3), []
    for _ in range(12):
        terms = loss(network.heads(frames), targets)
        optimiser.zero_grad()
        sum(terms.values()).backward()
        optimiser.step()
        totals.append(sum(terms.values()).item())
    assert totals[-1] < 0.92 * totals[0]
    assert len(terms) == {"esanet": 4, "wood-lite": 4}.get(name, 1)


@pytest.mark.parametrize(("kind", "name"), [(k, name) for k in ("mask", "regression") for name in LOSSES[k]])
def test_each_loss_pulls_towards_the_truth(kind, name):
    target = torch.tensor([[2.0, 10.0], [0, 0]]).reshape(1, 2, 1, 2)
    head = torch.full((1, 1, 1, 2), 0.6, requires_grad=True)
    sum(WoodLoss(name, kind)([head], target).values()).backward()
    assert head.grad.sign().flatten().tolist() == ([-1, 1] if kind == "mask" else [1, -1])


@pytest.mark.parametrize("name", ["unet", "wood-lite"])
@pytest.mark.parametrize(("inputs", "denied"), [("rgb", slice(3, 5)), ("depth", slice(0, 3))])
def test_a_denied_input_has_no_effect(name, inputs, denied):
    network, frame = small(name, inputs=inputs).eval(), 1 + 5 * torch.rand(1, 5, 32, 64)
    changed = frame.clone()
    changed[:, denied] += 2
    assert torch.equal(network(frame), network(changed)) and not torch.equal(
        network(frame), network(frame + 2)
    )


def test_depth_is_rounded_to_eight_levels_between_two_blurs():
    ramp_m = np.tile(np.linspace(0.1, 10, 400, dtype=np.float32), (4, 1))
    levels = np.unique(np.fmin(coarsen(ramp_m, 1, 0.01), 10))
    assert levels == pytest.approx(np.linspace(0, 10, 8))
    assert len(np.unique(coarsen(ramp_m, 1, 2))) > 30


def test_repainting_changes_the_wood_in_sight_and_nothing_else():
    rng, (rows, columns) = np.random.default_rng(0), np.indices((64, 64))
    wood_m = np.where(columns < 32, 2, np.nan).astype(np.float32)
    frame = WoodFrame(rng.integers(0, 255, (64, 64, 3), np.uint8), wood_m, wood_m, rows >= 32, 300)
    image, apart = repainted(frame, rng), (rows > 35) | (columns > 35)
    assert (image[apart] == frame.image[apart]).all()
    assert image[:28, :28].std(axis=(0, 1)).max() < 0.7 * frame.image.std()


def test_crops_and_flips_move_all_maps_together():
    columns = np.tile(np.arange(200, dtype=np.float32), (150, 1))
    frame = WoodFrame(np.dstack([columns] * 3).astype(np.uint8), columns, columns + 1, columns > 100, 300)
    rng, spans = np.random.default_rng(0), []
    for _ in range(60):
        cut = window(frame, 300, WoodOptions(window_px=96, crop_share=1), rng)
        assert np.abs(cut.image[..., 0] - cut.depth_m).max() <= 1
        assert (cut.wood_m == cut.depth_m + 1).all() and (cut.hidden == (cut.depth_m > 100)).all()
        spans.append((cut.depth_m[0, -1] - cut.depth_m[0, 0]) / 95)
    areas = np.square(spans)
    assert 0.18 < areas.min() < 0.3 and 0.9 < areas.max() <= 1 and 20 < np.sum(np.array(spans) < 0) < 40


@pytest.mark.parametrize("name", ["transunet", "esanet"])
def test_onnx_gives_the_networks_maps_at_another_size(name, view, tmp_path):
    network = small(name).eval()
    network.card = network.card.model_copy(update={"long_side_px": 160})
    save_network(tmp_path / "a.safetensors", network)
    export_wood(tmp_path / "a.safetensors", tmp_path / "a.onnx")
    ours, theirs = (
        WoodFinder.load(tmp_path / f)(view.image, view.depth_m) for f in ("a.safetensors", "a.onnx")
    )
    np.testing.assert_allclose(ours.hedged_m, theirs.hedged_m, atol=1e-3)


def test_fine_tuning_starts_from_the_shipped_model_and_leaves_onnx(trees, view, tmp_path):
    options = {"window_px": 64, "learning_rate": 1e-6, "val_frames": 1}
    train(Job(TrainSettings(model="wood-lite", epochs=1, options=options), tmp_path, trees.path))
    tuned = WoodFinder.load(tmp_path)
    assert "ONNX" in tuned.runtime
    scores = [finder(view.image, view.depth_m).score for finder in (tuned, WoodFinder.load())]
    assert np.corrcoef(np.ravel(scores[0]), np.ravel(scores[1]))[0, 1] > 0.9


def test_a_recipe_trains_scores_and_links_its_runs(bt, trees):
    run = {"model": "mask-baseline", "image_size": 96, "options": {"width": 0.0625, "window_px": 64}}
    Path("recipe.json").write_text(json.dumps({"runs": {"mask": run}}))
    command = ("train", "wood", "--recipe", "recipe.json", "--dataset", trees.path, "--out", "out")
    assert "Skeleton" in bt(*command, "--loss", "dice", "--epochs", 1).stdout
    assert Path("out/report.html").is_file()
    scores = json.loads(bt("evaluate", "wood", "--dataset", trees.path, "--json").stdout)["models"]
    assert [score["model"] for score in scores] == ["wood-lite", "mask-baseline"]
    lite, baseline = (next(line for line in score["lines"] if line["as_paper"]) for score in scores)
    assert (lite["map"], baseline["map"]) == ("hedged", "decided")
    ratio = lite["skeleton"]["rmse_m"] / baseline["skeleton"]["rmse_m"]
    assert lite["below_baseline"] == pytest.approx(1 - ratio)
    assert "no loss 'mse'" in bt(*command, "--loss", "mse", ok=False).stderr
    Path("out/mask/run.json").unlink()  # other tests score this set


def test_the_baseline_masks_the_measured_depth(trees, view):
    finder = WoodFinder.of_network(small("mask-baseline", threshold=0.01).eval())
    known = view.depth_m < 10
    assert (finder(view.image, view.depth_m).depth_m[known] == view.depth_m[known]).all()
    (score,) = score_models({"all": finder}, trees.pairs("test"))
    assert score["lines"][-1]["hidden_recall"] == pytest.approx(1, abs=0.02)


def test_the_recipes_are_valid_and_damaged_weights_are_refused(tmp_path):
    paths = sorted((Path(__file__).parents[2] / "training").glob("wood*.yaml"))
    runs = [run for path in paths for run in read_recipe(path, {}, find_architecture).values()]
    assert {read_options(run).loss for run in runs} == {loss for losses in LOSSES.values() for loss in losses}
    (tmp_path / "best.safetensors").write_bytes(b"cut")
    with pytest.raises(ToolkitError, match="damaged"):
        WoodFinder.load(tmp_path)
