"""The command's start, its diagnosis of an install, and the wheel."""

import json
import subprocess
import sys
import zipfile
from pathlib import Path

from toolkit.evaluation import health

ROOT = Path(__file__).resolve().parents[2]


def python(program, *arguments, **options):
    command = [sys.executable, "-c", program, *map(str, arguments)]
    return subprocess.run(command, capture_output=True, text=True, check=True, **options).stdout


def test_help_loads_nothing_heavy():
    loaded = python("import sys, toolkit.cli.main; print(*sys.modules)").split()
    assert not {"numpy", "cv2", "numba", "torch", "onnxruntime"} & set(loaded)


def test_doctor_names_a_clash_and_a_missing_extra(bt, monkeypatch):
    installed = health._version
    pretended = {"opencv-python": "4.12.0", "timm": None, "torch": None}
    monkeypatch.setattr(health, "_version", lambda name: pretended.get(name, installed(name)))
    findings = {f["part"]: f for f in json.loads(bt("doctor", "--json", ok=False).stdout)["findings"]}
    assert findings["core"]["state"] == "ok"
    assert findings["OpenCV"]["state"] == "broken"
    assert "uninstall --yes opencv-python" in findings["OpenCV"]["fix"]
    assert findings["train extra"]["state"] == "absent" and "timm" in findings["train extra"]["fix"]


def test_the_wheel_locates_and_evaluates_without_torch(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path)
    program = (
        "import sys; sys.modules['torch'] = None; import toolkit.cli.main as main; "
        "assert main.__file__.startswith(sys.argv[1]); main.run(sys.argv[2:])"
    )

    def bt(*arguments):
        return python(program, tmp_path, *arguments, cwd=tmp_path)

    bt("dataset", "simulate", "--dataset", "set", "--count", 1, "--kind", "backdrop", "--distance", 1)
    (pair,) = {path.parent for path in tmp_path.glob("set/**/left.png")}
    found = json.loads(
        bt("locate", pair / "left.png", pair / "right.png", "--calib", pair / "rig.json", "--json")
    )
    assert any(branch["status"] == "ok" for branch in found["branches"])
    bt("evaluate", "--dataset", "set", "--split", "all", "--method", "trace", "--out", "report")
    assert "ridge" in (tmp_path / "report/report.html").read_text()
