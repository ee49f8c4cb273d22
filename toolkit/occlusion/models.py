"""The table of wood models, and what a weights file says of itself. No PyTorch is imported here."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from toolkit.base.errors import ToolkitError
from toolkit.camera.rgbd import D435_FOCAL_PX, D435_SIZE_WH

DEFAULT_MODEL, BASELINE = "wood-lite", "mask-baseline"
SHIPPED_WEIGHTS = Path(__file__).with_name("wood-lite.onnx")
WEIGHTS_NAME, ONNX_NAME = "best.safetensors", "best.onnx"
CARD_KEY = "wood.card"
PAD_PX = 32

Inputs = Literal["rgbd", "rgb", "depth"]


@dataclass(frozen=True)
class Architecture:
    """kind: a mask over the measured depth, a regressed depth, or a probability with a depth."""

    builder: str
    kind: Literal["mask", "regression", "mixture"]
    million_parameters: float
    loss: str
    learning_rate: float = 3e-3
    optimiser: Literal["adamw", "muon"] = "adamw"


MODELS = {
    BASELINE: Architecture("unet:MaskBaseline", "mask", 31.0, "cross-entropy"),
    "unet": Architecture("unet:UNet", "regression", 31.0, "mse"),
    "transunet": Architecture("transunet:TransUNet", "regression", 88.9, "mse", 1e-3),
    "esanet": Architecture("esanet:ESANet", "regression", 46.9, "mse", 1e-3),
    DEFAULT_MODEL: Architecture("lite:WoodLite", "mixture", 1.8, "mixture", optimiser="muon"),
}


def find_architecture(name: str) -> Architecture:
    if name not in MODELS:
        raise ToolkitError(f"There is no wood model {name!r}: choose from {', '.join(MODELS)}.")
    return MODELS[name]


class Card(BaseModel):
    """All that rebuilds and runs a network. It travels in the metadata of the weights.

    width: the share of the full architecture's channels. threshold: the score from which a pixel is wood.
    long_side_px: the width at which a D435's 640x480 frame enters the network.
    giga_macs: the multiply-accumulates for a D435 frame, which the paper calls GFLOPs.
    """

    model_config = ConfigDict(frozen=True, allow_inf_nan=False)

    model: str
    inputs: Inputs = "rgbd"
    width: float = Field(1.0, ge=0.0625, le=2)
    long_side_px: int = Field(640, ge=64, le=8192)
    threshold: float = Field(0.5, gt=0, lt=1)
    parameters: int | None = None
    giga_macs: float | None = None

    @property
    def architecture(self) -> Architecture:
        return find_architecture(self.model)

    @property
    def focal_px(self) -> float:
        """Frames are scaled to this focal length, so that wood has the size in pixels that was learnt."""
        return D435_FOCAL_PX * self.long_side_px / D435_SIZE_WH[0]


def read_card(metadata: Mapping[str, str], path: Path) -> Card:
    try:
        return Card.model_validate_json(metadata.get(CARD_KEY, ""))
    except ValidationError:
        raise ToolkitError(
            f"{path} is not a wood model: give a run folder or weights of `bt train wood`."
        ) from None


def find_weights(source: str | Path) -> Path:
    """The weights file that a name, a run folder or a file stands for."""
    path = Path(source)
    if str(source) == DEFAULT_MODEL:
        return SHIPPED_WEIGHTS
    if path.is_file():
        return path
    for name in (ONNX_NAME, WEIGHTS_NAME):
        if (path / name).is_file():
            return path / name
    if str(source) in MODELS:
        raise ToolkitError(
            f"Only {DEFAULT_MODEL} comes with weights. Run `bt train wood --model {source}`, "
            "and give its folder."
        )
    raise ToolkitError(
        f"{source} is not {DEFAULT_MODEL}, a weights file, or a run folder with {WEIGHTS_NAME}: "
        "check the path."
    )
