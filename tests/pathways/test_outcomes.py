"""Adjusted and competing outcomes, and odds of membership. Expected values are those of R 4,
with survival 3.8 and nnet, by bench/outcomes.R."""

import numpy as np
import pandas as pd
import pytest

import decursus as dc

AT = np.arange(48)
COHORT = dc.Events.from_sequences([[("A", 0)]] * 48)
LABELS = 1 + AT % 3
DATA = pd.DataFrame({"time": 1 + AT * 7 % 13, "cause": AT * AT % 7 % 3}, COHORT.ids)
PEOPLE = pd.DataFrame({"age": 40 + AT * 11 % 31, "sex": np.where(AT % 5 < 2, "F", "M")}, COHORT.ids)
UNWEIGHTED = {
    "plain": [1.02855, 0.39645, 2.66849, 1.21037, 0.47749, 3.0681],
    "adjusted": [1.01319, 0.37581, 2.7316, 1.2546, 0.46485, 3.38611],
    "competing": [0.81198, 0.21707, 3.03736, 0.67545, 0.15891, 2.87094],
    "curves at 7": [0.52083, 0.24684, 0.73774, 0.3497, 0.12677, 0.58597],
    "age": [0.99224, 0.91834, 1.07209, 1.00772, 0.93247, 1.08903],
    "sex": [1.00948, 0.24879, 4.09602, 1.28484, 0.31135, 5.30217],
}
WEIGHTED = {
    "plain": [1.92292, 0.72078, 5.13004, 2.03766, 0.80861, 5.13481],
    "adjusted": [1.98258, 0.67832, 5.79464, 2.21548, 0.8938, 5.49153],
    "competing": [0.66348, 0.15984, 2.75395, 0.90159, 0.20603, 3.94542],
    "curves at 7": [0.66173, 0.34971, 0.85021, 0.2073, 0.05815, 0.41877],
    "age": [0.99351, 0.91141, 1.083, 1.01646, 0.93286, 1.10755],
    "sex": [0.91778, 0.21463, 3.92449, 1.17598, 0.2674, 5.17177],
}


def compared(cause=DATA["cause"], **options):
    return dc.survival_by_cluster(COHORT, LABELS, DATA["time"], cause, landmark=0, **options)


@pytest.mark.parametrize(("weights", "expected"), [(None, UNWEIGHTED), (1 + AT % 5, WEIGHTED)])
def test_equals_r(weights, expected):
    found = compared(adjust=PEOPLE, times=[7], sample_weight=weights)
    odds = dc.membership_odds(COHORT, LABELS, PEOPLE, sample_weight=weights).query("~reference")
    ours = {
        "plain": found.summary[1:].filter(regex="^hazard_ratio"),
        "adjusted": found.summary[1:].filter(like="adjusted_hazard"),
        "competing": found.competing[0].summary[1:].filter(like="adjusted_hazard"),
        "curves at 7": found.at_times[1:2].filter(regex="survival|low|high|incidence"),
        **{name: rows.filter(like="odds") for name, rows in odds.groupby("covariate")},
    }
    for name, values in expected.items():
        assert ours[name].to_numpy().ravel() == pytest.approx(values, abs=1e-5), name


@pytest.mark.parametrize(
    ("died", "median"), [((1, 1, 1, 1), 160), ((1, 1, 0, 1), 210), ((1, 1, 0, 0), 20)]
)
def test_the_median_is_in_the_middle_of_a_stretch_at_one_half(died, median):
    cohort = COHORT[:4]
    ends = (pd.Series(each, cohort.ids) for each in ([10, 20, 300, 400], died))
    assert dc.survival_by_cluster(cohort, [1] * 4, *ends, landmark=0).summary["median"][1] == median


def test_the_incidences_and_survival_add_up_and_stop_with_follow_up():
    found = compared(times=[5, 99])
    total = found.curves["survival"] + sum(
        each.curves["cumulative_incidence"] for each in (found, *found.competing)
    )
    assert np.allclose(total, 1)
    first = found.at_times.query("cluster == 1").set_index("time")
    assert first["at_risk"].tolist() == [16, (DATA["time"][LABELS == 1] >= 5).sum(), 0]
    assert not first["survival"][99] > 0


def test_a_death_among_the_events_competes_with_the_tables_outcome():
    deaths = DATA[DATA["cause"] == 2].assign(event="Death")
    rows = pd.concat([DATA.assign(time=0, event="A"), deaths]).reset_index()
    cohort = dc.read_events(rows[["id", "time", "event"]]).around("A", after=0)
    found = dc.survival_by_cluster(cohort, LABELS, DATA["time"], DATA["cause"] == 1)
    assert found.competing[0].outcome == "Death"
    assert found.curves.equals(compared().curves)


def test_another_reference_inverts_the_ratios():
    first, second = (compared(reference=c).summary["hazard_ratio"] for c in (1, 2))
    assert np.allclose(second, first / first[2])
    first, second = (dc.membership_odds(COHORT, LABELS, PEOPLE, reference=c) for c in (1, 2))
    assert second["odds_ratio"][0] == pytest.approx(1 / first["odds_ratio"][1])
    with pytest.raises(dc.InputError, match="Give one of 1, 2, 3"):
        compared(reference=4)


@pytest.mark.parametrize(
    ("values", "options", "like"),
    [
        ([1, 2, 1], {"outcome": "2"}, [0, 1, 0]),
        (["Alive", "Dead", "Alive"], {"outcome": "dead"}, [0, 1, 0]),
        ([True, False, True], {"outcome": 0}, [0, 1, 0]),
        (["censored", "relapse", "death"], {"outcome": "relapse"}, [0, 1, 2]),
        (
            ["moved", "relapse", "well"],
            {"outcome": "relapse", "censored": ["moved", "well"]},
            [0, 1, 0],
        ),
        ([0.0, 1.0, 2.0], {"outcome": 2}, [0, 2, 1]),
    ],
)
def test_the_outcome_can_be_named(values, options, like):
    named, coded = (DATA["cause"].map(dict(enumerate(each))) for each in (values, like))
    assert compared(named, **options).summary.equals(compared(coded).summary)


@pytest.mark.parametrize(
    ("values", "options", "message"),
    [
        ([1, 2, 1], {}, "'1', '2'. Say which is the event with --outcome"),
        ([0, 1, 9], {}, "--outcome"),
        (["Alive", "Dead", "Alive"], {"outcome": 1}, "No patient has the outcome '1'"),
        (["moved", "relapse", "death"], {"outcome": "relapse"}, "--censored"),
    ],
)
def test_unclear_outcomes_are_refused(values, options, message):
    with pytest.raises(dc.InputError, match=message):
        compared(DATA["cause"].map(dict(enumerate(values))), **options)


@pytest.mark.filterwarnings("error")
def test_awkward_covariates_change_no_ratio_or_leave_it_blank():
    def adjusted(**more):
        return compared(adjust=PEOPLE.assign(**more)).summary["adjusted_hazard_ratio"]

    assert np.allclose(adjusted(same=7, again=PEOPLE["age"] * 1e9), adjusted())
    assert adjusted(arm=LABELS == 2).isna().tolist() == [False, True, False]
    gappy = PEOPLE.assign(age=PEOPLE["age"].mask(AT < 6))
    assert compared(adjust=gappy).summary["adjusted_patients"].tolist() == [14] * 3
    odds = dc.membership_odds(COHORT, LABELS, PEOPLE.assign(same=7, arm=LABELS == 2))
    assert "same" not in set(odds["covariate"])
    assert np.isnan(odds.set_index(["level", "cluster"])["odds_ratio"]["yes", 2])


@pytest.mark.parametrize(
    "levels",
    [
        ["<=20", "20-40", ">40"],
        ["under 5", "5 to 14", "15 to 64", "65+", "unknown"],
        ["Stage 2", "Stage 2a", "Stage 10"],
        ["(-10, -2]", "(-2, 3]", "(3, 10]"],
        ["less than 900", "900 - 1,200", "1,200 or more"],
        ["never", "former", "current"],
    ],
)
def test_levels_are_in_a_readers_order(levels):
    column = pd.Series(np.resize(levels[::-1], 48), COHORT.ids)
    for each in (column, column.astype("category")):
        assert dc.baseline_table(COHORT, LABELS, each)["level"].unique().tolist() == levels


def test_the_baseline_table_describes_everybody_too():
    rows = dc.baseline_table(COHORT, LABELS, PEOPLE).query("cluster == 2").set_index("level")
    assert rows["overall_median"][""] == PEOPLE["age"].median()
    assert rows.loc["F", ["overall_patients", "overall_of"]].tolist() == [20, 48]


def test_the_command_writes_and_reports_it_all(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pd.DataFrame({"id": AT, "time": 0, "event": np.array(list("ABC"))[AT % 3]})
    rows.to_csv("events.csv", index=False)
    people = DATA.join(PEOPLE).reindex(range(50)).ffill()
    people.rename_axis("id").to_csv("people.csv")
    done = command(
        *(
            "cluster",
            "events.csv",
            "--out",
            "out",
            "-k",
            "3",
            "--method",
            "ward",
            "--landmark",
            "0",
        ),
        *("--covariates", "people.csv", "--survival", "people.csv", "--survival-event", "cause"),
        *("--outcome", "2", "--adjust", "age", "--adjust", "sex", "--reference", "1"),
    )
    assert "Ids among the covariates that have no event, and are left out: 2." in done.out
    assert "the outcome is 2; censoring is 0; competing is 1" in done.out
    for file, name in (("survival", "competing"), ("competing", "adjusted")):
        ratios = pd.read_csv(f"out/{file}.csv")[1:].filter(like="adjusted_hazard")
        assert ratios.to_numpy().ravel() == pytest.approx(UNWEIGHTED[name], abs=1e-5)
    assert set(pd.read_csv("out/membership.csv")["covariate"]) == {"age", "sex"}
    page = (tmp_path / "out/report.html").read_text("utf-8")
    for part in ("1.01 (0.38 to 2.73)", "Aalen-Johansen", "sex: M, against F", "Overall"):
        assert part in page


@pytest.mark.parametrize("mode", ["--in-memory", "--partitioned"])
def test_people_whom_a_step_left_out_do_match_somebody(mode, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rows = pd.DataFrame({"id": range(30), "time": 0, "event": list("AB") * 15})
    rows.to_parquet("events.parquet")
    people = pd.DataFrame({"id": range(1, 32), "age": range(31), "time": 5, "event": 1})
    people.to_csv("people.csv", index=False)
    tables = "--covariates", "people.csv", "--survival", "people.csv", "--where", "age>=9"
    done = command("cluster", "events.parquet", "--out", "o", "-k", 2, "--after", 1, mode, *tables)
    assert [line for line in done.out.splitlines() if "Ids among" in line] == [
        f"Ids among the {name} that have no event, and are left out: 2."
        for name in ("covariates", "outcomes")
    ]
