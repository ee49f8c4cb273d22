"""A segmentor's outlines for a person to correct."""

from toolkit.annotations.outline import Outline
from toolkit.base import defaults
from toolkit.camera.alignment import PairError
from toolkit.camera.pair import prepare_pair
from toolkit.datasets.records import View
from toolkit.datasets.stored_pair import StoredPair
from toolkit.positioning.scene import Scene
from toolkit.positioning.trace.settings import TraceSettings
from toolkit.segmentation.segmentor import Segmentor


def suggest(segmentor: Segmentor, pair: StoredPair, view: View) -> list[Outline]:
    """In a calibrated pair's left view, stereo first removes what is far away or flat."""
    image = pair.image(view)
    found = segmentor(image)
    if view != "left" or not pair.is_stereo or pair.rig is None:
        return found
    try:
        rectified = prepare_pair(image, pair.image("right"), pair.rig)
    except PairError:
        return found
    return Scene(rectified, TraceSettings()).screen(found, defaults.REACH_M)
