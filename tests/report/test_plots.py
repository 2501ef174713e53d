import io

import numpy as np
import pandas as pd
import pytest
from matplotlib import pyplot
from matplotlib.colors import to_hex

from decursus import DropDTW, Events, InputError, PathwayClustering, plot
from decursus.pathways.compare.survival import survival_by_cluster

pytestmark = pytest.mark.filterwarnings("error")


def keyed(ax):
    legend = ax.get_legend()
    marks = zip(legend.get_texts(), legend.legend_handles, strict=True)
    return {text.get_text(): to_hex(mark.get_color()) for text, mark in marks}


def test_each_type_keeps_its_colour_in_every_plot(clustered, ax):
    (model, cohort), colours = clustered, plot.palette(*clustered)
    assert len({colours.colour(name) for name in cohort.types}) == len(cohort.types)
    for draw, arguments in (
        (plot.overview, clustered),
        (plot.average_bars, (model, cohort, 3)),
        (plot.events_over_time, (model, cohort, 4)),
        (plot.timelines, (model, cohort, 5)),
        (plot.alignment, [DropDTW(7).align(cohort[0], cohort[1])]),
    ):
        ax.clear()
        assert draw(*arguments, ax=ax) is ax
        assert len(keyed(ax)) > 4
        assert all(to_hex(colours.colour(name)) == used for name, used in keyed(ax).items())
        ax.figure.savefig(io.BytesIO(), dpi=30)


def test_a_timeline_puts_each_step_at_its_time_between_its_quartiles(clustered, ax):
    plot.average_timeline(*clustered, 2, beside=1, ax=ax)
    steps = clustered[0].pathways_.loc[2].drop_duplicates("step")
    _, bands, dots = ax.collections
    assert list(dots.get_offsets()[:, 0]) == list(steps["time"])
    assert [ax.texts[int(row)].get_text() for row in dots.get_offsets()[:, 1]] == list(
        steps["event"]
    )
    assert np.array_equal(np.array(bands.get_segments())[..., 0], steps[["time_q25", "time_q75"]])


def test_the_histogram_leaves_out_the_index(ax):
    cohort = Events.from_sequences([[("A", 3), ("B", 12)]] * 10 + [[("A", 5)]] * 10).around("A")
    plot.events_over_time(PathwayClustering(1).fit(cohort), cohort, 1, ax=ax)
    assert 0.5 < ax.get_ylim()[1] < 0.6


def test_the_histogram_counts_events_per_patient(ax):
    cohort = Events.from_sequences([[("A", 0), ("A", 0), ("B", 9)]] * 10 + [[("A", 0)]] * 10)
    plot.events_over_time(PathwayClustering(1).fit(cohort), cohort, 1, ax=ax)
    boxes = [path.get_extents() for path in ax.collections[0].get_paths()[:2]]
    assert [(box.x0 + 0.5, box.height) for box in boxes] == [(0, 1.5), (9, 0.5)]


def test_hundreds_of_types_leave_a_readable_plot(ax):
    rng = np.random.default_rng(0)
    usual = [(f"step {at}", at) for at in range(40)]
    cohort = Events.from_sequences(
        [*usual, *((f"code {code}", 50) for code in rng.integers(600, size=9))] for _ in range(200)
    )
    model = PathwayClustering(1, method="kmeans", n_init=1).fit(cohort)
    assert len(plot.average_timeline(model, cohort, 1, ax=ax).texts) == 17
    assert ax.texts[-1].get_text().endswith("more types")
    assert len(keyed(plot.events_over_time(model, cohort, 1, ax=ax))) == 13


def test_an_alignment_draws_its_matches_and_drops(ax):
    plot.alignment(DropDTW(3).align([("A", 1), ("B", 4)], [("C", -9), ("A", 2), ("B", 4)]), ax=ax)
    crosses = [list(line.get_xdata()) for line in ax.lines if line.get_marker() == "x"]
    (matches,) = (
        line.get_xdata()
        for line in ax.lines
        if line.get_linestyle() == "-" and line.get_marker() == "None"
    )
    assert crosses == [[], [-9]]
    assert matches.reshape(-1, 3)[:, :2].tolist() == [[1, 2], [4, 4]]


def test_an_alignment_draws_a_spell_as_a_bar(ax):
    plot.alignment(DropDTW(3).align([("A", 1, 9), ("B", 4)], [("A", 2, 8)]), ax=ax)
    bars = [list(line.get_xdata()[:2]) for line in ax.lines if line.get_linewidth() == 4]
    assert bars == [[1, 9], [2, 8]]


def test_the_tree_and_the_choice_of_k(clustered, ax):
    model = PathwayClustering(method="ward", max_clusters=4).fit(clustered[1].take(range(120)))
    assert list(plot.choice_of_k(model, ax=ax).lines[0].get_ydata()) == list(
        model.selection_["stability"]
    )
    ax.clear()
    plot.tree(model.cut(3), ax=ax)
    assert sorted(label.get_text() for label in ax.get_xticklabels()) == ["1", "2", "3"]
    assert max(line.get_ydata().max() for line in ax.lines) == model.linkage_[-1, 2]


def test_survival_passes_through_kaplan_meier_points_five_events_apart(comparisons, ax):
    found = comparisons["survival"]
    times, shares = plot.survival(found, ax=ax).lines[0].get_data()
    curve = found.curves.query("cluster == 1").set_index("time")["survival"]
    assert np.allclose(shares, 100 * curve[times])
    assert 5 < len(times) - 1 <= found.summary.loc[1, "events"] // 5


def test_survival_does_not_tell_how_few_left_before_the_landmark(ax):
    cohort = Events.from_sequences([[("A", 0)]] * 40)
    for early in (1, 2, 3, 4):
        ends = pd.Series([*range(20, 30), *[99] * (30 - early), *[5] * early], cohort.ids)
        found = survival_by_cluster(cohort, [1] * 40, ends, (ends < 99) * 1, landmark=10)
        assert list(plot.survival(found, ax=ax).lines[-1].get_ydata()) == [100, 87.5, 75]


def test_curves_show_intervals_and_groups_but_no_small_one(ax):
    rising = np.linspace(0.1, 0.5, 5)
    curves = pd.concat(
        pd.DataFrame({"period": range(5), "mean_episodes": rising, "patients": n, "group": name})
        for name, n in (("women", 200), ("$men$", 100), ("few", 4))
    ).assign(mean_episodes_low=0.05, mean_episodes_high=0.6)
    plot.episodes(curves, ax=ax)
    assert list(keyed(ax)) == [r"\$men\$", "women"]
    assert len(ax.collections) == 2
    assert np.allclose(ax.lines[0].get_ydata(), rising)


def test_the_phenotype_plots_agree_with_the_model(phenotyped):
    model, periods = phenotyped
    pyplot.switch_backend("agg")
    false, true = plot.roc(model).lines[0].get_data()
    assert np.trapezoid(true, false) / 1e4 == pytest.approx(
        model.accuracy_["estimate"]["auc"], abs=0.02
    )
    predicted, observed = plot.calibration(model, periods).lines[0].get_data()
    assert np.corrcoef(predicted, observed)[0, 1] > 0.8
    names = [text.get_text() for text in plot.importance(model, periods, top=4).texts]
    assert names == list(model.feature_importance_.index[:4])
    curves = model.curves(periods)
    at, share = plot.incidence(curves).lines[0].get_data()
    assert np.allclose(share, 100 * curves.set_index("period")["cumulative_incidence"][at])
    own = model.predict(periods.take([3]), use_labels=False)["probability"]
    drawn = plot.patient(model, periods, periods.ids[3]).lines[0].get_ydata()
    assert np.corrcoef(drawn, own)[0, 1] == pytest.approx(-1)  # The rows count downwards.
    pyplot.close("all")


def test_what_cannot_be_drawn_is_refused(clustered, phenotyped, ax):
    for draw, arguments, reason in (
        (plot.average_bars, (*clustered, 0), "no cluster 0"),
        (plot.tree, clustered[:1], "no tree"),
        (plot.choice_of_k, clustered[:1], "n_clusters='auto'"),
        (plot.patient, (*phenotyped, "nobody"), "no patient nobody"),
        (plot.calibration, (phenotyped[0], phenotyped[1].take(range(50))), "learned from"),
    ):
        with pytest.raises(InputError, match=reason):
            draw(*arguments, ax=ax)
