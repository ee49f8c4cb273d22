"""Which pieces of wood share an id, on straight tubes whose answer is known."""

from dataclasses import dataclass, replace

import numpy as np
import pytest

from toolkit.camera.rig import zed_mini
from toolkit.positioning.branch import Branch, Cut, Status
from toolkit.positioning.trace.curve import Curve
from toolkit.positioning.trace.tracer import tube_branch
from toolkit.positioning.trace.tube import Tube
from toolkit.positioning.tracking.identity import MEMORY_S, Identities
from toolkit.positioning.tracking.motion import Motion
from toolkit.positioning.tracking.pieces import Piece, joined

LEFT = (-0.4, 0, 1.5), (-0.1, 0, 1.5)
RIGHT = (0.1, 0, 1.5), (0.4, 0, 1.5)


@dataclass(eq=False)
class Held:
    """As much of a track as its id depends on."""

    piece: Piece
    id: int | None = None


def wood(start_m, end_m, radii_m=(0.005, 0.005), rooted=False):
    axis_m, radius_m = np.linspace(start_m, end_m, 40), np.linspace(*radii_m, 40)
    curve = Curve(zed_mini().project(axis_m), np.full(40, 5.0), np.ones(40, bool))
    return Held(Piece(Tube(curve, axis_m, radius_m, axis_m[:, 2], np.zeros((40, 1))), axis_m, rooted))


def ids(*tracks):
    return [track.id for track in Identities().assign(tracks)]


@pytest.mark.parametrize("ends", [RIGHT, RIGHT[::-1], ((0.1, 0.02, 1.51), (0.4, 0.08, 1.53))])
def test_wood_that_runs_on_past_a_gap_is_one_branch(ends):
    assert ids(wood(*LEFT, rooted=True), wood(*ends)) == [1, 1]


@pytest.mark.parametrize(
    "other",
    [
        wood((0.1, 0, 1.7), (0.4, 0, 1.7)),
        wood((0.1, 0.06, 1.5), (0.4, 0.06, 1.5)),
        wood((-0.1, 0, 1.5), (0.1, 0.2, 1.5)),
        wood((-0.4, 0.012, 1.5), (-0.1, 0.012, 1.5)),
        wood((0.4, 0, 1.5), (0.7, 0, 1.5)),
        wood(*RIGHT, radii_m=(0.015, 0.015)),
        wood(*RIGHT, rooted=True),
    ],
    ids=["behind", "offset", "bent", "beside", "far", "thicker", "from a junction"],
)
def test_other_wood_is_not(other):
    assert ids(wood(*LEFT), other) == [1, 2]


def test_two_of_a_whorl_are_told_by_their_taper_or_parted_once_their_junctions_show():
    assert ids(wood(*LEFT[::-1], radii_m=(0.006, 0.003)), wood(*RIGHT, radii_m=(0.006, 0.003))) == [1, 2]
    identities, tracks = Identities(), [wood(*LEFT[::-1]), wood(*RIGHT)]
    assert [track.id for track in identities.assign(tracks)] == [1, 1]
    tracks[0].piece, tracks[1].piece = (wood(*ends, rooted=True).piece for ends in (LEFT[::-1], RIGHT))
    assert [track.id for track in identities.assign(tracks)] == [1, 2]


@pytest.mark.parametrize(("away_s", "number"), [(1.0, 1), (MEMORY_S + 0.1, 2)])
def test_dropped_wood_gets_its_id_back_where_the_camera_has_moved_it(away_s, number):
    identities = Identities()
    identities.remember(identities.assign([wood(*LEFT)]))
    identities.follow(Motion(shift_m=np.array([0, 0.1, -0.4])), away_s)
    [track] = identities.assign([wood((-0.4, 0.12, 1.1), (-0.1, 0.12, 1.1))])  # it has swayed by 2 cm
    assert track.id == number


def test_a_lost_track_gives_way_to_new_wood_in_its_place():
    identities, lost, new = Identities(), wood(*LEFT), wood((-0.4, 0.02, 1.5), (-0.1, 0.02, 1.5))
    identities.assign([lost])
    lost.piece = lost.piece.later(Motion(), 0.5)
    assert identities.assign([lost, new]) == [new] and new.id == lost.id


def test_joined_pieces_keep_the_oldest_cut_and_run_from_its_root():
    def measured(*ends):
        cut = Cut(np.array(ends[0]), np.array([1.0, 0, 0]), 10.0, 0.001)
        return replace(tube_branch(wood(*ends).piece.tube), cut=cut)

    root, tip = measured(*LEFT), measured((0.7, 0, 1.5), RIGHT[0])
    branch = joined([Branch(Status.NO_MATCH), root, tip])
    assert branch.cut is root.cut and branch.distance_m == pytest.approx(1.5)
    assert (
        branch.axis_m[[0, -1], 0] == pytest.approx([-0.4, 0.7]) and (np.diff(branch.axis_m[:, 0]) > 0).all()
    )
