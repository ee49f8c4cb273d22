"""What `bt wood` writes: depth maps, a picture and a point cloud."""

from pathlib import Path

import numpy as np

from toolkit.base import files, images
from toolkit.base.arrays import Array
from toolkit.base.errors import ToolkitError
from toolkit.camera.rig import StereoRig
from toolkit.datasets.rgbd import to_millimetres
from toolkit.occlusion.finder import Wood

CLOUD, DEPTH_M, DEPTH_MM, MASK, PICTURE = NAMES = (
    "wood.ply",
    "wood-depth.pfm",
    "wood-depth.png",
    "wood-mask.png",
    "wood.png",
)
VISIBLE_RGB, INFERRED_RGB = (0, 200, 255), (255, 60, 170)
_PLY_START = "ply\nformat binary_little_endian 1.0\ncomment bt wood, metres\n"
_PLY_FIELDS = {"x": "float", "y": "float", "z": "float"} | dict.fromkeys(
    ("red", "green", "blue", "inferred"), "uchar"
)


def _colours(wood: Wood) -> Array:
    return np.array([VISIBLE_RGB, INFERRED_RGB], np.uint8)[wood.inferred.view(np.uint8)]


def point_cloud(wood: Wood, rig: StereoRig) -> bytes:
    """A binary PLY with a point for each pixel of wood, in the camera's frame."""
    found = np.isfinite(wood.depth_m)
    points = np.zeros(int(found.sum()), [("xyz", "<f4", 3), ("rgb", "u1", 3), ("inferred", "u1")])
    points["xyz"] = rig.unproject(np.argwhere(found)[:, ::-1], wood.depth_m[found])
    points["rgb"], points["inferred"] = _colours(wood)[found], wood.inferred[found]
    fields = "".join(f"property {kind} {name}\n" for name, kind in _PLY_FIELDS.items())
    return f"{_PLY_START}element vertex {len(points)}\n{fields}end_header\n".encode() + points.tobytes()


def overlay(image: Array, wood: Wood) -> Array:
    """The image with its visible and its inferred wood tinted."""
    picture = np.where(np.isfinite(wood.depth_m)[..., None], image // 2 + _colours(wood) // 2, image)
    text_px = max(10, image.shape[1] // 45)
    images.put_label(picture, "visible", (0, 0), text_px, VISIBLE_RGB)
    images.put_label(picture, "inferred", (5 * text_px, 0), text_px, INFERRED_RGB)
    return picture


def check_folder(out: Path) -> None:
    """Only an earlier result is replaced."""
    if out.is_file():
        raise ToolkitError(f"{out} is a file: give a folder for --out.")
    ours = (out / CLOUD).is_file() and files.read_bytes(out / CLOUD).startswith(_PLY_START.encode())
    if not ours and (taken := [name for name in NAMES if (out / name).exists()]):
        raise ToolkitError(f"{out / taken[0]} is not from `bt wood` and would be lost: give another --out.")


def write_wood(out: Path, wood: Wood, rig: StereoRig, picture: Array) -> None:
    """Writes the files of `NAMES`. An interruption leaves fewer of them, never some of two frames."""
    check_folder(out)
    for name in NAMES[1:]:
        (out / name).unlink(missing_ok=True)
    files.write_bytes(out / CLOUD, point_cloud(wood, rig))
    images.write_pfm(out / DEPTH_M, wood.depth_m)
    images.write_image(out / DEPTH_MM, to_millimetres(wood.depth_m))
    images.write_image(out / MASK, wood.visible * np.uint8(255) + wood.inferred * np.uint8(128))
    images.write_image(out / PICTURE, picture)
