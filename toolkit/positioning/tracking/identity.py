"""Which tracks are one branch, and so share an id."""

from collections.abc import Callable, Iterable, Sequence
from itertools import count

import numpy as np

from toolkit.positioning.tracking.motion import Motion
from toolkit.positioning.tracking.pieces import Piece, gap_misfit, place_misfit
from toolkit.positioning.tracking.track import Track

MEMORY_S = 3.0  # for which a lost branch can get its id back
APART = 2.0  # the misfit at which pieces that were taken for one branch are parted


class Identities:
    """Hands out ids, and remembers the wood of tracks that were dropped."""

    def __init__(self) -> None:
        self._numbers = count(1)
        self._dropped: dict[Piece, int] = {}

    def follow(self, motion: Motion, step_s: float) -> None:
        later = ((piece.later(motion, step_s), number) for piece, number in self._dropped.items())
        self._dropped = {piece: number for piece, number in later if piece.age_s < MEMORY_S}

    def remember(self, tracks: Iterable[Track]) -> None:
        """A track that seems to double another may be a branch beside it, which a search finds again."""
        self._dropped |= {track.piece: track.id for track in tracks if track.piece and track.id}

    def assign(self, tracks: Sequence[Track]) -> list[Track]:
        """Gives an id to each track that needs one, after a search. They come oldest first, just measured.

        A new track takes the id of lost wood in whose place it lies, or else of the wood that it continues.
        Returns the tracks, less those whose place was so taken.
        """
        known = self._dropped | {t.piece: t.id for t in tracks if t.piece and t.piece.age_s and t.id}
        for track in tracks:
            if track.piece and not track.piece.age_s:
                track.id = _kept(track.id, track.piece, known) or _inherited(track.piece, known)
                track.id = known[track.piece] = track.id or next(self._numbers)
            track.id = track.id or next(self._numbers)
        self._dropped = {piece: number for piece, number in self._dropped.items() if piece in known}
        return [track for track in tracks if track.piece is None or track.piece in known]


def _kept(number: int | None, piece: Piece, known: dict[Piece, int]) -> int | None:
    """Its id, unless the older pieces that share it turn out to be other wood."""
    misfits = [gap_misfit(piece, other) for other, its in known.items() if its == number and not other.age_s]
    return number if min(misfits, default=0) < APART else None


def _inherited(piece: Piece, known: dict[Piece, int]) -> int | None:
    """Takes the wood that `piece` replaces out of `known`."""
    near = [other for other in known if piece.is_near(other)]
    if lost := _best(piece, [other for other in near if other.age_s], place_misfit):
        return known.pop(lost)
    continued = _best(piece, near, gap_misfit)
    return known[continued] if continued else None


def _best(piece: Piece, others: Sequence[Piece], misfit: Callable[[Piece, Piece], float]) -> Piece | None:
    misfits = [misfit(piece, other) for other in others]
    return others[int(np.argmin(misfits))] if misfits and min(misfits) < 1 else None
