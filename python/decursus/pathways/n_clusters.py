"""Choosing the level at which to cut a cohort, or one of its clusters."""

from dataclasses import dataclass
from operator import attrgetter

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist

from decursus._arrays import Floats, Ints, Singles
from decursus._privacy import HIDDEN, SMALLEST_SHOWN, WITHHELD, is_small
from decursus.pathways.methods.base import Candidate
from decursus.pathways.separation import Kind, Separation, Split
from decursus.pathways.stability import DISSOLVED, Resample, agreement

# Less merit than this is what a mixture finds in events that fall at random.
_INFORMATIVE = 0.05
_TINY_SHARE = 0.02
# A level does as well as the best with this share of its worth, or of its stability.
_AS_GOOD, _AS_STABLE = 0.8, 0.85
# This share will do for a level of separate groups.
_NEARLY = 0.75
# Worth varies by about this factor between samples of one cohort.
_NOISE = 1.1


@dataclass(frozen=True, eq=False)
class Level:
    """A candidate, with its stray patients placed and its unseparated clusters joined."""

    tried: int
    """The number of clusters before that."""
    candidate: Candidate
    labels: Ints
    splits: list[Split]
    jaccard: Floats
    """Each cluster's stability."""

    @property
    def stability(self) -> float:
        """The clusters' mean stability."""
        return float(self.jaccard.mean())

    @property
    def count(self) -> int:
        """The number of clusters."""
        return len(self.splits) + 1

    @property
    def separate(self) -> int:
        """The number of splits that divide separate groups."""
        return sum(split.kind == Kind.SEPARATE for split in self.splits)

    @property
    def others(self) -> int:
        """The number of splits that turn on one event or cut a continuum."""
        return len(self.splits) - self.separate

    @property
    def worth(self) -> float:
        """Merit times stability."""
        return self.candidate.merit * self.stability

    @property
    def is_real(self) -> bool:
        """Whether it has a split, and is both informative and reproducible."""
        tells = self.candidate.merit >= _INFORMATIVE and not self.candidate.by_chance
        informative = tells or self.separate > 0
        return self.count > 1 and informative and self.stability >= DISSOLVED


def levels_of(
    candidates: dict[int, Candidate], separation: Separation, resamples: list[Resample]
) -> list[Level]:
    """Judge the candidates. They, and each resample's labels, are keyed by their numbers."""
    levels, weights = [], separation.group.weights
    for tried, candidate in candidates.items():
        labels = without_strays(candidate.labels, separation.points, separation.group.weighed)
        labels, splits = _joined(labels, separation)
        others, count = [resample[tried] for resample in resamples], len(splits) + 1
        jaccard = agreement(labels, count, weights, others, count < tried).jaccard
        levels.append(Level(tried, candidate, labels, splits, jaccard))
    return levels


def choose_level(levels: list[Level], most: int) -> tuple[Level | None, str]:
    """Return the level to report, or None for a single cluster, and the reason in words."""
    if not (real := [level for level in levels if level.is_real]):
        return None, (
            "The data show no real clusters: no split was both informative and reproducible, "
            "so all patients are in one."
        )
    # Of levels that come to the same, the one that needed the least joining stands for all.
    real = list({(each.count, each.separate): each for each in real[::-1]}.values())[::-1]
    top = max(level.worth for level in real)
    best = min((each for each in real if each.worth >= _AS_GOOD * top), key=attrgetter("count"))
    reason = "no larger one did much better in fit, distinctness and bootstrap stability"
    # Variants are left to the subgroups, unless they tell much more.
    rivals = [each for each in real if not each.others and each.worth >= _NEARLY * top]
    start = max(rivals, key=attrgetter("worth"), default=best)
    # Merit favours few clusters, which is no reason to join groups that are separate.
    finer = [
        each
        for each in real
        if each.count > start.count
        and each.others <= start.others
        and each.jaccard.min() >= DISSOLVED
        and each.stability >= _AS_STABLE * start.stability
        # A joined level's stability cannot vouch for it, since resamples are joined to match it.
        and (each.worth >= _NEARLY * top or each.count == each.tried)
    ]
    finest = max([start, *finer], key=lambda level: level.separate - level.others)
    if finest is not best:
        best, reason = finest, "it told the most separate groups apart with the fewest other splits"
    while better := [each for each in real if _outdoes(each, best)]:
        best = max(better, key=attrgetter("worth"))
        reason = "it both fitted better and was more distinct than that with one cluster fewer"
    words = (
        f"Of the solutions with 2 to {levels[-1].tried} clusters that recurred in bootstrap "
        f"samples, that with {best.tried} was chosen because {reason}."
    )
    if best.count < best.tried:
        words += f" Joining clusters that were tiny or barely distinct left {best.count}."
    elif best.tried == most:
        words += " That is the most that were tried: raise max_clusters to look for more."
    return best, words


def _outdoes(level: Level, other: Level) -> bool:
    """Whether one cluster more adds worth and keeps the silhouette, unlike a cut in a group."""
    return (
        level.count == other.count + 1
        and level.worth > _NOISE * other.worth
        and level.candidate.silhouette >= other.candidate.silhouette
    )


def selection_table(levels: list[Level], chosen: Level | None, patients: Floats) -> pd.DataFrame:
    """Return `selection_`, given how many patients each member stands for."""
    sizes = [
        np.sort(np.bincount(level.candidate.labels, patients))[::-1].round().astype(int)
        for level in levels
    ]
    least = max(SMALLEST_SHOWN, _TINY_SHARE * patients.sum())
    columns = {
        "k": [level.tried for level in levels],
        "silhouette": [level.candidate.silhouette for level in levels],
        "stability": [level.stability for level in levels],
        "merit": [level.candidate.merit for level in levels],
        "sizes": [_sizes_in_words(each) for each in sizes],
        "tiny_clusters": [int((each < least).sum()) for each in sizes],
        "clusters": [level.count for level in levels],
        "separate": [level.separate for level in levels],
        "real": [level.is_real for level in levels],
        "chosen": [level is chosen for level in levels],
    }
    return pd.DataFrame(columns).astype({"real": bool, "chosen": bool})


def _sizes_in_words(sizes: Ints) -> str:
    """Beside a hidden size the largest is withheld, or the total would give it away."""
    words = [HIDDEN if is_small(size) else str(size) for size in sizes]
    return " ".join([WITHHELD, *words[1:]] if HIDDEN in words else words)


def without_strays(labels: Ints, points: Floats | Singles, patients: Ints) -> Ints:
    """Move the members of clusters of under 5 patients to the nearest other, and count from 0."""
    kept = np.flatnonzero(np.bincount(labels, patients) >= SMALLEST_SHOWN)
    if not len(kept):
        return np.zeros_like(labels)
    if (stray := ~np.isin(labels, kept)).any():
        membership = (labels == kept[:, None]) * patients
        centres = membership @ points / membership.sum(axis=1, keepdims=True)
        labels = np.where(stray, kept[cdist(points, centres).argmin(axis=1)], labels)
    return np.searchsorted(kept, labels)


def _joined(labels: Ints, separation: Separation) -> tuple[Ints, list[Split]]:
    """Join clusters that only lack a record and, beside separate groups, any slight split."""
    while splits := separation.splits(labels):
        weakest, any_separate = splits[0], splits[-1].kind == Kind.SEPARATE
        if not (weakest.unrecorded or (weakest.slight and any_separate)):
            break
        labels = np.where(labels == weakest.second, weakest.first, labels)
        labels = labels - (labels > weakest.second)
    return labels, splits
