"""Starting or resuming a joint run."""

from pathlib import Path

from toolkit.base.errors import ToolkitError
from toolkit.datasets.stereo.sets import StereoSet
from toolkit.segmentation.models import JOINT, RIDGE
from toolkit.segmentation.segmentor import find_weights
from toolkit.training.joint.plan import make_plan
from toolkit.training.launch import train_run
from toolkit.training.runs import Run
from toolkit.training.settings import TrainSettings
from toolkit.training.tasks import require_loop


def check_model(name: str) -> None:
    if name.lower() != JOINT.package:
        raise ToolkitError(f"`bt train joint` has one model, joint, and no '{name}': leave the name out.")


def train_joint(settings: TrainSettings, data: StereoSet, out: Path | None = None) -> Run:
    """The finished run. Its weights may be joint's or ridge's: a run, a file, or either name."""
    check_model(settings.model)
    weights = None
    if settings.weights is not None:
        family, weights = find_weights(settings.weights)
        if family not in (JOINT, RIDGE):
            raise ToolkitError(f"{weights} holds {family.package} weights: give joint's or ridge's.")

    def check() -> str:
        require_loop()
        return str(make_plan(settings, data))

    settings = settings.model_copy(update={"model": JOINT.package, "weights": weights})
    return train_run("joint", settings, data, out, check)
