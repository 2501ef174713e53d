"""What Cox and multinomial regression share: the design matrix, the fit and Wald's intervals."""

from collections.abc import Callable
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtr

from decursus._arrays import Bools, Floats, Ints
from decursus._stats import ratio
from decursus.errors import InputError
from decursus.pathways.compare.inputs import as_covariate

Z_95 = NormalDist().inv_cdf(0.975)
# Per patient. It keeps an estimate finite where the data do not, and is too weak to move any other.
_RIDGE = 1e-12
# An estimate that owes more than this share of its precision to the ridge is left blank.
_UNBOUNDED = 1e-3
_NEWTON_STEPS = 200
_MOST_COLUMNS = 200


class NotEstimableError(InputError):
    """The covariates allow no regression."""


class Likelihood(NamedTuple):
    """A log likelihood at some coefficients, with its gradient and its negative Hessian."""

    value: float
    score: Floats
    information: Floats


class Term(NamedTuple):
    """A covariate: a number, with the level "", or each patient's position among its levels."""

    name: str
    levels: list[str]
    values: Floats | Ints


def terms_of(covariates: pd.DataFrame, usable: Bools, pooled: bool) -> tuple[list[Term], Bools]:
    """Return the covariates that vary among the usable patients who have them all, and those.

    A covariate that nobody has is ignored. Rare levels may be `pooled`.
    """
    found = []
    for name, column in covariates.items():
        codes, levels = as_covariate(column, pooled)
        known = ~np.isnan(codes) if levels == [""] else codes >= 0
        if (known & usable).any():
            found.append((Term(str(name), levels, codes), known))
    complete = np.logical_and.reduce([usable, *(known for _, known in found)])
    terms = []
    for (name, levels, values), _ in found:
        values = values[complete]
        if levels != [""]:
            present, values = np.unique(values, return_inverse=True)
            levels = [levels[at] for at in present]
        if len(values) and np.ptp(values):
            terms.append(Term(name, levels, values))
    return terms, complete


def design_matrix(terms: list[Term], patients: int) -> tuple[Floats, Floats]:
    """Return the centred columns, shape (patients, columns), and what each was divided by.

    A number is one column. Levels have one each, but for the first, which is their reference.
    """
    if sum(max(len(term.levels) - 1, 1) for term in terms) > _MOST_COLUMNS:
        widest = max(terms, key=lambda term: len(term.levels))
        raise NotEstimableError(
            f"A regression takes up to {_MOST_COLUMNS} numbers and levels. Give fewer covariates, "
            f"or group the levels of {widest.name!r}."
        )
    columns: list[Floats] = []
    scales: list[float] = []
    for _, levels, values in terms:
        own = [values] if levels == [""] else [values == at for at in range(1, len(levels))]
        scales += [float(values.std()) if levels == [""] else 1.0] * len(own)
        columns += [(each - each.mean()) / scales[-1] for each in own]
    return np.reshape(columns, (len(columns), patients)).T, np.array(scales)


def maximum_likelihood(
    likelihood: Callable[[Floats], Likelihood],
    size: int,
    patients: int,
    scatter: Callable[[Floats], Floats] | None,
) -> tuple[Floats, Floats]:
    """Return the coefficients, by Newton's method, and their errors. NaN where they are unbounded.

    `scatter` sums the outer products of the patients' scores, for a robust (sandwich) variance.
    """
    ridge, at = _RIDGE * max(patients, 100), np.zeros(size)
    found, length = likelihood(at), 1.0
    for _ in range(_NEWTON_STEPS):
        variance = np.linalg.inv(found.information + ridge * np.eye(size))
        score = found.score - ridge * at
        step = variance @ score
        if abs(step @ score) < _UNBOUNDED * ridge:
            break
        step *= length / max(np.abs(step).max() / 3, 1)
        with np.errstate(all="ignore"):
            trial = likelihood(at + step)
        if trial.value >= found.value - 1e-9 * abs(found.value) - 1e-6:
            at, found, length = at + step, trial, 1.0
        else:
            length /= 2
    bounded = np.abs(np.diag(variance)) * ridge < _UNBOUNDED
    if scatter is not None:
        variance = variance @ scatter(at) @ variance
    errors = np.sqrt(np.abs(np.diag(variance)))
    return np.where(bounded, at, np.nan), np.where(bounded, errors, np.nan)


def wald_columns(name: str, p_name: str, logs: Floats, errors: Floats) -> dict[str, Floats]:
    """Return ratios, their 95% intervals and their p-values, from their logarithms."""
    with np.errstate(over="ignore"):
        return {
            name: np.exp(logs),
            f"{name}_low": np.exp(logs - Z_95 * errors),
            f"{name}_high": np.exp(logs + Z_95 * errors),
            p_name: 2 * ndtr(-ratio(np.abs(logs), errors)),
        }
