"""Branches as a coloured triangle mesh, and that mesh as a PLY file."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from toolkit.annotations.outline import Outline, outline_colour
from toolkit.base.arrays import Array
from toolkit.base.files import write_bytes
from toolkit.camera.rig import StereoRig
from toolkit.positioning.branch import Branch, Cut
from toolkit.positioning.overlay import CUT_COLOUR
from toolkit.positioning.scene import rectified_outline

_SIDES = 12
_FORK_RADIUS_M = 0.002  # a fork's own radius is not reported
_PLY_HEADER = """ply
format binary_little_endian 1.0
comment metres
element vertex {}
property float x
property float y
property float z
property uchar red
property uchar green
property uchar blue
element face {}
property list uchar int vertex_indices
end_header
"""


@dataclass(frozen=True, eq=False)
class Mesh:
    """Points (n, 3) in metres, triangles (m, 3) of their indices, and one RGB colour."""

    points_m: Array
    triangles: Array
    colour: tuple[int, int, int]


def tube(axis_m: Array, radius_m: Array | float, colour: tuple[int, int, int], sides: int = _SIDES) -> Mesh:
    """An open tube around an axis (n, 3) of at least two points."""
    tangents = np.gradient(axis_m, axis=0)
    least_along = np.eye(3)[np.abs(tangents).max(axis=0).argmin()]
    first = _unit(np.cross(tangents, least_along))
    second = _unit(np.cross(tangents, first))
    angles = np.linspace(0, 2 * np.pi, sides, endpoint=False)[:, None]
    rims = np.cos(angles) * first[:, None] + np.sin(angles) * second[:, None]
    points = axis_m[:, None] + np.reshape(radius_m, (-1, 1, 1)) * rims
    here = np.arange((len(axis_m) - 1) * sides).reshape(-1, sides)
    beside = np.roll(here, -1, axis=1)
    triangles = np.stack([here, beside, here + sides, beside, beside + sides, here + sides], axis=-1)
    return Mesh(points.reshape(-1, 3), triangles.reshape(-1, 3), colour)


def cut_disc(cut: Cut) -> Mesh:
    """A flat disc in the plane of the cut, 10 mm wider all round than the wood."""
    axis_m = cut.point_m + np.outer((-1e-4, 0, 1e-4), cut.direction)
    return tube(axis_m, np.array([0, cut.diameter_mm / 2000 + 0.01, 0]), CUT_COLOUR)


def branch_meshes(branches: Sequence[Branch], rig: StereoRig, sections: int = 200) -> list[Mesh]:
    """Tubes and cuts in the overlay's colours. A branch with no axis gives its outline at its distance."""
    meshes = []
    for index, branch in enumerate(branches):
        outline = Outline(branch.outline_px)
        colour = outline_colour(index, outline)
        if branch.axis_m is not None and branch.radius_m is not None and len(branch.axis_m) > 1:
            kept = np.linspace(0, len(branch.axis_m) - 1, min(len(branch.axis_m), sections + 1)).astype(int)
            meshes.append(tube(branch.axis_m[kept], branch.radius_m[kept], colour))
            meshes += [tube(fork, _FORK_RADIUS_M, colour) for fork in branch.forks_m if len(fork) > 1]
        elif branch.axis_m is None and branch.distance_m is not None:
            rings = (np.vstack([r, r[:1]]) for r in rectified_outline(outline, rig).rings if len(r) > 2)
            meshes += [tube(rig.unproject(r - 0.5, branch.distance_m), 0.0005, colour, 3) for r in rings]
        if branch.cut:
            meshes.append(cut_disc(branch.cut))
    return meshes


def write_ply(path: Path, meshes: Sequence[Mesh]) -> None:
    vertices = np.zeros(sum(len(m.points_m) for m in meshes), [("xyz", "<f4", 3), ("rgb", "u1", 3)])
    faces = np.zeros(sum(len(m.triangles) for m in meshes), [("count", "u1"), ("corners", "<i4", 3)])
    faces["count"] = 3
    vertex = face = 0
    for mesh in meshes:
        part = vertices[vertex : vertex + len(mesh.points_m)]
        part["xyz"], part["rgb"] = mesh.points_m, mesh.colour
        faces["corners"][face : face + len(mesh.triangles)] = mesh.triangles + vertex
        vertex, face = vertex + len(part), face + len(mesh.triangles)
    write_bytes(path, _PLY_HEADER.format(vertex, face).encode() + vertices.tobytes() + faces.tobytes())


def _unit(vectors: Array) -> Array:
    return vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-12)
