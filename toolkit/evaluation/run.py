"""One evaluation of the whole pipeline, from a data set to a folder of results."""

import shutil
from dataclasses import asdict, astuple, fields
from pathlib import Path
from typing import Any

from toolkit.base import console, files
from toolkit.base.errors import ToolkitError
from toolkit.camera.rig import StereoRig
from toolkit.datasets.embedded import is_simulated
from toolkit.datasets.store import Dataset
from toolkit.datasets.stored_pair import StoredPair
from toolkit.evaluation import outputs
from toolkit.evaluation.branch_errors import Row
from toolkit.evaluation.flights import GLIMPSE, evaluate_flights
from toolkit.evaluation.machine import describe_machine
from toolkit.evaluation.measure import Contestants, PairResult, PairTrial
from toolkit.evaluation.outputs import BRANCHES, REPORT, RESULTS, SUMMARY
from toolkit.evaluation.protocol import LABELS, PAPER_MATCHER, STEREO_TASKS, MatcherChoice, Protocol
from toolkit.evaluation.report.page import MAX_SCENES, render_report
from toolkit.evaluation.summary import Cost, summarise
from toolkit.segmentation.models import DEFAULT_MODEL
from toolkit.segmentation.segmentor import build_segmentor
from toolkit.training.runs import finished_runs

FORMAT = "branch-toolkit-evaluation"
OUTPUTS = REPORT, RESULTS, SUMMARY, BRANCHES


def evaluate(
    dataset: Dataset, protocol: Protocol, out: Path, rig: StereoRig | None = None, flights: bool = False
) -> dict[str, Any]:
    """Writes `OUTPUTS` into `out` and returns the results. A killed run resumes at its next pair.

    `rig` replaces the stored calibration of the pairs that came from its camera.
    `flights` adds a short simulated flight, if the pairs are simulated too.
    """
    outputs.check_folder(out, FORMAT, OUTPUTS)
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
        "versions": outputs.versions(),
        "machine": describe_machine(),
    }
    models = [*contestants.segmentors, *(choice.stereo for choice in contestants.protocol.matchers or ())]
    progress = out / outputs.PROGRESS / outputs.run_key([results, repr(rig)], models)
    outcomes, cold = [], True
    for stored in console.track(pairs, "Evaluating"):
        saved = progress / f"{stored.name}.json"
        if saved.exists():
            outcomes.append(_restored(files.read_json(saved)))
            continue
        outcomes.append(PairTrial(stored, contestants, rigs.get(stored.name)).run(warm_up=cold))
        cold = cold and outcomes[-1].fault is not None
        if sum(bool(o.solids and o.solids["meshes"]) for o in outcomes) > MAX_SCENES:
            outcomes[-1].solids = None  # the report shows no more, and they are most of a pair's memory
        files.write_json(saved, outcomes[-1], indent=False)
    faults = {outcome.name: outcome.fault for outcome in outcomes if outcome.fault}
    if len(faults) == len(pairs):
        shutil.rmtree(out / outputs.PROGRESS)
        raise ToolkitError(f"No pair of {dataset.path} can be measured. {pairs[0].name}: {outcomes[0].fault}")
    rows = [row for outcome in outcomes for row in outcome.rows]
    summary = summarise(rows, [cost for outcome in outcomes for cost in outcome.costs], protocol.seed)
    results |= {"notes": notes, "refused_pairs": faults, "summary": summary}
    if flights and results["simulated_pairs"] == len(pairs):
        results["flights"] = evaluate_flights(GLIMPSE)
    report = render_report(results, outcomes)
    files.write_json(out / RESULTS, results | {"branches": [asdict(row) for row in rows]})
    files.write_csv(out / SUMMARY, list(summary[0]), (outputs.rounded(line.values()) for line in summary))
    files.write_csv(
        out / BRANCHES, [f.name for f in fields(Row)], (outputs.rounded(astuple(row)) for row in rows)
    )
    files.write_bytes(out / REPORT, report.encode(errors="replace"))
    shutil.rmtree(out / outputs.PROGRESS)
    return results


def _choose_pairs(dataset: Dataset, protocol: Protocol) -> list[StoredPair]:
    pairs = [pair for pair in dataset.assign_splits() if pair.is_stereo and pair.split in protocol.splits]
    if not pairs:
        raise ToolkitError(
            f"{dataset.path} has no stereo pairs in the {' or '.join(protocol.splits)} split: add pairs, or "
            "give another --split. `bt evaluate seg` scores single views."
        )
    chosen = outputs.spread_over_distances([pair.set_distance_m for pair in pairs], protocol.count)
    return [pairs[index] for index in chosen]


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
        sources = [DEFAULT_MODEL, *(outputs.short_path(run.folder) for run in finished_runs(dataset, "seg"))]
    else:
        sources = [source for source in protocol.segmentors if source != LABELS]
    choices = protocol.matchers
    if choices is None:
        runs = [run for task in STEREO_TASKS for run in finished_runs(dataset, task)]
        choices = [PAPER_MATCHER, *(MatcherChoice(stereo=outputs.short_path(run.folder)) for run in runs)]
    by_name = {choice.name: choice for choice in choices if protocol.fusions}
    segmentors = outputs.load_models(
        {s: s for s in sources}, build_segmentor, notes if protocol.segmentors is None else None
    )
    matchers = outputs.load_models(by_name, MatcherChoice.build, notes if protocol.matchers is None else None)
    found = {"segmentors": list(segmentors), "matchers": [by_name[name] for name in matchers]}
    return Contestants(protocol.model_copy(update=found), segmentors, matchers)


def _restored(saved: dict[str, Any]) -> PairResult:
    rows, costs = [Row(**row) for row in saved.pop("rows")], [Cost(**cost) for cost in saved.pop("costs")]
    return PairResult(rows=rows, costs=costs, **saved)
