"""`bt wood`."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolkit.base import defaults
from toolkit.base.console import print_json, say
from toolkit.base.errors import ToolkitError
from toolkit.cli.options import JsonOption, RectifiedOption
from toolkit.cli.stereo_options import StereoOption, protect_inputs

if TYPE_CHECKING:
    from toolkit.base.arrays import Array
    from toolkit.camera.rig import StereoRig

_LEAST_MATCHED = 0.02  # of a stereo pair's pixels

DepthUnitOption = Annotated[
    str | None,
    typer.Option(
        "--depth-unit",
        metavar="UNIT",
        help="m, cm, mm, or metres a step.  [default: mm in 16-bit PNG, m in PFM and NumPy]",
    ),
]

app = typer.Typer()


@app.command()
def wood(
    rgb: Annotated[Path, typer.Argument(help="The colour image, a left view, or both views side by side.")],
    depth: Annotated[
        Path | None, typer.Argument(help="Its aligned depth (16-bit PNG, PFM or .npy), or the right view.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the maps, the picture and wood.ply.")] = Path(
        "wood"
    ),
    calib: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE", help="The camera's intrinsics, or a stereo calibration.  [default: a D435]"
        ),
    ] = None,
    rectified: RectifiedOption = False,
    stereo: StereoOption = None,
    depth_unit: DepthUnitOption = None,
    model: Annotated[
        str, typer.Option("--model", "--weights", metavar="MODEL", help="A run folder or weights file.")
    ] = "wood-lite",
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="SCORE", help="Lower finds more wood, and more that is none.  [default: the model's]"
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """The depth of all wood in one RGB-D frame or stereo pair, hidden by leaves or not."""
    import numpy as np

    from toolkit.camera.depth_files import parse_unit
    from toolkit.occlusion import outputs
    from toolkit.occlusion.finder import WoodFinder
    from toolkit.stereo.pictures import scaled_picture

    outputs.check_folder(out)
    paths = [out / name for name in outputs.NAMES]
    protect_inputs(paths, (rgb, depth))
    unit_m, finder = parse_unit(depth_unit), WoodFinder.load(model)
    if depth is None or (calib and _are_views(rgb, depth)):
        if calib is None:
            raise ToolkitError(
                f"Give the depth map of {rgb} too, or --calib if it is a side-by-side stereo frame."
            )
        image, depth_m, rig = _from_stereo(rgb, depth, calib, rectified, stereo)
    elif stereo:
        raise ToolkitError(
            f"--stereo is for a stereo pair with --calib: leave it out if {depth} is a depth map."
        )
    else:
        image, depth_m, rig = _from_rgbd(rgb, depth, calib, unit_m)
    found = finder(image, depth_m, rig.fx_px, threshold)
    depths_m = found.depth_m[np.isfinite(found.depth_m)]
    nearest_m, median_m, far_m = (
        np.percentile(depths_m, (1, 50, 99)).tolist() if depths_m.size else (None,) * 3
    )
    coloured = scaled_picture(found.depth_m, nearest_m or 0, (far_m or 10) + 0.1, "m", near_is_low=True)
    outputs.write_wood(out, found, rig, np.hstack([outputs.overlay(image, found), coloured]))
    visible_px, inferred_px = int(found.visible.sum()), int(found.inferred.sum())
    if as_json:
        counts = {"visible_px": visible_px, "inferred_px": inferred_px}
        depths = {"nearest_m": nearest_m, "median_m": median_m}
        print_json({"out": out, "files": paths, "model": finder.card.model, **counts, **depths})
        return
    if depths_m.size:
        say(f"Wood: {visible_px} px visible and {inferred_px} px inferred, from {nearest_m:.2f} m on.")
    else:
        say("No wood was found. That is no proof that there is none.")
    say(f"Wrote {', '.join(outputs.NAMES)} in {out}")


def _are_views(first: Path, second: Path) -> bool:
    """Whether the second file is a picture like the first, and no depth map or grey preview of one."""
    from toolkit.camera.depth_files import read_values

    left, right = read_values(first), read_values(second)
    if right.dtype.kind != "u" or second.suffix.lower() == ".npy" or left.dtype != right.dtype:
        return False
    return len({view.ndim == 3 and bool((view[..., 0] != view[..., 1]).any()) for view in (left, right)}) == 1


def _from_rgbd(
    rgb: Path, depth: Path, calib: Path | None, unit_m: float | None
) -> tuple[Array, Array, StereoRig]:
    from toolkit.base.images import read_image
    from toolkit.camera.depth_files import read_camera, read_depth, read_values
    from toolkit.camera.rgbd import d435

    if (colour := read_values(rgb)).ndim == 2 and colour.dtype.itemsize > 1:
        raise ToolkitError(f"{rgb} looks like a depth map: give the colour image first, and then its depth.")
    image = read_image(rgb)
    size_wh = (image.shape[1], image.shape[0])
    return (
        image,
        read_depth(depth, image, unit_m),
        read_camera(calib).for_size(size_wh) if calib else d435(size_wh),
    )


def _from_stereo(
    left: Path, right: Path | None, calib: Path, rectified: bool, stereo: str | None
) -> tuple[Array, Array, StereoRig]:
    """The rectified left view and its matched depth. A matcher's guesses stay holes."""
    import numpy as np

    from toolkit.camera.calibration import read_calibration
    from toolkit.camera.pair import prepare_pair, read_views
    from toolkit.stereo.matcher import build_matcher

    hint = f" If {right} is meant as depth, it is an 8-bit preview: give the 16-bit file." * bool(right)
    try:
        rig = read_calibration(calib)
        pair = prepare_pair(*read_views(left, right), rig.as_rectified() if rectified else rig)
    except ToolkitError as error:
        raise ToolkitError(f"{error}{hint}") from error
    matcher = build_matcher(stereo)
    match = getattr(matcher, "unfilled", matcher)
    depth_m = pair.rig.depth_m(match(pair, pair.rig.disparity_range_px(defaults.NEAREST_M)))
    if np.isfinite(depth_m).mean() < _LEAST_MATCHED:
        raise ToolkitError(
            f"Hardly a pixel of {left} has a match: check that both views show one scene.{hint}"
        )
    return pair.left, depth_m, pair.rig
