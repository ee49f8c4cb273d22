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
_SIDE = re.compile(r"(?<![a-z])(left|right)(?![a-z])")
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


def _plain(file_name: str) -> str:
    return _NOT_KEPT_BY_UPLOADS.sub("_", _any_suffix(file_name).replace("(", "").replace(")", "")).strip("_")


def _before_upload(file_name: str) -> str:
    return _plain(_ROBOFLOW_SUFFIX.sub("", UPLOAD_PREFIX.sub("", stem_of(file_name))))


# How the name sought and the names held are spelled, strictest first. A prefix is never taken off both:
# 20250101-a.png and 20250102-a.png are two images.
_SPELLINGS = (
    (_exact, _exact),
    (_any_suffix, _any_suffix),
    (_before_upload, _plain),
    (_plain, _before_upload),
)


def opposite_views(first: str, second: str) -> bool:
    """Whether, by file name or else by folder, one image is a left view and the other a right one."""

    def side(name: str) -> str | None:
        words = (set(_SIDE.findall(part.lower())) for part in parts_of(name)[:-3:-1])
        return next((found.pop() for found in words if len(found) == 1), None)

    return {side(first), side(second)} == {"left", "right"}


class NameIndex(Generic[Value]):
    """Finds values by an image's name, though its folders, case or suffix differ or an upload renamed it."""

    def __init__(self, entries: Iterable[tuple[str, Value]]) -> None:
        self._entries = list(entries)
        self._tables: dict[object, dict[tuple[str, ...], list[tuple[str, Value]]]] = {}

    def __len__(self) -> int:
        return len(self._entries)

    def find(self, name: str) -> list[Value]:
        """The best matches: those that share most trailing folders. Several mean that it is ambiguous."""
        *folders, file_name = parts_of(name)
        best: list[tuple[str, Value]] = []
        best_depth = -1
        for sought, held in _SPELLINGS:
            key: tuple[str, ...] = (sought(file_name),)
            for depth in range(len(folders) + 1):
                key += (folders[-depth].casefold(),) if depth else ()
                if not (found := self._table(held, depth).get(key)):
                    break
                if depth > best_depth:
                    best, best_depth = found, depth
            if best_depth == len(folders):
                break
        unsure = bool(folders) and best_depth == 0
        return [value for other, value in best if not (unsure and opposite_views(name, other))]

    def _table(
        self, spelling: Callable[[str], str], depth: int
    ) -> dict[tuple[str, ...], list[tuple[str, Value]]]:
        if (table := self._tables.get((spelling, depth))) is None:
            table = self._tables[spelling, depth] = {}
            for entry in self._entries:
                *folders, file_name = entry[0].replace("\\", "/").rsplit("/", depth + 1)[-depth - 1 :]
                table.setdefault((spelling(file_name), *map(str.casefold, folders[::-1])), []).append(entry)
        return table


def unique_file_names(names: Sequence[str]) -> list[str]:
    """File names without folders whose stems all differ: a/1.png and b/1.png give a_1.png and b_1.png."""
    parts = [parts_of(name) for name in names]
    chosen = [each[-1] for each in parts]
    if len(set(map(_any_suffix, chosen))) == len(chosen):
        return chosen
    namesakes: dict[str, list[int]] = {}
    for index, name in enumerate(chosen):
        namesakes.setdefault(_any_suffix(name), []).append(index)
    for indices in namesakes.values():
        distinct = len({tuple(parts[index][:-1]) for index in indices})
        depth = 1
        while len({tuple(parts[index][-depth:-1]) for index in indices}) < distinct:
            depth += 1
        for index in indices:
            chosen[index] = "_".join(parts[index][-depth:]).replace(":", "")
    taken = set(map(_any_suffix, chosen))
    uses: Counter[str] = Counter()
    for index, name in enumerate(chosen):
        key, stem = _any_suffix(name), stem_of(name)
        uses[key] += 1
        if uses[key] > 1:
            while f"{key}_{uses[key]}" in taken:
                uses[key] += 1
            taken.add(f"{key}_{uses[key]}")
            chosen[index] = f"{stem}_{uses[key]}{name[len(stem) :]}"
    return chosen
