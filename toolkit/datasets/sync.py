"""Sends a data set's views to Label Studio and brings outlines back.

For each view, the data set remembers what both sides held when they last agreed. Whichever side has
changed since then wins. Where both have, neither is touched until the user says which.
"""

import hashlib
import uuid
from collections import defaultdict
from collections.abc import Callable, Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import cv2
import numpy as np
from filelock import FileLock

from toolkit.annotations.classes import ClassMap, for_dataset
from toolkit.annotations.formats import label_studio
from toolkit.annotations.labelset import LabelledImage, LabelSet
from toolkit.annotations.labelstudio.client import Json, Project, Server
from toolkit.annotations.outline import Outline, ring_area_px
from toolkit.base import console, files
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.datasets.ingest.names import StoredView, ViewIndex, key_in, upload_name, view_key
from toolkit.datasets.records import Record, View
from toolkit.datasets.store import Dataset
from toolkit.datasets.stored_pair import SYNC_STATE, StoredPair
from toolkit.datasets.tally import Tally, is_replaceable, same_outlines

Suggester = Callable[[StoredPair, View], list[Outline]]
_SIMPLIFY_PX = 0.7
_CONFLICT = (
    "it changed both here and in Label Studio. `pull --overwrite` takes the server's outlines, "
    "and `push --overwrite` ours; add the pair's name to settle only this one."
)


class Link(Record):
    """labelstudio.json of a data set: the mark by which its project is found on any server."""

    mark: str


class Agreed(Record):
    """Digests of a view's outlines here and of its annotation there, when the two last agreed."""

    ours: str | None = None
    theirs: str | None = None


class AgreedViews(Record):
    """labelstudio.json of a pair, by view and task."""

    tasks: dict[str, Agreed] = {}  # noqa: RUF012


def open_project(dataset: Dataset, server: Server, number: int | None = None, create: bool = True) -> Project:
    """The project of that number, or else the data set's own."""
    if number is not None:
        return Project(server, number)
    with _one_at_a_time(dataset):
        path = dataset.path / SYNC_STATE
        if not path.exists():
            files.write_json(path, {"mark": f"bt-{uuid.uuid4().hex[:16]}"})
        mark = files.read_model(path, Link).mark
        if project := server.find_project(mark):
            return project
        if not create:
            raise ToolkitError(
                f"{server.url} has no project for {dataset.path}: push first, or give --project."
            )
        return server.create_project(dataset.path.resolve().name, mark)


def push(
    dataset: Dataset,
    project: Project,
    views: Sequence[StoredView],
    suggest: Suggester | None,
    *,
    suggest_always: bool = False,
    overwrite: bool = False,
) -> Tally:
    """Makes the missing tasks. A person's outlines go as an annotation, and a model's as a prediction.

    `suggest` outlines the views that nobody has labelled, and with `suggest_always` those too.
    """
    tally, tool = Tally(), project.polygon_tool()
    with _one_at_a_time(dataset):
        tasks, _ = _tasks_by_view(dataset, project)
        for pair, view in console.track(views, "Pushing"):
            if found := tasks.get(view_key(pair, view)):
                tally.counts["views already there"] += 1
            else:
                found = [project.upload(pair.image_path(view), upload_name(pair, view))]
                tally.counts["views sent"] += 1
            if key_in(label_studio.image_name(found[0]["data"])):  # ours, perhaps of a push that was killed
                project.add_columns(found[0], {"pair": pair.name, "view": view})
            state = _ViewState(pair, view, found, [])
            if not is_replaceable(state.outlines):
                if state.ours_changed:  # somebody may have submitted since the push began
                    state = _ViewState(pair, view, [project.refreshed(task) for task in found], [])
                _push_labels(project, state, tool, tally, overwrite)
                offered = suggest(pair, view) if suggest and suggest_always else None
            elif state.annotation is None:
                offered = state.outlines or (suggest(pair, view) if suggest else None)
            else:
                continue
            if offered is not None:
                scores = [outline.score for outline in offered if outline.score is not None]
                result = label_studio.results_from_outlines(map(_editable, offered), pair.size_wh, *tool)
                project.suggest(state.task, result, float(np.mean(scores)) if scores else None)
                tally.counts["with predictions"] += 1
    return tally


def pull(
    dataset: Dataset,
    project: Project,
    only: Container[str],
    class_map: ClassMap | None = None,
    *,
    overwrite: bool = False,
) -> Tally:
    """Stores the annotations of the pairs named in `only`. Submitting accepts a model's outlines."""
    tally = Tally()
    with _one_at_a_time(dataset):
        tasks, strays = _tasks_by_view(dataset, project)
        tally.notes += [
            f"task {task['id']}: left out, since no one stored view is its image" for task in strays
        ]
        views = ViewIndex(dataset.pairs()).by_key
        for key, found in console.track(tasks.items(), "Pulling"):
            pair, view = views[key]
            if pair.name not in only:
                continue
            with dataset.locked():
                state = _ViewState(pair, view, found, tally.notes)
                try:
                    tally.counts[_pull_view(dataset, state, class_map, tally.notes, overwrite)] += 1
                except ToolkitError as error:
                    tally.refuse(state.where, error)
    return tally


class _ViewState:
    """A view's outlines on both sides, and whether each side has changed since they agreed."""

    def __init__(self, pair: StoredPair, view: View, tasks: Sequence[Json], notes: list[str]) -> None:
        self.pair, self.view, self.task, self.where = pair, view, tasks[0], f"{pair.name} {view}"
        self.outlines = pair.outlines(view, drafts=True)
        annotations = [annotation for task in tasks for annotation in task.get("annotations") or []]
        self.annotation = (
            label_studio.pick_annotation(annotations, self.where, notes) if annotations else None
        )
        # An upload's name is random, so it tells the tasks of different projects and servers apart.
        self._key = f"{view} {label_studio.image_name(self.task['data'])}"
        agreed = self._all_agreed().get(self._key, Agreed())
        self.ours_changed = agreed.ours != _outlines_digest(self.outlines)
        self.theirs_changed = self.annotation is not None and agreed.theirs != _result_digest(self.result)

    @property
    def result(self) -> list[Json]:
        return (self.annotation or {}).get("result") or []

    def agree(self, outlines: Sequence[Outline] | None, result: list[Json]) -> None:
        agreed = Agreed(ours=_outlines_digest(outlines), theirs=_result_digest(result))
        tasks = AgreedViews(tasks=self._all_agreed() | {self._key: agreed})
        files.write_json(self.pair.folder / SYNC_STATE, tasks.model_dump())

    def their_outlines(self, class_map: ClassMap | None, notes: list[str]) -> list[Outline]:
        width, height = self.pair.size_wh
        for region in self.result:
            drawn = region.get("original_width"), region.get("original_height")
            if drawn[0] and drawn[1] and abs(drawn[0] * height / (drawn[1] * width) - 1) > 0.01:
                raise ToolkitError("it was drawn on an image of another shape. Push it, and label that task.")
        outlines, remarks = label_studio.outlines_from_results(self.result, self.pair.size_wh, self.where)
        labels = LabelSet([LabelledImage(self.where, self.pair.size_wh, outlines)], remarks)
        labels = for_dataset(labels, class_map, "The project")
        notes += labels.notes
        if not outlines and label_studio.has_regions(self.result):
            raise ToolkitError("it has regions, but no polygon or brush among them. Outline its branches.")
        return [replace(outline, model_labelled=False, score=None) for outline in labels.images[0].outlines]

    def shows(self, result: list[Json]) -> bool:
        """Whether the annotation has just the outlines of `result`. Reading one may turn its holes round."""
        both = (label_studio.outlines_from_results(r, self.pair.size_wh)[0] for r in (result, self.result))
        return same_outlines(*both)

    def _all_agreed(self) -> dict[str, Agreed]:
        path = self.pair.folder / SYNC_STATE
        return files.read_model(path, AgreedViews).tasks if path.exists() else {}


def _push_labels(
    project: Project, state: _ViewState, tool: tuple[str, str], tally: Tally, overwrite: bool
) -> None:
    outlines = state.outlines or []
    result = label_studio.results_from_outlines(outlines, state.pair.size_wh, *tool)
    if state.theirs_changed and state.shows(result):
        state.agree(outlines, state.result)
    elif state.ours_changed and state.theirs_changed and not overwrite:
        tally.refuse(state.where, _CONFLICT)
    elif state.ours_changed:
        project.annotate(state.task, result, bool(state.annotation and state.annotation.get("ground_truth")))
        state.agree(outlines, result)
        tally.counts["with the data set's outlines"] += 1
    elif state.theirs_changed:
        tally.notes.append(f"{state.where}: has newer outlines in Label Studio, which `pull` fetches")


def _pull_view(
    dataset: Dataset, state: _ViewState, class_map: ClassMap | None, notes: list[str], overwrite: bool
) -> str:
    if state.annotation is None:
        return "not submitted yet"
    free = is_replaceable(state.outlines)
    if not free and not state.theirs_changed:
        if state.ours_changed:
            notes.append(f"{state.where}: keeps its newer outlines, which `push` sends")
        return "unchanged"
    theirs = state.their_outlines(class_map, notes)
    if same_outlines(state.outlines, theirs):
        state.agree(state.outlines, state.result)
        return "unchanged"
    if state.ours_changed and not free and not overwrite:
        raise ToolkitError(_CONFLICT)
    dataset.set_outlines(state.pair, state.view, theirs)
    state.agree(theirs, state.result)
    return "views labelled"


def _tasks_by_view(dataset: Dataset, project: Project) -> tuple[dict[str, list[Json]], list[Json]]:
    """The project's tasks by `view_key`, and the annotated ones that belong to no view."""
    index = ViewIndex(dataset.pairs())
    tasks: dict[str, list[Json]] = defaultdict(list)
    strays = []
    for task in project.tasks():
        name = (
            label_studio.image_name(task["data"])
            if any(isinstance(v, str) for v in task["data"].values())
            else ""
        )
        found = index.find(name) if key_in(name) in index.by_key or (name and not key_in(name)) else []
        if len(found) == 1:
            tasks[view_key(*found[0])].append(task)
        elif task.get("annotations"):
            strays.append(task)
    return tasks, strays


@contextmanager
def _one_at_a_time(dataset: Dataset) -> Iterator[None]:
    """A lock of its own, so that a long push does not hold up a capture."""
    with FileLock(dataset.path / ".labelstudio.lock"):
        yield


def _editable(outline: Outline) -> Outline:
    """The outline with few enough points to drag by hand, unless that would wipe out a thin ring."""

    def simplified(ring: Array) -> Array:
        fewer = cv2.approxPolyDP(ring.astype(np.float32), _SIMPLIFY_PX, True)[:, 0]
        kept = abs(ring_area_px(fewer)) >= 0.8 * abs(ring_area_px(ring))
        return fewer if kept and len(fewer) >= 3 else ring

    return outline.mapped(simplified) if outline.score is not None else outline


def _outlines_digest(outlines: Sequence[Outline] | None) -> str | None:
    return None if outlines is None else _digest([outline.to_json() for outline in outlines])


def _result_digest(result: list[Json]) -> str:
    """Leaves out what the editor rewrites on saving without any change by the person."""
    regions = []
    for region in result:
        value = {key: item for key, item in sorted((region.get("value") or {}).items()) if key != "closed"}
        if "points" in value:
            value["points"] = np.round(np.asarray(value["points"], float), 6)
        regions.append([value, region.get("from_id"), region.get("to_id")])
    return _digest(regions)


def _digest(content: object) -> str:
    return hashlib.sha256(files.to_json(content)).hexdigest()[:16]
