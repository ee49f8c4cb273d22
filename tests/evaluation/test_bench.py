import json
from importlib import import_module

import pytest
import typer

import toolkit
from toolkit.base.errors import ToolkitError
from toolkit.camera.rig import zed_mini
from toolkit.cli.main import app
from toolkit.evaluation.bench import api, commands, harness, workloads
from toolkit.evaluation.bench.sticks import draw_sticks

FEATURE = """
import time
from toolkit.base.errors import ToolkitError
from toolkit.evaluation.bench.harness import Comparison

def busy(scratch):
    seconds = float((scratch / "seconds").read_text())
    def work():
        ballast, end = b"x" * 150_000_000, time.process_time() + seconds
        while time.process_time() < end:
            pass
    return work

def absent(scratch):
    raise ToolkitError("not installed")

def comparisons():
    ours, peers = {"idle": lambda _: lambda: time.sleep(0.1)}, {"busy": busy, "absent": absent}
    prepare = lambda scratch: (scratch / "seconds").write_text("0.1")
    return [Comparison("job", "small", ours, peers, prepare), Comparison("job", "big", ours, {}, large=True)]
"""


def test_each_contestant_is_measured_on_its_own(tmp_path, monkeypatch):
    (tmp_path / "made_up_feature.py").write_text(FEATURE)
    monkeypatch.syspath_prepend(tmp_path)
    ((busy, absent, idle),) = harness.run_module("made_up_feature", repeats=1, quick=True)
    assert busy.cpu_s >= 0.1 > idle.cpu_s and idle.wall_s >= 0.1
    assert idle.speed_up == busy.cpu_s / idle.cpu_s
    assert busy.peak_mb > idle.peak_mb + 100
    assert absent.skipped == "not installed" and absent.cpu_s is None


def test_every_feature_lists_its_comparisons():
    for feature in harness.FEATURES:
        comparisons = import_module(harness.module_of(feature)).comparisons()
        assert comparisons and all(comparison.ours for comparison in comparisons)


def test_an_unknown_feature_lists_the_known(bt):
    assert "disparity" in bt("bench", "speed", ok=False).stderr


def leaves(command, path=()):
    """Each command that does something, by its words."""
    children = getattr(command, "commands", {})
    if not children or command.invoke_without_command:
        yield " ".join(path), command
    for name, child in children.items():
        yield from leaves(child, (*path, name))


def test_no_command_is_left_out_and_every_option_exists():
    known, timed = dict(leaves(typer.main.get_command(app))), set()
    for job, rest, inputs in commands.COMMANDS[1:]:
        name = max((name for name in known if f"{job} ".startswith(f"{name} ")), key=len)
        options = {
            option for parameter in known[name].params for option in parameter.opts + parameter.secondary_opts
        }
        assert {word for word in f"{job} {rest}".split() if word.startswith("--")} <= options, job
        timed |= {(name, workload.large) for workload in inputs}
    assert {name for name, large in timed if not large} == known.keys() - commands.LEFT_OUT.keys()
    takes_no_input = {"doctor", "models"}
    assert {
        name for name, large in timed if large
    } == known.keys() - commands.LEFT_OUT.keys() - takes_no_input


def test_no_public_name_is_left_out():
    timed = {(job.split()[0], workload.large) for job, _, inputs in api.CALLS for workload in inputs}
    names = set(toolkit.__all__) - api.LEFT_OUT.keys()
    assert timed == {(name, large) for name in names for large in (False, True)}


def test_a_command_is_timed_as_a_process_of_its_own(bt):
    (timing,) = json.loads(bt("bench", "commands", "--only", "dataset split", "--quick", "--json").stdout)[
        "timings"
    ]
    assert timing["size"] == "12 pairs, 320x180" and timing["repeats"] == 1
    assert timing["cpu_s"] > 0.05 and timing["peak_mb"] > 50  # the process that waits for it has neither
    assert "--only" in bt("bench", "api", "--only", "no such job", ok=False).stderr


def test_a_command_that_fails_gives_its_message_and_no_time(tmp_path):
    (nothing,) = workloads.NOTHING
    nothing.prepare(tmp_path)
    with pytest.raises(ToolkitError, match=r"exit code 1.*not a data set"):
        commands._setup(["dataset", "check"], nothing, False, tmp_path)()


def test_the_drawn_sticks_are_measured_where_their_references_say():
    rig = zed_mini((1280, 720))
    sticks = draw_sticks(rig, 20)
    branches = toolkit.Locator(rig)(sticks.left, sticks.right, sticks.outlines["left"])
    assert [b.distance_m for b in branches] == pytest.approx(
        [r.distance_m for r in sticks.references], abs=0.02
    )
