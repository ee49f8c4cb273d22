import json
import re

import cv2
import numpy as np
import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from toolkit.base.errors import ToolkitError
from toolkit.camera.calibration import read_calibration, write_calibration
from toolkit.camera.rig import Drift

LENS = "fx=700.5\nfy=700.5\ncx={}\ncy=361.2\nk1=-0.17\nk2=0.027\n"
ZED = (
    f"[LEFT_CAM_HD]\n{LENS.format(650.4)}\n[RIGHT_CAM_HD]\n{LENS.format(654.8)}\n"
    "[STEREO]\nBaseline=63.02\nTY=0.4\nTZ=-0.3\nCV_HD=0.002\nRX_HD=0.003\nRZ_HD=-0.0008\n"
)
MIDDLEBURY = (
    "cam0=[700.5 0 300.5; 0 700.5 200; 0 0 1]\ncam1=[700.5 0 312.5; 0 700.5 200; 0 0 1]\n"
    "doffs=12\nbaseline=63.5\nwidth=640\nheight=400\n"
)
KITTI = (
    "{}: 721.5 0 609.6 44.86 0 721.5 172.9 0.2 0 0 1 0.003\n"
    "{}: 721.5 0 609.6 -339.5 0 721.5 172.9 2.2 0 0 1 0.003\n"
)
M1, M2 = (np.array([[700.5, 0, cx], [0, 700.5, 361.2], [0, 0, 1]]) for cx in (650.4, 654.8))
D = np.array([-0.17, 0.027, 0, 0, 0])
R, T = cv2.Rodrigues(np.array([0.003, 0.002, -0.0008]))[0], np.array([[-63.02], [0.4], [-0.3]])
POINTS = [[5, 9], [1200, 700], [640, 20]]


@pytest.fixture
def read(tmp_path):
    def from_text(text, name="calib.txt", encoding="utf-8"):
        (tmp_path / name).write_bytes(text.encode(encoding))
        return read_calibration(tmp_path / name)

    return from_text


def assert_same_geometry(rig, other):
    assert (rig.size_wh, rig.is_raw) == (other.size_wh, other.is_raw)
    assert rig.depth_m(30.0) == pytest.approx(other.depth_m(30.0))
    for view in ("left", "right"):
        np.testing.assert_allclose(
            rig.rectify_points(POINTS, view), other.rectify_points(POINTS, view), atol=1e-3
        )


def write_storage(path, **values):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in values.items():
        storage.write(name, value)
    storage.release()
    return path


def test_every_factory_file_gives_its_four_sizes(shared, tmp_path):
    paths = list((shared / "real/zed-calibration/factory-files").glob("*.conf"))
    assert len(paths) == 7
    for path in paths:
        rig = read_calibration(path)
        mini = rig.serial == "19294463"
        assert rig.serial == re.search(r"\d+", path.name)[0]
        assert rig.baseline_m == pytest.approx(0.0626 if mini else 0.12, abs=2e-4)
        assert rig.lenses[0].fisheye == mini
        assert any(rig.lenses[0].distortion[5:]) == (rig.serial == "20292994")
        assert rig.for_size((1280, 720)).fx_px == pytest.approx(rig.fx_px / 2, rel=0.1)
        assert {other.size_wh for other in rig.other_sizes} == {(2208, 1242), (1280, 720), (672, 376)}
        write_calibration(tmp_path / "rig.json", rig)
        again = read_calibration(tmp_path / "rig.json")
        assert (again, again.other_sizes) == (rig, rig.other_sizes)


@pytest.mark.parametrize("text", [ZED, MIDDLEBURY], ids=["zed", "middlebury"])
@pytest.mark.parametrize(
    ("change", "encoding"),
    [
        (str.lower, "utf-8-sig"),
        (str.upper, "utf-16"),
        (lambda text: text.replace(".", ","), "utf-8"),
        (lambda text: "# camera 2\n\n" + text.replace("=", " = ").replace("\n", " \r\n"), "utf-8"),
    ],
)
def test_files_as_people_save_them(read, text, change, encoding):
    assert read(change(text), encoding=encoding) == read(text)


def test_zed_variants(read):
    assert read(ZED.replace("TY=", "TY_HD=").replace("TZ=", "TZ_HD=")) == read(ZED)
    terms = "k1=-0.03\nk2=0.005\nk3=0.01\nk4=-0.008\n"
    lens = read(f"{ZED}[LEFT_DISTO]\n{terms}[RIGHT_DISTO]\n{terms}").lenses[1]
    assert lens.fisheye and lens.distortion == (-0.03, 0.005, 0.01, -0.008)


def test_middlebury(read):
    rig = read(MIDDLEBURY)
    assert not rig.is_raw and rig.depth_m(18.0) == pytest.approx(700.5 * 0.0635 / 30)
    assert read(MIDDLEBURY.replace("doffs=12\n", "")) == rig
    assert read(MIDDLEBURY.replace("; ", ";").replace(" ", ",")) == rig


def test_kitti(read):
    new = read(
        "calib_time: 09-Jan-2012 13:57:47\nS_rect_02: 1.242e+03 3.75e+02\n"
        + KITTI.format("P_rect_02", "P_rect_03")
    )
    assert new.size_wh == (1242, 375) and new.baseline_m == pytest.approx(0.5327, abs=1e-4) and not new.is_raw
    old = read(KITTI.format("P2", "P3"))
    assert old.for_size((1242, 375)).depth_m(40.0) == new.depth_m(40.0)
    with pytest.raises(ToolkitError, match="image size"):
        old.for_size((621, 188))


@pytest.mark.parametrize("suffix", [".yml", ".xml"])
@pytest.mark.parametrize("unit", [1, 0.001])
def test_opencv_in_millimetres_or_metres(read, tmp_path, suffix, unit):
    size = {"image_width": 1280, "image_height": 720}
    path = write_storage(tmp_path / f"stereo{suffix}", K1=M1, D1=D, K2=M2, D2=D, R=R, T=T * unit, **size)
    assert_same_geometry(read_calibration(path), read(ZED))


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_opencvs_matrices_as_plain_lists(read, dump):
    matrices = {"K1": M1, "D1": D, "K2": M2, "D2": D, "R": R, "T": T, "image_size": np.array([1280, 720])}
    assert_same_geometry(read(dump({name: m.tolist() for name, m in matrices.items()})), read(ZED))


def test_opencv_keeps_the_owners_rectification(tmp_path):
    r1, r2, p1, p2, *_ = cv2.stereoRectify(M1, D, M2, D, (1280, 720), R, T, alpha=1)
    path = write_storage(
        tmp_path / "stereo.yml", M1=M1, D1=D, M2=M2, D2=D, R=R, T=T, R1=r1, R2=r2, P1=p1, P2=p2
    )
    rig = read_calibration(path).for_size((1280, 720))
    assert rig.is_raw and rig.as_rectified().depth_m(30.0) == pytest.approx(-p2[0, 3] / 30_000)


def test_opencv_samples_two_files(tmp_path):
    extrinsics = write_storage(tmp_path / "extrinsics.yml", R=R, T=T)
    with pytest.raises(ToolkitError, match="intrinsics file"):
        read_calibration(extrinsics)
    intrinsics = write_storage(tmp_path / "intrinsics.yml", M1=M1, D1=D, M2=M2, D2=D)
    assert read_calibration(intrinsics) == read_calibration(extrinsics)
    assert read_calibration(intrinsics).for_size((1280, 720)).baseline_m == pytest.approx(0.06302, abs=1e-5)


@pytest.mark.parametrize("echoed", [False, True])
def test_ros(read, tmp_path, echoed):
    r1, r2, p1, p2, *_ = cv2.stereoRectify(M1, D, M2, D, (1280, 720), R, T / 1000, alpha=0)
    texts = []
    for matrices in ((M1, D, r1, p1), (M2, D, r2, p2)):
        values = [matrix.ravel().tolist() for matrix in matrices]
        names = ("camera_matrix", "distortion_coefficients", "rectification_matrix", "projection_matrix")
        saved = {"image_width": 1280, "image_height": 720} | {
            n: {"data": v} for n, v in zip(names, values, strict=True)
        }
        topic = {"width": 1280, "height": 720, **dict(zip("kdrp", values, strict=True))}
        texts.append(yaml.safe_dump((topic if echoed else saved) | {"distortion_model": "plumb_bob"}))
    with pytest.raises(ToolkitError, match="one camera"):
        read(texts[0], "left.yaml")
    assert_same_geometry(read(texts[1], "right.yaml"), read(ZED))
    assert_same_geometry(read_calibration(tmp_path / "left.yaml"), read(ZED))
    assert_same_geometry(read("---\n".join(texts), "both.yaml"), read(ZED))
    for side, text in zip(("left", "Right"), texts, strict=True):
        (tmp_path / side).mkdir()
        (tmp_path / side / "camera_info.yaml").write_text(text)
    assert_same_geometry(read_calibration(tmp_path / "left/camera_info.yaml"), read(ZED))


def test_our_json_keeps_drift_and_skipped_lenses(read, tmp_path):
    rig = read(ZED).as_rectified().with_drift(Drift(0.9, 1e-4, 0, -0.3))
    write_calibration(tmp_path / "rig.json", rig)
    again = read_calibration(tmp_path / "rig.json")
    assert again == rig and again.skipped_lenses == read(ZED).lenses
    with pytest.raises(ToolkitError, match="dofs_px"):
        read((tmp_path / "rig.json").read_text().replace("doffs_px", "dofs_px"))


def test_another_size_is_refused(read):
    with pytest.raises(ToolkitError, match=r"1920x1080.*1280x720"):
        read(ZED).for_size((1920, 1080))
    with pytest.raises(ToolkitError, match="side-by-side"):
        read(ZED).for_size((2560, 720))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a stereo calibration"),
        (ZED.split("[STEREO]")[0], r"no \[STEREO\]"),
        (ZED.replace("RZ_HD=-0.0008\n", ""), "RZ_HD"),
        (ZED.replace("63.02", "0.063"), "millimetres"),
        (ZED.replace("fx=700.5", "fx=nan"), "not a number"),
        (ZED.replace("fx=700.5", "fx=0"), "positive focal length"),
        (ZED + "Baseline=120\n", "twice"),
        (MIDDLEBURY.replace("63.5", "0.0635"), "millimetres"),
        (MIDDLEBURY.replace("63.5", "6.35"), "6.35 mm"),
        (MIDDLEBURY.replace("63.5", "63500"), "check the unit"),
        (MIDDLEBURY.replace("700.5", "2.8"), "in pixels"),
        (MIDDLEBURY.replace("; 0 0 1]", "]"), "6 numbers"),
        ("%YAML:1.0\nM1: !!opencv-matrix\n" + "[" * 50_000, "entries or levels"),
        ("%YAML:1.0\nM1: !!opencv-matrix\n  rows: [3", "cannot parse"),
        ("projection_matrix: " + "[" * 5000, "not valid YAML"),
        ('{"baseline_m": 0.063}', "size_wh"),
    ],
    ids=lambda value: value[:16],
)
def test_a_bad_file_is_named_with_its_fault(read, text, cause):
    with pytest.raises(ToolkitError, match=f"calib.txt.*{cause}"):
        read(text)


@given(st.sampled_from([ZED, MIDDLEBURY, KITTI.format("P2", "P3")]), st.data())
def test_a_damaged_file_never_crashes(tmp_path_factory, text, data):
    at = data.draw(st.integers(0, len(text) - 1))
    path = tmp_path_factory.getbasetemp() / "damaged.txt"
    path.write_text(
        text[:at] + data.draw(st.sampled_from(["", "e300", "-", "\n", "9" * 30])) + text[at + 1 :]
    )
    try:
        assert np.isfinite(read_calibration(path).fx_px)
    except ToolkitError as error:
        assert "damaged.txt" in str(error)
