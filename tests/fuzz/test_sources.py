"""Workbooks, the files of statistical packages, databases and OMOP."""

import datetime
import gzip
import io
import re
import sqlite3
import zipfile
from contextlib import closing, suppress
from functools import cache
from pathlib import Path

import openpyxl
import pandas as pd
import pyreadstat
import pytest
from hypothesis import strategies as st

import decursus as dc
from decursus.datasets.omop import simulate_cdm
from fuzz.harness import CELLS, anywhere, damaged, edited, edited_cells, fuzz, outcome, pick

R_FILES = sorted((Path(__file__).parents[1] / "fixtures/r").glob("*.[rR][dD]*"))
DAYS = [datetime.date(2021, 3, 25), datetime.date(2021, 4, 14), datetime.date(2021, 1, 31)]
EVENTS = pd.DataFrame(
    {"id": [7, 7, 8], "time": DAYS, "event": ["A", "B", "A"], "end": DAYS[1], "value": 1.5}
)
NUMBERS = pick(None, 0, -1, 7, 0.5, 44259, 2**53 + 1, -(2**63), 1e308, float("inf"))
MOMENTS = pick(
    *[True, datetime.time(23, 30), datetime.timedelta(3), datetime.datetime(2021, 3, 4, 15, 30)],
    *[datetime.date(1900, 1, 1), datetime.date(9999, 12, 31)],
)
READERS = pick(dc.read_events, dc.read_events, dc.read_covariates, dc.read_dates)


def workbook(frame):
    book, content = openpyxl.Workbook(), io.BytesIO()
    for row in (list(frame), *frame.to_numpy().tolist()):
        book.active.append(row)
    book.save(content)
    return content.getvalue()


@fuzz
def test_cells_of_a_workbook(draw, tmp_path):
    frame = edited_cells(draw, EVENTS, CELLS | NUMBERS | MOMENTS | pick("#N/A", "=1/0"))
    (path := tmp_path / "table.xlsx").write_bytes(workbook(frame))
    outcome(draw(READERS), path)


@cache
def members():
    with zipfile.ZipFile(io.BytesIO(workbook(EVENTS))) as archive:
        names = [name for name in archive.namelist() if not re.search("theme|docProps", name)]
        return {name: archive.read(name).decode() for name in names}


@fuzz
def test_xml_of_a_workbook(draw, tmp_path):
    texts = dict(members())
    name = draw(pick(*texts, *["xl/worksheets/sheet1.xml"] * 6))
    values = list(re.finditer(r'(?<==")[^"]*|(?<=<v>)[^<]*', texts[name]))
    start, end = values[draw(anywhere(len(values)))].span()
    value = draw(CELLS | pick("A0", "XFD1048576", "A99999999", "a1", "s", "e", "d", "b", "n"))
    texts[name] = texts[name][:start] + value + texts[name][end:]
    if draw(pick(False, False, True)):
        texts[name] = edited(draw, texts[name], pick("", "<", '"', "&", "</row>", "<c/>"), 1)
    with zipfile.ZipFile(path := tmp_path / "table.xlsx", "w") as archive:
        for name, text in texts.items():
            archive.writestr(name, text)
    outcome(dc.read_events, path)


def write_package(frame, path, **options):
    if path.suffix == ".xpt":
        return pyreadstat.write_xport(frame, path, **options)
    options["variable_value_labels"] = {"id": {7: "seven"}}
    if path.suffix == ".dta":
        return pyreadstat.write_dta(frame, path, **options)
    return pyreadstat.write_sav(frame, path, compress=path.suffix == ".zsav", **options)


@pytest.mark.parametrize("suffix", ["xpt", "dta", "sav", "zsav"])
@fuzz
def test_damaged_packages(draw, tmp_path, suffix):
    write_package(EVENTS, path := tmp_path / f"table.{suffix}")
    path.write_bytes(damaged(draw, path.read_bytes()))
    outcome(draw(READERS), path)


@fuzz
def test_numbers_under_a_packages_formats(draw, tmp_path):
    formats = {
        "xpt": ["DATE9", "DATETIME20", "TIME8", "YYMMDD10"],
        "dta": ["%td", "%tc", "%tm", "%tq", "%th", "%tw", "%ty"],
        "sav": ["DATE11", "DATETIME20", "TIME8", "MOYR8", "F8.2"],
    }
    suffix, name = draw(pick(*formats)), draw(pick(*EVENTS))
    numbers = draw(st.lists(NUMBERS | pick(730, 22364, 1.4e10), min_size=3, max_size=3))
    frame, path = EVENTS.assign(**{name: pd.Series(numbers, dtype=float)}), tmp_path / f"t.{suffix}"
    with suppress(pyreadstat.ReadstatError, pyreadstat.PyreadstatError):  # It cannot be stored.
        write_package(frame, path, variable_format={name: draw(pick(*formats[suffix]))})
    outcome(draw(READERS), path)


@fuzz
def test_damaged_r(draw, tmp_path):
    source = draw(pick(*R_FILES))
    (path := tmp_path / source.name).write_bytes(
        damaged(draw, gzip.decompress(source.read_bytes()))
    )
    columns = draw(pick({}, {"time": "at", "event": "labelled", "duration": "weeks"}))
    outcome(dc.read_events, path, **columns)


def write_database(path, tables, kind=""):
    """Keep each cell's own type, as SQLite lets a column do."""
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as database, database:
        database.execute("PRAGMA page_size = 512")
        database.execute("PRAGMA synchronous = OFF")
        for name, frame in tables.items():
            database.execute(f"CREATE TABLE {name} ({', '.join(f'[{c}] {kind}' for c in frame)})")
            marks = ", ".join("?" * frame.shape[1])
            database.executemany(f"INSERT INTO {name} VALUES ({marks})", frame.to_numpy().tolist())
    return f"sqlite:///{path}"


@fuzz
def test_sqlite(draw, tmp_path):
    frame = edited_cells(draw, EVENTS.astype(str), CELLS | NUMBERS | pick(b"\xff", b"A"))
    kind = draw(pick("", "TEXT", "INTEGER", "DATE", "NUMERIC", "BOOLEAN", "JSON"))
    url = write_database(path := tmp_path / "table.db", {"events": frame}, kind)
    if draw(st.booleans()):
        path.write_bytes(damaged(draw, path.read_bytes()))
    query = edited(draw, "SELECT id, time, event FROM events", pick(*" ;:%?'(,*\0", "--", "id"), 1)
    outcome(draw(READERS), url, **draw(pick({"table": "events"}, {"query": query})))


@cache
def cdm():
    tables = {name: frame for name, frame in simulate_cdm(3).items() if len(frame)}
    return {name: frame.astype(str) for name, frame in tables.items() if name != "truth"}


@fuzz
def test_omop(draw, tmp_path):
    name, stored = draw(pick(*cdm())), draw(pick("csv", "", "NUMERIC"))
    frame = edited_cells(draw, cdm()[name], CELLS | NUMBERS)
    lost = draw(pick(None, None, *frame))
    tables = cdm() | {name: frame.drop(columns=[lost] if lost else [])}
    if stored == "csv":
        for name, frame in tables.items():
            frame.to_csv(tmp_path / f"{name}.csv", index=False)
    source = tmp_path if stored == "csv" else write_database(tmp_path / "cdm.db", tables, stored)
    choices = {"tables": "all", "ingredients": True, "cohort_id": 1, "concepts": [20, "10=high"]}
    keys = draw(st.sets(pick(*choices, "skip_invalid")))
    if events := outcome(dc.read_events, source, **{key: choices.get(key, True) for key in keys}):
        outcome(events.around, "Drug*", after=300)


def test_a_cohort_with_one_id_that_is_no_number(tmp_path):
    cohort = cdm()["cohort"].assign(cohort_definition_id="1")
    stranger = cohort[:1].assign(subject_id="x")
    for name, frame in (cdm() | {"cohort": pd.concat([cohort, stranger])}).items():
        frame.to_csv(tmp_path / f"{name}.csv", index=False)
    assert set(dc.read_events(tmp_path, cohort_id=1).ids) == {*cohort["subject_id"], "x"}


def test_a_database_whose_schema_is_not_text(tmp_path):
    url = write_database(path := tmp_path / "table.db", {"events": EVENTS.astype(str)})
    path.write_bytes(path.read_bytes().replace(b"CREATE TABLE", b"CREATE T\xffBLE"))
    with pytest.raises(dc.InputError, match="cannot be read"):
        dc.read_events(url, table="events")
