"""Runs the commands of docs/tutorial.md as they stand on the page. Bash expands each, and `bt` runs here."""

import json
import re
import socket
import subprocess
import sys
from contextlib import ExitStack, contextmanager
from importlib.util import find_spec
from pathlib import Path

import pytest

from toolkit.annotations.labelstudio import server
from toolkit.annotations.labelstudio.client import Server
from toolkit.base.errors import ToolkitError
from toolkit.datasets import sync
from toolkit.datasets.store import Dataset

PAGE = Path(__file__).parents[2] / "docs" / "tutorial.md"
JOB, _, OWN_FILES = PAGE.read_text().partition("## Files that you already have")


def commands(text, given=""):
    """The words after `bt` in each command. `given` is shell code that overrules the page's variables."""
    lines = "".join(re.findall(r"^```sh\n(.*?)^```", text, re.S | re.M)).replace("\\\n", "").splitlines()
    variables = [line for line in lines if re.match(r"[A-Z_]+=", line)]
    for line in lines:
        if line and line not in variables:
            assert line.startswith("bt "), line
            script = "\n".join([*variables, given, rf"printf '%s\0' {line[3:]}"])
            yield subprocess.check_output(["bash", "-uc", script], text=True).split("\0")[:-1]


@contextmanager
def another_terminal(words):
    with socket.create_server((server.HOST, 0)) as probe:
        port = str(probe.getsockname()[1])
    command = [sys.executable, "-c", "from toolkit.cli.main import run; run()", *words, "--port", port]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert f"http://127.0.0.1:{port}/projects/" in process.stdout.readline()
            yield
        finally:
            process.terminate()


def submit_what_is_offered():
    """In place of a person at the browser, which tests/datasets/test_label_studio.py drives."""
    local = server.running()
    project = sync.open_project(Dataset.open("datasets/branches"), Server(local.url, local.token))
    for task in project.tasks():
        if not task["annotations"]:
            (offered,) = project.server.sdk.predictions.list(task=task["id"])
            project.server.sdk.annotations.create(id=task["id"], result=offered.result)


def test_the_whole_job(bt, need, tmp_path, monkeypatch):
    need(all(map(find_spec, ("label_studio_sdk", "ultralytics", "lightning", "av"))), "an extra is missing")
    try:
        server.install()
    except ToolkitError as error:
        need(False, str(error))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    for name in ("LABEL_STUDIO_URL", "LABEL_STUDIO_API_KEY"):
        monkeypatch.delenv(name, raising=False)
    printed = {}
    with ExitStack() as stack:
        for words in commands(JOB):
            if words[:2] == ["annotate", "serve"]:
                stack.enter_context(another_terminal(words))
                continue
            if words[:2] == ["annotate", "pull"]:
                submit_what_is_offered()
            printed[words[0]] = bt(*words).stdout

    pairs = Dataset.open("datasets/branches").pairs()
    assert {pair.set_distance_m for pair in pairs if pair.split == "test"} == {1, 1.5, 2}
    assert all(pair.outlines(view) for pair in pairs for view in ("left", "right"))
    assert json.loads(Path("coco/test.json").read_text())["annotations"] and Path("yolo/data.yaml").is_file()
    summary = json.loads(Path("runs/evaluate/branches/results.json").read_text())["summary"]
    assert {"runs/seg/ridge", "runs/seg/yolov8n"} < {line["segmentor"] for line in summary}
    assert "runs/stereo/mine" in {line["matcher"] for line in summary}
    assert any(line["measured"] for line in summary if line["segmentor"] == "runs/seg/ridge")
    frames = [json.loads(line)["branches"] for line in printed["stream"].splitlines()]
    assert set.intersection(*({b["id"] for b in branches if b["status"] == "ok"} for branches in frames))
    assert Path("seen.mp4").stat().st_size and Path("found/overlay.png").is_file()


def test_real_photographs_and_pairs(bt, shared):
    real = shared / "real"
    given = f"""
        SHOTS='{real}/stereo/middlebury2014-quarter' LABELS='{real}/thin'
        PHOTOS='{real}/branches/loblolly-pine/valid/_annotations.coco.json'"""
    for words in commands(OWN_FILES, given):
        bt(*words)
    assert sum(len(pair.outlines() or ()) for pair in Dataset.open("photos").pairs()) > 600
    results = json.loads(Path("runs/evaluate/pairs/results.json").read_text())
    assert results["summary"][0]["with_reference"] >= 10


@pytest.mark.parametrize("link", sorted(set(re.findall(r"\]\(([^)#]+)", PAGE.read_text()))))
def test_links_and_pictures_exist(link):
    assert (PAGE.parent / link).is_file()
