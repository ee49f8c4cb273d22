"""What a capture is to take."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from math import isfinite

from toolkit.base.errors import ToolkitError
from toolkit.datasets.capture.checks import CHECKS

INTERVAL_S = 2.0
_DISTANCE_RANGE_M = (0.1, 30.0)


@dataclass(frozen=True)
class Plan:
    """With neither count nor interval_s, a camera's shots are taken at a key press.

    group: pairs of one group share a split. None makes one of an unattended run.
    allow: the checks whose findings do not hold a shot back, or "all".
    """

    distance_m: float | None = None
    count: int | None = None
    interval_s: float | None = None
    tags: Mapping[str, str] = field(default_factory=dict)
    group: str | None = None
    allow: frozenset[str] = frozenset()

    def __post_init__(self) -> None:
        low_m, high_m = _DISTANCE_RANGE_M
        if self.distance_m is not None and not low_m <= self.distance_m <= high_m:
            raise ToolkitError(f"--distance is in metres, {low_m:g} to {high_m:g}, not {self.distance_m:g}.")
        if self.count is not None and self.count < 1:
            raise ToolkitError(f"--count must be at least 1, not {self.count}.")
        if self.interval_s is not None and not (isfinite(self.interval_s) and self.interval_s >= 0):
            raise ToolkitError(f"--interval is in seconds, 0 or more, not {self.interval_s:g}.")
        if unknown := self.allow - {*CHECKS, "all"}:
            raise ToolkitError(f"There is no check {min(unknown)!r}: allow {', '.join(CHECKS)} or all.")

    def holds_back(self, check: str) -> bool:
        return not self.allow & {check, "all"}
