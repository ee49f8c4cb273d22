import json
import runpy
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.camera.lens import Lens
from toolkit.camera.rig import Drift, zed_mini
from toolkit.camera.sources import sdk
from toolkit.camera.sources.discover import open_source
from toolkit.camera.sources.source import SourceSettings
from toolkit.datasets.store import Dataset

VGA = ("--resolution", "vga", "--no-preview")


@pytest.fixture
def sl(monkeypatch):
    module = SimpleNamespace(
        **runpy.run_path(str(Path(__file__).with_name("zed_stand_in.py")), run_name="sl")
    )
    monkeypatch.setitem(sys.modules, "pyzed.sl", module)
    return module


@pytest.fixture(scope="module")
def scenes(textured):
    warm = np.float32([1, 0.9, 0.7])
    return [[(view * warm).astype(np.uint8) for view in textured((672, 376), 14.7, seed=n)] for n in range(3)]


def test_a_found_camera_is_captured_with_its_own_calibration(bt, sl, scenes):
    codes = ["CORRUPTED_FRAME", "CAMERA_REBOOTING", "POTENTIAL_CALIBRATION_ISSUE"]
    sl.script.grabs = [("SUCCESS", scenes[0])] * 16 + list(
        zip(codes, [scenes[1], scenes[1], scenes[2]], strict=True)
    )
    bt("capture", "--distance", 1.5, "--count", 2, "--interval", 0, "--exposure", 42, *VGA)
    pairs = Dataset.open("datasets/branches").pairs()
    np.testing.assert_array_equal(
        [[p.image("left"), p.image("right")] for p in pairs], [scenes[0], scenes[2]]
    )
    rig, record = pairs[0].rig, pairs[0].record.capture
    assert (rig.fx_px, rig.cx_px, rig.baseline_m, rig.is_raw) == (350, 330, 0.063, False)
    assert (record["serial"], record["exposure"], record["gain"]) == ("10027514", 42, 7)
    assert record["time"] == "2023-11-14T22:13:20.250+00:00"
    assert sl.script.closed and sl.script.exposure == 42
    assert sl.script.init.camera_disable_self_calib and sl.script.init.camera_image_flip is sl.FLIP_MODE.OFF


def test_an_svo_plays_to_its_end_on_its_own_clock(bt, sl, scenes, tmp_path):
    sl.script.grabs = [("SUCCESS", scene) for scene in scenes for _ in range(3)]
    (tmp_path / "walk.svo2").touch()
    bt("capture", "--source", "walk.svo2", "--interval", 0.1, "--no-preview")
    positions = [pair.record.capture["position_s"] for pair in Dataset.open("datasets/branches").pairs()]
    assert positions == pytest.approx([0, 0.1, 0.2]) and not sl.script.init.svo_real_time_mode


def test_a_given_calibration_chooses_the_views(sl, scenes):
    sl.script.grabs = [("SUCCESS", scenes[0])]
    own = open_source("sdk", SourceSettings("vga")).read().rig
    corrected = own.with_drift(Drift(0.8, disparity_px=0.9))
    assert open_source("sdk", SourceSettings("vga", corrected)).read().rig == corrected
    raw = replace(own, lenses=(Lens(350, 350, 330, 190),) * 2)
    np.testing.assert_array_equal(
        open_source("sdk", SourceSettings("vga", raw)).read().left, scenes[0][0][::-1]
    )
    with pytest.raises(ToolkitError, match="does not describe"):
        open_source("sdk", SourceSettings("vga", zed_mini((672, 376))))
    with pytest.raises(ToolkitError, match="camera 123, but this is camera 10027514"):
        open_source("sdk", SourceSettings("vga", replace(raw, serial="123")))


def test_failures_are_named(bt, sl, scenes, monkeypatch):
    assert "672x376 for each view, not the 1920x1080" in bt("capture", "--count", 1, ok=False).stderr
    assert sl.script.closed
    sl.script.grabs = [("SUCCESS", scenes[0])] * 17
    assert "unplugged" in bt("capture", "--count", 2, *VGA, ok=False).stderr
    assert len(Dataset.open("datasets/branches").pairs()) == 1
    monkeypatch.setattr(sdk, "PATIENCE_S", 0.02)
    sl.script.grabs = [("CAMERA_REBOOTING", None)] * 1000
    assert "keeps reporting CAMERA_REBOOTING" in bt("capture", "--count", 1, *VGA, ok=False).stderr
    sl.script.opens = "CAMERA_NOT_DETECTED"
    assert "cannot open the camera (CAMERA_NOT_DETECTED)" in bt("capture", *VGA, ok=False).stderr


def test_a_camera_and_an_svo_stream_with_the_cameras_own_time(bt, sl, scenes, tmp_path):
    sl.script.grabs = [("SUCCESS", scene) for scene in scenes]
    (tmp_path / "walk.svo2").touch()
    lines = [json.loads(line) for line in bt("stream", "walk.svo2").stdout.splitlines()]
    assert [(line["frame"], line["time_s"]) for line in lines] == [(n, 1_700_000_000.25) for n in range(3)]
    sl.script.closed = False
    live = bt("stream", "--resolution", "vga", ok=False)
    assert json.loads(live.stdout.splitlines()[-1])["frame"] == 2
    assert "unplugged" in live.stderr and sl.script.closed
