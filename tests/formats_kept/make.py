"""Writes the formats that a release brought: `python make.py 0.2.0.zip`, with that release installed.

Each pair shows a 12 px stick at 12 px of disparity, which is 1.05 m away, before a far wall.
"""

import json
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

import numpy as np
import torch

from toolkit.annotations.outline import Outline
from toolkit.camera.calibration import write_calibration
from toolkit.camera.lens import Lens
from toolkit.camera.rectify import rig_from_lenses
from toolkit.camera.rig import Drift, StereoRig
from toolkit.datasets.records import Reference
from toolkit.datasets.store import Dataset
from toolkit.training.ridge.network import RidgeNetwork
from toolkit.training.ridge.weights import write_weights

RIG = StereoRig((192, 96), 200, 200, 95.5, 47.5, 0.063)
LIVE_CHANNELS = 8


def add_pair(dataset, number, split):
    random = np.random.default_rng(number)
    wall = np.kron(random.integers(5, 9, (32, 66)) * 30, np.ones((3, 3)))
    bark = np.kron(random.integers(1, 4, (24, 52)) * 20, np.ones((4, 4)))
    top, bottom = random.integers(50, 150, 2)
    stick = Outline(([[top, 8], [top + 12, 8], [bottom + 12, 88], [bottom, 88]],))
    outlines = {"left": [stick], "right": [stick.mapped(lambda ring: ring - (12, 0))]}
    mask = stick.mask(RIG.size_wh)
    left = np.where(mask, bark[:, :192], wall[:, :192])
    right = np.where(np.roll(mask, -12, 1), bark[:, 12:204], wall[:, 2:194])
    pair = dataset.add(
        *(np.dstack([view] * 3).astype(np.uint8) for view in (left, right)),
        RIG,
        name=f"stick-{number}",
        set_distance_m=1.0,
        split=split,
        tags={"place": "forêt"},
        outlines={"left": []},
        references=[Reference(at_px=((top + bottom) / 2 + 6, 48), distance_m=1.05, origin="tape")],
        disparity_px=np.where(mask, 12, 2).astype(np.float32),
        layers={"instances": mask.astype(np.uint8)},
    )
    for view, drawn in outlines.items():
        dataset.set_outlines(pair, view, drawn)


def write_narrow_network(path):
    """Most channels are zero and stay so, which lets the archive shrink the model."""
    torch.manual_seed(0)
    network = RidgeNetwork()
    for layer in network.modules():
        if isinstance(layer, torch.nn.Conv2d):
            layer.weight.data[:, LIVE_CHANNELS:] = 0
            if layer is not network.head:
                layer.weight.data[LIVE_CHANNELS:] = 0
    write_weights(path, network, 192)


def bt(folder, command):
    subprocess.run([Path(sys.executable).with_name("bt"), *command.split()], cwd=folder, check=True)


def make_0_1(folder):
    stick_set(folder)
    lens = Lens.from_matrix(RIG.matrix(), (-0.17, 0.027, 0, 0))
    raw = rig_from_lenses(RIG.size_wh, lens, lens, np.eye(3), (-0.063, 0, 0))
    write_calibration(folder / "raw.json", raw.with_drift(Drift(row_px=0.5, disparity_px=0.25)))
    write_narrow_network(folder / "start.onnx")
    train = "train seg --dataset set --out run --weights start.onnx --epochs 100 --batch 1"
    bt(folder, f"{train} --set learning_rate=0.02")


def make_0_2(folder):
    """A stereo run and a wood run, with what each gave for one frame."""
    stick_set(folder)
    train = "train stereo --model mc-cnn --from-scratch --dataset set --out stereo-run --epochs 1"
    bt(folder, f"{train} --max-disparity 32 --set crop_wh=[64,32]")
    left, right, rig = (f"set/pairs/stick-4/{name}" for name in ("left.png", "right.png", "rig.json"))
    bt(folder, f"disparity {left} {right} --calib {rig} --stereo stereo-run --out disparity.pfm")
    for split in ("train", "val"):
        bt(folder, f"dataset simulate --dataset trees --kind wood --size 96x72 --split {split} --count 1")
    train = "train wood --model unet --dataset trees --out wood-run --image-size 96"
    bt(folder, f"{train} --set width=0.0625 --epochs 30")
    from toolkit.datasets.rgbd import read_frame
    from toolkit.occlusion.finder import WoodFinder

    frame = read_frame(Dataset.open(folder / "trees").pairs("val")[0])
    np.save(folder / "hedged.npy", WoodFinder.load(folder / "wood-run")(frame.image, frame.depth_m).hedged_m)


def stick_set(folder):
    dataset = Dataset.create(folder / "set")
    for number, split in enumerate(("train", "train", "train", "val", "test")):
        add_pair(dataset, number, split)


def main(archive, folder):
    {"0.1.0": make_0_1, "0.2.0": make_0_2}[Path(archive).stem](folder)
    left_out = ("start.onnx", "last.ckpt", "events.*", ".lock")
    with zipfile.ZipFile(archive, "x", zipfile.ZIP_DEFLATED, compresslevel=9) as packed:
        for path in sorted(folder.rglob("*")):
            if path.is_file() and not any(map(path.match, left_out)):
                content = path.read_bytes().replace(json.dumps(str(folder))[1:-1].encode(), b"/field")
                packed.writestr(path.relative_to(folder).as_posix(), content)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(sys.argv[1], Path(scratch).resolve())
