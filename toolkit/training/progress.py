"""Progress of a training loop that is driven by somebody else's callbacks."""

from collections.abc import Iterator

from toolkit.base.console import note, track


class EpochProgress:
    """A bar within each epoch, and a line after it."""

    def __init__(self) -> None:
        self._title = ""
        self._steps: Iterator[int] = iter(())

    def start(self, epoch: int, epochs: int, steps: int) -> None:
        """Begins `epoch`, counted from 1."""
        self._title = f"Epoch {epoch} of {epochs}"
        self._steps = track(range(steps), self._title)
        self.step()

    def step(self) -> None:
        """One batch is done."""
        next(self._steps, None)

    def end(self, loss: float, box_map: float, mask_map: float) -> None:
        """The epoch's checkpoint is saved. The scores are of the validation split, from 0 to 100."""
        for _ in self._steps:
            pass
        note(f"{self._title}: loss {loss:.3f}, validation box mAP {box_map:.1f}, mask mAP {mask_map:.1f}")
