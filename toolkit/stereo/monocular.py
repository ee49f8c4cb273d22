"""MiDaS and Depth Anything, for the eye alone: they say what is nearer, and never how near."""

from __future__ import annotations

import os
import re
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from toolkit.base.errors import ToolkitError
from toolkit.stereo.choice import parse_choice

if TYPE_CHECKING:
    from toolkit.base.arrays import Array

MONOCULAR_MODELS = {
    "midas": "Intel/dpt-hybrid-midas",
    "depth-anything": "LiheYoung/depth-anything-small-hf",
    "depth-anything-v2": "depth-anything/Depth-Anything-V2-Small-hf",
}
_MODEL_TYPES = ("dpt", "depth_anything")
_FAMILIES = re.compile(r"midas|depth[-_ ]?anything|(^|/)dpt([-_]|$)", re.IGNORECASE)
_UNUSED_LAYER = "neck.fusion_stage.layers.0.residual_layer1."  # never run, and absent from some checkpoints


@dataclass(frozen=True, eq=False)
class RelativeDepth:
    """nearness: (H, W) float32, 0 at this image's farthest pixel and 1 at its nearest. It has no unit."""

    nearness: Array


class MonocularModel:
    """A model by short name, hub name or folder. It is no `Matcher`, so it cannot feed a distance."""

    def __init__(self, source: str | Path) -> None:
        from toolkit.base.extras import require

        require("transformers", "monocular")
        self.name = str(source)
        folder = Path(source).expanduser()
        where = str(folder) if folder.exists() else MONOCULAR_MODELS.get(self.name.lower(), self.name)
        if not folder.is_dir() and (folder.exists() or not re.fullmatch(r"\w[\w.-]*/\w[\w.-]*", where)):
            raise ToolkitError(
                f"{source} is no monocular model: give a folder that transformers saved, a hub name such as "
                f"{MONOCULAR_MODELS['midas']}, or one of {', '.join(MONOCULAR_MODELS)}."
            )
        try:
            self._processor, self._model = _load(where)
        except ToolkitError:
            raise
        except Exception as error:  # transformers, the hub and safetensors share no class of error
            cause = (str(error).strip().splitlines() or [type(error).__name__])[0]
            raise ToolkitError(
                f"The monocular model {where} cannot be loaded ({cause}). Check the name and the connection, "
                "or save it elsewhere with `hf download NAME --local-dir DIR` and give that folder."
            ) from error

    def estimate(self, image_rgb: Array) -> RelativeDepth:
        """Of one (H, W, 3) RGB uint8 image, at its size."""
        import cv2
        import numpy as np
        import torch
        from PIL import Image

        inputs = self._processor(images=Image.fromarray(image_rgb), return_tensors="pt")
        with torch.inference_mode():
            output = self._model(**inputs.to(self._model.device)).predicted_depth[0].float().cpu().numpy()
        if not np.isfinite(output).all():
            raise ToolkitError(f"{self.name} gave values that are no numbers: fetch its weights again.")
        if getattr(self._model.config, "depth_estimation_type", None) == "metric":
            output = -output  # a guess at depth, where the others give its inverse
        values = cv2.resize(output, image_rgb.shape[1::-1], interpolation=cv2.INTER_LINEAR)
        values -= values.min()
        return RelativeDepth(values / (values.max() or 1))


def refuse_monocular(source: object) -> None:
    """Stops where a matcher is wanted and `source` is, names or holds a monocular model."""
    from toolkit.base.files import read_json

    if isinstance(source, MonocularModel):
        source, monocular = source.name, True
    elif (path := parse_choice(str(source)).path).exists():
        config = (path if path.is_dir() else path.parent) / "config.json"
        theirs = (path.is_dir() or path.stem in ("model", "pytorch_model")) and config.is_file()
        content = read_json(config) if theirs else None
        monocular = isinstance(content, dict) and content.get("model_type") in _MODEL_TYPES
    else:
        monocular = bool(_FAMILIES.search(str(source)))
    if monocular:
        raise ToolkitError(
            f"{source} is a monocular model: its output is relative, and can never become a distance. Give a "
            f"stereo matcher, or see it beside one with `bt evaluate stereo --monocular {source}`."
        )


def _load(where: str) -> tuple[Any, Any]:
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    os.environ.setdefault("DISABLE_SAFETENSORS_CONVERSION", "1")  # it would ask a web service to convert
    import torch
    import transformers

    transformers.logging.set_verbosity_error()
    config = transformers.AutoConfig.from_pretrained(where, trust_remote_code=False)
    if config.model_type not in _MODEL_TYPES:
        raise ToolkitError(
            f"{where} is a '{config.model_type}' model: give a MiDaS (DPT) or Depth Anything one."
        )
    model, loading = transformers.AutoModelForDepthEstimation.from_pretrained(
        where, config=config, trust_remote_code=False, weights_only=True, output_loading_info=True
    )
    if missing := sorted(key for key in loading["missing_keys"] if not key.startswith(_UNUSED_LAYER)):
        raise ToolkitError(
            f"{where} lacks {len(missing)} of its weights, such as {missing[0]}: give a whole depth model."
        )
    processor = transformers.AutoImageProcessor.from_pretrained(where, trust_remote_code=False)
    return processor, model.float().to("cuda" if torch.cuda.is_available() else "cpu").eval()
