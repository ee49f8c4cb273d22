"""One evaluation of the whole pipeline, from a data set to a folder of results."""

import contextlib
import hashlib
import shutil
from collections.abc import Callable, Mapping
from dataclasses import asdict, astuple, fields
from importlib import metadata
from pathlib import Path
from typing import Any, TypeVar

import numpy as np

from toolkit.base import console, files
from toolkit.base.errors import ToolkitError
from toolkit.base.extras import DISTRIBUTION, OPENCV
from toolkit.camera.rig import StereoRig
from toolkit.datasets.embedded import is_simulated
from toolkit.datasets.store import Dataset
from toolkit.datasets.stored_pair import StoredPair
from toolkit.evaluation.branch_errors import Row
from toolkit.evaluation.machine import describe_machine
from toolkit.evaluation.measure import Contestants, PairResult, PairTrial
from toolkit.evaluation.protocol import LABELS, PAPER_MATCHER, MatcherChoice, Protocol
from toolkit.evaluation.report.page import render_report
from toolkit.evaluation.summary import Cost, summarise
from toolkit.segmentation.models import DEFAULT_MODEL
from toolkit.segmentation.segmentor import build_segmentor
from toolkit.stereo.matcher import Matcher, build_matcher
from toolkit.stereo.sgbm import with_preprocessing
from toolkit.training.runs import finished_runs

FORMAT = "branch-toolkit-evaluation"
REPORT, RESULTS, SUMMARY, BRANCHES = OUTPUTS = "report.html", "results.json", "summary.csv", "branches.csv"
_PROGRESS = ".bt-progress"

Choice = TypeVar("Choice")
Loaded = TypeVar("Loaded")


def evaluate(dataset: Dataset, protocol: Protocol, out: Path, rig: StereoRig | None = None) -> dict[str, Any]:
    """Writes `OUTPUTS` into `out` and returns the results. A killed run resumes at its next pair.

    `rig` replaces the stored calibration of the pairs that came from its camera.
    """
    _check_folder(out)
    notes: list[str] = []
    pairs = _choose_pairs(dataset, protocol)
    rigs = _replacement_rigs(pairs, rig)
    contestants = _load_contestants(dataset, protocol, notes)
    if not contestants.segmentors and all(pair.outlines("left") is None for pair in pairs):
        raise ToolkitError(f"{dataset.path} has no outlines on these pairs: label some, or give --seg.")
    results: dict[str, Any] = {
        "format": FORMAT,
        "dataset": dataset.path,
        "fingerprint": dataset.fingerprint(),
        "pairs": len(pairs),
        "simulated_pairs": sum(map(is_simulated, pairs)),
        "unlabelled_pairs": sum(pair.outlines("left") is None for pair in pairs),
        "recalibrated_pairs": len(rigs),
        "protocol": contestants.protocol.model_dump(mode="json"),
        "versions": _versions(),
        "machine": describe_machine(),
    }
    progress = out / _PROGRESS / _run_key(results, contestants.protocol, rig)
    outcomes, cold = [], True
    for stored in console.track(pairs, "Evaluating"):
        saved = progress / f"{stored.name}.json"
        if saved.exists():
            outcomes.append(_restored(files.read_json(saved)))
            continue
        outcomes.append(PairTrial(stored, contestants, rigs.get(stored.name)).run(warm_up=cold))
        cold = cold and outcomes[-1].fault is not None
        files.write_json(saved, outcomes[-1], indent=False)
    faults = {outcome.name: outcome.fault for outcome in outcomes if outcome.fault}
    if len(faults) == len(pairs):
        shutil.rmtree(out / _PROGRESS)
        raise ToolkitError(f"No pair of {dataset.path} can be measured. {pairs[0].name}: {outcomes[0].fault}")
    rows = [row for outcome in outcomes for row in outcome.rows]
    summary = summarise(rows, [cost for outcome in outcomes for cost in outcome.costs], protocol.seed)
    results |= {"notes": notes, "refused_pairs": faults, "summary": summary}
    report = render_report(results, outcomes)
    files.write_json(out / RESULTS, results | {"branches": [asdict(row) for row in rows]})
    files.write_csv(out / SUMMARY, list(summary[0]), (_rounded(line.values()) for line in summary))
    files.write_csv(out / BRANCHES, [f.name for f in fields(Row)], (_rounded(astuple(row)) for row in rows))
    files.write_bytes(out / REPORT, report.encode(errors="replace"))
    shutil.rmtree(out / _PROGRESS)
    return results


def _check_folder(out: Path) -> None:
    """An earlier evaluation's files may be replaced, and no others."""
    if out.is_file():
        raise ToolkitError(f"{out} is a file: give a folder for --out.")
    with contextlib.suppress(ToolkitError):
        earlier = files.read_json(out / RESULTS)
        if isinstance(earlier, dict) and earlier.get("format") == FORMAT:
            return
    if taken := [name for name in OUTPUTS if (out / name).exists()]:
        raise ToolkitError(
            f"{out / taken[0]} is not from `bt evaluate` and would be lost: give another --out."
        )


def _choose_pairs(dataset: Dataset, protocol: Protocol) -> list[StoredPair]:
    pairs = [pair for pair in dataset.assign_splits() if pair.is_stereo and pair.split in protocol.splits]
    if not pairs:
        raise ToolkitError(
            f"{dataset.path} has no stereo pairs in the {' or '.join(protocol.splits)} split: add pairs, or "
            "give another --split. `bt evaluate seg` scores single views."
        )
    count = min(protocol.count or len(pairs), len(pairs))
    # Drawn in turn from each set distance, so that a few pairs still cover them all.
    turns: dict[float | None, int] = {}
    ranks = []
    for pair in pairs:
        turns[pair.set_distance_m] = turns.get(pair.set_distance_m, 0) + 1
        ranks.append(turns[pair.set_distance_m])
    return [pairs[index] for index in sorted(np.argsort(ranks, kind="stable")[:count])]


def _replacement_rigs(pairs: list[StoredPair], rig: StereoRig | None) -> dict[str, StereoRig]:
    if rig is None:
        return {}
    rigs = {pair.name: rig for pair in pairs if pair.rig is None or rig.same_camera(pair.rig)}
    if not rigs:
        raise ToolkitError(
            "No pair came from the camera that --calib describes. Give the file that `bt calibrate` wrote "
            "for this data set, or leave --calib out."
        )
    return rigs


def _load_contestants(dataset: Dataset, protocol: Protocol, notes: list[str]) -> Contestants:
    """The models, with a protocol that names the ones that were found."""
    if not protocol.trace and (protocol.matchers == [] or not protocol.fusions):
        raise ToolkitError("The protocol compares nothing: switch on trace, or give a matcher and a fusion.")
    for fusion in protocol.fusions.values():
        _ = fusion.settings
    if protocol.segmentors is None:
        sources = [DEFAULT_MODEL, *(_short(run.folder) for run in finished_runs(dataset, "seg"))]
    else:
        sources = [source for source in protocol.segmentors if source != LABELS]
    choices = protocol.matchers
    if choices is None:
        runs = finished_runs(dataset, "stereo")
        choices = [PAPER_MATCHER, *(MatcherChoice(stereo=_short(run.folder)) for run in runs)]
    by_name = {choice.name: choice for choice in choices if protocol.fusions}
    segmentors = _load(
        {s: s for s in sources}, build_segmentor, notes if protocol.segmentors is None else None
    )
    matchers = _load(by_name, _build_matcher, notes if protocol.matchers is None else None)
    found = {"segmentors": list(segmentors), "matchers": [by_name[name] for name in matchers]}
    return Contestants(protocol.model_copy(update=found), segmentors, matchers)


def _build_matcher(choice: MatcherChoice) -> Matcher:
    return with_preprocessing(build_matcher(choice.stereo), choice.preprocess)


def _load(
    choices: Mapping[str, Choice], build: Callable[[Choice], Loaded], notes: list[str] | None
) -> dict[str, Loaded]:
    """With `notes`, a model that cannot be loaded is noted and left out: nobody asked for it by name."""
    loaded = {}
    for name, choice in choices.items():
        try:
            loaded[name] = build(choice)
        except ToolkitError as error:
            if notes is None:
                raise
            notes.append(f"{name} is left out. {error}")
    return loaded


def _short(folder: Path) -> str:
    here = Path.cwd().resolve()
    return str(folder.relative_to(here) if folder.parent.parent.is_relative_to(here) else folder)


def _run_key(results: dict[str, Any], protocol: Protocol, rig: StereoRig | None) -> str:
    """Differs whenever saved pair results might: other data, settings, calibration or weights."""
    models = [*(protocol.segmentors or ()), *(choice.stereo for choice in protocol.matchers or ())]
    weights = [file for model in map(Path, models) for file in (model, *model.glob("*")) if file.is_file()]
    stamps = sorted(file.stat().st_mtime_ns for file in weights)
    return hashlib.sha256(files.to_json([results, repr(rig), stamps])).hexdigest()[:16]


def _restored(saved: dict[str, Any]) -> PairResult:
    rows, costs = [Row(**row) for row in saved.pop("rows")], [Cost(**cost) for cost in saved.pop("costs")]
    return PairResult(rows=rows, costs=costs, **saved)


def _rounded(values: Any) -> list[object]:
    return [round(value, 5) if isinstance(value, float) else value for value in values]


def _versions() -> dict[str, str]:
    wanted = (DISTRIBUTION, "numpy", "numba", "onnxruntime", OPENCV)
    return {name: found.version for name in wanted for found in metadata.distributions(name=name)}
