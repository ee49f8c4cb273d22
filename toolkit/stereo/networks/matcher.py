"""A PyTorch network as a matcher."""

import psutil
import torch

from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.stereo.choice import Choice
from toolkit.stereo.learned import LearnedMatcher, note_once
from toolkit.stereo.networks.raft import RaftStereo
from toolkit.stereo.networks.volumes import VolumeNetwork
from toolkit.stereo.networks.weights import load_network

_SLOW_PIXELS = 300_000


class NetworkMatcher(LearnedMatcher):
    """Runs in 32-bit floats, on a GPU if there is one."""

    def __init__(self, choice: Choice) -> None:
        super().__init__(str(choice.path))
        self._device = torch.device("cuda" if torch.cuda.is_available() else "cpu")
        self.network = load_network(choice.path, choice.name, **choice.options).to(self._device)
        self._read_range()

    def limit(self, max_disparity_px: int) -> None:
        super().limit(max_disparity_px)
        if isinstance(self.network, VolumeNetwork) and not self.network.fixed_range:
            self.network.set_range(max_disparity_px)
            self._read_range()

    def _read_range(self) -> None:
        self.max_disparity_px = (
            None if isinstance(self.network, RaftStereo) else self.network.max_disparity_px
        )

    def predict(self, left: Array, right: Array) -> Array:
        height, width = left.shape[:2]
        too_large = ToolkitError(
            f"{self.network.name} needs about {self.network.working_bytes(height, width) / 1e9:.1f} GB for a "
            f"{width}x{height} pair, and less is free: use smaller images, a smaller max-disparity, or a "
            "lighter network such as raft-stereo-realtime."
        )
        if self._device.type == "cpu":
            if self.network.working_bytes(height, width) > psutil.virtual_memory().available:
                raise too_large
            if height * width > _SLOW_PIXELS:
                note_once(f"{self.network.name} runs on the CPU, where a large pair can take minutes.")
        views = [
            torch.tensor(view.copy(), device=self._device).movedim(-1, 0)[None] for view in (left, right)
        ]
        try:
            with torch.inference_mode(), torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
                return self.network(*views)[-1][0].cpu().numpy()
        except torch.OutOfMemoryError as error:
            raise too_large from error
