"""Which of a ROS bag's topics are the stereo camera."""

import re
from collections.abc import Mapping, Sequence

from toolkit.base.errors import ToolkitError

IMAGE, COMPRESSED, INFO = (f"sensor_msgs/msg/{name}" for name in ("Image", "CompressedImage", "CameraInfo"))

# What drivers call the two cameras: most, Kalibr's and EuRoC's, and a RealSense's.
_SIDES = (("left", "right"), ("Left", "Right"), ("cam0", "cam1"), ("infra1", "infra2"))
_NO_VIEW = re.compile("depth|disparity|confidence", re.IGNORECASE)
_VARIANT = re.compile(r"[/_](image|raw|rect|rectified|color|colour|gray|grey|mono|compressed)(?![a-z])")


def is_rectified(topic: str) -> bool:
    """By ROS's convention, as in image_rect_color; a RealSense's image_rect_raw is rectified too."""
    return re.search(r"(?<![a-z])rect(ified)?(?![a-z])", topic.lower()) is not None


def choose_images(types: Mapping[str, str], asked: Sequence[str], raw: bool) -> tuple[str, ...]:
    """The left and right topics, or one with both side by side. `types` has each topic's message type.

    Of one camera's several kinds of image, it takes raw ones if `raw`, else rectified; then colour.
    """
    images = sorted(topic for topic, kind in types.items() if kind in (IMAGE, COMPRESSED))
    listed = f"Its image topics are: {', '.join(images)}." if images else "It has no image topics."
    if asked:
        named = {topic.lstrip("/"): topic for topic in images}
        chosen = tuple(named.get(topic.lstrip("/"), "") for topic in asked)
        if not all(chosen):
            raise ToolkitError(f"It has no images on {asked[chosen.index('')]}. {listed}")
        if len(chosen) > 2 or len(set(chosen)) < len(chosen):
            raise ToolkitError("Give two topics, left then right, or one that holds both side by side.")
        return _pairs(chosen[:1], images)[0] if len(chosen) == 1 and _pairs(chosen, images) else chosen
    views = [topic for topic in images if not _NO_VIEW.search(topic)]
    whole = [(t,) for t in views if not any(word in t for side in _SIDES for word in side)]
    choices = _pairs(views, views) or [one for one in whole if "stereo" in one[0]] or whole
    if len({_VARIANT.sub("", topics[0]) for topics in choices}) != 1:
        fix = " Choose with --topic LEFT --topic RIGHT." if images else ""
        raise ToolkitError(f"It does not hold exactly one stereo camera. {listed}{fix}")

    def rank(topics: tuple[str, ...]) -> tuple[bool, ...]:
        grey = re.search("gr[ae]y|mono", topics[0]) is not None
        return is_rectified(topics[0]) == raw, grey, "color" not in topics[0], types[topics[0]] != IMAGE

    return min(choices, key=rank)


def choose_infos(types: Mapping[str, str], images: Sequence[str]) -> tuple[str, ...] | None:
    """The left and right camera_info topics of the chosen images, if the bag has both."""
    infos = [topic for topic, kind in types.items() if kind == INFO]
    if len(images) == 1:
        pairs = _pairs(infos, infos)
        fitting = [pair for pair in pairs if ("raw" in pair[0]) != is_rectified(images[0])] or pairs
        return fitting[0] if len(fitting) == 1 else None
    above = ([info for info in infos if image.startswith(info.rpartition("/")[0] + "/")] for image in images)
    left, right = (max(candidates, key=len, default=None) for candidates in above)
    return (left, right) if left and right and left != right else None


def _pairs(lefts: Sequence[str], among: Sequence[str]) -> list[tuple[str, ...]]:
    """Each of `lefts` that names a left camera, with the topic that differs only in naming the right."""
    swapped = ((topic, topic.replace(left, right)) for topic in lefts for left, right in _SIDES)
    return [pair for pair in swapped if pair[0] != pair[1] and pair[1] in among]
