"""Scores wood models on a data set's frames, by seen and unseen tree forms."""

import statistics
import time
from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import Any

from toolkit.base.arrays import spread
from toolkit.base.console import track
from toolkit.base.errors import ToolkitError
from toolkit.datasets.rgbd import NOVELTY, SEEN, UNSEEN, read_frame, wood_pairs
from toolkit.datasets.splits import splits_named
from toolkit.datasets.store import Dataset, StoredPair
from toolkit.occlusion.finder import WoodFinder
from toolkit.occlusion.metrics import REGIONS, WoodErrors, wood_errors

ALL = "all"
HEDGED, DECIDED = "hedged", "decided"

Score = dict[str, Any]


def frames_to_score(dataset: Dataset, split: str, count: int | None = None) -> list[StoredPair]:
    pairs = [pair for name in splits_named(split) for pair in wood_pairs(dataset, name)]
    if not pairs:
        raise ToolkitError(
            f"{dataset.path} has no RGB-D frame in the {split} split: add more, or give --split."
        )
    return spread(pairs, count)


def score_models(finders: Mapping[str, WoodFinder], pairs: Sequence[StoredPair]) -> list[Score]:
    """For each model its size and time, and a line for each of its two maps and each group of forms.

    The paper scores the baseline's decided map and the other models' hedged one. `below_baseline`
    compares each line with the decided map of the best mask model among `finders`.
    """
    totals: dict[str, dict[tuple[str, str], WoodErrors]] = {name: defaultdict(WoodErrors) for name in finders}
    times: dict[str, list[tuple[float, float]]] = defaultdict(list)
    for pair in track(pairs, "Scoring"):
        frame, novelty = read_frame(pair), pair.record.tags.get(NOVELTY)
        for name, finder in finders.items():
            cpu_s, wall_s = time.process_time(), time.perf_counter()
            wood = finder(frame.image, frame.depth_m, frame.focal_px)
            times[name].append((time.process_time() - cpu_s, time.perf_counter() - wall_s))
            for output, depth_m in ((HEDGED, wood.hedged_m), (DECIDED, wood.depth_m)):
                errors = wood_errors(depth_m, frame.wood_m, frame.hidden)
                for forms in (ALL, novelty) if novelty in (SEEN, UNSEEN) else (ALL,):
                    totals[name][output, str(forms)] += errors
    scores = [_score(name, finder, totals[name], times[name]) for name, finder in finders.items()]
    return compared(scores)


def _score(
    name: str,
    finder: WoodFinder,
    totals: Mapping[tuple[str, str], WoodErrors],
    times: list[tuple[float, float]],
) -> Score:
    card = finder.card
    cpu_ms, wall_ms = (
        1000 * statistics.median(column) for column in zip(*times[-max(len(times) - 1, 1) :], strict=True)
    )
    lines = [
        {"map": output, "forms": forms, "as_paper": (output == DECIDED) == (card.architecture.kind == "mask")}
        | {region: errors.region(region) for region in REGIONS}
        | errors.shares()
        for (output, forms), errors in sorted(
            totals.items(), key=lambda item: (item[0][0] != HEDGED, item[0][1])
        )
    ]
    facts = card.model_dump(exclude={"giga_macs"}) | {"gflops": card.giga_macs, "runtime": finder.runtime}
    return {"name": name, **facts, "cpu_ms": cpu_ms, "wall_ms": wall_ms, "frames": len(times), "lines": lines}


def compared(scores: list[Score]) -> list[Score]:
    """The scores, with `below_baseline` set in every line."""
    lines = [line for score in scores for line in score["lines"]]
    baselines = [line for line in lines if line["as_paper"] and line["map"] == DECIDED]
    for line in lines:
        errors_m = [other["skeleton"]["rmse_m"] for other in baselines if other["forms"] == line["forms"]]
        best_m, own_m = min(filter(None, errors_m), default=None), line["skeleton"]["rmse_m"]
        line["below_baseline"] = 1 - own_m / best_m if best_m and own_m is not None else None
    return scores
