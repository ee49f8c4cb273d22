"""bt disparity"""

from pathlib import Path
from typing import Annotated

import typer

from toolkit.base import defaults
from toolkit.base.console import print_json, say
from toolkit.base.errors import ToolkitError
from toolkit.cli.options import CalibOption, JsonOption, RectifiedOption
from toolkit.cli.stereo_options import (
    LeftArgument,
    NearestOption,
    PreprocessOption,
    RightArgument,
    StereoOption,
    protect_inputs,
)

app = typer.Typer()


@app.command()
def disparity(
    left: LeftArgument,
    right: RightArgument = None,
    calib: CalibOption = None,
    rectified: RectifiedOption = False,
    stereo: StereoOption = None,
    preprocess: PreprocessOption = None,
    max_disparity: Annotated[
        int | None,
        typer.Option(
            min=1,
            metavar="PX",
            help="The largest disparity.  [default: a network's own, from --calib, or 1/4 of the width]",
        ),
    ] = None,
    nearest: NearestOption = defaults.NEAREST_M,
    out: Annotated[
        Path, typer.Option(metavar="FILE", help="The map, as .pfm. Its picture goes to FILE.png.")
    ] = Path("disparity.pfm"),
    stages: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Also save a picture of every stage here.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """The disparity map of one pair's rectified left view."""
    import numpy as np

    from toolkit.base.images import write_image, write_pfm
    from toolkit.camera.calibration import read_calibration
    from toolkit.camera.pair import prepare_pair, read_views
    from toolkit.camera.rig import zed_mini
    from toolkit.stereo.learned import LearnedMatcher
    from toolkit.stereo.matcher import build_matcher
    from toolkit.stereo.pictures import stage_pictures
    from toolkit.stereo.sgbm import with_preprocessing
    from toolkit.stereo.stages import run_stages, search_range_px

    if out.suffix.lower() != ".pfm":
        raise ToolkitError(f"{out} is no name for a disparity map: end it in .pfm.")
    matcher = with_preprocessing(build_matcher(stereo), preprocess)
    if calib is None and nearest != defaults.NEAREST_M:
        raise ToolkitError("--nearest needs --calib. Without one, limit the search with --max-disparity.")
    views = read_views(left, right)
    if calib is None and right is None and views[0].shape[1] < views[0].shape[0]:
        raise ToolkitError(f"{left} is too narrow for two views side by side: give the right image too.")
    rig = read_calibration(calib) if calib else zed_mini(views[0].shape[1::-1])
    pair = prepare_pair(*views, rig.as_rectified() if rectified else rig)
    range_px = search_range_px(pair.rig, nearest if calib else None, max_disparity)
    if max_disparity and isinstance(matcher, LearnedMatcher):
        matcher.limit(int(range_px[1]))
    results = run_stages(matcher, pair, range_px) if stages else {"disparity": matcher(pair, range_px)}
    if isinstance(matcher, LearnedMatcher):
        range_px = (0.0, float(min(max_disparity or np.inf, matcher.max_disparity_px or pair.rig.size_wh[0])))
    last, disparity_px = list(results.items())[-1]
    known = float(np.isfinite(disparity_px).mean())
    if not known:
        raise ToolkitError(
            f"No pixel of {left} has a match: check that both views show one scene, with some texture."
        )
    pictures = stage_pictures(results if stages else {last: disparity_px})
    picture_path = out.with_name(f"{out.name}.png")
    files = {picture_path: pictures[last]}
    if stages:
        files |= {
            stages / f"{n}-{name}.png": picture for n, (name, picture) in enumerate(pictures.items(), 1)
        }
    protect_inputs(files, (left, right))
    write_pfm(out, disparity_px)
    for path, picture in files.items():
        write_image(path, picture)
    if as_json:
        print_json({"out": out, "pictures": list(files), "range_px": range_px, "known_share": known})
    else:
        filled = ", holes filled by guesses included" if hasattr(matcher, "unfilled") else ""
        say(f"Searched {range_px[0]:.0f} to {range_px[1]:.0f} px. The map covers {known:.1%}{filled}.")
        say(f"Wrote {out}, {picture_path}" + (f" and {len(pictures)} stages in {stages}" if stages else ""))
