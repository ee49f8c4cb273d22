"""Chooses train, val or test for the pairs that have no split yet."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence

from toolkit.base.errors import ToolkitError
from toolkit.datasets.records import SPLITS, Split, SplitRule
from toolkit.datasets.similar import near_duplicates
from toolkit.datasets.stored_pair import StoredPair

Burst = list[StoredPair]


def splits_named(name: str) -> tuple[Split, ...]:
    """The splits that a --split stands for."""
    if named := tuple(split for split in SPLITS if name in (split, "all")):
        return named
    raise ToolkitError(f"There is no split {name!r}: choose from {', '.join(SPLITS)} and all.")


def choose_splits(pairs: Sequence[StoredPair], rule: SplitRule) -> dict[str, Split]:
    """A split for each pair without one, by name. Groups and near duplicates stay together.

    Labelled pairs, unlabelled pairs and single views are each balanced on their own, so that the
    test split holds something to score.
    """
    chosen: dict[str, Split] = {}
    kinds: dict[Hashable, list[Burst]] = defaultdict(list)
    for burst in _bursts(pairs):
        labelled = any(pair.outlines_path("left").exists() for pair in burst)
        kinds[labelled, burst[0].is_stereo].append(burst)
    for bursts in kinds.values():
        bursts.sort(key=lambda b: hashlib.sha256(f"{rule.seed}{b[0].record.digests}".encode()).digest())
        for burst, split in zip(bursts, _balance(bursts, rule), strict=True):
            chosen |= {pair.name: split for pair in burst if pair.split is None}
    return chosen


def _bursts(pairs: Sequence[StoredPair]) -> list[Burst]:
    """The pairs, joined wherever they share a group or are near duplicates."""
    parents = list(range(len(pairs)))

    def root(index: int) -> int:
        while parents[index] != index:
            parents[index] = parents[parents[index]]
            index = parents[index]
        return index

    firsts: dict[str, int] = {}
    links = [(firsts.setdefault(p.record.group, i), i) for i, p in enumerate(pairs) if p.record.group]
    links += near_duplicates(pairs, [i for i, pair in enumerate(pairs) if pair.split is None])
    for first, second in links:
        parents[root(second)] = root(first)
    bursts: dict[int, Burst] = defaultdict(list)
    for index, pair in enumerate(pairs):
        bursts[root(index)].append(pair)
    return list(bursts.values())


def _balance(bursts: Sequence[Burst], rule: SplitRule) -> list[Split]:
    shares: dict[Split, float] = {"train": 1 - rule.val - rule.test, "val": rule.val, "test": rule.test}
    wanted = [split for split in SPLITS if shares[split] > 1e-9]
    splits: dict[int, Split] = {}
    overall: Counter[Split] = Counter()
    at_distance: dict[float | None, Counter[Split]] = defaultdict(Counter)
    members: dict[float | None, list[int]] = defaultdict(list)

    def give(index: int, split: Split) -> None:
        splits[index] = split
        overall[split] += len(bursts[index])
        at_distance[bursts[index][0].set_distance_m][split] += len(bursts[index])

    def guarantee(split: Split, counts: Counter[Split], candidates: Sequence[int]) -> None:
        free = [index for index in candidates if index not in splits]
        if split in wanted and not counts[split] and free:
            pick = max if split == "train" else min
            give(pick(free, key=lambda index: len(bursts[index])), split)

    for index, burst in enumerate(bursts):
        members[burst[0].set_distance_m].append(index)
        if held := [pair.split for pair in burst if pair.split]:
            give(index, held[0])
    for distance_m, indices in members.items():
        if len(indices) > 1:
            guarantee("test", at_distance[distance_m], indices)
    for split in ("test", "train", "val"):
        guarantee(split, overall, range(len(bursts)))
    for distance_m, indices in members.items():
        for index in (index for index in indices if index not in splits):
            tallies = (overall, at_distance[distance_m])
            due = {
                s: sum(shares[s] * (t.total() + len(bursts[index])) - t[s] for t in tallies) for s in wanted
            }
            give(index, max(due, key=due.__getitem__))
    return [splits[index] for index in range(len(bursts))]
