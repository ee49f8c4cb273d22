"""What happens to exports in practice comes out right, or is named with its file and region."""

import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps

from toolkit.annotations.classes import for_dataset
from toolkit.annotations.names import NameIndex, unique_file_names
from toolkit.annotations.read import read_labels, read_outlines
from toolkit.base.errors import ToolkitError

SIZE_WH = (200, 100)
TRIANGLE = [[20, 10], [80, 10], [20, 40]]  # 900 px
FLAT = [20, 10, 80, 10, 20, 40]


@pytest.fixture(autouse=True)
def _in_own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, content):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, np.ndarray):
        Image.fromarray(content).save(path)
    else:
        path.write_text(content if isinstance(content, str) else json.dumps(content))
    return path


def photo(name, size_wh=SIZE_WH):
    return save(name, np.full((*size_wh[::-1], 3), 90, np.uint8))


def shape(label="branch", points=TRIANGLE, kind="polygon", **more):
    return {"label": label, "points": points, "shape_type": kind, **more}


def labelme(*shapes, image="a.png", name="a.json"):
    return save(name, {"shapes": shapes, "imagePath": image, "imageWidth": 200, "imageHeight": 100})


def coco(*regions, files=("a.png",), classes=("branch",)):
    return {
        "images": [{"id": n, "file_name": name, "width": 200, "height": 100} for n, name in enumerate(files)],
        "categories": [{"id": n, "name": name} for n, name in enumerate(classes, 1)],
        "annotations": [{"id": n, "image_id": 0, "category_id": 1, **r} for n, r in enumerate(regions, 1)],
    }


def polygon(region_id, left=10, **value):
    points = {"points": [[left, 10], [left + 30, 10], [left, 40]], "polygonlabels": ["branch"], **value}
    return {"id": region_id, "original_width": 200, "original_height": 100, "value": points}


def areas(labels, image=0):
    return [round(outline.area_px, 1) for outline in labels.images[image].outlines]


def noted(labels, *words):
    return any(all(word in note for word in words) for note in labels.notes)


def test_labelme_groups_boxes_points_and_holes():
    moved = (np.add(TRIANGLE, (100, 0))).tolist()
    labels = read_labels(
        labelme(
            shape(group_id=0),
            shape(points=moved, group_id=0),
            shape(points=[[90, 90], [10, 50]], kind="rectangle"),
            shape("trunk", [[190, 90], [150, 50]], "rectangle"),
            shape(points=[[5, 5]], kind="point"),
            shape("_background_", [[160, 60], [170, 70]], "rectangle"),
        )
    )
    assert areas(labels) == [1800, 1500]
    assert noted(labels, "a.json", "shape 3", "box left out") and noted(labels, "shape 5", "point left out")


def test_points_outside_repeats_and_empty_polygons_are_named():
    outside, away = [[-2, 0], [10, 0], [10, 10], [-2, 10]], [[300, 0], [310, 0], [310, 10]]
    labels = read_labels(
        labelme(shape(points=outside), shape(points=away), shape(points=[]), shape(), shape())
    )
    assert areas(labels) == [100, 900]
    for region, words in enumerate(("2.0 px outside", "encloses nothing", "encloses nothing"), 1):
        assert noted(labels, f"shape {region}", words)
    assert noted(labels, "shape 5", "repeats")


def test_real_crowds_stay_and_cvats_do_not():
    crowd = {"segmentation": {"size": [100, 200], "counts": [150, 20, 19830]}, "iscrowd": 1}
    regions = {"segmentation": [FLAT]}, crowd, {**crowd, "attributes": {"occluded": False}, "category_id": 2}
    labels = read_labels(save("a.json", coco(*regions, {"bbox": [1, 1, 5, 5]}, classes=("branch", "trunk"))))
    assert [outline.crowd for outline in labels.images[0].outlines] == [False, True, False]
    assert labels.images[0].outlines[1].bounds_px == (1, 50, 2, 70)
    assert noted(labels, "annotation 3", "crowd") and noted(labels, "annotation 4", "box")


def test_label_studio_picks_one_annotation_and_finds_renamed_uploads():
    relation = {"type": "relation", "from_id": "p", "to_id": "q"}
    box = {"id": "b", "value": {"x": 1, "y": 1, "width": 5, "height": 5, "rectanglelabels": ["branch"]}}
    newest = [polygon("p"), polygon("q", 50), relation, box, polygon("r", 60, polygonlabels=[])]
    annotations = [
        {"id": 1, "updated_at": "2025-02", "result": newest},
        {"id": 2, "updated_at": "2025-01", "result": [polygon("old")]},
        {"id": 3, "updated_at": "2025-03", "was_cancelled": True, "result": []},
    ]
    tasks = [
        {"id": 1, "data": {"image": "/data/upload/3/0a1b2c3d-tree_1.png"}, "annotations": annotations},
        {
            "id": 2,
            "data": {"image": "/data/local-files/?d=shots%5Cbare.png"},
            "annotations": [{"result": []}],
        },
        {"id": 3, "data": {"image": "skipped.png"}, "annotations": annotations[2:]},
    ]
    photo("shots/tree (1).png"), photo("shots/bare.png")
    labels = read_labels(save("export/a.json", tasks), images=Path("shots"))
    assert [image.path.name for image in labels.images] == ["tree (1).png", "bare.png"]
    assert areas(labels) == [1800, 900] and areas(labels, 1) == []
    for words in ("annotation 2", "annotation 3", "task 3", "region b: box", "region r: has no class"):
        assert noted(labels, "a.json", words)


def test_cvat_groups_and_video_tracks():
    piece = '<polygon label="b" group_id="1" points="{0},10;{0},40;{1},10"/>'
    image = (
        f'<image name="a.png" width="200" height="100">{piece.format(0, 60)}{piece.format(100, 160)}</image>'
    )
    assert areas(read_labels(save("a.xml", f"<annotations>{image}</annotations>"))) == [1800]
    video = """<annotations><meta><task><original_size><width>200</width><height>100</height></original_size>
        </task></meta><track id="0" label="b"><polygon frame="4" outside="0" points="20,10;80,10;20,40"/>
        <polygon frame="5" outside="1" points="20,10;80,10;20,40"/></track></annotations>"""
    labels = read_labels(save("v.xml", video))
    assert [image.name for image in labels.images] == ["frame_000004"] and areas(labels) == [900]


def test_via_project_takes_sizes_from_images():
    region = {
        "shape_attributes": {"name": "ellipse", "cx": 100, "cy": 50, "rx": 40, "ry": 10, "theta": np.pi / 2},
        "region_attributes": {"quality": "good", "class": {"limb": True, "trunk": False}},
    }
    photo("a.png")
    project = {"_via_img_metadata": {"a.png1": {"filename": "a.png", "regions": [region]}}}
    (outline,) = read_labels(save("via.json", project)).images[0].outlines
    assert outline.label == "limb" and outline.bounds_px == pytest.approx((90, 10, 110, 90))


def test_yolo_with_boxes_backgrounds_and_loose_spacing():
    save("set/data.yaml", "names: [trunk, branch]\npath: C:\\gone")
    save("set/labels/val/a.txt", "1  0.1 0.1\t0,4 0.1 .1 0.4 \r\n\r\n0 0.5 0.5 0.1 0.1\r\n")
    photo("set/images/val/a.png"), photo("set/images/val/b.png")
    for source in ("set", "set/data.yaml", "set/labels", "set/labels/val"):
        labels = read_labels(Path(source))
        assert (areas(labels), areas(labels, 1), labels.images[0].split) == ([900], [], "val")
        assert labels.images[0].outlines[0].label == "branch" and noted(labels, "a.txt", "line 3", "box")


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_labels_on_stored_pixels_turn_with_the_photo(orientation):
    stored = np.zeros((100, 200), np.uint8)
    stored[10:20, 30:90] = 255
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored).save("a.jpg", exif=exif, quality=100)
    upright = np.asarray(ImageOps.exif_transpose(Image.open("a.jpg"))) > 127
    path = labelme(shape(points=[[30, 10], [90, 10], [90, 20], [30, 20]]), image="a.jpg")
    for outlines in (read_labels(path).images[0].outlines, read_outlines(path, Path("a.jpg"), (100, 200))):
        assert (outlines[0].mask((100, 200)) == upright).all()


def test_resized_images_are_followed_and_other_shapes_let_go():
    photo("a.png", (100, 50)), photo("b.png", (100, 100))
    labels = read_labels(save("a.json", coco({"segmentation": [FLAT]}, files=("a.png", "b.png"))))
    assert (
        areas(labels) == [225] and labels.images[1].path is None and noted(labels, "b.png", "another shape")
    )


def test_windows_paths_and_namesakes():
    photo("images/day1/1.png"), photo("images/day2/1.png")
    files = ("C:\\me\\day2\\1.png", "C:\\me\\day1\\1.PNG", "1.png", "gone.png")
    labels = read_labels(save("a.json", coco(files=files)))
    assert [image.path and image.path.parent.name for image in labels.images] == ["day2", "day1", None, None]
    assert noted(labels, "1.png", "several image files") and noted(labels, "gone.png", "not found")


def test_names_match_no_other_view_or_date():
    index = NameIndex((name, name) for name in ("right/1.png", "20250101-a.png", "tree.jpg"))
    assert index.find("left/1.png") == index.find("20250102-a.png") == []
    assert index.find("tree_jpg.rf.0a1b2c.jpg") == ["tree.jpg"]
    names = ["a/x/1.png", "b/x/1.png", "2.png", "2.jpg", "2_2.png"]
    assert unique_file_names(names) == ["a_x_1.png", "b_x_1.png", "2.png", "2_3.jpg", "2_2.png"]


def test_masks_by_object_by_class_inverted_and_soft():
    levels = np.zeros((100, 200), np.uint16)
    levels[10, :50], levels[10, 60:90], levels[50:60, :10] = 300, 300, 7
    assert areas(read_labels(save("a.png", levels))) == [100, 80]
    by_class = read_labels(Path("a.png"), mask_values="classes").images[0].outlines
    assert [outline.label for outline in by_class] == ["7", "300", "300"]
    assert areas(read_labels(save("a.png", np.where(levels, 0, 255).astype(np.uint8)))) == [50, 30, 100]
    soft = np.clip(128 + 90 * (20 - np.hypot(*(np.indices((100, 200)) - 50))), 0, 255).astype(np.uint8)
    assert areas(read_labels(save("a.png", soft))) == [(soft > 127).sum()]


@pytest.mark.parametrize(
    ("names", "class_map", "expected"),
    [
        (["Limb", "Trunk", "Limb"], None, ["branch", "trunk", "branch"]),
        ([None, ""], None, ["branch", "branch"]),
        (["leaf", "Branches", None], None, ["branch"]),
        (["limb", "leaf"], {"LIMB": "branch"}, ["branch"]),
    ],
)
def test_classes_for_locating(names, class_map, expected, capsys):
    path = labelme(*(shape(name) for name in names))
    assert [outline.label for outline in read_outlines(path, Path("a.png"), SIZE_WH, class_map)] == expected
    assert ("left out" in capsys.readouterr().err) == (len(expected) < len(names))


def test_unknown_classes_are_never_dropped_unasked():
    path = labelme(shape("limb"), shape("leaf"))
    with pytest.raises(ToolkitError, match=r"'leaf', 'limb'.*--map"):
        read_outlines(path, None, SIZE_WH)
    with pytest.raises(ToolkitError, match="'leaf'"):
        for_dataset(read_labels(path), {"limb": "branch"})
    labels = for_dataset(read_labels(path), {"limb": "branch", "leaf": "ignore"})
    assert areas(labels) == [900] and noted(labels, "'leaf'", "left out")


def test_outlines_for_locating_keep_order_and_belong_to_the_image():
    path = labelme(shape(points=[]), shape(points=[[300, 0], [310, 0], [310, 10]]), shape(), image="left.png")
    assert [outline.area_px for outline in read_outlines(path, Path("left.png"), SIZE_WH)] == [0, 50, 900]
    with pytest.raises(ToolkitError, match="200x100"):
        read_outlines(path, Path("left.png"), (400, 200))
    with pytest.raises(ToolkitError, match=r"no entries for right\.png"):
        read_outlines(path, Path("right.png"), SIZE_WH)
    path = save("b.json", coco({"segmentation": [FLAT]}, files=("left/1.png", "right/1.png")))
    assert [len(read_outlines(path, Path(view, "1.png"), SIZE_WH)) for view in ("left", "right")] == [1, 0]


def test_shares_of_a_side_by_side_frame_are_of_the_whole():
    path = save("a.txt", "0 0.05 0.1 0.2 0.1 0.05 0.4\n0 0.55 0.1 0.7 0.1 0.55 0.4")
    (outline,) = read_outlines(path, photo("a.png", (400, 100)), SIZE_WH)
    assert outline.rings[0] == pytest.approx(np.array(TRIANGLE))


@pytest.mark.parametrize(
    ("name", "content", "words"),
    [
        ("a.json", json.dumps(coco({"segmentation": [FLAT]}))[:-9], "not valid JSON"),
        ("a.json", "[" * 5000, "not valid JSON"),
        ("a.json", {"hello": 1}, "no labels"),
        ("a.json", coco({"segmentation": [FLAT[:5]]}), "annotation 1.*odd number"),
        ("a.json", coco({"segmentation": [[*FLAT, None, 1]]}), "annotation 1.*no number"),
        ("a.json", coco({"segmentation": {"size": [100, 200], "counts": [10**9, 5]}}), "run lengths"),
        ("a.json", coco({"segmentation": {"size": [100, 200], "counts": "~~"}}), "damaged"),
        ("a.json", {"shapes": [{}], "imageWidth": 5, "imageHeight": 5}, "shape 1.*'points' is missing"),
        ("a.json", {"shapes": [], "imageWidth": 10**6, "imageHeight": 10**6}, "pixels"),
        ("a.xml", '<!DOCTYPE a [<!ENTITY b "c">]><annotations>&b;</annotations>', "XML"),
        ("a.txt", "0 20 10 80 10 20 40", "line 1.*from 0 to 1"),
        ("a.csv", "filename,region_shape_attributes\na.png,{", "line 2"),
        ("a.zip", "PK", "unpack"),
    ],
)
def test_bad_files_are_named(name, content, words):
    with pytest.raises(ToolkitError, match=f"{name}.*{words}"):
        read_labels(save(name, content), size_wh=SIZE_WH)
