"""The seam for dense stereo, and the table of matchers by name."""

from __future__ import annotations

import os
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol

from toolkit.base.errors import ToolkitError
from toolkit.base.extras import require
from toolkit.stereo.choice import Choice, parse_choice
from toolkit.stereo.joint_layout import LONG_SIDE_KEY
from toolkit.stereo.monocular import refuse_monocular
from toolkit.stereo.networks.spec import WEIGHTS_NAME
from toolkit.stereo.networks.table import NETWORKS

if TYPE_CHECKING:
    from toolkit.base.arrays import Array
    from toolkit.camera.pair import StereoPair

DEFAULT_MATCHER = "sgbm-wls"
MATCHERS = {
    "sgbm-wls": "toolkit.stereo.sgbm:SgbmWls",
    "sgbm": "toolkit.stereo.sgbm:Sgbm",
    "bm": "toolkit.stereo.sgbm:Bm",
    "census-sgm": "toolkit.stereo.classical.presets:census_sgm",
    "thin": "toolkit.stereo.classical.thin:Thin",
    "mc-cnn": "toolkit.stereo.survey.stages:mc_cnn",
    "joint": "toolkit.stereo.joint:JointMatcher",
}
"""Those that need no weights from the user. `NETWORKS` has the others."""
_ONNX_NAME = "best.onnx"  # in a run folder


class Matcher(Protocol):
    """May also have, with the same arguments, `stages` (its work, by name) and `unfilled` (no guesses)."""

    def __call__(self, pair: StereoPair, range_px: tuple[float, float]) -> Array:
        """The left view's disparity, searched within `range_px`: (H, W) float32, NaN where unknown."""


def build_matcher(name: str | Path | None = None) -> Matcher:
    """The matcher that a name, run folder, weights file or recipe stands for. None gives the paper's."""
    key = str(name or DEFAULT_MATCHER).lower()
    if name is None or key in MATCHERS:
        return resolve_name(MATCHERS[key])()
    refuse_monocular(name)
    choice = parse_choice(name)
    if os.path.exists(choice.path):  # noqa: PTH110 (never raises)
        return _from_path(choice)
    if (network := str(choice.path).lower().rstrip(":")) in NETWORKS:
        raise ToolkitError(_weights_wanted(network))
    if choice.name or choice.path.suffix or len(choice.path.parts) > 1:
        raise ToolkitError(f"{choice.path} does not exist: give a weights file, a run folder or a recipe.")
    raise ToolkitError(
        f"There is no matcher '{name}'. Choose one of: {', '.join(MATCHERS)}. Or give a run folder, an .onnx "
        f"file, a .yaml recipe, or NAME:WEIGHTS for one of: {', '.join(NETWORKS)}."
    )


def _weights_wanted(network: str) -> str:
    url = NETWORKS[network].weights_url
    published = (
        f"Get the authors' checkpoint from {url} and give --stereo {network}:FILE, or run" if url else "Run"
    )
    return (
        f"{network} has no weights here, and untrained ones give no distances. {published} "
        f"`bt train stereo --model {network} --from-scratch` and give its run folder."
    )


def _from_path(choice: Choice) -> Matcher:
    path = choice.path
    if (path / _ONNX_NAME).is_file() and not (path / WEIGHTS_NAME).is_file():
        path /= _ONNX_NAME
    suffix = path.suffix.lower() if path.is_file() else ""
    if suffix in (".yaml", ".yml"):
        return _plain("toolkit.stereo.classical.recipe:read_recipe", path, choice)
    if suffix == ".onnx":
        from toolkit.base.onnx import read_metadata
        from toolkit.stereo.onnx_matcher import OnnxMatcher

        metadata = read_metadata(path)
        if LONG_SIDE_KEY in metadata:
            return _plain(MATCHERS["joint"], path, choice)
        if metadata.get("bt.model") == "mc-cnn":
            return _plain(MATCHERS["mc-cnn"], path, choice)
        return OnnxMatcher(path, choice.options)
    require("torch", "train")
    require("safetensors", "train")
    from toolkit.stereo.networks.matcher import NetworkMatcher

    matcher = NetworkMatcher(choice)
    recipe = getattr(matcher.network, "recipe", None)  # of a network that is one classical stage
    return recipe() if recipe else matcher


def _plain(builder: str, path: Path, choice: Choice) -> Matcher:
    if choice.name or choice.options:
        raise ToolkitError(f"{path} takes no network's name and no options: give its path alone.")
    return resolve_name(builder)(path)
