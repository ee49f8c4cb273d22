"""One evaluation of matchers, from sets of pairs to a folder of results."""

import shutil
from collections.abc import Iterable, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

from toolkit.base import console, files
from toolkit.base.errors import ToolkitError
from toolkit.datasets.stereo.plausible import check_some
from toolkit.evaluation import outputs
from toolkit.evaluation.machine import describe_machine
from toolkit.evaluation.outputs import BRANCHES, REPORT, RESULTS, SUMMARY
from toolkit.evaluation.report.template import render
from toolkit.evaluation.stereo import maps
from toolkit.evaluation.stereo.field import Course, choose_course, load_field, open_sets, spread_pairs
from toolkit.evaluation.stereo.measure import Judge, PairScores
from toolkit.evaluation.stereo.monocular_check import DEPTH_RANGE_M
from toolkit.evaluation.stereo.protocol import StereoProtocol
from toolkit.evaluation.stereo.published import published_figures
from toolkit.evaluation.stereo.summary import D1_COLUMNS, pixel_figures, rank_matchers

FORMAT = "branch-toolkit-stereo-evaluation"
PAIRS = "pairs.csv"
OUTPUTS = REPORT, RESULTS, SUMMARY, PAIRS, BRANCHES
_BRANCH_COLUMNS = (
    "pair",
    "set_distance_m",
    "matcher",
    "branch",
    "status",
    "distance_m",
    "reference_m",
    "error_mm",
)
_BEYOND_RANGE_SHARE = 0.002


def evaluate_stereo(protocol: StereoProtocol, out: Path) -> dict[str, Any]:
    """Writes `OUTPUTS` into `out` and returns the results. A killed run resumes at its next pair."""
    outputs.check_folder(out, FORMAT, OUTPUTS)
    _ = protocol.fusion.settings
    if protocol.monocular and not protocol.pictures:
        raise ToolkitError("The monocular check is made of pictures: set `pictures` to 1 or more.")
    sets = open_sets(protocol)
    field = load_field(protocol, list(sets.values()))
    courses = [choose_course(console.printable(n), whole, protocol, field) for n, whole in sets.items()]
    for course in courses:
        check_some(course.pairs.with_disparity(), 3)
    results: dict[str, Any] = {
        "format": FORMAT,
        "protocol": protocol.model_dump(mode="json"),
        "versions": outputs.versions("torch", "transformers"),
        "machine": describe_machine(),
        "left_out": field.left_out,
    }
    judge, scored = Judge(protocol, field), []
    for course in courses:
        settings = results, course.name, course.fingerprint, course.split, field.sources
        key = outputs.run_key(settings, field.sources)
        scored.append(_score(course, judge, protocol.pictures, out / outputs.PROGRESS / key))
    results["sets"] = [_describe(c, pairs, protocol.seed) for c, pairs in zip(courses, scored, strict=True)]
    results["published"] = published_figures() if protocol.published else []
    _write(out, results, scored)
    shutil.rmtree(out / outputs.PROGRESS)
    return results


def _score(course: Course, judge: Judge, pictures: int, progress: Path) -> list[PairScores]:
    pictured, scores = spread_pairs(course.pairs, pictures), []
    for index, entry in enumerate(console.track(course.pairs.entries, f"Scoring {course.name}")):
        saved = progress / f"{index}.json"
        if saved.exists():
            scores.append(PairScores.restored(files.read_json(saved)))
        else:
            scores.append(judge.score(entry, index in pictured))
            files.write_json(saved, scores[-1], indent=False)
    if all(pair.fault for pair in scores):
        shutil.rmtree(progress)
        raise ToolkitError(f"No pair of {course.name} can be scored. {scores[0].name}: {scores[0].fault}")
    return scores


def _describe(course: Course, pairs: Sequence[PairScores], seed: int) -> dict[str, Any]:
    kept = [pair for pair in pairs if not pair.fault]
    lines, ranked_by = rank_matchers(kept, seed)
    checked = sorted((pair for pair in kept if pair.monocular), key=lambda pair: pair.set_distance_m or 0)
    return {
        "name": course.name,
        "path": course.pairs.path,
        "layouts": sorted({entry.layout for entry in course.pairs.entries}),
        "fingerprint": course.fingerprint,
        "split": course.split,
        "pairs": len(kept),
        "simulated_pairs": sum(entry.simulated for entry in course.pairs.entries),
        "largest_size_wh": max(list(pair.size_wh) for pair in kept),
        "skipped_pairs": {pair.name: pair.fault for pair in pairs if pair.fault},
        "notes": _notes(course, kept, lines),
        "ranked_by": ranked_by,
        "matchers": lines,
        "monocular": [
            {"pair": pair.name, "set_distance_m": pair.set_distance_m}
            | {key: value for key, value in (pair.monocular or {}).items() if key != "pictures"}
            for pair in checked
        ],
    }


def _notes(course: Course, pairs: Sequence[PairScores], lines: Sequence[dict[str, Any]]) -> list[str]:
    notes = []
    if course.seen_by:
        notes.append(f"Not held out: {', '.join(course.seen_by)} learnt from pairs of this set.")
    if not any(entry.has_truth for entry in course.pairs.entries):
        notes.append("No pair has true disparity or reference distances, so accuracy is unknown.")
    elif course.without_truth:
        notes.append(f"Pairs without truth are left out: {course.without_truth}.")
    if any(pair.from_tubes for pair in pairs):
        notes.append(
            "Where there is no true map, branch pixels are scored against each branch's true axis and "
            "radius, which know of no needle in front."
        )
    masked = sum(any("fg" in attempt.errors for attempt in pair.attempts.values()) for pair in pairs)
    if 0 < masked < len(pairs):
        notes.append(f"D1's bg and fg count only the {masked} of {len(pairs)} pairs that mark a foreground.")
    pixels = max(max(line["pixels"], line["branch_pixels"]) for line in lines)
    beyond = {name: sum(pair.attempts[name].beyond_range for pair in pairs) for name in pairs[0].attempts}
    if short := [name for name, count in beyond.items() if pixels and count / pixels > _BEYOND_RANGE_SHARE]:
        notes.append(
            f"Up to {max(beyond.values()) / pixels:.1%} of the true disparities lie beyond the search of "
            f"{', '.join(short)}: raise --max-disparity."
        )
    return notes


def _write(out: Path, results: dict[str, Any], scored: Sequence[Sequence[PairScores]]) -> None:
    report = render(
        "stereo.html",
        results=results,
        pairs=[sorted(pairs, key=lambda pair: pair.set_distance_m or 0) for pairs in scored],
        d1_columns=list(D1_COLUMNS),
        ramp=maps.ramp(),
        error_colours=maps.ERROR_COLOURS,
        depth_range_m=DEPTH_RANGE_M,
    )
    by_pair, by_branch = [], []
    for described, pairs in zip(results["sets"], scored, strict=True):
        for pair, (name, attempt) in ((p, item) for p in pairs for item in p.attempts.items()):
            place = {"set": described["name"], "pair": pair.name, "matcher": name}
            times = {} if attempt.fault else {"cpu_s": attempt.cpu_s, "wall_s": attempt.wall_s}
            by_pair.append(place | pixel_figures(attempt.errors) | times | {"error": attempt.fault})
            by_branch += [place | asdict(row) for row in attempt.rows]
    lines = [{"set": each["name"]} | line for each in results["sets"] for line in each["matchers"]]
    files.write_json(out / RESULTS, results)
    _write_table(out / SUMMARY, lines[0], lines)
    fullest = max(by_pair, key=len)
    _write_table(out / PAIRS, fullest, by_pair)
    _write_table(out / BRANCHES, ("set", *_BRANCH_COLUMNS), by_branch)
    files.write_bytes(out / REPORT, report.encode(errors="replace"))


def _write_table(path: Path, columns: Iterable[str], lines: Iterable[dict[str, Any]]) -> None:
    header = list(columns)
    files.write_csv(path, header, (outputs.rounded(map(line.get, header)) for line in lines))
