"""What users call things stays text: in paths, on the terminal, in reports and in CSV."""

import csv
import json
import os
import shutil

import pytest
import yaml

from toolkit.base import console, files

NAMES = ["=SUM(1,2) forêt 松 [bold red] <img src=x> &amp; {0} %s #1 *'\"", os.fsdecode(b"-for\xeat \x1b[2J")]


@pytest.mark.parametrize("name", NAMES, ids=["markup", "not UTF-8"])
def test_the_whole_job_under_an_awkward_name(name, bt, inputs, tmp_path):
    home, shown = tmp_path / name, console.printable(name)
    photos, dataset, run = (home / f"{name} {part}" for part in ("photos", "set", "run"))
    shutil.copytree(inputs / "run", run)
    for path in (inputs / "photos").glob("*/*"):
        files.write_bytes(photos / path.parent.name / f"{name}{path.name}", path.read_bytes())
    rig = shutil.copy(inputs / "rig.json", home / f"{name}.json")
    views = [photos / view / f"{name}stick-4.png" for view in ("left", "right")]
    for command in (
        (
            "dataset",
            "add",
            photos,
            "--calib",
            rig,
            "--dataset",
            dataset,
            "--group",
            name,
            "--tag",
            f"place={name}",
        ),
        ("dataset", "add", inputs / "set", "--dataset", home / "all"),
        ("dataset", "show", "--dataset", dataset, "--out", home / f"{name}.jpg"),
        ("convert", home / "all", "--to", "yolo", "--out", home / "yolo"),
        ("convert", home / "yolo", "--to", "coco", "--out", home / "coco"),
        ("disparity", *views, "--out", home / f"{name}.pfm"),
        ("locate", *views, "--calib", rig, "--seg", run, "--out", home / "found"),
        ("evaluate", "seg", "--dataset", home / "all", "--seg", run, "--out", home / "scores"),
    ):
        result = bt(*command)
        assert "\x1b" not in result.stdout + result.stderr
        json.loads(bt(*command, "--json").stdout)
    assert shown in bt("dataset", "check", "--dataset", home / "none", ok=False).stderr

    protocol = {"segmentors": [str(run)], "fusions": {NAMES[0]: {}}, "trace": False}
    (home / "protocol.yaml").write_text(yaml.safe_dump(protocol))
    result = bt(
        "evaluate", "--dataset", home / "all", "--protocol", home / "protocol.yaml", "--out", home / "report"
    )
    assert "[bold" in result.stdout
    report = (home / "report/report.html").read_text()
    assert "<img src=x>" not in report and "&lt;img src=x&gt; &amp;amp;" in report
    cells = {
        cell
        for path in home.glob("*/*.csv")
        for row in csv.reader(files.read_text(path).splitlines())
        for cell in row
    }
    assert f"'{NAMES[0]}" in cells and not [cell for cell in cells if cell.startswith("=")]
