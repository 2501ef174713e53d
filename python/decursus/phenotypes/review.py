"""Which charts to review next, drawn with recorded probabilities."""

from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd

from decursus._arrays import Floats, Ints
from decursus._parallel import Jobs
from decursus._stats import from_then_on
from decursus.data.code_matching import Patterns, matches, require_match, spelt_out
from decursus.data.periods import UNLABELLED, Periods
from decursus.errors import InputError
from decursus.phenotypes.panel import Panel
from decursus.phenotypes.samgep import SAMGEP
from decursus.phenotypes.training import Seed, check_periods, patients_by_label, seed_of, shuffled

STRATEGIES = ("informative", "balanced", "random")
FORMS = {
    "onset": ("label", "onset"),
    "interval": ("label", "onset_from", "onset_to"),
    "episodes": ("label", "start", "end"),
    "status": ("label",),
    "periods": ("label",),
}
# The share of the probability that is spread evenly, which bounds every weight.
_EVEN = 0.3
_FEWEST_OF_EACH = 3


def review(
    periods: Periods,
    n: int = 50,
    *,
    target: Patterns | None = None,
    anchor: Patterns | None = None,
    strategy: str = "informative",
    form: str | None = None,
    random_state: Seed = 0,
    n_jobs: Jobs = None,
) -> pd.DataFrame:
    """Draw unlabelled patients for chart review, as a sheet to fill in.

    Parameters
    ----------
    periods : Periods
        The cohort, with the labels of any earlier rounds.
    n : int, default 50
        The number of charts.
    target : str or list of str, optional
        The condition's own codes; end one with * for a prefix. They guide the draw until there
        are labels enough for a model.
    anchor : str or list of str, optional
        The same, as `SAMGEP` takes them. A model then guides every round, the first included.
    strategy : {"informative", "balanced", "random"}
        "informative" favours the charts that should teach the most, and spreads the draw from
        the least to the most likely cases. "balanced" only spreads it, so all patients have the
        same probability. "random" is a simple random sample.
    form : {"onset", "interval", "episodes", "status", "periods"}, optional
        The columns to fill in. The default is "onset" if the periods are of an onset phenotype,
        and otherwise "episodes".
    random_state : int or numpy.random.Generator, default 0
        Decides the draw.
    n_jobs : int, optional
        Threads. None is every core.

    Returns
    -------
    pandas.DataFrame
        `id`, the span to review, blank columns for the labels, `round` and
        `sampling_probability`. `read_labels` reads it back. The rows are in random order, so the
        review may stop at any of them.

    Examples
    --------
    >>> periods = dc.simulate_phenotypes(100, n_labelled=0, n_features=10).periods
    >>> len(dc.review(periods, 20, target="target"))
    20
    """
    check_periods(periods)
    form = form or usual_form(periods)
    for name, value, choices in (("strategy", strategy, STRATEGIES), ("form", form, FORMS)):
        if value not in choices:
            raise InputError(f"{name} must be one of {', '.join(choices)}, not {value!r}.")
    left = ~periods.labelled
    if not isinstance(n, Integral) or not 1 <= n <= left.sum():
        raise InputError(
            f"Cannot draw {n!r} charts: {left.sum():,} patients are unlabelled. "
            "Ask for a whole number from 1 to that."
        )
    number = int(periods.sampling[1].max()) + 1
    rng = np.random.default_rng([seed_of(random_state), number])
    order = shuffled(periods, int(rng.integers(2**63)))
    order, merit = order[left[order]], np.ones(len(periods))
    coded = _target_counts(periods, target)
    if strategy != "random":
        model = SAMGEP(anchor=anchor, cv=0, random_state=random_state, n_jobs=n_jobs)
        risk, doubt = _outlook(periods, coded, model)
        order = order[np.argsort(risk[order], kind="stable")]
        if strategy == "informative":
            merit = _EVEN + (1 - _EVEN) * doubt / (doubt[order].mean() or 1)
    chances = inclusion_probabilities(merit[order], n)
    # Systematic sampling: exactly n patients, each with exactly their probability.
    drawn = np.searchsorted(np.cumsum(chances)[:-1], rng.random() + np.arange(n), "right")
    drawn = rng.permutation(drawn)
    return _sheet(periods.take(order[drawn]), form, number, chances[drawn])


def usual_form(periods: Periods) -> str:
    """Return the form that records whole histories in the fewest cells."""
    return "onset" if periods.onset else "episodes"


def inclusion_probabilities(merit: Floats, n: int) -> Floats:
    """Return probabilities that add up to `n`, in proportion to the merit but at most 1."""
    falling = np.sort(merit)[::-1]
    scales = (n - np.arange(n)) / from_then_on(falling)[:n]
    return np.minimum(merit * scales[np.argmax(scales * falling[:n] <= 1 + 1e-12)], 1)


def _target_counts(periods: Periods, target: Patterns | None) -> Floats:
    """Return the number of periods in which each patient has the target code."""
    patterns = spelt_out(periods.rules.start if target is None else target, periods.features)
    if target is not None:
        require_match(periods.features, patterns, "as the target")
    columns = periods.values[:, np.flatnonzero(matches(periods.features, patterns))]
    coded = (columns > 0).sum(axis=1) > 0
    return np.add.reduceat(coded, periods.offsets[:-1], dtype=np.float64)


def _outlook(periods: Periods, coded: Floats, model: SAMGEP) -> tuple[Floats, Floats]:
    """Return what ranks each patient's risk, and the likely size of the surprise in their chart."""
    if min(patients_by_label(periods)) < _FEWEST_OF_EACH or periods.labelled.sum() < 10:
        if model.anchor is None:
            lengths = periods.lengths
            return coded + lengths / (lengths.max() + 1), np.sqrt(coded + 0.05 * lengths)
        periods = periods.with_labels(np.full(len(periods.labels), UNLABELLED))

    def sums(panel: Panel, _: slice) -> Floats:
        chance = model.model_.posterior(panel, False).probability
        return np.add.reduceat([chance, chance * (1 - chance)], panel.offsets[:-1], axis=1)

    blocks = model.fit(periods).model_.map_blocks(sums, periods, model.n_jobs)
    risk, variance = np.hstack(list(blocks))
    return risk, np.sqrt(variance.clip(0))


def _sheet(drawn: Periods, form: str, number: int, chances: Floats) -> pd.DataFrame:
    """Return the sheet to fill in. It shows no prediction, which would sway the reviewer."""
    each: Ints = drawn.lengths if form == "periods" else np.ones(len(drawn), np.int64)
    ids = drawn.ids.repeat(each)
    columns: dict[str, Any] = {"id": ids}
    if form == "periods":
        columns["period"] = drawn.periods
        first = last = drawn.periods
    else:
        first, last = drawn.periods[drawn.offsets[:-1]], drawn.periods[drawn.offsets[1:] - 1]
    columns["review_from"] = drawn.start_times(ids, first)
    columns["review_before"] = drawn.start_times(ids, last + 1)
    columns |= {name: np.full(len(ids), None) for name in FORMS[form]}
    return pd.DataFrame(columns | {"round": number, "sampling_probability": chances.repeat(each)})
