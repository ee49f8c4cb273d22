"""bt capture"""

from contextlib import ExitStack, closing
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from toolkit.base import defaults
from toolkit.base.console import counted, note, print_json, say
from toolkit.base.errors import ToolkitError
from toolkit.cli.options import CalibOption, DatasetOption, JsonOption, RectifiedOption, SeedOption
from toolkit.cli.source_options import DistanceOption, ExposureOption, GroupOption, ResolutionOption

if TYPE_CHECKING:
    from toolkit.camera.sources.source import FrameSource, SourceSettings
    from toolkit.datasets.capture.session import Session

app = typer.Typer()


@app.command()
def capture(
    distance: DistanceOption = None,
    dataset: DatasetOption = None,
    source: Annotated[
        str | None,
        typer.Option(
            metavar="NAME|FILE",
            help="sdk, usb, usb:N, an SVO file, a side-by-side video, or simulator.  "
            "[default: the connected ZED]",
        ),
    ] = None,
    calib: CalibOption = None,
    rectified: RectifiedOption = False,
    resolution: ResolutionOption = None,
    count: Annotated[
        int | None, typer.Option(metavar="N", help="Take N good shots, without waiting for keys.")
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(metavar="S", help="Seconds between shots.  [default: 2, or spread over a recording]"),
    ] = None,
    place: Annotated[str | None, typer.Option(metavar="TEXT", help="A tag, such as 'block 4'.")] = None,
    lighting: Annotated[str | None, typer.Option(metavar="TEXT", help="A tag, such as 'overcast'.")] = None,
    group: GroupOption = None,
    allow: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CHECKS",
            help="Keep shots despite blur, clipping, tint, alignment, duplicate, distance or all. "
            "Repeatable.",
        ),
    ] = None,
    exposure: ExposureOption = None,
    preview: Annotated[bool, typer.Option(help="Show a live window where there is a screen.")] = True,
    seed: SeedOption = 0,
    as_json: JsonOption = False,
) -> None:
    """Add checked stereo pairs to a data set, from a ZED, a recording or the simulator."""
    from toolkit.camera.calibration import read_calibration
    from toolkit.camera.sources.source import SourceSettings
    from toolkit.datasets.capture.keys import terminal_keys
    from toolkit.datasets.capture.plan import Plan
    from toolkit.datasets.capture.preview import Preview
    from toolkit.datasets.capture.session import Session

    folder = dataset or defaults.DATASET
    tags = {name: value for name, value in (("place", place), ("lighting", lighting)) if value}
    allowed = frozenset(" ".join(allow or ()).replace(",", " ").lower().split())
    plan = Plan(distance, count, interval, tags, group, allowed)
    rig = read_calibration(calib) if calib else None
    settings = SourceSettings(resolution, rig.as_rectified() if rig and rectified else rig, exposure)
    with ExitStack() as stack:
        camera = stack.enter_context(closing(_open(source, settings, distance, seed, folder)))
        note(f"Capturing from {camera.name} into {folder}")
        window = None
        if preview:
            try:
                window = stack.enter_context(closing(Preview(f"bt capture: {camera.name}")))
            except ToolkitError as reason:
                note(f"No preview: {reason}.")
        session = Session(folder, camera, plan, stack.enter_context(terminal_keys()), window)
        try:
            session.run()
        except KeyboardInterrupt:
            raise typer.Exit(130) from None
        finally:
            _summarise(session, folder, as_json)


def _open(
    name: str | None, settings: "SourceSettings", distance_m: float | None, seed: int, folder: Path
) -> "FrameSource":
    from toolkit.camera.sources.discover import open_source
    from toolkit.datasets.store import Dataset

    if (name or "").lower() != "simulator":
        return open_source(name, settings)
    from toolkit.datasets.capture.simulated import SimulatedCamera

    stored = len(Dataset.open(folder).names()) if Dataset.exists(folder) else 0
    return SimulatedCamera(settings, distance_m, seed, first=stored)


def _summarise(session: "Session", folder: Path, as_json: bool) -> None:
    names = [pair.name for pair in session.recorder.saved]
    dropped = {
        "flagged": session.flagged,
        "warm_up": session.frames.warm_up,
        "corrupted": session.frames.corrupted,
    }
    if as_json:
        print_json({"dataset": folder, "pairs": names, **dropped})
    else:
        counts = ", ".join(f"{kind.replace('_', '-')} {number}" for kind, number in dropped.items())
        say(f"Added {counted(len(names), 'pair')} to {folder} (frames: {counts}).")
