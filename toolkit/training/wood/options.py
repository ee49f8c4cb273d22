"""What `--set` can change in `bt train wood`. No PyTorch is imported here."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

from toolkit.base import files
from toolkit.base.errors import ToolkitError
from toolkit.occlusion.models import PAD_PX, Inputs, find_architecture
from toolkit.training.settings import TrainSettings

_REGRESSION = ("mse", "rmse", "log-rmse", "smooth-l1", "adaptive-smooth-l1", "mse-ce")
LOSSES = {
    "mask": ("cross-entropy", "dice", "focal", "tversky"),
    "regression": _REGRESSION,
    "mixture": ("mixture", *_REGRESSION),
}


class WoodOptions(BaseModel):
    """None leaves a value to the model, or to the weights that are fine-tuned."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    loss: str | None = None
    input: Inputs | None = None
    width: float | None = Field(None, ge=0.0625, le=2, description="The share of the paper's channels.")
    imagenet: bool = Field(False, description="Start wood-lite from its encoder, not the shipped weights.")
    optimiser: Literal["adamw", "muon"] | None = None
    learning_rate: float | None = Field(None, gt=0)
    steps: int | None = Field(None, ge=1, description="A budget in place of --epochs.")
    window_px: int | None = Field(None, ge=2 * PAD_PX, le=2048, multiple_of=PAD_PX)
    augment: bool = Field(True, description="False leaves out all sim-to-real augmentation.")
    crop_share: float = Field(0.4, ge=0, le=1, description="Of samples that are cropped and enlarged.")
    coarse_share: float = Field(0.15, ge=0, le=1, description="Of samples with eight levels of depth.")
    disguise_share: float = Field(0.5, ge=0, le=1, description="Of samples with other bark or optics.")
    val_frames: int = Field(140, ge=1, description="The most that are scored, evenly spread.")


def read_options(settings: TrainSettings) -> WoodOptions:
    """The options, with the loss filled in; refuses what does not fit the model."""
    architecture = find_architecture(settings.model)
    options = files.validate(settings.options, WoodOptions, f"--set for {settings.model}")
    loss, allowed = options.loss or architecture.loss, LOSSES[architecture.kind]
    if loss not in allowed:
        raise ToolkitError(f"{settings.model} has no loss {loss!r}: choose from {', '.join(allowed)}.")
    lite = architecture.kind == "mixture"
    if lite and options.width not in (None, 1):
        raise ToolkitError(f"{settings.model} has one width: leave out --set width.")
    if options.imagenet and (settings.from_scratch or settings.weights or not lite):
        raise ToolkitError("--set imagenet=true is for wood-lite, without --weights or --from-scratch.")
    return options.model_copy(update={"loss": loss})
