"""What an evaluation compares. The defaults are what `bt evaluate` runs."""

from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, model_validator

from toolkit.base import defaults
from toolkit.base.errors import ToolkitError
from toolkit.datasets.splits import splits_named
from toolkit.positioning.settings import FusionSettings, Sampling
from toolkit.stereo.matcher import DEFAULT_MATCHER, Matcher, build_matcher
from toolkit.stereo.sgbm import with_preprocessing

LABELS = "labels"  # the segmentor's name where the labelled outlines stand in for one
TRACE = "trace"
STEREO_TASKS = ("stereo", "joint")  # whose finished runs are matchers


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class MatcherChoice(Strict):
    """A matcher's name, run folder or weights file, and for SGBM its pre-processing."""

    stereo: str
    preprocess: str | None = None

    @property
    def name(self) -> str:
        return self.stereo if self.preprocess is None else f"{self.stereo} ({self.preprocess})"

    @model_validator(mode="before")
    @classmethod
    def _plain_name(cls, value: object) -> object:
        return {"stereo": value} if isinstance(value, str) else value

    def build(self) -> Matcher:
        return with_preprocessing(build_matcher(self.stereo), self.preprocess)


class FusionChoice(Strict):
    """`FusionSettings`, with null for no MAD filter."""

    sampling: Sampling = FusionSettings.sampling
    spacing_px: float = FusionSettings.spacing_px
    neighbours: int = FusionSettings.neighbours
    mad_k: float | None = FusionSettings.mad_k

    @property
    def settings(self) -> FusionSettings:
        mad_k = float("inf") if self.mad_k is None else self.mad_k
        return FusionSettings(self.sampling, self.spacing_px, self.neighbours, mad_k)


FUSIONS = {
    "centroid": FusionChoice(),
    "polygon": FusionChoice(sampling="polygon"),
    "centroid, no MAD": FusionChoice(mad_k=None),
    "all pixels, no MAD": FusionChoice(sampling="polygon", mad_k=None),
}


class Protocol(Strict):
    """Every segmentor is run with the tracer, and with every matcher and fusion.

    Attributes:
        split: "all" suits models that were not trained on this data set.
        count: how many of the split's pairs, shared among the set distances; None for all.
        segmentors: None for the shipped model and the data set's finished runs. The labelled outlines
            are always scored.
        matchers: None for the paper's and the data set's finished runs.
        seed: of the bootstrap.
    """

    split: Literal["train", "val", "test", "all"] = "test"
    count: Annotated[int, Field(gt=0)] | None = None
    segmentors: list[str] | None = None
    matchers: list[MatcherChoice] | None = None
    fusions: dict[Annotated[str, Field(min_length=1)], FusionChoice] = FUSIONS
    trace: bool = True
    nearest_m: Annotated[float, Field(gt=0)] = defaults.NEAREST_M
    reach_m: Annotated[float, Field(gt=0)] = defaults.REACH_M
    seed: Annotated[int, Field(ge=0)] = 0

    @model_validator(mode="before")
    @classmethod
    def _whole_pipeline(cls, value: object) -> object:
        if isinstance(value, dict) and value.get("stage") == "stereo":
            raise ToolkitError(
                "This protocol scores matchers alone: run `bt evaluate stereo --protocol FILE`."
            )
        return value

    @property
    def splits(self) -> tuple[str, ...]:
        return splits_named(self.split)

    def only(self, methods: list[str]) -> "Protocol":
        """The protocol with just these of its methods."""
        for name in methods:
            if name != TRACE and name not in self.fusions:
                known = ", ".join(f"'{method}'" for method in (TRACE, *self.fusions))
                raise ToolkitError(f"There is no method '{name}'. Choose from {known}.")
        fusions = {name: self.fusions[name] for name in methods if name != TRACE}
        return self.model_copy(update={"trace": TRACE in methods, "fusions": fusions})


PAPER_MATCHER = MatcherChoice(stereo=DEFAULT_MATCHER)
