import io

import pandas as pd
import pytest

import decursus as dc
from decursus.data.preprocessing import Preprocessing
from decursus.datasets.omop import ANTIHYPERTENSIVES, HYPERTENSION, simulate_cdm
from decursus.io.omop import ENTRY
from decursus.persistence.migrations import migrated

PERIODS = "person_id,observation_period_start_date,observation_period_end_date\n"
CONDITIONS = "person_id,condition_concept_id,condition_start_date\n"
DRUGS = "person_id,drug_concept_id,drug_exposure_start_date"
OMOP = {
    "PERSON": "person_id\n1\n2\n3\n",
    "VISIT_OCCURRENCE": "PERSON_ID,VISIT_CONCEPT_ID,VISIT_START_DATE,VISIT_START_DATETIME\n"
    "1,11,2020-01-01,2020-01-01 12:00:00\n2,11,2020-01-01,\n2,0,2020-01-03,1970-01-01 00:00:00\n",
    "condition_occurrence": CONDITIONS,
    "drug_exposure": f"{DRUGS}\n1,12,2020-01-02\n",
    "death": "person_id,death_date\n2,2020-01-11\n",
    "observation_period": f"{PERIODS}1,2019-01-01,2020-01-03\n1,2020-01-04,2020-01-21\n"
    "1,2020-06-01,2021-01-01\n2,2020-01-01,2020-01-11\n",
}


@pytest.fixture
def folder(tmp_path):
    def write(**tables):
        for name, content in tables.items():
            text = content if isinstance(content, str) else content.to_csv(index=False)
            (tmp_path / f"{name}.csv").write_text(text)
        return tmp_path

    return write


@pytest.fixture(params=["folder", "database"])
def read(request, folder):
    """Read a CDM that is given as CSV text or frames, from files or from a database."""

    def run(tables, /, **options):
        if request.param == "folder":
            return dc.read_events(folder(**tables), **options)
        frames = {
            name: pd.read_csv(io.StringIO(each)) if isinstance(each, str) else each
            for name, each in tables.items()
        }
        for frame in frames.values():
            for name in frame.filter(regex="_date$"):
                frame[name] = pd.to_datetime(frame[name])
        url, schema = request.getfixturevalue("database")(frames)
        return dc.read_events(url, schema=schema, **options)

    return run


@pytest.mark.parametrize("kind", ["csv", "parquet", "mixed"])
def test_a_folder_gives_events_people_and_observed_time(folder, kind):
    path = folder(**OMOP, CONCEPT='concept_id\tconcept_name\n5\t"Open\n11\tWard, day\n')
    for name in OMOP if kind == "parquet" else ["death"] * (kind == "mixed"):
        (path / name).mkdir()
        pd.read_csv(path / f"{name}.csv").to_parquet(path / name / "part-0.parquet")
        (path / f"{name}.csv").unlink()
    events = dc.read_events(path)
    assert list(events) == [
        [("Visit: Ward, day", 0), ("Drug: 12", 0.5)],
        [("Visit: Ward, day", 0), ("Visit: unmapped", 2), ("Death", 10)],
        [],
    ]
    assert events.follow_up[:2].tolist() == [365.5, 10]
    cohort = events.around("Visit*", after=15)
    assert cohort.follow_up.tolist() == [19.5, 10]  # The first patient's ends at the gap.
    assert cohort.incomplete.tolist() == [False, True]


def test_an_open_observation_period_leaves_follow_up_open(read):
    spans = "1,2019-01-01,2020-01-05\n1,2020-01-06,\n2,2018-01-01,2018-02-01\n2,2019-01-01,\n"
    cohort = read(OMOP | {"observation_period": PERIODS + spans}).around("Visit*", after=15)
    assert pd.isna(cohort.follow_up[~cohort.died]).all()
    assert cohort.died.tolist() == [False, True]


def test_an_index_lies_in_observed_time_with_its_look_back(read):
    conditions = "1,5,2010-06-01\n1,5,2021-03-01\n2,5,2021-03-01\n3,5,2020-01-05\n"
    periods = "".join(f"{id},2020-01-01,2022-12-31\n" for id in (1, 2, 3))
    events = read(
        {"condition_occurrence": CONDITIONS + conditions, "observation_period": PERIODS + periods}
    )
    cohort = events.around("Condition: 5", 90, 90, complete_only=True)
    assert (list(cohort.ids), set(cohort.origins.astype(str))) == (
        [1, 2],
        {"2021-03-01T00:00:00.000"},
    )


def test_numbers_as_r_and_pandas_write_them(folder):
    path = folder(
        concept="concept_id,concept_name\n3.6e+07,Asthma\n11,Inhaler\n",
        condition_occurrence=f"{CONDITIONS}1e+05,3.6e+07,2021-03-01\n100001,36000000,2021-03-01\n",
        drug_exposure=f"{DRUGS}\n100000.0,11.0,2021-03-11\n",
    )
    events = dc.read_events(path)
    assert list(events.ids) == [100000, 100001]
    assert list(events) == [
        [("Condition: Asthma", 0), ("Drug: Inhaler", 10)],
        [("Condition: Asthma", 0)],
    ]
    with pytest.raises(dc.InputError, match=r"line 2, .*'1\.5' is not a whole number"):
        dc.read_events(folder(drug_exposure=f"{DRUGS}\n1,1.5,2021-03-11\n"))


@pytest.mark.parametrize("pattern", ["_00000000000{}", "-part-{}", ".{}", "_0_{}_0", "{}"])
def test_a_table_in_numbered_files(folder, pattern):
    shards = {f"drug_exposure{pattern.format(n)}": f"{DRUGS}\n{n},7,2021-03-11\n" for n in (1, 2)}
    assert len(dc.read_events(folder(**shards))) == 2
    with pytest.raises(dc.InputError, match="holds both"):
        dc.read_events(folder(drug_exposure=f"{DRUGS}\n1,7,2021-03-11\n"))


def test_concepts_of_one_name_stay_apart_whichever_are_in_use(read):
    concept = (
        "concept_id,concept_name,domain_id,standard_concept\n"
        "1,Pain,Condition,S\n2,Pain,Condition,S\n3,Flu,Condition,S\n4,Flu,Condition,\n5,Flu,Drug,S\n"
    )

    def types(*ids):
        rows = "".join(f"1,{id},2021-03-0{id}\n" for id in ids)
        return read({"concept": concept, "condition_occurrence": CONDITIONS + rows}).types

    assert types(1, 2, 3) == ("Condition: Pain (1)", "Condition: Pain (2)", "Condition: Flu")
    assert types(2, 4) == ("Condition: Pain (2)", "Condition: Flu (4)")


@pytest.mark.parametrize(
    ("exact", "taken"),
    [("02 00:01", "04T00:00"), ("03 23:30", "04T00:00"), ("04 09:30", "04T09:30")],
)
def test_a_datetime_counts_only_on_its_date(read, exact, taken):
    drugs = f"{DRUGS},drug_exposure_start_datetime\n1,7,2021-03-04,2021-03-{exact}:00\n"
    assert str(read({"drug_exposure": drugs}).origins[0]).startswith(f"2021-03-{taken}")


def test_an_end_is_as_recorded_or_follows_the_supply(read):
    rows = "1,1,2021-03-01,2021-03-31,5\n1,2,2021-03-02,,14\n1,3,2021-03-03,2021-03-01,\n"
    rows += "1,4,2021-03-04,2099-12-31,\n"
    tables = {"drug_exposure": f"{DRUGS},drug_exposure_end_date,days_supply\n{rows}"}
    assert read(tables).ends.tolist() == [30, 15, 2, float("inf")]
    assert read(tables, end="").ends is None


def test_measurements_are_read_when_asked_for_with_values_units_and_answers(read):
    tables = {
        "concept": "concept_id,concept_name,concept_code\n1,Glucose,x\n2,Culture,y\n"
        "8,milligram per deciliter,mg/dL\n9,Positive,z\n",
        "measurement": "person_id,measurement_concept_id,measurement_date,value_as_number,"
        "value_as_concept_id,unit_concept_id,unit_source_value\n1,1,2021-03-01,99.5,9,8,mgdl\n"
        "1,1,2021-03-02,101,0,0,MG/DL\n1,1,2021-03-03,5.5,,0,mmol/L\n1,2,2021-03-04,,9,,\n",
        "device_exposure": "person_id,device_concept_id,device_exposure_start_date\n"
        "1,3,2021-03-05\n",
    }
    assert read(tables).types == ("Device: 3",)
    events = read(tables, tables="measurement")
    assert [name.removeprefix("Measurement: ") for name, _ in events[0]] == [
        *["Glucose [mg/dl]"] * 2,
        *("Glucose [mmol/l]", "Culture = Positive"),
    ]
    assert events.values[:3].tolist() == [99.5, 101, 5.5]
    assert len(read(tables, tables="all").codes) == 5


def test_the_vocabulary_may_be_elsewhere(read, tmp_path_factory):
    (apart := tmp_path_factory.mktemp("athena")).joinpath("CONCEPT.csv").write_text(
        "concept_id\tconcept_name\n12\tAspirin\n"
    )
    events = read(OMOP, vocabulary=str(apart))
    assert "Drug: Aspirin" in events.types
    assert "vocabulary" not in events.reading


def test_a_placeholder_leaves_the_start_of_observation_open(read):
    events = read(OMOP | {"observation_period": f"{PERIODS}1,1900-01-01,2021-01-01\n"})
    assert len(events.around("Drug: 12", 5000, 5, complete_only=True)) == 1


def test_eras(read):
    era = "person_id,drug_concept_id,drug_era_start_date,drug_era_end_date\n"
    era += "1,7,2021-03-01,2021-04-01\n"
    assert read(OMOP | {"drug_era": era}, tables="drug_era")[0] == [("Drug era: 7", 0, 31)]


def test_a_stay_is_no_line_of_treatment_unless_it_is_named(folder):
    stay = "person_id,visit_concept_id,visit_start_date,visit_end_date\n1,9,2020-01-01,2020-03-01\n"
    drug = f"{DRUGS},days_supply\n1,12,2020-01-01,60\n"
    events = dc.read_events(folder(visit_occurrence=stay, drug_exposure=drug))
    assert events.eras(30).lines()["event"].tolist() == ["Drug: 12"]
    both = events.around(eras=30, treatments="Visit: 9")
    assert both.lines()["event"].tolist() == ["Drug: 12+Visit: 9"]


def test_concepts_come_with_their_descendants_and_drugs_roll_up(read):
    cdm = simulate_cdm(20)
    events = read(cdm, concepts=[f"{HYPERTENSION}=high", ANTIHYPERTENSIVES], ingredients=True)
    counts = events.to_frame()["event"].value_counts().drop("Death", errors="ignore")
    drugs = cdm["drug_exposure"]["drug_concept_id"].value_counts()
    assert dict(counts) == {
        "Condition: high": 20,
        "Drug: lisinopril": drugs[[31, 32, 34]].sum(),
        "Drug: amlodipine": drugs[33],
        "Drug: hydrochlorothiazide": drugs[34],
    }
    # A concept narrows only the tables of its own domain.
    types = read(cdm, tables="drug,condition", concepts=HYPERTENSION).types
    assert "Drug: ibuprofen 200 MG Oral Tablet" in types
    assert not any(name.startswith("Condition: Condition") for name in types)


def test_a_cohort_gives_the_people_their_entry_and_the_end_of_observation(read):
    cohort = (
        "cohort_definition_id,subject_id,cohort_start_date,cohort_end_date\n"
        "7,1,2020-07-01,2020-08-01\n7,1,2020-01-02,2020-01-12\n7,3,2020-05-01,2020-05-03\n"
        "8,2,2020-01-01,2020-01-05\n"
    )
    events = read(OMOP | {"cohort": cohort}, cohort_id=7).around(ENTRY)
    assert (list(events.ids), events.follow_up.tolist()) == ([1, 3], [10, 2])


def test_age_is_in_whole_years_at_the_index(read):
    person = (
        "person_id,gender_concept_id,year_of_birth,month_of_birth,day_of_birth\n"
        "1,8507,2002,3,1\n2,8532,2002,3,2\n3,0,1950,,\n"
    )
    rows = "".join(f"{id},4,2010-01-01\n{id},5,2020-03-01\n" for id in (1, 2, 3))
    events = read({"person": person, "condition_occurrence": CONDITIONS + rows})
    found = events.around("Condition: 5")[[2, 0, 1]].covariates
    assert (found["age"].tolist(), found["sex"].dropna().tolist()) == ([69, 18, 17], ["M", "F"])
    assert list(events.around("Condition: 5", where="age>=18").ids) == [1, 3]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tables": "drugs"}, "not 'drugs'"),
        ({"tables": "specimen"}, "none of the tables specimen"),
        ({"concepts": "1; DROP TABLE death"}, "takes ID or ID=NAME"),
        ({"ingredients": True}, "gives no drug an ingredient"),
        ({"concepts": 999}, "has the concept 999 or a descendant"),
        ({"vocabulary": "sqlite://me:s3cret@/cdm"}, "a schema, not a URL"),
        ({"cohort_id": 1}, "nobody in cohort 1"),
        ({"cohort_table": "mine"}, "Say which cohort"),
    ],
)
def test_what_cannot_be_taken_is_refused(read, options, message):
    with pytest.raises(dc.InputError, match=message):
        read(OMOP, **options)


def test_a_concept_that_finds_no_row_is_named(command, folder):
    said = command("describe", folder(**OMOP), "--concept", 12, "--concept", 999).out
    assert "no row of the tables read has the concept 999 or a descendant." in said


def test_a_model_of_format_2_takes_concepts_of_one_name_as_one_type(read):
    concept = "concept_id,concept_name\n1,Pain\n2,Pain\n3,Grade (2)\n"
    rows = "".join(f"1,{id},2021-03-0{id}\n" for id in (1, 2, 3))
    events = read({"concept": concept, "condition_occurrence": CONDITIONS + rows})
    fields = migrated({"record": "Treatment", "fields": {"time_unit": "days", "dated": True}}, 2)
    names = [name for name, _ in Preprocessing(**fields["fields"]).apply(events)[0]]
    assert names == ["Condition: Pain", "Condition: Pain", "Condition: Grade (2)"]
    assert Preprocessing.of(events).apply(events).types == events.types


def test_the_summary_names_the_tables(command, folder):
    said = command("describe", folder(**OMOP, measurement="", note="id\n")).out
    assert "read the tables visit_occurrence, condition_occurrence, drug_exposure, death" in said
    assert "tables not used: measurement, note." in said
    with pytest.raises(dc.InputError, match="Leave out --tables"):
        dc.read_events({"id": [1], "time": 0, "event": "a"}, tables="drug")
