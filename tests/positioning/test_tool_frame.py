import numpy as np
import pytest

from toolkit.base.errors import ToolkitError
from toolkit.positioning.branch import Branch, Cut, Status
from toolkit.positioning.tool_frame import read_tool_frame

QUARTER_TURN = [[0, -1, 0, 0.1], [1, 0, 0, 0], [0, 0, 1, -0.5], [0, 0, 0, 1]]


@pytest.mark.parametrize(
    "text",
    [
        str(QUARTER_TURN),
        f'{{"Matrix": {QUARTER_TURN}}}',
        "translation_m: [1e-1, 0, -0.5]\nrotation: [[0, -1, 0], [1, 0, 0], [0, 0, 1]]",
        "\ufefftranslation_m: [0.1, 0, -0.5]\r\nquaternion_xyzw: [0, 0, 0.707, 0.707]\r\n",
    ],
)
def test_every_form_moves_points_and_turns_directions(tmp_path, text):
    (tmp_path / "tool.yaml").write_bytes(text.encode())
    cut = Cut(np.array([1.0, 0, 2]), np.array([1.0, 0, 0]), 10, 0.001)
    branch = Branch(Status.OK, 2.0, axis_m=np.array([[1.0, 0, 2], [2, 0, 2]]), cut=cut)
    moved = branch.transformed(read_tool_frame(tmp_path / "tool.yaml"))
    assert moved.cut.point_m == pytest.approx([0.1, 1, 1.5])
    assert moved.cut.direction == pytest.approx([0, 1, 0])
    assert moved.axis_m[1] == pytest.approx([0.1, 2, 1.5])
    assert moved.distance_m == 2.0


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("translation_m: [0, 120, 400]", "metres"),
        ("translation_m: [0,1, 0, 0,4]", "3 numbers"),
        ("translation: [0, 0, 1]", "translation_m"),
        ("translation_m: [0, 0, 0]\nrotation: [[-1, 0, 0], [0, 1, 0], [0, 0, 1]]", "mirrors"),
        ("translation_m: [0, 0, 0]\nquaternion_xyzw: [0, 0, 0, 0]", "length 1"),
        (str(np.transpose(QUARTER_TURN).tolist()), "last column"),
        ("", "no camera-to-tool"),
    ],
)
def test_a_wrong_transform_is_refused(tmp_path, text, cause):
    (tmp_path / "tool.yaml").write_text(text)
    with pytest.raises(ToolkitError, match=cause):
        read_tool_frame(tmp_path / "tool.yaml")
