"""Every model, and what this installation can do with it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from toolkit.base.errors import ToolkitError
from toolkit.base.extras import require
from toolkit.occlusion import models as wood
from toolkit.segmentation.mask_rcnn.environment import require_python
from toolkit.segmentation.models import MASK_RCNN, MODELS, RIDGE, YOLO, Family
from toolkit.stereo.matcher import MATCHERS
from toolkit.stereo.networks.table import NETWORKS
from toolkit.training.tasks import require_loop

_OURS, _SHIPPED, _JOINT = "Apache-2.0", "shipped (simulator)", "joint"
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
    return _obstacle(_TRAINING_NEEDS[family])


def list_models() -> list[Entry]:
    """Segmentors, stereo matchers and networks, the joint network, and the models of hidden wood."""
    entries = []
    for model in MODELS.values():
        family, fix = model.family, training_obstacle(model.family)
        facts = (model.name, "seg", model.million_parameters, family.licence, family.weights_source)
        entries.append(Entry(*facts, runs_here=family is RIDGE or not fix, trains_here=not fix, fix=fix))
    entries += [
        Entry(name, "stereo", None, _OURS, None, True, None, None)
        for name in MATCHERS
        if name not in (_JOINT, *NETWORKS)
    ]
    fix = _obstacle([require_loop])

    def network(name: str, task: str, millions: float | None, licence: str, weights: str | None) -> Entry:
        return Entry(name, task, millions, licence, weights, weights == _SHIPPED or not fix, not fix, fix)

    for name, spec in NETWORKS.items():
        weights = _SHIPPED if name in MATCHERS else spec.weights_url
        entries.append(network(name, "stereo", round(spec.parameters / 1e6, 2), spec.licence, weights))
    entries.append(network(_JOINT, "joint", 0.39, _OURS, _SHIPPED))
    for name, shape in wood.MODELS.items():
        weights = _SHIPPED if name == wood.DEFAULT_MODEL else None
        entries.append(network(name, "wood", shape.million_parameters, _OURS, weights))
    return entries


def _obstacle(checks: list[Callable[[], object]]) -> str | None:
    try:
        for check in checks:
            check()
    except ToolkitError as error:
        return str(error)
    return None
