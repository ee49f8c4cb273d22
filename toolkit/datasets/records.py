"""The JSON files of a data set, as checked models. datasets/README.md describes them."""

from __future__ import annotations

from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field

FORMAT = "branch-toolkit-dataset"
VERSION = 1
SIMULATOR = "simulator"  # as a reference's origin, and as a pair's source tag

View = Literal["left", "right"]
Split = Literal["train", "val", "test"]
VIEWS: tuple[View, ...] = ("left", "right")
SPLITS: tuple[Split, ...] = ("train", "val", "test")

Positive = Annotated[float, Field(gt=0)]
Share = Annotated[float, Field(ge=0, le=1)]
Point = tuple[float, float, float]


class Record(BaseModel):
    """Immutable and finite. Fields that a later release added survive a rewrite."""

    model_config = ConfigDict(frozen=True, allow_inf_nan=False, extra="allow")


class SplitRule(Record):
    """The shares of new pairs that are held out; the rest train."""

    val: Share = 0.1
    test: Share = 0.2
    seed: int = 0


class DatasetRecord(Record):
    """dataset.json."""

    format: str
    version: int
    splits: SplitRule = SplitRule()


class PairRecord(Record):
    """pair.json."""

    size_wh: tuple[Annotated[int, Field(gt=0)], Annotated[int, Field(gt=0)]]
    images: dict[View, Annotated[str, Field(pattern=r"^(left|right)\.(png|jpg)$")]]
    digests: dict[View, str]
    thumbnail: Annotated[str, Field(pattern=r"^[0-9a-f]{288}$")]
    sources: dict[View, str] = {}
    set_distance_m: Positive | None = None
    group: str | None = None
    split: Split | None = None
    tags: dict[str, str] = {}
    capture: dict[str, Any] | None = None


class OutlinesRecord(Record):
    """left.outlines.json and right.outlines.json."""

    outlines: list[dict[str, Any]]


class CutReference(Record):
    """The true cut of a branch, in the rectified left camera."""

    point_m: Point
    direction: Point
    diameter_mm: Positive


class Reference(Record):
    """What is known about one branch, independently of our stereo.

    at_px: a point on the branch in the stored left image, in polygon pixels. It ties the
        reference to whichever outline covers it, so relabelling loses nothing.
    kind: a depth runs along the optical axis, a range along the straight line to the branch.
    origin: where the figure comes from: tape, lidar, simulator, disparity.
    zero_m: the point it was measured from, in the rectified left camera.
    axis_m, radius_m: the middle of the wood and its radius there, root first.
    """

    at_px: tuple[float, float]
    distance_m: Positive
    kind: Literal["depth", "range"] = "depth"
    origin: str = "unstated"
    tolerance_m: Annotated[float, Field(ge=0)] = 0.0
    zero_m: Point = (0.0, 0.0, 0.0)
    diameter_mm: Positive | None = None
    axis_m: tuple[Point, ...] | None = None
    radius_m: tuple[float, ...] | None = None
    root_m: Point | None = None
    cut: CutReference | None = None

    @property
    def settles_cut(self) -> bool:
        """Whether it is known if there is a cut. Only the simulator's silence means that there is none."""
        return self.cut is not None or self.origin == SIMULATOR


class ReferencesRecord(Record):
    """references.json."""

    references: list[Reference]
