"""`bt export`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from toolkit.base import console
from toolkit.cli.convert import parse_size
from toolkit.cli.options import JsonOption
from toolkit.cli.train_options import option

app = typer.Typer()

_MODEL_HELP = "A run folder, a weights file, NETWORK:CHECKPOINT, or ridge, joint or wood-lite."


@app.command()
def export(
    model: Annotated[str, typer.Argument(metavar="MODEL", help=_MODEL_HELP, show_default=False)],
    out: Annotated[
        Path | None, option("--out", "PATH", "An .onnx file, or its folder.  [default: runs/export]")
    ] = None,
    int8: Annotated[bool, typer.Option("--int8", help="Quantise it, if its accuracy holds.")] = False,
    size: Annotated[
        str | None, option("--size", "WxH", "Fix a stereo network's image size.  [default: any size]")
    ] = None,
    dataset: Annotated[
        Path | None, option("--dataset", "DIR", "Pictures to check and calibrate on.  [default: simulated]")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Write a network as an ONNX file that runs without PyTorch, and check it against PyTorch."""
    from toolkit.training.export.run import export_model

    report = export_model(model, out, int8=int8, size_wh=parse_size(size), dataset=dataset)
    if int8 and report["precision"] != "int8":
        judged = any(trial["changed"] for trial in report["int8"])
        why = "its accuracy does not hold" if judged else "the model finds nothing to judge it by"
        console.note(f"INT8 is not kept, since {why}. The file has 32-bit floats.")
    if as_json:
        console.print_json(report)
    else:
        _show(report)


def _show(report: dict[str, Any]) -> None:
    console.say(f"The float graph agrees with PyTorch, in ONNX Runtime on {report['provider']}.")
    console.table(
        ("output", "mean difference", "largest"),
        ([row["output"], f"{row['mean']:.1e}", f"{row['largest']:.1e}"] for row in report["against_pytorch"]),
    )
    if trials := report["int8"]:
        console.table(
            ("INT8 convolutions", *(f"{name} changed" for name in trials[0]["changed"]), "CPU speed", "kept"),
            (
                [
                    f"{trial['quantised']} of {trial['convolutions']}",
                    *(f"{trial['changed'].get(name, 0):.1%}" for name in trials[0]["changed"]),
                    f"{trial['cpu_speed_up']:.2f}x",
                    "yes" if trial["holds"] else "no",
                ]
                for trial in trials
            ),
        )
    console.say("Wrote {file}: {model}, {precision}, {size_mb:.1f} MB. Use it with: {use}".format(**report))
