"""A broadleaf tree among its neighbours, seen from helical flights with and without its foliage."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from toolkit.base.arrays import Array
from toolkit.camera.rgbd import CUT_OFF_M
from toolkit.camera.rig import StereoRig
from toolkit.datasets.simulator import foliage, forms, kinds, props, trees
from toolkit.datasets.simulator.depth_sensor import sense_depth
from toolkit.datasets.simulator.raster import Pinhole, footprints, rasterise
from toolkit.datasets.simulator.render import cast_sunlight, render
from toolkit.datasets.simulator.scene import CONE, NEEDLE, Scene, Stage, unit
from toolkit.datasets.simulator.sensor import choose_sensor, develop

# For each flight: its distance from the stem as a share of the crown's radius, and metres on top.
HELICES = ((0.2, 0.65), (0.6, 0.6), (1.0, 0.5), (1.0, 1.3), (1.0, 2.4))
_TURNS = 3
_CLEARANCE_M = 0.4  # the drone keeps this far from wood, and pushes nearer leaves aside
_OTHER_LEAVES = ((0.4, 0.28, 0.04), (0.3, 0.1, 0.03), (0.6, 0.52, 0.5), (0.2, 0.28, 0.05))  # autumn, blossom


@dataclass(frozen=True, eq=False)
class GroveView:
    """One view. Maps are (H, W), and depths float32 metres with NaN for none within the cut-off.

    depth_m: as a D435 measures it. wood_m: the exact depth of the wood, with all foliage taken away.
    hidden: where something covers that wood. bare: the picture without foliage, if asked for.
    pose: (3, 4), from the camera to the tree's frame.
    """

    image: Array
    depth_m: Array
    wood_m: Array
    hidden: Array
    bare: Array | None
    pose: Array


def wood_depth_m(scene: Scene, camera: Pinhole) -> Array:
    """(H, W) float32: the nearest trunk or branch along each ray, or NaN."""
    cones, patches = scene.cones[scene.cones["owner"] >= 0], scene.patches[:0]
    nearness, numbers = (np.empty((camera.height, camera.width, 1), kind) for kind in (np.float32, np.int32))
    marks = footprints(cones, patches, camera)
    rasterise(cones, patches, scene.materials, scene.texels, marks, camera, 0, nearness, numbers)
    return 1 / np.where(nearness[..., 0] > 1 / CUT_OFF_M, nearness[..., 0], np.float32(np.nan))


def hidden_wood(wood_m: Array, nearness: Array) -> Array:
    """Where the full scene's true 1 / depth shows something before the wood."""
    return nearness * wood_m > 1.0001


def _cones(order: forms.Order, rng: Generator) -> Array:
    cones = np.zeros(order.radius_m[:, 1:].shape, CONE)
    cones["start"], cones["end"] = order.axis_m[:, :-1], order.axis_m[:, 1:]
    cones["start_radius"], cones["end_radius"] = order.radius_m[:, :-1], order.radius_m[:, 1:]
    cones["arc"] = order.length_m[:, None] * np.linspace(0, 1, len(cones.T), endpoint=False)
    cones["girth"], cones["tone"] = order.radius_m[:, 1:2], rng.uniform(0.8, 1.2, (len(cones), 1))
    return cones.ravel()


def _turn(angle: float) -> Array:
    return np.array([[np.cos(angle), 0, np.sin(angle)], [0, 1, 0], [-np.sin(angle), 0, np.cos(angle)]])


class Grove:
    """The tree of a seed. Its neighbours are turned copies of it, so no other tree's wood is ever in view."""

    def __init__(self, form: str, seed: tuple[int, ...]) -> None:
        self.form, self.seed = forms.FORMS[form], seed
        rng = np.random.default_rng(seed)
        self.tree = forms.grow(self.form, rng)
        self._wood = np.concatenate([_cones(order, rng) for order in self.tree.wood])
        count = int(rng.integers(1, 5))
        bearings = rng.uniform(0, 7) + np.arange(count) * 2 * np.pi / count
        self._stands = [(np.eye(3), np.zeros(3))] + [
            (_turn(rng.uniform(0, 7)), _turn(bearing)[0] * (2 * self.tree.crown_radius_m + rng.uniform(0, 4)))
            for bearing in bearings
        ]
        self._knots_m = np.concatenate([self._wood["end"] @ turn + foot_m for turn, foot_m in self._stands])

    def pose(self, flight: int, share: float, rng: Generator) -> Array:
        """(3, 4): the camera at a share of the way up a helix, facing the stem give or take some sway."""
        of_crown, extra_m = HELICES[flight]
        outward = _turn(2 * np.pi * (_TURNS * share + flight / len(HELICES)))[0]
        lowest_m = 0.14 * self.tree.height_m
        eye_m = outward * (of_crown * self.tree.crown_radius_m + extra_m)
        eye_m += forms.UP * (lowest_m + share * (0.7 * self.tree.height_m - lowest_m))
        while np.linalg.norm(self._knots_m - eye_m, axis=1).min() < _CLEARANCE_M + 0.15:
            eye_m += outward * 0.1
        gimbal = rng.uniform(-1.0, 0.4) if flight < 3 and rng.random() < 0.4 else 0.3 * (0.4 - share)
        ahead = unit(-outward + rng.normal(0, 0.15, 3) + forms.UP * gimbal)
        right = unit(np.cross(rng.normal(0, 0.05, 3) - forms.UP, ahead))
        return np.column_stack([right, np.cross(ahead, right), ahead, eye_m])

    def _scene(self, flight: int, pose: Array, camera: Pinhole) -> tuple[Scene, int]:
        """The scene in the camera's frame, and its leaves' material. A flight has one light and season."""
        axes, eye_m = pose[:, :3], pose[:, 3]
        half_view = (camera.width / 2 / camera.fx_px, camera.height / 2 / camera.fy_px)
        stage = Stage(np.random.default_rng([*self.seed, flight]), 2.0, half_view, hard=False)
        stage.down = -forms.UP @ axes
        stage.right = unit(np.cross(stage.down, (0, 0, 1.0)))
        stage.ahead = np.cross(stage.right, stage.down)
        kinds.set_light(stage, outdoors=True)
        colour = stage.vary(self.form.bark_colour, 0.4, 0.1) * stage.between(0.45, 1.1)
        bark = trees.add_bark(stage, colour, stage.between(0.25, 0.8), self.form.bark)
        green = foliage.choose_green(stage)
        tint = stage.vary(stage.rng.choice(_OTHER_LEAVES)) if stage.chance(0.25) else green * 1.8
        leaf = stage.material("leaf", green * 1.3, stain=tint, stain_m=0.2, gloss=stage.rng.uniform(0, 0.2))
        kinds.add_land(stage, -eye_m[1], green, "crown", beyond_m=1.4 * CUT_OFF_M)
        for _ in range(stage.rng.integers(1, 4) * stage.chance(0.3)):
            props.add_cable(stage, stage.between(1, 4))
            props.add_pole(stage, stage.between(1.5, 6), -eye_m[1])
        wood = []
        for turn, foot_m in self._stands:
            turned, shift_m = turn @ axes, (foot_m - eye_m) @ axes
            if shift_m[2] < -self.tree.crown_radius_m:
                continue
            cones = self._wood.copy()
            cones["start"], cones["end"] = cones["start"] @ turned + shift_m, cones["end"] @ turned + shift_m
            cones["material"] = bark
            wood.append(cones)
            leaves_m = (self.tree.leaves_m.reshape(-1, 3) @ turned).reshape(-1, 3, 3)
            leaves_m[:, 0] += shift_m
            leaves_m = leaves_m[_matters(leaves_m[:, 0], half_view)]
            stage.add_patches(leaves_m[:, 0], leaves_m[:, 1], leaves_m[:, 2], leaf)
            shoots_m = (self.tree.shoots_m.reshape(-1, 3) @ turned).reshape(-1, 2, 3) + shift_m
            shoots_m = shoots_m[_matters(shoots_m[:, 1], half_view) & (shoots_m[:, 1, 2] < 4)]
            stage.add_needles(shoots_m[:, 0], shoots_m[:, 1], 0.0018, bark)
        scene = stage.finish()
        return scene._replace(cones=np.concatenate([*wood, scene.cones])), leaf

    def view(self, index: int, count: int, rig: StereoRig, bare: bool = True) -> GroveView:
        """View `index` of the `count` that the flights take in turn."""
        rng = np.random.default_rng([*self.seed, index, count])
        step, flight = divmod(index, len(HELICES))
        start = np.random.default_rng([*self.seed, flight]).random()
        pose = self.pose(flight, (step + start) / np.ceil(count / len(HELICES)), rng)
        camera = Pinhole(*rig.size_wh, rig.fx_px, rig.fy_px, rig.cx_px, rig.cy_px)
        scene, leaf = self._scene(flight, pose, camera)
        distance_m = float(np.hypot(pose[0, 3], pose[2, 3]))
        full = render(scene, cast_sunlight(scene, distance_m), camera)
        sensor = choose_sensor(rng, full.radiance[::8, ::8], rig.fx_px, hard=False)
        image = develop(sensor, rng, full.radiance, camera, 0)
        depth_m, wood_m = sense_depth(full.nearness, rig.fx_px, rng), wood_depth_m(scene, camera)
        picture = None
        if bare:
            scene = scene._replace(
                cones=scene.cones[scene.cones["owner"] != NEEDLE],
                patches=scene.patches[scene.patches["material"] != leaf],
            )
            radiance = render(scene, cast_sunlight(scene, distance_m), camera).radiance
            picture = develop(sensor, rng, radiance, camera, 0)
        return GroveView(image, depth_m, wood_m, hidden_wood(wood_m, full.nearness), picture, pose)


def _matters(points_m: Array, half_view: tuple[float, float]) -> Array:
    """Whether foliage is in the view, or near enough to shade it, and clear of the drone."""
    depth_m = points_m[:, 2]
    beside = (np.abs(points_m[:, :2]) < depth_m[:, None] * half_view + 0.6).all(axis=1)
    return beside & (depth_m > _CLEARANCE_M)
