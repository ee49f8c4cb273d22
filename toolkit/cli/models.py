"""`bt models`."""

import typer

from toolkit.base import console
from toolkit.cli.options import JsonOption

app = typer.Typer()


@app.command()
def models(as_json: JsonOption = False) -> None:
    """List every model, and whether it can run and train here."""
    from dataclasses import astuple

    from toolkit.training.catalogue import list_models

    entries = list_models()
    if as_json:
        console.print_json({"models": entries})
        return
    console.table(
        ("name", "task", "M params", "licence", "weights", "runs here", "trains here"),
        (
            [
                {True: "yes", False: "no"}[cell] if isinstance(cell, bool) else cell
                for cell in astuple(entry)[:-1]
            ]
            for entry in entries
        ),
    )
    console.say("Any newer Ultralytics -seg release trains by its name too, such as yolo11n.")
    console.say("A stereo network needs weights: give --stereo NAME:FILE, or a run of `bt train stereo`.")
    for fix in dict.fromkeys(entry.fix for entry in entries if entry.fix):
        console.say(fix)
