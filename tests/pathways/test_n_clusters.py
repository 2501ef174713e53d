import numpy as np
import pytest

import decursus as dc
from decursus.pathways.methods.base import Candidate
from decursus.pathways.n_clusters import Level, choose_level
from decursus.pathways.separation import Kind, Split

PATIENTS = 600


def chosen(cohort):
    """Return the number of groups that the clusters are said to separate."""
    splits = dc.PathwayClustering(max_clusters=5).fit(cohort).splits_
    return 1 + (splits["kind"] == "separate groups").sum()


def one_pathway(rng, missing, jitter=2):
    steps = zip("ABCDE", range(0, 100, 20), strict=True)
    return [(e, round(rng.normal(t, jitter))) for e, t in steps if rng.random() >= missing]


def test_unrecorded_events_make_no_separate_groups():
    rng = np.random.default_rng(0)
    assert chosen([one_pathway(rng, 0.08) for _ in range(PATIENTS)]) == 1


@pytest.mark.parametrize(("late", "clusters"), [(0, 1), (12, 2)])
def test_whole_days_make_no_separate_groups_but_a_gap_does(late, clusters):
    rng = np.random.default_rng(0)
    cohort = [
        [("in", 0), ("scan", rng.poisson(0.5)), ("out", 4 + rng.poisson(2) + late * (at % 2))]
        for at in range(PATIENTS)
    ]
    assert chosen(cohort) == clusters


def test_two_events_that_swap_by_chance_make_no_separate_groups():
    rng = np.random.default_rng(0)
    cohort = [[*one_pathway(rng, 0), ("X", rng.normal(40, 2))] for _ in range(PATIENTS)]
    assert chosen(cohort) == 1


def test_one_remote_cluster_does_not_hide_the_nearer_ones():
    rng = np.random.default_rng(0)
    extras = [[], [("X", 30), ("Y", 50)], [("Z", day) for day in range(200, 240)]]
    assert chosen([one_pathway(rng, 0.1) + extras[at % 3] for at in range(PATIENTS)]) == 3


def test_two_events_that_swap_from_afar_make_two_clusters():
    rng = np.random.default_rng(0)
    orders = ["ABCDE", "BACDE"] * (PATIENTS // 2)
    cohort = [zip(each, rng.exponential(12, 5).cumsum(), strict=True) for each in orders]
    assert dc.PathwayClustering(max_clusters=5).fit(cohort).labels_.tolist() == [1, 2] * 300


def test_follow_up_that_ends_at_any_time_makes_no_separate_groups():
    rng = np.random.default_rng(0)
    course = [(f"t{step}", 30 * step) for step in range(12)]
    cohort = [
        [(event, rng.normal(day, 4)) for event, day in course[: rng.integers(1, 13)]]
        for _ in range(PATIENTS)
    ]
    assert chosen(cohort) == 1


def test_more_or_less_use_of_care_makes_no_separate_groups():
    rng = np.random.default_rng(0)
    counts = rng.poisson(1 + rng.gamma(3, 4, PATIENTS))
    cohort = [zip(rng.choice(list("ABCD"), n), rng.uniform(0, 365, n), strict=True) for n in counts]
    assert chosen(cohort) == 1


def test_skipped_turns_of_one_test_make_no_separate_groups():
    rng = np.random.default_rng(0)
    days = rng.normal(365 * np.arange(5), 20, (PATIENTS, 5))
    assert chosen([[("test", day) for day in each if rng.random() > 0.2] for each in days]) == 1


def test_an_early_burst_is_not_a_steady_course_cut_short():
    rng = np.random.default_rng(0)
    cohort = [
        [("start", 0), *(("attack", day) for day in rng.uniform(0, end, least + rng.poisson(4)))]
        for least, end in [(3, 60), (8, 365)] * (PATIENTS // 2)
    ]
    assert chosen(cohort) == 2


@pytest.mark.parametrize("seed", range(4))
def test_chance_gaps_in_a_small_cohort_make_no_separate_groups(seed):
    rng = np.random.default_rng(seed)
    cohort = [
        [(event, step * pace + rng.uniform(0, 4)) for step, event in enumerate(events)]
        for events, pace in [("ABC", 10), ("ACD", 30)] * 20
    ]
    assert dc.PathwayClustering().fit(cohort).n_clusters_ == 2


def test_patients_without_weight_do_not_sway_the_number():
    two = [[("A", 0), ("B", 10 + n % 7)] for n in range(40)]
    two += [[("C", 0), ("D", 50 + n % 5)] for n in range(40)]
    others = [[("Q", n % 20), ("R", 100 + n)] for n in range(80)]
    model = dc.PathwayClustering().fit(two + others, sample_weight=[1] * 80 + [0] * 80)
    assert model.n_clusters_ == 2


def level(count, merit, silhouette=0.8, stability=1.0, kind=Kind.ONE_EVENT):
    labels, splits = np.arange(count), [Split(0, 1, kind, 0, 1.0)] * (count - 1)
    return Level(count, Candidate(labels, merit, silhouette), labels, splits, np.full(2, stability))


@pytest.mark.parametrize(("silhouette", "count"), [(0.8, 3), (0.7, 2)])
def test_one_cluster_more_is_taken_if_it_fits_better_and_is_as_distinct(silhouette, count):
    chosen, words = choose_level([level(2, 1.0), level(3, 1.2, silhouette)], 10)
    assert chosen.count == count
    assert ("one cluster fewer" in words) == (count == 3)


@pytest.mark.parametrize(("stability", "count"), [(0.95, 3), (0.8, 2)])
def test_more_separate_groups_are_taken_if_they_are_about_as_stable(stability, count):
    levels = [level(2, 1.0, kind=Kind.SEPARATE), level(3, 1.0, 0.7, stability, Kind.SEPARATE)]
    chosen, words = choose_level(levels, 3)
    assert chosen.count == count
    assert ("raise max_clusters" in words) == (count == 3)


def test_a_course_of_treatment_is_not_joined_to_its_absence():
    rng = np.random.default_rng(0)

    def patient(at):
        course = [("chemo", day) for day in (30, 50, 70) if rng.random() > 0.3]
        other = [(f"other{day}", day) for day in range(5, 100, 20)]
        return one_pathway(rng, 0.1) + [[], [], course, other][at % 4]

    cohort = [patient(at) for at in range(1000)]
    labels = dc.PathwayClustering().fit(cohort).labels_
    assert np.mean(labels[2::4] == 1) < 0.2 < 0.95 < np.mean(labels[::4] == 1)


def test_two_milestones_in_either_order_make_no_separate_groups():
    times = np.random.default_rng(0).gamma(3, 8, (PATIENTS, 2)).round() + 1
    assert chosen([[("transplant", 0), ("recovery", a), ("event", b)] for a, b in times]) == 1


def test_a_chance_gap_among_early_leavers_does_not_divide_their_pathway():
    rng = np.random.default_rng(0)
    courses = [
        list(zip(rng.choice(list("ABCDEFGH"), 12), range(0, 360, 30), strict=True)) for _ in "ab"
    ]
    cohort = [
        [
            (event, rng.normal(day, 8))
            for event, day in courses[at % 2]
            if day < end and rng.random() > 0.15
        ]
        for at, end in enumerate(rng.uniform(90, 630, PATIENTS))
    ]
    assert chosen(cohort) == 2
