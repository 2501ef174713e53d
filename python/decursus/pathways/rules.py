"""Rules that assign any patient to a cluster."""

from dataclasses import dataclass, field
from typing import ClassVar

import numpy as np
from scipy.special import softmax

from decursus._arrays import Codes, Floats, Ints
from decursus._parallel import Jobs, run_blocks
from decursus.pathways import matrices
from decursus.pathways.facts import NO_CODES
from decursus.pathways.metric import DropDTW, require_finite
from decursus.pathways.sequences import Sequences
from decursus.pathways.thinning import SPARED, thinned
from decursus.pathways.views import View

_BLOCK_EVENTS = 16_000


@dataclass(frozen=True, eq=False)
class Lens:
    """Scores that are linear in the similarities to landmarks: `slopes` has a row for each."""

    view: View
    landmarks: Sequences
    slopes: Floats

    def scores(self, sequences: Sequences) -> Floats:
        """Return a row for each sequence."""
        return self.view.similarities(self.view.laid_out(sequences), self.landmarks) @ self.slopes


@dataclass(frozen=True, eq=False)
class Counts:
    """Scores that are linear in the roots of the counts of some types.

    Many-to-one matches make 4 sessions look much like 12, and no landmark holds an event that can
    come at any time.
    """

    codes: Codes
    slopes: Floats

    view: ClassVar[View] = View("repeats", DropDTW())

    def scores(self, sequences: Sequences) -> Floats:
        """Return a row for each sequence."""
        return np.sqrt(sequences.counts_of(self.codes)) @ self.slopes


@dataclass(frozen=True, eq=False)
class LandmarkRule:
    """Clusters' log-probabilities are sums of the lenses' scores. Format 1 saved this alone."""

    lenses: tuple[Lens, ...]
    intercepts: Floats

    def scores(self, sequences: Sequences) -> Floats:
        """Return a row for each sequence."""
        start = np.tile(self.intercepts, (len(sequences), 1))
        return sum((lens.scores(sequences) for lens in self.lenses), start)

    def assign(self, sequences: Sequences) -> tuple[Ints, Floats]:
        """Return each sequence's cluster and clarity."""
        return most_probable(self.scores(sequences))


@dataclass(frozen=True, eq=False)
class ScreenedRule(LandmarkRule):
    """The lenses see what `screened` leaves of a record, and the counts see all of it."""

    counts: Counts | None = None
    scattered: Codes = field(default_factory=lambda: NO_CODES)
    spared: int = SPARED

    def scores(self, sequences: Sequences) -> Floats:
        """Return a row for each sequence."""
        # Copies that a join has made would count in a record's length.
        sequences = sequences.without_duplicates()
        scores = super().scores(screened(sequences, self.scattered, self.spared))
        return scores + self.counts.scores(sequences) if self.counts else scores


def screened(sequences: Sequences, scattered: Codes, spared: int = SPARED) -> Sequences:
    """Return the events that are aligned."""
    return thinned(sequences.only(~np.isin(sequences.codes, scattered)), spared)


@dataclass(frozen=True, eq=False)
class NearestRule:
    """A patient joins the nearest centre."""

    metric: DropDTW
    centres: Sequences

    def assign(self, sequences: Sequences) -> tuple[Ints, Floats]:
        """Return each sequence's cluster and clarity."""
        distances = matrices.rectangular(self.metric.compiled(), sequences, self.centres)
        labels = distances.argmin(axis=1)
        require_finite(distances[np.arange(len(labels)), labels])
        return labels, silhouettes(distances, labels)


Rule = ScreenedRule | LandmarkRule | NearestRule


def assign_in_blocks(rule: Rule, sequences: Sequences, n_jobs: Jobs) -> tuple[Ints, Floats]:
    """Apply a rule to any number of sequences, in bounded memory."""
    blocks = sequences.blocks(_BLOCK_EVENTS)
    labels, clarity = np.empty(len(sequences), np.int64), np.empty(len(sequences))
    found = run_blocks(
        lambda block: rule.assign(sequences.take(block)), blocks, n_jobs, "Assigning"
    )
    for block, result in zip(blocks, found, strict=True):
        labels[block], clarity[block] = result
    return labels, clarity


def most_probable(scores: Floats) -> tuple[Ints, Floats]:
    """Return the likeliest cluster, and the lead of its probability over the next."""
    ranked = np.sort(np.pad(softmax(scores, axis=1), ((0, 0), (1, 0))), axis=1)
    return scores.argmax(axis=1), ranked[:, -1] - ranked[:, -2]


def silhouettes(distances: Floats, labels: Ints) -> Floats:
    """Return (b - a) / max(a, b), for the distances to the own cluster and the nearest other."""
    others, rows = np.array(distances.T, order="C"), np.arange(len(labels))
    own, others[labels, rows] = distances[rows, labels], np.inf
    other = others.min(axis=0)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(np.where(own < other, 1 - own / other, other / own - 1))
