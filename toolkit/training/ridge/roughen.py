"""Augmentations for what real orchards have and tidy training pictures lack. Each takes a square crop."""

import cv2
import numpy as np
from numpy.random import Generator

from toolkit.base.arrays import Array
from toolkit.training.ridge.frames import KNOWN, Frame


def _smooth_noise(random: Generator, side_px: int, knots: tuple[int, int]) -> Array:
    noise = random.standard_normal(knots, np.float32)
    return cv2.resize(noise, (side_px, side_px), interpolation=cv2.INTER_CUBIC)


def crooked(crop: Frame, random: Generator) -> Frame:
    """Bend everything a little at every few pixels, as pruned and spurred wood is."""
    side_px, knots = len(crop.image), int(random.integers(7, 20))
    amplitude_px = random.uniform(0.04, 0.12) * side_px / knots
    push = amplitude_px * np.dstack([_smooth_noise(random, side_px, (knots, knots)) for _ in "xy"])
    source = push + np.indices((side_px, side_px), np.float32).T

    def moved(points: Array) -> Array:
        found = points
        for _ in range(3):
            x, y = np.clip(found.astype(int), 0, side_px - 1).T
            found = points - push[y, x]
        return found

    points, directions = crop.lines[:, :2], crop.lines[:, 2:4]
    chords = moved(points + 4 * directions) - moved(points - 4 * directions)
    chords /= np.linalg.norm(chords, axis=1, keepdims=True)
    return Frame(
        cv2.remap(crop.image, source, None, cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE),
        cv2.remap(crop.cover, source, None, cv2.INTER_LINEAR),
        np.column_stack([moved(points), chords, crop.lines[:, 4]]),
    )


def sunlit(crop: Frame, random: Generator) -> Frame:
    """Harsh light: one flank of the wood glares while the other is black, under bands of shadow."""
    wood = np.maximum(*cv2.split(crop.cover)[:KNOWN]) * np.float32(1 / 255)
    flank = cv2.Sobel(cv2.blur(wood, (13, 13)), -1, *random.permutation(2).tolist()) * random.normal(0, 1.4)
    knots = int(random.integers(6, 70)), int(random.integers(6, 30))
    bands = np.tanh(2 * _smooth_noise(random, len(wood), knots)) * random.uniform(0, 0.7)
    gain = 1 + wood * (np.exp(flank.clip(-1, 1) + bands + random.normal(0, 0.25)) - 1)
    return Frame(cv2.multiply(crop.image, cv2.merge([gain] * 3), dtype=cv2.CV_8U), crop.cover, crop.lines)


def processed(crop: Frame, random: Generator) -> Frame:
    """A video camera's look: sharpening halos, and strong colour that bleeds into thin things."""
    luma, *chroma = cv2.split(cv2.cvtColor(crop.image, cv2.COLOR_RGB2YCrCb))
    halo, colour = random.uniform(0, 1.3), random.uniform(0.8, 1.8)
    luma = cv2.addWeighted(luma, 1 + halo, cv2.GaussianBlur(luma, (0, 0), random.uniform(1, 2.5)), -halo, 0)
    bleed_px = random.uniform(0.5, 2)
    chroma = [cv2.GaussianBlur(plane, (0, 0), bleed_px) for plane in chroma]
    chroma = [cv2.addWeighted(plane, colour, plane, 0, 128 * (1 - colour)) for plane in chroma]
    return Frame(cv2.cvtColor(cv2.merge([luma, *chroma]), cv2.COLOR_YCrCb2RGB), crop.cover, crop.lines)
