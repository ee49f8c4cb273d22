"""The wood commands under the faults of test_writers.py, test_fuzz.py and test_limits.py."""

import importlib.util
import io
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import strategies as st

from toolkit.base import images
from toolkit.camera.depth_files import read_camera, read_depth
from toolkit.camera.rgbd import d435
from toolkit.datasets.simulator.fill_wood import add_wood


def neighbour(name):
    spec = importlib.util.spec_from_file_location(name, Path(__file__).with_name(f"{name}.py"))
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module


writers, fuzz, limits = map(neighbour, ("test_writers", "test_fuzz", "test_limits"))
Writer = writers.Writer
writers.WRITERS = {
    "wood": Writer("wood left.png depth.png --out new"),
    "simulate": Writer(
        "dataset simulate --kind wood --count 2 --size 64x48 --dataset new", kept=("new/pairs/*",), adds=True
    ),
    "add": Writer(
        "dataset add left.png --depth depth.png --wood wood.png --dataset new", kept=("new/pairs/*",)
    ),
    "evaluate": Writer("evaluate wood --dataset trees --out new", varies=("new/*",)),
    "train": Writer(
        "train wood --dataset trees --epochs 3 --set window_px=64 --out new",
        varies=("new/*",),
        adds=True,
        slow=True,
    ),
}


@pytest.fixture(scope="module")
def frames(tmp_path_factory):
    """trees: a frame for each split. left.png, depth.png and wood.png: one of them."""
    folder = tmp_path_factory.mktemp("frames")
    add_wood(folder / "trees", 3, rig=d435((64, 48)))
    for name in ("left.png", "layers/depth.png", "layers/wood.png"):
        shutil.copy(folder / "trees/pairs/elm-0-0000-000" / name, folder)
    return folder


@pytest.mark.parametrize(
    "name", [n for n, writer in writers.WRITERS.items() if writers.TRIALS or not writer.slow]
)
def test_kills_and_full_disks(name, worker, frames, tmp_path):
    writers.test_nothing_finished_is_lost_and_a_rerun_carries_on(name, worker, frames, tmp_path)


def npy(values):
    np.save(buffer := io.BytesIO(), values)
    return buffer.getvalue()


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("suffix", [".npy", ".png"])
def test_damaged_depth(suffix, tmp_path):
    def damage(changes):
        content = bytearray(sound)
        for place, value in changes:
            content[place % len(content)] = value
        return bytes(content)

    depth_mm, image = np.arange(1000, 1012, dtype=np.uint16).reshape(3, 4), np.zeros((3, 4, 3), np.uint8)
    sound = npy(depth_mm / 1000) if suffix == ".npy" else images.encode_image(depth_mm, suffix)
    changes = st.lists(st.tuples(fuzz.PLACES, st.integers(0, 255)), min_size=1, max_size=3)
    fuzz.survive(lambda path: read_depth(path, image), tmp_path / f"a{suffix}", sound, changes.map(damage))


@pytest.mark.filterwarnings("ignore")
def test_a_damaged_camera(tmp_path):
    text = '{"width": 640, "height": 480, "fx": 616, "fy": 616, "ppx": 320, "ppy": 240}'
    fuzz.survive(read_camera, tmp_path / "a.json", text, fuzz.damaged_text(text))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.png", limits.png_claiming(8001), "64 million pixels"),
        ("a.npy", npy(np.ones((48, 64))).replace(b"(48, 64), }      ", b"(48000, 64000), }"), "cut short"),
    ],
    ids=["png", "npy"],
)
def test_a_huge_depth_map_is_refused_under_a_memory_cap(name, content, words, worker, frames, tmp_path):
    (tmp_path / name).write_bytes(content)
    result = worker(tmp_path, ["wood", str(frames / "left.png"), name], "cap_memory", 0, limits.CAP)
    assert result.code == 1 and words in result.output and "Traceback" not in result.output, result
