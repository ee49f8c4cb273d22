"""Finds the stored view that a file name in a label export or a spreadsheet means."""

import re
from collections.abc import Sequence

from toolkit.annotations.names import NameIndex
from toolkit.datasets.records import View
from toolkit.datasets.stored_pair import StoredPair

StoredView = tuple[StoredPair, View]
_UPLOAD_KEY = re.compile(r"([0-9a-f]{16}_(?:left|right))\.\w+$")


def view_key(pair: StoredPair, view: View) -> str:
    """Names a view by its pair's pixels, so that a renamed folder or another computer finds it too."""
    return f"{pair.record.digests['left'][:8]}{pair.record.digests[pair.views[-1]][8:16]}_{view}"


def upload_name(pair: StoredPair, view: View) -> str:
    """A file name that carries the `view_key`, short enough that Label Studio keeps its end."""
    readable = re.sub(r"[^A-Za-z0-9-]+", "-", pair.name)[:36]
    return f"{readable}_{view_key(pair, view)}{pair.image_path(view).suffix}"


def key_in(name: str) -> str | None:
    found = _UPLOAD_KEY.search(name)
    return found[1] if found else None


class ViewIndex:
    """Views by their upload names, their names in our exports, and the paths they were added from."""

    def __init__(self, pairs: Sequence[StoredPair]) -> None:
        self.by_key = {view_key(pair, view): (pair, view) for pair in pairs for view in pair.views}
        self._by_name = NameIndex(
            (name, (pair, view))
            for pair, view in self.by_key.values()
            for name in (f"{pair.name}/{view}", f"{pair.name}_{view}", pair.record.sources.get(view))
            if name
        )

    def find(self, name: str) -> list[StoredView]:
        """The best matches; several mean that the name is ambiguous, or a side-by-side frame's."""
        key = key_in(name)
        return [self.by_key[key]] if key in self.by_key else list(dict.fromkeys(self._by_name.find(name)))
