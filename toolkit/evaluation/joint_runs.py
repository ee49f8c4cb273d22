"""Joint runs' scores on the test split: of one run, or of a recipe's many."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from pydantic import BaseModel

from toolkit.base import defaults, files
from toolkit.base.console import track
from toolkit.camera.pair import StereoPair
from toolkit.camera.rig import zed_mini
from toolkit.datasets.stereo.sets import StereoSet
from toolkit.evaluation.seg import SCORING_MIN_SCORE, score_segmentor
from toolkit.evaluation.seg_runs import METRICS_NAME
from toolkit.segmentation.segmentor import build_segmentor
from toolkit.stereo.matcher import Matcher, build_matcher
from toolkit.stereo.metrics import DisparityErrors, disparity_errors
from toolkit.stereo.stages import search_range_px
from toolkit.training.joint.launch import train_joint
from toolkit.training.recipe_loop import Table, run_recipe
from toolkit.training.runs import Run
from toolkit.training.settings import TrainSettings

HEADER = "run", "mask mAP", "EPE px", "bad-2", "branch bad-2", "density"
TABLE_NAME = "joint-runs.json"


class JointScores(BaseModel):
    """None where the test split has no such truth, or the run failed. `bad2` to `density` are shares."""

    name: str
    mask_map: float | None = None
    epe_px: float | None = None
    bad2: float | None = None
    branch_bad2: float | None = None
    density: float | None = None
    error: str | None = None

    def cells(self) -> list[str | None]:
        name, *values = self.model_dump(exclude={"error"}).values()
        forms = ".1f", ".2f", ".1%", ".1%", ".1%"
        return [
            name,
            *(None if v is None else format(v, form) for v, form in zip(values, forms, strict=True)),
        ]


def listed(scores: Sequence[JointScores]) -> dict[str, object]:
    """What `--json` prints, and a recipe's table holds."""
    return {"runs": [score.model_dump() for score in scores]}


def train_recipe(runs: Mapping[str, TrainSettings], data: StereoSet, folder: Path) -> list[JointScores]:
    """A row for each run, as in the table that is written to `folder`."""
    table = Table(
        TABLE_NAME,
        lambda run: score_run(run, data),
        lambda name, cause: JointScores(name=name, error=cause),
        lambda where, rows: files.write_json(where / TABLE_NAME, listed(rows)),
    )
    return run_recipe(runs, folder, lambda settings, out: train_joint(settings, data, out), table)


def score_run(run: Run, data: StereoSet) -> JointScores:
    """Computed once, and kept in the run folder."""
    path = run.folder / METRICS_NAME
    if path.is_file():
        return files.read_model(path, JointScores)
    mask_map, test = None, data.dataset.labelled_images("test") if data.dataset else None
    if test is not None and any(image.outlines for image in test.images):
        mask_map = score_segmentor(build_segmentor(run.folder, min_score=SCORING_MIN_SCORE), test).mask_map
    whole, branches = _errors(build_matcher(run.folder.absolute()), data.of_split("test").with_disparity())
    figures = {key: whole.figures()[key] for key in ("epe_px", "bad2", "density")}
    scores = JointScores(name=run.name, mask_map=mask_map, branch_bad2=branches.figures()["bad2"], **figures)
    files.write_json(path, scores.model_dump())
    return scores


def _errors(matcher: Matcher, pairs: StereoSet) -> tuple[DisparityErrors, DisparityErrors]:
    whole = branches = DisparityErrors()
    for sample in track(pairs, "Scoring disparity"):
        assert sample.disparity_px is not None
        rig = sample.rig or zed_mini(sample.size_wh)
        range_px = search_range_px(rig, defaults.NEAREST_M if sample.rig else None, None)
        found_px = matcher(StereoPair(sample.left, sample.right, rig), range_px)
        whole += disparity_errors(found_px, sample.disparity_px)
        if sample.branch_mask is not None:
            branches += disparity_errors(found_px, sample.disparity_px, sample.branch_mask)
    return whole, branches
