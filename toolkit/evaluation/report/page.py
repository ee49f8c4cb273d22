"""Chooses what the report shows, and fills its template."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from toolkit.evaluation.branch_errors import Row
from toolkit.evaluation.flights import figures
from toolkit.evaluation.measure import PairResult
from toolkit.evaluation.protocol import LABELS, TRACE
from toolkit.evaluation.report.template import pipeline_name, render
from toolkit.evaluation.summary import Pipeline, pipeline_of
from toolkit.positioning.branch import REASONS

_WORST_CASES = 4
MAX_SCENES = 8
_MAX_DISTANCES = 6  # set distances that get a worked example
_CURVE_POINTS = 400


def render_report(results: dict[str, Any], outcomes: Sequence[PairResult]) -> str:
    """One HTML page that needs no other file."""
    by_name = {outcome.name: outcome for outcome in outcomes}
    rows: dict[Pipeline, list[Row]] = defaultdict(list)
    for outcome in outcomes:
        for row in outcome.rows:
            rows[pipeline_of(row)].append(row)
    shown = {TRACE, *list(results["protocol"]["fusions"])[:1]}
    main = {pipeline: group for pipeline, group in rows.items() if pipeline[2] in shown}
    examples = _examples(main, by_name)
    scenes = _scenes(outcomes)
    return render(
        "report.html",
        results=results,
        labels=LABELS,
        flight_figures=figures(results["flights"]) if "flights" in results else [],
        overall=[line for line in results["summary"] if line["set_distance_m"] is None],
        distances=sorted({line["set_distance_m"] for line in results["summary"]} - {None}),
        origins=_origins(rows),
        refusals={p: Counter(r.status for r in group if r.outcome == "refused") for p, group in main.items()},
        reasons={str(status): reason for status, reason in REASONS.items()},
        examples=examples,
        worst={pipeline: cases for pipeline, group in main.items() if (cases := _worst(group, by_name))},
        scene_names=[scene.name for scene in scenes],
        charts={
            "curves": [curve for pipeline, group in main.items() if (curve := _curve(pipeline, group))],
            "histograms": [_histogram(example) for example in examples],
            "scenes": [scene.solids for scene in scenes],
        },
    )


def _origins(rows: dict[Pipeline, list[Row]]) -> dict[str, float]:
    """Where the references came from, and the widest tolerance of each source in mm."""
    origins: dict[str, float] = {}
    for row in (row for group in rows.values() for row in group if row.reference_origin):
        origins[str(row.reference_origin)] = max(
            origins.get(str(row.reference_origin), 0), row.tolerance_mm or 0
        )
    return origins


def _case(row: Row, by_name: dict[str, PairResult]) -> dict[str, Any]:
    outcome, number = by_name[row.pair], str(row.branch)
    return {
        "row": row,
        "photo": outcome.photos[number],
        "depth": outcome.depth_views[row.matcher][number] if row.matcher else None,
        "found": outcome.found_paths.get(row.segmentor, {}).get(number),
    }


def _miss_mm(row: Row) -> float | None:
    """The size of the error, or failing a reference, of the gap to the set distance."""
    if row.error_mm is not None:
        return abs(row.error_mm)
    return row.distance_m and row.set_distance_m and 1000 * abs(row.distance_m - row.set_distance_m)


def _ranked(rows: list[Row]) -> list[Row]:
    """Measured, labelled branches from best to worst; by error alone where any has one."""
    measured = [row for row in rows if row.outcome == "measured" and row.branch is not None]
    scored = [row for row in measured if row.error_mm is not None]
    return sorted(scored or measured, key=lambda row: _miss_mm(row) or 0)


def _worst(rows: list[Row], by_name: dict[str, PairResult]) -> list[dict[str, Any]]:
    return [_case(row, by_name) for row in _ranked(rows)[::-1][:_WORST_CASES] if _miss_mm(row) is not None]


def _examples(main: dict[Pipeline, list[Row]], by_name: dict[str, PairResult]) -> list[dict[str, Any]]:
    """For each matcher and set distance, the labelled branch with the median error."""
    examples = []
    for (segmentor, matcher, _), rows in main.items():
        if segmentor == LABELS and matcher:
            for distance_m in sorted({row.set_distance_m for row in rows}, key=lambda d: d or 0)[
                :_MAX_DISTANCES
            ]:
                if ranked := _ranked([row for row in rows if row.set_distance_m == distance_m]):
                    examples.append(_case(ranked[len(ranked) // 2], by_name))
    return examples


def _histogram(example: dict[str, Any]) -> dict[str, Any]:
    row, depth = example["row"], example["depth"]
    return {"x": depth["bins_m"], "y": depth["counts"], "found": row.distance_m, "truth": row.reference_m}


def _curve(pipeline: Pipeline, rows: list[Row]) -> dict[str, Any] | None:
    """The share of all referenced branches that were measured to within each error."""
    sizes = np.sort([abs(row.error_mm) for row in rows if row.error_mm is not None])
    if not len(sizes):
        return None
    kept = np.linspace(0, len(sizes) - 1, min(len(sizes), _CURVE_POINTS)).astype(int)
    shares = 100 * (kept + 1) / sum(row.reference_m is not None for row in rows)
    return {
        "name": pipeline_name(pipeline),
        "x": sizes[kept].round(3).tolist(),
        "y": shares.round(2).tolist(),
    }


def _scenes(outcomes: Sequence[PairResult]) -> list[PairResult]:
    """The first pairs in which something was traced, the fullest in front."""
    traced = [(len(o.solids["meshes"]), o) for o in outcomes if o.solids and o.solids["meshes"]]
    return [outcome for _, outcome in sorted(traced[:MAX_SCENES], key=lambda item: -item[0])]
