"""What every stereo network is to its callers."""

from typing import Any, ClassVar

from torch import Tensor, nn
from torch.nn.functional import pad

from toolkit.base.errors import ToolkitError
from toolkit.stereo.networks.lean import channels_last, precise
from toolkit.stereo.networks.table import IMAGENET_MEAN, IMAGENET_STD

_WIDEST_RANGE_PX = 4096
Margins = tuple[int, int, int, int]  # left, right, top, bottom


class StereoNetwork(nn.Module):
    """Takes views of any size. A subclass writes `estimate`, for views that are scaled and padded.

    Attributes:
        name, options: what `build_network` needs to build it again.
        max_disparity_px: it is trained on, and can find, disparities below this.
    """

    multiple: ClassVar[int] = 16  # of the sides that `estimate` gets
    head_weights: ClassVar[tuple[float, ...]] = (1.0,)  # of its maps in the loss, the final one last

    def __init__(self, max_disparity_px: int = 192) -> None:
        super().__init__()
        if not 1 <= max_disparity_px <= _WIDEST_RANGE_PX:
            raise ToolkitError(
                f"A network's range cannot be {max_disparity_px} px: give 1 to {_WIDEST_RANGE_PX}."
            )
        self.max_disparity_px = max_disparity_px
        self.name = ""
        self.options: dict[str, Any] = {}

    def forward(self, left: Tensor, right: Tensor) -> list[Tensor]:
        """(N, H, W) disparities in px of (N, 3, H, W) RGB views, 0 to 255.

        The final map is the last, and in eval mode the only one.
        """
        height, width = left.shape[-2:]
        margins = self.margins(height, width)
        maps = self.estimate(self.prepare(left, margins), self.prepare(right, margins))
        x, _, y, _ = margins
        return [found[:, y : y + height, x : x + width] for found in (maps if self.training else maps[-1:])]

    def estimate(self, left: Tensor, right: Tensor) -> list[Tensor]:
        """(N, H, W) disparities at the size of the prepared views."""
        raise NotImplementedError

    def margins(self, height: int, width: int) -> Margins:
        return 0, -width % self.multiple, -height % self.multiple, 0

    def prepare(self, view: Tensor, margins: Margins) -> Tensor:
        """The view in ImageNet's scale, padded with its mean."""
        view = precise(view)
        mean, std = (view.new_tensor(values).view(3, 1, 1) for values in (IMAGENET_MEAN, IMAGENET_STD))
        return channels_last(pad((view - mean) / std, margins))

    def loss_weights(self, count: int) -> list[float]:
        """The weight in the loss of each of the `count` maps that `forward` gave."""
        return list(self.head_weights[-count:])

    def working_bytes(self, height: int, width: int) -> int:
        """About the memory that inference on one pair takes."""
        return 10 * height * width * self.max_disparity_px
