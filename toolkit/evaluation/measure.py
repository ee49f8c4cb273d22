"""Runs every pipeline on one stored pair."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np

from toolkit.annotations.outline import BRANCH, Outline
from toolkit.base.arrays import Array
from toolkit.base.console import printable
from toolkit.base.errors import ToolkitError
from toolkit.camera.pair import prepare_pair
from toolkit.camera.rig import StereoRig
from toolkit.datasets.records import Reference
from toolkit.datasets.references import as_depth, branch_outlines, branch_references, owners
from toolkit.datasets.stored_pair import StoredPair
from toolkit.evaluation.branch_errors import Outcome, Row, compare
from toolkit.evaluation.pairing import pair_outlines
from toolkit.evaluation.protocol import LABELS, TRACE, Protocol
from toolkit.evaluation.report import exhibits
from toolkit.evaluation.summary import Cost, Pipeline
from toolkit.positioning.branch import Branch
from toolkit.positioning.scene import Method, Scene, rectified_outline, within_reach
from toolkit.positioning.settings import FusionSettings
from toolkit.positioning.trace.settings import TraceSettings
from toolkit.segmentation.segmentor import Segmentor
from toolkit.stereo.matcher import Matcher

PAIR_REFUSED = "pair_refused"

Result = TypeVar("Result")


@dataclass(frozen=True)
class Contestants:
    """The loaded models, by the names that the report gives them."""

    protocol: Protocol
    segmentors: dict[str, Segmentor]
    matchers: dict[str, Matcher]

    def methods(self) -> Iterator[tuple[str | None, str, Method]]:
        """The matcher's name, the method's name, and the method."""
        if self.protocol.trace:
            yield None, TRACE, Method()
        for matcher_name, matcher in self.matchers.items():
            for name, fusion in self.protocol.fusions.items():
                yield matcher_name, name, Method(matcher, fusion.settings)


@dataclass
class PairResult:
    """One pair's rows, times and exhibits, as plain data.

    Attributes:
        fault: why the whole pair was refused, if it was.
        photos: by labelled branch number.
        depth_views: by matcher, then by labelled branch number.
        found_paths: by segmentor, then by labelled branch number: the outline found for it, as SVG.
    """

    name: str
    rows: list[Row] = field(default_factory=list)
    costs: list[Cost] = field(default_factory=list)
    fault: str | None = None
    photos: dict[str, Any] = field(default_factory=dict)
    depth_views: dict[str, dict[str, Any]] = field(default_factory=dict)
    found_paths: dict[str, dict[str, str]] = field(default_factory=dict)
    solids: dict[str, Any] | None = None


class PairTrial:
    """`rig` replaces the pair's own calibration."""

    def __init__(self, stored: StoredPair, contestants: Contestants, rig: StereoRig | None = None) -> None:
        self._stored, self._contestants = stored, contestants
        self._rig = rig or stored.rig
        self._labels = stored.outlines("left")
        self._labelled = branch_outlines(stored)
        self._references = branch_references(stored)
        self._result = PairResult(stored.name)

    def run(self, warm_up: bool = False) -> PairResult:
        """`warm_up` keeps the loading of compiled code out of the times."""
        protocol = self._contestants.protocol
        try:
            if self._rig is None:
                raise ToolkitError("It has no calibration: give --calib.")
            left, right = self._stored.images()
            if warm_up:
                prepare_pair(left, right, self._rig)
            pair, prepare_s = timed(partial(prepare_pair, left, right, self._rig))
        except ToolkitError as error:
            return self._refused(printable(str(error)))
        scene = Scene(pair, TraceSettings(nearest_m=protocol.nearest_m))
        map_s: dict[str | None, Array] = {None: np.zeros(2)}
        for name, matcher in self._contestants.matchers.items():
            map_s[name] = timed(partial(scene.dense_map, matcher))[1]
        sources = {} if self._labels is None else {LABELS: (self._labels, np.zeros(2))}
        sources |= {name: timed(partial(find, left)) for name, find in self._contestants.segmentors.items()}
        for segmentor, (found, segment_s) in sources.items():
            found_ties = self._ties(segmentor, found, pair.rig)
            for matcher_name, name, method in self._contestants.methods():
                locate = partial(self._locate, found, method, segmentor != LABELS and name == TRACE)
                if warm_up and name == TRACE:
                    locate(Scene(pair, scene.settings))  # of its own, since a scene keeps its centre lines
                (outlines, branches), method_s = timed(partial(locate, scene))
                ties = found_ties if outlines is found else self._ties(segmentor, outlines, pair.rig)
                pipeline = segmentor, matcher_name, name
                cpu_s, wall_s = (prepare_s + segment_s + map_s[matcher_name] + method_s).tolist()
                cost = Cost(self._stored.set_distance_m, *pipeline, cpu_s, wall_s, self._labels is not None)
                self._result.costs.append(cost)
                self._score(pipeline, branches, ties)
                if method.matcher is None and self._result.solids is None:
                    self._result.solids = exhibits.solids(pair, branches, self._references)
        self._exhibit(scene)
        return self._result

    def _locate(
        self, found: list[Outline], method: Method, screen: bool, scene: Scene
    ) -> tuple[list[Outline], list[Branch]]:
        outlines = scene.screen(found, self._contestants.protocol.reach_m) if screen else found
        return outlines, scene.locate(outlines, method)

    def _ties(
        self, segmentor: str, found: list[Outline], rig: StereoRig
    ) -> list[tuple[int | None, int | None, Reference | None]]:
        """For each thing to score: its labelled index, its found index, and its reference."""
        found = [outline for outline in found if outline.label == BRANCH]
        if self._labels is None:
            stored = self._stored.references
            owned = dict(zip(owners(stored, found, rig), stored, strict=True))
            return [(None, j, as_depth(owned[j], rig) if j in owned else None) for j in range(len(found))]
        scored = [i for i, outline in enumerate(self._labelled) if not outline.crowd]
        if segmentor == LABELS:
            return [(i, i, self._references[i]) for i in scored]
        pairs, false = pair_outlines(self._labelled, found, rig.size_wh)
        self._result.found_paths[segmentor] = {
            str(i + 1): exhibits.svg_path(rectified_outline(found[j], rig)) for i, j in pairs.items()
        }
        return [(i, pairs.get(i), self._references[i]) for i in scored] + [(None, j, None) for j in false]

    def _score(
        self,
        pipeline: Pipeline,
        branches: list[Branch],
        ties: list[tuple[int | None, int | None, Reference | None]],
    ) -> None:
        reach_m = np.inf if pipeline[0] == LABELS else self._contestants.protocol.reach_m
        for labelled, found, reference in ties:
            branch = branches[found] if found is not None and within_reach(branches[found], reach_m) else None
            outcome: Outcome
            if branch is None:
                if labelled is None or (reference and reference.distance_m > reach_m):
                    continue
                outcome = "missed"
            elif labelled is None and self._labels is not None:
                outcome = "false"
            else:
                outcome = "measured" if branch.ok else "refused"
            self._add(pipeline, labelled, outcome, compare(branch, reference))

    def _add(
        self, pipeline: Pipeline, labelled: int | None, outcome: Outcome, fields: dict[str, Any]
    ) -> None:
        number = None if labelled is None else labelled + 1
        row = Row(self._stored.name, self._stored.set_distance_m, *pipeline, number, outcome, **fields)
        self._result.rows.append(row)

    def _refused(self, fault: str) -> PairResult:
        self._result.fault = fault
        for segmentor in (LABELS, *self._contestants.segmentors):
            for matcher_name, name, _ in self._contestants.methods():
                for index, reference in enumerate(self._references):
                    if not self._labelled[index].crowd:
                        fields = compare(None, reference) | {"status": PAIR_REFUSED}
                        self._add((segmentor, matcher_name, name), index, "refused", fields)
        return self._result

    def _exhibit(self, scene: Scene) -> None:
        fusion = next((choice.settings for choice in self._contestants.protocol.fusions.values()), None)
        for number, given in enumerate(self._labelled, 1):
            if given.crowd:
                continue
            outline = rectified_outline(given, scene.pair.rig)
            self._result.photos[str(number)] = exhibits.photo(scene.pair, outline)
            for name, matcher in self._contestants.matchers.items():
                view = exhibits.depth_view(
                    scene.pair, scene.dense_map(matcher), outline, fusion or FusionSettings()
                )
                self._result.depth_views.setdefault(name, {})[str(number)] = view


def timed(work: Callable[[], Result]) -> tuple[Result, Array]:
    """The result, and the CPU and wall seconds that it took."""
    start = np.array([time.process_time(), time.perf_counter()])
    result = work()
    return result, np.array([time.process_time(), time.perf_counter()]) - start
