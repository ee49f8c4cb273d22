from importlib import import_module

from toolkit.evaluation.bench import harness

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
