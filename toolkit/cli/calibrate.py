"""bt calibrate"""

from dataclasses import asdict
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolkit.base import defaults
from toolkit.base.console import print_json, say, table
from toolkit.base.errors import ToolkitError
from toolkit.cli.options import CalibOption, DatasetOption, JsonOption

if TYPE_CHECKING:
    from toolkit.evaluation.drift import Correction

app = typer.Typer()


@app.command()
def calibrate(
    dataset: DatasetOption = None,
    calib: CalibOption = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A new .json file.  [default: beside --calib, or in the data set]"),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Measure a rig's drift on a data set, and save a corrected calibration beside the original."""
    from toolkit.camera.calibration import read_calibration, write_calibration
    from toolkit.datasets.store import Dataset
    from toolkit.evaluation.drift import correct_rig

    store = Dataset.open(dataset or defaults.DATASET)
    if out and out.exists():
        raise ToolkitError(f"{out} exists, and a calibration is never overwritten: choose a new name.")
    correction = correct_rig(store, read_calibration(calib) if calib else None)
    inside = calib is None or calib.resolve().is_relative_to(store.path.resolve() / "pairs")
    out = out or _free_name(calib if calib and not inside else store.path / "rig.json")
    write_calibration(out, correction.rig)
    if as_json:
        report = {name: value for name, value in asdict(correction).items() if name != "rig"}
        print_json({"calibration": out, "drift": correction.rig.drift, **report})
    else:
        _print(correction)
        say(f"Wrote {out}. Use it with: bt locate LEFT RIGHT --calib {out}")


def _free_name(original: Path) -> Path:
    stem = original.stem.partition(".corrected")[0]
    names = (original.with_name(f"{stem}.corrected{f'-{n}' if n > 1 else ''}.json") for n in count(1))
    return next(name for name in names if not name.exists())


def _print(correction: "Correction") -> None:
    from toolkit.evaluation.drift import MIN_REFERENCE_PAIRS

    rig, offset = correction.rig, correction.offset
    drift, (width, height) = rig.drift, rig.size_wh
    across_px, down_px = drift.row_per_x * width, drift.row_per_y * height
    middle_px = drift.row_px + (across_px + down_px) / 2
    say(
        f"Rows: the right view is {middle_px:+.2f} px off in the middle, changing by "
        f"{across_px:+.2f} px across and {down_px:+.2f} px down ({correction.row_pairs} training pairs)."
    )
    if offset is None:
        say(
            f"Disparity: unchanged. Fitting it takes measured branches in {MIN_REFERENCE_PAIRS} training "
            "pairs (`bt dataset reference`); a set distance is no measurement."
        )
    else:
        verdict = "corrected" if offset.is_clear else "within two sigmas of zero, so unchanged"
        say(
            f"Disparity: {offset.disparity_px:+.3f} px off, sigma {offset.sigma_px:.3f} "
            f"({offset.branches} branches in {offset.pairs} training pairs): {verdict}."
        )
    if not correction.held_out_pairs:
        say("No test pair of this camera can score the correction: add more pairs.")
        return
    say(f"Held-out pairs: {correction.held_out_pairs}")
    rows = []
    for name, score in (("before", correction.before), ("after", correction.after)):
        figures = (score.misalignment_px, score.bias_mm, score.median_error_mm, score.p95_error_mm)
        cells = [None if figure is None else f"{figure:.2f}" for figure in figures]
        rows.append([name, cells[0], f"{score.measured} of {score.references}", *cells[1:]])
    table(["", "rows off px", "measured", "bias mm", "median mm", "95% mm"], rows)
