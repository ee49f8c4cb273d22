"""The inputs of the `commands` and `api` benchmarks. Those of one kind hold files of the same names.

Imports wait, since a command's peak memory starts at that of the process which runs it.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

FRAMES = 10
_THUMBNAIL_WH = (320, 180)
_2K_WH = (2208, 1242)


@dataclass(frozen=True)
class Workload:
    name: str
    write: Callable[[Path], object]
    large: bool = False

    def folder(self, scratch: Path) -> Path:
        return scratch / self.name

    def prepare(self, scratch: Path) -> None:
        self.folder(scratch).mkdir(exist_ok=True)
        self.write(self.folder(scratch))


def _write_pair(size_wh: tuple[int, int], sticks: int | None, folder: Path) -> None:
    """left.png, right.png, rig.json, outlines.json, depth.png, and film.avi, in which the view sinks."""
    import cv2
    import numpy as np

    from toolkit.base import files, images
    from toolkit.camera.calibration import write_calibration
    from toolkit.camera.rig import zed_mini
    from toolkit.datasets.simulator.shot import simulate
    from toolkit.evaluation.bench.sticks import draw_sticks

    rig = zed_mini(size_wh)
    shot = draw_sticks(rig, sticks) if sticks else simulate(7, distance_m=1.5, kind="pine", rig=rig)
    assert shot.right is not None
    images.write_image(folder / "left.png", shot.left)
    images.write_image(folder / "right.png", shot.right)
    depth_mm = np.nan_to_num(1000 * rig.depth_m(np.asarray(shot.disparity_px))).clip(0, 2**16 - 1)
    images.write_image(folder / "depth.png", depth_mm.astype(np.uint16))
    write_calibration(folder / "rig.json", rig)
    files.write_json(folder / "outlines.json", {"outlines": [o.to_json() for o in shot.outlines["left"]]})
    frame = cv2.cvtColor(np.hstack([shot.left, shot.right]), cv2.COLOR_RGB2BGR)
    codec = cv2.CAP_OPENCV_MJPEG, cv2.VideoWriter.fourcc(*"MJPG")
    film = cv2.VideoWriter(str(folder / "film.avi"), *codec, 30, frame.shape[1::-1])
    for number in range(FRAMES):
        film.write(np.roll(frame, number, axis=0))
    film.release()


def _write_set(count: int, size_wh: tuple[int, int], folder: Path) -> None:
    """set, with splits and all truth; bare, with left outlines alone; coco, tape.csv and rig.json."""
    from toolkit.annotations.formats.coco import write_coco
    from toolkit.base import files
    from toolkit.camera.calibration import write_calibration
    from toolkit.camera.rig import zed_mini
    from toolkit.datasets.store import Dataset
    from toolkit.evaluation.bench.sticks import draw_sticks

    rig, full, bare = zed_mini(size_wh), Dataset.create(folder / "set"), Dataset.create(folder / "bare")
    for seed in range(count):
        shot = draw_sticks(rig, 3, seed)
        add = partial(Dataset.add, left=shot.left, right=shot.right, rig=rig, name=f"pair-{seed:03d}")
        add(bare, outlines={"left": shot.outlines["left"]})
        split = ("test", "val", "train", "train", "train", "train")[seed % 6]
        add(
            full,
            split=split,
            outlines=shot.outlines,
            references=shot.references,
            disparity_px=shot.disparity_px,
        )
    write_coco(full.labelled_images(), folder / "coco")
    tape = [(name, 1, 1.5, "depth") for name in full.names()]
    files.write_csv(folder / "tape.csv", ("pair", "branch", "distance_m", "kind"), tape)
    write_calibration(folder / "rig.json", rig)


def _write_trees(count: int, folder: Path) -> None:
    from toolkit.camera.rgbd import d435
    from toolkit.datasets.simulator.fill_wood import add_wood

    add_wood(folder / "set", count, views=count // 3, rig=d435((128, 96)))


def _write_labels(polygons: int, folder: Path) -> None:
    from toolkit.evaluation.bench.convert import OUTLINES, write_labels

    write_labels(round(polygons / OUTLINES), folder)


def _nothing(folder: Path) -> None:
    """For a command that reads no file of the user's."""


NOTHING = (Workload("none", _nothing),)
PAIRS = (
    Workload("a pine, 1080p", partial(_write_pair, (1920, 1080), None)),
    Workload("a pine, 2K", partial(_write_pair, _2K_WH, None), large=True),
)
CROWDS = (
    Workload("20 sticks, 2K", partial(_write_pair, _2K_WH, 20), large=True),
    Workload("200 sticks, 2K", partial(_write_pair, _2K_WH, 200), large=True),
)
SETS = (
    Workload("12 pairs, 320x180", partial(_write_set, 12, _THUMBNAIL_WH)),
    Workload("710 pairs, 320x180", partial(_write_set, 710, _THUMBNAIL_WH), large=True),
)
FULL_SIZE_SETS = (Workload("24 pairs, 1080p", partial(_write_set, 24, (1920, 1080)), large=True),)
TREES = (
    Workload("6 frames, 128x96", partial(_write_trees, 6)),
    Workload("710 frames, 128x96", partial(_write_trees, 710), large=True),
)
LABELS = (
    Workload("1,000 polygons", partial(_write_labels, 1000)),
    Workload("100,000 polygons", partial(_write_labels, 100_000), large=True),
)
