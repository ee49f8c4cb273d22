"""The NeRF-Supervised authors' rendered triplets, in their own layout."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolkit.base import files
from toolkit.base.errors import ToolkitError
from toolkit.base.images import IMAGE_SUFFIXES, read_image
from toolkit.training.stereo.example import Example

WHERE = "stereo_dataset_v1 from https://amsacta.unibo.it/id/eprint/7218"
LEAST_CONFIDENCE = 0.5
_LIST_NAME = "trainingQ.txt"
_DISPARITY_STEPS, _CONFIDENCE_STEPS = 64, 65536
_LARGEST_PX = 512


@dataclass(frozen=True)
class TripletFiles:
    """The network sees the centre and right views. Both maps are the centre's, in 16 bits."""

    outer: Path
    centre: Path
    right: Path
    disparity: Path
    confidence: Path

    @property
    def scene(self) -> Path:
        return self.centre.parent.parent.parent

    def read(self) -> Example:
        outer, centre, right = map(read_image, (self.outer, self.centre, self.right))
        maps = [read_image(path, unchanged=True) for path in (self.disparity, self.confidence)]
        for path, stored in zip((self.disparity, self.confidence), maps, strict=True):
            if stored.dtype != np.uint16 or stored.ndim != 2:
                raise ToolkitError(f"{path} is not a 16-bit grey PNG: take it from the archive again.")
        if {layer.shape[:2] for layer in (outer, right, *maps)} != {centre.shape[:2]}:
            raise ToolkitError(f"The views and maps of {self.right} differ in size: unpack them again.")
        disparity_px = maps[0].astype(np.float32) / _DISPARITY_STEPS
        confidence = maps[1].astype(np.float32) / _CONFIDENCE_STEPS
        disparity_px[
            (confidence <= LEAST_CONFIDENCE) | (disparity_px == 0) | (disparity_px > _LARGEST_PX)
        ] = np.nan
        return Example(str(self.disparity), centre, right, disparity_px, None, confidence, outer)


def find_triplets(root: Path) -> list[TripletFiles]:
    """Those that the authors' list in `root` names, or else all of SCENE/Q/baseline_*/ below it."""
    if (root / _LIST_NAME).is_file():
        return _listed(root / _LIST_NAME)
    found = []
    for rig in sorted(rig for depth in range(4) for rig in root.glob("*/" * depth + "baseline_*")):
        if not (centres := _beside(rig, "center")).is_dir():
            continue
        for outer in sorted(rig.glob("left/[!.]*")):
            if outer.suffix.lower() in IMAGE_SUFFIXES:
                name, png = outer.name, f"{outer.stem}.png"
                paths = (
                    centres / name,
                    rig / "right" / name,
                    rig / "disparity" / png,
                    _beside(rig, "AO") / png,
                )
                found.append(TripletFiles(outer, *paths))
    return found


def _beside(rig: Path, name: str) -> Path:
    """A folder that the baselines of a scene share, unless this one has its own."""
    return rig / name if (rig / name).is_dir() else rig.parent / name


def _listed(path: Path) -> list[TripletFiles]:
    """The list leaves out failed renderings. Scenes that were not downloaded are passed over."""
    root = next((f for f in [path.parent / "training_set"] if f.is_dir()), path.parent)
    lines = [line.split() for line in files.read_text(path).splitlines() if line.strip()]
    if any(len(line) != 5 for line in lines):
        raise ToolkitError(f"{path} needs five paths a line: left, centre, right, disparity and AO.")
    triplets = [TripletFiles(*(root / name for name in line)) for line in lines]
    if not (present := [triplet for triplet in triplets if triplet.centre.parent.is_dir()]):
        raise ToolkitError(f"No scene that {path} names is in {root}: move the list beside the scenes.")
    return present
