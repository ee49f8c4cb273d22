"""Damaged files give a result or a ToolkitError, and nothing else. BT_FAULTS=N tries N times as many."""

import contextlib
import copy
import json
import os
import re
import runpy
import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st

from toolkit.annotations.formats.coco import write_coco
from toolkit.annotations.formats.yolo import write_yolo
from toolkit.annotations.read import read_labels, read_outlines
from toolkit.base import images
from toolkit.base.errors import ToolkitError
from toolkit.base.files import read_model
from toolkit.camera.calibration import read_calibration
from toolkit.camera.pair import rectify_pair
from toolkit.camera.rig import zed_mini
from toolkit.camera.sources.discover import open_source
from toolkit.camera.sources.source import SourceSettings
from toolkit.datasets.check import check_dataset
from toolkit.datasets.ingest.reference_table import add_references
from toolkit.datasets.stereo.plausible import check_some
from toolkit.datasets.stereo.sets import open_stereo_set
from toolkit.datasets.store import Dataset
from toolkit.evaluation.protocol import Protocol
from toolkit.evaluation.stereo.protocol import StereoProtocol
from toolkit.positioning.tool_frame import read_tool_frame
from toolkit.stereo.matcher import build_matcher
from toolkit.training.recipes import read_recipe
from toolkit.training.runs import Run
from toolkit.training.stereo.launch import read_stages

fuzzed = settings(
    max_examples=60 * int(os.environ.get("BT_FAULTS", 1)),
    suppress_health_check=list(HealthCheck),
    phases=[Phase.generate],
)
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::UserWarning:PIL")

WORDS = [
    "",
    "0",
    "-1",
    "0.5",
    "1e308",
    "1e-320",
    "nan",
    "inf",
    "9" * 30,
    "9" * 5000,
    "x",
    "é",
    "\0",
    "\n",
    "²",
]
WORDS += [
    "[]",
    "{}",
    "[",
    '"',
    ",",
    ": ",
    "null",
    "*a",
    "&a [*a]",
    "2027-13-01",
    "!!int x",
    '"\\UFFFFFFFF"',
    "../x",
]
VALUES = [
    None,
    True,
    0,
    -1,
    0.5,
    2**31,
    2**63 - 1,
    1e308,
    "",
    "x",
    "nan",
    "/",
    "\0",
    "a/" + "n" * 300 + ".png",
]
VALUES += [[], {}, [[]], [None], [{}], ["x"], [0, 0], [[0, 0]], [[1, 2, 3]], {"x": 1}, [2**62] * 4]
PLACES = st.integers(0, 2**16)

RING = [[10, 10], [50, 10], [50, 40], [10, 40]]
SIZE = {"width": 64, "height": 48}
DRAWN = {"original_width": 64, "original_height": 48, "to_name": "image"}
DOCUMENTS = {
    "coco": {
        "images": [{"id": 1, "file_name": "a.png", **SIZE}],
        "categories": [{"id": 1, "name": "branch"}],
        "annotations": [
            {"id": 1, "image_id": 1, "category_id": 1, "score": 0.5, "segmentation": shape}
            for shape in (
                [[9, 9, 50, 9, 50, 40]],
                *({"size": [48, 64], "counts": c} for c in ([99, 9], "S39")),
            )
        ],
    },
    "labelme": {
        "imagePath": "a.png",
        "imageWidth": 64,
        "imageHeight": 48,
        "imageData": None,
        "shapes": [
            {"label": "branch", "points": RING, "shape_type": "polygon", "group_id": 1},
            {"label": "branch", "points": RING[:2], "shape_type": "circle", "group_id": 1},
            {"label": "_background_", "points": RING[::2], "shape_type": "rectangle"},
        ],
    },
    "label studio": [
        {
            "id": 1,
            "data": {"image": "/data/upload/1/a.png"},
            "annotations": [
                {
                    "result": [
                        {"id": "a", **DRAWN, "value": {"points": RING, "polygonlabels": ["branch"]}},
                        {"id": "b", **DRAWN, "value": {"x": 9, "y": 9, "radiusX": 5, "radiusY": 5}},
                        {"type": "relation", "from_id": "a", "to_id": "b"},
                    ]
                }
            ],
        }
    ],
    "via": {
        "a.png1": {
            "filename": "a.png",
            "regions": [
                {"shape_attributes": shape, "region_attributes": {"class": "branch"}}
                for shape in (
                    {"name": "polygon", "all_points_x": [9, 50, 50], "all_points_y": [9, 9, 40]},
                    {"name": "circle", "cx": 20, "cy": 20, "r": 5},
                )
            ],
        }
    },
    "stored": {
        "outlines": [{"label": "branch", "rings": [RING], "holes": [RING[:3]], "score": 1, "crowd": False}]
    },
}
K = "700, 0, 320, 0, 700, 240, 0, 0, 1"
P = "700 0 320 {} 0 700 240 0 0 0 1 0"
ROS = (
    "image_width: 640\nimage_height: 480\ndistortion_model: plumb_bob\n"
    f"K: [{K}]\nD: [-0.1, 0, 0, 0, 0]\nR: [1, 0, 0, 0, 1, 0, 0, 0, 1]\nP: [{P.replace(' ', ', ')}]\n"
)
OPENCV = (
    f"image_size: [640, 480]\nM1: [{K}]\nM2: [{K}]\nD1: [-0.1, 0, 0, 0]\nD2: [-0.1, 0, 0, 0]\n"
    "R: [0, 0.01, 0]\nT: [-63, 0, 0]\n"
)
ZED = "[{}_CAM_VGA]\nfx=350\nfy=350\ncx=336\ncy=188\nk1=-0.17\n"


def convert(path):
    with contextlib.suppress(ToolkitError):
        for outline in read_outlines(path, None, (64, 48)):
            outline.mask((64, 48))
    labels = read_labels(path, size_wh=(64, 48))
    for write in (write_coco, write_yolo):
        write(labels, path.parent / "out")


def read_references(path):
    add_references(Dataset.open(path.parent / "set"), path, {})


def match(path):
    view = np.random.default_rng(0).integers(0, 256, (24, 32, 3), np.uint8)
    assert build_matcher(str(path))(rectify_pair(view, view, zed_mini((32, 24))), (0, 8)).shape == (24, 32)


TEXTS = {
    "cvat.xml": (
        convert,
        '<annotations><image name="a.png" width="64" height="48"><polygon label="branch" group_id="1" '
        'points="9,9;50,9;50,40"/><ellipse label="trunk" cx="9" cy="9" rx="5" ry="4" rotation="3"/>'
        '<mask label="branch" group_id="1" rle="1, 5, 2" left="3" top="4" width="4" height="2"/>'
        "</image></annotations>",
    ),
    "via.csv": (
        convert,
        "filename,file_size,region_shape_attributes,region_attributes\n"
        'a.png,1,"{""name"":""rect"",""x"":1,""y"":2,""width"":9,""height"":9}","{""class"":""branch""}"\n',
    ),
    "yolo.txt": (convert, "0 0.1 0.1 0.8 0.1 0.8 0.7\n1 0.2 0.2 0.5 0.2 0.5 0.5 0.9\n0 0.5 0.5 0.1 0.1\n"),
    "tape.csv": (
        read_references,
        "pair,branch,x,y,distance_m,kind,from,tolerance_mm,diameter\n"
        "stick-0,1,,,1.05,range,centre,5,20\nstick-1,,90,40,105 cm,range,31 -20 8,5,20\n",
    ),
    "SN1.conf": (
        read_calibration,
        ZED.format("LEFT")
        + ZED.format("RIGHT")
        + "[STEREO]\nBaseline=63\nTY=0\nRX_VGA=0\nCV_VGA=0.01\nRZ_VGA=0\n",
    ),
    "middlebury.txt": (
        read_calibration,
        f"cam0=[{K}]\ncam1=[{K}]\ndoffs=0\nbaseline=63\nwidth=640\nheight=480\n",
    ),
    "kitti.txt": (read_calibration, f"S_rect_02: 640 480\nP2: {P.format(0)}\nP3: {P.format(-44.1)}\n"),
    "ros.yaml": (read_calibration, f"{ROS.format(0)}---\n{ROS.format(-44.1)}"),
    "opencv.yml": (read_calibration, f"# my rig\n%YAML:1.0\n---\n{OPENCV}"),
    "plain.yaml": (read_calibration, OPENCV),
    "tool.yaml": (read_tool_frame, "translation_m: [0.1, 0, 0.2]\nquaternion_xyzw: [0, 0, 0, 1]\n"),
    "protocol.yaml": (
        lambda path: read_model(path, Protocol),
        "split: test\ncount: 2\nmatchers: [sgbm]\nfusions:\n  a: {sampling: polygon, mad_k: 3}\n",
    ),
    "stereo-protocol.yaml": (
        lambda path: read_model(path, StereoProtocol),
        "stage: stereo\ndatasets: [set]\nmatchers: [thin, {stereo: sgbm, preprocess: both}]\nnearest_m: 1\n",
    ),
    "matcher.yaml": (
        match,
        "cost:\n  census: {window_px: 5}\nselection:\n  semi-global: {paths: 4, p1: 0.1, p2: 1}\n"
        "refinement: [left-right, median]\npreprocess: none\nmemory_gb: 4\n",
    ),
    "segmentors.yaml": (
        lambda path: read_recipe(path, {"epochs": 1}),
        "settings: {minutes: 2, options: {a: 1}}\nruns:\n  ridge:\n  b: {model: yolov8n, weights: a.pt}\n",
    ),
    "stereo-runs.yaml": (
        lambda path: read_stages(path, {}, "set"),
        "settings: {model: psmnet, options: {crop_wh: [64, 32], score_on: dataset}}\n"
        "runs:\n  a: {from_scratch: true, dataset: simulator}\n  b: {weights: a, options: {teacher: thin}}\n",
    ),
    "map.pfm": (images.read_pfm, "Pf\n2 1\n-1.0\nabcdefgh"),
}


def slots(content):
    for key in content if isinstance(content, dict) else range(len(content)):
        yield content, key
        if isinstance(content[key], dict | list):
            yield from slots(content[key])


@st.composite
def damaged_json(draw, content):
    content = copy.deepcopy(content)
    for _ in range(draw(st.integers(1, 2))):
        if places := list(slots(content)):
            owner, key = draw(st.sampled_from(places))
            owner[key] = copy.deepcopy(draw(st.sampled_from([*VALUES, "delete"])))
            if owner[key] == "delete":
                del owner[key]
    return json.dumps(content)


@st.composite
def damaged_text(draw, text):
    tokens = re.findall(r"[\w.-]+|[^\w.-]", text)
    words = [index for index, token in enumerate(tokens) if token[-1].isalnum()]
    for _ in range(draw(st.integers(1, 2))):
        tokens[draw(st.sampled_from(words) | st.integers(0, len(tokens) - 1))] = draw(st.sampled_from(WORDS))
    return "".join(tokens)


@st.composite
def damaged_bytes(draw, sound, within=None):
    """With up to three of the first `within` bytes changed, and now and then cut short."""
    content = bytearray(sound)
    places = st.integers(0, min(len(sound), within or len(sound)) - 1)
    for place, value in draw(st.lists(st.tuples(places, st.integers(0, 255)), min_size=1, max_size=3)):
        content[place] = value
    return bytes(content[: draw(st.sampled_from([None, None, None, len(sound) // 2, 0]))])


def survive(read, path, sound, damaged):
    path.write_bytes(sound if isinstance(sound, bytes) else sound.encode())
    read(path)

    @fuzzed
    @given(damaged)
    def check(content):
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        with contextlib.suppress(ToolkitError):
            read(path)

    check()


@pytest.mark.parametrize("name", DOCUMENTS)
def test_label_documents(name, tmp_path):
    survive(convert, tmp_path / "a.json", json.dumps(DOCUMENTS[name]), damaged_json(DOCUMENTS[name]))


@pytest.mark.parametrize("name", TEXTS)
def test_text_files(name, inputs, tmp_path):
    shutil.copytree(inputs / "set", tmp_path / "set")
    read, text = TEXTS[name]
    survive(read, tmp_path / name, text, damaged_text(text))


@pytest.mark.parametrize("name", ["pair.json", "left.outlines.json", "references.json", "rig.json"])
def test_a_stored_pair(name, inputs, tmp_path):
    dataset = Dataset.create(tmp_path / "set")
    path = shutil.copytree(inputs / "set/pairs/stick-0", tmp_path / "set/pairs/a") / name

    def read(_):
        check_dataset(dataset)
        write_coco(dataset.labelled_images(), tmp_path / "out")

    survive(read, path, path.read_text(), damaged_json(json.loads(path.read_text())))


@pytest.mark.parametrize(
    ("name", "read"), [("raw.json", read_calibration), ("run/run.json", lambda path: Run.open(path.parent))]
)
def test_our_other_records(name, read, inputs, tmp_path):
    text = (inputs / name).read_text()
    survive(read, tmp_path / (inputs / name).name, text, damaged_json(json.loads(text)))


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".tif", ".bmp", ".webp"])
def test_images(suffix, tmp_path):
    def read(path):
        with contextlib.suppress(ToolkitError):
            read_labels(path)
        images.read_image(path)

    sound = images.encode_image(np.kron(np.eye(2), np.full((4, 6), 255)).astype(np.uint8), suffix)
    survive(read, tmp_path / f"a{suffix}", sound, damaged_bytes(sound, 300))


@pytest.mark.parametrize("name", ["a.bag", "a/a.db3", "a/metadata.yaml", "mcap/mcap.mcap"])
def test_bags(name, tmp_path):
    def read(_):
        with contextlib.closing(open_source(str(bag), SourceSettings())) as source:
            assert all(frame.left.shape == frame.right.shape for frame in iter(source.read, None))

    bags, bag = (
        runpy.run_path(Path(__file__).parents[1] / "camera/test_bags.py"),
        tmp_path / Path(name).parts[0],
    )
    bags["write_bag"](bag, bags["stereo"](make=lambda rgb: bags["packed"](rgb * 0))[:4])
    sound = (tmp_path / name).read_bytes()
    damaged = damaged_text(sound.decode()) if name.endswith(".yaml") else damaged_bytes(sound)
    survive(read, tmp_path / name, sound, damaged)


@pytest.mark.parametrize("name", ["calib.txt", "disp0GT.pfm", "mask0nocc.png", "truth.json", "left.json"])
def test_a_public_stereo_set(name, inputs, tmp_path):
    pair = Dataset.open(inputs / "set").pair("stick-0")
    rendered, (width, height) = name.endswith(".json"), pair.size_wh
    for view, stem in zip(pair.views, pair.views if rendered else ("im0", "im1"), strict=True):
        shutil.copy(pair.image_path(view), tmp_path / f"{stem}.png")
    truth = {
        "nominal_m": 1,
        "branches": [{"distance_m": 1.05, "diameter_mm": 20, "axis_m": [[0, 0, 1], [0, 1, 1]]}],
    }
    labels = {"imagePath": "left.png", "imageWidth": width, "imageHeight": height}
    texts = {
        "calib.txt": f"cam0=[{K}]\ncam1=[{K}]\ndoffs=0\nbaseline=63\nwidth={width}\nheight={height}\n",
        "truth.json": json.dumps(truth),
        "left.json": json.dumps(labels | {"shapes": [{"label": "branch", "points": RING}]}),
    }
    for other, text in texts.items():
        (tmp_path / other).write_text(text.replace("320", "96").replace("240", "48"))
    images.write_pfm(tmp_path / "disp0GT.pfm", pair.disparity_px())
    images.write_image(tmp_path / "mask0nocc.png", np.full((height, width), 255, np.uint8))

    def read(_):
        pairs = open_stereo_set(tmp_path)
        assert [sample.size_wh for sample in pairs] == [pair.size_wh]
        check_some(pairs.with_disparity())

    sound = (tmp_path / name).read_bytes()
    if rendered:
        damaged = damaged_json(json.loads(sound))
    else:
        damaged = damaged_text(sound.decode()) if name in texts else damaged_bytes(sound, 40)
    survive(read, tmp_path / name, sound, damaged)


@pytest.mark.parametrize("name", ["zipped.tar", "plain.pth", "a.safetensors"])
def test_checkpoints(name, tmp_path):
    """Of one layer, so that a sound file gets as far as being told which others it lacks."""
    import safetensors.torch
    import torch

    from toolkit.stereo.networks.weights import load_network

    def read(path):
        with pytest.raises(ToolkitError) as refusal:
            load_network(path)
        if "does not fit" not in str(refusal.value):
            raise refusal.value

    path, tensors = tmp_path / name, {"cnet.conv1.weight": torch.ones(2)}
    if name.endswith(".safetensors"):
        header = {"name": "mc-cnn", "options": {"max_disparity_px": 16}}
        safetensors.torch.save_file({"layer": torch.ones(2)}, path, {"stereo_network": json.dumps(header)})
    else:
        torch.save({"state_dict": tensors, "epoch": 1}, path, _use_new_zipfile_serialization="zip" in name)
    survive(read, path, path.read_bytes(), damaged_bytes(path.read_bytes()))
