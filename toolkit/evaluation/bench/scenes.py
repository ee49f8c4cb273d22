"""The pairs of the positioning benchmarks: simulated ones, or those of a data set."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolkit.annotations.outline import BRANCH, Outline
from toolkit.base import files
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.rig import StereoRig, zed_mini
from toolkit.datasets.store import Dataset
from toolkit.datasets.stored_pair import StoredPair
from toolkit.evaluation.bench import paper_script

_SEED = 7
_MAX_PAIRS = 12
_DATASET_VARIABLE = "BT_BENCH_DATASET"  # the contestants' processes inherit it


@dataclass(frozen=True, eq=False)
class Sample:
    left: Array
    right: Array
    rig: StereoRig
    outlines: list[Outline]

    def script_disparity_px(self) -> Array:
        """The peer's map: 128 disparities at 1080p, which reach in to 0.69 m, and as near at other sizes."""
        disparities = 16 * max(1, round(8 * self.rig.fx_px / zed_mini().fx_px))
        return paper_script.disparity_px(self.left, self.right, disparities)

    def script_distances_m(self) -> list[float]:
        disparity, scale = self.script_disparity_px(), self.rig.fx_px * self.rig.baseline_m
        polygons = [max(outline.rings, key=len) for outline in self.outlines if outline.label == BRANCH]
        return [paper_script.distance_m(disparity, polygon, scale) for polygon in polygons]


@dataclass(frozen=True)
class SimulatedScene:
    """Written once, and read by each contestant."""

    kind: str
    size_wh: tuple[int, int]
    large: bool = False

    @property
    def name(self) -> str:
        return "{} {}x{}".format(self.kind, *self.size_wh)

    def write(self, scratch: Path) -> None:
        from toolkit.datasets.simulator.shot import simulate

        shot = simulate(_SEED, distance_m=1.5, kind=self.kind, rig=zed_mini(self.size_wh))
        np.save(scratch / f"{self.name}.npy", np.array([shot.left, shot.right]))
        files.write_json(scratch / f"{self.name}.json", [o.to_json() for o in shot.outlines["left"]])

    def read(self, scratch: Path) -> list[Sample]:
        left, right = np.load(scratch / f"{self.name}.npy")
        outlines = [Outline.from_json(o) for o in files.read_json(scratch / f"{self.name}.json")]
        return [Sample(left, right, zed_mini(self.size_wh), outlines)]


@dataclass(frozen=True)
class StoredScene:
    """A data set's first labelled pairs, timed together."""

    path: Path
    large: bool = False

    @property
    def name(self) -> str:
        return f"{len(self._pairs())} pairs of {self.path.name}"

    def write(self, scratch: Path) -> None:
        """The pairs are on disk already."""

    def read(self, scratch: Path) -> list[Sample]:
        return [
            Sample(pair.image("left"), pair.image("right"), pair.rig, pair.outlines() or [])
            for pair in self._pairs()
            if pair.rig
        ]

    def _pairs(self) -> list[StoredPair]:
        usable = [p for p in Dataset.open(self.path).pairs() if p.is_stereo and p.rig and p.outlines()]
        if not usable:
            raise ToolkitError(f"{self.path} has no labelled pair with a calibration: add one to time it.")
        return usable[:_MAX_PAIRS]


BenchScene = SimulatedScene | StoredScene
SIMULATED = (
    SimulatedScene("backdrop", (1280, 720)),
    SimulatedScene("backdrop", (1920, 1080)),
    SimulatedScene("pine", (1920, 1080)),
    SimulatedScene("pine", (4096, 2304), large=True),
)


def use_dataset(path: Path) -> None:
    os.environ[_DATASET_VARIABLE] = str(path.absolute())


def scenes() -> list[BenchScene]:
    if path := os.environ.get(_DATASET_VARIABLE):
        return [StoredScene(Path(path))]
    return list(SIMULATED)


def over(scene: BenchScene, scratch: Path, work: Callable[[Sample], object]) -> Callable[[], object]:
    """The work to time: `work` on each of the scene's pairs, which are read beforehand."""
    samples = scene.read(scratch)
    return lambda: [work(sample) for sample in samples]
