"""Where one pair's files are, and how they become a sample."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolkit.annotations.outline import BRANCH
from toolkit.base import images
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.calibration import read_calibration
from toolkit.camera.pair import read_views, rectify_pair
from toolkit.camera.rig import StereoRig
from toolkit.datasets.embedded import is_simulated
from toolkit.datasets.ingest import companions
from toolkit.datasets.ingest.layout import stated_distance_m
from toolkit.datasets.records import Reference, Split
from toolkit.datasets.references import branch_outlines, branch_references, owners, reference_from_disparity
from toolkit.datasets.stereo.sample import StereoSample
from toolkit.datasets.stored_pair import StoredPair

_MIDDLEBURY_OCCLUDED = 128


@dataclass(frozen=True)
class FileEntry:
    """A pair in someone else's layout.

    scene: pairs with the same text share a split. splits: the only ones that its makers allow.
    scale: what a PNG's values are divided by; None for the layout's own.
    visibility: Middlebury's mask0nocc.png or occl.png, KITTI's non-occluded map, or an occlusion mask.
    """

    name: str
    layout: str
    scene: str
    root: Path
    left: Path
    right: Path
    disparity: Path | None = None
    visibility: Path | None = None
    objects: Path | None = None
    splits: tuple[Split, ...] = ("train", "val", "test")
    scale: float | None = None

    simulated = False

    @property
    def has_disparity(self) -> bool:
        return self.disparity is not None

    @property
    def has_truth(self) -> bool:
        return self.has_disparity or self.left.with_name("truth.json").is_file()

    @property
    def set_distance_m(self) -> float | None:
        truth = companions.read_truth(self.left)
        return truth.nominal_m if truth else stated_distance_m(self.root, self.left)

    def read(self) -> StereoSample:
        left, right, rig = _rectified(self.name, *read_views(self.left, self.right), self._rig())
        disparity_px = None
        if self.disparity is not None:
            disparity_px = companions.read_disparity(self.disparity, self.scale or self._own_scale(left))
            if self.scale and self.disparity.suffix == ".pfm":
                disparity_px /= self.scale
        foreground = None if self.objects is None else _levels(self.objects) > 0
        sample = StereoSample(self.name, left, right, disparity_px, self._occluded(), foreground, rig=rig)
        outlines = companions.read_outlines_beside(self.left, sample.size_wh, {}, [])
        if outlines is None:
            return sample
        branches = [outline for outline in outlines if outline.label == BRANCH]
        references: list[Reference | None] = [None] * len(branches)
        if truth := companions.read_truth(self.left):
            known = truth.references(outlines, sample.size_wh)
            owned = dict(zip(owners(known, branches, rig), known, strict=True))
            references = [owned.get(index) for index in range(len(branches))]
        elif disparity_px is not None and rig is not None:
            references = [reference_from_disparity(outline, disparity_px, rig) for outline in branches]
        return sample.labelled(outlines, references)

    def _rig(self) -> StereoRig | None:
        path = companions.find_calibration(self.root, self.left)
        return None if path is None else read_calibration(path)

    def _own_scale(self, left: Array) -> float | None:
        """The old Middlebury maps state none, but each year and size has its own."""
        assert self.disparity is not None
        height, width = left.shape[:2]
        if self.disparity.stem == "disp1":  # 2005 and 2006: full, half and third size
            return max(round(1110 / height), 1)
        if self.disparity.stem == "disp2":  # 2003: full, half and quarter size; or else 2001
            return 1800 / width if width % 450 == 0 else 8
        return 16 if self.disparity.stem.startswith("truedisp") else None

    def _occluded(self) -> Array | None:
        if self.visibility is None:
            return None
        levels = _levels(self.visibility)
        if self.visibility.name == "mask0nocc.png":
            return levels == _MIDDLEBURY_OCCLUDED
        if self.visibility.parent.name == "left":
            return levels > 0
        assert self.disparity is not None
        known = _levels(self.disparity) > 0
        return (levels == 0) & known if known.shape == levels.shape else levels == 0


@dataclass(frozen=True)
class StoredEntry:
    """A pair of one of our data sets."""

    pair: StoredPair

    layout = "branch-toolkit"

    @property
    def name(self) -> str:
        return self.pair.name

    @property
    def simulated(self) -> bool:
        return is_simulated(self.pair)

    @property
    def has_disparity(self) -> bool:
        return self.pair.has_disparity

    @property
    def has_truth(self) -> bool:
        return self.has_disparity or bool(self.pair.references and branch_outlines(self.pair))

    @property
    def set_distance_m(self) -> float | None:
        return self.pair.set_distance_m

    def read(self) -> StereoSample:
        pair = self.pair
        left, right, rig = _rectified(pair.name, pair.image("left"), pair.image("right"), pair.rig)
        occlusion = pair.layer("occlusion")
        occluded = None if occlusion is None else occlusion > 0
        sample = StereoSample(pair.name, left, right, pair.disparity_px(), occluded, rig=rig)
        return sample.labelled(pair.outlines("left"), branch_references(pair))


Entry = FileEntry | StoredEntry


def _rectified(
    name: str, left: Array, right: Array, rig: StereoRig | None
) -> tuple[Array, Array, StereoRig | None]:
    if rig is None:
        return left, right, None
    try:
        pair = rectify_pair(left, right, rig)
    except ToolkitError as error:
        raise ToolkitError(f"{name}: {error}") from error
    return pair.left, pair.right, pair.rig


def _levels(path: Path) -> Array:
    return np.atleast_3d(images.read_image(path, unchanged=True))[..., 0]
