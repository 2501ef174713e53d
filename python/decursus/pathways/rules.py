"""Rules that assign any patient to a cluster."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from decursus._arrays import Floats, Ints
from decursus._parallel import Jobs, run_blocks
from decursus.pathways import matrices
from decursus.pathways.metric import DropDTW, require_finite
from decursus.pathways.sequences import Sequences
from decursus.pathways.views import View

_BLOCK_EVENTS = 16_000


@dataclass(frozen=True, eq=False)
class Lens:
    """One view's share of a linear rule: `slopes` has a row for each landmark."""

    view: View
    landmarks: Sequences
    slopes: Floats


@dataclass(frozen=True, eq=False)
class LandmarkRule:
    """Clusters' log-probabilities are linear in a patient's similarities to landmarks."""

    lenses: tuple[Lens, ...]
    intercepts: Floats

    def assign(self, sequences: Sequences) -> tuple[Ints, Floats]:
        """Return each sequence's cluster and clarity."""
        scores = np.tile(self.intercepts, (len(sequences), 1))
        for lens in self.lenses:
            laid_out = lens.view.laid_out(sequences)
            scores += lens.view.similarities(laid_out, lens.landmarks) @ lens.slopes
        return most_probable(scores)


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


Rule = LandmarkRule | NearestRule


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
    is_own = labels[:, None] == np.arange(distances.shape[1])
    own, other = distances[is_own], np.where(is_own, np.inf, distances).min(axis=1)
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.nan_to_num(np.where(own < other, 1 - own / other, other / own - 1))
