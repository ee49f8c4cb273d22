"""Other people's real exports, checked against what the files themselves state."""

import json
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from pycocotools import mask as coco_mask
from pycocotools.coco import COCO

from toolkit.annotations.formats import cvat
from toolkit.annotations.labelset import LabelledImage
from toolkit.annotations.names import stem_of
from toolkit.annotations.read import read_labels
from toolkit.base.images import read_image, write_image
from toolkit.datasets.store import Dataset

# Images and outlines.
EXPORTS = {
    "labels/coco-rle-compressed": (99, 734),
    "labels/coco-rle-cvat": (40, 75),
    "labels/coco-roboflow": (8, 49),
    "labels/cvat-masks": (20, 245),
    "labels/cvat-polygon": (5, 1),
    "labels/labelme-examples": (2, 9),
    "labels/labelme-user": (2, 5),
    "labels/labelstudio-brush": (2, 7),
    "labels/labelstudio-min-brush": (2, 5),
    "labels/labelstudio-polygons": (32, 441),
    "labels/via-csv": (5, 5),
    "labels/via1-json": (14, 30),
    "labels/via2-json": (4208, 472),
    "labels/yolo-seg-cracks": (5, 6),
    "labels/yolo-seg-leaves": (2, 54),
    "branches/loblolly-pine": (35, 693),
}


@pytest.fixture
def real(shared):
    return shared / "real"


@pytest.mark.parametrize("name", EXPORTS)
def test_every_export_converts_both_ways(bt, real, tmp_path, name):
    size = ["--size", "2000x2000"] * ("via" in name)
    if size:
        assert "--size" in bt("convert", real / name, "--to", "coco", "--out", "coco", ok=False).stderr
    result = json.loads(bt("convert", real / name, "--to", "coco", "--out", "coco", "--json", *size).stdout)
    coco = COCO(result["files"][0])
    assert (len(coco.imgs), len(coco.anns)) == EXPORTS[name]
    assert not any(annotation["iscrowd"] for annotation in coco.anns.values())

    bt("convert", real / name, "--to", "yolo", "--out", "yolo", *size)
    back = {image.name.partition("/")[2]: image for image in read_labels(tmp_path / "yolo").images}
    for image_id, stated in coco.imgs.items():
        image = back.get(stated["file_name"]) or back[stated["file_name"].rpartition(".")[0]]
        for annotation, outline in zip(coco.imgToAnns[image_id], image.outlines, strict=True):
            assert outline.label == coco.cats[annotation["category_id"]]["name"]
            assert outline.area_px == pytest.approx(annotation["area"], rel=0.002, abs=0.5)


@pytest.mark.parametrize("name", ["coco-rle-cvat", "coco-rle-compressed"])
def test_run_lengths_decode_as_in_pycocotools(real, name):
    path = next((real / "labels" / name).glob("*.json"))
    content = json.loads(path.read_text())
    regions = (
        content if isinstance(content, list) else sorted(content["annotations"], key=lambda r: r["image_id"])
    )
    ours = [(outline, image.size_wh) for image in read_labels(path).images for outline in image.outlines]
    for region, (outline, size_wh) in list(zip(regions, ours, strict=True))[:150]:
        rle = region["segmentation"]
        rle = rle if isinstance(rle["counts"], str) else coco_mask.frPyObjects(rle, *rle["size"])
        assert (outline.mask(size_wh) == coco_mask.decode(rle)).all()


def test_brushes_match_label_studios_own_export(real):
    folder = real / "labels/labelstudio-min-brush"
    image = read_labels(folder / "exported.json").images[0]
    assert image.name == "video19-frame0-06-39.42.jpg"
    for outline, path in zip(image.outlines, sorted(folder.glob("*.npy")), strict=True):
        assert outline.label == "Fire"
        assert (outline.mask(image.size_wh) == (np.load(path) >= 128)).all()


def test_cvat_masks_keep_their_area_and_box(real):
    path = real / "labels/cvat-masks/annotations.xml"
    labels = read_labels(path)
    outlines = [outline for image in labels.images for outline in image.outlines]
    for outline, mask in zip(outlines, cvat.load(path).iter("mask"), strict=True):
        assert outline.area_px == sum(map(int, mask.get("rle").split(",")[1::2]))
        left, top, width, height = (int(mask.get(key)) for key in ("left", "top", "width", "height"))
        assert (
            np.subtract(outline.bounds_px, (left, top, left + width, top + height)) * (1, 1, -1, -1) >= 0
        ).all()
    assert sum("box left out" in note for note in labels.notes) == 68


def test_roboflow_parent_is_no_class_and_images_are_found(real):
    labels = read_labels(real / "branches/loblolly-pine")
    assert labels.class_names() == ["Limb", "Trunk"]
    assert Counter(o.label for image in labels.images for o in image.outlines) == {"Limb": 658, "Trunk": 35}
    assert all(image.path and image.split == "val" for image in labels.images)


def test_colour_masks_keep_every_pixel(bt, real, tmp_path):
    folder = real / "branches/dormant-cherry"
    names = ["--map", "#800000=trunk", "--map", "#008000=branch", "--map", "#000080=branch"]
    bt("convert", folder, "--to", "coco", "--out", "out", *names)
    coco = COCO(tmp_path / "out/annotations.json")
    assert len(coco.imgs) == len(list((tmp_path / "out/images").glob("*.jpg"))) == 150
    for image_id in (1, 75, 150):
        colours = read_image(folder / "masks" / coco.imgs[image_id]["file_name"].replace(".jpg", ".png"))
        classes = sum(coco.annToMask(each) * each["category_id"] for each in coco.imgToAnns[image_id])
        assert (classes == 2 * (colours[..., 0] > 0) + colours[..., 1:].any(axis=2)).all()


def test_a_sheet_of_photos_is_refused_and_its_mask_tile_read(bt, real, tmp_path):
    sheet = real / "branches/apple-occluded/R01N01.png"
    assert "photo" in bt("convert", sheet, "--to", "coco", "--out", "out", ok=False).stderr
    tile = read_image(sheet)[256:, :256]
    write_image(tmp_path / "tile.png", tile)
    (image,) = read_labels(tmp_path / "tile.png").images
    assert (sum(outline.mask((256, 256)) for outline in image.outlines) == (tile[..., 0] > 127)).all()


def test_an_embedded_image_is_written_out(bt, real, tmp_path):
    for _ in range(2):
        bt("convert", real / "labels/labelme-examples/apc2016_obj3.json", "--to", "yolo", "--out", "out")
    assert read_image(tmp_path / "out/images/train/apc2016_obj3.jpg").shape == (907, 1210, 3)


@pytest.mark.parametrize("name", [name for name in EXPORTS if name.startswith("labels/")])
def test_every_export_imports_onto_its_images(bt, real, tmp_path, name):
    """An image that the export lacks is made up, and imported into a data set at half its size."""
    labels = read_labels(real / name, size_wh=(2000, 2000))
    images = [image for image in labels.images if image.outlines][:2]
    missing = [image for image in images if not (image.path or image.embedded)]
    for number, image in enumerate(missing):
        size_hw = np.divide(image.size_wh[::-1], 2).astype(int)
        write_image(
            tmp_path / "photos" / f"{stem_of(Path(image.name).name)}.png",
            np.full((*size_hw, 3), 40 * number, np.uint8),
        )
    if missing:
        bt("dataset", "add", "photos", "--single")
    options = ("--map", "*=branch", "--size", "2000x2000", "--json")
    complete = len(missing) in (0, len(labels.images))
    result = json.loads(bt("annotate", "import", real / name, *options, ok=complete).stdout)
    assert len(result["refused"]) == (0 if complete else len(labels.images) - len(missing))
    pairs = Dataset.open("datasets/branches").pairs()
    stored = [LabelledImage(p.name, p.size_wh, p.outlines(drafts=True)) for p in pairs]

    def shares(image):
        return [outline.area_px / np.prod(image.size_wh) for outline in image.outlines]

    for image in images:
        assert pytest.approx(shares(image), rel=1e-3, abs=1e-7) in map(shares, stored)
