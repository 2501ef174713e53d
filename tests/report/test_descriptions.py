"""Names, contrasts, histograms, flows and states: true to the data, and blind to small counts."""

import re
from itertools import chain
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest

import decursus as dc
from decursus.report.digest import Digest
from decursus.report.flow import flows
from decursus.report.pathway_plots import events_over_time, states_over_time
from decursus.report.pathway_tables import contrast_table, fit_table, record_rows, share_rows
from decursus.report.pathways import pathway_report
from decursus.report.style import label, wrapped

HOME, WARD = [("triage", 0), ("test", 1)], [("triage", 0), ("test", 2), ("ward", 5), ("out", 30)]
ICU = [*WARD, ("ICU", 9)]


def digest_of(*groups, **options):
    """Return the digest of a model whose clusters are these groups, largest first."""
    cohort = dc.Events.from_sequences([each for group in groups for each in group])
    model = dc.PathwayClustering(len(groups), method="ward", metric=dc.DropDTW(5)).fit(cohort)
    model.labels_ = np.repeat(np.arange(len(groups)) + 1, list(map(len, groups)))
    model.clusters_["patients"] = list(map(len, groups))
    return Digest(model, cohort, **options)


def test_a_small_count_gives_bounds_and_changes_no_name():
    def shown(n):
        digest = digest_of([WARD] * 90, [HOME] * (60 - n) + [[*HOME, ("ward", 5)]] * n, [ICU] * 30)
        wards = digest.contrasts.query("contrast == 'ward'")
        return digest.names, contrast_table(wards).to_numpy().tolist(), share_rows(digest)

    assert shown(1) == shown(4)
    names, wards, _ = shown(1)
    assert names == shown(0)[0]
    assert (names[2], names[3][0]) == (["only triage and test"], "with ICU")
    assert wards[:2] == [["Has ward", "all", "34% to 38%"], ["Has ward", "under 9%", "all"]]


def test_no_two_clusters_get_one_name():
    names = digest_of([WARD] * 30, [ICU] * 9 + [WARD] * 20, [ICU] * 8 + [WARD] * 19 + [HOME]).names
    assert len(set(map(tuple, names.values()))) == 3


def test_a_cluster_between_two_others_is_named_by_its_time():
    bands = ([[("A", 0), ("B", start + n % 5)] for n in range(30)] for start in (10, 40, 70))
    names = digest_of(*bands, unit="days").names
    assert names == {1: ["earlier B"], 2: ["B at about 42 days"], 3: ["later B"]}


def test_subgroups_are_named_against_each_other_and_shown_with_their_evidence(read):
    digest = digest_of([WARD] * 60 + [ICU] * 20, [HOME] * 40)
    model, labels = digest.model, np.repeat(["1a", "1b", "2"], [60, 20, 40])
    model.assignments_ = model.assignments_.assign(subgroup=labels, atypical=np.arange(120) < 3)
    columns = {"cluster": [1, 1, 2], "patients": [60, 20, 40], "stability": [0.9, 0.65, 1]}
    model.subgroups_ = pd.DataFrame(columns, ["1a", "1b", "2"]).eval("share = patients / 120")
    model.splits_.loc[1] = "subgroup", "1b", "1a", "one event", "ICU", 0.9
    words = read(pathway_report(model, digest.cohort)).written
    assert "1b with ICU 20 (17%) 0.65 (uncertain) differs from 1a by one event, ICU" in words
    assert "More often ICU (all, against none elsewhere)" in words
    assert fit_table(digest)["Fit no cluster"].tolist() == ["under 7%", "none"]


def test_a_histogram_keeps_events_that_are_spread_thinly():
    deaths = [[("start", 0), ("death", 10 * n + 5)] for n in range(60)]
    digest = digest_of(deaths + [[("start", 0)]] * 140)
    edges, heights = events_over_time(digest, 1, 48)
    assert heights[1].sum() == pytest.approx(0.3, abs=0.03)
    assert heights[1][edges[1:] < 0].sum() == 0


def test_the_flow_has_shares_median_delays_and_no_small_ribbon():
    slow = [[("A", 0), ("A", 1), ("B", day)] for day in range(10, 35)]
    nodes, links = flows(digest_of(slow + [[("A", 0)]] * 22 + [[("A", 0), ("secret", 1)]] * 3))
    assert "secret" not in set(nodes["event"])
    links = links.query("step == 0").set_index("next")
    assert links["share"].to_dict() == pytest.approx({"B": 0.5, "(nothing more)": 0.4})
    assert links["delay"]["B"] == 22


def test_events_at_one_time_are_one_step_of_the_flow():
    nodes, _ = flows(digest_of([[("A", 0), ("B", 0), ("C", 5)]] * 10 + [[("A", 0), ("C", 5)]] * 10))
    assert set(nodes.query("step == 0")["event"]) == {"A", "A + B"}


def test_long_combinations_keep_each_drug_in_their_label():
    drugs = "+".join(
        f"{name} 10 MG Oral Tablet" for name in ("amlodipine", "lisinopril", "atenolol")
    )
    assert label(drugs) == "amlodipine…+lisinopril…+atenolol 10…"


def test_long_names_lose_their_domain_and_wrap_whole():
    assert label("Procedure: Assessment of substance use", 30) == "Assessment of substance use"
    assert wrapped("ACE inhibitor+thiazide", 15, 2) == ["ACE inhibitor+", "thiazide"]


def test_lines_are_told_with_their_endings(read):
    courses = [
        [[("A", 0, 100), ("A", 300, 400)]] * 20,
        [[("A", 0, 500), ("B", 100, 500)]] * 15,
        [[(first, 0, 40), ("C", 40, 500)] for first in "DEFG" * 3],
    ]
    cohort = dc.Events.from_sequences(chain(*courses)).around(after=500, eras=30)
    model = dc.PathwayClustering(3).fit(cohort)
    assert list(Digest(model, cohort).pathways.values()) == [
        "A for 100 (break) > A for 100 (stop)",
        "A for 100 (add-on) > A+B for 400 (ongoing)",
        "various events > C for 460 from 40 (ongoing)",
    ]
    words = read(pathway_report(model, cohort)).written
    assert "A > (break) > A 100%" in words
    assert "D > C" not in words


def test_clusters_of_long_and_short_records_come_with_a_caution():
    short, long = [[("A", 0), ("A", 100)]] * 10, [[("A", 0), ("A", 900)]] * 10
    assert "100 days in one cluster and 900 days" in digest_of(short, long, unit="days").caution
    assert not digest_of([WARD] * 9, [HOME] * 6, unit="days").caution


def test_each_cluster_says_how_many_were_not_seen_throughout():
    early = [("triage", 0), ("Death", 2)]
    cohort = dc.Events.from_sequences([WARD] * 30 + [early] * 10 + [early[:1]] * 10)
    cohort = cohort.around("triage", after=40, drop="Death")
    rows = record_rows(Digest(dc.PathwayClustering(2).fit(cohort), cohort))
    assert rows["Observed for only a part of the window"] == ["none", "50%"]
    assert rows["Median number of events"] == ["4", "1"]


def test_states_count_a_patient_once_though_their_spells_overlap():
    refills = [("A", 0, 30), ("A", 20, 50), ("B", 50, 96)]
    edges, shares = states_over_time(digest_of([refills] * 15 + [[("B", 0, 96)]] * 5), None, 96)
    at = np.searchsorted(edges, [25, 70])
    assert shares[:2, at].ravel() == pytest.approx([0.75, 0, 0.25, 1])


@pytest.mark.parametrize(
    "names", [["Ward,Home"], ["2=Home", "1=Ward"], ["1=Ward, 2=Home"], ["names.csv"]]
)
def test_the_command_takes_names_and_a_unit_and_writes_figures(
    names, command, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    dc.Events.from_sequences([WARD] * 9 + [HOME] * 6).to_frame().to_csv("e.csv", index=False)
    (tmp_path / "names.csv").write_text("cluster,name\n1,Ward\n2,Home\n", "utf-16")
    options = [each for name in names for each in ("--names", name)]
    options += ["--encoding", "names.csv=utf-16"]
    done = command(
        "cluster", "e.csv", "--out", "o", "-k", "2", "--method", "ward", "--unit", "hour", *options
    )
    assert "Cluster 2, 6 patients (40%): Home" in done.out
    assert re.search(r"time scale of [\d.]+ hour", done.out)
    assert list(pd.read_csv("o/clusters.csv")["name"]) == ["Ward", "Home"]
    assert list(dc.load("o/model.decursus").clusters_["name"]) == ["Ward", "Home"]
    assert (tmp_path / "o/sequences.csv").read_text().splitlines()[2] == "2,triage > test,6"
    drawn = set(ElementTree.parse("o/figures/overview.svg").getroot().itertext())
    assert {"Hours", "Home"} <= drawn


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"names": {3: "X"}}, "no cluster 3"),
        ({"names": {1: "X", 2: "X"}}, "one name"),
        ({"unit": "furlongs"}, "must be one of"),
    ],
)
def test_bad_names_and_units_are_refused(options, message):
    with pytest.raises(dc.InputError, match=message):
        digest_of([WARD] * 9, [HOME] * 6, **options)
