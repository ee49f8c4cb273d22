"""Wood scores as tables: on the terminal, and in a folder as JSON, CSV and an HTML report."""

import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from toolkit.base import console, files
from toolkit.base.arrays import spread
from toolkit.camera.rgbd import CUT_OFF_M
from toolkit.datasets.embedded import is_simulated
from toolkit.datasets.rgbd import read_frame
from toolkit.datasets.store import StoredPair
from toolkit.evaluation.machine import describe_machine
from toolkit.evaluation.outputs import REPORT, RESULTS, SUMMARY, check_folder, rounded, versions
from toolkit.evaluation.wood import Score
from toolkit.occlusion.finder import WoodFinder
from toolkit.occlusion.metrics import ERRORS, REGIONS

FORMAT = "branch-toolkit-wood"
_EXAMPLES = 4
_ERROR_NAMES = ("MSE", "RMSE m", "log RMSE", "abs rel", "sq rel")
_SHARES = {
    "hidden_recall": "hidden recall",
    "hidden_recall_at_depth": "and within 10%",
    "visible_recall": "visible recall",
    "precision": "precision",
    "iou": "IoU",
}
_LEGEND = (
    "No wood is scored as 10 m. decided: the map that `bt wood` writes. hedged: the regression map, between "
    "the wood and 10 m where wood is uncertain; its skeleton is wider, which dilutes its errors. "
    "*: as the paper scores this model. GFLOPs are multiply-accumulates at 640x480, as in the paper."
)

Table = tuple[str, list[str], list[list[str]]]


def check_out(out: Path) -> None:
    check_folder(out, FORMAT, (REPORT, RESULTS, SUMMARY))


def _cell(value: float | None, pattern: str) -> str:
    return "-" if value is None or math.isnan(value) else format(value, pattern)


def tables(scores: Sequence[Score]) -> list[Table]:
    """Titles, headers and rows of text."""
    keys = ["model", "map", "forms"]
    lines = [
        ([score["name"], line["map"] + "*" * line["as_paper"], line["forms"]], line)
        for score in scores
        for line in score["lines"]
    ]

    def errors(line: Score, region: str) -> list[str]:
        return [_cell(line[region][name], ".3f") for name in ERRORS]

    skeleton = [
        [
            *key,
            *errors(line, "skeleton"),
            *(_cell(line[n], ".0%") for n in ("below_baseline", "skeleton_share")),
        ]
        for key, line in lines
    ]
    found = [
        [*key, *(_cell(line[name], ".1%") for name in _SHARES), errors(line, "true_wood")[1]]
        for key, line in lines
        if line["map"] == "decided"
    ]
    costs = [
        [
            s["name"],
            s["model"],
            s["inputs"],
            _cell(s["parameters"], ","),
            _cell(s["gflops"], ".1f"),
            _cell(s["cpu_ms"], ".0f"),
            _cell(s["wall_ms"], ".0f"),
            s["runtime"],
        ]
        for s in scores
        if s["lines"]
    ]
    return [
        ("Skeleton", [*keys, *_ERROR_NAMES, "below baseline", "of the image"], skeleton),
        ("Whole image", [*keys, *_ERROR_NAMES], [[*key, *errors(line, "whole")] for key, line in lines]),
        ("Wood found", [*keys, *_SHARES.values(), "RMSE on true wood m"], found),
        (
            "Cost of a frame",
            ["model", "network", "input", "parameters", "GFLOPs", "CPU ms", "wall ms", "runs in"],
            costs,
        ),
    ]


def results(
    scores: Sequence[Score], pairs: Sequence[StoredPair], notes: Sequence[str] = ()
) -> dict[str, Any]:
    remarks = [*notes, *(f"{score['name']} failed: {score['error']}" for score in scores if "error" in score)]
    if simulated := sum(map(is_simulated, pairs)):
        remarks.append(
            f"{simulated} of {len(pairs)} frames are simulated: these are not a real camera's figures."
        )
    if any(pair.split != "test" for pair in pairs):
        remarks.append("Not held out: models may have been trained or chosen on these frames.")
    where = {"dataset": pairs[0].folder.parents[1] if pairs else None, "frames": len(pairs)}
    context = {"machine": describe_machine(), "versions": versions("torch")}
    return {"format": FORMAT, **where, "models": list(scores), "notes": remarks, **context}


def show(content: Mapping[str, Any], as_json: bool) -> None:
    for remark in content["notes"]:
        console.note(remark)
    if as_json:
        console.print_json(content)
        return
    for title, header, rows in tables(content["models"]):
        if rows:
            console.say(f"\n{title}")
            console.table(header, rows)
    if content["models"]:
        console.note(_LEGEND)


def write_report(out: Path, content: Mapping[str, Any], examples: Sequence[Mapping[str, str]] = ()) -> None:
    from toolkit.evaluation.report.template import render

    files.write_json(out / RESULTS, content)
    facts = ("name", "model", "inputs", "parameters", "gflops", "cpu_ms", "wall_ms")
    own = ("map", "forms", "as_paper", "below_baseline", "skeleton_share", *_SHARES)
    rows = (
        rounded([*map(score.get, facts), *map(line.get, own), *(line[r][e] for r in REGIONS for e in ERRORS)])
        for score in content["models"]
        for line in score["lines"]
    )
    files.write_csv(out / SUMMARY, [*facts, *own, *(f"{r}_{e}" for r in REGIONS for e in ERRORS)], rows)
    page = render(
        "wood.html", results=content, tables=tables(content["models"]), examples=examples, legend=_LEGEND
    )
    files.write_bytes(out / REPORT, console.printable(page).encode())


def example_pictures(finders: Mapping[str, WoodFinder], pairs: Sequence[StoredPair]) -> list[dict[str, str]]:
    """For a few frames, evenly spread and not picked: pictures by caption."""
    from toolkit.evaluation.report.exhibits import data_uri
    from toolkit.occlusion.outputs import overlay
    from toolkit.stereo.pictures import scaled_picture

    examples = []
    for pair in spread(pairs, _EXAMPLES):
        frame = read_frame(pair)
        pictures, maps = (
            {pair.name: frame.image},
            {"Measured depth": frame.depth_m, "True wood": frame.wood_m},
        )
        for name, finder in finders.items():
            wood = finder(frame.image, frame.depth_m, frame.focal_px)
            maps[f"{name}, decided"] = wood.depth_m
            pictures.setdefault(f"{next(iter(finders))}, visible and inferred", overlay(frame.image, wood))
        pictures |= {name: scaled_picture(m, 0, CUT_OFF_M, "m", near_is_low=True) for name, m in maps.items()}
        examples.append({caption: data_uri(picture) for caption, picture in pictures.items()})
    return examples
