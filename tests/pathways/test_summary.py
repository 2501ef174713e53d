"""A cluster's steps, bundles, shares and exact sequences are true to its patients."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import decursus as dc
from decursus.pathways.event_counts import bundled, find_bundles
from decursus.pathways.wording import pathway_in_words
from reference.timelines import parse


def one_cluster(sequences, **options):
    cohort = dc.Events.from_sequences(sequences)
    return dc.PathwayClustering(1, metric=dc.DropDTW(3), **options).fit(cohort), cohort


@pytest.mark.parametrize("method", ["auto", "kmeans", "ward"])
def test_a_step_has_the_median_of_all_who_have_it_wherever_it_falls(method):
    rng = np.random.default_rng(0)
    scattered, skewed = rng.uniform(-300, 300, 60).round(), -rng.exponential(9, 100).round() - 1
    sequences = [
        [("A", skewed[n]), ("B", 0)] + [("X", x) for x in scattered[n : n + 1]] for n in range(100)
    ]
    steps = one_cluster(sequences, method=method)[0].pathways_.set_index("event")
    assert steps["time"].to_dict() == {"A": np.median(skewed), "B": 0, "X": np.median(scattered)}
    assert steps["support"].to_dict() == pytest.approx({"A": 1, "B": 1, "X": 0.6})
    assert not steps["aligned"]["X"]


EVENT = st.tuples(st.sampled_from("ABCD"), st.integers(0, 40))


@settings(max_examples=25, deadline=None, derandomize=True)
@given(st.lists(st.lists(EVENT, min_size=1, max_size=6), min_size=1, max_size=14))
def test_every_event_that_most_patients_have_is_a_step(sequences):
    steps = one_cluster(sequences, method="kmeans", n_init=1)[0].pathways_
    for name in "ABCD":
        having = sum(name in dict(each) for each in sequences)
        assert having <= max(len(sequences) / 2, 4) or name in set(
            steps.drop_duplicates("step")["event"]
        )
    assert steps["time"].is_monotonic_increasing
    assert steps["time"].between(steps["time_q25"], steps["time_q75"]).all()


def test_a_saved_model_tells_no_small_count_of_a_step(tmp_path):
    def saved(n):
        model, _ = one_cluster([[("A", 0), ("B", 9)]] * (40 - n) + [[("A", 0)]] * n)
        model.save(tmp_path / "model")
        return dc.load(tmp_path / "model").pathways_

    assert saved(1).equals(saved(4))


def test_a_spell_is_told_by_its_median_length():
    model, _ = one_cluster([[("school", 0, 10), ("work", 10, 60 + n)] for n in range(19)])
    assert (
        pathway_in_words(model.pathways_, "months") == "school for 10 months > work for 59 months"
    )


@pytest.mark.parametrize(
    ("spells", "expected"),
    [
        ("A0:100 A300:400", "A for 100 (break) > A for 100"),
        ("A0:30 A33:63 A66:96", "A for 90"),
        ("A0:100 B10:100 A100:200 B100:200", "A for 200 with B for 190"),
        ("A0:100 B100:105 A105:200", "A for 100 > B for 5 > A for 95"),
        (" ".join(f"A{day} B{day + 5}" for day in range(0, 70, 10)), "A x7 > B x7"),
    ],
)
def test_words_tell_refills_breaks_and_spells_side_by_side(spells, expected):
    model, _ = one_cluster([parse(spells)] * 6)
    assert model.clusters_["pathway"][1] == expected


def test_a_panel_is_one_bundle_unless_a_cluster_lacks_part_of_it():
    def panel(names):
        return [(name, day) for day in (0, 7) for name in names] + [("scan", 3)]

    cohort = dc.Events.from_sequences([panel(["Na", "K", "urea"])] * 90 + [panel(["Na", "K"])] * 10)
    whole = find_bundles(cohort, np.ones(100, int))
    assert set(whole) == {"Na", "K", "urea"}
    assert [name for name, _ in bundled(cohort, whole)[0]] == ["K & 2 more", "scan", "K & 2 more"]
    assert find_bundles(cohort, np.repeat([1, 2], [90, 10])) == {"K": "K & Na", "Na": "K & Na"}


def test_shares_count_patients_and_follow_weights():
    cohort = dc.Events.from_sequences([[("A", 0), ("A", 1)]] * 6 + [[("rare", 0)]] * 4)
    table = dc.event_shares(cohort, [1] * 10, sample_weight=[1] * 6 + [6, 0, 0, 0])
    assert table.to_numpy().tolist() == [["A", 1, 6, 7, pytest.approx(0.5)]]


def test_sequences_are_lines_of_treatment_after_eras():
    spells = [
        [("A", 0, 100), ("A", 120, 200), ("B", 150, 400), ("visit", 50)],
        [("A", 0, 200), ("B", 190, 400)],
        [("A", 0, 100), ("A", 300, 400)],
        [("A", 0, 200), ("B", 200, 300)],
        [("visit", 5)],
    ]
    table = dc.sequence_counts(dc.Events.from_sequences(spells).eras(30), [1, 1, 1, 1, 2])
    assert table.to_numpy().tolist() == [
        [1, "A > B", 2],
        [1, "A > (break) > A", 1],
        [1, "A > A+B > B", 1],
        [2, "(none)", 1],
    ]
