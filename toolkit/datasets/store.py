"""The data set: plain files, one folder a pair, written whole or not at all.

Writers take turns through one lock. Readers need none, since every change is a single rename.
"""

from __future__ import annotations

import hashlib
import re
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from toolkit.annotations.labelset import LabelledImage, LabelSet
from toolkit.annotations.outline import Outline
from toolkit.base import console, files, images
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.calibration import write_calibration
from toolkit.camera.formats.native import rig_to_json
from toolkit.camera.rig import StereoRig
from toolkit.datasets import similar
from toolkit.datasets.records import (
    FORMAT,
    SPLITS,
    VERSION,
    VIEWS,
    DatasetRecord,
    PairRecord,
    Reference,
    SplitRule,
    View,
)
from toolkit.datasets.splits import choose_splits
from toolkit.datasets.stored_pair import DISPARITY, RECORD, REFERENCES, RIG, SYNC_STATE, StoredPair

__all__ = ["Dataset", "StoredPair"]

MANIFEST = "dataset.json"
_KEPT_SUFFIXES = {".png": ".png", ".jpg": ".jpg", ".jpeg": ".jpg"}


class Dataset:
    """Use `open` or `create`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._lock = FileLock(path / ".lock")
        self._turn: bytes | None = None
        self._names: set[str] = set()
        self._by_content: dict[tuple[str, ...], str] = {}
        self._by_group: dict[str, str] = {}

    @staticmethod
    def exists(path: Path | str) -> bool:
        return (Path(path) / MANIFEST).is_file()

    @classmethod
    def open(cls, path: Path | str) -> Dataset:
        if not cls.exists(path):
            raise ToolkitError(
                f"{path} is not a data set (it has no {MANIFEST}): check --dataset, or make one with "
                "`bt dataset add IMAGES --dataset NEW`, `bt capture` or `bt dataset simulate`."
            )
        dataset = cls(Path(path))
        dataset._manifest()
        return dataset

    @classmethod
    def create(cls, path: Path | str) -> Dataset:
        """Opens the data set at `path`, or starts one there unless the folder holds other files."""
        path = Path(path)
        cls.check_place(path)
        if not cls.exists(path):
            with cls(path).locked():
                if not cls.exists(path):
                    files.write_json(
                        path / MANIFEST, DatasetRecord(format=FORMAT, version=VERSION).model_dump()
                    )
        return cls.open(path)

    @classmethod
    def check_place(cls, path: Path) -> None:
        """Refuses a path that is neither a data set nor free for one."""
        taken = path.is_file() or any(path.glob("[!.]*"))
        if cls.exists(path):
            cls.open(path)
        elif taken:
            raise ToolkitError(f"{path} holds other files and is no data set: choose a new or empty folder.")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keeps other writers out. It nests, and a killed process lets go by itself."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            try:
                self._lock.acquire(timeout=10)
            except Timeout:
                console.note(f"Waiting for another command that is writing to {self.path}")
                self._lock.acquire()
        except OSError as error:
            raise ToolkitError(
                f"{self.path} cannot be written ({error.strerror}): check its permissions and free space."
            ) from error
        try:
            yield
        finally:
            self._lock.release()

    def names(self) -> list[str]:
        folders = (self.path / "pairs").glob("[!.]*")
        return sorted(folder.name for folder in folders if folder.is_dir())

    def pair(self, name: str) -> StoredPair:
        return StoredPair.read(self.path / "pairs" / name)

    def pairs(self, split: str | None = None) -> list[StoredPair]:
        """All pairs by name, or one split's. Asking for a split gives new pairs theirs."""
        if split is None:
            return [self.pair(name) for name in self.names()]
        if split not in SPLITS:
            raise ToolkitError(f"There is no split {split!r}: choose from {', '.join(SPLITS)}.")
        return [pair for pair in self.assign_splits() if pair.split == split]

    def find(self, digests: Sequence[str]) -> StoredPair | None:
        """The pair whose views, left first, have these `pixel_digest`s."""
        with self.locked():
            self._catch_up()
            name = self._by_content.get(tuple(digests))
            return self.pair(name) if name and (self.path / "pairs" / name).exists() else None

    def add(
        self,
        left: Array | Path,
        right: Array | Path | None = None,
        rig: StereoRig | None = None,
        *,
        name: str | None = None,
        set_distance_m: float | None = None,
        group: str | None = None,
        split: str | None = None,
        tags: Mapping[str, str] | None = None,
        outlines: Mapping[str, Sequence[Outline]] | None = None,
        references: Iterable[Reference] = (),
        disparity_px: Array | None = None,
        layers: Mapping[str, Array] | None = None,
        capture: Mapping[str, Any] | None = None,
        sources: Mapping[str, str] | None = None,
        decoded: Sequence[Array] = (),
    ) -> StoredPair:
        """Stores RGB arrays as PNG, and PNG or JPEG files byte for byte.

        Where the same pixels are stored already, returns that pair and changes nothing. A name that
        is taken gets a suffix. Whether the rows line up is for the caller to check. `decoded` spares
        reading the files again: their pixels, left first.
        """
        given = {
            view: source for view, source in zip(VIEWS, (left, right), strict=True) if source is not None
        }
        read = decoded or [images.read_image(s) if isinstance(s, Path) else s for s in given.values()]
        pixels = dict(zip(given, read, strict=True))
        size_wh = _common_size_wh(name or "The pair", pixels, {"disparity": disparity_px, **(layers or {})})
        rig = rig and rig.for_size(size_wh)
        suffixes = {v: _KEPT_SUFFIXES.get(s.suffix.lower()) for v, s in given.items() if isinstance(s, Path)}
        fields = {
            "size_wh": size_wh,
            "images": {view: view + (suffixes.get(view) or ".png") for view in given},
            "digests": {view: similar.pixel_digest(image) for view, image in pixels.items()},
            "thumbnail": similar.thumbnail(pixels["left"]),
            "sources": {view: console.printable(path) for view, path in (sources or {}).items()},
            "set_distance_m": set_distance_m,
            "group": group and console.printable(group),
            "split": split,
            "tags": tags or {},
            "capture": capture,
        }
        record = files.validate(fields, PairRecord, name or "The new pair")
        contents = {
            record.images[view]: files.read_bytes(source)
            if isinstance(source, Path) and suffixes[view]
            else images.encode_image(pixels[view], ".png")
            for view, source in given.items()
        }
        contents |= {f"layers/{k}.png": images.encode_image(v, ".png") for k, v in (layers or {}).items()}
        contents |= {
            f"{v}.outlines.json": _outlines_json(o) for v, o in (outlines or {}).items() if v in given
        }
        if references := list(references):
            contents[REFERENCES] = _references_json(references)
        with self.locked():
            if known := self.find(list(record.digests.values())):
                return known
            self._check_group(record)
            folder = self.path / "pairs" / self._free_name(name, record)
            self._turn = folder.name.encode()
            files.write_bytes(self.path / ".last-added", self._turn)
            with files.new_folder(folder) as staging:
                for file_name, content in contents.items():
                    files.write_bytes(staging / file_name, content)
                if rig is not None:
                    write_calibration(staging / RIG, rig)
                if disparity_px is not None:
                    images.write_pfm(staging / DISPARITY, disparity_px)
                files.write_json(staging / RECORD, record.model_dump())
            return self._remember(StoredPair(folder, record))

    def set_outlines(self, pair: StoredPair, view: View, outlines: Sequence[Outline]) -> None:
        """Replaces a view's outlines. The earlier ones move to the pair's history folder."""
        self._replace(pair.outlines_path(view), _outlines_json(outlines))

    def set_references(self, pair: StoredPair, references: Sequence[Reference]) -> None:
        """Replaces a pair's references. The earlier ones move to its history folder."""
        self._replace(pair.folder / REFERENCES, _references_json(references))

    def set_rig(self, pair: StoredPair, rig: StereoRig) -> None:
        """Replaces a pair's calibration. The earlier one moves to its history folder."""
        self._replace(pair.folder / RIG, files.to_json(rig_to_json(rig.for_size(pair.size_wh)), indent=True))

    def set_distance(self, pair: StoredPair, set_distance_m: float) -> None:
        self._amend(pair.name, set_distance_m=set_distance_m)

    @property
    def split_rule(self) -> SplitRule:
        return self._manifest().splits

    def assign_splits(self, rule: SplitRule | None = None) -> list[StoredPair]:
        """Gives each pair without a split its own, for good, and returns all pairs. `rule` is kept."""
        pairs = self.pairs()
        if rule is None and all(pair.split for pair in pairs):
            return pairs
        with self.locked():
            if rule is not None:
                if rule.val + rule.test > 1 + 1e-9:
                    raise ToolkitError("The val and test shares add up to more than 1: lower one of them.")
                manifest = self._manifest().model_copy(update={"splits": rule})
                files.write_json(self.path / MANIFEST, manifest.model_dump())
            for name, split in choose_splits(self.pairs(), self.split_rule).items():
                self._amend(name, split=split)
            return self.pairs()

    def fingerprint(self) -> str:
        """Changes with any image, split, calibration, outline or reference; not with the folder's place."""
        digest = hashlib.sha256()
        for pair in self.assign_splits():
            digest.update(pair.name.encode())
            for path in sorted(set(pair.folder.glob("[!.]*.json")) - {pair.folder / SYNC_STATE}):
                digest.update(path.name.encode() + files.read_bytes(path))
        return digest.hexdigest()[:16]

    def labelled_images(self, split: str | None = None) -> LabelSet:
        """Every labelled view, of one split or of all, named PAIR_VIEW.SUFFIX."""
        found, notes = [], []
        for pair in self.pairs(split) if split else self.assign_splits():
            for view in pair.views:
                path, outlines = pair.image_path(view), pair.outlines(view)
                if outlines is not None:
                    name = f"{pair.name}_{path.name}"
                    found.append(LabelledImage(name, pair.size_wh, outlines, path=path, split=pair.split))
                elif pair.outlines_path(view).exists():
                    notes.append(f"{pair.name} {view}: left out of the test split until a person accepts it")
        return LabelSet(found, notes)

    def _manifest(self) -> DatasetRecord:
        content = files.read_json(self.path / MANIFEST)
        if not isinstance(content, dict) or content.get("format") != FORMAT:
            raise ToolkitError(f"{self.path / MANIFEST} belongs to another program: choose another folder.")
        if content.get("version") != VERSION:
            raise ToolkitError(
                f"{self.path} has format version {content.get('version')}, and this release reads "
                f"version {VERSION}: update branch-toolkit."
            )
        return files.validate(content, DatasetRecord, str(self.path / MANIFEST))

    def _catch_up(self) -> None:
        """Learns of pairs that others added, and clears what killed writers left. Needs the lock."""
        marker = self.path / ".last-added"
        if self._turn is not None and marker.exists() and files.read_bytes(marker) == self._turn:
            return
        for leftover in (self.path / "pairs").glob(".*.partial"):
            shutil.rmtree(leftover, ignore_errors=True)
        self._turn = files.read_bytes(marker) if marker.exists() else None
        for name in self.names():
            if name.casefold() not in self._names:
                self._remember(self.pair(name))

    def _remember(self, pair: StoredPair) -> StoredPair:
        self._names.add(pair.name.casefold())
        self._by_content[tuple(pair.record.digests[view] for view in pair.views)] = pair.name
        if pair.record.group and (pair.split or pair.record.group not in self._by_group):
            self._by_group[pair.record.group] = pair.name
        return pair

    def _check_group(self, record: PairRecord) -> None:
        if record.split and record.group in self._by_group:
            held = self.pair(self._by_group[record.group]).split
            if held not in (None, record.split):
                raise ToolkitError(
                    f"Group {record.group!r} is in the {held} split, so none of it can go to {record.split}: "
                    "give another group or no split."
                )

    def _free_name(self, wish: str | None, record: PairRecord) -> str:
        """A folder name that is safe on any system and in a URL."""
        digest = hashlib.sha256("".join(record.digests.values()).encode()).hexdigest()
        name = re.sub(r"[^\w.-]+", "-", wish or "")[:60].strip(".-") or f"pair-{digest[:8]}"
        return f"{name}-{digest[:8]}" if name.casefold() in self._names else name

    def _amend(self, name: str, **fields: object) -> None:
        with self.locked():
            pair = self.pair(name)
            record = files.validate(pair.record.model_dump() | fields, PairRecord, name)
            files.write_json(pair.folder / RECORD, record.model_dump())

    def _replace(self, path: Path, content: bytes) -> None:
        with self.locked():
            if path.exists():
                earlier = files.read_bytes(path)
                if earlier == content:
                    return
                history = path.parent / "history"
                number = max((int(old.name[:4]) for old in history.glob("[0-9]" * 4 + ".*")), default=0) + 1
                files.write_bytes(history / f"{number:04d}.{path.name}", earlier)
            files.write_bytes(path, content)


def _common_size_wh(
    name: str, views: Mapping[View, Array], maps: Mapping[str, Array | None]
) -> tuple[int, int]:
    height, width = views["left"].shape[:2]
    for image in views.values():
        if image.dtype != np.uint8 or image.shape[2:] != (3,):
            raise ToolkitError(f"{name}: a view must be (H, W, 3) uint8, not {image.shape} {image.dtype}.")
    for part, values in [*views.items(), *maps.items()]:
        if values is not None and values.shape[:2] != (height, width):
            raise ToolkitError(
                f"{name}: the left view is {width}x{height} but '{part}' is "
                f"{values.shape[1]}x{values.shape[0]}. Give files of one shot, at one size."
            )
    return width, height


def _outlines_json(outlines: Sequence[Outline]) -> bytes:
    return files.to_json({"outlines": [outline.to_json() for outline in outlines]}) + b"\n"


def _references_json(references: Sequence[Reference]) -> bytes:
    return files.to_json({"references": [r.model_dump(exclude_none=True) for r in references]}) + b"\n"
