"""Users' class names onto ours."""

import re
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace
from fnmatch import fnmatchcase

from toolkit.annotations.labelset import LabelSet
from toolkit.annotations.outline import BRANCH, CLASSES, TRUNK
from toolkit.base.console import counted
from toolkit.base.errors import ToolkitError

IGNORE = "ignore"
NO_CLASS = "unlabelled"
ClassMap = Mapping[str, str]
_OWN_NAME = re.compile(rf"({BRANCH}|{TRUNK})(?:e?s|[-_ ]?\d+)?")


def parse_class_map(entries: Iterable[str] | None) -> dict[str, str]:
    """The values of `--map NAME=CLASS` as a table."""
    class_map: dict[str, str] = {}
    for entry in entries or ():
        name, _, target = (part.strip() for part in entry.rpartition("="))
        if not name or target.lower() not in (*CLASSES, IGNORE):
            raise ToolkitError(
                f"--map {entry} is not understood: write NAME=branch, NAME=trunk or NAME=ignore."
            )
        if class_map.setdefault(name.casefold(), target.lower()) != target.lower():
            raise ToolkitError(f"--map gives '{name}' two classes: keep one.")
    return class_map


def mask_meaning(class_map: ClassMap | None) -> str | None:
    """Whoever maps a number or a colour says that a mask's values are classes."""
    return "classes" if any(name.isdecimal() or name[0] == "#" for name in class_map or ()) else None


def for_conversion(labels: LabelSet, class_map: ClassMap | None = None) -> LabelSet:
    """Keeps every name that `class_map` does not change."""
    targets = _targets(labels, class_map)
    idle = [key for key in class_map or () if key not in CLASSES and not any(_fits(key, n) for n in targets)]
    notes = [f"--map {key}: the labels have no such class" for key in idle]
    spellings: dict[str, str] = {}
    for name in sorted({targets.get(name, name) for name in _counts(labels)} - {IGNORE}):
        if (first := spellings.setdefault(name.casefold(), name)) != name:
            notes.append(f"classes '{first}' and '{name}': kept apart, though only their case differs")
    return _renamed(labels, targets, notes)


def for_dataset(labels: LabelSet, class_map: ClassMap | None = None, source: str = "The export") -> LabelSet:
    """Only branches and trunks. A class that is neither, and is not mapped, is an error."""
    targets = _targets(labels, class_map, tolerant=True)
    unknown = [name for name in _counts(labels) if name not in targets and name != NO_CLASS]
    if unknown:
        raise _ask_for_map(source, unknown)
    return _renamed(labels, {NO_CLASS: IGNORE} | targets, [], ours_only=True)


def for_locating(labels: LabelSet, class_map: ClassMap | None = None, source: str = "The file") -> LabelSet:
    """Only branches and trunks. Where no class is called branch, the one unknown class is taken for it."""
    targets = _targets(labels, class_map, tolerant=True)
    used = _counts(labels)
    unknown = [name for name in used if name not in targets]
    named = [name for name in unknown if name != NO_CLASS]
    if any(targets.get(name) == BRANCH for name in (*used, *labels.classes)):
        return _renamed(labels, dict.fromkeys(unknown, IGNORE) | targets, [], ours_only=True)
    if len(named) > 1 and not all(name.startswith("#") for name in named):  # "#" starts a mask's colour
        raise _ask_for_map(source, named)
    notes = [f"class '{name}': read as branch; --map changes that" for name in unknown]
    return _renamed(labels, dict.fromkeys(unknown, BRANCH) | targets, notes, ours_only=True)


def _counts(labels: LabelSet) -> Counter[str]:
    return Counter(outline.label for image in labels.images for outline in image.outlines)


def _targets(labels: LabelSet, class_map: ClassMap | None, tolerant: bool = False) -> dict[str, str]:
    """The new name of each class that has one. Labels with no class at all are branches.

    A name in `class_map` outranks our own names, and those outrank patterns, of which the longest counts.
    `tolerant` takes "Branches" and "branch_2" for our own too.
    """
    table = {name.casefold(): target for name, target in (class_map or {}).items()}
    patterns = sorted((key for key in table if "*" in key), key=len, reverse=True)
    used = set(_counts(labels))
    if used == {NO_CLASS}:
        table.setdefault(NO_CLASS, table.get("*", BRANCH))
    targets = {}
    for name in {*used, *labels.classes}:
        own = _OWN_NAME.fullmatch(name.casefold()) if tolerant or name in CLASSES else None
        matched = (table[key] for key in patterns if _fits(key, name))
        if target := table.get(name.casefold()) or (own[1] if own else next(matched, None)):
            targets[name] = target
    return targets


def _fits(key: str, name: str) -> bool:
    """Only * is special, since class names may hold brackets and question marks."""
    return fnmatchcase(name.casefold(), re.sub(r"[\[?]", r"[\g<0>]", key.casefold()))


def _renamed(labels: LabelSet, targets: ClassMap, notes: list[str], ours_only: bool = False) -> LabelSet:
    counts = _counts(labels)
    for name, count in counts.items():
        if targets.get(name) == IGNORE:
            outlines = counted(count, "outline")
            notes.append(f"class '{name}', {outlines}: left out; --map NAME=branch keeps a class")
    if targets.get(NO_CLASS) == BRANCH and set(counts) == {NO_CLASS}:
        notes.append("No region has a class, so all are read as branches")
    images = labels.images
    if any(name != target for name, target in targets.items()):
        images = [
            replace(
                image,
                outlines=[
                    replace(outline, label=label)
                    for outline in image.outlines
                    if (label := targets.get(outline.label, outline.label)) != IGNORE
                ],
            )
            for image in images
        ]
    declared = [targets.get(name, name) for name in labels.classes if targets.get(name) != IGNORE]
    return LabelSet(images, labels.notes + notes, list(CLASSES) if ours_only else declared)


def _ask_for_map(source: str, names: list[str]) -> ToolkitError:
    listed = ", ".join(f"'{name}'" for name in sorted(names)[:30])
    return ToolkitError(
        f"{source} has classes that are neither branch nor trunk: {listed}. "
        f"Say what each is, such as --map '{min(names)}=branch' (or =trunk, or =ignore); "
        "--map '*=ignore' covers the rest."
    )
