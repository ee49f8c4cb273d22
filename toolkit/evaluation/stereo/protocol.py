"""What `bt evaluate stereo` compares."""

from typing import Annotated, Literal

from pydantic import Field

from toolkit.base import defaults
from toolkit.evaluation.protocol import FusionChoice, MatcherChoice, Strict

EVERY_MATCHER = "all"


class StereoProtocol(Strict):
    """Every matcher is run on every set, and each set gets tables of its own.

    Attributes:
        datasets: folders or names of sets; none for the default data set.
        split: None for the test split, or all of a public set that no compared run was trained on.
        count: how many pairs of each set, shared among its set distances; None for all.
        matchers: None for the paper's and the sets' finished runs. "all" is every matcher that has
            weights, and every finished run.
        monocular: models to show beside the matchers. They get no distance and no rank.
        max_disparity_px: how far to search, in place of `nearest_m` or a quarter of the width.
        truth_below_px: leaves out pixels of larger true disparity, as Scene Flow's 192 px custom does.
        pictures: how many pairs of each set the report shows.
        published: also quote the KITTI 2015 figures of the methods' authors.
    """

    stage: Literal["stereo"] = "stereo"
    datasets: list[Annotated[str, Field(min_length=1)]] = Field(default_factory=list)
    split: Literal["train", "val", "test", "all"] | None = None
    count: Annotated[int, Field(gt=0)] | None = None
    matchers: Annotated[list[MatcherChoice], Field(min_length=1)] | None = None
    monocular: list[str] = Field(default_factory=list)
    fusion: FusionChoice = FusionChoice()
    nearest_m: Annotated[float, Field(gt=0)] = defaults.NEAREST_M
    max_disparity_px: Annotated[int, Field(gt=0)] | None = None
    truth_below_px: Annotated[float, Field(gt=0)] | None = None
    disparity_scale: float | None = None
    pictures: Annotated[int, Field(ge=0, le=24)] = 3
    published: bool = False
    seed: Annotated[int, Field(ge=0)] = 0
