"""bt evaluate"""

from pathlib import Path
from typing import Annotated, Any

import typer

from toolkit.base import defaults
from toolkit.base.console import counted, note, print_json, say, table
from toolkit.base.errors import ToolkitError
from toolkit.cli.evaluate_flights import evaluate_flights, show_flights
from toolkit.cli.evaluate_options import CountOption, IntervalSeedOption, ProtocolOption, split_option
from toolkit.cli.evaluate_seg import evaluate_seg
from toolkit.cli.evaluate_stereo import evaluate_stereo
from toolkit.cli.evaluate_wood import evaluate_wood
from toolkit.cli.options import DatasetOption, JsonOption

app = typer.Typer(name="evaluate")
app.command("seg")(evaluate_seg)
app.command("stereo")(evaluate_stereo)
app.command("flights")(evaluate_flights)
app.command("wood")(evaluate_wood)


@app.callback(invoke_without_command=True)
def evaluate(
    context: typer.Context,
    dataset: DatasetOption = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="For the report.  [default: runs/evaluate/<data set>]")
    ] = None,
    protocol: ProtocolOption = None,
    seg: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MODEL",
            help="A segmentor, or 'labels' for none. Repeatable.  [default: shipped and finished runs]",
        ),
    ] = None,
    stereo: Annotated[
        list[str] | None,
        typer.Option(
            metavar="MATCHER", help="A dense matcher. Repeatable.  [default: sgbm-wls and finished runs]"
        ),
    ] = None,
    method: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME", help="trace, centroid or polygon. Repeatable.  [default: all, with ablations]"
        ),
    ] = None,
    calib: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="A corrected rig, in place of its camera's stored one."),
    ] = None,
    split: Annotated[str | None, split_option()] = None,
    count: CountOption = None,
    seed: IntervalSeedOption = None,
    as_json: JsonOption = False,
) -> None:
    """Score the whole pipeline on held-out pairs, or one stage of it."""
    if context.invoked_subcommand:
        if any(context.params.values()):
            raise ToolkitError(
                f"Put the options after the word: bt evaluate {context.invoked_subcommand} ..."
            )
        return
    from toolkit.base.files import read_model, validate
    from toolkit.camera.calibration import read_calibration
    from toolkit.datasets.embedded import resolve_dataset
    from toolkit.evaluation import run
    from toolkit.evaluation.outputs import REPORT
    from toolkit.evaluation.protocol import Protocol

    base = read_model(protocol, Protocol) if protocol else Protocol()
    options = {"segmentors": seg, "matchers": stereo, "split": split, "count": count, "seed": seed}
    given = {name: value for name, value in options.items() if value is not None}
    chosen = validate(base.model_dump() | given, Protocol, "The command")
    if method:
        chosen = chosen.only(method)
    rig = read_calibration(calib) if calib else None
    data = resolve_dataset(dataset, chosen.splits)
    out = out or defaults.RUNS / "evaluate" / "-".join(
        [data.path.resolve().name, *([protocol.stem] if protocol else [])]
    )
    narrowed = any((dataset, protocol, seg, stereo, method, calib, split, count))
    results = run.evaluate(data, chosen, out, rig, flights=not narrowed)
    for remark in (
        *results["notes"],
        *(f"Refused {n}: {why}" for n, why in results["refused_pairs"].items()),
    ):
        note(remark)
    if as_json:
        print_json(results | {"report": out / REPORT})
    else:
        _show(results)
        if results.get("flights"):
            show_flights(results["flights"])
        say(f"Report: {out / REPORT}")


def _show(results: dict[str, Any]) -> None:
    lines = [line for line in results["summary"] if line["set_distance_m"] is None]
    columns = {
        "gap_to_set_distance_mm": ("gap to set distance mm", "+.1f"),
        "spread_mm": ("spread mm", ".1f"),
    }
    if any(line["with_reference"] for line in lines):
        columns = {
            "bias_mm": ("bias mm", "+.1f"),
            "median_mm": ("median mm", ".1f"),
            "p95_mm": ("95% mm", ".1f"),
            "within_10mm": ("within 10 mm", ".0%"),
        }
    columns = {name: (name, "") for name in ("segmentor", "matcher", "method")} | columns
    columns |= {name: (name, "d") for name in ("measured", "refused", "missed", "false")}
    columns["false_with_distance"] = ("false, measured", "d")
    table(
        [title for title, _ in columns.values()],
        [
            [None if x[key] is None else format(x[key], form) for key, (_, form) in columns.items()]
            for x in lines
        ],
    )
    pairs, split = results["pairs"], results["protocol"]["split"]
    kind = "simulated " if results["simulated_pairs"] == pairs else ""
    say(f"{counted(pairs, kind + 'pair')}, split: {split}.")
    if split != "test":
        say("Not held out: models may have been trained or chosen on these pairs.")
    if results["unlabelled_pairs"] < pairs:
        say("'labels' is the labelled outlines in place of a segmentor.")
    if "bias_mm" not in columns:
        say("No reference distances, so accuracy is unknown: add them with `bt dataset reference`.")
