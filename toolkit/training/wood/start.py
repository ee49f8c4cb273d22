"""The checks before a wood run starts."""

from pathlib import Path

from toolkit.base.errors import ToolkitError
from toolkit.datasets.rgbd import wood_pairs
from toolkit.datasets.store import Dataset
from toolkit.occlusion.models import find_weights
from toolkit.training.launch import train_run
from toolkit.training.runs import Run
from toolkit.training.settings import TrainSettings
from toolkit.training.tasks import require_loop
from toolkit.training.wood.options import read_options


def train_wood(settings: TrainSettings, dataset: Dataset, out: Path | None) -> Run:
    """The finished run. The same call again resumes it."""
    read_options(settings)
    if settings.weights:
        settings = settings.model_copy(update={"weights": find_weights(settings.weights)})

    def check() -> str:
        require_loop()
        train, val = (len(wood_pairs(dataset, split)) for split in ("train", "val"))
        if not (train and val):
            raise ToolkitError(
                f"{dataset.path} has {train} training and {val} validation frames, and training needs both: "
                "add frames of more trees."
            )
        return f"{train} training and {val} validation frames"

    return train_run("wood", settings, dataset, out, check)
