import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import adjusted_rand_score

import decursus as dc

TRUTH = np.arange(300) % 3


def claims(therapy, seed=0):
    """Surgery, random codes, and for two patients in three a therapy before or after it."""
    rng, cohort = np.random.default_rng(seed), []
    for cluster in TRUTH:
        own = [(f"A{rng.integers(60):03}", rng.integers(-365, 366)) for _ in range(20)]
        variant = int(rng.integers(6))
        for day in [[], [30, 51, 72], [-63, -42, -21]][cluster]:
            own += therapy(variant, round(day + rng.normal(0, 3)), cluster)
        cohort.append([("surgery", 0), *own])
    return cohort


def any_of_six(variant, day, _):
    return [(f"L01X{variant}", day)]


def test_codes_that_play_one_part_are_joined_named_and_saved(tmp_path):
    model = dc.PathwayClustering().fit(claims(any_of_six))
    assert adjusted_rand_score(TRUTH, model.labels_) == 1
    assert model.code_families_ == ("L01X*",)
    assert "L01X*" in model.summary_
    assert "L01X*" in set(model.pathways_["event"])
    dc.save(model, tmp_path / "model")
    new = claims(lambda variant, day, _: [(f"L01X{variant}9", day)], seed=1)
    for cohort in (new, dc.Events.from_sequences(new)):
        assert dc.load(tmp_path / "model").predict(cohort).tolist() == model.labels_.tolist()
    assert len(model.predict([[("surgery", 0)]])) == 1


@pytest.mark.parametrize(
    "therapy",
    [
        lambda variant, day, cluster: [(f"L01X{variant % 2 + 2 * cluster}", day)],
        lambda variant, day, _: [(f"L01X{variant}", day), (f"L01X{(variant + 1) % 6}", day)],
        lambda variant, day, _: [(f"L01X{variant}", day), *[("antiemetic", day)] * (variant < 3)],
        lambda variant, day, _: [(f"L01X{variant % 2}", day)],
    ],
    ids=["at other times", "given together", "with other events", "only two"],
)
def test_codes_that_differ_stay_apart(therapy):
    assert dc.PathwayClustering(3).fit(claims(therapy)).code_families_ == ()


def test_a_level_that_was_given_is_kept():
    cohort = dc.Events.from_sequences(claims(any_of_six)).around(level=7)
    assert dc.PathwayClustering(3).fit(cohort).code_families_ == ()


@pytest.mark.parametrize("partitioned", [False, True])
def test_every_file_names_the_family(partitioned, tmp_path):
    dc.Events.from_sequences(claims(any_of_six)).to_frame().to_parquet(
        file := tmp_path / "x.parquet"
    )
    model, size = dc.PathwayClustering(3), 200 if partitioned else None
    dc.cluster_partitions(
        file, out := tmp_path / "out", model, partitioned=partitioned, sample_size=size
    )
    for name in ("pathways.csv", "event_shares.csv", "sequences.csv", "report.html"):
        text = (out / name).read_text(encoding="utf-8")
        assert "L01X*" in text
        assert "L01X0" not in text
    found = pd.read_csv(out / "assignments.csv").sort_values("id")["cluster"]
    assert adjusted_rand_score(TRUTH, found) == 1
