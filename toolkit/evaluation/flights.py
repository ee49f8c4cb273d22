"""The tracker on held-out simulated flights, beside single frames."""

import os
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass
from typing import Any

from toolkit.base import console
from toolkit.camera.alignment import PairError
from toolkit.camera.rig import zed_mini
from toolkit.camera.sources.source import SourceSettings
from toolkit.datasets.simulator.flight import APPROACH_FRAMES, Flight, Moment
from toolkit.evaluation.flight_scores import Observation, score_flights
from toolkit.evaluation.machine import describe_machine
from toolkit.positioning.branch import Branch
from toolkit.positioning.locator import Locator
from toolkit.positioning.tracking.tracker import Tracker, warm_up

FIRST_HELD_OUT = 1000  # the tracker is developed on the seeds below
_KINDS = ("pine", "broadleaf", "backdrop", "pine", "indoor")
_DRAWN_AT_ONCE = 8


@dataclass(frozen=True)
class FlightPlan:
    """`count` flights of `frames` each. Short ones are spread over the approach, from far to near."""

    count: int = 3
    frames: int = APPROACH_FRAMES
    seed: int = 0
    resolution: str = "1080p"
    hard: bool = False
    seg: str | None = None

    def first_frame(self, flight: int) -> int:
        return round(max(APPROACH_FRAMES - self.frames, 0) * (flight + 0.5) / self.count)


GLIMPSE = FlightPlan(count=1, frames=20)  # what plain `bt evaluate` has time for


def evaluate_flights(plan: FlightPlan) -> dict[str, Any]:
    """The plan, a `FlightScore`'s fields, and the speed of tracking, with rendering left out."""
    rig = zed_mini(SourceSettings(plan.resolution).mode.size_wh)
    trial = _Trial(Locator(rig, seg=plan.seg), plan)
    score = score_flights(map(trial.observe, range(plan.count)), rig.size_wh)
    return {"plan": asdict(plan), **asdict(score)} | {
        "frames_per_s": score.frames / trial.wall_s,
        "cpu_ms_per_frame": 1000 * trial.cpu_s / score.frames,
        "single_frames_per_s": score.frames / trial.single_wall_s,
        "searched": trial.searches / score.frames,
        "machine": describe_machine(),
    }


def figures(results: dict[str, Any]) -> list[tuple[str, str | None, str | None]]:
    """What `evaluate_flights` gave, as rows of a name, the tracker's figure and that of single frames."""

    def shown(value: float | None, form: str) -> str | None:
        return None if value is None else format(value, form)

    both = (
        ("visible branches measured", "reported", ".1%"),
        ("visible cuts given", "cuts_reported", ".1%"),
        ("distances on no branch", "false", "d"),
        ("distances off by over 5 cm", "wrong", "d"),
        ("distance error, median mm", "distance_median_mm", ".2f"),
        ("cut error, median mm", "cut_median_mm", ".2f"),
        ("cut error, RMS mm", "cut_rms_mm", ".2f"),
        ("cut jitter, median mm", "jitter_median_mm", ".2f"),
        ("cut jitter, RMS mm", "jitter_mm", ".2f"),
    )
    switches = f"{results['switches']} in {results['branch_frames']}"
    return [
        ("identity switches in branch-frames", switches, None),
        ("identity switches per 1,000", shown(results["switches_per_1000"], ".2f"), None),
        *(
            (name, shown(results["tracked"][key], f), shown(results["single"][key], f))
            for name, key, f in both
        ),
        ("frames a second", f"{results['frames_per_s']:.1f}", f"{results['single_frames_per_s']:.1f}"),
    ]


class _Trial:
    """Flies the plan's flights, and adds up the time that the tracker and single frames take."""

    def __init__(self, locator: Locator, plan: FlightPlan) -> None:
        self._locator, self._plan = locator, plan
        _ = locator.segmentor
        self.wall_s = self.cpu_s = self.single_wall_s = 0.0
        self.searches = 0

    def observe(self, number: int) -> Iterator[Observation]:
        plan, tracker = self._plan, Tracker(self._locator)
        seed, kind = (FIRST_HELD_OUT + number, plan.seed), _KINDS[number % len(_KINDS)]
        flight = Flight(seed, kind=kind, rig=self._locator.rig, hard=plan.hard)
        moments = _drawn(flight, range(plan.first_frame(number), plan.first_frame(number) + plan.frames))
        for moment in console.track(moments, f"Flight {number + 1} of {plan.count}", plan.frames):
            if not self.wall_s:
                warm_up(self._locator, *moment.views)
            started_s, cpu_s = time.perf_counter(), time.process_time()
            tracked = _track(tracker, moment)
            self.cpu_s += time.process_time() - cpu_s
            between_s = time.perf_counter()
            single = self._locate(moment)
            self.wall_s += between_s - started_s
            self.single_wall_s += time.perf_counter() - between_s
            self.searches += tracker.searched
            outlines = dict(zip(moment.branch_ids, moment.shot.branch_outlines, strict=True))
            yield Observation(outlines, moment.references, tracked, single)

    def _locate(self, moment: Moment) -> list[Branch]:
        try:
            return self._locator(*moment.views)
        except PairError:
            return []


def _track(tracker: Tracker, moment: Moment) -> list[Branch]:
    try:
        return tracker(*moment.views, moment.time_s)
    except PairError:
        return tracker.lose_all()


def _drawn(flight: Flight, indices: range) -> Iterator[Moment]:
    """Rendered on all cores, a batch at a time, so that nothing renders while the tracker is timed."""
    with ThreadPoolExecutor(min(os.cpu_count() or 1, _DRAWN_AT_ONCE)) as pool:
        for start in range(0, len(indices), _DRAWN_AT_ONCE):
            yield from list(pool.map(flight.moment, indices[start : start + _DRAWN_AT_ONCE]))
