import itertools
import json
import subprocess
import sys

import cv2
import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.base.images import read_pfm, write_image
from toolkit.camera.pair import StereoPair
from toolkit.camera.rig import zed_mini
from toolkit.datasets.stereo.sets import open_stereo_set
from toolkit.stereo.classical.recipe import Recipe
from toolkit.stereo.classical.selection import STEPS_YX, SemiGlobal
from toolkit.stereo.classical.stage import Band
from toolkit.stereo.matcher import build_matcher
from toolkit.stereo.metrics import disparity_errors
from toolkit.stereo.networks.table import build_network
from toolkit.stereo.survey import stages
from toolkit.stereo.survey.table import SURVEY_NETWORKS

torch = pytest.importorskip("torch")

from toolkit.stereo.networks.weights import save_weights  # noqa: E402
from toolkit.stereo.survey import edgestereo, ganet, parts, sgm_nets  # noqa: E402

STAGE_NETWORKS = "mc-cnn", "mc-cnn-accurate", "sgm-nets"


def scene(size_wh=(64, 32), noise=0):
    """A pole at 9 px before a wall at 4 px: the pair, and its true disparity."""
    (width, height), rng = size_wh, np.random.default_rng(0)
    wall, pole = cv2.GaussianBlur(rng.uniform(0, 255, (2 * height, width + 4, 3)), (0, 0), 0.7).reshape(
        2, height, -1, 3
    )
    left, right, true_px = wall[:, :-4] / 2, wall[:, 4:] / 2, np.full((height, width), 4, np.float32)
    left[:, 30:42], right[:, 21:33], true_px[:, 30:42] = pole[:, :12], pole[:, :12], 9
    views = (
        (view + rng.normal(0, noise, view.shape)).clip(0, 255).astype(np.uint8) for view in (left, right)
    )
    return StereoPair(*views, zed_mini(size_wh)), true_px


def as_batch(pair, true_px):
    views = {
        side: torch.tensor(getattr(pair, side)).movedim(-1, 0)[None].float() for side in ("left", "right")
    }
    true_px = torch.tensor(true_px)[None]
    return views | {"disparity_px": true_px, "classes": (true_px > 5).byte()}


def as_band(pair, rows=slice(None)):
    return Band(pair.left[..., 0], pair.right[..., 0], pair.left, rows)


def seeded(name, max_disparity_px=16, **options):
    torch.manual_seed(0)
    return build_network(name, max_disparity_px, **options)


@pytest.mark.parametrize("name", SURVEY_NETWORKS)
def test_each_has_its_listed_size_learns_and_takes_any_image(name):
    with torch.device("meta"):
        assert sum(p.numel() for p in build_network(name).parameters()) == SURVEY_NETWORKS[name].parameters
    network, batch = seeded(name), as_batch(*scene(noise=12 if name in STAGE_NETWORKS else 0))
    optimiser = torch.optim.Adam(network.parameters(), 5e-4 if name == "dispnetc" else 1e-3, fused=True)
    losses = []
    for _ in range(10):
        maps = network(batch["left"], batch["right"])
        terms = zip(network.loss_weights(len(maps)), maps, strict=True)
        loss = sum(weight * (found - batch["disparity_px"]).abs().mean() for weight, found in terms)
        loss += network.extra_loss(batch) if hasattr(network, "extra_loss") else 0
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        losses.append(loss.item())
    assert all(tensor.grad is not None for tensor in network.parameters())
    assert losses[-1] < 0.9 * losses[0], losses
    with torch.no_grad():
        (found,) = network.eval()(*(batch[side][..., :17, :35] for side in ("left", "right")))
    assert found.shape == (1, 17, 35) and found.isfinite().all()


def test_all_are_listed_and_none_but_the_shipped_one_matches_without_weights(bt):
    listed = [line["name"] for line in json.loads(bt("models", "--json").stdout)["models"]]
    assert all(listed.count(name) == 1 for name in SURVEY_NETWORKS)
    for name in SURVEY_NETWORKS.keys() - {"mc-cnn"}:
        with pytest.raises(ToolkitError, match=f"bt train stereo --model {name}"):
            build_matcher(name)
    for recipe in {"cost": "mc-cnn-accurate"}, {"selection": {"semi-global": {"penalties": "sgm-nets"}}}:
        with pytest.raises(ToolkitError, match="weights"):
            Recipe(**recipe)


def test_the_shipped_cost_needs_no_pytorch(tmp_path):
    pair, true_px = scene((96, 40))
    write_image(tmp_path / "l.png", pair.left)
    write_image(tmp_path / "r.png", pair.right)
    code = "import sys; sys.modules['torch'] = None; from toolkit.cli.main import run; run(sys.argv[1:])"
    command = "disparity", "l.png", "r.png", "--stereo", "mc-cnn", "--out", "map.pfm"
    subprocess.run([sys.executable, "-c", code, *command], cwd=tmp_path, check=True)
    assert (np.abs(read_pfm(tmp_path / "map.pfm") - true_px)[:, 8:] < 0.5).mean() > 0.9


def test_the_shipped_cost_beats_census_on_a_real_pair(shared):
    pairs = open_stereo_set(shared / "real/stereo/middlebury2014-quarter")
    sample = next(one for one in pairs if "Motorcycle" in one.name)
    rows, bad = slice(200, 280), {}
    pair = StereoPair(sample.left[rows], sample.right[rows], zed_mini((sample.left.shape[1], 80)))
    for cost in "census", "mc-cnn":
        bad[cost] = disparity_errors(Recipe(cost)(pair, (0, 64)), sample.disparity_px[rows]).figures()["bad2"]
    assert bad["mc-cnn"] < 0.8 * bad["census"]


@pytest.mark.parametrize("d", [-40, -3, 0, 7, 33])
def test_costs_follow_their_equations_in_any_band(d, monkeypatch):
    pair, _ = scene()
    monkeypatch.setattr(stages, "_STRIP_PX", 200)
    for name in "mc-cnn", "mc-cnn-accurate":
        network = seeded(name).eval()
        left, right = (network.describe(np.pad(view, 4, "edge"))[5:13] for view in as_band(pair).views)
        x = np.arange(max(d, 0), min(64 + d, 64))
        both = left[:, x], right[:, x - d]
        wanted = 1 - (both[0] * both[1]).sum(2)
        if name == "mc-cnn-accurate":
            wanted = network.judge(torch.tensor(np.dstack(both))).sigmoid()[..., 0].detach().numpy()
        found = network.stage.around(network).prepare(as_band(pair, slice(5, 13)))(d)
        np.testing.assert_allclose(found[:, x], wanted, atol=1e-4)


def test_sgm_nets_trains_the_recurrence_and_the_directions_that_the_stage_runs():
    network, band = seeded("sgm-nets").eval(), as_band(scene((48, 16))[0])
    torch.nn.init.normal_(network.factors.weight, std=0.02)
    costs, selection = torch.rand(1, 6, 16, 48), network.recipe().selection
    factors = torch.tensor(network.describe(np.pad(band.left, 4, "edge"))).movedim(-1, 0)[None].chunk(4, 1)
    wanted = sum(
        sgm_nets.path_costs(costs, each[:, :1] * selection.p1, each[:, 1:] * selection.p2, step)
        for step, each in zip(STEPS_YX, factors, strict=False)
    )
    volume = costs[0].movedim(0, -1).contiguous().numpy()
    np.testing.assert_allclose(selection(volume, band)[1], wanted[0].movedim(0, -1), atol=1e-4)
    assert not np.allclose(SemiGlobal(paths=4)(volume, band)[1], selection(volume, band)[1], atol=0.01)


@pytest.mark.parametrize("name", STAGE_NETWORKS)
def test_trained_stages_load_as_matchers_and_into_recipes(name, tmp_path):
    save_weights(tmp_path / "best.safetensors", seeded(name))
    pair, stage = scene((48, 16))[0], {name: {"weights": str(tmp_path)}}
    assert any(name in step or "semi-global" in step for step in build_matcher(tmp_path).stages(pair, (0, 9)))
    if name == "sgm-nets":  # untrained, it is plain semi-global
        learnt = Recipe(selection={"semi-global": {"penalties": stage}})
        np.testing.assert_array_equal(learnt(pair, (0, 9)), Recipe(selection="semi-global")(pair, (0, 9)))
    else:
        assert Recipe(stage, "cross-based")(pair, (0, 9)).shape == (16, 48)
        with pytest.raises(ToolkitError, match=f"holds {name}, not sgm-nets"):
            stages.SgmNets(weights=tmp_path)
    with pytest.raises(ToolkitError, match="labels only"):
        seeded(name).extra_loss({})


def test_an_exported_cost_matches_as_its_run_does(bt, tmp_path):
    save_weights(tmp_path / "cost.safetensors", seeded("mc-cnn"))
    bt("export", "cost.safetensors", "--out", "cost.onnx")
    maps = [build_matcher(tmp_path / name)(scene()[0], (0, 12)) for name in ("cost.safetensors", "cost.onnx")]
    assert np.isclose(*maps, atol=0.01, equal_nan=True).mean() > 0.99
    save_weights(tmp_path / "penalties.safetensors", seeded("sgm-nets"))
    assert "PyTorch only" in bt("export", "penalties.safetensors", ok=False).stderr


def test_guided_aggregation_follows_its_equations():
    torch.manual_seed(0)
    volume, weights = torch.randn(1, 1, 4, 3, 5), torch.randn(1, 4, 5, 1, 3, 5).softmax(2)
    score, paths = volume[0, 0].numpy(), []
    for (dy, dx), weight in zip(STEPS_YX, weights[0, :, :, 0].numpy(), strict=False):
        path = score.copy()
        for y, x in itertools.product(range(3)[:: dy or 1], range(5)[:: dx or 1]):
            if 0 <= y - dy < 3 and 0 <= x - dx < 5:
                q = path[:, y - dy, x - dx]
                terms = score[:, y, x], q, np.r_[0, q[:-1]], np.r_[q[1:], 0], np.full(4, q.max())
                path[:, y, x] = weight[:, y, x] @ np.array(terms)
        paths.append(path)
    np.testing.assert_allclose(ganet.semi_global(volume, weights)[0, 0], np.max(paths, 0), atol=1e-5)
    scores, filters = torch.randn(1, 4, 6, 7), torch.randn(1, 75, 6, 7)
    wanted = (scores[0, 1:4, 0:5, 1:6].flatten() * filters[0, :, 2, 3]).sum()
    assert ganet.local(scores, filters)[0, 2, 2, 3].item() == pytest.approx(wanted.item(), abs=1e-4)


def test_edges_come_from_classes_and_jumps_but_not_from_holes():
    classes = torch.tensor([[[0, 0, 1, 1, 255, 255, 255, 255, 255]]], dtype=torch.uint8)
    disparity_px = torch.tensor([[[5, 5, 5, 5, torch.nan, 9, 9.5, 12, 12]]])
    edge, known = edgestereo.edge_labels(classes, disparity_px)
    assert edge.nonzero()[:, 2].tolist() == [1, 2, 6, 7] and (~known).nonzero()[:, 2].tolist() == [4]


@pytest.mark.parametrize("name", ["segstereo", "edgestereo"])
def test_the_second_task_reaches_the_disparity_and_may_lack_its_labels(name):
    network, batch = seeded(name), as_batch(*scene())
    network(batch["left"], batch["right"])
    network.extra_loss(batch).backward()
    last = network.decoder[-1] if name == "segstereo" else network.pyramid[-1].layers[-1]
    assert last.weight.grad.abs().sum() > 0
    network(batch["left"], batch["right"])
    assert network.extra_loss({"classes": torch.full_like(batch["classes"], 255)}).isfinite()


def test_hsmnet_can_stop_early():
    network, batch = seeded("hsmnet", finest=16).eval(), as_batch(*scene())
    network.decoders[-1].register_forward_hook(lambda *_: pytest.fail("the finest volume was decoded"))
    assert network(batch["left"], batch["right"])[0].shape == (1, 32, 64)


def test_a_large_pair_goes_through_in_bands(monkeypatch):
    network, batch, heights = seeded("segstereo").eval(), as_batch(*scene((48, 150))), []
    monkeypatch.setattr(parts, "_BAND_BYTES", 1)
    monkeypatch.setattr(network, "estimate", lambda left, _: heights.append(left.shape[2]) or [left[:, 0]])
    with torch.no_grad():
        banded = network(batch["left"], batch["right"])[0]
    assert len(heights) > 2 and max(heights) <= 64
    torch.testing.assert_close(banded, network(batch["left"], batch["right"])[0])
    for name in SURVEY_NETWORKS.keys() - set(STAGE_NETWORKS):
        monkeypatch.undo()
        with torch.device("meta"):
            assert build_network(name).working_bytes(1080, 1920) < 3e9
