import bz2
import gzip
import lzma
import zipfile
from contextlib import suppress
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq
import pytest

from decursus import InputError
from decursus.io import csv as text
from decursus.io import files, parts
from decursus.io.columns import as_flags, as_ids, as_text
from decursus.io.csv import csv_blocks
from decursus.io.numbers import as_numbers
from decursus.io.options import Format
from decursus.io.tables import read_batches, read_table

NAMES = {"id": "id", "value": "value", "code": "code"}
CLEAN = "id,value,code\n007,1.5,250.10\n7,-2,é\nNA,30,250.1\n"
ROWS = [("007", 1.5, "250.10"), ("7", -2, "é"), ("NA", 30, "250.1")]
FRAME = pd.DataFrame(ROWS, columns=list(NAMES))


def rows(source, **format):
    table = read_table(source, NAMES, format=Format(**format))
    (patients, ids), (codes, names) = as_ids(table["id"]), as_text(table["code"])
    return list(zip(ids[patients], as_numbers(table["value"]), np.array(names)[codes], strict=True))


@pytest.fixture
def saved(tmp_path):
    def save(content, name="table.csv"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return save


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", " "),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", ";").replace("1.5", "1,5"),
        CLEAN.replace("1.5", '"1,5"'),
        CLEAN.replace(",é", ', "é"'),
        CLEAN.replace("id,value,code", " ID,Value ,CODE"),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", ",\n", 1),
        CLEAN.replace("\n", ",\n").replace(",\n", "\n", 1),
        CLEAN.replace("\n", "\n\n,,\n  \n"),
        'Extract of "ward 5, by id value code\n\n' + CLEAN,
        CLEAN.replace("007", '="007"').replace("é", "é\0\0").replace("NA,", "\u200bNA,"),
        f"```\n{CLEAN}```\n",
        "sep=;\n" + CLEAN.replace(",", ";"),
    ],
)
def test_text_as_people_save_it(saved, content):
    assert rows(saved(content)) == ROWS


@pytest.mark.parametrize(("suffix", "module"), [("gz", gzip), ("BZ2", bz2), ("xz", lzma)])
def test_compressed(saved, suffix, module):
    packed = module.compress(CLEAN.encode())
    assert rows(saved(packed, f"t.csv.{suffix}")) == ROWS
    with pytest.raises(InputError, match="cannot be read"):
        rows(saved(packed[:-12], f"t.csv.{suffix}"))


def test_zstandard_and_zip(saved, tmp_path):
    assert rows(saved(pa.compress(CLEAN.encode(), "zstd", asbytes=True), "t.csv.zst")) == ROWS
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
    assert rows(tmp_path / "t.zip") == ROWS


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_need_the_option(saved, encoding):
    path = saved(CLEAN.encode(encoding))
    with pytest.raises(InputError, match="--encoding"):
        rows(path)
    assert rows(path, encoding=encoding) == ROWS
    with pytest.raises(InputError, match="not a known text encoding"):
        rows(path, encoding="klingon")


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.set_index("id"),
        FRAME.astype("category"),
        FRAME.convert_dtypes(),
        FRAME.assign(value=pd.arrays.SparseArray(FRAME["value"]), id=["007", 7, "NA"]),
        FRAME.to_dict("list"),
        pa.Table.from_pandas(FRAME),
        pl.DataFrame(FRAME.to_dict("list")),
        pl.DataFrame(FRAME.to_dict("list"))
        .with_columns(pl.col("code").cast(pl.Categorical))
        .lazy(),
    ],
)
def test_frames(frame):
    assert rows(frame) == ROWS


def test_parquet_file_and_partitioned_folder(tmp_path):
    FRAME.to_parquet(tmp_path / "t.parquet")
    assert rows(tmp_path / "t.parquet") == ROWS
    pq.write_to_dataset(pa.Table.from_pandas(FRAME), tmp_path / "parts", partition_cols=["id"])
    (tmp_path / "parts" / "_SUCCESS").touch()
    assert rows(tmp_path / "parts") == ROWS


def test_files_of_a_folder_may_differ_in_types_but_not_in_columns(tmp_path):
    pd.DataFrame({"id": ["a"], "value": [1], "code": [5]}).to_parquet(tmp_path / "0.parquet")
    pd.DataFrame({"code": ["x"], "value": [0.5], "id": [2]}).to_parquet(tmp_path / "1.parquet")
    assert rows(tmp_path) == [("a", 1, "5"), ("2", 0.5, "x")]
    FRAME.assign(extra=1).to_parquet(tmp_path / "2.parquet")
    with pytest.raises(InputError, match=r"2\.parquet differs .* 'extra'"):
        read_table(tmp_path, NAMES, rest=True)


def test_workbook(tmp_path):
    book, path = openpyxl.Workbook(), tmp_path / "t.xlsx"
    book.active.append(["Notes"])
    for row in (["Title"], [], list(NAMES), ROWS[0], [], (7, -2, "é"), ROWS[2]):
        (book["Data"] if "Data" in book else book.create_sheet("Data")).append(row)
    book.save(path)
    assert rows(path) == ROWS
    book.copy_worksheet(book["Data"])["B6"] = "two"
    book.save(path)
    with pytest.raises(InputError, match="--sheet"):
        rows(path)
    assert rows(path, sheet="data") == ROWS
    with pytest.raises(InputError, match="sheet 'Data Copy', row 6, column 'value'"):
        rows(path, sheet="Data Copy")


def test_aliases_optional_columns_and_the_rest(saved):
    path = saved("Patient ID,T,a,b\n1,0,2,3\n")
    table = read_table(path, {"id": "patient_id", "period": ["period", "t"]}, {"y": "y"}, rest=True)
    assert [column.name for column in table.every] == ["Patient ID", "T", "a", "b"]
    assert "y" not in table
    unnamed = read_table(saved("Vectors\n,V1,V2\nx,1,2\n"), {}, rest=True)
    assert [column.name for column in unnamed.rest] == ["", "V1", "V2"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("id,value,code\n,,\n", "has no rows"),
        ("id;day;code\n1;2;3\n", "no column 'value'. Its columns are 'id', 'day', 'code'"),
        ("id,value,code,code\n1,2,3,4\n", "more than one column 'code'"),
        ("Title\nid,value,code\n\n1,2,a\n,,\n1,x,a\n", "line 6, column 'value': 'x'"),
        ('id,value,code\n1,2,"a\nb"\n ,2,a\n', "line 4, column 'id': the id is blank"),
        (CLEAN + "8,1,a,b\n", "line 5 has 4 field"),
        (CLEAN + "Source: ward 5\n", "line 5 has 1 field"),
        (CLEAN + '8,1,"a\n9,1,b\n', "line 5: a quote is never closed"),
        (CLEAN + '8,1,"a\n9,1,b"\n', "line 5, .* runs over several rows"),
        (CLEAN + "1.23457E+15,1,a\n", "spreadsheet has rounded"),
    ],
)
def test_errors_name_the_cause(saved, content, message):
    with pytest.raises(InputError, match=message):
        rows(saved(content))


@pytest.mark.parametrize("name", ["t.parquet", "t.xlsx", "t.csv.gz", "t.zip"])
def test_missing_and_damaged_files(saved, tmp_path, name):
    with pytest.raises(InputError, match=name):
        rows(tmp_path / name)
    with pytest.raises(InputError, match=f"{name} cannot be read"):
        rows(saved(CLEAN, name))


def test_blocks_may_end_inside_quotes(saved, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE", 64)
    body = "".join(f'{n},{n}.5,"a\nb\n\nc{n}"\n' for n in range(300))
    assert rows(saved("id,value,code\n" + body)) == [
        (str(n), n + 0.5, f"a\nb\n\nc{n}") for n in range(300)
    ]
    with pytest.raises(InputError, match="line 1202, column 'value'"):
        rows(saved(f"id,value,code\n{body}1,x,a\n"))


def test_a_decimal_mark_holds_across_batches(saved, monkeypatch):
    monkeypatch.setattr(text, "MAX_LINE", 32)
    path = saved("id;x\n" + "1;0,5\n" * 30 + "1;1,234\n" * 60)
    batches = list(read_batches(path, {"id": "id"}, rest=True))
    assert len(batches) > 2
    assert {x for batch in batches for x in as_numbers(batch.rest[0])} == {0.5, 1.234}


def test_frames_come_in_batches(monkeypatch):
    monkeypatch.setattr(parts, "_BATCH_CELLS", 1)
    frame = pd.DataFrame({"id": np.arange(3000), "value": 1.0, "code": "a"})
    assert [len(batch) for batch in read_batches(frame, NAMES)] == [1024, 1024, 952]
    frame.loc[2500, "value"] = np.inf
    with pytest.raises(InputError, match="row 2500"):
        rows(frame)


@pytest.mark.parametrize("start", ["", CLEAN, CLEAN + "1,2,a\n" * 300])
def test_limit_on_line_length(saved, start):
    with pytest.raises(InputError, match="line of over"):
        rows(saved(start + "1,2," + "x" * text.MAX_LINE + "\n"))


def test_limit_on_expansion(saved, monkeypatch):
    monkeypatch.setattr(files, "FREE_BYTES", 1 << 20)
    with pytest.raises(InputError, match="expands to over"):
        rows(saved(gzip.compress(CLEAN.encode() + b"\n" * 20_000_000), "t.csv.gz"))


def test_flags():
    written = ["1", "0", "Yes", " no", "TRUE", "f", "1E+00", "", "NA", "?"]
    table = read_table({"n": range(10), "y": written}, {"n": "n", "y": "y"})
    assert as_flags(table["y"]).tolist() == [1, 0, 1, 0, 1, 0, 1, -1, -1, -1]
    assert as_flags(read_table({"y": [True, False]}, {"y": "y"})["y"]).tolist() == [1, 0]
    with pytest.raises(InputError, match="'2' is not 0/1"):
        as_flags(read_table({"y": [1, 2]}, {"y": "y"})["y"])


def test_names_that_look_alike_are_one(saved):
    path = saved("id,value,code\n1,0,caf\xe9 noir\n1,0,cafe\u0301\xa0noir\n")
    assert [code for _, _, code in rows(path)] == ["caf\xe9 noir"] * 2


def test_ids_come_back_from_results(saved):
    written = b"".join(csv_blocks([FRAME.assign(id=["-x1", "=y", "'z"])]))
    assert [id for id, _, _ in rows(saved(written))] == ["-x1", "=y", "'z"]


def test_linked_folders_are_read_once(tmp_path):
    for name, part in {"all/a": FRAME[:1], "elsewhere": FRAME[1:]}.items():
        (tmp_path / name).mkdir(parents=True)
        part.to_parquet(tmp_path / name / "0.parquet")
    for name, target in {"b": "elsewhere", "latest": "all/a", "loop": "all"}.items():
        with suppress(OSError):
            (tmp_path / "all" / name).symlink_to(tmp_path / target, target_is_directory=True)
    if not (tmp_path / "all/b").is_symlink():
        pytest.skip("needs the right to make links")
    assert rows(tmp_path / "all") == ROWS
    (tmp_path / "all/lost.parquet").symlink_to(tmp_path / "lost")
    with pytest.raises(InputError, match=r"lost\.parquet does not exist"):
        rows(tmp_path / "all")


def test_an_archive_with_a_password(tmp_path):
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("t.csv", CLEAN)
        archive.infolist()[0].flag_bits |= 1
    with pytest.raises(InputError, match="password"):
        rows(tmp_path / "t.zip")


@pytest.mark.parametrize(
    "source",
    [
        *["a\0b", CLEAN * 100, "~no such user/t.csv"],
        FRAME.assign(value=np.ones(3, ">i4")),
        FRAME.assign(code=pd.Series(["\ud800"] * 3, dtype=object)),
        pa.table({"id": [1], "value": [1], "code": pa.array([[2**31 - 1]], pa.list_(pa.date32()))}),
        pa.table({"id": [1], "value": [1], "code": pa.array([b"\xff"]).view(pa.string())}),
    ],
    ids=range(7),
)
def test_odd_sources_are_refused(source):
    with pytest.raises(InputError):
        rows(source)


@pytest.mark.parametrize(
    "convert",
    [
        lambda text: text.cast(pa.json_()),
        lambda text: text.cast(pa.binary_view()),
        pc.run_end_encode,
    ],
)
def test_other_arrow_layouts(convert):
    table = pa.table({"id": convert(pa.array(list(FRAME["id"]))), **FRAME[["value", "code"]]})
    assert rows(table) == ROWS


def test_a_damaged_name_in_parquet(saved):
    with pytest.raises(InputError, match="cannot be read"):
        rows(saved(FRAME.to_parquet().replace(b"code", b"\xe9ode"), "t.parquet"))


def test_a_numpy_date_among_numpy_numbers():
    cells = pd.Series([np.datetime64("2021-03"), np.float32(2), 1], dtype=object)
    with pytest.raises(InputError, match="is not a number"):
        rows(FRAME.assign(value=cells))


def test_decimal_ids_and_codes_lose_their_trailing_zeros():
    exact = pa.array([Decimal(7), Decimal(100)], pa.decimal128(38, 10))
    assert rows(pa.table({"id": exact, "value": exact, "code": exact})) == [
        (7, 7, "7"),
        (100, 100, "100"),
    ]


def test_ids_that_r_wrote_with_an_exponent(saved):
    path = saved("id,value,code\n1e+05,1,a\n100000,1,a\n1.2e+10,1,a\n")
    assert [id for id, _, _ in rows(path)] == ["100000", "100000", "12000000000"]


def test_ids_that_were_saved_from_floats(saved):
    assert [row[0] for row in rows(saved("id,value,code\n1.0,1,a\n1,1,a\n"))] == ["1", "1"]
    assert [row[0] for row in rows(saved("id,value,code\n1.0,1,a\n1.1,1,a\n"))] == ["1.0", "1.1"]


def test_a_workbook_cannot_hold_an_id_of_16_digits(tmp_path):
    FRAME.assign(id=1234567890123450.0).to_excel(tmp_path / "t.xlsx", index=False)
    with pytest.raises(InputError, match="spreadsheet has rounded the id"):
        rows(tmp_path / "t.xlsx")


def test_a_folder_of_two_kinds_of_table(saved, tmp_path):
    FRAME.to_parquet(saved(CLEAN).with_name("more.parquet"))
    with pytest.raises(InputError, match=r"different kinds, such as more\.parquet and table\.csv"):
        rows(tmp_path)


def test_integers_that_only_polars_has():
    frame = pl.DataFrame(FRAME.to_dict("list")).with_columns(extra=pl.lit(2**100, pl.Int128))
    assert rows(frame) == ROWS


@pytest.mark.parametrize("step", [1, 10**13])
def test_many_ids_of_digits_stay_as_typed(step):
    written = [f"{n * step:0{width}}" for n in range(9000) for width in (1, 3)]
    patients, ids = as_ids(read_table({"id": written}, {"id": "id"})["id"])
    assert list(ids[patients]) == written


def test_a_workbook_on_which_its_library_panics(tmp_path):
    book = openpyxl.Workbook()
    for row in (["id", "time", "event"], ["a", -1e308, "A"]):
        book.active.append(row)
    book.active["B2"].number_format = "yyyy-mm-dd"
    book.save(tmp_path / "t.xlsx")
    with pytest.raises(InputError, match=r"t\.xlsx"):
        rows(tmp_path / "t.xlsx")


def test_bytes_are_text_if_they_can_be():
    frame = pa.table({"id": [b"a"], "value": [b"1.5"], "code": [b"A"]})
    assert rows(frame) == [("a", 1.5, "A")]
    with pytest.raises(InputError, match="cannot be read"):
        rows(frame.set_column(2, "code", [[b"\xff"]]))
