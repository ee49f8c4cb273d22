"""Options of the commands that take frames from a camera, a recording or the simulator."""

from typing import Annotated

import typer

ResolutionOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="2k, 1080p, 720p or vga.  [default: 1080p, or a given file's own]"),
]
ExposureOption = Annotated[
    int | None, typer.Option(min=0, max=100, metavar="PERCENT", help="A fixed exposure, through the ZED SDK.")
]
DistanceOption = Annotated[
    float | None,
    typer.Option(metavar="M", help="The set distance to the branch, in metres. It only groups pairs."),
]
GroupOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="Pairs of one group, say one tree, share a split.")
]
