"""bt locate"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolkit.base import defaults
from toolkit.base.console import note, print_json, say, table
from toolkit.base.errors import ToolkitError
from toolkit.cli import locate_options as shared
from toolkit.cli.options import CalibOption, JsonOption, MapOption, RectifiedOption, SegOption
from toolkit.cli.stereo_options import (
    LeftArgument,
    NearestOption,
    PreprocessOption,
    RightArgument,
    StereoOption,
    protect_inputs,
)
from toolkit.positioning.settings import FusionSettings

if TYPE_CHECKING:
    from toolkit.positioning.branch import Branch

app = typer.Typer()


@app.command()
def locate(
    context: typer.Context,
    left: LeftArgument,
    right: RightArgument = None,
    calib: CalibOption = None,
    rectified: RectifiedOption = False,
    masks: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Outlines of LEFT, in place of a segmentor.")
    ] = None,
    class_map: MapOption = None,
    seg: SegOption = None,
    method: shared.MethodOption = None,
    stereo: StereoOption = None,
    preprocess: PreprocessOption = None,
    nearest: NearestOption = defaults.NEAREST_M,
    reach: shared.ReachOption = defaults.REACH_M,
    stand_off: shared.StandOffOption = defaults.STAND_OFF_MM,
    max_diameter: shared.MaxDiameterOption = defaults.MAX_DIAMETER_MM,
    to_tool: shared.ToToolOption = None,
    neighbours: shared.NeighboursOption = FusionSettings.neighbours,
    mad_k: shared.MadOption = FusionSettings.mad_k,
    spacing: shared.SpacingOption = FusionSettings.spacing_px,
    out: Annotated[
        Path | None,
        typer.Option(
            metavar="PATH", help="A folder for overlay.png, branches.ply and branches.json, or one such file."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Find the branches in one stereo pair, and measure each."""
    from toolkit.base.files import write_json
    from toolkit.base.images import write_image
    from toolkit.camera.calibration import read_calibration
    from toolkit.camera.pair import prepare_pair, read_views
    from toolkit.positioning.locator import Locator
    from toolkit.positioning.mesh import branch_meshes, write_ply
    from toolkit.positioning.overlay import draw_overlay

    if calib is None:
        raise ToolkitError("Distances need the camera's calibration: give --calib FILE.")
    if masks and seg:
        raise ToolkitError("--masks stands in for a segmentor: give it or --seg, not both.")
    outputs = _outputs(out)
    protect_inputs(outputs.values(), (left, right, calib, masks, to_tool))
    locator = Locator(read_calibration(calib), **shared.locator_keywords(context.params))
    views = read_views(left, right)
    pair = prepare_pair(*views, locator.rig)
    outlines = None
    if masks:
        from toolkit.annotations.classes import parse_class_map
        from toolkit.annotations.read import read_outlines

        outlines = read_outlines(masks, left, pair.rig.size_wh, parse_class_map(class_map))
    seen = locator.in_camera_frame(pair, views[0], outlines)
    branches = locator.to_tool_frame(seen)
    result = {"branches": [branch.to_json() for branch in branches]}
    if "overlay" in outputs:
        write_image(outputs["overlay"], draw_overlay(views[0], seen, pair.rig))
    if "mesh" in outputs:
        write_ply(outputs["mesh"], branch_meshes(branches, pair.rig))
    if "json" in outputs:
        write_json(outputs["json"], result, indent=False)
    if as_json:
        print_json(result)
    else:
        _show(branches, "tool" if to_tool else "camera")
    if outputs:
        note(f"Wrote {', '.join(map(str, outputs.values()))}")
    elif branches and not as_json:
        note("Add --out DIR for an overlay and a 3D model.")


def _outputs(out: Path | None) -> dict[str, Path]:
    from toolkit.base.images import IMAGE_SUFFIXES

    if out is None:
        return {}
    kinds = dict.fromkeys(IMAGE_SUFFIXES, "overlay") | {".ply": "mesh", ".json": "json"}
    if out.suffix.lower() in kinds and not out.is_dir():
        return {kinds[out.suffix.lower()]: out}
    return {"overlay": out / "overlay.png", "mesh": out / "branches.ply", "json": out / "branches.json"}


def _show(branches: list["Branch"], frame: str) -> None:
    from toolkit.positioning.branch import REASONS

    if not branches:
        say("No branches.")
        return
    table(
        ("branch", "status", "distance m", "sigma mm", "diameter mm", f"cut x, y, z m ({frame} frame)"),
        [
            (
                number,
                branch.status,
                branch.distance_m and f"{branch.distance_m:.4f}",
                branch.sigma_m and f"{branch.sigma_m * 1000:.1f}",
                branch.diameter_mm and f"{branch.diameter_mm:.1f}",
                branch.cut and ", ".join(f"{value:.4f}" for value in branch.cut.point_m),
            )
            for number, branch in enumerate(branches, 1)
        ],
    )
    for status in dict.fromkeys(branch.status for branch in branches if not branch.ok):
        say(f"{status}: {REASONS[status]}.")
