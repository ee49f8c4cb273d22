"""bt stream"""

import os
import signal
import sys
import time
from collections.abc import Iterator
from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from toolkit.base import defaults
from toolkit.base.console import counted, note, print_json
from toolkit.cli import locate_options as shared
from toolkit.cli.options import CalibOption, JsonOption, RectifiedOption, SeedOption, SegOption
from toolkit.cli.source_options import ExposureOption, ResolutionOption
from toolkit.cli.stereo_options import NearestOption, PreprocessOption, StereoOption, protect_inputs
from toolkit.positioning.settings import FusionSettings

if TYPE_CHECKING:
    from toolkit.positioning.stream.iterator import Stream
    from toolkit.positioning.stream.sink import Sink

app = typer.Typer()

_NOTE_EVERY_S = 15.0


@app.command()
def stream(
    context: typer.Context,
    source: Annotated[
        str | None,
        typer.Argument(
            help="sdk, usb, usb:N, an SVO file, a side-by-side video, a ROS bag, or simulator.  "
            "[default: the connected ZED]"
        ),
    ] = None,
    # Messages shared with `bt capture` name a source by this option.
    named: Annotated[str | None, typer.Option("--source", hidden=True)] = None,
    calib: CalibOption = None,
    rectified: RectifiedOption = False,
    resolution: ResolutionOption = None,
    exposure: ExposureOption = None,
    topic: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="A bag's left images, then its right; or one of both side by side. Repeatable.",
        ),
    ] = None,
    count: Annotated[int | None, typer.Option(min=1, metavar="N", help="End after N frames.")] = None,
    seed: SeedOption = 0,
    view: Annotated[bool, typer.Option("--view", help="Show images, branches and cuts in Rerun.")] = False,
    view_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Save what --view shows, as .rrd.")
    ] = None,
    record: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Save an annotated video: .mp4, .mov, .mkv, or a small .webp."),
    ] = None,
    seg: SegOption = None,
    method: shared.MethodOption = None,
    stereo: StereoOption = None,
    preprocess: PreprocessOption = None,
    nearest: NearestOption = defaults.NEAREST_M,
    reach: shared.ReachOption = defaults.REACH_M,
    stand_off: shared.StandOffOption = defaults.STAND_OFF_MM,
    max_diameter: shared.MaxDiameterOption = defaults.MAX_DIAMETER_MM,
    to_tool: shared.ToToolOption = None,
    neighbours: shared.NeighboursOption = FusionSettings.neighbours,
    mad_k: shared.MadOption = FusionSettings.mad_k,
    spacing: shared.SpacingOption = FusionSettings.spacing_px,
    as_json: JsonOption = False,
) -> None:
    """Track the branches in a camera or recording, and print one line of JSON a frame."""
    from toolkit.positioning.stream import iterator
    from toolkit.positioning.stream.sink import Background

    source = named or source
    outputs = [path for path in (record, view_file) if path]
    played = [Path(name) for name in (source, source.partition(":")[2]) if name] if source else []
    protect_inputs(outputs, (*played, calib, to_tool))
    options: dict[str, Any] = {
        "resolution": resolution,
        "exposure": exposure,
        "topics": topic or (),
        "count": count,
    }
    options |= shared.locator_keywords(context.params)
    try:
        with ExitStack() as stack:
            # A service manager's stop, like Ctrl-C, must leave the recordings whole.
            stack.callback(signal.signal, signal.SIGTERM, signal.signal(signal.SIGTERM, _terminate))
            updates = stack.enter_context(iterator.stream(source, calib, seed=seed, **options))
            sinks: list[Sink] = []
            for sink in _open_sinks(record, view_file, view):
                sinks.append(stack.enter_context(closing(Background(sink, updates.live))))
            _print_lines(updates, sinks, whole=count is None)
    except KeyboardInterrupt:
        raise typer.Exit(130) from None
    if outputs:
        note(f"Wrote {', '.join(map(str, outputs))}")


def _open_sinks(record: Path | None, view_file: Path | None, view: bool) -> Iterator["Sink"]:
    from toolkit.positioning.stream.recorder import Recorder
    from toolkit.positioning.stream.viewer import Viewer

    if record:
        yield Recorder(record)
    if view_file:
        yield Viewer(view_file)
    if view:
        yield Viewer()


def _terminate(number: int, _: object) -> None:
    raise typer.Exit(128 + number)


def _print_lines(updates: "Stream", sinks: list["Sink"], whole: bool) -> None:
    """Until the source ends, or the reader of the lines does."""
    lines = dropped = unusable = 0
    warned_s, start_s, shown_s = -_NOTE_EVERY_S, 0.0, time.monotonic()
    for update in updates:
        try:
            print_json(update.to_json())
        except BrokenPipeError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())  # or Python's last flush fails too
            return
        for sink in sinks:
            sink.add(update)
        start_s, now_s = start_s if lines else update.time_s, time.monotonic()
        lines, dropped, unusable = lines + 1, dropped + update.dropped, unusable + bool(update.problem)
        if update.problem and now_s - warned_s >= _NOTE_EVERY_S:
            warned_s = now_s
            note(f"Frame {update.frame} cannot be used. {update.problem}")
        if updates.duration_s and now_s - shown_s >= _NOTE_EVERY_S:
            shown_s = now_s
            note(f"{updates.name}: {update.time_s - start_s:.1f} of {updates.duration_s:.1f} s")
    note(f"{updates.name}: {counted(lines, 'frame')}, {unusable} of them unusable; {dropped} dropped.")
    played_s = update.time_s - start_s
    if (
        whole
        and updates.duration_s
        and played_s * (1 + 1 / max(lines - 1, 1)) < 0.9 * updates.duration_s - 0.2
    ):
        note(f"Its frames span {played_s:.1f} s of a stated {updates.duration_s:.1f} s: is it cut short?")
