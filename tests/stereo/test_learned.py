"""Networks and ONNX files as `--stereo` choices."""

import json
import warnings

import cv2
import numpy as np
import pytest
import torch
from torch.nn.functional import avg_pool2d

from toolkit import Locator, Outline, StereoRig, ToolkitError
from toolkit.base.images import read_pfm, write_image
from toolkit.camera.pair import StereoPair
from toolkit.camera.rig import zed_mini
from toolkit.positioning.dense import DenseMap
from toolkit.positioning.settings import FusionSettings
from toolkit.stereo.choice import Choice, parse_choice
from toolkit.stereo.matcher import build_matcher
from toolkit.stereo.networks.table import IMAGENET_MEAN, PUBLISHED_NETWORKS, build_network
from toolkit.stereo.networks.weights import save_weights

RIG = StereoRig((256, 128), 700, 700, 127.5, 63.5, 0.063)
STICK = np.array([[150, 5], [164, 5], [184, 120], [170, 120]], float)


def texture(width, height, seed=0):
    noise = cv2.GaussianBlur(np.random.default_rng(seed).normal(size=(height, width)), (0, 0), 1.2)
    return np.dstack([(128 + 150 * noise).clip(0, 255).astype(np.uint8)] * 3)


def wall_pair(width, height, shift_px):
    wall = texture(width + shift_px, height)
    return StereoPair(wall[:, :width].copy(), wall[:, shift_px:].copy(), zed_mini((width, height)))


def stick_pair(disparity_px):
    wall, wood, mask = texture(256, 128), texture(256, 128, 1), Outline((STICK,)).mask(RIG.size_wh)[..., None]
    moved_mask, moved_wood = (np.roll(image, -disparity_px, 1) for image in (mask, wood))
    right = np.where(moved_mask, moved_wood, np.roll(wall, -4, 1))
    return StereoPair(np.where(mask, wood, wall), right, RIG)


def export(path, function, size_hw=(64, 96), names=("left", "right"), free=False):
    class Model(torch.nn.Module):
        def forward(self, *views):
            return function(*views)

    axes = {name: {0: "n", 2: "h", 3: "w"} for name in names} if free else None
    examples = tuple(torch.zeros(1, 3, *size_hw) for _ in names)
    with warnings.catch_warnings(action="ignore"):
        torch.onnx.export(Model(), examples, path, input_names=[*names], dynamic_axes=axes, dynamo=False)
    return path


def block_matcher(left, right):
    costs = [(left - right.roll(d, -1)).abs().mean(1, keepdim=True) for d in range(17)]
    return avg_pool2d(torch.cat(costs, 1), 5, 1, 2).argmin(1, keepdim=True).float()


@pytest.mark.parametrize("name", PUBLISHED_NETWORKS)
def test_a_name_without_weights_says_where_they_are(name):
    with pytest.raises(ToolkitError, match=f"github.com.*--stereo {name}:FILE"):
        Locator(RIG, stereo=name)


def test_a_choice_has_a_name_a_path_and_options(tmp_path):
    odd = tmp_path / "a,b=c"
    odd.touch()
    assert parse_choice(odd) == Choice(odd)
    options = {"max_disparity_px": 256, "align_corners": True}
    assert parse_choice(f"PSMNet:{odd},max-disparity=256,align-corners=true") == Choice(
        odd, "psmnet", options
    )


def test_bt_disparity_runs_a_checkpoint_and_a_run_alike(bt, tmp_path):
    torch.manual_seed(0)
    network = build_network("mobilestereonet-3d", 32)
    torch.save({"model": network.state_dict()}, tmp_path / "w.ckpt")
    save_weights(tmp_path / "run" / "best.safetensors", network)
    pair = wall_pair(75, 41, 6)
    write_image(tmp_path / "l.png", pair.left)
    write_image(tmp_path / "r.png", pair.right)
    result = bt("disparity", "l.png", "r.png", "--stereo", "run", "--out", "a.pfm", "--json")
    assert json.loads(result.stdout)["range_px"] == [0, 32]
    bt("disparity", "l.png", "r.png", "--stereo", "mobilestereonet-3d:w.ckpt", "--max-disparity", 32)
    found = read_pfm(tmp_path / "a.pfm")
    assert found.shape == (41, 75) and (found > 0).all()
    assert np.array_equal(found, read_pfm(tmp_path / "disparity.pfm"))
    assert "does not exist" in bt("disparity", "l.png", "r.png", "--stereo", "psmnet:no.tar", ok=False).stderr
    stick = stick_pair(30)
    (branch,) = Locator(RIG, stereo=tmp_path / "run")(stick.left, stick.right, polygons=[STICK])
    assert branch.distance_m is None


@pytest.mark.parametrize(
    ("true_px", "map_px", "status"),
    [(30, 30.3, "ok"), (30, 31.2, "ambiguous"), (30, 28.8, "ambiguous")]
    + [(true_px, 47, "out_of_range") for true_px in (48, 49, 60, 100)],
)
def test_a_map_that_is_a_little_off_or_at_its_limit_gives_no_distance(true_px, map_px, status):
    dense = DenseMap(stick_pair(true_px), np.full((128, 256), map_px, np.float32), (0, 85), limit_px=48)
    assert dense.measure(Outline((STICK,)), FusionSettings()).status == status


@pytest.mark.parametrize(
    ("size_wh", "shift_px", "options"),
    [
        ((96, 64), 7, ""),
        ((90, 50), 7, ""),
        ((288, 160), 21, ""),
        ((48, 32), 4, ""),
        ((301, 150), 7, ",fit=tile"),
    ],
)
def test_a_fixed_size_file_takes_any_size(tmp_path, size_wh, shift_px, options):
    matcher = build_matcher(f"{export(tmp_path / 'm.onnx', block_matcher)}{options}")
    found = matcher(wall_pair(*size_wh, shift_px), (0, 64))
    assert found.shape == size_wh[::-1] and found.dtype == np.float32
    assert (found[:, shift_px + 8 :] == shift_px).mean() > 0.99


@pytest.mark.parametrize(
    ("names", "options", "expected"),
    [
        (("left", "right"), "", 40),
        (("right", "left"), "", 40),
        (("left_image", "right_image"), "", (200 - IMAGENET_MEAN[0]) / 58.395 / 5),
        (("a", "b"), ",input=0-1", 40 / 255),
    ],
)
def test_inputs_are_scaled_as_their_makers_want(tmp_path, names, options, expected):
    first = names.index("left") if "left" in names else 0
    path = export(
        tmp_path / "m.onnx", lambda *v: v[first][:, 0] / 5 + 0 * v[1 - first][:, 0], names=names, free=True
    )
    left = np.full((37, 53, 3), (200, 0, 0), np.uint8)
    found = build_matcher(f"{path}{options}")(StereoPair(left, left * 0, zed_mini((53, 37))), (0, 9))
    assert found == pytest.approx(np.full((37, 53), expected), rel=1e-4)


def test_flow_beside_a_coarse_map_is_read_as_disparity(tmp_path):
    def flows(left, right):
        flow = -block_matcher(left, right)
        return avg_pool2d(flow, 4), flow

    assert np.median(build_matcher(export(tmp_path / "m.onnx", flows))(wall_pair(96, 64, 7), (0, 64))) == 7


@pytest.mark.parametrize("sign", [1, -1])
def test_a_wide_sky_about_zero_does_not_decide_the_sign(tmp_path, sign):
    path = export(tmp_path / "m.onnx", lambda left, right: sign * (left + right)[:, :1] / 5 - sign * 0.2)
    left = np.zeros((64, 96, 3), np.uint8)
    left[:, 40:44] = 101
    found = build_matcher(path)(StereoPair(left, left * 0, zed_mini((96, 64))), (0, 64))
    assert found[:, 40:44] == pytest.approx(20) and (found[:, :40] < 0.01).all()


def test_a_matcher_may_have_a_monocular_models_name_in_its_path(tmp_path):
    path = export(tmp_path / "depth-anything-stereo.onnx", block_matcher)
    assert np.median(build_matcher(f"{path},fit=tile")(wall_pair(96, 64, 7), (0, 64))) == 7


@pytest.mark.parametrize(
    ("function", "names", "options", "cause"),
    [
        (lambda image: image[:, :1], ("image",), "", "no stereo network"),
        (lambda a, b: a + b, ("a", "b"), "", "one map"),
        (lambda a, b: (a + b)[:, :1] * torch.nan, ("a", "b"), "", "no numbers"),
        (lambda a, b: (a + b)[:, :1], ("a", "b"), ",input=bgr", "imagenet"),
    ],
)
def test_a_file_that_is_no_stereo_network_is_refused(tmp_path, function, names, options, cause):
    path = export(tmp_path / "m.onnx", function, names=names)
    with pytest.raises(ToolkitError, match=cause):
        build_matcher(f"{path}{options}")(wall_pair(96, 64, 7), (0, 64))
