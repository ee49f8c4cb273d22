"""`bt annotate push` and `pull` under the faults of worker.py, against a real Label Studio.

Collected only with BT_FAULTS, since the server takes long to start.
"""

import itertools
import shutil

import pytest

from toolkit.annotations.formats.label_studio import outlines_from_results, results_from_outlines
from toolkit.annotations.labelstudio.client import Server
from toolkit.annotations.outline import Outline
from toolkit.datasets import sync
from toolkit.datasets.store import Dataset
from toolkit.datasets.tally import same_outlines

NAME, SIZE_WH = "stick-0", (192, 96)
DRAWN = [Outline(([[10, 10], [90, 10], [90, 60], [10, 60]],), holes=([[30, 20], [50, 40], [50, 20]],))]
ON_FILES = "kill_between_steps", "kill_within_a_file", "fill_the_disk", "refuse_new_files"


class Trial:
    """A copy of the set `bare`, whose left views have outlines, with a project of its own."""

    def __init__(self, folder, inputs, worker, local):
        self.folder, self.worker, self.local = folder, worker, local
        self.dataset = Dataset.open(shutil.copytree(inputs / "bare", folder / "bare"))
        self.pair, self.run = self.dataset.pair(NAME), inputs / "run"

    def bt(self, verb, *fault):
        own = ["--seg", str(self.run)] * (verb == "push")
        login = ["--url", self.local.url, "--token", self.local.token]
        result = self.worker(self.folder, ["annotate", verb, NAME, "--dataset", "bare", *own, *login], *fault)
        assert "Traceback" not in result.output and (fault or result.code == 0), result.output
        if result.code and fault[0] in ON_FILES[2:]:
            assert result.code == 1 and ("space" in result.output or "too large" in result.output), result
        return result

    def project(self):
        return sync.open_project(self.dataset, Server(self.local.url, self.local.token), create=False)


@pytest.fixture
def trials(tmp_path, inputs, worker, label_studio):
    return (Trial(tmp_path / str(number), inputs, worker, label_studio) for number in itertools.count())


def shares(fault, undisturbed):
    """After every request, before every third step, or at a few sizes."""
    counts = {"kill_between_requests": undisturbed.requests, "kill_between_steps": undisturbed.changes // 3}
    count = counts.get(fault, 3)
    return [(step + 0.5) / count for step in range(count)]


def under_faults(trials, verb, faults, prepare=lambda trial: None):
    """Yields each trial once its command has met a fault."""
    prepare(trial := next(trials))
    undisturbed = trial.bt(verb)
    usual = vars(undisturbed) | {"largest_bytes": 400, "written_bytes": 6 * 4096}
    for fault in faults:
        struck = 0
        for share in shares(fault, undisturbed):
            print(f"{fault} at {share}")
            prepare(trial := next(trials))
            struck += bool(trial.bt(verb, fault, share, usual).code)
            yield trial
        assert struck, fault


def test_a_push_that_is_taken_up_again_sends_everything_once(trials):
    for trial in under_faults(trials, "push", ("kill_between_requests", *ON_FILES)):
        trial.bt("push")
        project = trial.project()
        left, right = tasks = project.tasks()
        assert [(task["data"]["pair"], task["data"]["view"]) for task in tasks] == [
            (NAME, "left"),
            (NAME, "right"),
        ]
        assert [len(task["predictions"]) for task in tasks] == [1, 1] and not right["annotations"]
        (annotation,) = left["annotations"]
        assert same_outlines(
            outlines_from_results(annotation["result"], SIZE_WH)[0], trial.pair.outlines("left")
        )
        # Had the two sides not agreed, this correction would be a conflict.
        project.annotate(left, results_from_outlines(DRAWN, SIZE_WH), False)
        assert sync.pull(trial.dataset, project, [NAME]).counts["views labelled"] == 1
        assert not list(trial.folder.rglob("*.partial"))


def test_a_pull_that_is_taken_up_again_loses_no_outline(trials, inputs):
    def label(trial):
        project = sync.open_project(trial.dataset, Server(trial.local.url, trial.local.token))
        sync.push(trial.dataset, project, [(trial.pair, view) for view in trial.pair.views], None)
        for task in project.tasks():
            project.annotate(task, results_from_outlines(DRAWN, SIZE_WH), False)

    earlier = Dataset.open(inputs / "bare").pair(NAME)
    for trial in under_faults(trials, "pull", ON_FILES, label):
        pair = trial.pair
        assert any(same_outlines(pair.outlines("left"), whole) for whole in (earlier.outlines("left"), DRAWN))
        trial.bt("pull")
        assert all(same_outlines(pair.outlines(view), DRAWN) for view in pair.views)
        assert {path.read_bytes() for path in pair.folder.glob("history/*")} == {
            earlier.outlines_path("left").read_bytes()
        }
        assert not list(trial.folder.rglob("*.partial"))
