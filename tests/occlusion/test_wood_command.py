import json
import subprocess
import sys
from pathlib import Path

import cv2
import numpy as np
import pytest

from toolkit.base import images
from toolkit.camera.calibration import write_calibration
from toolkit.camera.depth_files import read_camera
from toolkit.camera.rgbd import d435
from toolkit.camera.rig import zed_mini
from toolkit.datasets.rgbd import to_millimetres
from toolkit.datasets.simulator.grove import Grove
from toolkit.datasets.simulator.shot import simulate
from toolkit.occlusion.finder import WoodFinder
from toolkit.occlusion.inputs import fill_holes
from toolkit.occlusion.metrics import WoodErrors, wood_errors


def read_cloud(path):
    body = Path(path).read_bytes().partition(b"end_header\n")[2]
    return np.frombuffer(body, [("xyz", "<f4", 3), ("rgb", "u1", 3), ("inferred", "u1")])


def test_errors_of_a_known_case():
    true_m = np.array([[2, 2, np.nan, np.nan, np.nan]], np.float32)
    predicted_m = np.array([[2.1, np.nan, 7, 9.95, np.nan]], np.float32)
    errors = wood_errors(predicted_m, true_m, np.array([[True, True, False, False, False]]))
    assert errors.region("skeleton") == pytest.approx(
        {
            "mse_m2": 73.01 / 3,
            "rmse_m": (73.01 / 3) ** 0.5,
            "log_rmse": np.sqrt(np.mean(np.log([1.05, 5, 0.7]) ** 2)),
            "abs_rel": 4.35 / 3,
            "sq_rel_m": 32.905 / 3,
        },
        rel=1e-4,
    )
    assert (errors + errors).region("whole")["mse_m2"] == pytest.approx(73.0125 / 5)
    shares = errors.shares()
    assert (shares["hidden_recall"], shares["hidden_recall_at_depth"], shares["precision"]) == (0.5, 0.5, 0.5)


def test_holes_take_the_nearest_reading():
    depth_m = np.full((3, 6), np.nan, np.float32)
    depth_m[1, 0], depth_m[1, 5] = 1, 2
    assert (fill_holes(depth_m) == [1, 1, 1, 2, 2, 2]).all()


def test_the_shipped_model_finds_hidden_wood_of_unseen_forms_and_tells_it_apart():
    finder, errors, inferred, visible = WoodFinder.load(), WoodErrors(), [], []
    for seed in range(10):
        form = ("walnut", "shagbark-hickory")[seed % 2]
        view = Grove(form, (seed,)).view(seed % 5, 5, d435((320, 240)), bare=False)
        wood = finder(view.image, view.depth_m)
        assert (wood.depth_m[wood.visible] == view.depth_m[wood.visible]).all()
        errors += wood_errors(wood.depth_m, view.wood_m, view.hidden)
        inferred.append(view.hidden[wood.inferred])
        visible.append(view.hidden[wood.visible])
    assert errors.shares()["iou"] > 0.55 and errors.shares()["hidden_recall"] > 0.25
    assert np.concatenate(inferred).mean() > 0.3 > 0.1 > np.concatenate(visible).mean()
    assert finder.card.giga_macs <= 5


def test_the_files_agree_and_need_no_pytorch(frame_files):
    script = "import sys; sys.modules['torch'] = None; from toolkit.cli.main import run; run()"
    command = [sys.executable, "-c", script, "wood", "rgb.png", "depth.png", "--json"]
    said = json.loads(subprocess.run(command, cwd=frame_files, capture_output=True, check=True).stdout)
    out = frame_files / "wood"
    depth_m, cloud = images.read_pfm(out / "wood-depth.pfm"), read_cloud(out / "wood.ply")
    mask, found = images.read_image(out / "wood-mask.png", unchanged=True), np.isfinite(depth_m)
    assert (len(cloud), cloud["inferred"].sum()) == (found.sum(), said["inferred_px"])
    assert (mask == 255).sum() == said["visible_px"] > 0 and (cloud["inferred"] == (mask[found] == 128)).all()
    assert (cloud["xyz"][:, 2] == depth_m[found]).all()
    np.testing.assert_allclose(d435((320, 240)).project(cloud["xyz"]), np.argwhere(found)[:, ::-1], atol=1e-3)
    assert (images.read_image(out / "wood-depth.png", unchanged=True) == to_millimetres(depth_m)).all()


def test_every_form_of_depth_gives_the_same_wood(bt, view, frame_files):
    steps = to_millimetres(view.depth_m)
    images.write_pfm(Path("d.pfm"), np.where(steps, steps / 1000, np.nan))
    np.save("d.npy", steps[..., None] / 1000)
    np.save("cm.npy", steps / 10)
    images.write_image(Path("quarter.png"), np.where(steps, steps * 4, 65535).astype(np.uint16))
    maps = []
    for given in (
        "depth.png",
        "d.pfm",
        "d.npy",
        "cm.npy --depth-unit cm",
        "quarter.png --depth-unit 0.00025",
    ):
        bt("wood", "rgb.png", *given.split())
        maps.append(images.read_pfm(Path("wood/wood-depth.pfm")))
        np.testing.assert_allclose(maps[-1], maps[0], atol=1e-4)


@pytest.mark.parametrize(
    ("name", "change", "reason"),
    [
        ("d.png", lambda mm: (mm // 40).astype(np.uint8), "preview"),
        ("d.png", lambda mm: images.colour_map(mm / 1000, 0, 10), "preview"),
        ("d.png", lambda mm: mm // 40 * 257, "preview"),
        ("d.png", lambda mm: mm[::2, ::2], "160x120 but the colour image is 320x240"),
        ("d.png", lambda mm: mm * 0, "no reading"),
        ("d.npy", lambda mm: mm, "--depth-unit"),
        ("d.npy", lambda mm: mm * 1.0, "--depth-unit"),
        ("d.npy", lambda mm: mm / 1e6, "--depth-unit"),
        ("d.npy", lambda mm: mm.astype(object), "no NumPy array of numbers"),
    ],
)
def test_unfit_depth_is_refused_with_the_reason(bt, view, frame_files, name, change, reason):
    (np.save if name == "d.npy" else images.write_image)(Path(name), change(to_millimetres(view.depth_m)))
    assert reason in bt("wood", "rgb.png", name, ok=False).stderr
    assert not Path("wood").exists()


def test_other_files_are_not_overwritten(bt, frame_files):
    Path("wood.png").write_text("mine")
    assert "would be lost" in bt("wood", "rgb.png", "depth.png", "--out", ".", ok=False).stderr
    assert "colour image first" in bt("wood", "depth.png", "rgb.png", ok=False).stderr


@pytest.mark.parametrize(
    "text",
    [
        '{"width": 320, "height": 240, "fx": 400, "fy": 410, "ppx": 150, "ppy": 110}',
        '{"width": 320, "height": 240, "intrinsic_matrix": [400, 0, 0, 0, 410, 0, 150, 110, 1]}',
        "image_width: 320\nimage_height: 240\ncamera_matrix: {data: [400, 0, 150, 0, 410, 110, 0, 0, 1]}\n"
        "projection_matrix: {data: [400, 0, 150, 0, 0, 410, 110, 0, 0, 0, 1, 0]}",
    ],
)
def test_a_calibration_replaces_the_d435(bt, frame_files, text):
    Path("camera.yaml").write_text(text)
    rig = read_camera(Path("camera.yaml"))
    assert (rig.fx_px, rig.fy_px, rig.cx_px, rig.cy_px) == (400, 410, 150, 110)
    bt("wood", "rgb.png", "depth.png", "--calib", "camera.yaml")
    pixels = np.argwhere(np.isfinite(images.read_pfm(Path("wood/wood-depth.pfm"))))[:, ::-1]
    np.testing.assert_allclose(rig.project(read_cloud("wood/wood.ply")["xyz"]), pixels, atol=1e-3)


def test_a_stereo_pair_gives_the_depth_of_its_wood(bt):
    shot = simulate(3, kind="broadleaf", distance_m=1.5, rig=zed_mini((672, 376)))
    true_m = shot.rig.depth_m(shot.disparity_px)
    write_calibration(Path("rig.json"), shot.rig)
    for name, image in {"l": shot.left, "r": shot.right, "preview": images.colour_map(true_m, 0, 5)}.items():
        images.write_image(Path(f"{name}.png"), image)
    bt("wood", "l.png", "r.png", "--calib", "rig.json")
    error_m = np.abs(images.read_pfm(Path("wood/wood-depth.pfm")) - true_m)[shot.instances > 0]
    assert np.isfinite(error_m).mean() > 0.4 and np.nanmedian(error_m) < 0.05
    assert "preview" in bt("wood", "l.png", "preview.png", "--calib", "rig.json", ok=False).stderr
    assert "--calib" in bt("wood", "l.png", "r.png", ok=False).stderr


def test_real_trunks_are_found_at_their_measured_depth(shared):
    from toolkit.annotations.read import read_labels

    folder, finder = shared / "real/rgbd/apple-trunks", WoodFinder.load()
    recalls, blurred, errors_m = [], [], []
    for labelled in read_labels(folder / "trunks.coco.json").images:
        depth_m = np.load(folder / Path(labelled.name).with_suffix(".npy").name)
        image = images.read_image(folder / labelled.name)
        wood, soft = (finder(view, depth_m) for view in (image, cv2.GaussianBlur(image, (0, 0), 1.5)))
        trunk = np.any([outline.mask((640, 480)) for outline in labelled.outlines], axis=0)
        recalls.append(np.isfinite(wood.depth_m[trunk]).mean())
        blurred.append(np.isfinite(soft.depth_m[trunk]).mean())
        errors_m.append(np.nanmedian(wood.depth_m[trunk]) - np.nanmedian(depth_m[trunk]))
    print(np.round(recalls, 2), np.round(blurred, 2), np.round(errors_m, 3))
    assert min(np.mean(recalls), np.mean(blurred)) > 0.6 and np.abs(errors_m).max() < 0.1


def test_the_report_tells_seen_from_unseen_forms(bt, trees):
    result = bt("evaluate", "wood", "--dataset", trees.path, "--out", "report", "--json")
    (score,) = json.loads(result.stdout)["models"]
    assert {(line["map"], line["forms"]) for line in score["lines"]} == {
        (output, forms) for output in ("hedged", "decided") for forms in ("all", "seen", "unseen")
    }
    assert score["parameters"] > 1e6 and score["gflops"] > 1 and score["cpu_ms"] > 0
    assert "simulated" in result.stderr and "Skeleton" in Path("report/report.html").read_text()
    assert len(Path("report/summary.csv").read_text().splitlines()) == 7
