"""Finds the pairs of Scene Flow, KITTI, Middlebury and ETH3D, as their archives unpack."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from toolkit.annotations.names import files_under
from toolkit.base.images import IMAGE_SUFFIXES
from toolkit.datasets.ingest.companions import find_disparity
from toolkit.datasets.ingest.layout import find_images, match_views
from toolkit.datasets.records import SPLITS, Split
from toolkit.datasets.stereo.entries import FileEntry

# Left view, right view, all pixels' truth, non-occluded truth. Colour comes before grey.
_KITTI = {
    "image_2": ("KITTI 2015", "image_3", "disp_occ_0", "disp_noc_0"),
    "colored_0": ("KITTI 2012", "colored_1", "disp_occ", "disp_noc"),
    "image_0": ("KITTI 2012", "image_1", "disp_occ", "disp_noc"),
}
# In a scene's own folder: the left view, the right view, and the names of its truth.
_SCENES = {
    "im2": ("im6", ("disp2.png", "disp2.pgm")),
    "imL": ("imR", ("disp2.png",)),
    "view1": ("view5", ("disp1.png",)),
    "scene1.row3.col3": ("scene1.row3.col4", ("truedisp.row3.col3.pgm",)),
    "im0": ("im1", ("disp0GT.pfm", "disp0.pfm")),
    "left": ("right", ("disparity.pfm", "disp.pfm")),
}
_ETH3D_SCENE = re.compile(r"([a-z_]+_\d+)[ls]")
_MIDDLEBURY_VARIANT = re.compile(r"(?<=[a-z])[ELPFHQ]$|-(im)?perfect$")
_PASS = re.compile(r"(frames|RGB)_(clean|final)pass(_webp)?|image_(clean|final)")

Listing = dict[Path, dict[str, str]]  # by folder, then by stem: the name of an image file


def find_entries(root: Path) -> list[FileEntry]:
    """Every pair under an absolute `root`, which may hold several sets."""
    listing: Listing = defaultdict(dict)
    for path in files_under(root, IMAGE_SUFFIXES):
        folder, name = os.path.split(path)
        listing[Path(folder)][name.rpartition(".")[0]] = name
    listing = dict(listing)
    entries = [
        entry
        for folder in sorted(listing)
        for find in (_kitti, _scene_flow, _scene)
        for entry in find(root, folder, listing)
    ]
    return entries or _loose(root)


def _kitti(root: Path, folder: Path, listing: Listing) -> Iterator[FileEntry]:
    if folder.name not in _KITTI or (folder.name == "image_0" and folder.with_name("colored_0") in listing):
        return
    layout, right, *truths = _KITTI[folder.name]

    def beside(other: str, stem: str) -> Path | None:
        name = listing.get(folder.with_name(other), {}).get(stem)
        return folder.with_name(other) / name if name else None

    for stem, name in sorted(listing[folder].items()):
        frame, _, moment = stem.partition("_")
        if moment in ("", "10") and (right_path := beside(right, stem)):
            everywhere, visible = (beside(truth, stem) for truth in truths)
            yield FileEntry(
                _name(root, folder.parent / stem),
                layout,
                f"{layout} {frame}",
                root,
                folder / name,
                right_path,
                everywhere or visible,
                visible if everywhere else None,
                beside("obj_map", stem),
                ("test",) if folder.parent.name == "testing" else SPLITS,
            )


def _scene_flow(root: Path, folder: Path, listing: Listing) -> Iterator[FileEntry]:
    """Both passes where both are there: they show one scene, and so share a split."""
    passes = [index for index, part in enumerate(folder.parts) if _PASS.fullmatch(part)]
    if folder.name != "left" or not passes:
        return
    base, sequence = Path(*folder.parts[: passes[-1]]), folder.parts[passes[-1] + 1 : -1]
    truth, occlusion = (base.joinpath(kind, *sequence, "left") for kind in ("disparity", "occlusion"))
    truths = {path.stem for path in truth.glob("*.pfm")}
    rights = listing.get(folder.with_name("right"), {})
    splits: tuple[Split, ...] = SPLITS
    if sequence:  # FlyingThings3D's TEST is the test set of all three parts
        splits = ("test",) if sequence[0] == "TEST" else ("train", "val")
    for stem, name in sorted(listing[folder].items()):
        if stem in rights:
            yield FileEntry(
                _name(root, folder.parent / stem),
                "Scene Flow",
                "/".join(sequence) or stem.rpartition("-")[0] or stem,
                root,
                folder / name,
                folder.with_name("right") / rights[stem],
                truth / f"{stem}.pfm" if stem in truths else None,
                occlusion / listing[occlusion][stem] if stem in listing.get(occlusion, {}) else None,
                splits=splits,
            )


def _scene(root: Path, folder: Path, listing: Listing) -> Iterator[FileEntry]:
    names = listing[folder]
    left = next((stem for stem, (right, _) in _SCENES.items() if stem in names and right in names), None)
    if left is None:
        return
    right, truths = _SCENES[left]
    scene = folder
    if folder.parent.name.startswith("Illum"):  # of 2005 and 2006's nine lightings, the one they publish
        scene = folder.parent.parent
        if folder.parts[-2:] != ("Illum1", "Exp1") or left in listing.get(scene, {}):
            return
    homes = scene, Path(f"{scene.parent}_gt", scene.name)  # ETH3D ships its truth apart

    def first(*wanted: str) -> Path | None:
        return next((home / name for home in homes for name in wanted if (home / name).is_file()), None)

    layout, key = "Middlebury", _MIDDLEBURY_VARIANT.sub("", scene.name).lower()
    if left == "left":
        layout, key = "folder", scene.name
    elif place := _ETH3D_SCENE.fullmatch(scene.name):
        layout, key = "ETH3D", place[1]
    truth = first(*truths)
    yield FileEntry(
        _name(root, scene),
        layout,
        key,
        root,
        folder / names[left],
        folder / names[right],
        truth,
        truth and first("mask0nocc.png", *["occl.png"] * (truth.suffix != ".pfm")),
        splits=("test",) if re.fullmatch(r"two_view_test|test[FHQ]", scene.parent.name) else SPLITS,
    )


def _loose(root: Path) -> list[FileEntry]:
    """Left and right images under any of the names that `bt dataset add` takes."""
    return [
        FileEntry(shot.name, "folder", shot.name, root, shot.left, shot.right, find_disparity(shot.left))
        for shot in match_views(root, find_images(root))
        if shot.right
    ]


def _name(root: Path, path: Path) -> str:
    return path.relative_to(root).as_posix() if root in path.parents else path.name
