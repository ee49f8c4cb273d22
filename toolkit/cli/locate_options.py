"""The options of a `Locator`, which `bt locate` and `bt stream` share."""

from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any

import typer

MethodOption = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="trace (the default), centroid (the default with --stereo) or polygon."
    ),
]
ReachOption = Annotated[
    float, typer.Option(metavar="M", help="Leave out what the segmentor finds beyond this, in metres.")
]
StandOffOption = Annotated[
    float, typer.Option(metavar="MM", help="From the parent's surface to the cut, in millimetres.")
]
MaxDiameterOption = Annotated[
    float, typer.Option(metavar="MM", help="The thickest wood that the tool takes, in millimetres.")
]
ToToolOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Give points in the tool's frame, by this transform.")
]
NeighboursOption = Annotated[
    int, typer.Option("--neighbours", "-m", metavar="N", help="centroid: pixels around each centroid.")
]
MadOption = Annotated[
    float, typer.Option("--mad-k", "-k", metavar="K", help="centroid, polygon: MADs to keep; inf for all.")
]
SpacingOption = Annotated[
    float, typer.Option(metavar="PX", help="centroid: between boundary points; 0 for the vertices.")
]


def locator_keywords(given: Mapping[str, Any]) -> dict[str, Any]:
    """`Locator`'s keywords, from the parameters of a command that has all of its options."""
    from toolkit.positioning.tool_frame import read_tool_frame
    from toolkit.stereo.matcher import build_matcher
    from toolkit.stereo.sgbm import with_preprocessing

    stereo, preprocess = given["stereo"], given["preprocess"]
    return {
        "stereo": with_preprocessing(build_matcher(stereo), preprocess) if stereo or preprocess else None,
        "to_tool": read_tool_frame(Path(given["to_tool"])) if given["to_tool"] else None,
        "nearest_m": given["nearest"],
        "reach_m": given["reach"],
        "stand_off_mm": given["stand_off"],
        "max_diameter_mm": given["max_diameter"],
        "spacing_px": given["spacing"],
    } | {name: given[name] for name in ("seg", "method", "rectified", "neighbours", "mad_k")}
