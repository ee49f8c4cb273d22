import json
import os
import pty
import resource
import shutil
import signal
import subprocess
import sys
import termios
from importlib.util import find_spec
from pathlib import Path

import cv2
import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.camera.calibration import write_calibration
from toolkit.camera.rig import zed_mini
from toolkit.camera.sources import usb
from toolkit.camera.sources.discover import open_source
from toolkit.camera.sources.sound import is_corrupted
from toolkit.camera.sources.source import Frame, SourceSettings
from toolkit.datasets.capture.checks import review
from toolkit.datasets.store import Dataset

RIG = zed_mini((672, 376))
BT = [sys.executable, "-c", "from toolkit.cli.main import run; run()", "capture", "--dataset", "set"]


@pytest.fixture(autouse=True)
def no_camera(monkeypatch, tmp_path):
    monkeypatch.setattr(usb, "SYSFS", tmp_path / "sys")
    monkeypatch.setitem(sys.modules, "pyzed.sl", None)
    monkeypatch.delenv("DISPLAY", raising=False)
    monkeypatch.chdir(tmp_path)
    write_calibration(tmp_path / "rig.json", RIG)


def write_video(path, frames):
    """A lossless video at 10 frames a second."""
    size_wh = (2 * frames[0][0].shape[1], frames[0][0].shape[0])
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"HFYU"), 10, size_wh)
    for views in frames:
        writer.write(cv2.cvtColor(np.hstack(views), cv2.COLOR_RGB2BGR))
    writer.release()
    return path


def dimmed(views, gain):
    return [cv2.convertScaleAbs(view, alpha=gain) for view in views]


def torn(views):
    left, right = (view.copy() for view in views)
    left[-30:] = right[-30:] = (0, 135, 0)
    return left, right


@pytest.fixture(scope="module")
def scenes(textured):
    """Walls at 1.5 m."""
    return [textured(RIG.size_wh, 14.7, seed=seed, grain_px=1.2) for seed in range(24)]


@pytest.fixture(scope="module")
def walk(scenes, tmp_path_factory):
    video = write_video(tmp_path_factory.mktemp("video") / "walk.avi", scenes)
    return ["--source", str(video), "--calib", "rig.json", "--interval", "0"]


def plug_in(root, number, vendor="2b03", serial="10027514"):
    camera, sensor = root / f"bus/usb/devices/2-{number}", root / f"bus/usb/devices/1-{number}"
    for folder in (camera / "interface", sensor):
        folder.mkdir(parents=True)
    for folder in (camera, sensor):
        (folder / "idVendor").write_text(f"{vendor}\n")
    (sensor / "serial").write_text(f"{serial}\n")
    for index in (0, 1):
        node = root / f"class/video4linux/video{number + index}"
        node.mkdir(parents=True)
        (node / "index").write_text(f"{index}\n")
        (node / "device").symlink_to(camera / "interface")


def test_without_a_camera_the_options_are_named_and_nothing_is_simulated(bt, tmp_path):
    plug_in(tmp_path / "sys", 0, vendor="046d")
    message = bt("capture", "--distance", 1.5, ok=False).stderr
    assert all(word in message for word in ("No camera found", "sdk", "usb", ".svo", ".mp4", "simulator"))
    assert "get_python_api.py" in bt("capture", "--source", "sdk", ok=False).stderr
    assert not (tmp_path / "datasets").exists()


def test_a_zed_and_its_serial_number_are_found_among_usb_devices(tmp_path):
    plug_in(tmp_path / "sys", 0, vendor="046d", serial="555")
    plug_in(tmp_path / "sys", 2, serial="42")
    assert usb.find_devices() == [Path("/dev/video2")]
    with pytest.raises(ToolkitError, match=r"Download SN42\.conf"):
        open_source(None, SourceSettings())
    plug_in(tmp_path / "sys", 4, serial="43")
    with pytest.raises(ToolkitError, match="/dev/video2 or /dev/video4"):
        open_source(None, SourceSettings())


def test_the_usb_path_on_real_raw_frames(bt, tmp_path, shared, campus):
    rig, views = campus
    indoor, outdoor = views["indoor", "raw"], views["outdoor", "raw"]
    warm_up = [dimmed(indoor, gain) for gain in np.linspace(0, 0.9, 18)]
    write_video(tmp_path / "zed.avi", [*warm_up, indoor, indoor, torn(outdoor), outdoor])
    plug_in(tmp_path / "sys", 0)
    shutil.copy(shared / "real/trees/zed-mini-campus/SN10027514.conf", tmp_path)
    options = ("--distance", 5, "--count", 3, "--interval", 0, "--place", "campus", "--lighting", "sun")
    result = bt("capture", "--source", "usb:zed.avi", *options, "--json", ok=False)
    assert "unplugged" in result.stderr and "[duplicate]" in result.stderr
    summary = json.loads(result.stdout)
    assert (summary["warm_up"], summary["corrupted"], summary["flagged"]) == (17, 2, 1)
    pairs = Dataset.open("datasets/branches").pairs()
    assert len(pairs) == 2 and pairs[0].record.group == pairs[1].record.group is not None
    for pair, shot in zip(pairs, (indoor, outdoor), strict=True):
        assert np.array_equal(pair.image("left"), shot[0]) and np.array_equal(pair.image("right"), shot[1])
        assert pair.rig == rig and pair.set_distance_m == 5 and pair.record.capture["serial"] == "10027514"
        assert pair.record.tags == {"place": "campus", "lighting": "sun"}
    smaller = bt("capture", "--source", "usb:zed.avi", "--resolution", "720p", "--count", 1, ok=False)
    assert "1920x1080 for each view, not the 1280x720" in smaller.stderr


def test_each_check_fires_alone_on_a_real_frame(campus):
    rig, views = campus
    left, right = views["outdoor", "raw"]
    spoiled = {
        "": (left, right, 10),
        "blur": (cv2.blur(left, (13, 1)), cv2.blur(right, (13, 1)), 10),
        "clipping": (*dimmed((left, right), 3.5), 10),
        "tint": (left, cv2.multiply(right, (0.7, 1, 0.7, 0)), 10),
        "alignment": (left, np.roll(right, 1, axis=0), 10),
        "distance": (left, right, 1.5),
    }
    for check, (one, other, distance_m) in spoiled.items():
        assert " ".join(review(Frame(one, other, rig), distance_m, []).findings) == check
    assert not any(is_corrupted(view) for pair in views.values() for view in pair)


def test_a_single_twig_counts_as_standing_at_its_distance(shared):
    left, right = (
        cv2.imread(str(shared / f"rendered/lab-104/{v}.jpg"))[..., ::-1].copy() for v in ("left", "right")
    )
    frame = Frame(left, right, zed_mini())
    assert not review(frame, 1.5, []).findings
    assert "nearest thing is at about 1.5 m" in review(frame, 1.0, []).findings["distance"]


def test_a_flagged_shot_is_stored_only_when_allowed(bt, tmp_path, scenes):
    write_video(tmp_path / "two.avi", scenes[:2])
    command = ("capture", "--source", "two.avi", "--calib", "rig.json", "--distance", 0.8, "--count", 2)
    assert "--allow distance" in bt(*command, ok=False).stderr
    assert not (tmp_path / "datasets").exists()
    bt(*command, "--allow", "distance")
    assert [list(p.record.capture["findings"]) for p in Dataset.open("datasets/branches").pairs()] == [
        ["distance"]
    ] * 2


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--distance", "150"], "in metres"),
        (["--distance", "nan"], "in metres"),
        (["--allow", "fog"], "no check 'fog'"),
        (["--resolution", "8k"], "no resolution"),
        (["--source", "rig.json"], "--calib"),
        (["--source", "rig.json", "--calib", "rig.json"], "no video"),
        (["--source", "simulator", "--dataset", "."], "no data set"),
    ],
)
def test_bad_requests(bt, options, cause):
    assert cause in bt("capture", *options, ok=False).stderr


def test_the_simulator_gives_new_scenes_each_time(bt):
    for _ in range(2):
        bt("capture", "--source", "simulator", "--resolution", "vga", "--distance", 1, "--count", 2)
    pairs = Dataset.open("datasets/branches").pairs()
    assert len({pair.record.digests["left"] for pair in pairs}) == 4
    assert {(pair.record.group, pair.record.capture["source"]) for pair in pairs} == {(None, "simulator")}


def whole_pairs():
    pairs = Dataset.open("set").pairs()
    assert all(pair.rig == RIG and pair.image("left").shape == pair.image("right").shape for pair in pairs)
    return pairs


def start(*options, **keywords):
    keywords.setdefault("stdin", subprocess.DEVNULL)
    return subprocess.Popen(
        [*BT, *options], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **keywords
    )


def wait_for(process, words):
    assert any(words in line for line in process.stderr), f"ended before saying {words!r}"


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_capture_keeps_its_pairs_and_can_go_on(bt, walk, how):
    with start(*walk, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        wait_for(process, "(2)")
        process.send_signal(how)
        assert "Traceback" not in process.communicate()[1]
    assert 2 <= len(whole_pairs()) < 24
    bt("capture", "--dataset", "set", *walk)
    assert len(whole_pairs()) == len(list(Path("set/pairs").iterdir())) == 24


def test_a_failed_write_leaves_no_half_pair(bt, walk):
    bt("capture", "--dataset", "set", *walk, "--count", 1)
    with start(
        *walk, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, 50_000))
    ) as process:
        message = process.communicate()[1]
    assert process.returncode == 1 and "cannot be written" in message and "Traceback" not in message
    assert len(whole_pairs()) == len(list(Path("set/pairs").iterdir())) == 1


def test_two_captures_share_a_data_set(walk):
    other = ["--source", shutil.copy(walk[1], "other.avi"), *walk[2:]]
    with start(*walk, "--count", "8", "--json") as first, start(*other, "--count", "8", "--json") as second:
        names = [
            name for process in (first, second) for name in json.loads(process.communicate()[0])["pairs"]
        ]
    assert len(names) == 16 and sorted(names) == [pair.name for pair in whole_pairs()]


SIMULATED = ("--source", "simulator", "--resolution", "vga", "--distance", "1")


def test_keys_in_a_terminal():
    keyboard, terminal = pty.openpty()
    before = termios.tcgetattr(terminal)
    with start(*SIMULATED, stdin=terminal) as process:
        for words, key in (("Q ends", b" "), ("Saved", b"Q")):
            wait_for(process, words)
            os.write(keyboard, key)
        assert "Added 1 pair" in process.communicate()[0]
    assert termios.tcgetattr(terminal) == before
    os.close(keyboard), os.close(terminal)


def test_k_keeps_a_flagged_shot(walk):
    live = ("--source", f"usb:{walk[1]}", "--calib", "rig.json", "--resolution", "vga", "--distance", "0.8")
    Path("keys").write_text(" k")
    with Path("keys").open() as keys, start(*live, stdin=keys) as process:
        message = process.communicate()[1]
    assert process.returncode == 0 and "Not saved. [distance]" in message and "despite: distance" in message
    assert [pair.record.group for pair in whole_pairs()] == [None]


def test_without_keys_or_a_count_it_does_not_wait():
    with start(*SIMULATED) as process:
        assert "--count" in process.communicate(timeout=120)[1]


def test_the_preview_takes_keys(need):
    need(shutil.which("Xvfb") and shutil.which("xdotool"), "needs Xvfb and xdotool")
    need(find_spec("_tkinter"), "needs a Python with tkinter")
    command = ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-screen", "0", "1400x900x24"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as screen:
        environment = os.environ | {"DISPLAY": f":{screen.stdout.readline().strip()}"}
        with start(*SIMULATED, env=environment) as process:
            try:
                for words, key in (("Q ends", "space"), ("Saved", "q")):
                    wait_for(process, words)
                    subprocess.run(
                        ["xdotool", "mousemove", "50", "50", "key", key], env=environment, check=True
                    )
                assert "Added 1 pair" in process.communicate(timeout=60)[0]
            finally:
                process.kill()
                screen.terminate()
