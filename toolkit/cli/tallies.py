"""What the data set and annotation commands share: naming pairs, and printing what was done."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated

import typer

from toolkit.base.console import note, print_json, printable, say
from toolkit.base.errors import ToolkitError

if TYPE_CHECKING:
    from toolkit.datasets.store import Dataset, StoredPair
    from toolkit.datasets.tally import Tally

_PLURAL = re.compile(r"(?<=view)s\b|(?<=reference)s\b")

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
        refused = [{"where": place, "why": why} for place, why in tally.refusals]
        place, *notes = map(printable, (str(where), *tally.notes))
        print_json({"where": place, "counts": tally.counts, "notes": notes, "refused": refused})
    else:
        for line in summarise(tally.notes):
            note(line)
        counts = ", ".join(
            f"{count} {_PLURAL.sub('', what) if count == 1 else what}" for what, count in tally.counts.items()
        )
        say(f"{where}: {counts or 'nothing to do'}.")
    places: dict[str, list[str]] = {}
    for place, why in tally.refusals:
        places.setdefault(why, []).append(place)
    lines = [f"{_some(found, 3, ', ')}: {why}" for why, found in places.items()]
    if lines:
        raise ToolkitError("These were left out; --json lists each.\n  " + _some(lines, 20, "\n  "))


def _some(texts: Sequence[str], most: int, separator: str) -> str:
    return separator.join([*texts[:most], *([f"and {len(texts) - most} more"] if texts[most:] else [])])
