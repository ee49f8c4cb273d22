"""Reads tape or LiDAR distances from a spreadsheet's CSV onto a data set's branches."""

import csv
import io
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from toolkit.annotations.outline import Outline
from toolkit.base import files
from toolkit.base.errors import ToolkitError
from toolkit.datasets.ingest.names import ViewIndex
from toolkit.datasets.records import Point, Reference
from toolkit.datasets.references import as_depth, branch_outlines, owners
from toolkit.datasets.store import Dataset
from toolkit.datasets.stored_pair import StoredPair
from toolkit.datasets.tally import Tally

MAX_BYTES = 2**24
PLAUSIBLE_M = (0.1, 30.0)
_HEADER_WITHIN_ROWS = 50
_METRES = {"m": 1.0, "cm": 0.01, "mm": 0.001}
_BASELINES = {"left": 0.0, "centre": 0.5, "center": 0.5, "middle": 0.5, "right": 1.0}
_HINTS = {"depth": "kind", "range": "kind", "tape": "origin", "lidar": "origin"}
_COLUMNS = {
    "pair": "pair|pair name|pair id|name|image|file|filename|file name|scene",
    "branch": "branch|branch (no|number|id)|outline",
    "x": "x( px)?",
    "y": "y( px)?",
    "distance": "((tape|lidar|true|reference|measured) )?(distance|dist|depth|range)",
    "kind": "kind|type",
    "origin": "origin|source|instrument|method",
    "measured from": "measured from|from",
    "tolerance": "tolerance|tol|accuracy|uncertainty",
    "diameter": "(branch )?diameter",
}


def add_references(dataset: Dataset, path: Path, defaults: Mapping[str, str]) -> Tally:
    """Stores every row or none. `defaults` fill empty cells.

    A row replaces an earlier figure of the same origin for the same branch.
    """
    with dataset.locked():
        finder = _PairFinder(dataset.pairs())
        added: dict[StoredPair, dict[object, Reference]] = defaultdict(dict)
        faults: list[str] = []
        notes: list[str] = []
        for line, cells, units in _rows(path, notes):
            if cells.get("distance", "-").lower() in ("-", "n/a", "na"):
                notes.append(f"{path} line {line}: left out, since it has no distance")
                continue
            try:
                pair = finder.find(cells.get("pair", ""))
                reference = _reference(pair, {**defaults, **cells}, units)
                if added[pair].setdefault(_slot(pair, reference), reference) != reference:
                    raise ToolkitError("an earlier line has another figure for this branch: keep one")
            except ToolkitError as error:
                faults.append(f"line {line}: {error}")
        if faults:
            listed = "\n  ".join(faults[:10]) + (f"\n  and {len(faults) - 10} more" if faults[10:] else "")
            raise ToolkitError(f"{path} needs mending, so nothing was stored.\n  {listed}")
        if not added:
            raise ToolkitError(f"{path} has no row with a distance: fill it in.")
        for pair, references in added.items():
            kept = [reference for reference in pair.references if _slot(pair, reference) not in references]
            dataset.set_references(pair, [*kept, *references.values()])
    return Tally(Counter({"references stored": sum(map(len, added.values()))}), notes)


class _PairFinder:
    def __init__(self, pairs: list[StoredPair]) -> None:
        self._views = ViewIndex(pairs)
        self._by_name: dict[str, list[StoredPair]] = defaultdict(list)
        for pair in pairs:
            # Spreadsheets turn 0042 into 42.
            for spelling in {pair.name.casefold(), pair.name.lstrip("0") or "0"}:
                self._by_name[spelling].append(pair)

    def find(self, name: str) -> StoredPair:
        found = self._by_name.get(name.casefold()) or list({pair for pair, _ in self._views.find(name)})
        if len(found) != 1:
            raise ToolkitError(
                f"{'several pairs are' if found else 'no pair is'} called {name!r}: "
                "use a name from `bt dataset show`"
            )
        return found[0]


def _slot(pair: StoredPair, reference: Reference) -> object:
    """What a reference is about: its origin, and its outline or else its point."""
    (owner,) = owners([reference], branch_outlines(pair), pair.rig)
    return reference.origin, reference.at_px if owner is None else owner


def _rows(path: Path, notes: list[str]) -> Iterator[tuple[int, dict[str, str], dict[str, str]]]:
    """Each row's line number, filled cells by column, and the units that the header states."""
    text = files.read_text(path, MAX_BYTES)
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
        try:
            for _, header in zip(range(_HEADER_WITHIN_ROWS), reader, strict=False):
                columns = [_column(cell) for cell in header]
                names = [name for name, _, _ in columns if name]
                if not {"pair", "distance"} <= set(names):
                    continue
                if repeated := [name for name in names if names.count(name) > 1]:
                    raise ToolkitError(f"{path} has several {repeated[0]} columns: rename all but one.")
                unread = [h.strip() for h, c in zip(header, columns, strict=True) if h.strip() and not c[0]]
                notes += [f"{path}: these columns were not read: {', '.join(unread)}"] * bool(unread)
                units = {name: unit for name, unit, _ in columns if unit}
                implied = {key: value for _, _, hints in columns for key, value in hints.items()}
                for row in reader:
                    if any(cell.strip() for cell in row[len(columns) :]):
                        raise ToolkitError(
                            f"{path} line {reader.line_num} has more cells than the header: "
                            "put numbers with a decimal comma in quotes, or separate by semicolons."
                        )
                    cells = {
                        c[0]: v.strip() for c, v in zip(columns, row, strict=False) if c[0] and v.strip()
                    }
                    if cells and row != header:
                        yield reader.line_num, implied | cells, units
                return
        except csv.Error as error:
            raise ToolkitError(
                f"{path} line {reader.line_num} is not CSV ({error}): save it as CSV."
            ) from error
    raise ToolkitError(
        f"{path} has no header with a pair and a distance column. Save it as CSV, starting: "
        "pair,branch,distance_m,kind,origin,tolerance_mm"
    )


def _column(heading: str) -> tuple[str, str, dict[str, str]]:
    """A heading's column, its unit, and what a heading like "tape range" says about every row."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", heading).lower())
    if words and words[-1] in ("metres", "meters"):
        words[-1] = "m"
    unit = words.pop() if words and words[-1] in _METRES else ""
    if unit and words[-1:] == ["in"]:
        words.pop()
    if unit and words in (["tape"], ["lidar"]):
        words.append("distance")
    name = next((name for name, pattern in _COLUMNS.items() if re.fullmatch(pattern, " ".join(words))), "")
    hints = {_HINTS[word]: word for word in words if word in _HINTS}
    return name, unit, hints if name == "distance" else {}


def _number(text: str, column: str) -> float:
    try:
        return files.parse_number(text)
    except ValueError:
        raise ToolkitError(f"the {column} {text!r} is not a number: write it like 1.5") from None


def _length_m(text: str, column: str, unit: str) -> float:
    """A length whose own unit, where it has one, outranks its column's."""
    number = text.lstrip("\N{PLUS-MINUS SIGN} ").lower()
    if own := re.fullmatch(r"(.*?)\s*(mm|cm|m)", number):
        number, unit = own.groups()
    return round(_number(number, column) * _METRES[unit], 9)


def _reference(pair: StoredPair, cells: Mapping[str, str], units: Mapping[str, str]) -> Reference:
    unit = units.get("distance", "m")
    distance_m = _length_m(cells["distance"], "distance", unit)
    if not PLAUSIBLE_M[0] <= distance_m <= PLAUSIBLE_M[1]:
        raise ToolkitError(
            f"the distance {cells['distance']!r} reads as {distance_m:g} m: name the unit in the heading "
            "(distance_mm), and use no thousands separator"
        )
    tolerance_m = _length_m(cells.get("tolerance", "0"), "tolerance", units.get("tolerance", unit))
    if not 0 <= tolerance_m <= distance_m / 4:
        raise ToolkitError(
            f"the tolerance reads as {tolerance_m:g} m: name the unit in the heading (tolerance_mm)"
        )
    kind = cells.get("kind", "").lower()
    if kind not in ("depth", "range"):
        raise ToolkitError(
            "say whether the distance is a depth (along the optical axis) or a range (straight to the "
            "branch), in a kind column or with --kind"
        )
    origin = cells.get("origin", "unstated").lower()
    fields = {
        "at_px": _point_px(pair, cells),
        "distance_m": distance_m,
        "kind": kind,
        "origin": origin,
        "tolerance_m": tolerance_m,
        "zero_m": _zero_m(
            pair, origin if _place(origin) in _BASELINES else cells.get("measured from", "left")
        ),
    }
    if "diameter" in cells:
        fields["diameter_mm"] = 1000 * _length_m(cells["diameter"], "diameter", units.get("diameter", "mm"))
    reference = files.validate(fields, Reference, "this row")
    as_depth(reference, pair.rig)
    return reference


def _point_px(pair: StoredPair, cells: Mapping[str, str]) -> tuple[float, float]:
    if "x" in cells or "y" in cells:
        x, y = (_number(cells.get(axis, ""), axis) for axis in "xy")
        if not (0 <= x <= pair.size_wh[0] and 0 <= y <= pair.size_wh[1]):
            raise ToolkitError(f"({x:g}, {y:g}) is outside the left image of {pair.name}: give its pixels")
        return x, y
    outlines = branch_outlines(pair)
    if not outlines:
        raise ToolkitError(f"{pair.name} has no branch outlines: label it first, or give x and y columns")
    number = _number(cells["branch"], "branch") if "branch" in cells else 1 if len(outlines) == 1 else 0
    if number not in range(1, len(outlines) + 1):
        raise ToolkitError(
            f"give a branch from 1 to {len(outlines)}, as `bt dataset show {pair.name}` numbers them"
        )
    index = int(number) - 1
    # A point under a crossing would belong to both branches.
    mask, origin_xy = outlines[index].window_mask(pair.size_wh)
    window = np.s_[origin_xy[1] : origin_xy[1] + mask.shape[0], origin_xy[0] : origin_xy[0] + mask.shape[1]]
    for other in outlines[:index] + outlines[index + 1 :]:
        mask &= ~other.mask(pair.size_wh)[window]
    point_px = Outline.from_mask(mask, origin_xy).inner_point_px(pair.size_wh)
    if point_px is None:
        raise ToolkitError(f"branch {index + 1} of {pair.name} covers no pixel of its own: redraw it")
    return point_px


def _place(text: str) -> str:
    return re.sub(r"lens|camera|eye|of|the|[-_ ]", "", text.lower())


def _zero_m(pair: StoredPair, text: str) -> Point:
    """A lens, the middle between the lenses, or x y z in millimetres from the left lens."""
    share = _BASELINES.get(_place(text))
    if share == 0:
        return 0.0, 0.0, 0.0
    if share is not None:
        if pair.rig is None:
            raise ToolkitError(f"{pair.name} has no calibration, so only the left lens has a known place")
        return share * pair.rig.baseline_m, 0.0, 0.0
    if len(text.split()) != 3:
        raise ToolkitError(
            f"measured from {text!r}: write left, centre, right, or x y z in mm like '31 -20 8'"
        )
    x, y, z = (_length_m(part, "place", "mm") for part in text.split())
    return x, y, z
