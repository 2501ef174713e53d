"""Plots. Each draws on the Matplotlib axes `ax`, or on a new figure, and returns the axes.

They hide what a report hides. Only `timelines`, `alignment` and `patient` show real patients.
"""

from typing import TYPE_CHECKING

import pandas as pd

from decursus.data.events import Events
from decursus.data.periods import Periods
from decursus.pathways.clustering import PathwayClustering
from decursus.pathways.compare.survival import Survival
from decursus.pathways.distance import Alignment
from decursus.phenotypes.samgep import SAMGEP
from decursus.report import pathway_plots, patient_plots, phenotype_plots
from decursus.report.digest import Digest
from decursus.report.flow import flows, sankey
from decursus.report.study_results import outcome_curves
from decursus.report.style import Palette, prepared

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def palette(model: PathwayClustering, cohort: Events) -> Palette:
    """Return the colours and markers of the event types in this model's plots.

    Parameters
    ----------
    model : PathwayClustering
        A fitted model.
    cohort : Events
        The cohort that it was fitted to.

    Returns
    -------
    Palette
        Its `colour(name)` and `marker(name)` give those of a type.

    Examples
    --------
    >>> cohort, _ = dc.simulate_pathways(60)
    >>> model = dc.PathwayClustering(2).fit(cohort)
    >>> dc.plot.palette(model, cohort).colour("surgery")
    '#...'
    """
    return Digest(model, cohort).palette


def overview(model: PathwayClustering, cohort: Events, *, ax: "Axes | None" = None) -> "Axes":
    """Draw every cluster's average pathway on one time axis, named by what sets it apart.

    Parameters
    ----------
    model : PathwayClustering
        A fitted model.
    cohort : Events
        The cohort that it was fitted to.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort, _ = dc.simulate_pathways(60)
    >>> model = dc.PathwayClustering(2).fit(cohort)
    >>> ax = dc.plot.overview(model, cohort)
    """
    digest = Digest(model, cohort)
    clusters = list(digest.sizes)
    ax = pathway_plots.overview(prepared(ax, (11, 0.8 * len(clusters) + 1.5)), digest, clusters)
    return digest.palette.legend(ax, digest.steps["event"])


def average_timeline(
    model: PathwayClustering,
    cohort: Events,
    cluster: int,
    *,
    beside: int | None = None,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw an average's steps with their support and quartiles, and rings for cluster `beside`.

    Parameters
    ----------
    model : PathwayClustering
        A fitted model.
    cohort : Events
        The cohort that it was fitted to.
    cluster : int
        The cluster's number, from 1.
    beside : int, optional
        Another cluster, to compare with.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort, _ = dc.simulate_pathways(60)
    >>> model = dc.PathwayClustering(2).fit(cohort)
    >>> ax = dc.plot.average_timeline(model, cohort, 2, beside=1)
    """
    digest = Digest(model, cohort).having(cluster).having(beside or cluster)
    return pathway_plots.timeline(prepared(ax), digest, cluster, beside)


def average_bars(
    model: PathwayClustering, cohort: Events, cluster: int, *, ax: "Axes | None" = None
) -> "Axes":
    """Draw an average as stacked bars: as high as each step's support, and split by type.

    Parameters
    ----------
    model : PathwayClustering
        A fitted model.
    cohort : Events
        The cohort that it was fitted to.
    cluster : int
        The cluster's number, from 1.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort, _ = dc.simulate_pathways(60)
    >>> model = dc.PathwayClustering(2).fit(cohort)
    >>> ax = dc.plot.average_bars(model, cohort, 1)
    """
    digest = Digest(model, cohort).having(cluster)
    ax = pathway_plots.bars(prepared(ax), digest, cluster)
    ax.set_ylabel("Patients who match the step")
    return digest.palette.legend(ax, digest.mixtures.query("cluster == @cluster")["event"])


def events_over_time(
    model: PathwayClustering, cohort: Events, cluster: int, *, ax: "Axes | None" = None
) -> "Axes":
    """Draw a histogram of a cluster's events, stacked by type.

    Parameters
    ----------
    model : PathwayClustering
        A fitted model.
    cohort : Events
        The cohort that it was fitted to.
    cluster : int
        The cluster's number, from 1.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort, _ = dc.simulate_pathways(60)
    >>> model = dc.PathwayClustering(2).fit(cohort)
    >>> ax = dc.plot.events_over_time(model, cohort, 1)
    """
    digest = Digest(model, cohort).having(cluster)
    ax = pathway_plots.histogram(prepared(ax), digest, cluster)
    ax.set_ylabel("Events per patient")
    return digest.palette.legend(ax, digest.shares["event"].unique())


def flow(model: PathwayClustering, cohort: Events, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the flow (Sankey) of all patients through their first five steps, with median delays.

    Parameters
    ----------
    model : PathwayClustering
        A fitted model.
    cohort : Events
        The cohort that it was fitted to.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort, _ = dc.simulate_pathways(60)
    >>> ax = dc.plot.flow(dc.PathwayClustering(2).fit(cohort), cohort)
    """
    digest = Digest(model, cohort)
    return sankey(prepared(ax, (10, 5.4)), digest, *flows(digest))


def states(
    model: PathwayClustering,
    cohort: Events,
    cluster: int | None = None,
    *,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the share of followed patients who are in each type of spell, over time.

    Parameters
    ----------
    model : PathwayClustering
        A fitted model.
    cohort : Events
        The cohort that it was fitted to.
    cluster : int, optional
        The cluster's number, from 1. By default, all patients are drawn.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort = dc.Events.from_sequences([[("ward", 0, 3), ("home", 3, 30)]] * 20)
    >>> ax = dc.plot.states(dc.PathwayClustering(1).fit(cohort), cohort)
    """
    digest = Digest(model, cohort).having(cluster or 1)
    ax = pathway_plots.states(prepared(ax), digest, cluster)
    return digest.palette.legend(ax, digest.shares["event"].unique())


def timelines(
    model: PathwayClustering,
    cohort: Events,
    cluster: int,
    *,
    most: int = 50,
    ax: "Axes | None" = None,
) -> "Axes":
    """Draw the real pathways of at most `most` of a cluster's patients, without their ids.

    Parameters
    ----------
    model : PathwayClustering
        A fitted model.
    cohort : Events
        The cohort that it was fitted to.
    cluster : int
        The cluster's number, from 1.
    most : int, default 50
        The most patients to draw, evenly spaced from the most to the least typical.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort, _ = dc.simulate_pathways(60)
    >>> model = dc.PathwayClustering(2).fit(cohort)
    >>> ax = dc.plot.timelines(model, cohort, 1, most=10)
    """
    digest = Digest(model, cohort).having(cluster)
    ax = patient_plots.timelines(prepared(ax, (9, 5)), digest, cluster, most)
    return digest.palette.legend(ax, digest.cohort.types)


def alignment(
    found: Alignment, *, palette: Palette | None = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw what `DropDTW.align` found. Among many types, a model's `palette` keeps its colours.

    Parameters
    ----------
    found : Alignment
        What `DropDTW.align` returns.
    palette : Palette, optional
        What `palette` returns. By default, the commonest types get colours.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> found = dc.DropDTW(10).align([("A", 0), ("B", 9)], [("A", 2)])
    >>> ax = dc.plot.alignment(found)
    """
    return patient_plots.alignment(prepared(ax), found, palette)


def tree(model: PathwayClustering, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the top of a hierarchical model's tree.

    Parameters
    ----------
    model : PathwayClustering
        A model fitted by a hierarchical method.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort, _ = dc.simulate_pathways(60)
    >>> model = dc.PathwayClustering(2, method="ward").fit(cohort)
    >>> ax = dc.plot.tree(model)
    """
    return pathway_plots.tree(prepared(ax), model)


def choice_of_k(model: PathwayClustering, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the stability and silhouette of each number of clusters that "auto" tried.

    Parameters
    ----------
    model : PathwayClustering
        A model fitted with `n_clusters="auto"`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort, _ = dc.simulate_pathways(60)
    >>> model = dc.PathwayClustering(max_clusters=3).fit(cohort)
    >>> ax = dc.plot.choice_of_k(model)
    """
    return pathway_plots.selection(prepared(ax), model)


def survival(found: Survival, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the curves of `survival_by_cluster`, with their 95% intervals.

    Where outcomes compete, they are cumulative incidences.

    Parameters
    ----------
    found : Survival
        What `survival_by_cluster` returns.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> cohort, truth = dc.simulate_pathways(100)
    >>> cohort = cohort.around("surgery", after=90)
    >>> days = pd.Series(np.linspace(100, 900, 100), cohort.ids)
    >>> died = pd.Series(1, cohort.ids)
    >>> ax = dc.plot.survival(dc.survival_by_cluster(cohort, truth, days, died))
    """
    return outcome_curves(prepared(ax), found, found)


def incidence(curves: pd.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the cumulative incidence in `SAMGEP.curves`, with its intervals and groups.

    Parameters
    ----------
    curves : DataFrame
        What `SAMGEP.curves` returns.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> periods = dc.simulate_phenotypes(120).periods
    >>> model = dc.SAMGEP(cv=2).fit(periods)
    >>> ax = dc.plot.incidence(model.curves(periods))
    """
    return phenotype_plots.curve(prepared(ax), curves, "cumulative_incidence")


def episodes(curves: pd.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the mean number of episodes in `SAMGEP.curves`, with its intervals and groups.

    Parameters
    ----------
    curves : DataFrame
        What `SAMGEP.curves` returns.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> periods = dc.simulate_phenotypes(120).periods
    >>> model = dc.SAMGEP(cv=2).fit(periods)
    >>> ax = dc.plot.episodes(model.curves(periods))
    """
    return phenotype_plots.curve(prepared(ax), curves, "mean_episodes")


def roc(model: SAMGEP, *, ax: "Axes | None" = None) -> "Axes":
    """Draw the cross-validated ROC curve, beside that of time alone.

    Parameters
    ----------
    model : SAMGEP
        A fitted model.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> periods = dc.simulate_phenotypes(120).periods
    >>> model = dc.SAMGEP(cv=2).fit(periods)
    >>> ax = dc.plot.roc(model)
    """
    return phenotype_plots.roc(prepared(ax, (4.5, 4.5)), phenotype_plots.validated(model))


def calibration(model: SAMGEP, periods: Periods, *, ax: "Axes | None" = None) -> "Axes":
    """Draw observed against cross-validated predicted prevalence, with 95% intervals.

    Parameters
    ----------
    model : SAMGEP
        A fitted model.
    periods : Periods
        The periods that it was fitted to, or labelled ones of another site.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> periods = dc.simulate_phenotypes(120).periods
    >>> model = dc.SAMGEP(cv=2).fit(periods)
    >>> ax = dc.plot.calibration(model, periods)
    """
    return phenotype_plots.calibration(prepared(ax, (4.5, 4.5)), model.validate(periods))


def importance(
    model: SAMGEP, periods: Periods, *, top: int = 15, ax: "Axes | None" = None
) -> "Axes":
    """Draw the `top` strongest features.

    Parameters
    ----------
    model : SAMGEP
        A fitted model.
    periods : Periods
        The periods that it was fitted to.
    top : int, default 15
        The number of features.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> periods = dc.simulate_phenotypes(120).periods
    >>> model = dc.SAMGEP(cv=2).fit(periods)
    >>> ax = dc.plot.importance(model, periods, top=5)
    """
    return phenotype_plots.importance(prepared(ax, (8, 0.22 * top + 1)), model, periods, top)


def patient(model: SAMGEP, periods: Periods, id: object, *, ax: "Axes | None" = None) -> "Axes":
    """Draw one real patient's probability, labels, and the codes and values that dated it.

    Parameters
    ----------
    model : SAMGEP
        A fitted model.
    periods : Periods
        Periods that include the patient's.
    id : str or int
        The patient.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, on a new pyplot figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> periods = dc.simulate_phenotypes(120).periods
    >>> model = dc.SAMGEP(cv=2).fit(periods)
    >>> ax = dc.plot.patient(model, periods, periods.ids[0])
    """
    return patient_plots.patient(prepared(ax, (8, 5)), model, periods, id)
