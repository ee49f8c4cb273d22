"""The simulator as a frame source, to rehearse a capture without a camera."""

from itertools import count

from toolkit.camera.rig import zed_mini
from toolkit.camera.sources.source import Frame, Pace, SourceSettings
from toolkit.datasets.simulator.shot import check_request, simulate

_STREAM = 7  # keeps these scenes apart from those of `bt dataset simulate`


class SimulatedCamera:
    """Scenes `first`, `first + 1` and so on of a seed."""

    name = "simulator"
    pace = Pace.ON_DEMAND
    duration_s: float | None = None

    def __init__(self, settings: SourceSettings, distance_m: float | None, seed: int, first: int) -> None:
        settings.refuse_exposure("the simulator")
        size_wh = settings.mode.size_wh
        self._rig = settings.rig.for_size(size_wh) if settings.rig else zed_mini(size_wh)
        check_request(distance_m, None, self._rig)
        self._distance_m, self._seed, self._scenes = distance_m, seed, count(first)

    def read(self) -> Frame:
        seed = (self._seed, _STREAM, next(self._scenes))
        shot = simulate(seed, distance_m=self._distance_m, rig=self._rig)
        assert shot.right is not None
        return Frame(shot.left, shot.right, shot.rig)

    def close(self) -> None:
        """The simulator holds nothing."""
