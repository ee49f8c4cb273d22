"""Image names as labelling tools change them: matching them to files, and making them unique."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path
from typing import Generic, TypeVar

from toolkit.base.images import IMAGE_SUFFIXES

Value = TypeVar("Value")
UPLOAD_PREFIX = re.compile(r"^[0-9a-f]{8}-(?=.)")
_ROBOFLOW_SUFFIX = re.compile(r"(_(png|jpe?g|bmp|tiff?|webp))?\.rf\.\w+$")
_NOT_KEPT_BY_UPLOADS = re.compile(r"[\W_]+")
_SPLIT_NAMES = re.compile(r"(?:instances_)?(train|val|test)(?:ing|id|idation)?\d*", re.IGNORECASE)


def parts_of(name: str) -> list[str]:
    """The folders and file name of a POSIX or Windows path."""
    if "/" not in name and "\\" not in name and name.strip("."):
        return [name]
    return [part for part in name.replace("\\", "/").split("/") if part not in {"", ".", ".."}] or ["image"]


def stem_of(file_name: str) -> str:
    """Drops only an image's suffix: "frame-0.42" keeps its digits."""
    return file_name.rpartition(".")[0] if file_name.lower().endswith(IMAGE_SUFFIXES) else file_name


def split_of(*names: str) -> str | None:
    """The split that the first of these file stems or folders to name one stands for."""
    for name in names:
        if match := _SPLIT_NAMES.fullmatch(name):
            return match[1].lower()
    return None


def files_under(folder: Path, suffixes: tuple[str, ...], deep: bool = True) -> Iterator[str]:
    """The paths of files with one of `suffixes`, in a fixed order and without hidden ones."""
    seen = set()
    for parent, folders, files in os.walk(folder, followlinks=True):
        real = os.path.realpath(parent)
        wanted = (name for name in folders if not name.startswith(".") and name != "__MACOSX")
        folders[:] = sorted(wanted) if deep and real not in seen else []
        if real not in seen:
            seen.add(real)
            for name in sorted(files):
                if name.lower().endswith(suffixes) and not name.startswith("."):
                    yield parent + os.sep + name


def _exact(file_name: str) -> str:
    return file_name


def _any_suffix(file_name: str) -> str:
    return stem_of(file_name).casefold()


def _before_upload(file_name: str) -> str:
    stem = _ROBOFLOW_SUFFIX.sub("", UPLOAD_PREFIX.sub("", _any_suffix(file_name)))
    return _NOT_KEPT_BY_UPLOADS.sub("_", stem.replace("(", "").replace(")", "")).strip("_")


class NameIndex(Generic[Value]):
    """Finds values by an image's name, though its folders, case or suffix differ or an upload renamed it."""

    def __init__(self, entries: Iterable[tuple[str, Value]]) -> None:
        self._entries = [(parts_of(name), value) for name, value in entries]
        self._tables: dict[object, dict[tuple[str, ...], list[Value]]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def find(self, name: str) -> list[Value]:
        """The best matches: those that share most trailing folders. Several mean that it is ambiguous."""
        parts = parts_of(name)
        if len(parts) == 1 and (same := self._table(_exact, 0).get((parts[0],))):
            return same
        best: list[Value] = []
        best_depth = -1
        for spelling in (_exact, _any_suffix, _before_upload):
            key: tuple[str, ...] = (spelling(parts[-1]),)
            for depth in range(len(parts)):
                if depth:
                    key += (parts[-1 - depth].casefold(),)
                found = self._table(spelling, depth).get(key)
                if not found:
                    break
                if depth > best_depth:
                    best, best_depth = found, depth
            if best_depth == len(parts) - 1:
                break
        return best

    def _table(self, spelling: Callable[[str], str], depth: int) -> dict[tuple[str, ...], list[Value]]:
        if (spelling, depth) not in self._tables:
            table = self._tables[spelling, depth] = {}
            for parts, value in self._entries:
                folders = [folder.casefold() for folder in parts[-2 : -2 - depth : -1]]
                table.setdefault((spelling(parts[-1]), *folders), []).append(value)
        return self._tables[spelling, depth]


def unique_file_names(names: Sequence[str]) -> list[str]:
    """File names without folders whose stems all differ: a/1.png and b/1.png give a_1.png and b_1.png."""
    parts = [parts_of(name) for name in names]
    chosen = [each[-1] for each in parts]
    if len(set(map(_any_suffix, chosen))) == len(chosen):
        return chosen
    for depth in range(2, max(map(len, parts), default=0) + 1):
        clashes = Counter(map(_any_suffix, chosen))
        for index, each in enumerate(parts):
            if clashes[_any_suffix(chosen[index])] > 1:
                chosen[index] = "_".join(each[-depth:]).replace(":", "")
    taken = set(map(_any_suffix, chosen))
    uses: Counter[str] = Counter()
    for index, name in enumerate(chosen):
        key, stem = _any_suffix(name), stem_of(name)
        uses[key] += 1
        if uses[key] > 1:
            while f"{key}_{uses[key]}" in taken:
                uses[key] += 1
            chosen[index] = f"{stem}_{uses[key]}{name[len(stem) :]}"
    return chosen
