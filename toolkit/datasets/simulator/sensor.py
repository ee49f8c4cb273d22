"""A real camera's faults: blur, vignetting, noise, tone curve, sharpening and compression."""

from dataclasses import dataclass
from functools import cache

import cv2
import numpy as np
from numpy.random import Generator

from toolkit.base.arrays import Array
from toolkit.base.jit import kernel
from toolkit.datasets.simulator.raster import Pinhole

_NOISE_VALUES = 1 << 18
_CURVE_STEPS = 4096
_FULL_FOCAL_PX = 1400.0


@dataclass(frozen=True)
class Sensor:
    """The settings of one shot. Noise is a share of full scale, in linear light.

    gains: linear RGB gains of the left and the right view. blur_px: a Gaussian's sigma for each view.
    motion_px: the streak's x and y. flare: stray light. contrast: how much of an S-curve is applied.
    """

    gains: tuple[Array, Array]
    blur_px: tuple[float, float]
    motion_px: Array
    vignetting: float
    shot_noise: float
    read_noise: float
    flare: float
    contrast: float
    sharpening: float
    jpeg_quality: int


def choose_sensor(rng: Generator, preview: Array, focal_px: float, hard: bool) -> Sensor:
    """Exposes for a small linear `preview`. A shorter focal length acts as 1080p shrunk to it."""
    scale = min(focal_px / _FULL_FOCAL_PX, 1.0)
    metered = np.mean(preview**0.2) ** 5  # near the geometric mean: a bright sky may burn out
    level = 0.145 * np.exp(rng.uniform(-1.1, 0.7) if hard else rng.uniform(-0.55, 0.55))
    cast = np.sqrt(preview).mean(axis=(0, 1)) + 1e-3
    balance = (cast.mean() / cast) ** rng.uniform(0, 0.6)
    gain = level / max(metered, 1e-6) * balance * np.exp(rng.normal(0, 0.05, 3))
    mismatch = rng.uniform(-1, 1) * (0.35 if hard else 0.2) + rng.normal(0, 0.015, 3)
    blur_px = rng.uniform(0.45, 1.25 if hard else 0.95) * scale
    moving = rng.random() < (0.35 if hard else 0.15)
    noisiness = np.exp(rng.uniform(-0.7, 0.9 if hard else 0.4)) * scale
    return Sensor(
        gains=(gain, gain * np.exp(mismatch)),
        blur_px=(blur_px, blur_px * rng.uniform(0.9, 1.12)),
        motion_px=rng.normal(0, 2.2 if hard else 1.2, 2) * moving * scale,
        vignetting=rng.uniform(0, 0.4),
        shot_noise=0.014 * noisiness,
        read_noise=0.0012 * noisiness,
        flare=rng.uniform(0, 0.17) ** 2,
        contrast=rng.uniform(0, 0.6),
        sharpening=max(rng.uniform(-0.6, 0.9), 0) * scale,
        jpeg_quality=int(rng.integers(70 if hard else 85, 99)),
    )


@cache
def _normals() -> Array:
    return np.random.default_rng(0).standard_normal(_NOISE_VALUES, np.float32)


def _blur_kernel(sigma_px: float, motion_px: Array) -> Array:
    half = int(np.ceil(2.5 * sigma_px + np.abs(motion_px).max() / 2))
    offsets = np.indices((2 * half + 1, 2 * half + 1)).T - half
    path = np.linspace(-0.5, 0.5, 9)[:, None, None, None] * motion_px
    weights = np.exp(-np.square(offsets - path).sum(axis=-1) / (2 * sigma_px**2 + 1e-3)).sum(axis=0)
    return (weights / weights.sum()).astype(np.float32)


@kernel
def _expose(
    light: Array,
    camera: Pinhole,
    gains: Array,
    faults: tuple[float, float, float, float],
    normals: Array,
    state: int,
    curve: Array,
) -> Array:
    vignetting, shot_noise, read_noise, flare = faults
    image = np.empty(light.shape, np.uint8)
    for y in range(light.shape[0]):
        for x in range(light.shape[1]):
            off_axis2 = ((x - camera.cx_px) / camera.fx_px) ** 2 + ((y - camera.cy_px) / camera.fy_px) ** 2
            falloff = 1 / (1 + vignetting * off_axis2)
            state = state * 6364136223846793005 + 1442695040888963407
            draw = (state >> 40) & (_NOISE_VALUES - 4)
            for channel in range(3):
                value = light[y, x, channel] * gains[channel] * falloff + flare
                # Demosaicing leaves most of the noise common to the three channels.
                error = 0.8 * normals[draw + 3] + 0.6 * normals[draw + channel]
                value += error * np.sqrt(shot_noise**2 * value + read_noise**2)
                image[y, x, channel] = curve[int(min(max(value, 0.0), 1.0) * (_CURVE_STEPS - 1) + 0.5)]
    return image


def develop(sensor: Sensor, rng: Generator, radiance: Array, camera: Pinhole, side: int) -> Array:
    """The RGB uint8 picture that the left (0) or right (1) camera delivers for linear `radiance`."""
    blurred = cv2.filter2D(radiance, -1, _blur_kernel(sensor.blur_px[side], sensor.motion_px))
    encoded = np.linspace(0, 1, _CURVE_STEPS) ** (1 / 2.2)
    encoded += sensor.contrast * (encoded**2 * (3 - 2 * encoded) - encoded)
    curve = np.rint(255 * encoded).astype(np.uint8)
    faults = (sensor.vignetting, sensor.shot_noise, sensor.read_noise, sensor.flare)
    image = _expose(blurred, camera, sensor.gains[side], faults, _normals(), int(rng.integers(2**62)), curve)
    if sensor.sharpening > 0:
        soft = cv2.GaussianBlur(image, (5, 5), 1.1)
        image = cv2.addWeighted(image, 1 + sensor.sharpening, soft, -sensor.sharpening, 0)
    quality = [cv2.IMWRITE_JPEG_QUALITY, sensor.jpeg_quality]
    _, packed = cv2.imencode(".jpg", cv2.cvtColor(image, cv2.COLOR_RGB2BGR), quality)
    return cv2.cvtColor(cv2.imdecode(packed, cv2.IMREAD_COLOR), cv2.COLOR_BGR2RGB)
