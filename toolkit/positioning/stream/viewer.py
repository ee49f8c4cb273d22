"""A stream in Rerun: both views, and the branches and cuts in 3D."""

import os
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import cv2
import numpy as np

from toolkit.base.arrays import Array
from toolkit.base.console import note
from toolkit.base.errors import ToolkitError
from toolkit.base.extras import DISTRIBUTION, require
from toolkit.base.staging import new_file
from toolkit.positioning.mesh import branch_meshes
from toolkit.positioning.overlay import CUT_COLOUR, branch_colour
from toolkit.positioning.stream.picture import draw_update, shrunk
from toolkit.positioning.stream.update import Update

_LOOPBACK = "127.0.0.1"
_WIDTH_PX = 1280
_START_S, _FLUSH_S = 30.0, 5.0
_SECTIONS = 24
_INSTEAD = "Save the stream with --view-file FILE.rrd, and open that with `rerun` on another computer."


class Viewer:
    """Shows updates in a Rerun window of its own, or with `path` saves them for one."""

    def __init__(self, path: Path | None = None) -> None:
        if path and (path.suffix.lower() != ".rrd" or path.is_dir()):
            raise ToolkitError(f"{path} is no name for a Rerun recording: end it in .rrd.")
        require("rerun", "view")
        # Short of editing the user's own settings, this is the one way to switch Rerun's analytics off.
        os.environ.setdefault("CI", "1")
        os.environ.pop("FORCE_RERUN_ANALYTICS", None)
        import rerun

        self._rr, self._file = rerun, ExitStack()
        self._window: _Window | None = None
        self._recording: Any = rerun.RecordingStream(DISTRIBUTION)
        if path:
            self._recording.save(self._file.enter_context(new_file(path)))
        else:
            self._window = _Window()
            self._file.enter_context(self._window.said)
            self._recording.connect_grpc(self._window.url)
        self._recording.send_blueprint(_layout())
        self._recording.log("scene", rerun.ViewCoordinates.RDF, static=True)
        self._start_s: float | None = None
        self._watched = True

    def add(self, update: Update) -> None:
        if not self._is_watched():
            return
        rr, log = self._rr, self._recording.log
        if self._start_s is None:
            self._start_s = update.time_s
            lens = {"image_from_camera": update.rig.matrix(), "resolution": update.rig.size_wh}
            log("scene/camera", rr.Pinhole(**lens, image_plane_distance=0.1), static=True)
        self._recording.set_time("frame", sequence=update.frame)
        self._recording.set_time("capture", duration=update.time_s - self._start_s)
        for name, view in (
            ("left", draw_update(update, _WIDTH_PX)),
            ("right", shrunk(update.right, _WIDTH_PX // 2)),
        ):
            log(name, rr.EncodedImage(contents=_jpeg(view), media_type="image/jpeg"))
        log("latency_ms", rr.Scalars(update.latency_ms))
        self._log_wood(update)

    def close(self) -> None:
        """The window stays, to look back through the flight."""
        with self._file:
            try:
                if self._is_watched():
                    self._recording.flush(**({"timeout_sec": _FLUSH_S} if self._window else {}))
            except RuntimeError as error:  # a window may be closed meanwhile
                if not self._window:  # only a flush tells of a failed write
                    raise OSError(str(error)) from error
            finally:
                self._recording.disconnect()

    def _is_watched(self) -> bool:
        """The stream goes on without its window."""
        if self._watched and self._window and (ending := self._window.ending()):
            self._watched = False
            note(ending)
        return self._watched

    def _log_wood(self, update: Update) -> None:
        """Each entity is replaced whole, so that a lost branch leaves nothing behind."""
        rr, log = self._rr, self._recording.log
        branches = [branch for branch in update.in_camera_frame if branch.ok]
        points, triangles, colours = [np.empty((0, 3))], [np.empty((0, 3), int)], [np.empty((0, 3), np.uint8)]
        for branch in branches:
            for mesh in branch_meshes([branch], update.rig, _SECTIONS):
                triangles.append(mesh.triangles + sum(map(len, points)))
                points.append(mesh.points_m)
                colour = CUT_COLOUR if mesh.colour == CUT_COLOUR else branch_colour(branch, 0)
                colours.append(np.tile(np.array(colour, np.uint8), (len(mesh.points_m), 1)))
        wood = rr.Mesh3D(
            vertex_positions=np.vstack(points),
            triangle_indices=np.vstack(triangles),
            vertex_colors=np.vstack(colours),
        )
        log("scene/branches", wood if len(points) > 1 else rr.Clear(recursive=False))
        cuts = {f"{b.id}: {b.cut.diameter_mm:.0f} mm": b.cut.point_m for b in branches if b.cut}
        at_m = np.reshape(list(cuts.values()), (-1, 3))
        log(
            "scene/cuts",
            rr.Points3D(at_m, radii=0.004, colors=CUT_COLOUR, labels=list(cuts), show_labels=True),
        )


def _jpeg(view: Array) -> bytes:
    return cv2.imencode(".jpg", cv2.cvtColor(view, cv2.COLOR_RGB2BGR), [cv2.IMWRITE_JPEG_QUALITY, 75])[
        1
    ].tobytes()


def _layout() -> Any:
    import rerun.blueprint as views

    below = views.Horizontal(views.Spatial2DView(origin="right"), views.TimeSeriesView(origin="latency_ms"))
    pictures = views.Vertical(views.Spatial2DView(origin="left"), below, row_shares=[2, 1])
    scene = views.Spatial3DView(origin="scene")
    return views.Blueprint(views.Horizontal(pictures, scene, column_shares=[3, 2]), collapse_panels=True)


class _Window:
    """A Rerun viewer of our own, which listens on a free port of the loopback by the time it is made."""

    def __init__(self) -> None:
        if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
            raise ToolkitError(f"There is no screen for --view. {_INSTEAD}")
        with socket.create_server((_LOOPBACK, 0)) as probe:
            port = probe.getsockname()[1]
        self.url = f"rerun+http://{_LOOPBACK}:{port}/proxy"
        self.said = TemporaryFile()  # noqa: SIM115
        options = (
            f"--bind {_LOOPBACK} --port {port} --memory-limit 2GB --hide-welcome-screen --expect-data-soon"
        )
        self._process = subprocess.Popen(
            [sys.executable, "-m", "rerun_cli", *options.split()],
            stdin=subprocess.DEVNULL,
            stdout=self.said,
            stderr=self.said,
            start_new_session=True,
        )
        deadline_s = time.monotonic() + _START_S
        while not self.ending() and time.monotonic() < deadline_s:
            with suppress(OSError), socket.create_connection((_LOOPBACK, port), 1):
                return
            time.sleep(0.1)
        raise ToolkitError(self.ending() or f"Rerun's window does not answer. {_INSTEAD}")

    def ending(self) -> str | None:
        """Why the window is gone, or None while it is there."""
        if not self._process.poll():
            return None if self._process.returncode is None else "Rerun's window was closed."
        self.said.seek(0)
        last = self.said.read().decode(errors="replace").strip().rpartition("\n")[2]
        return f"Rerun's window failed ({last}). {_INSTEAD}"
