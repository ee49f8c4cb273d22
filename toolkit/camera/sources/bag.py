"""A ROS 1 or ROS 2 bag, read without ROS."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.camera.calibration import plausible
from toolkit.camera.formats.ros import rig_from_infos
from toolkit.camera.pair import split_frame
from toolkit.camera.rig import StereoRig
from toolkit.camera.sources import bag_images, bag_topics
from toolkit.camera.sources.source import Frame, Pace, SourceSettings

SUFFIXES = (".bag", ".mcap", ".db3")
# Between two views of one shot. A shaking drone turns 2 ms into a fifth of a pixel of disparity.
MAX_SKEW_S = 0.002
_MAX_WAITING = 30  # images of one camera, for the other's to arrive

Stamped = tuple[float, Any]  # a message and its time in seconds


def is_bag(path: Path) -> bool:
    return (path / "metadata.yaml").is_file() or (path.is_file() and path.suffix.lower() in SUFFIXES)


class RosBag:
    """Pairs the images by their stamps. The calibration is the one given, or else the bag's camera_info."""

    pace = Pace.RECORDED

    def __init__(self, path: Path, settings: SourceSettings) -> None:
        from rosbags.highlevel import AnyReader
        from rosbags.typesys import Stores, get_typestore

        self.name, self._path, self._settings = path.absolute().name, path, settings
        settings.refuse_exposure(self.name)
        with self._reading(), ExitStack() as stack:
            # Bags from before ROS 2 Iron do not define their messages.
            self._bag = stack.enter_context(AnyReader([path], default_typestore=get_typestore(Stores.LATEST)))
            types = {c.topic: c.msgtype for c in self._bag.connections if c.msgcount}
            raw = settings.rig is not None and settings.rig.is_raw
            self._topics = bag_topics.choose_images(types, settings.topics, raw)
            self._rig = settings.rig or self._own_rig(bag_topics.choose_infos(types, self._topics))
            self.duration_s: float | None = self._bag.duration / 1e9
            self._frames = stack.enter_context(closing(self._read_frames()))
            self.close = stack.pop_all().close
        note(f"Reading {' and '.join(self._topics)}")

    def read(self) -> Frame | None:
        with self._reading():
            return next(self._frames, None)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except ToolkitError as error:
            raise ToolkitError(f"{self._path} cannot be used. {error}") from error
        except MemoryError:
            raise
        except Exception as error:  # rosbags passes on the errors of SQLite, struct and each decompressor
            raise ToolkitError(
                f"{self._path} is no sound ROS bag ({error}). If its recording was cut off, mend it with "
                "`rosbag reindex`, `ros2 bag reindex` or `mcap recover`."
            ) from error

    def _messages(self, topics: Sequence[str]) -> Generator[tuple[str, Stamped]]:
        """In the order recorded. A message without a stamp has the time of its recording."""
        connections = [c for c in self._bag.connections if c.topic in topics]
        for connection, recorded_ns, data in self._bag.messages(connections):
            message: Any = self._bag.deserialize(data, connection.msgtype)
            stamp = message.header.stamp
            yield connection.topic, (stamp.sec + stamp.nanosec / 1e9 or recorded_ns / 1e9, message)

    def _own_rig(self, topics: Sequence[str] | None) -> StereoRig:
        if topics is None:
            raise ToolkitError(
                f"It has no left and right camera_info for {' and '.join(self._topics)}: give --calib FILE."
            )
        infos = []
        for topic in topics:
            with closing(self._messages([topic])) as messages:
                infos.append(_as_text(next(messages)[1][1]))
        try:
            rig = plausible(rig_from_infos(infos))
        except ToolkitError as error:
            raise ToolkitError(
                f"{' and '.join(topics)} are no stereo calibration; --calib FILE replaces them. {error}"
            ) from error
        return rig.as_rectified() if bag_topics.is_rectified(self._topics[0]) else rig

    def _shots(self) -> Iterator[Sequence[Stamped]]:
        """A message of each topic, wherever their stamps agree."""
        waiting = {topic: deque[Stamped](maxlen=_MAX_WAITING) for topic in self._topics}
        for topic, stamped in self._messages(self._topics):
            if waiting[topic] and stamped[0] < waiting[topic][-1][0]:  # the camera's clock was set back
                waiting[topic].clear()
            waiting[topic].append(stamped)
            while all(waiting.values()):
                first, *_, last = sorted(2 * list(waiting.values()), key=lambda queue: queue[0][0])
                if last[0][0] - first[0][0] <= MAX_SKEW_S:
                    yield [queue.popleft() for queue in waiting.values()]
                else:
                    first.popleft()

    def _read_frames(self) -> Generator[Frame]:
        count, start_s = 0, None
        for shot in self._shots():
            views = [view for _, message in shot if (view := bag_images.decode(message)) is not None]
            if len(views) < len(shot):
                continue
            left, right = views if len(views) == 2 else split_frame(views[0], f"A frame of {self._topics[0]}")
            size_wh, time_s = (left.shape[1], left.shape[0]), shot[0][0]
            self._settings.check_size(size_wh, self.name, self.pace)
            count, start_s = count + 1, time_s if start_s is None else start_s
            time = datetime.fromtimestamp(time_s, UTC)
            yield Frame(left, right, self._rig.for_size(size_wh), time, time_s - start_s, stamped=True)
        images = sum(c.msgcount for c in self._bag.connections if c.topic in self._topics)
        cause = f"damaged, or have no partner stamped within {1000 * MAX_SKEW_S:g} ms"
        if not count:
            raise ToolkitError(f"All {images} images are {cause}: record with synchronised cameras.")
        if left_out := images - count * len(self._topics):
            note(f"Left out {left_out} of the {images} images of {self.name}: they are {cause}.")


def _as_text(info: Any) -> dict[str, Any]:
    """A CameraInfo as its YAML file would read. ROS 1 names the matrices in capitals."""
    matrices = {name: getattr(info, name if hasattr(info, name) else name.lower()) for name in "DKRP"}
    sizes = {"width": str(info.width), "height": str(info.height), "distortion_model": info.distortion_model}
    return sizes | {name: [repr(float(value)) for value in values] for name, values in matrices.items()}
