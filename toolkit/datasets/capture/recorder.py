"""Checks shots and stores the good ones."""

import uuid
from datetime import datetime
from functools import cached_property
from pathlib import Path

from toolkit.camera.sources.source import Frame, FrameSource, Pace
from toolkit.datasets.capture.checks import Review, review
from toolkit.datasets.capture.plan import Plan
from toolkit.datasets.similar import pixel_digest
from toolkit.datasets.store import Dataset, StoredPair


class Recorder:
    """`saved` lists this capture's pairs. The data set is not created before the first of them."""

    def __init__(self, path: Path, source: FrameSource, plan: Plan, burst: bool) -> None:
        self._path, self._source, self._plan = path, source, plan
        self._run = uuid.uuid4().hex[:8]
        one_scene = burst and source.pace is not Pace.ON_DEMAND
        self._group = plan.group or (f"burst-{self._run}" if one_scene else None)
        self._stored: dict[str, StoredPair] = {}
        self.saved: list[StoredPair] = []
        Dataset.check_place(path)

    @cached_property
    def _dataset(self) -> Dataset:
        return Dataset.create(self._path)

    def earlier(self, frame: Frame) -> StoredPair | None:
        """The pair that an earlier capture made of this frame of a recording. Its burst then goes on."""
        if self._source.pace is not Pace.RECORDED or not Dataset.exists(self._path):
            return None
        pair = self._dataset.find([pixel_digest(frame.left), pixel_digest(frame.right)])
        details = (pair and pair.record.capture) or {}
        if pair is None or (details.get("source"), details.get("position_s")) != (
            self._source.name,
            frame.position_s,
        ):
            return None
        if not self.saved:
            self._group = self._plan.group or pair.record.group
        return pair

    def review(self, frame: Frame) -> Review:
        """The frame's findings, against everything stored so far, by other captures too."""
        names = self._dataset.names() if Dataset.exists(self._path) else []
        self._stored = {name: self._stored.get(name) or self._dataset.pair(name) for name in names}
        return review(frame, self._plan.distance_m, list(self._stored.values()))

    def save(self, frame: Frame, result: Review) -> StoredPair | None:
        """The new pair, or None if the data set holds these very pixels already."""
        plan, shot = self._plan, f"{self._run}-{len(self.saved) + 1}"
        pair = self._dataset.add(
            frame.left,
            frame.right,
            frame.rig,
            name=self._name(frame.time),
            set_distance_m=plan.distance_m,
            group=self._group,
            tags=plan.tags,
            capture={
                "shot": shot,
                "source": self._source.name,
                "serial": frame.rig.serial,
                "time": frame.time.isoformat(timespec="milliseconds"),
                "position_s": frame.position_s,
                "exposure": frame.exposure,
                "gain": frame.gain,
                "measures": {name: round(value, 3) for name, value in result.measures.items()},
                "findings": result.findings,
            },
        )
        if (pair.record.capture or {}).get("shot") != shot:
            return None
        self.saved.append(pair)
        return pair

    def _name(self, time: datetime) -> str:
        distance = "" if self._plan.distance_m is None else f"-{self._plan.distance_m:g}m"
        return f"{time:%Y%m%d-%H%M%S}-{len(self.saved) + 1:03d}{distance}"
