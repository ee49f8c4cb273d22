"""Past each limit of docs/limits.md, `bt` refuses within 400 MB and 5 s of CPU, and names the limit."""

import json
import struct
import zlib

import numpy as np
import pytest

from toolkit.annotations.outline import Outline
from toolkit.base import images

CAP = {"spare_bytes": 400 * 2**20, "cpu_s": 5}
PAIR = "left.png right.png --calib rig.json"
CONVERT, MASKS = "convert {} --to yolo --out {}.out", f"locate {PAIR} --masks {{}}"
TOOL, CALIB = f"locate {PAIR} --to-tool {{}}", "locate left.png right.png --calib {}"
TRIANGLE = [[1, 1], [9, 1], [9, 9]]


def png_claiming(side_px):
    content = bytearray(images.encode_image(np.zeros((8, 8), np.uint8), ".png"))
    struct.pack_into(">II", content, 16, side_px, side_px)
    struct.pack_into(">I", content, 29, zlib.crc32(content[12:29]))
    return bytes(content)


def chessboard(side_px):
    return images.encode_image(np.tile(np.eye(2, dtype=np.uint8) * 200, (side_px // 2,) * 2), ".png")


def coco(*shapes, size_wh=(192, 96)):
    image = {"id": 1, "file_name": "left.png", "width": size_wh[0], "height": size_wh[1]}
    return json.dumps(
        {"images": [image], "annotations": [{"image_id": 1, "segmentation": s} for s in shapes]}
    )


def aliases(key):
    levels = (f"&a{n + 1} [{', '.join([f'*a{n}'] * 9)}]" for n in range(12))
    return f"{key}: [&a0 [1], {', '.join(levels)}]"


# The file's name: the command, the file's content or size, and words of the refusal.
CASES = {
    "large.png": ("locate {} --calib rig.json", lambda: png_claiming(8001), "64 million pixels"),
    "huge.png": (CONVERT, lambda: png_claiming(60_000), "64 million pixels"),
    "size.json": (CONVERT, lambda: coco(TRIANGLE, size_wh=(10**5, 10**5)), "64,000,000 pixels"),
    "rig.txt": (CALIB, lambda: "cam0=[700 0 9; 0 700 9; 0 0 1]\nbaseline=63\nwidth=20000\nheight=9", "16384"),
    "noise.png": (CONVERT, lambda: chessboard(4000), "not a mask"),
    "holes.png": (CONVERT, lambda: chessboard(1100), "1,000,000 points"),
    "crowded.json": (CONVERT, lambda: coco(*[TRIANGLE] * 10_001), "10,000 outlines an image"),
    "many.json": (
        CONVERT,
        lambda: '{"annotations":[' + '{"segmentation":[]},' * 1_000_001,
        "1,000,000 outlines",
    ),
    "points.json": (CONVERT, lambda: coco([[1, 2] * 1_000_001]), "1,000,000 points"),
    "zigzag.json": (
        MASKS + " --method polygon",
        lambda: coco([[0, 0, 190, 90, 190, 0] * 50_001]),
        "2,000,000 px",
    ),
    "long.json": (CONVERT, lambda: 2**31 + 1, "2048 MB"),
    "long.conf": (CALIB, lambda: 2**20 + 1, "1 MB"),
    "long.csv": ("dataset reference {} --dataset set", lambda: 2**24 + 1, "16 MB"),
    "deep.json": (CONVERT, lambda: "[" * 1025 + "]" * 1025, "depth limit"),
    "deep.yaml": (TOOL, lambda: "[" * 500_000, "100 levels"),
    "deep.yml": (CALIB, lambda: "%YAML:1.0\nT: " + "[" * 500_000, "1000 entries or levels"),
    "aliases.yaml": (TOOL, lambda: aliases("matrix"), "100,000 values"),
    "ros.yaml": (CALIB, lambda: aliases("P"), "100,000 values"),
    "entities.xml": (CONVERT, lambda: '<!DOCTYPE a [<!ENTITY b "c">]><annotations/>', "not plain, valid XML"),
}


@pytest.fixture(scope="module")
def warm(worker, inputs):
    """Imports and compiles beforehand, so that the cap is on the refusal alone."""
    for command in (f"locate {PAIR} --seg run --method polygon", "convert coco --to yolo --out warm"):
        assert worker(inputs, command.replace("warm", str(inputs.parent / "warm")).split()).code == 0


@pytest.mark.parametrize("name", CASES)
def test_a_quick_refusal_under_a_memory_cap(name, worker, inputs, warm, tmp_path):
    command, make, words = CASES[name]
    content = make()
    with (tmp_path / name).open("wb") as file:
        if isinstance(content, int):
            file.truncate(content)
        else:
            file.write(content if isinstance(content, bytes) else content.encode())
    arguments = [word.replace("{}", str(tmp_path / name)) for word in command.split()]
    result = worker(inputs, arguments, "cap_memory", 0, CAP)
    assert result.code == 1 and words in result.output and "Traceback" not in result.output, result
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_a_polygon_that_strays_far_outside_is_drawn_from_its_visible_part():
    spikes = [[x, y] for x in range(-999_000, -998_000) for y in (-1e6, 1e6)]
    outline = Outline(([[10, 0], [10, 20], [-5, 20], *spikes, [-5, 0]],))
    assert outline.mask((30, 20))[:, :10].all() and outline.mask((30, 20)).sum() == 200
