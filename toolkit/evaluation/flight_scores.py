"""How well tracked branches agree with a flight's truth, beside single frames."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from toolkit.annotations.outline import Outline
from toolkit.base.arrays import Array, median
from toolkit.datasets.records import Reference
from toolkit.evaluation.pairing import pair_outlines
from toolkit.positioning.branch import Branch

_WRONG_M = 0.05


class Observation(NamedTuple):
    """One frame: the truth by branch number, and what the tracker and a fresh `Locator` call reported."""

    outlines: Mapping[int, Outline]
    references: Mapping[int, Reference]
    tracked: Sequence[Branch]
    single: Sequence[Branch]


@dataclass(frozen=True)
class Side:
    """The tracker's figures, or those of single frames. None where nothing counted.

    reported: the share of visible branch-frames that got a distance. cuts_reported: the same for cuts.
    false: reports with a distance that match no branch. wrong: distances off by over 5 cm.
    The rest count only where both sides gave a value. Jitter is the root mean square of the change in a
    cut's error from one frame to the next, over root 2: a lag counts, and true motion does not.
    """

    reported: float | None
    cuts_reported: float | None
    false: int
    wrong: int
    distance_median_mm: float | None
    cut_median_mm: float | None
    cut_rms_mm: float | None
    jitter_mm: float | None
    jitter_median_mm: float | None


@dataclass(frozen=True)
class FlightScore:
    """switches: times that a branch had another id than when last measured, or an id another branch.

    branch_frames: the tracker's measurements of true branches. visible: all that there were to make.
    cut_frames, cut_steps: how many cuts, and steps between frames, both sides gave.
    """

    frames: int
    visible: int
    branch_frames: int
    switches: int
    switches_per_1000: float | None
    cut_frames: int
    cut_steps: int
    jitter_ratio: float | None
    tracked: Side
    single: Side


Key = tuple[int, int, int]  # flight, true branch, frame


class _Tally:
    """One side's measurements of true branches."""

    def __init__(self) -> None:
        self.ids: dict[Key, int | None] = {}
        self.errors_m: dict[Key, float] = {}
        self.cut_errors_m: dict[Key, Array] = {}
        self.false = 0

    def add(
        self, flight: int, frame: int, seen: Observation, branches: Sequence[Branch], size_wh: tuple[int, int]
    ) -> None:
        measured, numbers = [branch for branch in branches if branch.ok], list(seen.outlines)
        found = [Outline(branch.outline_px) for branch in measured]
        pairs, false = pair_outlines(list(seen.outlines.values()), found, size_wh)
        self.false += len(false)
        for i, j in pairs.items():
            key, branch, truth = (flight, numbers[i], frame), measured[j], seen.references[numbers[i]]
            assert branch.distance_m is not None
            self.ids[key], self.errors_m[key] = branch.id, branch.distance_m - truth.distance_m
            if branch.cut and truth.cut:
                self.cut_errors_m[key] = branch.cut.point_m - truth.cut.point_m

    def switches(self) -> int:
        count = 0
        id_of: dict[tuple[int, int], int | None] = {}
        branch_of: dict[tuple[int, int | None], int] = {}
        for (flight, number, _), given in self.ids.items():
            count += (
                id_of.get((flight, number), given) != given
                or branch_of.get((flight, given), number) != number
            )
            id_of[flight, number], branch_of[flight, given] = given, number
        return count

    def side(self, other: "_Tally", visible: int, true_cuts: int) -> Side:
        errors_mm = [1000 * abs(self.errors_m[key]) for key in self.errors_m.keys() & other.errors_m.keys()]
        cuts, (keys, steps) = self.cut_errors_m, self.common_cuts(other)
        cut_mm = [1000 * float(np.linalg.norm(cuts[key])) for key in keys]
        jitter_mm = [1000 * float(np.linalg.norm(cuts[a] - cuts[b])) / 2**0.5 for a, b in steps]
        return Side(
            reported=len(self.errors_m) / visible if visible else None,
            cuts_reported=len(cuts) / true_cuts if true_cuts else None,
            false=self.false,
            wrong=sum(abs(error_m) > _WRONG_M for error_m in self.errors_m.values()),
            distance_median_mm=median(errors_mm),
            cut_median_mm=median(cut_mm),
            cut_rms_mm=_rms(cut_mm),
            jitter_mm=_rms(jitter_mm),
            jitter_median_mm=median(jitter_mm),
        )

    def common_cuts(self, other: "_Tally") -> tuple[set[Key], list[tuple[Key, Key]]]:
        """Where both gave a cut, and those of them in consecutive frames."""
        keys = self.cut_errors_m.keys() & other.cut_errors_m.keys()
        steps = ((key, (key[0], key[1], key[2] + 1)) for key in sorted(keys))
        return keys, [step for step in steps if step[1] in keys]


def score_flights(flights: Iterable[Iterable[Observation]], size_wh: tuple[int, int]) -> FlightScore:
    """The figures of one or more flights together. Each gives its consecutive frames, with a new tracker."""
    tracked, single = _Tally(), _Tally()
    frames = visible = true_cuts = 0
    for flight, observations in enumerate(flights):
        for frame, seen in enumerate(observations):
            tracked.add(flight, frame, seen, seen.tracked, size_wh)
            single.add(flight, frame, seen, seen.single, size_wh)
            frames, visible = frames + 1, visible + len(seen.references)
            true_cuts += sum(truth.cut is not None for truth in seen.references.values())
    ours, theirs = tracked.side(single, visible, true_cuts), single.side(tracked, visible, true_cuts)
    cuts, steps = tracked.common_cuts(single)
    switches, branch_frames = tracked.switches(), len(tracked.ids)
    return FlightScore(
        frames=frames,
        visible=visible,
        branch_frames=branch_frames,
        switches=switches,
        switches_per_1000=1000 * switches / branch_frames if branch_frames else None,
        cut_frames=len(cuts),
        cut_steps=len(steps),
        jitter_ratio=ours.jitter_mm / theirs.jitter_mm
        if ours.jitter_mm is not None and theirs.jitter_mm
        else None,
        tracked=ours,
        single=theirs,
    )


def _rms(values: list[float]) -> float | None:
    return float(np.sqrt(np.mean(np.square(values)))) if values else None
