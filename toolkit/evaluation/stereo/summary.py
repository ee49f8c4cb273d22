"""A set's table: one line for each matcher, best first."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from toolkit.base.arrays import median
from toolkit.evaluation.stereo.measure import Attempt, PairScores
from toolkit.evaluation.summary import summarise
from toolkit.stereo.metrics import DisparityErrors

D1_COLUMNS = {f"d1_{part}{seen}": part + seen for seen in ("_noc", "") for part in ("bg", "fg", "all")}
_DISTANCE_COLUMNS = ("bias_mm", "median_mm", "median_mm_low", "median_mm_high", "p95_mm", "within_10mm")
_RANKED_BY = ("branch_bad2", "d1_all", "distance_median_mm")


def pixel_figures(errors: Mapping[str, DisparityErrors]) -> dict[str, Any]:
    """The whole frame's figures, KITTI's six D1 and the branch pixels'. None where the truth lacks a mask."""
    nothing = DisparityErrors()
    frame, branch = errors.get("all", nothing), errors.get("branch", nothing)
    return {
        "pixels": frame.pixels,
        **{name: value for name, value in frame.figures().items() if name != "d1"},
        **{name: errors.get(region, nothing).figures()["d1"] for name, region in D1_COLUMNS.items()},
        "branch_pixels": branch.pixels,
        **{f"branch_{name}": value for name, value in branch.figures().items()},
    }


def rank_matchers(pairs: Sequence[PairScores], seed: int) -> tuple[list[dict[str, Any]], str | None]:
    """The lines, and the column that ranks them. A matcher that failed on any pair gets no figures."""
    lines = [_line(name, [pair.attempts[name] for pair in pairs], seed) for name in pairs[0].attempts]
    column = next((key for key in _RANKED_BY if any(line[key] is not None for line in lines)), None)
    if column:
        lines.sort(key=lambda line: np.inf if line[column] is None else line[column])
    ranks = [n if column and line[column] is not None else None for n, line in enumerate(lines, 1)]
    return [{"rank": rank} | line for rank, line in zip(ranks, lines, strict=True)], column


def _line(name: str, attempts: Sequence[Attempt], seed: int) -> dict[str, Any]:
    fault = next((attempt.fault for attempt in attempts if attempt.fault), None)
    attempts = () if fault else attempts
    pooled: dict[str, DisparityErrors] = {}
    for region, errors in (item for attempt in attempts for item in attempt.errors.items()):
        pooled[region] = pooled.get(region, DisparityErrors()) + errors
    rows = [row for attempt in attempts for row in attempt.rows]
    distance = summarise(rows, [], seed)[0] if rows else {}
    return {
        "matcher": name,
        **pixel_figures(pooled),
        "branches": len(rows),
        "branches_measured": distance.get("measured", 0),
        **{f"distance_{key}": distance.get(key) for key in _DISTANCE_COLUMNS},
        "distance_unchecked_median_mm": median([abs(e) for a in attempts for e in a.unchecked_mm]),
        "cpu_s": median([attempt.cpu_s for attempt in attempts]),
        "wall_s": median([attempt.wall_s for attempt in attempts]),
        "error": fault,
    }
