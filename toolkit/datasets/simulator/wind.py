"""Wind: each limb bends to a rhythm of its own, and carries its side shoots and foliage along."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.random import Generator
from numpy.typing import ArrayLike

from toolkit.annotations.outline import TRUNK
from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.datasets.simulator.scene import NEEDLE, Scene, arc_lengths, reshaped

# At a strength of 1: how far a trunk moves, and a branch at 1 m from its root, along each axis.
_TRUNK_RMS_M, _BRANCH_RMS_M = (0.004, 0.0005, 0.004), (0.012, 0.018, 0.018)
_TRUNK_HZ, _BRANCH_HZ = (0.3, 1.0), (0.7, 2.5)
_GRIP_M = 0.04  # a needle, leaf or tape this close to a limb's surface moves with it
_LARGEST_LEAF_M = 0.15


@dataclass(frozen=True, eq=False)
class Waves:
    """Smooth random motion: for each of any number of values, a sum of three sines."""

    amplitudes: Array
    rad_per_s: Array
    phases: Array

    @classmethod
    def draw(cls, rng: Generator, rms: ArrayLike, band_hz: ArrayLike) -> Self:
        """rms: (...) of each value. band_hz: the lowest and highest frequency, (2,) or (..., 2)."""
        shape, band = (*np.shape(rms), 3), 2 * np.pi * np.asarray(band_hz)
        rates = rng.uniform(band[..., :1], band[..., 1:], shape)
        weights = 1 / rates
        weights *= np.sqrt(2 / np.square(weights).sum(axis=-1, keepdims=True))
        return cls(np.asarray(rms)[..., None] * weights, rates, rng.uniform(0, 2 * np.pi, shape))

    def at(self, time_s: float) -> Array:
        return np.asarray((self.amplitudes * np.sin(self.rad_per_s * time_s + self.phases)).sum(axis=-1))


@kernel
def _nearest(points: Array, nodes: Array, radii: Array, grip: float) -> Array:
    """For each point, the sphere whose surface is nearest; -1 if that is further than `grip`."""
    found = np.full(len(points), -1)
    for i in range(len(points)):
        least = grip
        for j in range(len(nodes)):
            if abs(points[i, 0] - nodes[j, 0]) < least + radii[j]:
                square = 0.0
                for k in range(3):
                    square += (points[i, k] - nodes[j, k]) ** 2
                if np.sqrt(square) - radii[j] < least:
                    found[i], least = j, np.sqrt(square) - radii[j]
    return found


class Wind:
    """Sways the limbs that start nearer than `within_m`, and what grows on them."""

    def __init__(self, rng: Generator, scene: Scene, strength: float, within_m: float) -> None:
        self._scene, limbs = scene, scene.limbs
        self._firsts = np.cumsum([0, *(len(limb.axis_m) for limb in limbs)])
        self._nodes_m = np.concatenate([limb.axis_m for limb in limbs])
        trunks = np.array([limb.label == TRUNK for limb in limbs])[:, None]
        near = np.array([limb.axis_m[:, 2].min() < within_m for limb in limbs])
        rms_m = np.where(trunks, _TRUNK_RMS_M, _BRANCH_RMS_M) * strength * near[:, None]
        self._waves = Waves.draw(rng, rms_m, np.where(trunks, _TRUNK_HZ, _BRANCH_HZ)[:, None])
        self._shares = self._node_shares()

        cones, patches = scene.cones, scene.patches
        moving = np.flatnonzero(np.repeat(near, np.diff(self._firsts)))
        radii_m = np.concatenate([limb.radius_m for limb in limbs])[moving]

        def holders(points_m: Array) -> Array:
            held = np.full(len(points_m), -1)
            close = points_m[:, 2] < within_m + 1
            held[close] = _nearest(points_m[close], self._nodes_m[moving], radii_m, _GRIP_M)
            return np.append(moving, -1)[held]

        self._starts = holders(cones["start"])
        self._ends, others = self._starts.copy(), cones["owner"] != NEEDLE
        self._ends[others] = holders(cones["end"][others])
        wood = cones["owner"] >= 0
        self._starts[wood] = np.delete(np.arange(len(self._nodes_m)), self._firsts[1:] - 1)
        self._ends[wood] = self._starts[wood] + 1
        leaves = np.linalg.norm(patches["u"], axis=1) < _LARGEST_LEAF_M
        self._leaves = np.where(leaves, holders(patches["centre"] - patches["u"]), -1)

    def _node_shares(self) -> Array:
        """(nodes + 1, limbs): how much of each limb's motion each axis point takes. The last row is still."""
        limbs = self._scene.limbs
        shares = np.zeros((len(self._nodes_m) + 1, len(limbs)))
        for index, limb in enumerate(limbs):
            rows = shares[self._firsts[index] : self._firsts[index + 1]]
            if limb.parent is not None:
                root = np.square(limb.parent.axis_m - limb.axis_m[0]).sum(axis=1).argmin()
                rows[:] = shares[self._firsts[limbs.index(limb.parent)] + root]
            rows[:, index] = 1 if limb.label == TRUNK else np.minimum(arc_lengths(limb.axis_m), 1.3) ** 1.5
        return shares

    def at(self, time_s: float) -> Scene:
        """The scene at that time."""
        moves_m = self._shares @ self._waves.at(time_s)
        cones, patches = self._scene.cones.copy(), self._scene.patches.copy()
        cones["start"] += moves_m[self._starts]
        cones["end"] += moves_m[self._ends]
        patches["centre"] += moves_m[self._leaves]
        limbs = reshaped(self._scene.limbs, np.split(self._nodes_m + moves_m[:-1], self._firsts[1:-1]))
        return self._scene._replace(cones=cones, patches=patches, limbs=limbs)
