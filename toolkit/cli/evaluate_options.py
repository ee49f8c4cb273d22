"""Options that the `bt evaluate` commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

ProtocolOption = Annotated[Path | None, typer.Option(metavar="FILE", help="What to compare, as YAML.")]
CountOption = Annotated[
    int | None,
    typer.Option(min=1, metavar="N", help="Score only N pairs or images of a set, drawn from all over it."),
]
IntervalSeedOption = Annotated[
    int | None, typer.Option("--seed", min=0, metavar="N", help="Of the confidence intervals.  [default: 0]")
]


def split_option(default: str = "test") -> Any:
    def check(name: str | None) -> str | None:
        from toolkit.datasets.splits import splits_named

        if name is not None:
            splits_named(name)
        return name

    help_text = f"train, val, test or all.  [default: {default}]"
    return typer.Option(metavar="NAME", help=help_text, callback=check, show_default=False)
