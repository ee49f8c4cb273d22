"""The losses, augmentation, readers and recipes of stereo training, on pairs whose answer is known."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.base.images import write_image
from toolkit.stereo.matcher import build_matcher
from toolkit.stereo.networks.table import PUBLISHED_NETWORKS
from toolkit.training.settings import TrainSettings
from toolkit.training.stereo.augment import disturbed, fixed_window, random_crop, shifted
from toolkit.training.stereo.example import Example
from toolkit.training.stereo.launch import read_stages
from toolkit.training.stereo.options import StereoOptions, read_options
from toolkit.training.stereo.simulated import Simulator
from toolkit.training.stereo.sources import open_sources
from toolkit.training.stereo.teacher import teacher_labels

torch = pytest.importorskip("torch")

from toolkit.stereo.networks.warping import visible, warp  # noqa: E402
from toolkit.training.stereo import losses  # noqa: E402
from toolkit.training.stereo.pool import Crops, Pool  # noqa: E402

RECIPES = Path(__file__).resolve().parents[2] / "training" / "stereo"
SETTINGS = TrainSettings(model="psmnet", from_scratch=True)


@pytest.fixture(scope="module")
def bar():
    """A triplet of a wall at 4 px behind a bar at 12 px, which covers columns 80 to 99."""
    noise = np.random.default_rng(0).integers(0, 256, (2, 80, 200, 3), np.uint8)
    wall, wood = (cv2.GaussianBlur(each, (0, 0), 1.2) for each in noise)

    def view(side):
        image = np.roll(wall, -4 * side, 1)
        image[:, 80 - 12 * side : 100 - 12 * side] = wood[:, 80:100]
        return image

    disparity_px = np.full((80, 200), 4, np.float32)
    disparity_px[:, 80:100] = 12
    return Example("bar", view(0), view(1), disparity_px, outer=view(-1))


def tensors(example):
    views = (example.outer, example.left, example.right)
    return torch.tensor(example.disparity_px)[None], *(
        torch.tensor(v).permute(2, 0, 1)[None] / 255 for v in views
    )


def mismatch(example, factor=1.0):
    """The median difference, in grey levels, between the left view and each other one along the labels."""
    label_px, outer, left, right = tensors(example)
    moved = warp(right, factor * label_px), warp(outer, -factor * label_px)
    return max(255 * (view - left).abs().mean(1)[label_px.isfinite()].median().item() for view in moved)


def test_augmented_crops_keep_their_labels_true(bar):
    crops = [random_crop(bar, (96, 48), np.random.default_rng(seed), True) for seed in range(30)]
    assert len({np.nanmin(crop.disparity_px) for crop in crops}) == 30
    assert all(mismatch(crop) < min(2, mismatch(crop, 1.3) / 2) for crop in crops)
    assert mismatch(shifted(bar, 5)) == 0 and shifted(bar, 5).disparity_px.min() == 9
    assert mismatch(bar.shrunk(100)) < 1 and bar.shrunk(100).disparity_px.max() == 6


def test_a_crop_larger_than_the_pair_has_no_labels_beyond_it(bar):
    crop = random_crop(bar, (256, 96), np.random.default_rng(0), False)
    assert crop.size_wh == (256, 96) and np.isfinite(crop.disparity_px).sum() == 80 * 200
    assert fixed_window(bar, (256, 32)).size_wh == (200, 32)


def test_only_the_network_sees_the_disturbed_views(bar):
    item = Crops(Pool([lambda: bar], 32, True, True), StereoOptions(crop_wh=(96, 48)), 0, 0)[0]
    outer, left, right = item["views"].transpose(0, 2, 3, 1)
    assert mismatch(Example("", left, right, item["disparity_px"], outer=outer)) < 2
    assert np.abs(item["left"].astype(int) - item["views"][1]).mean() > 2
    before = bar.right.copy()
    for seed in range(8):
        disturbed(bar, np.random.default_rng(seed))
    assert (bar.right == before).all()


def test_occlusion_is_where_the_bar_hides_the_wall_and_at_the_frames_edge(bar):
    hidden = ~visible(tensors(bar)[0])[0, 0]
    assert hidden.nonzero().ravel().tolist() == [*range(4), *range(72, 80)]


def test_the_images_alone_pull_a_map_to_the_truth_whatever_the_exposure(bar):
    truth_px, _, left, right = tensors(bar)
    offset_px = torch.tensor(3.0, requires_grad=True)
    optimiser = torch.optim.Adam([offset_px], 0.1)
    for _ in range(60):
        optimiser.zero_grad()
        sum(losses.self_losses(truth_px + offset_px, left, 0.7 * right).values()).backward()
        optimiser.step()
    assert abs(offset_px.item()) < 0.2


def test_nerf_supervision_follows_trusted_labels_and_the_triplet_elsewhere(bar):
    truth_px, *views = tensors(bar)

    def terms(found_px, trust):
        found = losses.nerf_losses(found_px, truth_px + 2, torch.full_like(truth_px, trust), views)
        return found["label"].item(), found["triplet"].item()

    assert terms(truth_px, 1.0) == (2, 0)
    assert terms(truth_px, 0.75)[0] == 1.5
    assert terms(truth_px, 0.0)[1] < 0.1 * terms(truth_px + 2, 0.0)[1]


def test_unknown_labels_count_for_nothing():
    found_px = torch.tensor([[[1.0, 5.0, 9.0]]], requires_grad=True)
    label_px = torch.tensor([[[1.5, 2.0, torch.nan]]])
    assert losses.label_loss(found_px, label_px, smooth=False) == 1.75
    loss = losses.label_loss(found_px, label_px, smooth=True)
    assert loss == (0.125 + 2.5) / 2 and torch.autograd.grad(loss, found_px)[0][0, 0, 2] == 0
    assert losses.label_loss(found_px, label_px * torch.nan, smooth=True) == 0


def test_near_labels_can_count_for_more(bar):
    truth_px = tensors(bar)[0]
    wall_px = torch.full_like(truth_px, 4)
    assert losses.label_loss(wall_px, truth_px, False) == pytest.approx(8 * 20 / 200)
    assert losses.label_loss(wall_px, truth_px, False, 10) == pytest.approx(8 * (160 + 4) / (160 + 184))


def test_a_simulated_triplet_lines_up_on_both_sides():
    triplet = Simulator.named("simulator:backdrop", 480, (160, 80), "nerf").read("train", 0)
    label_px, outer, left, right = tensors(triplet)
    for view, side in (outer, -1), (right, 1):
        true, still = (losses.photometric(left, warp(view, k * label_px.nan_to_num()), 7) for k in (side, 0))
        assert true.mean() < still.mean() / 2


def test_unlabelled_simulated_pairs_carry_no_truth():
    simulator = Simulator.named("simulator:plain", 320, (64, 48), "self")
    assert set(simulator.read("val", 0).layers) == {"left", "right"}
    assert "disparity_px" in simulator.read("test", 0).layers


def test_the_teacher_leaves_out_what_one_view_alone_shows(bar):
    label_px = teacher_labels(build_matcher("sgbm-wls"), bar, 16, cross_check=True)
    assert np.nanmedian(np.abs(label_px - bar.disparity_px)) < 0.2
    assert np.isnan(label_px[:, 73:79]).mean() > 0.7 > 0.3 > np.isnan(label_px).mean()


@pytest.mark.parametrize("supervision", ["self", "distil"])
def test_a_row_offset_is_taken_out_of_pairs_without_truth(tmp_path, supervision):
    noise = np.random.default_rng(0).integers(0, 256, (202, 328, 3), np.uint8)
    wall = cv2.normalize(cv2.GaussianBlur(noise, (0, 0), 1.5), None, 0, 255, cv2.NORM_MINMAX)
    write_image(tmp_path / "im0.png", wall[:200, :320])
    write_image(tmp_path / "im1.png", wall[2:, 8:])
    example = open_sources(tmp_path, SETTINGS, StereoOptions(supervision=supervision)).train[0]()
    assert np.abs(example.left[4:, 8:].astype(int) - example.right[4:, :-8]).mean() < 2


@pytest.mark.parametrize(("factor", "fault"), [(-1, "sign"), (256, "scale"), (0.25, "scale"), (5.3, "scale")])
def test_a_wrong_map_stops_the_run_unless_it_is_one_of_very_many(bar, factor, fault):
    readers = [lambda: replace(bar, disparity_px=factor * bar.disparity_px), lambda: bar]
    with pytest.raises(ToolkitError, match=f"bar: .*implausible {fault}"):
        Pool(readers, 32, True, True).take(0)
    assert Pool(readers + readers[1:] * 300, 32, True, True).take(0)[1] == ["bar"]


@pytest.mark.parametrize(
    "name",
    [
        "sceneflow-sample",
        "kitti2015-sample",
        "middlebury2014-quarter",
        "middlebury2003-2006",
        "eth3d-two-view",
    ],
)
def test_real_public_sets_give_training_crops(shared, name):
    options = StereoOptions(crop_wh=(256, 96))
    source = open_sources(shared / "real/stereo" / name, SETTINGS, options)
    item = Crops(Pool(source.train, 192, True, True), options, 0, 0)[0]
    assert source.val and item["left"].shape == (3, 96, 256) and 0 < np.nanmedian(item["disparity_px"]) < 192


def test_the_papers_schedules_keep_their_shape():
    gwcnet = read_options(TrainSettings(model="gwcnet-g"))
    assert [gwcnet.rate_factor(epoch / 16) for epoch in (9, 10, 12, 15)] == [1, 0.5, 0.25, 0.125]
    raft = read_options(TrainSettings(model="raft-stereo"))
    assert [raft.rate_factor(at) for at in (0, 0.01, 0.505)] == pytest.approx([0.04, 1, 0.5])
    tuning = read_options(TrainSettings(model="raft-stereo", weights=Path("w.pth")))
    assert tuning.learning_rate == pytest.approx(2e-5)


def test_the_recipes_cover_every_network_and_chain_their_stages():
    recipes = {path.stem: read_stages(path, {}, "mine") for path in RECIPES.glob("*.yaml")}
    papers = ("psmnet", "gwcnet", "acvnet", "mobilestereonet", "raft-stereo", "nerf-stereo")
    for names in (papers, ("fit-few",)):
        assert {run.model for name in names for run, _ in recipes[name].values()} == set(PUBLISHED_NETWORKS)
    kitti, data = recipes["transfer"]["kitti2012"]
    assert (data, kitti.epochs, kitti.weights) == ("kitti2012", 100, Path("sceneflow"))
    assert kitti.options["score_on"] == recipes["transfer"]["kitti2012-branches"][1] == "mine"

    stages = read_stages(RECIPES / "raft-stereo.yaml", {"weights": Path("w"), "epochs": 1}, None)
    assert [run.weights for run, _ in stages.values()] == [Path("w"), Path("sceneflow"), Path("w")]
    assert not any("steps" in run.options for run, _ in stages.values())


def test_a_dilated_depthwise_layer_gets_true_gradients_in_bfloat16():
    from toolkit.training.stereo.module import _convolve

    torch.manual_seed(0)
    layer = torch.nn.Conv2d(128, 128, 3, padding=2, dilation=2, groups=128, bias=False)
    values = torch.randn(2, 128, 16, 32).contiguous(memory_format=torch.channels_last)
    (wanted,) = torch.autograd.grad(layer(values).square().sum(), layer.weight)
    with torch.autocast("cpu", torch.bfloat16):
        (found,) = torch.autograd.grad(_convolve(layer, values).float().square().sum(), layer.weight)
    assert (found - wanted).norm() < 0.02 * wanted.norm()
