"""What a command did to many pairs, and the rule by which labels may replace others."""

import errno
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

import numpy as np

from toolkit.annotations.outline import Outline
from toolkit.base.console import printable
from toolkit.base.errors import ToolkitError


@dataclass
class Tally:
    """Counts by outcome, notes that read "where: what", and refusals, which fail the command."""

    counts: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    refusals: list[tuple[str, str]] = field(default_factory=list)

    def refuse(self, where: object, why: object) -> None:
        self.counts["refused"] += 1
        self.refusals.append((printable(str(where)), printable(str(why))))

    def attempt(self, where: object, add: Callable[[], str]) -> None:
        """Counts the outcome that `add` names, or its refusal. A full disk stops the command."""
        try:
            self.counts[add()] += 1
        except ToolkitError as error:
            if getattr(error.__cause__, "errno", None) in (errno.ENOSPC, errno.EDQUOT, errno.EROFS):
                raise
            self.refuse(where, error)


def is_replaceable(outlines: Sequence[Outline] | None) -> bool:
    """Whether a view holds no person's work. An empty list is a person's word that it shows no wood."""
    return outlines is None or (bool(outlines) and all(outline.model_labelled for outline in outlines))


def same_outlines(first: Sequence[Outline] | None, second: Sequence[Outline]) -> bool:
    """Whether two lists agree in order, class, authorship and every point to 0.01 px."""

    def same(a: Outline, b: Outline) -> bool:
        facts = [
            (o.label, o.model_labelled, [len(r) for r in o.rings], [len(h) for h in o.holes]) for o in (a, b)
        ]
        rings = zip((*a.rings, *a.holes), (*b.rings, *b.holes), strict=False)
        return facts[0] == facts[1] and all(np.allclose(x, y, rtol=0, atol=0.01) for x, y in rings)

    return first is not None and len(first) == len(second) and all(map(same, first, second))
