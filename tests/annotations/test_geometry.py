"""Shapes survive the formats: pieces, holes, twigs and sub-pixel points."""

import tempfile
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from PIL import Image
from pycocotools.coco import COCO

from toolkit.annotations.bridges import join_rings, split_ring
from toolkit.annotations.formats.coco import write_coco
from toolkit.annotations.formats.label_studio import outlines_from_results, results_from_outlines
from toolkit.annotations.formats.yolo import write_yolo
from toolkit.annotations.headers import quick_size_wh
from toolkit.annotations.labelset import LabelledImage, LabelSet
from toolkit.annotations.outline import Outline
from toolkit.annotations.read import read_labels
from toolkit.annotations.shapes import clipped_ring, rectangle_ring
from toolkit.base.images import image_size_wh, write_image

masks = arrays(bool, (9, 13), elements=st.booleans(), fill=st.nothing()).filter(np.any)


def through(write, outlines, size_wh):
    with tempfile.TemporaryDirectory() as folder:
        write(LabelSet([LabelledImage("a.png", size_wh, outlines)]), Path(folder) / "out")
        return read_labels(Path(folder) / "out").images[0].outlines


def star(rng, centre, radius):
    angle = np.linspace(0, 2 * np.pi, rng.integers(3, 90), endpoint=False)
    return centre + rng.uniform(0.5, 1, (len(angle), 1)) * radius * np.column_stack(
        (np.cos(angle), np.sin(angle))
    )


def gap_px(ring, rings):
    """From the ring to the most alike of `rings`, wherever each starts."""
    shifted = (
        np.roll(other, n, axis=0) for other in rings if len(other) == len(ring) for n in range(len(ring))
    )
    return min(np.abs(other - ring).max() for other in shifted)


@pytest.mark.parametrize("write", [write_coco, write_yolo])
@given(
    seed=st.integers(0, 10**6),
    pieces=st.integers(1, 5),
    size_wh=st.sampled_from([(1920, 1080), (7360, 4912)]),
)
def test_polygons_come_back_within_a_hundredth_of_a_pixel(write, seed, pieces, size_wh):
    rng = np.random.default_rng(seed)
    rings = [star(rng, (200 + 350 * place, rng.uniform(200, 800)), 150) for place in rng.permutation(pieces)]
    (back,) = through(write, [Outline(rings)], size_wh)
    assert len(back.rings) == pieces and not back.holes
    assert max(gap_px(ring, back.rings) for ring in rings) < 0.01


@pytest.mark.parametrize("write", [write_coco, write_yolo])
@given(mask=masks)
def test_any_mask_comes_back_unchanged(write, mask):
    (back,) = through(write, [Outline.from_mask(mask)], (13, 9))
    assert (back.mask((13, 9)) == mask).all()


@given(mask=masks)
def test_any_mask_comes_back_from_label_studio_results(mask):
    results = results_from_outlines([Outline.from_mask(mask, label="trunk")], (13, 9))
    (back,), notes = outlines_from_results(results, (13, 9))
    assert (back.mask((13, 9)) == mask).all() and back.label == "trunk" and not notes


def test_pycocotools_sees_the_same_pixels(tmp_path):
    twig = np.eye(40, 60, dtype=bool)
    ring = np.zeros((40, 60), bool)
    ring[5:30, 5:50] = True
    ring[10:20, 10:30] = False
    ring[13:16, 15:20] = True
    labels = LabelSet([LabelledImage("a.png", (60, 40), [Outline.from_mask(m) for m in (twig, ring)])])
    coco = COCO(write_coco(labels, tmp_path / "out")[0])
    for annotation, mask in zip(coco.loadAnns([1, 2]), (twig, ring), strict=True):
        assert (coco.annToMask(annotation) == mask).all()
        assert annotation["area"] == mask.sum() and annotation["iscrowd"] == 0
        assert annotation["bbox"] == list(cv2.boundingRect(mask.view(np.uint8)))


def test_overlapping_pieces_leave_no_hole():
    cross = Outline((rectangle_ring(10, 20, 70, 30), rectangle_ring(30, 5, 40, 45)))
    assert (Outline((join_rings(cross, (80, 50)),)).mask((80, 50)) == cross.mask((80, 50))).all()


def test_thousands_of_specks_are_joined_and_split():
    mask = np.zeros((120, 200), bool)
    mask[::3, ::3] = True
    back = split_ring(join_rings(Outline.from_mask(mask), (200, 120)), "branch")
    assert len(back.rings) == mask.sum() and (back.mask((200, 120)) == mask).all()


def test_clipping_cuts_edges_instead_of_moving_points():
    clipped = clipped_ring(np.array([(-10.0, 0), (10, 20), (10, 0)]), (30, 40))
    assert Outline((clipped,)).area_px == pytest.approx(150)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".webp"])
@pytest.mark.parametrize("orientation", [None, 3, 6])
def test_quick_sizes_agree_with_pillow(tmp_path, suffix, orientation):
    exif = Image.Exif()
    exif[274] = orientation or 1
    path = tmp_path / f"a{suffix}"
    Image.new("RGB", (300, 20)).save(path, **({"exif": exif} if orientation else {}))
    assert quick_size_wh(path) == image_size_wh(path)


def test_ultralytics_loads_every_piece_and_the_twig(tmp_path, monkeypatch, need):
    for name, value in (
        ("YOLO_CONFIG_DIR", tmp_path),
        ("YOLO_OFFLINE", "true"),
        ("YOLO_AUTOINSTALL", "false"),
    ):
        monkeypatch.setenv(name, str(value))
    need(find_spec("ultralytics"), "the yolo extra is not installed")
    import yaml
    from ultralytics.cfg import get_cfg
    from ultralytics.data import YOLODataset
    from ultralytics.data.converter import merge_multi_segment

    size_wh = (320, 192)
    pieces = [rectangle_ring(x, 20 + x / 8, x + 40, 30 + x / 8) for x in (10, 130, 270)]
    outlines = [
        Outline(pieces),
        Outline.from_mask(np.eye(80), (20, 100)),
        Outline.from_mask(np.ones((1, 90)), (110, 191)),
        Outline((rectangle_ring(220, 100, 300, 180),), "trunk", (rectangle_ring(240, 120, 280, 160),)),
    ]
    write_image(tmp_path / "a.png", np.zeros((192, 320, 3), np.uint8))
    images = [
        LabelledImage(name, size_wh, each, tmp_path / "a.png") for name, each in (("a", outlines), ("b", []))
    ]
    settings = yaml.safe_load(write_yolo(LabelSet(images), tmp_path / "out").read_text())
    options = get_cfg(overrides={"mask_ratio": 1, "overlap_mask": False})
    folder = str(tmp_path / "out" / settings["train"])
    loaded = YOLODataset(folder, imgsz=320, data=settings, task="segment", augment=False, hyp=options)
    assert len(loaded) == 2 and len(loaded[1]["cls"]) == 0
    assert loaded[0]["cls"].ravel().tolist() == [0, 0, 0, 1]
    seen = loaded[0]["masks"].numpy()[:, 64:-64] > 0  # letterboxed to a square
    for mask, outline in zip(seen, outlines, strict=True):
        assert mask[outline.mask(size_wh)].all()
    assert seen[1].sum() < 4 * 80 and not seen[3, 125:155, 245:275].any()

    theirs = np.concatenate(merge_multi_segment([piece.ravel().tolist() for piece in pieces]))
    assert sorted(Outline((ring,)).area_px for ring in split_ring(theirs, "branch").rings) == [400] * 3
