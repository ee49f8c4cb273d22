import gc
import json
import os
import re
import signal
import subprocess
import sys
import threading
import time
import weakref
from pathlib import Path

import cv2
import numpy as np
import psutil
import pytest
from PIL import Image

import toolkit
from toolkit.base.errors import ToolkitError
from toolkit.camera.calibration import write_calibration
from toolkit.camera.rig import zed_mini
from toolkit.camera.sources import ahead
from toolkit.camera.sources.source import Frame, Pace
from toolkit.datasets.simulator.flight import fly

RIG = zed_mini((672, 376))
FRAMES = 10
PATIENCE_S = 300  # only against a hang: a kernel may have to compile first


@pytest.fixture(scope="module")
def moments():
    return list(fly(2, FRAMES, first=115, kind="plain", rig=RIG))


@pytest.fixture(scope="module")
def video(moments, tmp_path_factory):
    """The flight side by side, and the options that go with it."""
    folder = tmp_path_factory.mktemp("flight")
    write_calibration(folder / "rig.json", RIG)
    return write_video(folder / "flight.avi", [m.views for m in moments]), "--calib", folder / "rig.json"


def write_video(path, pairs):
    writer = cv2.VideoWriter(str(path), cv2.CAP_FFMPEG, cv2.VideoWriter_fourcc(*"HFYU"), 30, (1344, 376))
    for pair in pairs:
        writer.write(np.hstack(pair)[..., ::-1])
    writer.release()
    return path


class Replay:
    """Live, it gives a frame for each release of `shutter`, and then counts as unplugged."""

    name, duration_s = "replay", None

    def __init__(self, pairs, pace=Pace.RECORDED, rig=RIG):
        self.rig = rig
        self.pace, self.pairs, self.reads, self.closed = pace, pairs, 0, False
        self.shutter, self.asked = threading.Semaphore(0), threading.Semaphore(0)

    def read(self):
        live = self.pace is Pace.LIVE
        self.asked.release()
        if live and not (self.shutter.acquire(timeout=PATIENCE_S) and self.reads < len(self.pairs)):
            raise ToolkitError("unplugged")
        if self.reads == len(self.pairs):
            return None
        self.reads += 1
        views = (view.copy() for view in self.pairs[self.reads - 1])
        return Frame(*views, self.rig, position_s=None if live else (self.reads - 1) / 30)

    def close(self):
        self.closed = True

    def expose(self, count):
        """Returns once that many more frames have been handed over."""
        for _ in range(count):
            self.shutter.release()
            assert self.asked.acquire(timeout=PATIENCE_S)


def lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]


def target(branches, moment):
    """The branch whose cut is the flight's."""
    true_m = moment.references[moment.target_id].cut.point_m
    [branch] = [b for b in branches if b.cut and np.linalg.norm(b.cut.point_m - true_m) < 0.02]
    return branch


def test_a_video_is_processed_whole_as_in_python(bt, video, moments):
    printed, updates = lines(bt("stream", *video, "--json")), list(toolkit.stream(video[0], video[2]))
    assert [line["frame"] for line in printed] == list(range(FRAMES))
    assert [line["time_s"] for line in printed] == pytest.approx(np.arange(FRAMES) / 30, abs=1e-4)
    assert all(line["latency_ms"] > 0 and line["dropped"] == 0 and not line["problem"] for line in printed)
    assert [line["branches"] for line in printed] == [update.to_json()["branches"] for update in updates]
    assert len({target(u.branches, moment).id for u, moment in zip(updates, moments, strict=True)}) == 1


def test_locates_options_apply(bt, video, tmp_path):
    (tmp_path / "tool.yaml").write_text("translation_m: [0, 0, -0.25]")
    plain, moved, short, dense = (
        lines(bt("stream", *video, "--count", 1, *options))[0]["branches"]
        for options in ((), ("--to-tool", "tool.yaml"), ("--reach", 0.45), ("--stereo", "sgbm-wls"))
    )
    assert moved[0]["axis_m"][0][2] == pytest.approx(plain[0]["axis_m"][0][2] - 0.25, abs=1e-4)
    assert not short and dense and all(branch["axis_m"] is None and branch["id"] for branch in dense)


@pytest.mark.parametrize("fault", ["dark", "blurred", "swapped", "rows"])
def test_a_bad_frame_gives_no_stale_distance_and_the_flight_goes_on(moments, fault):
    pairs, (left, right) = [moment.views for moment in moments[:7]], moments[3].views
    pairs[3] = {
        "dark": (left // 80, right // 80),
        "blurred": (cv2.blur(left, (91, 91)), cv2.blur(right, (91, 91))),
        "swapped": (right, left),
        "rows": (left, np.roll(right, 9, axis=0)),
    }[fault]
    updates = list(toolkit.stream(Replay(pairs)))
    assert [b.id for b in updates[3].branches] == [b.id for b in updates[2].branches if b.ok]
    assert all(not b.ok and b.distance_m is None and b.cut is None for b in updates[3].branches)
    assert target(updates[6].branches, moments[6]).id == target(updates[2].branches, moments[2]).id


def test_a_source_without_a_usable_frame_fails_with_the_cause(bt, video, moments, tmp_path):
    same = write_video(tmp_path / "same.avi", [(moment.views[0],) * 2 for moment in moments[:2]])
    result = bt("stream", same, *video[1:], ok=False)
    assert "No frame of same.avi can be used. Left and right are the same" in result.stderr
    assert [(bool(line["problem"]), line["branches"]) for line in lines(result)] == [(True, [])] * 2
    assert "--calib" in bt("stream", same, ok=False).stderr
    assert "neither a file" in bt("stream", "absent.mp4", ok=False).stderr


def test_a_live_source_gives_its_newest_frame_until_it_is_unplugged(moments):
    camera = Replay([moment.views for moment in moments[:6]], Pace.LIVE)
    updates = toolkit.stream(camera)
    camera.asked.acquire()
    camera.expose(1)
    assert next(updates).frame == 0
    before_s = time.time()
    camera.expose(5)
    time.sleep(0.2)
    newest = next(updates)
    assert (newest.frame, newest.dropped) == (5, 4) and newest.latency_ms > 200
    assert before_s - 0.001 < newest.time_s < time.time() - 0.19
    camera.shutter.release()
    with pytest.raises(ToolkitError, match="unplugged"):
        next(updates)
    assert camera.closed and not list(updates)


def test_a_silent_camera_ends_the_stream(monkeypatch):
    monkeypatch.setattr(ahead, "SILENCE_S", 0.05)
    monkeypatch.setattr(ahead, "_CLOSING_S", 0.05)
    camera = Replay([], Pace.LIVE)
    with pytest.raises(ToolkitError, match="sent no frame"):
        next(toolkit.stream(camera))
    camera.shutter.release()


def test_a_recording_is_read_ahead_but_not_hoarded_and_a_dropped_stream_frees_it(moments):
    source, views = Replay([moment.views for moment in moments]), []
    for update in toolkit.stream(source):
        views.append(weakref.ref(update.right))
        if update.frame == 5:
            assert all(source.asked.acquire(timeout=PATIENCE_S) for _ in range(7))
            gc.collect()
            assert source.reads <= 8 and sum(view() is not None for view in views) <= 2
            break
    assert source.closed


def test_memory_stays_flat_as_scenes_and_ids_change():
    rig, count = zed_mini((480, 270)), int(os.environ.get("BT_STREAM_FRAMES", 200))
    clips = [[moment.views for moment in fly(seed, 10, first=110, kind="plain", rig=rig)] for seed in (2, 4)]
    to_and_fro = [clip + clip[::-1] for clip in clips]
    source = Replay(
        [to_and_fro[frame // (count // 25 + 50) % 2][frame % 20] for frame in range(count)], rig=rig
    )
    resident_mb = [psutil.Process().memory_info().rss / 1e6 for _ in toolkit.stream(source)]
    print(f"{resident_mb[count // 10]:.1f} MB after a tenth, and {resident_mb[-1]:.1f} MB at the end")
    assert len(resident_mb) == count and resident_mb[-1] - resident_mb[count // 2] < 15


def test_a_rehearsed_usb_camera_ends_with_a_message_and_a_whole_video(bt, video, tmp_path):
    live = (f"usb:{video[0]}", *video[1:], "--resolution", "vga", "--record", "seen.mp4")
    result = bt("stream", *live, ok=False)
    assert "unplugged" in result.stderr and lines(result)[-1]["frame"] == FRAMES - 1
    assert cv2.VideoCapture(str(tmp_path / "seen.mp4")).read()[0]


@pytest.mark.parametrize(("stop", "code"), [(None, 0), (signal.SIGINT, 130), (signal.SIGTERM, 143)])
def test_a_closed_pipe_or_a_signal_ends_cleanly(tmp_path, stop, code):
    command = [sys.executable, "-c", "from toolkit.cli.main import run; run()", "stream", "simulator"]
    command += ["--resolution", "vga", "--record", tmp_path / "seen.mp4"]
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a background job ignores it
    ) as process:
        assert [json.loads(process.stdout.readline())["frame"] for _ in range(2)] == [0, 1]
        process.send_signal(stop) if stop else process.stdout.close()
        said = process.communicate(timeout=PATIENCE_S)[1].decode()
    assert process.returncode == code and not re.search("Traceback|Exception|Error", said)
    assert cv2.VideoCapture(str(tmp_path / "seen.mp4")).read()[0] and len(list(tmp_path.iterdir())) == 1


def test_the_record_is_h264_with_the_cut_drawn_where_it_is(bt, video, moments, tmp_path):
    import av

    (tmp_path / "tool.yaml").write_text("translation_m: [0.3, 0, 0]")
    bt("stream", *video, "--record", "seen.mp4", "--to-tool", "tool.yaml")
    with av.open(tmp_path / "seen.mp4") as container:
        frames = list(container.decode(video=0))
        assert (container.streams[0].codec_context.name, frames[0].format.name) == ("h264", "yuv420p")
    assert [frame.time for frame in frames] == pytest.approx(np.arange(FRAMES) / 30, abs=1e-3)
    x, y = RIG.project(moments[-1].references[moments[-1].target_id].cut.point_m).astype(int)
    around = frames[-1].to_ndarray(format="rgb24")[y - 9 : y + 9, x - 9 : x + 9].astype(int)
    assert (around[..., 0] - around[..., 1]).max() > 100
    bt("stream", *video, "--record", "seen.webp")
    with Image.open(tmp_path / "seen.webp") as animation:
        assert (animation.n_frames, animation.width, animation.info["loop"]) == (4, 640, 0)
    assert "is an input" in bt("stream", "seen.mp4", *video[1:], "--record", "seen.mp4", ok=False).stderr
    assert "end it in .mp4" in bt("stream", *video, "--record", "seen.txt", ok=False).stderr


def test_the_view_holds_images_branches_and_cuts(bt, video, monkeypatch):
    monkeypatch.setenv("CI", "1")  # as the viewer does, but undone afterwards
    for name in ("DISPLAY", "WAYLAND_DISPLAY"):
        monkeypatch.delenv(name, raising=False)
    bt("stream", *video, "--count", 2, "--view-file", "seen.rrd")
    command = [sys.executable, "-m", "rerun_cli", "rrd", "print", "seen.rrd"]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    assert all(f"/{name} " in listed for name in ("left", "right", "scene/branches", "scene/cuts"))
    if sys.platform == "linux":
        assert "--view-file" in bt("stream", *video, "--view", ok=False).stderr


def test_the_manuals_controller_follows_one_cut_and_holds_when_it_is_lost(moments):
    page = (Path(__file__).parents[2] / "docs/stream.md").read_text()
    example, commands = {}, []
    exec(re.search(r"```python\n(.*?)```", page, re.DOTALL)[1], example)

    class Drone:
        def move_towards(self, point_m, age_s):
            commands.append(point_m)

        def hold(self):
            commands.append(None)

    pairs = [moment.views for moment in moments[:6]]
    pairs[3] = (np.zeros_like(pairs[3][0]),) * 2
    example["approach"](Drone(), Replay(pairs))
    assert [command is None for command in commands] == [False] * 3 + [True] + [False] * 2 + [True]
    chosen_m = np.array([command for command in commands if command is not None])
    assert np.abs(np.diff(chosen_m, axis=0)).max() < 0.05
