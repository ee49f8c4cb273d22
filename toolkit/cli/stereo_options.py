"""Arguments and options of the commands that take a stereo pair."""

from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

import typer

from toolkit.base.errors import ToolkitError

LeftArgument = Annotated[Path, typer.Argument(help="The left view, or both side by side.")]
RightArgument = Annotated[Path | None, typer.Argument(help="The right view.")]
StereoOption = Annotated[
    str | None,
    typer.Option(
        "--stereo",
        metavar="MATCHER",
        help="A dense matcher: a name such as sgbm-wls (the paper's), a run folder, a checkpoint or "
        "NETWORK:CHECKPOINT, an .onnx file, or a .yaml recipe.",
    ),
]
PreprocessOption = Annotated[
    str | None,
    typer.Option(
        "--preprocess", metavar="NAME", help="Before a classical matcher: none, denoise, equalise or both."
    ),
]
NearestOption = Annotated[
    float, typer.Option("--nearest", metavar="M", help="The nearest distance to search, in metres.")
]


def protect_inputs(outputs: Iterable[Path], inputs: Iterable[Path | None]) -> None:
    """Stops before an output would replace one of the command's own inputs."""
    existing = [path for path in inputs if path and path.exists()]
    for output in outputs:
        if output.exists() and any(output.samefile(path) for path in existing):
            raise ToolkitError(f"{output} is an input and would be overwritten: give another --out.")
