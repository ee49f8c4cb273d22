import json
import sqlite3
from contextlib import closing
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from rosbags import rosbag1, rosbag2
from rosbags.typesys import Stores, get_typestore

from toolkit.base.errors import ToolkitError
from toolkit.camera.pair import rectify_pair
from toolkit.camera.rig import zed_mini
from toolkit.camera.sources.bag_images import decode
from toolkit.camera.sources.bag_topics import COMPRESSED, IMAGE, INFO, choose_images, choose_infos
from toolkit.camera.sources.discover import open_source
from toolkit.camera.sources.source import SourceSettings

RIG = zed_mini((96, 64))
START_NS, STEP_NS = 1_700_000_000_250_000_000, 50_000_000


def picture(seed):
    return np.random.default_rng(seed).integers(0, 256, (64, 96, 3), np.uint8)


def image(rgb):
    height, width = rgb.shape[:2]
    data = cv2.cvtColor(rgb, cv2.COLOR_RGB2BGRA).ravel()
    return IMAGE, {
        "height": height,
        "width": width,
        "encoding": "bgra8",
        "is_bigendian": 0,
        "step": 4 * width,
        "data": data,
    }


def packed(rgb):
    return COMPRESSED, {
        "format": "bgra8; png compressed bgr8",
        "data": cv2.imencode(".png", rgb[..., ::-1])[1],
    }


def info(right, k1=0.0, rig=RIG):
    projection = np.c_[rig.matrix(), [-rig.fx_px * rig.baseline_m * right, 0, 0]]
    matrices = {"D": [k1, 0, 0, 0, 0], "K": rig.matrix(), "R": np.eye(3), "P": projection}
    sizes = {"width": rig.size_wh[0], "height": rig.size_wh[1], "binning_x": 0, "binning_y": 0}
    return INFO, sizes | {"distortion_model": "plumb_bob"} | {
        n: np.ravel(m) * 1.0 for n, m in matrices.items()
    }


def write_bag(path, messages):
    """messages: (topic, stamp in ns, (type, fields)), as recorded. The name chooses the storage."""
    old = path.suffix == ".bag"
    store = get_typestore(Stores.ROS1_NOETIC if old else Stores.ROS2_HUMBLE)
    storage = rosbag2.StoragePlugin.MCAP if "mcap" in path.name else rosbag2.StoragePlugin.SQLITE3
    writer = rosbag1.Writer(path) if old else rosbag2.Writer(path, version=8, storage_plugin=storage)
    connections = {}
    with writer:
        for order, (topic, stamp_ns, (kind, fields)) in enumerate(messages):
            if topic not in connections:
                connections[topic] = writer.add_connection(topic, kind, typestore=store)
            stamp = store.types["builtin_interfaces/msg/Time"](*divmod(stamp_ns, 10**9))
            header = store.types["std_msgs/msg/Header"](*[order][:old], stamp, "camera")
            if kind == INFO:
                fields = fields | {"roi": store.types["sensor_msgs/msg/RegionOfInterest"](0, 0, 0, 0, False)}
            message = store.types[kind](header, **{n if old else n.lower(): v for n, v in fields.items()})
            serialise = store.serialize_ros1 if old else store.serialize_cdr
            writer.write(connections[topic], START_NS + order * STEP_NS // 2, serialise(message, kind))
    return path


def stereo(name="image_rect_color", make=image, k1=0.0, skew_ns=0):
    messages = [
        (f"/zed/{side}/camera_info", START_NS, info(side == "right", k1)) for side in ("left", "right")
    ]
    for shot in range(3):
        messages.append((f"/zed/left/{name}", START_NS + shot * STEP_NS, make(picture(shot))))
        messages.append((f"/zed/right/{name}", START_NS + shot * STEP_NS + skew_ns, make(picture(10 + shot))))
    return messages


def read_all(path, **settings):
    with closing(open_source(str(path), SourceSettings(**settings))) as source:
        return list(iter(source.read, None))


@pytest.mark.parametrize(("name", "make"), [("one.bag", image), ("sqlite", packed), ("mcap", image)])
def test_each_kind_of_bag_gives_its_views_times_and_rig(tmp_path, name, make):
    bag = write_bag(tmp_path / name, stereo(make=make))
    for path in (bag, *bag.glob("*.mcap"), *bag.glob("*.db3")):
        frames = read_all(path)
        expected = [[picture(shot), picture(10 + shot)] for shot in range(3)]
        np.testing.assert_array_equal([[frame.left, frame.right] for frame in frames], expected)
        assert [frame.time_s - START_NS / 1e9 for frame in frames] == pytest.approx([0, 0.05, 0.1], abs=1e-5)
        assert frames[0].rig.fx_px == RIG.fx_px and frames[0].rig.baseline_m == pytest.approx(0.063)


def test_a_bag_that_does_not_define_its_messages_is_read(tmp_path):
    [file] = write_bag(tmp_path / "humble", stereo()).glob("*.db3")
    with closing(sqlite3.connect(file)) as database, database:
        database.execute("DROP TABLE message_definitions")
        database.execute("UPDATE schema SET schema_version = 3")
    assert len(read_all(file)) == 3


def test_images_pair_by_stamp_whatever_their_order(tmp_path, capsys):
    *infos, left0, _, left1, right1, left2, right2 = stereo(make=packed, skew_ns=500_000)
    cut_short = (COMPRESSED, {"format": "png", "data": np.zeros(9, np.uint8)})
    damaged = [(topic, START_NS + 3 * STEP_NS, cut_short) for topic in (left0[0], right1[0])]
    frames = read_all(write_bag(tmp_path / "a.bag", [*infos, left0, left1, left2, right1, right2, *damaged]))
    np.testing.assert_array_equal([f.left for f in frames], [picture(1), picture(2)])
    np.testing.assert_array_equal([f.right for f in frames], [picture(11), picture(12)])
    assert "Left out 3 of the 7 images" in capsys.readouterr().err
    with pytest.raises(ToolkitError, match="synchronised"):
        read_all(write_bag(tmp_path / "b.bag", stereo(skew_ns=10_000_000)))


def test_the_topic_says_whether_the_lenses_apply(tmp_path):
    bag = write_bag(tmp_path / "a.bag", stereo("image_raw", k1=-0.1) + stereo(k1=-0.1)[2:])
    assert not read_all(bag)[0].rig.is_raw
    assert read_all(bag, topics=("zed/left/image_raw",))[0].rig.lenses[0].distortion[0] == -0.1


def test_one_topic_side_by_side_takes_a_given_calibration(tmp_path):
    bag = write_bag(
        tmp_path / "a.bag", [("/usb_cam/image_raw", 0, image(np.hstack([picture(0), picture(1)])))]
    )
    [frame] = read_all(bag, rig=RIG)
    assert (frame.right == picture(1)).all() and frame.time_s == 1_700_000_000.25
    with pytest.raises(ToolkitError, match="--calib"):
        read_all(bag)


@pytest.mark.parametrize(
    ("left", "its_info", "others"),
    [
        ("/z/left/image_rect_color", "/z/left", ["/z/left_raw/image_raw_color", "/z/left/image_rect_gray"]),
        ("/z/left/color/rect/image", "/z/left/color/rect", ["/z/left/color/raw/image", "/z/depth/depth"]),
        ("/s/left/image_raw/compressed", "/s/left", ["/s/rgb/image_raw"]),
        ("/d/infra1/image_rect_raw", "/d/infra1", ["/d/color/image_raw"]),
    ],
)
def test_the_usual_drivers_topics_are_found(left, its_info, others):
    def mirrored(topic):
        return topic.replace("left", "right").replace("infra1", "infra2")

    types = dict.fromkeys([left, *others], IMAGE)
    types |= {f"{folder}/camera_info": INFO for folder in (its_info, others[0].rpartition("/")[0])}
    types |= {mirrored(topic): kind for topic, kind in types.items()}
    assert (images := choose_images(types, (), raw=False)) == (left, mirrored(left))
    assert choose_infos(types, images) == (f"{its_info}/camera_info", f"{mirrored(its_info)}/camera_info")


def test_what_cannot_be_chosen_or_read_is_named(bt, tmp_path):
    second = [(topic.replace("zed", "rear"), *rest) for topic, *rest in stereo()]
    bag = write_bag(tmp_path / "two.bag", stereo() + second)
    assert "/rear/left/image_rect_color" in bt("stream", bag, ok=False).stderr
    assert "no images on /nose" in bt("stream", bag, "--topic", "/nose", ok=False).stderr
    swapped = ("--topic", "/zed/right/image_rect_color", "--topic", "/zed/left/image_rect_color")
    assert "no stereo calibration" in bt("stream", bag, *swapped, ok=False).stderr
    (tmp_path / "cut.bag").write_bytes(bag.read_bytes()[:50_000])
    (tmp_path / "text.db3").write_text("not a bag")
    for name in ("cut.bag", "text.db3"):
        assert f"{name} is no sound ROS bag" in bt("stream", name, ok=False).stderr


def test_encodings_keep_their_colours():
    def message(encoding, pixels, pad=0, big=0):
        rows = np.pad(np.ascontiguousarray(pixels).view(np.uint8).reshape(8, -1), ((0, 0), (0, pad)))
        sizes = {"height": 8, "width": 8, "step": rows.shape[1]}
        return SimpleNamespace(encoding=encoding, is_bigendian=big, data=rows.ravel(), **sizes)

    rgb = np.full((8, 8, 3), (200, 120, 40), np.uint8)
    mosaic = np.tile(np.uint8([[200, 120], [120, 40]]), (4, 4))
    for given in (
        message("rgb8", rgb, pad=5),
        message("bgr16", (rgb[..., ::-1].astype("u2") << 8).astype(">u2"), big=1),
        message("bayer_rggb8", mosaic),
        message("bayer_grbg16", mosaic[:, ::-1].astype("<u2") << 8),
        message("yuv422", cv2.cvtColor(rgb, cv2.COLOR_RGB2YUV_UYVY)),
        SimpleNamespace(format="bayer_rggb8; png compressed ", data=cv2.imencode(".png", mosaic)[1]),
    ):
        np.testing.assert_allclose(decode(given), rgb, atol=2)
    with pytest.raises(ToolkitError, match="32FC1"):
        decode(message("32FC1", rgb))


def test_a_real_raw_pair_is_rectified_as_by_its_factory_file(bt, tmp_path, campus):
    rig, views = campus
    left, right = views["outdoor", "raw"]
    messages = []
    for side, lens, view in zip(("left", "right"), rig.lenses, (left, right), strict=True):
        kind, fields = info(side == "right", rig=rig)
        fields |= {"D": np.array(lens.distortion), "K": lens.matrix.ravel()}
        fields["R"] = cv2.Rodrigues(np.array(lens.rotation))[0].ravel()
        messages += [(f"/{side}/camera_info", 1, (kind, fields)), (f"/{side}/image_raw", 1, image(view))]
    bag = write_bag(tmp_path / "mcap", messages)
    [frame] = read_all(bag)
    np.testing.assert_array_equal(
        rectify_pair(left, right, frame.rig).right, rectify_pair(left, right, rig).right
    )
    assert json.loads(bt("stream", bag).stdout)["problem"] is None
    assert "raw, not rectified" in bt("stream", bag, "--rectified", ok=False).stderr
