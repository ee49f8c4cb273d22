"""What we change in detectron2's configuration, as dotted keys."""

from typing import Any

from toolkit.annotations.outline import CLASSES
from toolkit.base.errors import ToolkitError
from toolkit.training.settings import TrainSettings

BATCH = 2
MAX_SIZE_PX = 1920
MASK_GRID = 112
C4_MASK_GRID = 28  # C4 pools once for boxes and masks, so a finer grid is paid for by every proposal
_RATE_PER_IMAGE = 0.02 / 16

# Frozen batch norm has nothing to go on without pretrained statistics, and gives NaN.
_FROM_SCRATCH = {
    "MODEL.RESNETS.NORM": "GN",
    "MODEL.FPN.NORM": "GN",
    "MODEL.BACKBONE.FREEZE_AT": 0,
    "MODEL.PIXEL_STD": [57.375, 57.12, 58.395],
}
_GUARDED_STEPS = {"SOLVER.CLIP_GRADIENTS.ENABLED": True, "SOLVER.CLIP_GRADIENTS.CLIP_TYPE": "norm"}


def detectron2_options(settings: TrainSettings, long_side_px: int) -> dict[str, Any]:
    """Our defaults, or the model zoo's with `reference`, under the user's own choices."""
    batch = settings.batch or BATCH
    chosen = dict(settings.options)
    grid = chosen.pop("mask_grid", None)
    is_c4 = settings.model.endswith("-c4")
    options: dict[str, Any] = {
        "MODEL.ROI_HEADS.NUM_CLASSES": len(CLASSES),
        "INPUT.MASK_FORMAT": "bitmask",  # polygons cannot have holes
        "SOLVER.IMS_PER_BATCH": batch,
        "SOLVER.BASE_LR": _RATE_PER_IMAGE * batch,
    }
    size_px = settings.image_size
    if not settings.reference:
        size_px = size_px or min(long_side_px, MAX_SIZE_PX)
        grid = (C4_MASK_GRID if is_c4 else MASK_GRID) if grid is None else grid
        # Fewer regions pay for the finer grid.
        options |= _GUARDED_STEPS | {
            "MODEL.ROI_HEADS.BATCH_SIZE_PER_IMAGE": 128,
            "MODEL.RPN.POST_NMS_TOPK_TEST": 300,
        }
    if size_px:
        # The long side's limit always binds, so any shape of image is scaled by its long side.
        options |= {
            f"INPUT.{end}_SIZE_{stage}": size_px for end in ("MIN", "MAX") for stage in ("TRAIN", "TEST")
        }
        options["INPUT.MIN_SIZE_TRAIN"] = [size_px]
    if grid is not None:
        if type(grid) is not int or grid % 2 or not 14 <= grid <= 448:
            raise ToolkitError(f"mask_grid={grid} is no even number from 14 to 448: try 56 or 112.")
        key = "MODEL.ROI_BOX_HEAD.POOLER_RESOLUTION" if is_c4 else "MODEL.ROI_MASK_HEAD.POOLER_RESOLUTION"
        options[key] = grid if is_c4 else grid // 2
    if settings.from_scratch:
        options |= _FROM_SCRATCH | _GUARDED_STEPS
    return options | chosen
