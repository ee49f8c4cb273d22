"""Options that mean the same in every command."""

from pathlib import Path
from typing import Annotated

import typer

from toolkit.base import defaults

DatasetOption = Annotated[
    Path | None,
    typer.Option("--dataset", metavar="DIR", help=f"The data set.  [default: {defaults.DATASET}]"),
]
CalibOption = Annotated[
    Path | None,
    typer.Option(
        "--calib", metavar="FILE", help="Calibration: ZED, Middlebury, KITTI, OpenCV, ROS or our rig.json."
    ),
]
RectifiedOption = Annotated[
    bool,
    typer.Option("--rectified", help="The images are rectified, though the calibration has lens distortion."),
]
SegOption = Annotated[
    str | None, typer.Option("--seg", metavar="MODEL", help="A segmentor's name, run folder or weights file.")
]
MapOption = Annotated[
    list[str] | None,
    typer.Option(
        "--map", metavar="NAME=CLASS", help="Read class NAME as branch, trunk or ignore. Repeatable."
    ),
]
SeedOption = Annotated[
    int, typer.Option("--seed", min=0, metavar="N", help="The same seed, the same result.")
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print only JSON on standard output.")]
