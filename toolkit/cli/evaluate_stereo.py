"""`bt evaluate stereo`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from toolkit.base import defaults
from toolkit.base.console import counted, note, print_json, say, table
from toolkit.base.errors import ToolkitError
from toolkit.cli.evaluate_options import CountOption, IntervalSeedOption, ProtocolOption, split_option
from toolkit.cli.options import JsonOption

_ERRORS = {"rmse_px": "RMSE px", "epe_px": "EPE px", "bad1": "bad-1", "bad2": "bad-2", "bad3": "bad-3"}
# Each table is printed where some matcher has its first column.
_TABLES = {
    "Whole frame": _ERRORS | {"density": "density"},
    "KITTI's D1": {"d1_all": "all", "d1_bg": "bg", "d1_fg": "fg"}
    | {f"d1_{part}_noc": f"non-occluded {part}" for part in ("all", "bg", "fg")},
    "Branch pixels": {f"branch_{k}": v for k, v in (_ERRORS | {"d1": "D1", "density": "density"}).items()},
    "Branch distance error": {
        "distance_unchecked_median_mm": "median mm, with no refusals",
        "distance_median_mm": "median mm",
        "distance_p95_mm": "95% mm",
        "distance_within_10mm": "within 10 mm",
        "branches_measured": "measured",
        "branches": "of",
    },
    "Time a pair": {"cpu_s": "CPU s", "wall_s": "wall s"},
}


def evaluate_stereo(
    datasets: Annotated[
        list[str] | None,
        typer.Option(
            "--dataset",
            metavar="DIR",
            help="A data set, or a folder of Scene Flow, KITTI, Middlebury or ETH3D pairs. Repeatable; adds "
            f"to a protocol's.  [default: {defaults.DATASET}]",
        ),
    ] = None,
    stereo: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MATCHER",
            help="A name, run folder or weights file, or 'all'. Repeatable.  "
            "[default: sgbm-wls and finished runs]",
        ),
    ] = None,
    monocular: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODEL",
            help="A relative map beside stereo: midas, depth-anything, a hub name or a folder. Repeatable.",
        ),
    ] = None,
    protocol: ProtocolOption = None,
    split: Annotated[str | None, split_option("test; all of a public set that no run learnt from")] = None,
    count: CountOption = None,
    max_disparity: Annotated[
        int | None,
        typer.Option(
            min=1, metavar="PX", help="The largest disparity.  [default: from the rig, or 1/4 of the width]"
        ),
    ] = None,
    disparity_scale: Annotated[
        float | None,
        typer.Option(
            metavar="N", help="What stored true disparities are divided by.  [default: the layout's own]"
        ),
    ] = None,
    seed: IntervalSeedOption = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="For the report.  [default: runs/evaluate/stereo-<data set>]"),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Score matchers against true disparity, and by the branch distances that they lead to."""
    from toolkit.base.files import read_model, validate
    from toolkit.evaluation.outputs import REPORT
    from toolkit.evaluation.stereo import run
    from toolkit.evaluation.stereo.protocol import EVERY_MATCHER, StereoProtocol

    base = read_model(protocol, StereoProtocol) if protocol else StereoProtocol()
    ranks_all = any(choice.stereo == EVERY_MATCHER for choice in base.matchers or ())
    options = {
        "datasets": [*base.datasets, *(datasets or ())],
        "matchers": [*(base.matchers or ()), *(stereo or ())] if ranks_all else stereo,
        "monocular": monocular,
        "split": split,
        "count": count,
        "max_disparity_px": max_disparity,
        "disparity_scale": disparity_scale,
        "seed": seed,
    }
    given = {name: value for name, value in options.items() if value is not None}
    chosen = validate(base.model_dump() | given, StereoProtocol, "The command")
    names = [protocol.stem] if protocol else [Path(source).resolve().name for source in datasets or ()]
    out = out or defaults.RUNS / "evaluate" / "-".join(["stereo", *names[:3]])
    results = run.evaluate_stereo(chosen, out)
    for remark in results["left_out"]:
        note(remark)
    for data in results["sets"]:
        for remark in (*data["notes"], *(f"Left out {n}: {why}" for n, why in data["skipped_pairs"].items())):
            note(remark)
        if not as_json:
            _show(data)
    if as_json:
        print_json(results | {"report": out / REPORT})
    else:
        say(f"Report: {out / REPORT}")
    failed = [line for data in results["sets"] for line in data["matchers"] if line["error"]]
    if failed:
        raise ToolkitError("\n".join(f"{line['matcher']} failed on {line['error']}" for line in failed))


def _show(data: dict[str, Any]) -> None:
    pairs, kind = data["pairs"], "simulated " * bool(data["simulated_pairs"])
    say(f"{data['name']}: {counted(pairs, kind + 'pair')}, split: {data['split']}.\n")
    for title, columns in _TABLES.items():
        lines = [line for line in data["matchers"] if line[next(iter(columns))] is not None]
        if lines:
            rows = [[line["matcher"], *(_cell(key, line[key]) for key in columns)] for line in lines]
            table([title, *columns.values()], rows)
            say("")
    for row in data["monocular"]:
        relative = [f"{n} {v:.2f}" for n, v in row["relative_nearness"].items() if v is not None]
        if relative and row["stereo_depth_m"]:
            stereo = f"{row['pair']}: branches at {row['stereo_depth_m']:.2f} m by {row['matcher']}"
            say(f"{stereo}. Relative, and no distance: {', '.join(relative)}.")


def _cell(column: str, value: float | None) -> object:
    if not isinstance(value, float):
        return value
    if column.endswith("within_10mm") or not column.endswith(("_px", "_mm", "_s")):
        return f"{value:.2%}"
    return f"{value:.1f}" if column.endswith("_mm") else f"{value:.2f}"
