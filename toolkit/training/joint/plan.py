"""What a joint run starts from and learns on. It is settled, without PyTorch, before the run begins."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from toolkit.annotations.labelset import LabelSet
from toolkit.base import files
from toolkit.base.errors import ToolkitError
from toolkit.datasets.stereo.sets import StereoSet
from toolkit.training.segmentors import training_splits
from toolkit.training.settings import TrainSettings

_STAND_IN_PAIRS = 60
_SIMULATED_VAL = 20


class JointOptions(BaseModel):
    """What `--set` can change."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    encoder: Literal["trained", "frozen"] = Field("trained", description="frozen: ridge stays as it is.")
    learning_rate: float | None = Field(None, gt=0)
    simulator_pairs: int = Field(0, ge=0, description="Learn disparity on so many new scenes.")


@dataclass(frozen=True)
class Plan:
    """The train and val splits of each task. Pairs are a set, or a number of scenes to simulate."""

    options: JointOptions
    pairs: tuple[StereoSet, StereoSet] | tuple[int, int]
    outlines: tuple[LabelSet, LabelSet] | None

    def __str__(self) -> str:
        train, val = (split if isinstance(split, int) else len(split) for split in self.pairs)
        simulated = " new simulated" * isinstance(self.pairs[0], int)
        text = f"disparity from {train} training and {val} validation{simulated} pairs"
        if self.outlines is None:
            return f"{text}, and no outlines: the encoder and the masks stay as they are"
        return "{}, and outlines from {} and {} images".format(text, *(len(s.images) for s in self.outlines))


def make_plan(settings: TrainSettings, data: StereoSet) -> Plan:
    """Outlines without disparity get simulated pairs beside them, or the encoder would forget stereo."""
    options = files.validate(settings.options, JointOptions, "--set for joint")
    outlines = None
    if options.encoder == "trained" and data.dataset and data.dataset.labelled_images().images:
        outlines = training_splits(data.dataset)
    if settings.from_scratch and outlines is None:
        raise ToolkitError(
            f"--from-scratch needs outlines in {data.path} and an encoder that is not frozen, or the masks "
            "would stay random. Leave it out; `--weights ridge` starts a new stereo head."
        )
    train, val = (data.of_split(split).with_disparity() for split in ("train", "val"))
    if count := options.simulator_pairs or (_STAND_IN_PAIRS if outlines and not (train and val) else 0):
        return Plan(options, (count, min(count, _SIMULATED_VAL)), outlines)
    if not (train and val):
        raise ToolkitError(
            f"{data.path} has {len(train)} training and {len(val)} validation pairs with a true disparity "
            "map, and no outlines to learn from. Add either, or give --set simulator_pairs=300."
        )
    return Plan(options, (train, val), outlines)
