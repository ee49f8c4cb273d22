"""Finding the image files that labels speak of."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from toolkit.annotations.names import NameIndex, files_under, parts_of
from toolkit.base.errors import ToolkitError
from toolkit.base.images import IMAGE_SUFFIXES

_IMAGE_FOLDERS = ("images", "Images", "JPEGImages", "img", "imgs")


class ImageFinder:
    """Looks under `root`, or without one, where labelling tools put images beside their exports."""

    def __init__(self, root: Path | None) -> None:
        if root is not None and not root.is_dir():
            raise ToolkitError(f"--images {root} is not a folder: give the one that holds the images.")
        self._root = root
        self._excluded: set[str] = set()
        self._indexes: dict[tuple[Path, bool], NameIndex[str]] = {}
        self._nearby: dict[tuple[Path, str | None], list[NameIndex[str]]] = {}

    def exclude(self, paths: Iterable[Path]) -> None:
        """Masks are image files too, but never the labelled ones."""
        self._excluded.update(str(path.absolute()) for path in paths)

    def find(self, name: str, folder: Path, subset: str | None = None) -> list[str]:
        """The paths that fit `name` best, for labels in `folder` whose file is named after `subset`."""
        if self._root is None and ("/" in name or "\\" in name):
            stated = folder / name.replace("\\", "/")
            if stated.suffix.lower() in IMAGE_SUFFIXES and stated.is_file():
                return [str(stated)]
        if (folder, subset) not in self._nearby:
            indexes = (self._index(*place) for place in self._places_near(folder, subset))
            self._nearby[folder, subset] = list(filter(None, indexes))
        for index in self._nearby[folder, subset]:
            found = index.find(name)
            for hint in (subset, folder.name) if len(found) > 1 else ():
                hinted = [path for path in found if hint in parts_of(path)[:-1]]
                found = hinted if len(hinted) == 1 else found
            if found:
                return found
        return []

    def _index(self, folder: Path, deep: bool) -> NameIndex[str]:
        key = folder.absolute(), deep
        if key not in self._indexes:
            paths = files_under(key[0], IMAGE_SUFFIXES, deep)
            self._indexes[key] = NameIndex((path, path) for path in paths if path not in self._excluded)
        return self._indexes[key]

    def _places_near(self, folder: Path, subset: str | None) -> Iterator[tuple[Path, bool]]:
        """Each folder, and whether to look below it."""
        if self._root is not None:
            yield self._root, True
            return
        yield folder, False
        for name in (*_IMAGE_FOLDERS, subset) if subset else _IMAGE_FOLDERS:
            places = (parent / name for parent in (folder, folder.absolute().parent))
            if place := next((place for place in places if place.is_dir()), None):
                yield place, True
