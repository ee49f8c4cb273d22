"""Users' own RGB-D frames, each with the depth of its wood."""

import hashlib
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from toolkit.base import console, images
from toolkit.base.errors import ToolkitError
from toolkit.camera.depth_files import DEPTH_SUFFIXES, read_camera, read_depth
from toolkit.camera.rgbd import agrees
from toolkit.datasets.ingest.add import AddSettings
from toolkit.datasets.rgbd import wood_layers
from toolkit.datasets.similar import pixel_digest
from toolkit.datasets.store import Dataset
from toolkit.datasets.tally import Tally

_ROLES = re.compile(r"(?<![a-z])(rgb|colou?r|image|img|depth|wood|target)(?![a-z])|[\W_]")


def _by_shot(source: Path, suffixes: Sequence[str]) -> dict[str, list[Path]]:
    """A folder's files by their names, less the words that say which part of a shot they are."""
    found = defaultdict(list)
    for path in sorted(source.glob("[!.]*")) if source.is_dir() else [source]:
        if path.suffix.lower() in suffixes:
            found[_shot(path)].append(path)
    return found


def _shot(path: Path) -> str:
    return _ROLES.sub(" ", path.stem.lower()).strip()


def add_rgbd(
    path: Path, sources: Sequence[Path], depth: Path, wood: Path, unit_m: float | None, settings: AddSettings
) -> Tally:
    """Adds colour images with their depth and target: three files, or folders whose names match."""
    if missing := [one for one in (depth, wood) if not one.exists()]:
        raise ToolkitError(f"{missing[0]} does not exist: check the path.")
    if depth.samefile(wood):
        raise ToolkitError("--depth and --wood are the same: give the measured depth, and the wood's alone.")
    Dataset.check_place(path)
    colours = [p for s in sources for paths in _by_shot(s, images.IMAGE_SUFFIXES).values() for p in paths]
    if not colours:
        raise ToolkitError(f"{sources[0]} holds no colour image: give the images, or their folder.")
    listings = {source: _by_shot(source, DEPTH_SUFFIXES) for source in (depth, wood)}
    camera, tally = settings.calib and read_camera(settings.calib), Tally()

    def partner(colour: Path, source: Path) -> Path:
        if source.is_file() and len(colours) == 1:
            return source
        found = [one for one in listings[source][_shot(colour)] if not one.samefile(colour)]
        if len(found) != 1:
            raise ToolkitError(f"{source} has {len(found)} depth maps named as this image is: keep just one.")
        return found[0]

    def add(colour: Path) -> str:
        image = images.read_image(colour)
        depth_m = read_depth(partner(colour, depth), image, unit_m)
        wood_m = read_depth(partner(colour, wood), image, unit_m, may_be_empty=True)
        layers = wood_layers(depth_m, wood_m, (depth_m < wood_m) & ~agrees(depth_m, wood_m))
        rig = camera.for_size((image.shape[1], image.shape[0])) if camera else None
        dataset = Dataset.create(path)
        if known := dataset.find([pixel_digest(image)]):
            if all(np.array_equal(known.layer(name), values) for name, values in layers.items()):  # type: ignore[arg-type]
                return "already there"
            raise ToolkitError(f"It is stored with other depth or none: delete {known.folder} to replace it.")
        digest = hashlib.sha256(b"".join(values.tobytes() for values in layers.values())).hexdigest()
        given = {key: getattr(settings, key) for key in ("set_distance_m", "group", "split", "tags")}
        facts = {"capture": {"layers_sha256": digest}, "sources": {"left": str(colour.absolute())}}
        dataset.add(colour, rig=rig, name=colour.stem, layers=layers, **given, **facts)  # type: ignore[arg-type]
        return "added"

    for colour in console.track(colours, "Adding"):
        tally.attempt(colour, lambda: add(colour))  # noqa: B023
    return tally
