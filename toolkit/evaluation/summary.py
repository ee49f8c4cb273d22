"""Statistics over branches, for each pipeline and set distance."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from toolkit.base.arrays import Array, median
from toolkit.evaluation.branch_errors import Row

CLOSE_MM = 10.0
GROSS_MM = 30.0
RESAMPLES = 1000
_Z = 1.96
_MAD_TO_SIGMA = 1.4826

Pipeline = tuple[str, str | None, str]


@dataclass(frozen=True)
class Cost:
    """One pipeline's time on one pair, shared stages included, and whether that pair has labels."""

    set_distance_m: float | None
    segmentor: str
    matcher: str | None
    method: str
    cpu_s: float
    wall_s: float
    labelled: bool = True


def pipeline_of(item: Row | Cost) -> Pipeline:
    return item.segmentor, item.matcher, item.method


def summarise(rows: Sequence[Row], costs: Sequence[Cost], seed: int) -> list[dict[str, Any]]:
    """The lines of summary.csv: each pipeline over all pairs (`set_distance_m` None), then by distance."""
    groups: dict[tuple[Pipeline, float | None], tuple[list[Row], list[Cost]]] = defaultdict(lambda: ([], []))
    for cost in costs:
        for distance_m in {None, cost.set_distance_m}:
            groups[pipeline_of(cost), distance_m][1].append(cost)
    for row in rows:
        for distance_m in {None, row.set_distance_m}:
            groups[pipeline_of(row), distance_m][0].append(row)
    order = list(dict.fromkeys(pipeline for pipeline, _ in groups))
    return [
        dict(zip(("segmentor", "matcher", "method"), pipeline, strict=True))
        | {"set_distance_m": distance_m}
        | _counts(group, labelled=not spent or any(cost.labelled for cost in spent))
        | _distance_errors(group, seed)
        | _without_references(group)
        | _pose_errors(group)
        | {"cpu_s": median(c.cpu_s for c in spent), "wall_s": median(c.wall_s for c in spent)}
        for (pipeline, distance_m), (group, spent) in sorted(
            groups.items(), key=lambda item: (order.index(item[0][0]), item[0][1] or 0)
        )
    ]


def _counts(rows: list[Row], labelled: bool) -> dict[str, Any]:
    outcomes = Counter(row.outcome for row in rows)
    by_labels = {
        "missed": outcomes["missed"],
        "false": outcomes["false"],
        "false_with_distance": sum(r.outcome == "false" and r.distance_m is not None for r in rows),
    }
    return {
        "branches": len(rows) - outcomes["false"],
        "measured": outcomes["measured"],
        "refused": outcomes["refused"],
        **(by_labels if labelled else dict.fromkeys(by_labels)),
    }


def _distance_errors(rows: list[Row], seed: int) -> dict[str, Any]:
    referenced = sum(row.reference_m is not None for row in rows)
    scored = [row for row in rows if row.error_mm is not None]
    errors = np.array([row.error_mm for row in scored], float)
    sizes = np.abs(errors)
    close = int((sizes <= CLOSE_MM).sum())
    estimates = bootstrap(errors, [row.pair for row in scored], seed)
    estimates["within_10mm"] = wilson(close, referenced)
    fields: dict[str, Any] = {"with_reference": referenced}
    for name, triple in estimates.items():
        fields |= dict(zip((name, f"{name}_low", f"{name}_high"), triple, strict=True))
    # A refused or missed branch ranks behind every error, so it may leave a percentile undefined.
    ranked = np.concatenate([sizes, np.full(referenced - len(sizes), np.inf)])
    for name, percent in (("median_of_all_mm", 50), ("p95_of_all_mm", 95)):
        defined = referenced and np.isfinite(np.percentile(ranked, percent, method="higher"))
        fields[name] = float(np.percentile(np.minimum(ranked, sizes.max()), percent)) if defined else None
    covered = [abs(r.error_mm or 0) <= 2 * r.sigma_mm for r in scored if r.sigma_mm is not None]
    return fields | {
        "over_30mm": int((sizes > GROSS_MM).sum()) if referenced else None,
        "within_2_sigma": float(np.mean(covered)) if covered else None,
    }


def _without_references(rows: list[Row]) -> dict[str, Any]:
    """A branch need not lie at its scene's set distance, so neither figure is an error."""
    measured = [(r.distance_m, r.set_distance_m) for r in rows if r.outcome == "measured" and r.distance_m]
    gaps_mm = [1000 * (found - stated) for found, stated in measured if stated]
    values = np.array(gaps_mm or [1000 * found for found, _ in measured])
    spread = _MAD_TO_SIGMA * float(np.median(np.abs(values - np.median(values)))) if len(values) > 1 else None
    return {"gap_to_set_distance_mm": median(gaps_mm), "spread_mm": spread}


def _pose_errors(rows: list[Row]) -> dict[str, Any]:
    judged = [row.false_cut for row in rows if row.false_cut is not None]
    return {
        "axis_error_mm": median(row.axis_error_mm for row in rows),
        "diameter_error_mm": median(r.diameter_error_mm and abs(r.diameter_error_mm) for r in rows),
        "true_cuts": sum(row.has_true_cut for row in rows),
        "cuts_found": sum(row.cut_error_mm is not None for row in rows),
        "false_cuts": sum(judged) if judged else None,
        "cut_error_mm": median(row.cut_error_mm for row in rows),
        "cut_angle_deg": median(row.cut_angle_deg for row in rows),
    }


def bootstrap(errors_mm: Array, pairs: Sequence[str], seed: int) -> dict[str, tuple[float | None, ...]]:
    """Bias, median and 95th percentile, each with its 95% interval.

    Whole pairs are resampled, since the branches of one pair share its faults.
    """
    names = ("bias_mm", "median_mm", "p95_mm")
    if not len(errors_mm):
        return dict.fromkeys(names, (None, None, None))
    order = np.argsort(np.abs(errors_mm))
    errors, pair_of = errors_mm[order], np.unique(pairs, return_inverse=True)[1][order]
    count = pair_of.max() + 1
    draws = np.random.default_rng(seed).multinomial(count, np.full(count, 1 / count), RESAMPLES)
    copies = np.vstack([np.ones(count), draws]).astype(np.int32)[:, pair_of]
    ranks = copies.cumsum(axis=1, dtype=np.int32)

    def percentile(share: float) -> Array:
        place = share * (ranks[:, -1:] - 1)
        below, above = (np.abs(errors)[(ranks <= whole(place)).sum(axis=1)] for whole in (np.floor, np.ceil))
        return below + (above - below) * (place[:, 0] % 1)

    def with_interval(values: Array) -> tuple[float | None, ...]:
        interval = np.percentile(values[1:], (2.5, 97.5)).tolist() if count > 1 else (None, None)
        return float(values[0]), *interval

    statistics = copies @ errors / ranks[:, -1], percentile(0.5), percentile(0.95)
    return dict(zip(names, map(with_interval, statistics), strict=True))


def wilson(hits: int, count: int) -> tuple[float | None, ...]:
    """A share and its 95% interval, which stays open at 0 and at 100%."""
    if not count:
        return None, None, None
    middle = (hits + _Z**2 / 2) / (count + _Z**2)
    reach = _Z * float(np.sqrt(hits * (count - hits) / count + _Z**2 / 4)) / (count + _Z**2)
    return hits / count, max(middle - reach, 0.0), min(middle + reach, 1.0)
