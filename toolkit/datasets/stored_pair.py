"""One pair's folder, read on demand."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from toolkit.annotations.outline import Outline
from toolkit.base import files, images
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.calibration import read_calibration
from toolkit.camera.pair import read_views
from toolkit.camera.rig import StereoRig
from toolkit.datasets.records import (
    VIEWS,
    OutlinesRecord,
    PairRecord,
    Reference,
    ReferencesRecord,
    Split,
    View,
)

RECORD, RIG, REFERENCES, DISPARITY = "pair.json", "rig.json", "references.json", "disparity.pfm"
SYNC_STATE = "labelstudio.json"


@dataclass(frozen=True, eq=False)
class StoredPair:
    """Two views, or a single left one. Outlines and references are in the pixels of the stored images."""

    folder: Path
    record: PairRecord

    @classmethod
    def read(cls, folder: Path) -> StoredPair:
        return cls(folder, files.read_model(folder / RECORD, PairRecord))

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def split(self) -> Split | None:
        return self.record.split

    @property
    def set_distance_m(self) -> float | None:
        return self.record.set_distance_m

    @property
    def size_wh(self) -> tuple[int, int]:
        return self.record.size_wh

    @property
    def views(self) -> tuple[View, ...]:
        return tuple(view for view in VIEWS if view in self.record.images)

    @property
    def is_stereo(self) -> bool:
        return "right" in self.record.images

    @cached_property
    def rig(self) -> StereoRig | None:
        """None for single views, and for rectified pairs that came without a calibration."""
        return read_calibration(self.folder / RIG) if (self.folder / RIG).exists() else None

    def image_path(self, view: View = "left") -> Path:
        if view not in self.record.images:
            raise ToolkitError(f"{self.folder} has no {view} view: this needs stereo pairs.")
        return self.folder / self.record.images[view]

    def image(self, view: View = "left") -> Array:
        """(H, W, 3) RGB uint8 as it was added: raw where the rig is raw."""
        return images.read_image(self.image_path(view))

    def images(self) -> tuple[Array, Array]:
        """The left and the right `image`, decoded at the same time."""
        return read_views(self.image_path("left"), self.image_path("right"))

    def outlines_path(self, view: View) -> Path:
        return self.folder / f"{view}.outlines.json"

    def outlines(self, view: View = "left", *, drafts: bool = False) -> list[Outline] | None:
        """The view's outlines: None where it is unlabelled, and empty where it shows no wood.

        A test view with model-labelled outlines counts as unlabelled, unless `drafts` asks for them.
        """
        path = self.outlines_path(view)
        if not path.exists():
            return None
        try:
            outlines = [Outline.from_json(o) for o in files.read_model(path, OutlinesRecord).outlines]
        except TypeError as error:
            raise ToolkitError(f"{path} holds something that is no outline ({error}): mend it.") from error
        if self.split == "test" and not drafts and any(o.model_labelled for o in outlines):
            return None
        return outlines

    @property
    def references(self) -> list[Reference]:
        """The references as stored. `branch_references` ties them to outlines, as depths."""
        path = self.folder / REFERENCES
        return files.read_model(path, ReferencesRecord).references if path.exists() else []

    @property
    def has_disparity(self) -> bool:
        return (self.folder / DISPARITY).exists()

    def disparity_px(self) -> Array | None:
        """(H, W) float32 true disparity of the rectified left view, NaN where unknown."""
        return images.read_pfm(self.folder / DISPARITY) if self.has_disparity else None

    def layer(self, name: str) -> Array | None:
        """An (H, W) uint8 or uint16 map of the rectified left view, such as "occlusion"; or RGB."""
        path = self.folder / "layers" / f"{name}.png"
        if not path.exists():
            return None
        values = images.read_image(path, unchanged=True)
        return values if values.ndim == 2 else images.read_image(path)
