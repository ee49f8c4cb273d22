"""Who competes, and on which pairs."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from toolkit.base import defaults
from toolkit.base.arrays import spread
from toolkit.base.errors import ToolkitError
from toolkit.datasets.splits import splits_named
from toolkit.datasets.stereo.entries import FileEntry
from toolkit.datasets.stereo.sets import StereoSet, locate_set, open_whole_set
from toolkit.evaluation import outputs
from toolkit.evaluation.protocol import PAPER_MATCHER, STEREO_TASKS, MatcherChoice
from toolkit.evaluation.stereo.protocol import EVERY_MATCHER, StereoProtocol
from toolkit.stereo.choice import parse_choice
from toolkit.stereo.matcher import MATCHERS, Matcher
from toolkit.stereo.monocular import MonocularModel
from toolkit.stereo.networks.table import NETWORKS
from toolkit.training.runs import RECORD_NAME, Run, finished_runs


@dataclass(frozen=True)
class Field:
    """The loaded models by name, the runs among them, and why others take no part."""

    matchers: dict[str, Matcher]
    monocular: dict[str, MonocularModel]
    runs: dict[str, Run]
    sources: list[str]
    left_out: list[str]


@dataclass(frozen=True)
class Course:
    """The chosen pairs of one set. `seen_by` names the runs that may have learnt from some of them."""

    name: str
    pairs: StereoSet
    split: str
    fingerprint: str
    seen_by: list[str]
    without_truth: int


def open_sets(protocol: StereoProtocol) -> dict[str, StereoSet]:
    needed = splits_named(protocol.split or "test")
    sets: dict[str, StereoSet] = {}
    sources: Sequence[str | None] = protocol.datasets or [None]
    for source in sources:
        whole = open_whole_set(source, needed, protocol.disparity_scale)
        if not any(whole.path.samefile(other.path) for other in sets.values()):
            sets[source or ("simulated" if whole.path.is_absolute() else str(whole.path))] = whole
    return sets


def load_field(protocol: StereoProtocol, sets: Sequence[StereoSet]) -> Field:
    """A model that was named must load. One that was merely found is noted and left out if it does not."""
    named = {c.name: c for c in protocol.matchers or [PAPER_MATCHER] if c.stereo != EVERY_MATCHER}
    everything = any(choice.stereo == EVERY_MATCHER for choice in protocol.matchers or ())
    runs = []
    if everything or protocol.matchers is None:
        runs = [run for data in sets for task in STEREO_TASKS for run in finished_runs(data, task)]
    if everything:
        records = (p for task in STEREO_TASKS for p in sorted(defaults.RUNS.glob(f"{task}/*/{RECORD_NAME}")))
        runs += [run for path in records if (run := Run.open(path.parent.resolve())).finished]
    sources = [*(MATCHERS if everything else ()), *(outputs.short_path(run.folder) for run in runs)]
    found = {source: MatcherChoice(stereo=source) for source in sources if source not in named}
    left_out: list[str] = []
    matchers = outputs.load_models(named, MatcherChoice.build, None)
    matchers |= outputs.load_models(found, MatcherChoice.build, left_out)
    if everything:
        bare = ", ".join(name for name in NETWORKS if name not in MATCHERS)
        left_out.append(f"These take part only as a finished run, or as --stereo NAME:WEIGHTS: {bare}.")
    paths = {name: parse_choice((named | found)[name].stereo).path for name in matchers}
    return Field(
        matchers,
        {source: MonocularModel(source) for source in protocol.monocular},
        {name: own for name, path in paths.items() if (own := _run_of(path))},
        [*map(str, paths.values()), *protocol.monocular],
        left_out,
    )


def choose_course(name: str, whole: StereoSet, protocol: StereoProtocol, field: Field) -> Course:
    """The pairs of the split that have truth; where none has, all of them, for their maps and times."""
    fingerprint = whole.fingerprint()
    trained = [run_name for run_name, run in field.runs.items() if _learnt_from(run, whole, fingerprint)]
    split = protocol.split or _default_split(whole, bool(trained))
    pairs = whole.of_split(split)
    if not pairs:
        raise ToolkitError(
            f"{whole.path} has no stereo pairs in the {split} split: add pairs, or give --split all."
        )
    scored = pairs.subset([index for index, entry in enumerate(pairs.entries) if entry.has_truth])
    without_truth, pairs = len(pairs) - len(scored), scored or pairs
    if protocol.count:
        pairs = pairs.subset(spread_pairs(pairs, protocol.count))
    seen_by = trained if set(pairs.splits) != {"test"} else []
    return Course(name, pairs, split, fingerprint, seen_by, without_truth)


def spread_pairs(pairs: StereoSet, count: int) -> list[int]:
    """Up to `count` indices that cover the set distances, or else the length of the set."""
    distances_m = [entry.set_distance_m for entry in pairs.entries]
    if any(distances_m):
        return outputs.spread_over_distances(distances_m, count)
    return spread(range(len(pairs)), count)


def _default_split(whole: StereoSet, trained_on: bool) -> str:
    held_out = [entry for entry in whole.of_split("test").entries if entry.has_truth]
    by_makers = any(isinstance(entry, FileEntry) and entry.splits == ("test",) for entry in held_out)
    return "test" if whole.dataset or by_makers or (trained_on and held_out) else "all"


def _run_of(path: Path) -> Run | None:
    folder = path.parent if path.is_file() else path
    return Run.open(folder) if (folder / RECORD_NAME).is_file() else None


def _learnt_from(run: Run, whole: StereoSet, fingerprint: str) -> bool:
    here, runs = whole.path.resolve(), _lineage(run)
    return any(fingerprint in each.record.fingerprint.split("+") for each in runs) or any(
        here.is_relative_to(there) or there.is_relative_to(here) for each in runs for there in _sets_of(each)
    )


def _lineage(run: Run) -> list[Run]:
    """The run, and those that it was fine-tuned from, as far as they are still there."""
    runs = [run]
    while (start := runs[-1].record.settings.weights) and (parent := _run_of(start)) and parent not in runs:
        runs.append(parent)
    return runs


def _sets_of(run: Run) -> Iterator[Path]:
    yield run.record.dataset
    also = run.record.settings.options.get("also")
    for name in also if isinstance(also, list) else ():
        with contextlib.suppress(ToolkitError):
            yield locate_set(str(name)).resolve()
