"""The estimator that dates a phenotype."""

import warnings
from dataclasses import fields, replace
from itertools import compress
from numbers import Integral
from os import PathLike
from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from decursus._arrays import Bools
from decursus._estimator import Estimator, settings_to_save
from decursus._parallel import Jobs, count_threads, one_blas_thread
from decursus._privacy import SMALLEST_SHOWN
from decursus._wording import listed
from decursus.data.code_matching import Patterns, are_named, as_patterns
from decursus.data.events import Events
from decursus.data.ids import match_ids
from decursus.data.labels import Labels, as_onset
from decursus.data.periods import Periods
from decursus.errors import InputError
from decursus.io.labels import read_labels
from decursus.io.tables import Source
from decursus.persistence import model_file
from decursus.phenotypes.corrected_curves import CurveCorrection
from decursus.phenotypes.curves import cohort_curves
from decursus.phenotypes.drift import check_drift, drift_table, sample_features
from decursus.phenotypes.explain import explain_patient
from decursus.phenotypes.fitting import (
    FitRecord,
    Fitting,
    PhenotypeSettings,
    fit_folds,
    held_out_predictions,
)
from decursus.phenotypes.groups import Groups
from decursus.phenotypes.model import NO_CURVES, PhenotypeModel
from decursus.phenotypes.predict import (
    Predictions,
    dated_events,
    draw_states,
    draws_by_patient,
    draws_by_period,
    with_events,
)
from decursus.phenotypes.saved import UNSAVED, SavedPhenotype
from decursus.phenotypes.training import Seed, Training, check_periods, labels_or_weights, seed_of
from decursus.phenotypes.transport import (
    SEEN,
    Site,
    Transport,
    UntestableError,
    fingerprint,
)
from decursus.phenotypes.validation import Validation
from decursus.phenotypes.weighting import Sampling

_SAVED_ATTRIBUTES = ("onset_", "penalty_", "r_", "alpha_")


class SAMGEP(Estimator):
    """Predict when each patient had a condition, from codes and a few labelled patients.

    Parameters
    ----------
    method : {"auto", "paper"}
        "auto" needs fewer labels and is calibrated. "paper" is the published method.
    onset : bool, default False
        Whether the condition lasts once it has begun. Periods that were read with onset dates or
        with `onset=True` imply it.
    embeddings : pandas.DataFrame, optional
        Vectors for the features, in rows or columns by name. Otherwise they are learned.
    anchor : str or list of str, optional
        The condition's own codes; end one with * for a prefix. The unlabelled patients then
        teach the model too. With no labels at all, the model rests on the anchor alone, and has
        no accuracy and no curves.
    dimensions : int, default 10
        The length of learned embeddings, for the paper's method.
    penalty : float, optional
        The paper's lambda, on the feature weights. None cross-validates it.
    r : float, optional
        From 0 to 1: the share of the residuals' autocorrelation to use. None lets the fit choose.
    alpha : float, optional
        From 0 to 1: the share of the semi-supervised prediction. None cross-validates it.
    weighting : {"auto", "estimated", "none"}
        "auto" takes the weights or probabilities that came with the labels and, without any,
        estimates them if the labelled patients differ from the rest. "estimated" always estimates
        them, and "none" gives equal weights.
    cv : int, default 5
        The folds of patients behind `accuracy_`. 0 skips that, for a fit about five times as fast.
    complete_records : bool, optional
        Whether the records to predict are finished. Only then may the model read anything into
        where they end. By default a study's own are, and those that were read for a model, by
        `read_like` or with `rules=`, are taken as still in progress.
    allow_drift : bool, default False
        Whether to go on with new data in which a feature seems to have another unit or coding, or
        which lacks columns that the model relies on.
    random_state : int or numpy.random.Generator, default 0
        For the folds, the sample and the bootstrap.
    n_jobs : int or dask.distributed.Client, optional
        Threads, or a client for the refits. None is every core. No result depends on it.

    Attributes
    ----------
    model_ : PhenotypeModel
        All that prediction needs.
    transport_ : Transport
        What is kept beside it for other patients: its baseline, and summaries of the features.
    accuracy_ : pandas.DataFrame or None
        By metric over periods, the cross-validated `estimate`, `low` and `high`, and `time_alone`.
        `validate` gives the measures over patients.
    held_out_ : pandas.DataFrame or None
        The labelled patients' cross-validated predictions, with `label`, `fold` and `time_alone`.
        Like `accuracy_`, it is None with `cv=0`.
    feature_importance_ : pandas.DataFrame
        By `feature`, its `weight` in the linear score and its `importance`: how far one standard
        deviation of it moves the whole score, curves included. The largest in size come first.
    sampling_ : Sampling
        The `weights` that were used, and the `differences` of the labelled patients.
    onset_, penalty_, r_, alpha_
        The settings that were used.
    rules_ : PeriodRules
        How the periods were made. Pass them to the readers, to treat new data alike.
    preprocessing_ : Preprocessing or None
        How the raw data was read, and its cohort steps, if known.

    References
    ----------
    Ahuja, Wen, Hong, Xia, Huang and Cai (2022). A semi-supervised adaptive Markov Gaussian
    embedding process (SAMGEP) for prediction of phenotype event times using the electronic health
    record. Scientific Reports 12.

    Examples
    --------
    >>> periods = dc.simulate_phenotypes(60, n_labelled=30, n_features=10).periods
    >>> model = dc.SAMGEP(cv=0).fit(periods)
    >>> model.feature_importance_.shape
    (10, 2)
    """

    _validation: Validation | None = None
    _patients = pd.DataFrame(columns=["periods", "labelled"])

    def __init__(
        self,
        method: str = "auto",
        *,
        onset: bool = False,
        embeddings: pd.DataFrame | None = None,
        anchor: Patterns | None = None,
        dimensions: int = 10,
        penalty: float | None = None,
        r: float | None = None,
        alpha: float | None = None,
        weighting: str = "auto",
        cv: int = 5,
        complete_records: bool | None = None,
        allow_drift: bool = False,
        random_state: Seed = 0,
        n_jobs: Jobs = None,
    ) -> None:
        self.method = method
        self.onset = onset
        self.embeddings = embeddings
        self.anchor = anchor
        self.dimensions = dimensions
        self.penalty = penalty
        self.r = r
        self.alpha = alpha
        self.weighting = weighting
        self.cv = cv
        self.complete_records = complete_records
        self.allow_drift = allow_drift
        self.random_state = random_state
        self.n_jobs = n_jobs

    def fit(
        self, periods: Periods, y: ArrayLike | None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Learn from all patients, labelled or not.

        Parameters
        ----------
        periods : Periods
            The cohort, with its labels.
        y : array-like, optional
            Labels to use in their place, one for each row of the periods: 0, 1, and -1 or NaN
            for unknown. Weights in this position are still taken as `sample_weight`, unless
            they could be mistaken for labels.
        sample_weight : array-like or pandas.Series, optional
            A weight for each patient: in the order of `periods.ids`, or indexed by id. A weight of
            0 leaves the patient out. It takes the place of `weighting`.

        Returns
        -------
        SAMGEP
            This estimator, fitted.

        Examples
        --------
        >>> periods = dc.simulate_phenotypes(60, n_labelled=30, n_features=10).periods
        >>> model = dc.SAMGEP(cv=0).fit(periods)
        >>> model.onset_
        False
        """
        check_periods(periods)
        periods, sample_weight = labels_or_weights(periods, y, sample_weight)
        fit_sample(self, periods, 0, sample_weight)
        self.transport_: Transport = replace(self.transport_, cohort_was_new=periods.new)
        return self

    def predict(
        self,
        periods: Periods,
        *,
        use_labels: bool = True,
        prediction: str = "blended",
        past_only: bool = False,
    ) -> pd.DataFrame:
        """Return the probability of the condition in each period.

        Parameters
        ----------
        periods : Periods
            The patients. Their features are matched to the model's by name.
        use_labels : bool, default True
            Whether known labels are taken as true.
        prediction : {"blended", "supervised", "semisupervised"}
            Both chains, or one of them.
        past_only : bool, default False
            Whether each period is predicted from that period and earlier ones alone, as it could
            have been at the time. Labels are then not used, and there is no `expected_episodes`.

        Returns
        -------
        pandas.DataFrame
            `id`, `period`, `probability`, `cumulative_probability` (of having had it by then) and
            `expected_episodes` (by then).

        Examples
        --------
        >>> periods = dc.simulate_phenotypes(60, n_labelled=30, n_features=10).periods
        >>> model = dc.SAMGEP(cv=0).fit(periods)
        >>> len(model.predict(periods)) == len(periods.periods)
        True
        """
        return self._predictions(
            periods, use_labels, prediction, "rows", past_only=past_only
        ).rows()

    def patients(
        self, periods: Periods, *, use_labels: bool = True, prediction: str = "blended"
    ) -> pd.DataFrame:
        """Return whether and when each patient had the condition.

        Parameters
        ----------
        periods : Periods
            The patients. Their features are matched to the model's by name.
        use_labels : bool, default True
            Whether known labels are taken as true.
        prediction : {"blended", "supervised", "semisupervised"}
            Both chains, or one of them.

        Returns
        -------
        pandas.DataFrame
            `id`, and the `probability` of ever having it. Where that is a half or more, `onset` is
            the median first period, and `onset_low` to `onset_high` a 90% interval. Then come
            `expected_episodes`, `expected_periods` with it, `first_period` and `last_period`. A
            lasting condition may have `prevalent`, the probability that it predates the record.

        Examples
        --------
        >>> periods = dc.simulate_phenotypes(60, n_labelled=30, n_features=10).periods
        >>> model = dc.SAMGEP(cv=0).fit(periods)
        >>> len(model.patients(periods))
        60
        """
        return self._predictions(periods, use_labels, prediction, "patients").patients()

    def episodes(
        self, periods: Periods, *, use_labels: bool = True, prediction: str = "blended"
    ) -> pd.DataFrame:
        """Return the episodes on each patient's most likely path.

        Parameters
        ----------
        periods : Periods
            The patients. Their features are matched to the model's by name.
        use_labels : bool, default True
            Whether known labels are taken as true.
        prediction : {"blended", "supervised", "semisupervised"}
            Both chains, or one of them.

        Returns
        -------
        pandas.DataFrame
            `id`, and the periods `start` and `end` (inclusive).

        Examples
        --------
        >>> periods = dc.simulate_phenotypes(60, n_labelled=30, n_features=10).periods
        >>> model = dc.SAMGEP(cv=0).fit(periods)
        >>> list(model.episodes(periods))
        ['id', 'start', 'end']
        """
        return self._predictions(periods, use_labels, prediction, "episodes").episodes()

    def curves(
        self, periods: Periods, *, use_labels: bool = True, prediction: str = "blended"
    ) -> pd.DataFrame:
        """Return the cohort's prevalence and incidence, as the model predicts them.

        A patient counts from their first period to their last, so follow-up may be unequal. No
        label checks these curves; to publish, use `corrected_curves`.

        Parameters
        ----------
        periods : Periods
            The patients. Their features are matched to the model's by name.
        use_labels : bool, default True
            Whether known labels are taken as true.
        prediction : {"blended", "supervised", "semisupervised"}
            Both chains, or one of them.

        Returns
        -------
        pandas.DataFrame
            `period`, `patients`, `prevalence`, `cumulative_incidence` and `mean_episodes`. A
            lasting condition also has `prevalent_at_entry`, the share that incidence leaves out.

        Raises
        ------
        InputError
            If the records are sparse, and nothing says when their observation ended.

        Examples
        --------
        >>> periods = dc.simulate_phenotypes(60, n_labelled=30, n_features=10).periods
        >>> model = dc.SAMGEP(cv=0).fit(periods)
        >>> int(model.curves(periods)["patients"].iloc[0])
        60
        """
        sums = self._predictions(periods, use_labels, prediction, "sums").sums()
        if self.model_.unvalidated:
            raise InputError(NO_CURVES)
        return cohort_curves([sums], self.onset_)

    def corrected_curves(self, periods: Periods, by: ArrayLike | None = None) -> pd.DataFrame:
        """Return `curves`, corrected by the errors on the labelled patients, with 95% intervals.

        Parameters
        ----------
        periods : Periods
            Those of the fit.
        by : array-like or pandas.Series, optional
            A group for each patient, in the order of the ids or indexed by id.

        Returns
        -------
        pandas.DataFrame
            The columns of `curves`, and `group` with `by`. Each curve has columns ending in `_low`
            and `_high`, which are blank where fewer than 10 `labelled` patients are followed.

        Examples
        --------
        >>> periods = dc.simulate_phenotypes(60, n_labelled=30, n_features=10).periods
        >>> model = dc.SAMGEP(cv=0).fit(periods)
        >>> "prevalence_low" in model.corrected_curves(periods)
        True
        """
        with one_blas_thread():
            fitting, included = self._fitting(periods, "Use curves for other patients.")
            groups = None if by is None else Groups.of(by, periods.ids)
            correction = CurveCorrection.of(fitting, periods, groups, self.n_jobs)
            whole, by_group = correction.curves(
                [correction.summing(periods, self.n_jobs, included)]
            )
        return whole if by_group is None else by_group

    def draws(
        self, periods: Periods, n_draws: int = 20, *, per: str = "patient", refit: bool = True
    ) -> pd.DataFrame:
        """Draw whole histories from the posterior, for multiple imputation.

        Parameters
        ----------
        periods : Periods
            The patients. Their features are matched to the model's by name.
        n_draws : int, default 20
            The histories for each patient.
        per : {"patient", "period"}
            What a row of the result is.
        refit : bool, default True
            Whether each draw has its own bootstrap refit, so that draws differ by the uncertainty
            of fitting too. `periods` must then be those of the fit.

        Returns
        -------
        pandas.DataFrame
            Per "patient": `draw`, `id`, `event` (whether it began), `period` (when, or else the
            last), `episodes`, `first_period` and `last_period`. Per "period": `id`, `period`,
            `draw_1`, `draw_2` and so on.

        Examples
        --------
        >>> periods = dc.simulate_phenotypes(60, n_labelled=30, n_features=10).periods
        >>> model = dc.SAMGEP(cv=0).fit(periods)
        >>> len(model.draws(periods, 2, refit=False))
        120
        """
        check_is_fitted(self)
        check_periods(periods)
        if per not in ("patient", "period"):
            raise InputError(f"per must be 'patient' or 'period', not {per!r}.")
        if not isinstance(n_draws, Integral) or n_draws < 1:
            raise InputError(f"n_draws must be a whole number, 1 or more, not {n_draws!r}.")
        models = [applied_to(self, periods)[0]] * n_draws
        if refit:
            with one_blas_thread():
                fitting, _ = self._fitting(periods, "Give refit=False for other patients.")
                _, models = fitting.bootstrap(n_draws, self.n_jobs)
        periods = self.model_.features.conform(as_onset(periods) if self.onset_ else periods)
        states = draw_states(periods, models, seed_of(self.random_state), self.n_jobs)
        return (draws_by_patient if per == "patient" else draws_by_period)(periods, states)

    def events(
        self, periods: Periods, *, onset: str = "onset", relapse: str = "relapse"
    ) -> pd.DataFrame:
        """Return the predicted onsets and relapses as dated events.

        A patient who more likely than not had the condition gets the onset of `patients`, and a
        relapse for each later one of `episodes`. One who probably had a lasting condition before
        their first period gets an "onset before the record" there instead, unless a chart dates it.

        Parameters
        ----------
        periods : Periods
            The patients. Their features are matched to the model's by name.
        onset, relapse : str
            The names of the two types of event.

        Returns
        -------
        pandas.DataFrame
            `id`, `time` and `event`. A time is the start of its period, as the source's own date
            or number.

        Examples
        --------
        >>> periods = dc.simulate_phenotypes(60, n_labelled=30, n_features=10).periods
        >>> model = dc.SAMGEP(cv=0).fit(periods)
        >>> list(model.events(periods))
        ['id', 'time', 'event']
        """
        found = self._predictions(periods, True, "blended", "patients", "episodes")
        return dated_events(periods, found.patients(), found.episodes(), (onset, relapse))

    def add_events(
        self, events: Events, periods: Periods, *, onset: str = "onset", relapse: str = "relapse"
    ) -> Events:
        """Return the events with the predicted onsets and relapses among them.

        Parameters
        ----------
        events : Events
            Those from which the periods were made.
        periods : Periods
            The patients. Their features are matched to the model's by name.
        onset, relapse : str
            The names of the two types of event.

        Returns
        -------
        Events
            Ready for `around("onset")`.

        Examples
        --------
        >>> periods = dc.simulate_phenotypes(60, n_labelled=30, n_features=10).periods
        >>> model = dc.SAMGEP(cv=0).fit(periods)
        >>> visits = pd.DataFrame({"id": periods.ids, "time": 0, "event": "visit"})
        >>> "onset" in model.add_events(dc.read_events(visits), periods).types
        True
        """
        return with_events(events, self.events(periods, onset=onset, relapse=relapse))

    def validate(
        self,
        periods: Periods,
        *,
        by: ArrayLike | None = None,
        compare: Labels | Source | None = None,
        past_only: bool = False,
    ) -> Validation:
        """Score the model against charts, beside time alone and rules on the anchor code.

        Parameters
        ----------
        periods : Periods
            With the labels of the fit, the result is cross-validated. With other labels it is an
            external validation.
        by : array-like or pandas.Series, optional
            A group for each patient, in the order of the ids or indexed by id.
        compare : path or frame or Labels, optional
            Another algorithm's `id` and `onset`. It found no onset in a patient who is not listed.
        past_only : bool, default False
            Whether to score the predictions from the past alone, in an external validation.

        Returns
        -------
        Validation
            Its `verdict`, its `accuracy`, and its `table` of sensitivity, predictive values and
            dating error for each method and group.

        Examples
        --------
        >>> periods = dc.simulate_phenotypes(60, n_labelled=30, n_features=10).periods
        >>> table = dc.SAMGEP(cv=2).fit(periods).validate(periods).table
        >>> list(table["metric"][:4])
        ['sensitivity', 'specificity', 'ppv', 'npv']
        """
        check_is_fitted(self)
        check_periods(periods)
        if (
            self._validation
            and not past_only
            and fingerprint(periods) == self.transport_.charts[-1]
        ):
            found = self._validation
        else:
            with one_blas_thread():
                found = site_of(self, periods, 0, *applied_to(self, periods)).validation(past_only)
        if not isinstance(compare, Labels | None):
            compare = read_labels(compare)
        return found.beside(None if by is None else Groups.of(by, periods.ids), compare)

    def recalibrate(self, periods: Periods) -> "SAMGEP":
        """Return a copy of the model, adapted to another site by a few of its charts.

        The features keep their weights. What changes is how common the condition is taken to be,
        and how sure the model is.

        Parameters
        ----------
        periods : Periods
            The site's patients, of whom some are labelled.

        Returns
        -------
        SAMGEP
            Its `accuracy_` is cross-validated on those charts.

        Examples
        --------
        >>> periods = dc.simulate_phenotypes(60, n_labelled=30, n_features=10).periods
        >>> model = dc.SAMGEP(cv=0).fit(periods.take(range(30)))
        >>> model.recalibrate(periods.take(range(30, 60))).accuracy_.shape[1]
        4
        """
        with one_blas_thread():
            return recalibrated_to(self, site_of(self, periods, 0, *applied_to(self, periods)))[0]

    def drift(self, periods: Periods) -> pd.DataFrame:
        """Compare new patients with the cohort of the fit, feature by feature.

        Parameters
        ----------
        periods : Periods
            The new patients. Of a large cohort, a random sample is compared.

        Returns
        -------
        pandas.DataFrame
            By `feature`, the share of periods in which it is `recorded` and its `typical` value,
            each `_at_fit` and `_now`; the `shift` of its values in standard deviations; and the
            `finding`: "none" or "shifted", or one that predictions refuse: "units", "coding" or
            "absent".

        Examples
        --------
        >>> periods = dc.simulate_phenotypes(60, n_labelled=30, n_features=10).periods
        >>> set(dc.SAMGEP(cv=0).fit(periods).drift(periods)["finding"])
        {'none'}
        """
        check_is_fitted(self)
        check_periods(periods)
        return drift_of(self, sample_features(periods, self.model_.features, 0))

    def explain(self, periods: Periods, id: object) -> pd.DataFrame:
        """Return which codes and values moved one patient's date, leaving their labels aside.

        Parameters
        ----------
        periods : Periods
            Periods that include the patient's.
        id : str or int
            The patient.

        Returns
        -------
        pandas.DataFrame
            By `feature`, the strongest first: how many `periods_earlier` the expected onset comes
            than it would without that feature, and the `probability_added` of ever having the
            condition. Then the `period` and `value` of its entry that mattered most.

        Examples
        --------
        >>> periods = dc.simulate_phenotypes(60, n_labelled=30, n_features=10).periods
        >>> list(dc.SAMGEP(cv=0).fit(periods).explain(periods, 1))
        ['periods_earlier', 'probability_added', 'period', 'value']
        """
        model, _ = applied_to(self, periods)
        (position,) = match_ids(periods.ids, pd.Index([id]))
        if position < 0:
            raise InputError(f"There is no patient {id}. Give one of periods.ids.")
        return explain_patient(model, periods.take([position]))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a file that `decursus.load` reads.

        Parameters
        ----------
        path : str or path
            The file. `decursus.save` says what it holds.

        Raises
        ------
        InputError
            If fewer than 5 labelled patients have the condition, or lack it.

        Examples
        --------
        >>> periods = dc.simulate_phenotypes(60, n_labelled=30, n_features=10).periods
        >>> model = dc.SAMGEP(cv=0).fit(periods)
        >>> model.save("condition.decursus")
        """
        model_file.write(path, model_file.pack(to_saved(self)))

    def _fitting(self, periods: Periods, remedy: str) -> tuple[Fitting, Bools]:
        """Gather the fit's data again, and say which patients it included."""
        check_is_fitted(self)
        check_periods(periods)
        if self.model_.silver:
            raise InputError(f"The model was fitted to the anchor alone, with no labels. {remedy}")
        if not hasattr(self, "_record"):
            raise InputError(f"A loaded model has no labelled patients. Fit it again. {remedy}")
        fitted = self.sampling_.weights
        weights = np.asarray(fitted.reindex(periods.ids), np.float64)
        alike = len(fitted) == len(periods) and not np.isnan(weights).any()
        if alike and periods.labelled.any() and (fitting := self._record.resume(periods, weights)):
            return fitting, weights > 0
        raise InputError(f"These are not the periods and labels of the fit. {remedy}")

    def _predictions(
        self,
        periods: Periods,
        use_labels: bool,
        prediction: str,
        *wanted: str,
        past_only: bool = False,
    ) -> Predictions:
        model, transport = applied_to(self, periods)
        past = transport.past_only() if past_only else None
        return Predictions(
            model.only(prediction),
            periods,
            wanted,
            use_labels,
            self.n_jobs,
            transport.prevalent,
            past,
        )


def applied_to(fitted: SAMGEP, periods: Periods) -> tuple[PhenotypeModel, Transport]:
    """Return the model for these patients, or refuse their other units or codings."""
    check_is_fitted(fitted)
    check_periods(periods)
    if not (
        fitted.allow_drift or fitted.transport_.features is None or len(periods) < SMALLEST_SHOWN
    ):
        check_drift(fitted.drift(periods))
    return model_for(fitted, new=periods.new and not fitted.transport_.cohort_was_new)


def model_for(fitted: SAMGEP, *, new: bool) -> tuple[PhenotypeModel, Transport]:
    """Return the model for a study's own records or for `new` ones, which may be in progress."""
    model, transport, complete = fitted.model_, fitted.transport_, fitted.complete_records
    finished = not new if complete is None else complete
    return (model, transport) if finished else transport.in_progress(model)


def drift_of(fitted: SAMGEP, features: pd.DataFrame) -> pd.DataFrame:
    """Return the table of `SAMGEP.drift`, for new patients' `summarise_features`."""
    if (old := fitted.transport_.features) is None:
        raise InputError("The model is too old to hold summaries of its cohort. Fit it again.")
    return drift_table(
        old, features, fitted.feature_importance_["importance"], fitted.rules_.counts
    )


def site_of(
    fitted: SAMGEP, periods: Periods, unseen: int, model: PhenotypeModel, transport: Transport
) -> Site:
    """Return the labelled patients who can test the model, among a cohort with `unseen` more."""
    # In the cohort of the fit, only the charts that were reviewed since can.
    own = fitted._patients.reindex(periods.ids)
    if (own["periods"] == periods.lengths).all() and periods.labelled.any():
        if not (periods.labelled & ~own["labelled"]).any():
            raise UntestableError(SEEN)
        periods = periods.take(~own["labelled"].to_numpy(bool))
    sampling = Sampling.of(periods, None, fitted.weighting, seed_of(fitted.random_state), unseen)
    return Site.of(model, transport, periods, sampling, _anchor_names(fitted))


def recalibrated_to(
    fitted: SAMGEP, site: Site, past_only: bool = False
) -> tuple[SAMGEP, Validation]:
    """Return a copy of the estimator that is recalibrated to a site, and its validation there."""
    model, transport, validation = site.recalibrated(past_only)
    saved = replace(_parts(fitted), model=model, transport=transport, accuracy=validation.accuracy)
    adapted = from_saved(saved).set_params(n_jobs=fitted.n_jobs)
    adapted._validation, adapted.sampling_ = validation, site.sampling
    return adapted, validation


def validation_of(fitted: SAMGEP) -> Validation | None:
    """Return the cross-validation of a fit. A loaded model has none."""
    return fitted._validation


def _anchor_names(fitted: SAMGEP) -> tuple[str, ...]:
    """Return the features of the anchor or, without one, those that start the periods."""
    names = fitted.model_.features.names
    patterns = fitted.rules_.start if fitted.anchor is None else as_patterns(fitted.anchor)
    return tuple(compress(names, are_named(names, patterns)))


def fit_sample(
    estimator: SAMGEP, periods: Periods, unseen: int, sample_weight: ArrayLike | None = None
) -> Fitting:
    """Fit a cohort of which `unseen` random unlabelled patients are not among the periods.

    It returns the fit's own data, from which the commands make curves and draws.
    """
    settings = checked_settings(estimator)
    check_periods(periods)
    onset, seed = bool(estimator.onset or periods.onset), seed_of(estimator.random_state)
    held_out = None
    with one_blas_thread():
        sampling = Sampling.of(periods, sample_weight, estimator.weighting, seed, unseen)
        given, flatten = sampling.weights.to_numpy(), estimator.method == "auto"
        silver = settings.anchor is not None and not periods.labelled.any()
        training = Training.gather(periods, given, onset, flatten, seed, unseen, not silver)
        if silver:
            method, training = settings.without_labels(training)
        else:
            method = settings.prepare(training.background)
        model, scores = method.fit_scored(training.labelled)
        model, cv = replace(model, silver=silver), estimator.cv * (not silver)
        folds = fit_folds(method, training.labelled, cv, estimator.n_jobs) if cv else []
        if folds:
            held_out = held_out_predictions(folds, training, periods)
        fitting = Fitting(method, training, seed, folds)
        transport = Transport.fit(model, scores, fitting, periods)
    if training.wild:
        warnings.warn(
            f"A few values of {listed(training.wild, quoted=True)} lie far outside the rest. "
            "They count as very high or very low results. If they are slips or stand for missing "
            "values, leave them blank.",
            stacklevel=3,
        )
    estimator.model_, estimator.held_out_, estimator.transport_ = model, held_out, transport
    estimator.sampling_ = sampling
    estimator._record = FitRecord.of(replace(settings, onset=onset), fitting)
    estimator.penalty_, estimator.alpha_ = model.penalty, model.alpha
    estimator.onset_, estimator.rules_ = onset, model.features.rules
    estimator.preprocessing_ = periods.preprocessing
    estimator.r_ = model.semisupervised.emissions.damping
    estimator.feature_importance_ = model.importance(training.background.deviations)
    estimator._patients = pd.DataFrame(
        {"periods": periods.lengths, "labelled": periods.labelled}, periods.ids
    )
    estimator._validation = estimator.accuracy_ = None
    if held_out is not None:
        found = Validation.of(periods, held_out, sampling, onset, _anchor_names(estimator))
        estimator._validation, estimator.accuracy_ = found, found.accuracy
    return fitting


def checked_settings(estimator: SAMGEP) -> PhenotypeSettings:
    """Return the settings, or refuse them before any data is read."""
    count_threads(estimator.n_jobs)
    return PhenotypeSettings(
        **{field.name: getattr(estimator, field.name) for field in fields(PhenotypeSettings)}
    )


def can_be_saved(fitted: SAMGEP) -> bool:
    """Return whether the model learned from 5 or more patients with each label."""
    return not fitted.transport_.too_few


def to_saved(fitted: SAMGEP) -> SavedPhenotype:
    """Return what is safe to keep of a fitted model."""
    saved = _parts(fitted)
    if not can_be_saved(fitted):
        raise InputError(UNSAVED)
    return saved


def _parts(fitted: SAMGEP) -> SavedPhenotype:
    settings = settings_to_save(fitted)
    if settings["anchor"] is None and fitted.anchor is not None:
        settings["anchor"] = as_patterns(fitted.anchor)
    return SavedPhenotype(
        settings,
        {name: getattr(fitted, name) for name in _SAVED_ATTRIBUTES},
        fitted.model_,
        fitted.preprocessing_,
        fitted.accuracy_,
        fitted.feature_importance_,
        fitted.transport_,
    )


def from_saved(saved: SavedPhenotype) -> SAMGEP:
    """Return the fitted estimator of a model file."""
    loaded = SAMGEP(**saved.settings)
    loaded.__dict__.update({name: saved.used[name] for name in _SAVED_ATTRIBUTES})
    loaded.model_, loaded.rules_ = saved.model, saved.model.features.rules
    loaded.accuracy_, loaded.feature_importance_ = saved.accuracy, saved.feature_importance
    loaded.held_out_, loaded.preprocessing_ = None, saved.preprocessing
    loaded.transport_ = saved.transport or Transport()
    return loaded
