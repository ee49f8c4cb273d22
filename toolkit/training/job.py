"""The trainer seam: `toolkit.training.<family>.trainer.train(job)`."""

from dataclasses import dataclass
from pathlib import Path

from toolkit.annotations.labelset import LabelSet
from toolkit.base.errors import ToolkitError
from toolkit.datasets.store import Dataset
from toolkit.training.settings import TrainSettings


@dataclass(frozen=True)
class TrainJob:
    """All that a trainer is given.

    It leaves its family's `weights_name` in `folder`, picked on `val`, and keeps a last
    checkpoint there from which it resumes. `weights` is the file to fine-tune, if any.
    """

    settings: TrainSettings
    folder: Path
    dataset: Dataset
    train: LabelSet
    val: LabelSet
    weights: Path | None = None

    @property
    def long_side_px(self) -> int:
        """Of the largest training image."""
        return max(max(image.size_wh) for image in self.train.images)

    def diverged(self, epoch: int) -> ToolkitError:
        """The error for a loss that stopped being a number in `epoch`, counted from 1."""
        return ToolkitError(
            f"The loss of {self.settings.model} became NaN in epoch {epoch}. Checkpoints of "
            f"earlier epochs are kept in {self.folder}. Start a new run with a lower learning "
            "rate (--set, see docs/segmentors.md) or a larger --batch."
        )

    def download_failed(self, what: str, error: BaseException) -> ToolkitError:
        """The error for starting weights that could not be fetched."""
        return ToolkitError(
            f"Could not download {what} ({error}). Check the connection, or fetch the file "
            "elsewhere and give it with --weights, or train with --from-scratch."
        )
