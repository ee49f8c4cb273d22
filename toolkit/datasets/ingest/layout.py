"""Finds stereo pairs in folders as people name them. Views are matched by name, never by order."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import combinations, islice
from pathlib import Path

from toolkit.annotations.names import files_under
from toolkit.base.errors import ToolkitError
from toolkit.base.images import IMAGE_SUFFIXES
from toolkit.datasets.store import Dataset

MAX_IMAGES = 200_000
_MAX_MARKS = 4

# Whole folder or file names that public sets give their left and right views.
_NAMED_SIDES = {
    "im0": "im1",
    "im2": "im6",
    "view1": "view5",
    "iml": "imr",
    "cam0": "cam1",
    "colored_0": "colored_1",
    "image_0": "image_1",
    "image_2": "image_3",
    "image_00": "image_01",
    "image_02": "image_03",
}
# In these folder names a number is a side. In a file's name it would be a count.
_FOLDERS_ONLY = ("image_", "colored_")
_LEFT_WORD = re.compile(r"(?i:left)|(?<![A-Za-z])[Ll](?![A-Za-z])|(?<=[a-z])L(?![A-Za-z])")
_FIRST_CAMERA = re.compile(r"(?<![a-z])cam0(?!\d)", re.IGNORECASE)
_SIDE_WORD = re.compile(r"(?<![a-z])(left|right)(?![a-z])", re.IGNORECASE)
_TRUTH_FOLDER = re.compile(
    r"disp(arity|arities)?|disp_(occ|noc).*|masks?|labels|layers|occlusions?|depths?|obj_map|flow_.*|segmentation.*"
    r"|(left|right|[lr])[-_ ](masks?|labels|depths?)|(masks?|labels|depths?)[-_ ](left|right|[lr])"
)
_TRUTH_FILE = re.compile(r"(disp|disparity|depth|mask)[-_]?\d*(gt|nocc)?|.*[-_.](mask|disp|disparity|depth)")
_DISTANCE = re.compile(r"(?<![\d.,])(?<!\d[_p])(\d+(?:[.,p]\d+)?) ?(m|cm)(?![a-z\d])|^(\d_\d+)(m)$", re.I)


@dataclass(frozen=True)
class Shot:
    """The image files of one pair, or a lone image: a side-by-side frame or a single view."""

    name: str
    left: Path
    right: Path | None = None


def find_images(root: Path) -> list[Path]:
    """The photographs under a folder, without masks, disparity maps, hidden files and data sets."""
    paths = [Path(path) for path in islice(files_under(root, IMAGE_SUFFIXES), MAX_IMAGES + 1)]
    if len(paths) > MAX_IMAGES:
        raise ToolkitError(f"{root} holds over {MAX_IMAGES:,} images: add its folders one at a time.")

    @cache
    def is_passed_over(folder: Path) -> bool:
        if folder == root:
            return False
        return (
            bool(_TRUTH_FOLDER.fullmatch(folder.name.lower()))
            or Dataset.exists(folder)
            or is_passed_over(folder.parent)
        )

    return [p for p in paths if not is_passed_over(p.parent) and not _TRUTH_FILE.fullmatch(p.stem.lower())]


def match_views(root: Path, paths: Sequence[Path]) -> list[Shot]:
    """The pairs among `paths`, which lie under `root`, and then each image that is in none."""
    by_key: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        by_key[_key(root, path).lower()].append(path)
    shots: list[Shot] = []
    used: set[Path] = set()
    for path in paths:
        if re.fullmatch(r"im\d+", path.stem) and _key(root, path.with_stem("im3")).lower() in by_key:
            continue  # a numbered series, not Middlebury's im0 and im1
        for right_key, name in _partners(_key(root, path)):
            free = [other for other in by_key.get(right_key.lower(), []) if other not in used]
            if free and path not in used:
                right = min(free, key=lambda other: other.suffix != path.suffix)
                shots.append(Shot(_tidy(name) or root.resolve().name, path, right))
                used |= {path, right}
                break
    return shots + [lone_shot(root, path) for path in paths if path not in used]


def match_folders(lefts: Sequence[Path], rights: Sequence[Path]) -> list[Shot]:
    """Absolute paths from two folders of any name, paired where their own names agree, and then the rest."""
    left, right = common_folder(lefts), common_folder(rights)
    free = {_key(right, path).lower(): path for path in rights}
    shots = [Shot(lone_shot(left, p).name, p, free.pop(_key(left, p).lower(), None)) for p in lefts]
    paired = {shot.right for shot in shots}
    return shots + [lone_shot(right, path) for path in rights if path not in paired]


def check_sides(root: Path, left: Path, right: Path) -> None:
    """Refuses to pair two images by their order where a name says otherwise."""
    if missing_side(root, left) == "left" or missing_side(root, right) == "right":
        raise ToolkitError(f"{left} and {right} are not named as a left and a right view: check them.")


def common_folder(paths: Sequence[Path]) -> Path:
    """The deepest folder that holds all of these absolute paths."""
    return Path(os.path.commonpath([path.parent for path in paths]))


def stereo_groups(paths: Sequence[Path]) -> dict[Path, str]:
    """A group for each two images that are named as the views of one pair, by absolute path."""
    paths = [path.absolute() for path in paths]
    root = common_folder(paths) if paths else Path()
    shots = match_views(root, paths)
    return {path: f"{root.name}/{s.name}" for s in shots if s.right for path in (s.left, s.right)}


def lone_shot(root: Path, path: Path) -> Shot:
    return Shot(_tidy(_key(root, path)) or path.stem, path)


def missing_side(root: Path, path: Path) -> str | None:
    """The other side, where a lone image's name or folder says that it is a left or a right view."""
    words = _SIDE_WORD.findall(_key(root, path))
    return None if not words else "right" if words[-1].lower() == "left" else "left"


def stated_distance_m(root: Path, path: Path) -> float | None:
    """A set distance in the name of the file or of its folders from `root` down: 1.5m, 1p5m, 150cm."""
    for part in reversed([root.resolve().name, *_key(root, path).split("/")]):
        if found := _DISTANCE.search(part):
            value = float(re.sub(r"[,p_]", ".", (found[1] or found[3]).lower()))
            return (value / 100 if (found[2] or found[4]).lower() == "cm" else value) or None
    return None


def _key(root: Path, path: Path) -> str:
    return path.relative_to(root).with_suffix("").as_posix()


def _partners(key: str) -> Iterator[tuple[str, str]]:
    """What the right view of `key` might be called, likeliest first, each with a name for the pair."""
    marks: list[tuple[int, int, str]] = []
    for part in re.finditer(r"[^/]+", key):
        word, is_file = part[0].lower(), part.end() == len(key)
        if word in _NAMED_SIDES and not (is_file and word.startswith(_FOLDERS_ONLY)):
            marks.append((*part.span(), _NAMED_SIDES[word]))
        else:
            marks += [(*mark.span(), "cam1") for mark in _FIRST_CAMERA.finditer(key, *part.span())]
            words = _LEFT_WORD.finditer(key, *part.span())
            marks += [(*mark.span(), "r" if len(mark[0]) == 1 else "right") for mark in words]
    # A folder or file called just "left" is the surest mark, and then the last in the path.
    marks.sort(key=lambda mark: (key[mark[0] : mark[1]] not in key.split("/") or mark[2] == "r", -mark[0]))
    counts = range(1, _MAX_MARKS + 1)
    for chosen in (chosen for count in counts for chosen in combinations(marks[:_MAX_MARKS], count)):
        right = name = key
        for start, end, replacement in sorted(chosen, reverse=True):
            right, name = right[:start] + replacement + right[end:], name[:start] + name[end:]
        yield right, name


def _tidy(key: str) -> str:
    parts = [re.sub(r"([-_. ])[-_. ]+", r"\1", part).strip("-_. ") for part in key.split("/")]
    return "-".join(part for part in parts if part and part.lower() not in ("images", "img"))
