"""Every model, and what this installation can do with it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from toolkit.base.errors import ToolkitError
from toolkit.base.extras import require
from toolkit.segmentation.mask_rcnn.environment import require_python
from toolkit.segmentation.models import MASK_RCNN, MODELS, RIDGE, YOLO, Family
from toolkit.stereo.matcher import MATCHERS
from toolkit.training.tasks import require_loop

_TRAINING_NEEDS: dict[Family, list[Callable[[], object]]] = {
    RIDGE: [require_loop],
    YOLO: [partial(require, "ultralytics", "yolo")],
    MASK_RCNN: [require_python],
}


@dataclass(frozen=True)
class Entry:
    """One line of `bt models`. None stands for "does not apply"; `fix` adds what is missing."""

    name: str
    task: str
    million_parameters: float | None
    licence: str
    weights: str | None
    runs_here: bool
    trains_here: bool | None
    fix: str | None


def training_obstacle(family: Family) -> str | None:
    """What must be installed before the family can be trained, and how; None if nothing."""
    try:
        for check in _TRAINING_NEEDS[family]:
            check()
    except ToolkitError as error:
        return str(error)
    return None


def list_models() -> list[Entry]:
    """Segmentors, then stereo matchers."""
    entries = []
    for model in MODELS.values():
        family, fix = model.family, training_obstacle(model.family)
        facts = (model.name, "seg", model.million_parameters, family.licence, family.weights_source)
        entries.append(Entry(*facts, runs_here=family is RIDGE or not fix, trains_here=not fix, fix=fix))
    return entries + [Entry(name, "stereo", None, "Apache-2.0", None, True, None, None) for name in MATCHERS]
