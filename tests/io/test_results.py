import csv
import errno
import subprocess
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from decursus.errors import InputError
from decursus.io.results import MANIFEST, claimed, write_file

FRAME = pd.DataFrame({"id": ["007", "NA"], "value": [0.1, np.nan]})


NAMES = ("a.csv", "b.csv", "c", "d", "x", "y", "y.csv", "z", "figures/*.svg")


def write_results(out, results, inputs=(), n_jobs=None, command="cluster"):
    with claimed(out, command, NAMES, inputs) as folder:
        return folder.write(results, n_jobs)


def contents(folder):
    paths = (path for path in folder.rglob("*") if path.name != MANIFEST)
    return {p.relative_to(folder).as_posix(): p.is_dir() or p.read_bytes() for p in paths}


def rows(folder, frame):
    write_file(folder / "a.csv", frame)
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


@pytest.mark.parametrize("step", range(8))
def test_interrupt_during_the_swap_is_undone(tmp_path, monkeypatch, step):
    write_results(tmp_path, {"x": "old x", "z": "old z"})
    before, replace, calls = contents(tmp_path), Path.replace, iter(range(99))

    def interrupted(source, target):
        replace(source, target)
        if next(calls) == step:
            raise KeyboardInterrupt

    monkeypatch.setattr(Path, "replace", interrupted)
    with pytest.raises(KeyboardInterrupt):
        write_results(tmp_path, {"x": "new", "y": "new", "figures/1.svg": "new", "z": "new"})
    assert contents(tmp_path) == before
    write_results(tmp_path, {"x": "new"})


@pytest.mark.parametrize("rights", [0o600, 0o444])
def test_rerun_replaces_only_its_own_files_and_keeps_their_mode(tmp_path, rights):
    write_results(tmp_path, {"x": "old", "y": "old", "figures/3.svg": "old"})
    (tmp_path / "notes").write_text("mine")
    (tmp_path / "x").chmod(rights)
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


def test_unusable_folders_are_refused(tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="not a folder"):
        write_results(tmp_path / "file" / "out", {})
    with pytest.raises(InputError, match="input folder"):
        write_results(tmp_path, {}, [tmp_path])
    assert contents(tmp_path) == {"file": b""}


@pytest.mark.parametrize("name", ["x", "a.csv/inner", "a.parts/1", "figures", "figures/my.svg"])
@pytest.mark.parametrize("earlier", [False, True])
def test_a_file_of_the_users_is_refused_before_any_work(tmp_path, name, earlier):
    if earlier:
        write_results(tmp_path, {"x": "result", "z": "result"})
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("edited")
    before = contents(tmp_path)
    problem = "was changed after" if earlier and name == "x" else "not known to be from"
    with pytest.raises(InputError, match=problem):
        claimed(tmp_path, "cluster", NAMES).__enter__()
    assert contents(tmp_path) == before


def test_a_file_that_appears_during_the_run_is_spared(tmp_path):
    with claimed(tmp_path, "cluster", NAMES) as folder:
        (tmp_path / "x").write_text("mine")
        with pytest.raises(InputError, match="not known to be from"):
            folder.write({"x": "result", "y": "result"})
    assert contents(tmp_path) == {"x": b"mine"}


def test_another_commands_results_are_refused_until_they_are_gone(tmp_path):
    write_results(tmp_path, {"x": "old"})
    with pytest.raises(InputError, match="results of `decursus cluster`"):
        claimed(tmp_path, "phenotype", ["other"]).__enter__()
    (tmp_path / "x").unlink()
    assert write_results(tmp_path, {"y": "new", "z": None}, command="phenotype") == ("y",)


@pytest.mark.parametrize("text", ["", "[]", '{"command": "cluster", "sha256": 3}'])
def test_a_damaged_manifest_vouches_for_nothing(tmp_path, text):
    (tmp_path / MANIFEST).write_text(text)
    with pytest.raises(InputError, match="is damaged"):
        write_results(tmp_path, {"x": "new"})


def test_a_second_run_is_kept_out(tmp_path):
    with claimed(tmp_path, "cluster", NAMES) as first:
        with pytest.raises(InputError, match="Another run is writing"):
            write_results(tmp_path, {"y": "second"})
        first.write({"x": "first"})
    assert contents(tmp_path) == {"x": b"first"}


STOPPED = """
import os, resource, sys
from decursus.io.results import claimed
with claimed(sys.argv[1], "cluster", ["x"]) as folder:
    (folder.scratch / "rows").write_text("patients")
    if int(sys.argv[2]):
        os.kill(os.getpid(), int(sys.argv[2]))
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
    folder.write({"x": bytes(5000)})
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize(("stop", "status"), [(15, 143), (9, -9), (0, 1)])
def test_a_run_that_is_stopped_or_too_large_leaves_the_earlier_results(tmp_path, stop, status):
    write_results(tmp_path, {"x": "old"})
    done = subprocess.run([sys.executable, "-c", STOPPED, tmp_path, str(stop)], capture_output=True)
    assert done.returncode == status
    assert (b"Cannot write the results" in done.stderr) == (stop == 0)
    if stop == 9:  # Nothing can clear up after that, but the next run.
        write_results(tmp_path, {"x": "old"})
    assert contents(tmp_path) == {"x": b"old"}


@pytest.mark.skipif(sys.platform != "win32", reason="only Windows holds on to an open file")
def test_a_result_that_is_open_elsewhere_leaves_the_earlier_results(tmp_path):
    write_results(tmp_path, {"x": "old", "y": "old"})
    with (tmp_path / "y").open(), pytest.raises(InputError, match="has the files open"):
        write_results(tmp_path, {"x": "new", "y": "new"})
    assert contents(tmp_path) == {"x": b"old", "y": b"old"}
