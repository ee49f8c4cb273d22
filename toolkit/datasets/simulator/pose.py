"""A camera that has left the place from which its scene was built."""

from typing import NamedTuple

import numpy as np

from toolkit.base.arrays import Array
from toolkit.datasets.simulator.scene import Scene, reshaped
from toolkit.datasets.simulator.shading import Sunlight


class Pose(NamedTuple):
    """The left camera in the scene: its position (3,), and its x, y and z axes as columns (3, 3)."""

    position_m: Array
    axes: Array

    def points(self, points_m: Array) -> Array:
        """Points (..., 3) of the scene, in this camera."""
        return (points_m - self.position_m) @ self.axes

    def scene(self, scene: Scene) -> Scene:
        """The whole scene in this camera."""
        cones, patches, light = scene.cones.copy(), scene.patches.copy(), scene.light.copy()
        for table, point in (cones, "start"), (cones, "end"), (patches, "centre"):
            table[point] = self.points(table[point])
        for table, direction in (patches, "u"), (patches, "v"), (light, "sun"), (light, "up"):
            table[direction] = table[direction] @ self.axes
        limbs = reshaped(scene.limbs, (self.points(limb.axis_m) for limb in scene.limbs))
        return scene._replace(cones=cones, patches=patches, light=light, limbs=limbs)

    def sunlight(self, sunlight: Sunlight) -> Sunlight:
        """The scene's shadows in this camera."""
        eye_m, home_m = map(tuple, self.points(np.array([sunlight.eye_m, sunlight.home_m])).tolist())
        x, y, z, *home = map(tuple, (np.array([*sunlight.axes, *sunlight.home_axes]) @ self.axes).tolist())
        return sunlight._replace(
            axes=(x, y, z), eye_m=eye_m, home_m=home_m, home_axes=(home[0], home[1], home[2])
        )
