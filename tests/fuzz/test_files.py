"""Headers, separators and containers, through every reader of tables."""

import bz2
import csv
import gzip
import io
import lzma
import zipfile
from functools import cache, partial

import pandas as pd
import pyarrow as pa
from hypothesis import strategies as st

import decursus as dc
from decursus.io.columns import as_text
from decursus.io.options import Format
from decursus.io.side_tables import read_survival, read_weights
from decursus.io.tables import read_table
from fuzz.harness import CELLS, damaged, edited, fuzz, outcome, pick

EVENTS = "id,time,event\na,2021-03-04,A\na,2021-05-14,B\nb,2021-01-31,A\n"


def labelled(path):
    events = dc.read_events(pd.read_csv(io.StringIO(EVENTS)))
    return dc.make_periods(events, 30, path)


TABLES = [
    (dc.read_events, EVENTS),
    (dc.read_events, 'id;time;event\n1;0,5;"A"\n1;2;"B;C"\n'),
    (
        dc.read_periods,
        "id,period,label,utilization,x,site\na,0,0,2,1.5,N\na,1,1,,0,N\nb,0,,1,3,N\n",
    ),
    (dc.read_periods, "id,period,x\na,2021-01-31,1\na,2021-02-28,0\nb,2021-01-01,2\n"),
    (labelled, "id,period,label,weight\na,0,0,2\na,1,1,2\nb,0,0,1\n"),
    (labelled, "id,label,onset,round,sampling_probability\na,1,2021-04-14,1,0.5\nb,0,,2,1\n"),
    (labelled, "id,start,end\na,2021-03-14,2021-03-24\na,2021-05-01,\nb,,\n"),
    (dc.read_covariates, "id,age,sex,ill,born\na,63.5,F,yes,1950-03-25\nb,71,M,no,1961-03-04\n"),
    (dc.read_dates, "id,left,why\na,25/03/2021,moved\nb,,\n"),
    (dc.read_groups, "code,group\nC50*,breast\nI10,heart\n"),
    (dc.read_embeddings, "feature,kind,v1,v2\nA,lab,0.5,-1\nB,lab,2,1e-3\nC,lab,0,0\n"),
    (read_survival, "id,time,event\na,2022-03-25,1\nb,2022-05-19,0\n"),
    (dc.read_events, "id,time,event,end\na,2021-03-04,A,2021-04-04\na,2021-05-14,A,\n"),
    (dc.read_events, "id,time,event,value,unit\na,0,A,<0.1,g/L\na,1,A,5 H,mg\nb,1,B,,\n"),
    (partial(dc.read_events, duration="n", skip_invalid=True), "id,time,event,n\na,0,A,5\nb,,A,\n"),
    (dc.read_events, "patient_id,date,time,code\na,2021-03-04,23:30,A\na,2021-03-05,1:15,B\n"),
    (partial(dc.read_events, time=["d", "t"]), "id,d,t,event\na,2021-03-04,2330,A\n"),
    (
        partial(dc.read_events, date_format="unix"),
        "id,time,event\na,1616630400,A\na,1618358400,B\n",
    ),
    (dc.read_events, "id,seen,treated\na,2021-03-04,2021-05-14\nb,2021-01-31,\n"),
    (dc.read_events, "id,time,dx1,dx2\na,0,A,B\nb,1,A,\n"),
    (dc.read_events, "id,Nov.99,Dec.99,Jan.00\na,A,A,B\nb,,A,A\n"),
    (dc.read_events, "id time event\n-- ---- -----\na  0    A\nb  1    B\n"),
    (dc.read_events, "+--+\n| id | time | event |\n+--+\n| a | 0 | A |\n2 rows in set\n"),
    (read_weights, "id,weight\na,2\nb,0.5\n"),
]
PIECES = st.one_of(
    pick(*',;\t| "\n\r\0\x1a\x1e\x85\ufeff\u2028', "", '""', "\x1fend\x1f", "x" * 140_000),
    CELLS,
    st.characters(codec="utf-8"),
)
VALUES = st.text("ab0é中,;|\t\" \\#'", min_size=1, max_size=6).map(str.strip).filter(bool)


@fuzz
def test_tables_come_back(draw, tmp_path):
    names = draw(st.permutations(["id", "time", "event", "other"]))
    rows = draw(st.lists(st.lists(VALUES, min_size=4, max_size=4), min_size=1, max_size=4))
    separator, end = draw(pick(*",;\t| ")), draw(pick("\n", "\r\n", "\r"))
    text = io.StringIO()
    text.write(draw(pick("", "Extract", '"Ward 5, by id', "sep=;", separator * 3)) + end)
    quoting = draw(pick(csv.QUOTE_MINIMAL, csv.QUOTE_ALL))
    writer = csv.writer(text, delimiter=separator, lineterminator=end, quoting=quoting)
    writer.writerow(map(draw(pick(str, str.upper)), names))
    for row in rows:
        writer.writerows([row + [""] * draw(pick(0, 0, 1)), *draw(pick([], [[]], [[""] * 4]))])
    encoding = draw(pick("utf-8", "utf-8-sig", "utf-16", "gb18030"))
    path = tmp_path / "table.csv"
    path.write_bytes(text.getvalue().removesuffix(draw(pick("", end))).encode(encoding))
    table = read_table(path, {name: name for name in names}, format=Format(encoding))
    columns = [[texts[at] for at in codes] for codes, texts in map(as_text, table.every)]
    assert list(map(list, zip(*columns, strict=True))) == rows


@fuzz
def test_edited_text(draw, tmp_path):
    read, text = draw(pick(*TABLES))
    (tmp_path / "table.csv").write_bytes(edited(draw, text, PIECES).encode())
    outcome(read, tmp_path / "table.csv")


@fuzz
def test_edited_cells(draw, tmp_path):
    read, text = draw(pick(*TABLES))
    header, *rows = csv.reader(io.StringIO(text), delimiter=";" if ";" in text else ",")
    for _ in range(draw(st.integers(1, 3))):
        at, cell = draw(pick(*range(len(header)))), draw(CELLS)
        for row in draw(pick(rows, rows[:1], rows[-1:], [header])):
            row[at] = cell
    with (tmp_path / "table.csv").open("w", newline="") as file:
        csv.writer(file).writerows([header, *rows * draw(pick(1, 1, 3))])
    outcome(read, tmp_path / "table.csv")


@cache
def containers():
    frame, data = pd.read_csv(io.StringIO(EVENTS), parse_dates=["time"]), EVENTS.encode()
    archive, book = io.BytesIO(), io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr(zipfile.ZipInfo("table.csv"), data)
    frame.to_excel(book, index=False)
    return {
        "csv": data,
        "gz": gzip.compress(data, mtime=0),
        "bz2": bz2.compress(data),
        "xz": lzma.compress(data),
        "zst": pa.compress(data, "zstd", asbytes=True),
        "zip": archive.getvalue(),
        "xlsx": book.getvalue(),
        "parquet": frame.to_parquet(compression=None),
    }


@fuzz
def test_damaged_bytes(draw, tmp_path):
    suffix = draw(pick(*containers()))
    (path := tmp_path / f"table.{suffix}").write_bytes(damaged(draw, containers()[suffix]))
    outcome(dc.read_events, path)


@fuzz
def test_states_come_back_from_their_spells(draw):
    months = draw(st.integers(3, 6))
    row = st.lists(pick("A", "B", ""), min_size=months, max_size=months)
    rows = [["A"] * months, *draw(st.lists(row, max_size=3))]
    wide = pd.DataFrame(rows).add_prefix("m").rename_axis("id")
    found = [[""] * months for _ in rows]
    spells = dc.read_events(wide[draw(st.permutations(list(wide)))]).to_frame()
    for spell in spells.itertuples():
        start, end = int(spell.time), int(spell.end)
        assert found[spell.id][start - 1 : start] != [spell.event]  # Runs are not cut in two.
        found[spell.id][start:end] = [spell.event] * (end - start)
    assert found == rows


@fuzz
def test_aligned_columns_come_back(draw, tmp_path):
    cell = st.text("ab0é", min_size=1, max_size=8) | pick("a b", "a, b", 'a "b"', "a  b")
    rows = draw(st.lists(st.lists(cell, min_size=3, max_size=3), min_size=1, max_size=4))
    names, gap = ["id", "time", "event"], draw(pick(" ", "  ", " | "))
    lines = [
        gap.join(draw(pick(str.ljust, str.rjust))(each, 8) for each in row).rstrip()
        for row in (names, ["-" * 8] * 3, *rows)
    ]
    (path := tmp_path / "table.txt").write_text("\n".join([*lines, "", "(2 rows)"]), "utf-8")
    table = read_table(path, {name: name for name in names})
    columns = [[texts[at] for at in codes] for codes, texts in map(as_text, table.every)]
    assert list(map(list, zip(*columns, strict=True))) == rows
