"""Puts RGB-D frames of simulated broadleaf trees into a data set, split by tree."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from functools import lru_cache
from itertools import count as count_from
from itertools import islice
from pathlib import Path

from toolkit.base import console
from toolkit.base.threads import in_threads
from toolkit.camera.rgbd import d435
from toolkit.camera.rig import StereoRig
from toolkit.datasets.records import SIMULATOR, SPLITS
from toolkit.datasets.rgbd import FORM, NOVELTY, SEEN, UNSEEN, wood_layers
from toolkit.datasets.simulator.forms import FORMS
from toolkit.datasets.simulator.grove import HELICES, Grove
from toolkit.datasets.simulator.shot import check_request
from toolkit.datasets.store import Dataset

_USER_STREAM = 3
_SEEN, _HELD_OUT = ([name for name, form in FORMS.items() if form.held_out == held] for held in (False, True))
_TURNS = (*_SEEN[:3], _HELD_OUT[0], *_SEEN[3:6], _HELD_OUT[1], _SEEN[6])
# Six has no factor in common with the seven seen forms, so each form fills every split alike.
_SPLIT_TURNS = ("train", "val", "test", "train", "train", "train")


@dataclass(frozen=True)
class WoodOrder:
    """View `view` of the `views` of a tree, whose seed is the user's, its number and a stream.

    batch: the first tree and the number of frames of the command that ordered it.
    """

    seed: tuple[int, int, int]
    form: str
    split: str
    view: int
    views: int
    batch: tuple[int, int]

    @property
    def tree(self) -> str:
        return f"{self.form}-{self.seed[0]}-{self.seed[1]:04d}"

    @property
    def name(self) -> str:
        return f"{self.tree}-{self.view:03d}"


def plan_frames(
    seed: int, batch: tuple[int, int], views: int, splits: Sequence[str], stream: int = _USER_STREAM
) -> list[WoodOrder]:
    """The frames of a batch, of the trees that belong to `splits`. Held-out forms are all test trees."""

    def orders() -> Iterator[WoodOrder]:
        for tree in count_from(batch[0]):
            lap, form = tree // len(_TURNS), _TURNS[tree % len(_TURNS)]
            split = "test"
            if form in _SEEN:
                split = _SPLIT_TURNS[(lap * len(_SEEN) + _SEEN.index(form)) % len(_SPLIT_TURNS)]
            for view in range(views if split in splits else 0):
                yield WoodOrder((seed, tree, stream), form, split, view, views, batch)

    return list(islice(orders(), batch[1]))


def fill_wood(dataset: Dataset, orders: Sequence[WoodOrder], rig: StereoRig, bare: bool = True) -> None:
    grove = lru_cache(maxsize=16)(Grove)
    views = in_threads(lambda o: grove(o.form, o.seed).view(o.view, o.views, rig, bare), orders)
    for order, view in console.track(views, "Simulating", len(orders)):
        layers = wood_layers(view.depth_m, view.wood_m, view.hidden)
        novelty = UNSEEN if FORMS[order.form].held_out else SEEN
        dataset.add(
            view.image,
            rig=rig,
            name=order.name,
            group=order.tree,
            split=order.split,
            tags={"source": SIMULATOR, "scene": "wood", FORM: order.form, NOVELTY: novelty},
            layers=layers if view.bare is None else layers | {"bare": view.bare},
            capture={"grove": asdict(order), "pose": view.pose.tolist()},
        )


def add_wood(
    path: Path,
    count: int,
    seed: int = 0,
    *,
    views: int | None = None,
    splits: Sequence[str] = SPLITS,
    rig: StereoRig | None = None,
    bare: bool = True,
) -> int:
    """Adds `count` frames of new trees and gives the number added. It resumes as `add_simulated` does.

    views: frames a tree; by default one from each flight, or fewer so that all nine forms appear.
    """
    check_request(None, None, rig)
    views = views or min(max(count // len(FORMS), 1), len(HELICES))
    dataset = Dataset.create(path)
    with dataset.locked():
        made = [(pair.record.capture or {}).get("grove") for pair in dataset.pairs()]
        series = [entry for entry in made if entry and entry["seed"][::2] == [seed, _USER_STREAM]]
        last = max(series, key=lambda entry: entry["seed"][1], default=None)
        orders = plan_frames(seed, (last["seed"][1] + 1 if last else 0, count), views, splits)
        if last and (last["batch"][1], last["views"]) == (count, views):
            earlier, names = plan_frames(seed, (last["batch"][0], count), views, splits), set(dataset.names())
            missing = [order for order in earlier if order.name not in names]
            if 0 < len(missing) == count - sum(entry["batch"] == last["batch"] for entry in series):
                console.note(f"Resuming: {count - len(missing)} of these {count} frames are there already.")
                orders = missing
        fill_wood(dataset, orders, (rig or d435()).as_rectified(), bare)
    return len(orders)
