"""Puts simulated pairs into a data set."""

from collections.abc import Sequence
from dataclasses import asdict, dataclass
from pathlib import Path

from toolkit.base import console
from toolkit.base.threads import in_threads
from toolkit.camera.rig import StereoRig
from toolkit.datasets.simulator.shot import Shot, check_request, simulate
from toolkit.datasets.store import Dataset

DISTANCES_M = (1.0, 1.5, 2.0)
_USER_STREAM = 1


@dataclass(frozen=True)
class Order:
    """One pair to make. `batch` holds the indices that the command which ordered it set out to make."""

    name: str
    seed: tuple[int, ...]
    distance_m: float
    kind: str | None = None
    hard: bool = False
    split: str | None = None
    batch: tuple[int, int] | None = None

    def shoot(self, rig: StereoRig | None) -> Shot:
        return simulate(self.seed, distance_m=self.distance_m, kind=self.kind, rig=rig, hard=self.hard)


def fill(dataset: Dataset, orders: Sequence[Order], rig: StereoRig | None = None) -> None:
    shots = in_threads(lambda order: order.shoot(rig), orders)
    for order, shot in console.track(shots, "Simulating", len(orders)):
        assert shot.occlusion is not None
        dataset.add(
            shot.left,
            shot.right,
            shot.rig,
            name=order.name,
            set_distance_m=shot.distance_m,
            split=order.split,
            tags={"source": "simulator", "scene": shot.kind, "difficulty": "hard" if order.hard else "usual"},
            outlines=shot.outlines,
            references=shot.references,
            disparity_px=shot.disparity_px,
            layers={"occlusion": shot.occlusion, "instances": shot.instances},
            capture={"simulator": asdict(order), "row_offset_px": shot.row_offset_px},
        )


def add_simulated(
    path: Path,
    count: int,
    seed: int = 0,
    *,
    distances_m: Sequence[float] = DISTANCES_M,
    kind: str | None = None,
    hard: bool = False,
    rig: StereoRig | None = None,
) -> int:
    """Adds `count` pairs that the set does not hold yet, and gives the number added.

    Each seed is an endless series of scenes, and a set takes up a series where it left off. After an
    interruption, the same call adds only the pairs that are still missing.
    """
    for distance_m in distances_m:
        check_request(distance_m, kind, rig)
    dataset = Dataset.create(path)

    def order(index: int, batch: tuple[int, int]) -> Order:
        distance_m = distances_m[index % len(distances_m)]
        return Order(
            f"sim-{seed}-{index:05d}", (seed, index, _USER_STREAM), distance_m, kind, hard, batch=batch
        )

    with dataset.locked():
        made = [(pair.record.capture or {}).get("simulator") for pair in dataset.pairs()]
        series = [entry for entry in made if entry and entry["seed"][::2] == [seed, _USER_STREAM]]
        last = max(series, key=lambda entry: entry["seed"][1], default=None)
        first = last["seed"][1] + 1 if last else 0
        batch = (first, first + count)
        if last and (last["kind"], last["hard"]) == (kind, hard):
            start, stop = last["batch"]
            if first < stop and stop - start == count:
                console.note(f"Resuming: {first - start} of these {count} pairs are there already.")
                batch = (start, stop)
        fill(dataset, [order(index, batch) for index in range(first, batch[1])], rig)
    return batch[1] - first
