"""The seam for dense stereo, and the table of matchers by name."""

from __future__ import annotations

from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Protocol

from toolkit.base.errors import ToolkitError

if TYPE_CHECKING:
    from toolkit.base.arrays import Array
    from toolkit.camera.pair import StereoPair

DEFAULT_MATCHER = "sgbm-wls"
MATCHERS = {
    "sgbm-wls": "toolkit.stereo.sgbm:SgbmWls",
    "sgbm": "toolkit.stereo.sgbm:Sgbm",
}


class Matcher(Protocol):
    """May also have, with the same arguments, `stages` (its work, by name) and `unfilled` (no guesses)."""

    def __call__(self, pair: StereoPair, range_px: tuple[float, float]) -> Array:
        """The left view's disparity, searched within `range_px`: (H, W) float32, NaN where unknown."""


def build_matcher(name: str | Path | None = None) -> Matcher:
    """The matcher of that name; None gives the paper's."""
    key = str(name or DEFAULT_MATCHER).lower()
    if key not in MATCHERS:
        raise ToolkitError(f"There is no matcher '{name}'. Choose one of: {', '.join(MATCHERS)}.")
    return resolve_name(MATCHERS[key])()
