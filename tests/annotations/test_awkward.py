"""Exports that could pass for something else, through the commands."""

import json
from pathlib import Path

import numpy as np
import pytest

from toolkit.annotations.classes import for_dataset, parse_class_map
from toolkit.annotations.formats.label_studio import outlines_from_results
from toolkit.annotations.labelset import LabelledImage, LabelSet
from toolkit.annotations.outline import Outline
from toolkit.annotations.read import read_labels, read_outlines
from toolkit.datasets.store import Dataset

SIZE_WH = (200, 100)
TRIANGLE = Outline(([[20, 10], [80, 10], [20, 40]],))
POLYGON = {"segmentation": [TRIANGLE.rings[0].ravel().tolist()]}
BOX = {"segmentation": [[]], "bbox": [1, 1, 5, 5]}


def coco(regions_by_image, classes=("branch",), **more):
    """Writes coco.json."""
    images, annotations = [], []
    for number, (name, regions) in enumerate(regions_by_image.items(), 1):
        images.append({"id": number, "file_name": name, "width": SIZE_WH[0], "height": SIZE_WH[1]})
        for region in regions:
            annotations.append({"id": len(annotations) + 1, "image_id": number, "category_id": 1, **region})
    categories = [{"id": number, "name": name} for number, name in enumerate(classes, 1)]
    content = {"images": images, "annotations": annotations, "categories": categories, **more}
    Path("coco.json").write_text(json.dumps(content))
    return "coco.json"


def converted(bt, source, to="yolo"):
    return json.loads(bt("convert", source, "--to", to, "--out", to, "--json").stdout)


@pytest.fixture
def dataset(bt):
    dataset, rng = Dataset.create("datasets/branches"), np.random.default_rng(0)
    for name in "abc":
        dataset.add(*rng.integers(0, 256, (2, *SIZE_WH[::-1], 3), np.uint8), name=name)
    return dataset


def outline_counts(dataset):
    found = (pair.outlines(view) for pair in dataset.pairs() for view in pair.views)
    return [None if outlines is None else len(outlines) for outlines in found]


def test_a_view_that_nobody_drew_on_is_not_stored_as_free_of_wood(bt, dataset):
    export = {"a/left.png": [POLYGON], "a/right.png": [], "b/left.png": [], "b/right.png": []}
    said = bt("annotate", "import", coco(export | {"c/left.png": [BOX]})).stderr
    assert outline_counts(dataset) == [1, None, 0, 0, None, None]
    assert all(place in said for place in ("a right", "b left", "c/left.png: not imported"))
    dataset.set_outlines(dataset.pair("a"), "right", [TRIANGLE])
    bt("annotate", "import", coco({"a/right.png": []}), "--overwrite")
    assert outline_counts(dataset)[:2] == [1, 1]


def test_an_export_of_boxes_alone_is_refused(bt):
    said = bt("convert", coco({"a.png": [BOX]}), "--to", "yolo", "--out", "yolo", ok=False).stderr
    assert "no outline" in said and "annotation 1: box" in said and not Path("yolo").exists()


def test_a_crowd_is_named_unless_cvat_made_it(bt):
    regions = {"a.png": [POLYGON, {"segmentation": TRIANGLE.rle(SIZE_WH), "iscrowd": 1}]}
    assert any("annotation 2: kept as a crowd" in n for n in converted(bt, coco(regions), "coco")["notes"])
    assert converted(bt, "coco.json")["outlines"] == 1
    assert converted(bt, coco(regions, licenses=[{"name": "", "id": 0, "url": ""}]))["outlines"] == 2


def test_coco_parts_may_be_lists_of_points(bt):
    source = coco({"a.png": [{"segmentation": [TRIANGLE.rings[0].tolist()]}]})
    assert read_labels(Path(source)).images[0].outlines[0].area_px == 900


def test_classes_that_differ_in_case_are_named(bt):
    other = {"segmentation": [[1, 1, 9, 1, 9, 9]], "category_id": 2}
    result = converted(bt, coco({"a.png": [POLYGON, other]}, ("branch", "Branch")))
    assert result["classes"] == ["branch", "Branch"] and any("only their case" in n for n in result["notes"])


def test_numbered_classes_and_patterns():
    names = ("Branch_2", "trunk1", "limb [a]", "limb (dead)", "sky", "branch")
    labels = LabelSet([LabelledImage("a", SIZE_WH, [Outline(TRIANGLE.rings, name) for name in names])])
    class_map = parse_class_map(["*=ignore", "Limb [*=branch", "limb (dead)=trunk"])
    kept = for_dataset(labels, class_map).images[0].outlines
    assert [outline.label for outline in kept] == ["branch", "trunk", "branch", "trunk", "branch"]


@pytest.mark.parametrize(
    ("settings", "row"),
    [("", "0.4 0.4 1 0.6 0.4 1 0.6 0.6 0"), ("kpt_shape: [3, 2]", "0.4 0.4 0.6 0.4 0.6 0.6")],
)
def test_key_points_are_not_read_as_a_polygon(bt, settings, row):
    Path("data.yaml").write_text(f"names: [branch]\n{settings}")
    Path("a.txt").write_text(f"0 0.5 0.5 0.2 0.2 {row}\n0 0 0.1 0.5 0.1 0.5 0.5 0 0.5\n")
    labels = read_labels(Path("a.txt"), size_wh=SIZE_WH)
    assert [outline.area_px for outline in labels.images[0].outlines] == pytest.approx([4000])
    assert any("line 1: key points" in note for note in labels.notes)


def test_a_choice_on_the_whole_image_is_no_region(bt):
    value = {"points": [[10, 10], [50, 10], [50, 50]], "polygonlabels": ["branch"]}
    results = {"original_width": 200, "original_height": 100, "value": value}, {"value": {"choices": ["x"]}}
    tasks = [
        {"id": n, "data": {"image": f"{n}.png"}, "annotations": [{"result": [result]}]}
        for n, result in enumerate(results)
    ]
    Path("tasks.json").write_text(json.dumps(tasks))
    assert [len(image.outlines) for image in read_labels(Path("tasks.json")).images] == [1, 0]


def test_a_data_sets_own_outline_files_are_labels_too(bt, dataset):
    pair = dataset.pair("b")
    for outlines in ([TRIANGLE] * 2, [TRIANGLE]):
        dataset.set_outlines(pair, "left", outlines)
    (earlier,) = pair.folder.glob("history/*")
    for source, count in ((pair.outlines_path("left"), 1), (dataset.path, 1), (earlier, 2)):
        assert len(read_outlines(source, pair.image_path(), SIZE_WH)) == count
    dataset.set_outlines(pair, "left", [])
    bt("annotate", "import", earlier, "--overwrite")
    assert outline_counts(dataset) == [None, None, 1, None, None, None]


def test_masks_name_the_region_that_has_no_class(bt, capfd):
    source = Path(coco({"a.png": [POLYGON, POLYGON | {"category_id": 7}]}))
    assert len(read_outlines(source, Path("a.png"), SIZE_WH)) == 1
    assert "coco.json, a.png, annotation 2: has no class" in capfd.readouterr().err


def test_pulled_polygons_are_mended_as_imported_ones_are():
    drawn = [[50, 10], [102, 10], [50, 50]], [[5, 5], [9, 9]]
    results = [{"value": {"points": points, "polygonlabels": ["branch"]}} for points in drawn]
    (outline,), notes = outlines_from_results(results, SIZE_WH)
    assert outline.bounds_px == (100, 10, 200, 50) and len(notes) == 2
