"""Against a real Label Studio on loopback, which `bt annotate serve` starts with an empty database."""

import json
import shutil
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest

from toolkit.annotations.formats.label_studio import outlines_from_results, results_from_outlines
from toolkit.annotations.labelstudio import server
from toolkit.annotations.labelstudio.client import Server
from toolkit.annotations.outline import Outline
from toolkit.datasets import sync
from toolkit.datasets.store import Dataset
from toolkit.datasets.tally import same_outlines
from toolkit.segmentation import segmentor

SIZE_WH = (320, 180)


@pytest.fixture
def local(label_studio):
    return label_studio


@pytest.fixture
def dataset(bt, toy):
    dataset = Dataset.create("datasets/branches")
    for seed, name in enumerate(("a", "kiefer-ü")):
        dataset.add(*toy.views(seed), toy.rig, name=name, split="test")
    return dataset


@pytest.fixture
def project(local, dataset):
    return sync.open_project(dataset, Server(local.url, local.token))


def task_of(project, name, view):
    (task,) = [t for t in project.tasks() if (t["data"]["pair"], t["data"]["view"]) == (name, view)]
    return task


def submit(project, name, view, *outlines, **fields):
    result = results_from_outlines(outlines, SIZE_WH)
    return project.server.sdk.annotations.create(
        id=task_of(project, name, view)["id"], result=result, **fields
    )


def counts(bt, *arguments, ok=True):
    return json.loads(bt("annotate", *arguments, "--json", ok=ok).stdout)["counts"]


def test_the_server_is_private_and_is_shared_by_data_sets(bt, local):
    process = psutil.Process(local.pid)
    assert {c.laddr.ip for c in process.net_connections() if c.status == psutil.CONN_LISTEN} == {"127.0.0.1"}
    assert local.password not in " ".join(process.cmdline())
    assert (server.home() / "server.json").stat().st_mode & 0o077 == 0
    first, again, other = (bt("annotate", "serve", "--dataset", name).stdout for name in "aab")
    assert first == again != other and local.password in first


def test_a_polygon_drawn_in_a_browser_comes_back(bt, need, local, dataset, project, toy):
    chromium = shutil.which("chromium")
    need(chromium and find_spec("playwright"), "playwright and chromium are needed")
    from playwright.sync_api import sync_playwright

    pair = dataset.pair("kiefer-ü")
    pieces = (*toy.box(20, 150, 90, 160).rings, *toy.box(120, 150, 200, 160).rings)
    offered = Outline(pieces, model_labelled=True)
    dataset.set_outlines(pair, "right", [offered])
    bt("annotate", "push", "--no-predictions")
    assert pair.outlines("right") is None
    wanted_px = np.array([[40, 30], [250, 60], [245, 90], [35, 55]])
    with sync_playwright() as playwright:
        only_loopback = "--host-resolver-rules=MAP * ~NOTFOUND , EXCLUDE 127.0.0.1"
        browser = playwright.chromium.launch(executable_path=chromium, args=[only_loopback])
        page = browser.new_page(viewport={"width": 1600, "height": 1000})
        page.set_default_timeout(120_000)
        requested = []
        page.on("request", lambda request: requested.append(request.url))
        page.goto(f"{local.url}/user/login/")
        page.fill("#email", local.username)
        page.fill("#password", local.password)
        page.click("button[type=submit]")
        page.wait_for_url(lambda url: "/user/login" not in url, wait_until="commit")
        page.goto(f"{project.url}?task={task_of(project, pair.name, 'right')['id']}")
        page.wait_for_function("document.querySelector('.konvajs-content')?.clientWidth > 300")
        page.wait_for_function("document.querySelector('img[alt=image]')?.naturalWidth")
        page.wait_for_timeout(1500)
        page.keyboard.press("2")
        page.locator(".lsf-label_selected", has_text="trunk").wait_for()
        box = page.locator("img[alt=image]").bounding_box()
        for x, y in [*wanted_px, wanted_px[0]] / np.array(SIZE_WH):
            page.mouse.move(box["x"] + x * box["width"], box["y"] + y * box["height"], steps=3)
            page.wait_for_timeout(400)
            page.mouse.down()
            page.mouse.up()
        with page.expect_response(
            lambda r: "/annotations" in r.url and "draft" not in r.url and r.request.method == "POST"
        ):
            page.get_by_label("Submit current annotation").click()
        browser.close()
    assert all(url.startswith((local.url, "data:", "blob:")) for url in requested)
    assert counts(bt, "pull") == {"views labelled": 1, "not submitted yet": 3}
    accepted, drawn = pair.outlines("right")
    assert same_outlines([accepted], [replace(offered, model_labelled=False)])
    assert drawn.label == "trunk" and np.abs(drawn.rings[0] - wanted_px).max() < 0.75


def test_repeats_change_nothing(bt, dataset, project, toy):
    ring = Outline(toy.box(10.125, 10, 90, 90).rings, holes=toy.box(30, 30, 50, 50).rings)
    dataset.set_outlines(dataset.pair("a"), "left", [ring])
    before = dataset.fingerprint()
    assert counts(bt, "push", "--no-predictions") == {"views sent": 4, "with the data set's outlines": 1}
    assert counts(bt, "pull") == {"unchanged": 1, "not submitted yet": 3}
    (dataset.pair("a").folder / "labelstudio.json").unlink()  # as if killed before it noted the agreement
    assert counts(bt, "push", "--no-predictions") == {"views already there": 4}
    assert [len(task["annotations"]) for task in project.tasks()] == [1, 0, 0, 0]
    assert dataset.fingerprint() == before


def test_a_task_that_a_kill_left_without_its_columns_gets_them(bt, project):
    bt("annotate", "push", "a", "--no-predictions")
    task = task_of(project, "a", "right")
    project.server.sdk.tasks.update(id=task["id"], data={"image": task["data"]["image"]})
    assert counts(bt, "push", "a", "--no-predictions") == {"views already there": 2}
    assert task_of(project, "a", "right")["data"] == task["data"]


def test_the_side_that_changed_wins_and_two_changes_wait_for_a_choice(bt, dataset, project, toy):
    pair, versions = dataset.pair("a"), [toy.box(10, 10, right, 20) for right in range(50, 120, 10)]

    def both_sides():
        newest = max(task_of(project, "a", "right")["annotations"], key=lambda each: each["updated_at"])
        sides = pair.outlines("right"), outlines_from_results(newest["result"], SIZE_WH)[0]
        return [round(side[0].bounds_px[2] - 50) // 10 for side in sides]

    push = ("push", "a", "--no-predictions")
    counts(bt, *push)
    submit(project, "a", "right", versions[0])
    counts(bt, "pull")
    dataset.set_outlines(pair, "right", [versions[1]])
    counts(bt, "pull")
    assert both_sides() == [1, 0]
    counts(bt, *push)
    submit(project, "a", "right", versions[2])
    counts(bt, *push)
    assert both_sides() == [1, 2]
    counts(bt, "pull")
    assert both_sides() == [2, 2]
    for command, ours, theirs, winner in ((push, 3, 4, 3), (("pull",), 5, 6, 6)):
        dataset.set_outlines(pair, "right", [versions[ours]])
        submit(project, "a", "right", versions[theirs])
        assert counts(bt, "pull", ok=False)["refused"] == counts(bt, *push, ok=False)["refused"] == 1
        assert both_sides() == [ours, theirs]
        counts(bt, *command, "--overwrite")
        assert both_sides() == [winner, winner]
    assert len(task_of(project, "a", "right")["annotations"]) == 6


def test_an_empty_submission_is_a_label_and_a_skip_is_none(bt, dataset, project):
    bt("annotate", "push", "a", "--no-predictions")
    submit(project, "a", "left")
    submit(project, "a", "right", was_cancelled=True)
    (dataset.path / "pairs/a").rename(dataset.path / "pairs/renamed")
    bt("annotate", "pull")
    assert [dataset.pair("renamed").outlines(view) for view in ("left", "right")] == [[], None]


def test_an_export_from_the_web_page_finds_its_views(bt, dataset, project, toy):
    bt("annotate", "push", "--no-predictions")
    submit(project, "kiefer-ü", "left", toy.box(10, 10, 50, 20))
    Path("export.json").write_text(json.dumps(project.tasks()))
    bt("annotate", "import", "export.json")
    assert same_outlines(dataset.pair("kiefer-ü").outlines("left"), [toy.box(10, 10, 50, 20)])
    assert "refused" not in counts(bt, "push", "--no-predictions")
    assert counts(bt, "pull")["unchanged"] == 1


def test_the_pair_of_most_doubt_is_sent_with_one_prediction_a_view(bt, dataset, project, toy, monkeypatch):
    sure = dataset.pair("a").image().sum()

    def model(image):
        fields = {"score": 0.95 if image.sum() == sure else 0.55, "model_labelled": True}
        return [toy.box(100, 50, 220, 60, label="trunk", **fields), toy.box(155, 70, 165, 170, **fields)]

    monkeypatch.setattr(segmentor, "build_segmentor", lambda _: model)
    for _ in range(2):
        bt("annotate", "push", "--most-useful", 1)
    assert [task["data"]["pair"] for task in project.tasks()] == ["kiefer-ü"] * 2
    for task in project.tasks():
        (prediction,) = project.server.sdk.predictions.list(task=task["id"])
        assert prediction.score == 0.55
        trunk, *branches = outlines_from_results(prediction.result, SIZE_WH)[0]
        assert trunk.bounds_px == pytest.approx((100, 50, 220, 60))
        assert len(branches) == (task["data"]["view"] == "right")  # stereo shows the left one to be wall
    assert counts(bt, "pull") == {"not submitted yet": 2}


def test_a_labs_server_and_project_by_url_and_personal_token(bt, local, dataset, toy, monkeypatch, tmp_path):
    connection = Server(local.url, local.token)
    token = connection.sdk.tokens.create().token
    config = (
        '<View><Image name="photo" value="$photo"/><PolygonLabels name="wood" toName="photo">'
        '<Label value="branch"/><Label value="trunk"/></PolygonLabels></View>'
    )
    number = connection.sdk.projects.create(title="The lab's own", label_config=config).id
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "no-server"))
    assert "bt annotate serve" in bt("annotate", "push", ok=False).stderr
    assert (
        "refuses the token"
        in bt("annotate", "pull", "--url", local.url, "--token", "mistyped", ok=False).stderr
    )
    lab = ("--url", local.url, "--token", token, "--project", number)
    assert "project exists" in bt("annotate", "pull", *lab[:-1], number + 100, ok=False).stderr
    dataset.set_outlines(dataset.pair("a"), "left", [toy.box(10, 10, 50, 20)])
    assert counts(bt, "push", "a", "--no-predictions", *lab)["views sent"] == 2
    dataset.pair("a").outlines_path("left").unlink()
    assert counts(bt, "pull", *lab)["views labelled"] == 1
    assert not any(token.encode() in path.read_bytes() for path in dataset.path.rglob("*.json"))
