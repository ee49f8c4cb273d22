import gzip
import os
from functools import cache

import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate

from toolkit.base.errors import ToolkitError
from toolkit.stereo.networks import volumes
from toolkit.stereo.networks.raft_update import Correlation
from toolkit.stereo.networks.table import PUBLISHED_NETWORKS, build_network
from toolkit.stereo.networks.weights import load_network, save_weights

DISTINCT = [name for name in PUBLISHED_NETWORKS if name != "nerf-stereo"]


def small(name):
    torch.manual_seed(0)
    steps = {"iterations": 2, "train_iterations": 2} if "raft" in name else {}
    return build_network(name, 16, **steps)


def views(height, width, count=1):
    left = 255 * torch.rand(count, 3, height, width, generator=torch.Generator().manual_seed(0))
    return left, left.roll(-3, -1)


@cache
def listed(shared, name):
    """Tensors with the names and shapes of the authors' network, each filled with its own number."""
    with gzip.open(shared / "checkpoint-keys" / f"{name}.tsv.gz", "rt") as file:
        rows = [line.rstrip("\n").split("\t") for line in file]
    numbers = {key.replace("norm3", "downsample.1"): n for n, (key, _) in enumerate(rows)}
    return {
        key: torch.tensor(numbers[key.replace("norm3", "downsample.1")], dtype=torch.float32).expand(
            [int(side) for side in shape.split(",") if side]
        )
        for key, shape in rows
    }


@pytest.mark.parametrize("name", [*DISTINCT, "raft-stereo-rvc"])
def test_an_authors_checkpoint_is_recognised_and_loads_whole(shared, tmp_path, name):
    tensors = listed(shared, name)
    saved = {f"module.{key}": value for key, value in tensors.items()}
    container = "state_dict" if name == "psmnet" else "model"
    torch.save(saved if "raft" in name else {container: saved, "epoch": 9}, tmp_path / "w.tar")
    network = load_network(tmp_path / "w.tar")
    assert network.name == name.removesuffix("-rvc") and not network.training
    loaded = network.state_dict()
    assert loaded.keys() == tensors.keys()
    assert all(torch.equal(loaded[key].float(), value) for key, value in tensors.items())
    if name in PUBLISHED_NETWORKS:
        assert sum(p.numel() for p in network.parameters()) == PUBLISHED_NETWORKS[name].parameters


@pytest.mark.parametrize("name", DISTINCT)
def test_training_reaches_every_weight_at_any_size(name):
    network = small(name)
    maps = network(*views(13, 37, 2))
    weights = network.loss_weights(len(maps))
    assert len(maps) == len(weights) > 1 and weights[-1] == 1
    assert all(found.shape == (2, 13, 37) for found in maps)
    sum(found.mean() for found in maps).backward()
    assert all(p.grad is not None for p in network.parameters() if p.requires_grad)
    with torch.no_grad():
        (found,) = network.eval()(*views(1, 2))
    assert found.shape == (1, 1, 2) and found.isfinite().all()


@pytest.mark.parametrize("name", DISTINCT)
def test_bands_and_folded_norms_change_nothing(name):
    network = small(name).eval()
    pair = views(515 if name.endswith("2d") else 259, 20)

    def remember(norm, inputs):
        values = inputs[0].transpose(0, 1).flatten(1)
        norm.running_mean.copy_(values.mean(1).detach())
        norm.running_var.copy_(values.square().mean(1).detach() + 1e-3)
        norm.bias.data.fill_(0.3)
        hooks.pop(norm).remove()

    norms = [layer for layer in network.modules() if getattr(layer, "running_mean", None) is not None]
    hooks = {norm: norm.register_forward_pre_hook(remember) for norm in norms}
    plain = network(*pair)[0].detach()
    with torch.no_grad():
        (lean,) = network(*pair)
    assert plain.std() > 0.02
    assert (lean - plain).abs().max() < 1e-3


@pytest.mark.parametrize("align_corners", [False, True])
def test_regression_is_the_softmax_of_the_trilinear_volume(align_corners):
    scores = 3 * torch.randn(2, 8, 5, 7, generator=torch.Generator().manual_seed(0))
    whole = interpolate(scores[:, None], (32, 20, 28), mode="trilinear", align_corners=align_corners)[:, 0]
    expected = (whole.softmax(1) * torch.arange(32.0)[:, None, None]).sum(1)
    with torch.no_grad():
        found = volumes.soft_argmax(torch.nn.Identity().eval(), scores, (32, 20, 28), align_corners)
    assert torch.allclose(found, expected, atol=1e-4)


def test_volumes_and_the_lookup_peak_at_the_shift():
    left = torch.randn(1, 64, 2, 32, generator=torch.Generator().manual_seed(0))
    right = left.roll(-3, -1)
    assert (volumes.group_volume(left, right, 8, 1).argmax(2)[..., 3:] == 3).all()
    joined = volumes.concat_volume(left, right, 8)[:, :, 3]
    assert torch.equal(joined[:, :64], joined[:, 64:]) and not joined[..., :3].any()
    near = Correlation(left, right).around(torch.full((1, 1, 2, 32), -1.0))
    assert (near[:, :9].argmax(1)[..., 3:] == 4 - 2).all()


def test_rafts_flow_comes_out_as_positive_disparity():
    network = small("raft-stereo-realtime").eval()
    head = network.update_block.flow_head.conv2
    head.weight.data.zero_()
    head.bias.data = torch.tensor([-1.5, 9.0])
    with torch.no_grad():
        (found,) = network(*views(64, 64))
    assert torch.allclose(found[0, 8:-8, 8:-8], torch.tensor(2 * 1.5 * 8))


@pytest.fixture(scope="module")
def psmnet():
    return small("psmnet").state_dict()


OLD = {"align_corners": True, "scale": 1.0}


@pytest.mark.parametrize(
    ("stem", "counters", "zipped", "losses", "options"),
    [
        ("pretrained_sceneflow_new", True, True, ["train_loss"], {}),
        ("checkpoint_9", True, False, ["train_loss"], {}),
        ("pretrained_model_KITTI2012", True, False, ["train_loss", "test_loss"], OLD),
        ("renamed", False, False, ["train_loss", "test_loss"], OLD),
        ("renamed", False, False, ["train_loss"], OLD | {"scale": 1.17}),
    ],
)
def test_psmnets_of_2018_get_their_quirks(tmp_path, psmnet, stem, counters, zipped, losses, options):
    tensors = {key: value for key, value in psmnet.items() if counters or "num_batches" not in key}
    content = {"state_dict": tensors} | dict.fromkeys(losses, np.float64(0.5))
    torch.save(content, tmp_path / f"{stem}.tar", _use_new_zipfile_serialization=zipped)
    assert load_network(tmp_path / f"{stem}.tar").options == options


def test_a_psmnet_trained_on_raw_pixels_gets_them(tmp_path):
    network = small("psmnet")
    first = network.feature_extraction.firstconv[0]
    first[1].momentum = 1.0
    first(views(32, 32)[0])
    torch.save(network.state_dict(), tmp_path / "w.tar")
    assert load_network(tmp_path / "w.tar").options == {"max_disparity_px": 256, "normalise": False}


def test_small_weights_alone_are_no_sign_of_raw_pixels(tmp_path, psmnet):
    first = "feature_extraction.firstconv.0.0.weight"
    torch.save(psmnet | {first: psmnet[first] / 100}, tmp_path / "w.tar")
    assert load_network(tmp_path / "w.tar").options == {}


def test_a_range_that_no_layer_could_hold_is_refused():
    with pytest.raises(ToolkitError, match="1 to 4096"):
        build_network("mobilestereonet-2d", 10**9)


def test_our_own_file_keeps_the_options(tmp_path):
    plain, scaled = small("psmnet").eval(), build_network("psmnet", 16, scale=1.17)
    scaled.load_state_dict(plain.state_dict())
    save_weights(tmp_path / "best.safetensors", scaled)
    with torch.no_grad():
        assert torch.allclose(load_network(tmp_path)(*views(8, 24))[0], 1.17 * plain(*views(8, 24))[0])
    with pytest.raises(ToolkitError, match="holds psmnet, not acvnet"):
        load_network(tmp_path, "acvnet")
    with pytest.raises(ToolkitError, match="cannot take iterations"):
        load_network(tmp_path, iterations=3)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"dres0.0.0.weight": None}, "1 missing"),
        ({"extra.weight": torch.zeros(1)}, "1 unknown"),
        ({"dres0.0.1.bias": torch.zeros(3)}, "another shape"),
        ({"dres0.0.1.bias": torch.full((32,), torch.nan)}, "not finite"),
        ({"epoch": 3}, "no network's weights"),
    ],
)
def test_a_checkpoint_loads_whole_or_not_at_all(tmp_path, psmnet, change, cause):
    torch.save({key: value for key, value in (psmnet | change).items() if value is not None}, tmp_path / "w")
    with pytest.raises(ToolkitError, match=cause):
        load_network(tmp_path / "w")


def test_code_in_a_checkpoint_is_never_run(tmp_path):
    class MakesFolder:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    torch.save({"state_dict": MakesFolder()}, tmp_path / "w.pth")
    with pytest.raises(ToolkitError, match="never run"):
        load_network(tmp_path / "w.pth")
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("name", ["w.pth", "w.safetensors"])
@pytest.mark.parametrize("content", [b"", b"<html>Quota exceeded</html>", b"PK\x03\x04" + bytes(40)])
def test_a_failed_download_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(ToolkitError, match=name):
        load_network(tmp_path / name)
