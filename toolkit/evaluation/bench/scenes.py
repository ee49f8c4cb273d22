"""Simulated pairs for the positioning benchmarks, written once and read by each contestant."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolkit.annotations.outline import BRANCH, Outline
from toolkit.base import files
from toolkit.base.arrays import Array
from toolkit.camera.rig import StereoRig, zed_mini
from toolkit.evaluation.bench import paper_script

_SEED = 7


@dataclass(frozen=True)
class BenchScene:
    kind: str
    size_wh: tuple[int, int]
    large: bool = False

    @property
    def name(self) -> str:
        return "{} {}x{}".format(self.kind, *self.size_wh)

    @property
    def rig(self) -> StereoRig:
        return zed_mini(self.size_wh)

    @property
    def peer_disparities(self) -> int:
        """The script's 128 at 1080p, which reach in to 0.69 m, and the same reach at other sizes."""
        return 16 * max(1, round(8 * self.rig.fx_px / zed_mini().fx_px))

    def write(self, scratch: Path) -> None:
        from toolkit.datasets.simulator.shot import simulate

        shot = simulate(_SEED, distance_m=1.5, kind=self.kind, rig=self.rig)
        np.save(scratch / f"{self.name}.npy", np.array([shot.left, shot.right]))
        files.write_json(scratch / f"{self.name}.json", [o.to_json() for o in shot.outlines["left"]])

    def read(self, scratch: Path) -> tuple[Array, Array, list[Outline]]:
        left, right = np.load(scratch / f"{self.name}.npy")
        return left, right, [Outline.from_json(o) for o in files.read_json(scratch / f"{self.name}.json")]

    def run_script(self, left: Array, right: Array, outlines: list[Outline]) -> list[float]:
        """The peer's distances."""
        disparity = paper_script.disparity_px(left, right, self.peer_disparities)
        polygons = [max(outline.rings, key=len) for outline in outlines if outline.label == BRANCH]
        return [paper_script.distance_m(disparity, p, self.rig.fx_px * self.rig.baseline_m) for p in polygons]


SCENES = (
    BenchScene("backdrop", (1280, 720)),
    BenchScene("backdrop", (1920, 1080)),
    BenchScene("pine", (1920, 1080)),
    BenchScene("pine", (4096, 2304), large=True),
)
