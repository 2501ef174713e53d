import csv
import errno
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from decursus.errors import InputError
from decursus.io.results import check_destination, write_results

FRAME = pd.DataFrame({"id": ["007", "NA"], "value": [0.1, np.nan]})


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def rows(folder, frame):
    write_results(folder, {"a.csv": frame})
    with (folder / "a.csv").open(newline="", encoding="utf-8") as file:
        return list(csv.reader(file))


def test_writes_frames_pieces_text_and_bytes(tmp_path):
    out = tmp_path / "new" / "out"
    write_results(out, {"a.csv": FRAME, "b.csv": iter([FRAME, FRAME]), "c": "é\n", "d": b"\0"})
    assert contents(out) == {
        "a.csv": b"id,value\n007,0.1\nNA,\n",
        "b.csv": b"id,value\n007,0.1\nNA,\n007,0.1\nNA,\n",
        "c": "é\n".encode(),
        "d": b"\0",
    }


@pytest.mark.parametrize("dtype", [object, "string", "category"])
def test_formulas_stay_text_and_other_text_is_unchanged(tmp_path, dtype):
    risky = ["=1+1", "@x", "+x", "-x", "-1+1", "\t=1", " =1", "-1\n=2"]
    plain = ["-12", "-1.5", "007", "9007199254740993", "a-b", 'a,"b"', "a\nb", "a;b", "é"]
    frame = pd.DataFrame({"=name": pd.Series(risky + plain, dtype=dtype), "a,\rb": -1})
    header, *body = rows(tmp_path, frame)
    assert header == ["'=name", "a,\rb"]
    assert body == [[text, "-1"] for text in [f"'{text}" for text in risky] + plain]


def test_named_index_dates_and_mixed_columns(tmp_path):
    frame = pd.DataFrame(
        {
            "day": pd.to_datetime(["2150-03-04", None]),
            "time": pd.to_datetime(["2021-03-04 10:30", "2021-03-05 00:00"]),
            "mixed": [-1, "=x"],
            "none": [None, None],
        },
        index=pd.Index([-3, 4], name="id"),
    )
    assert rows(tmp_path, frame) == [
        ["id", "day", "time", "mixed", "none"],
        ["-3", "2150-03-04", "2021-03-04 10:30:00", "-1", ""],
        ["4", "", "2021-03-05 00:00:00", "'=x", ""],
    ]


def test_empty_frame_keeps_its_header(tmp_path):
    assert rows(tmp_path, FRAME[:0]) == [["id", "value"]]


def test_many_blocks_come_back_exactly(tmp_path):
    frame = pd.DataFrame({"id": np.arange(300_000), "p": np.random.default_rng(0).random(300_000)})
    write_results(tmp_path, {"a.csv": frame}, n_jobs=2)
    assert pd.read_csv(tmp_path / "a.csv", engine="pyarrow").equals(frame)


def failing(error):
    yield FRAME
    raise error


def test_interrupt_leaves_no_folder(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        write_results(tmp_path / "a" / "b", {"x": "x", "y.csv": failing(KeyboardInterrupt())})
    assert contents(tmp_path) == {}


def test_full_disk_keeps_the_earlier_results(tmp_path):
    write_results(tmp_path, {"x": "old"})
    with pytest.raises(InputError, match="No space left"):
        write_results(tmp_path, {"x": "new", "y": failing(OSError(errno.ENOSPC, "No space left"))})
    assert contents(tmp_path) == {"x": b"old"}


@pytest.mark.parametrize("step", range(5))
def test_interrupt_during_the_swap_is_undone(tmp_path, monkeypatch, step):
    write_results(tmp_path, {"x": "old x", "z": "old z"})
    before, replace, calls = contents(tmp_path), Path.replace, iter(range(99))

    def interrupted(source, target):
        replace(source, target)
        if next(calls) == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_results(tmp_path, {"x": "new", "y": "new", "z": "new"})
    assert contents(tmp_path) == before


def test_rerun_replaces_only_its_own_files_and_keeps_their_mode(tmp_path):
    write_results(tmp_path, {"x": "old", "notes": "mine"})
    (tmp_path / "x").chmod(0o600)
    mode = (tmp_path / "x").stat().st_mode
    write_results(tmp_path, {"x": "new"})
    assert contents(tmp_path) == {"x": b"new", "notes": b"mine"}
    assert (tmp_path / "x").stat().st_mode == mode


@pytest.mark.parametrize("detour", [".", "new/.."])
def test_never_writes_over_an_input(tmp_path, detour):
    source = tmp_path / "a.csv"
    source.write_text("data")
    with pytest.raises(InputError, match="would replace the input"):
        write_results(tmp_path / detour, {"a.csv": FRAME}, [None, FRAME, source])
    assert contents(tmp_path) == {"a.csv": b"data"}


def test_check_refuses_unusable_folders_and_creates_nothing(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "a.csv").mkdir()
    with pytest.raises(InputError, match="not a folder"):
        check_destination(tmp_path / "file" / "out", ["x"], [])
    with pytest.raises(InputError, match="is a folder"):
        check_destination(tmp_path, ["a.csv"], [])
    with pytest.raises(InputError, match="input folder"):
        check_destination(tmp_path, ["x"], [tmp_path])
    check_destination(tmp_path / "out", ["x"], [tmp_path])
    assert not (tmp_path / "out").exists()
