"""bt evaluate flights"""

from pathlib import Path
from typing import Annotated, Any

import typer

from toolkit.base.console import counted, note, print_json, say, table
from toolkit.cli.options import JsonOption, SeedOption, SegOption

_FORMAT = "branch-toolkit-flights"


def evaluate_flights(
    count: Annotated[int, typer.Option(min=1, metavar="N", help="This many flights.")] = 3,
    frames: Annotated[
        int, typer.Option(min=2, metavar="N", help="Of each flight. The whole approach takes 150.")
    ] = 150,
    resolution: Annotated[str, typer.Option(metavar="NAME", help="2k, 1080p, 720p or vga.")] = "1080p",
    hard: Annotated[
        bool, typer.Option("--hard", help="More wood and foliage, shake and wind, and a worse camera.")
    ] = False,
    seg: SegOption = None,
    seed: SeedOption = 0,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="Also write results.json there.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Score tracking on held-out simulated flights, beside single frames."""
    from toolkit.base.files import write_json
    from toolkit.evaluation import flights, outputs

    if out:
        outputs.check_folder(out, _FORMAT, [outputs.RESULTS])
    plan = flights.FlightPlan(count, frames, seed, resolution, hard, seg)
    results = {"format": _FORMAT, "versions": outputs.versions()} | flights.evaluate_flights(plan)
    if as_json:
        print_json(results)
    else:
        show_flights(results)
    if out:
        write_json(out / outputs.RESULTS, results)
        note(f"Wrote {out / outputs.RESULTS}")


def show_flights(results: dict[str, Any]) -> None:
    from toolkit.evaluation.flights import figures

    plan = results["plan"]
    table(("in flight", "tracked", "single frames"), figures(results))
    say(
        f"{counted(plan['count'], 'simulated flight')} of {plan['frames']} frames at "
        f"{plan['resolution']}. Errors count where both gave a value: {results['cut_frames']} cuts."
    )
