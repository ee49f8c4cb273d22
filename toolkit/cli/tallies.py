"""What the data set and annotation commands share: naming pairs, and printing what was done."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from toolkit.base.console import note, print_json, say
from toolkit.base.errors import ToolkitError

if TYPE_CHECKING:
    from toolkit.datasets.store import Dataset, StoredPair
    from toolkit.datasets.tally import Tally

PairsArgument = Annotated[list[str] | None, typer.Argument(metavar="[PAIR]...", help="Only these pairs.")]


def named_pairs(dataset: Dataset, names: Sequence[str] | None) -> list[StoredPair]:
    """The pairs of these names, or all of them."""
    known = dataset.names()
    if not known:
        raise ToolkitError(f"{dataset.path} holds no pairs: add some with `bt dataset add` or `bt capture`.")
    if unknown := sorted(set(names or ()) - set(known)):
        raise ToolkitError(f"{dataset.path} has no pair {unknown[0]!r}: its names are like {known[0]!r}.")
    return [dataset.pair(name) for name in dict.fromkeys(names or known)]


def report(tally: Tally, where: object, as_json: bool) -> None:
    """Prints the counts and every refusal, and fails if there is one."""
    from toolkit.annotations.labelset import summarise

    if as_json:
        print_json(
            {"where": str(where), "counts": tally.counts, "notes": tally.notes, "refused": tally.refusals}
        )
    else:
        for line in summarise(tally.notes):
            note(line)
        say(
            f"{where}: {', '.join(f'{count} {what}' for what, count in tally.counts.items()) or 'nothing to do'}."
        )
    if tally.refusals:
        listed = "\n".join(f"  {refusal}" for refusal in tally.refusals[:20])
        more = f"\n  and {len(tally.refusals) - 20} more, which --json lists" if tally.refusals[20:] else ""
        raise ToolkitError(f"These were left out. Mend them and run the command again.\n{listed}{more}")
