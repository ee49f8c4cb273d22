"""bt bench"""

from pathlib import Path
from typing import Annotated

import typer

from toolkit.base.console import note, print_json, table
from toolkit.base.errors import ToolkitError
from toolkit.cli.options import JsonOption

app = typer.Typer()


@app.command()
def bench(
    features: Annotated[
        list[str] | None,
        typer.Argument(help="Such as commands, api, disparity or locate.  [default: all]"),
    ] = None,
    dataset: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Time disparity, locate and pipeline on these labelled pairs."),
    ] = None,
    quick: Annotated[bool, typer.Option("--quick", help="Leave out the large inputs.")] = False,
    only: Annotated[
        str,
        typer.Option(metavar="TEXT", help='Only the jobs and inputs whose names hold this, such as "710".'),
    ] = "",
    count: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="Timed repeats, at most.  [default: 5; 1 with --quick]"),
    ] = None,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also save the results as JSON.")] = None,
    as_json: JsonOption = False,
) -> None:
    """Time and peak memory of each feature beside its peer, and of every command and public function."""
    from toolkit.base.files import write_json
    from toolkit.evaluation.bench.harness import FEATURES, module_of, run_module
    from toolkit.evaluation.bench.scenes import use_dataset
    from toolkit.evaluation.machine import describe_machine

    modules = {feature: module_of(feature) for feature in features or FEATURES}
    if dataset:
        use_dataset(dataset)
    timings = []
    for feature, module in modules.items():
        for group in run_module(module, count or (1 if quick else 5), quick, only):
            verb = "Skipped" if all(t.skipped for t in group) else "Timed"
            note(f"{verb} {feature}: {group[0].job}, {group[0].size}")
            timings += group
    if not timings:
        raise ToolkitError(f"No job or input has '{only}' in its name: change --only, or leave out --quick.")
    results = {"machine": describe_machine(), "timings": timings}
    if out:
        write_json(out, results)
    if as_json:
        print_json(results)
        return
    table(
        ("job", "input", "contestant", "CPU ms", "wall ms", "peak MB", "speed-up"),
        [
            (
                t.job,
                t.size,
                f"peer: {t.name}" if t.peer else t.name,
                t.cpu_s and f"{t.cpu_s * 1000:.1f}",
                t.wall_s and f"{t.wall_s * 1000:.1f}",
                t.peak_mb and f"{t.peak_mb:.0f}",
                t.speed_up and f"{t.speed_up:.1f}x",
            )
            for t in timings
        ],
    )
    note("Speed-up is the fastest peer's CPU time over ours. Peak memory is the whole process's.")
    for name, reason in dict.fromkeys((t.name if t.peer else t.job, t.skipped) for t in timings if t.skipped):
        note(f"Skipped {name}: {reason}")
