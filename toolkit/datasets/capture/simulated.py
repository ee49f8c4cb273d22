"""The simulator as a frame source, to rehearse a capture or a flight without a camera."""

from itertools import count

from toolkit.camera.rig import StereoRig, zed_mini
from toolkit.camera.sources.source import Frame, Pace, SourceSettings
from toolkit.datasets.simulator.flight import APPROACH_FRAMES, FPS, fly
from toolkit.datasets.simulator.shot import check_request, simulate

_STREAM = 7  # keeps these scenes apart from those of `bt dataset simulate`


class SimulatedCamera:
    """Scenes `first`, `first + 1` and so on of a seed."""

    name = "simulator"
    pace = Pace.ON_DEMAND
    duration_s: float | None = None

    def __init__(self, settings: SourceSettings, distance_m: float | None, seed: int, first: int) -> None:
        self._rig = _rig(settings)
        check_request(distance_m, None, self._rig)
        self._distance_m, self._seed, self._scenes = distance_m, seed, count(first)

    def read(self) -> Frame:
        seed = (self._seed, _STREAM, next(self._scenes))
        shot = simulate(seed, distance_m=self._distance_m, rig=self._rig)
        assert shot.right is not None
        return Frame(shot.left, shot.right, shot.rig)

    def close(self) -> None:
        """The simulator holds nothing."""


class SimulatedFlight:
    """A flight in a pine stand, played as a recording: one approach, or `frames` of flying to and fro."""

    name = "simulator"
    pace = Pace.RECORDED

    def __init__(self, settings: SourceSettings, seed: int, frames: int | None = None) -> None:
        frames = frames or APPROACH_FRAMES
        self.duration_s: float | None = frames / FPS
        self._moments = fly(seed, frames, kind="pine", rig=_rig(settings))

    def read(self) -> Frame | None:
        if (moment := next(self._moments, None)) is None:
            return None
        return Frame(*moment.views, moment.shot.rig, position_s=moment.time_s)

    def close(self) -> None:
        """The simulator holds nothing."""


def _rig(settings: SourceSettings) -> StereoRig:
    settings.refuse_exposure("the simulator")
    if settings.rig is None:
        return zed_mini(settings.mode.size_wh)
    own_size = settings.resolution is None and settings.rig.size_stated
    return settings.rig if own_size else settings.rig.for_size(settings.mode.size_wh)
