"""The trainer seam: what a task's `train(job)` is given."""

from dataclasses import dataclass
from pathlib import Path

from toolkit.annotations.labelset import LabelSet
from toolkit.base.errors import ToolkitError
from toolkit.training.settings import TrainSettings

FRAMES_FOLDER = ".frames"
"""In a run folder: what a trainer prepares from the data, and reuses after a kill."""


@dataclass(frozen=True)
class Job:
    """All that a trainer is given.

    It leaves the weights that did best on the validation split in `folder`, and keeps a last
    checkpoint there from which it resumes. `data` is the data set's folder.
    """

    settings: TrainSettings
    folder: Path
    data: Path

    @property
    def weights(self) -> Path | None:
        """What to fine-tune, if anything."""
        return self.settings.weights

    def diverged(self, epoch: int) -> ToolkitError:
        """The error for a loss that stopped being a number in `epoch`, counted from 1."""
        return ToolkitError(
            f"The loss of {self.settings.model} became NaN in epoch {epoch}. Checkpoints of "
            f"earlier epochs are kept in {self.folder}. Start a new run with a lower learning "
            "rate (--set, see its page in docs/) or a larger --batch."
        )

    def download_failed(self, what: str, error: BaseException) -> ToolkitError:
        """The error for starting weights that could not be fetched."""
        return ToolkitError(
            f"Could not download {what} ({error}). Check the connection, or fetch the file "
            "elsewhere and give it with --weights, or train with --from-scratch."
        )


@dataclass(frozen=True)
class TrainJob(Job):
    """A segmentor's job, for `toolkit.training.<family>.trainer.train`: it has the labelled images too."""

    train: LabelSet
    val: LabelSet

    @property
    def long_side_px(self) -> int:
        """Of the largest training image."""
        return max(max(image.size_wh) for image in self.train.images)
