"""What `--set` can change about training a stereo network."""

from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, JsonValue

from toolkit.base import files
from toolkit.training.settings import TrainSettings

Supervision = Literal["truth", "self", "nerf", "distil"]
Side = Annotated[int, Field(ge=32, le=4096)]
Share = Annotated[float, Field(ge=0, le=1)]

_PAPERS = Path(__file__).with_name("papers.yaml")
_CPU_CROP_WH = (384, 128)
_FINE_TUNING_SHARE = 0.1


class StereoOptions(BaseModel):
    """The defaults are PSMNet's; papers.yaml has what differs for other networks."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)

    supervision: Supervision = "truth"
    teacher: str | None = Field(None, description="The matcher that labels pairs for distil.")
    cross_check: bool = Field(True, description="Keep only labels that the teacher gives from both views.")

    also: list[str] = Field([], description="Further sets to train on.")
    score_on: str | None = Field(None, description="The set whose test split scores the run.")
    score_size_px: int | None = Field(None, ge=64, le=8192, description="Its --image-size, if not the run's.")
    disparity_scale: float | None = None
    check_labels: bool = Field(True, description="Hold each map against its views.")
    scenes: int = Field(1000, ge=1, le=1_000_000, description="Training scenes of the simulator.")
    overfit: int | None = Field(None, ge=1, description="Train and score on so many fixed crops alone.")

    crop_wh: tuple[Side, Side] = (512, 256)
    crops: int = Field(1, ge=1, le=100_000, description="Of each pair, in each epoch.")
    augment: bool = True
    shift_px: int = Field(0, ge=0, le=512, description="The most that is added to, or taken from, disparity.")
    window_wh: tuple[Side, Side] = Field((512, 256), description="Of each validation and test pair.")
    held_out: int = Field(32, ge=1, description="The most pairs that validation and the test each score.")

    max_disparity_px: int | None = Field(None, ge=4, le=2048)
    network: dict[str, JsonValue] = Field({}, description="Keywords of a new network.")
    head_start: bool = Field(False, description="Random weights that learn to match sooner.")
    frozen: list[str] = Field([], description="Patterns for the names of tensors that do not learn.")
    freeze_norm_after: Share = Field(1.0, description="Batch norm keeps its statistics from then on.")

    loss: Literal["smooth-l1", "l1"] = "smooth-l1"
    loss_weights: list[Annotated[float, Field(ge=0)]] | None = Field(None, description="Of each output.")
    near_weight: float = Field(1.0, gt=0, description="Of labels that stand in front of their surroundings.")
    learning_rate: float = Field(1e-3, gt=0)
    weight_decay: float = Field(0.0, ge=0)
    gradient_clip: float | None = Field(None, gt=0)
    schedule: Literal["drops", "one-cycle"] = "drops"
    drops: list[Share] = Field([], description="Shares of the budget at which the learning rate drops.")
    drop_factor: Share = 0.5
    steps: int | None = Field(None, ge=1, description="A budget in place of --epochs.")
    enough: float | None = Field(None, gt=0, description="Stop once the validation score is below this.")
    precision: Literal["auto", "32-true", "bf16-mixed", "16-mixed"] = "auto"

    def rate_factor(self, progress: float) -> float:
        """The share of `learning_rate` when this share of the budget is spent."""
        if self.schedule == "one-cycle":
            return max(min(0.04 + 96 * progress, (1 - progress) / 0.99), 1e-4)
        return self.drop_factor ** sum(progress >= drop for drop in self.drops)


def read_options(settings: TrainSettings, on_gpu: bool = True) -> StereoOptions:
    """The paper's options, made gentler for fine-tuning and smaller for a processor, then the user's."""
    chosen: dict[str, Any] = dict(files.read_yaml(_PAPERS).get(settings.model, {}))
    if settings.weights is not None:
        rate = StereoOptions(**chosen).learning_rate * _FINE_TUNING_SHARE
        chosen |= {"learning_rate": rate, "freeze_norm_after": 0}
    if not on_gpu:
        chosen["crop_wh"] = _CPU_CROP_WH
    return files.validate(chosen | settings.options, StereoOptions, f"--set for {settings.model}")
