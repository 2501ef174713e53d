"""Whole runs, from a file to a folder of results, against the scripts in scripts.py."""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import decursus as dc
from cases import scripts, table
from cases.inputs import FEW_PERIODS, SHORT, SHORT_PERIODS, SMALL, TYPES, WIDE_PERIODS, K


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)


def fresh(d):
    return Path(tempfile.mkdtemp(dir=d.folder))


def command(name, source, *options):
    return lambda d: python("-m", "decursus", name, d.file(source), "--out", fresh(d), *options)


def script(job, source):
    return lambda d: python(scripts.__file__, job, d.folder, d.file(source))


@cache
def with_peer_model(d):
    scripts.cluster(d.file("raw.parquet"), d.folder)
    return d.folder


@cache
def like_the_demo(d):
    cohort = dc.simulate_pathways()[0].to_frame()
    cohort.assign(time=cohort["time"].astype("m8[D]") + d.raw["time"].min()).to_parquet(
        d.folder / "1"
    )
    dc.simulate_phenotypes().periods.to_frame().to_parquet(d.folder / "2")
    return d.folder / "1", d.folder / "2"


case = table((SMALL,), "importing pandas", most=1)
case(
    "import decursus",
    lambda d: python("-c", "import decursus"),
    lambda d: python("-c", "import pandas"),
)
case(
    "decursus --help",
    lambda d: python("-m", "decursus", "--help"),
    lambda d: python("-c", "import pandas"),
)

# A run also describes its results and writes a report, where a script saves bare histograms.
case = table((SMALL, SHORT), "a script", most=1.5)
case(
    "decursus describe",
    lambda d: python("-m", "decursus", "describe", d.file("raw.csv")),
    script("describe", "raw.csv"),
)
case(
    "decursus cluster",
    command("cluster", "raw.csv", "-k", K),
    script("cluster", "raw.csv"),
    on=(SMALL, SHORT, TYPES),
)
case(
    "decursus predict",
    lambda d: python(
        "-m", "decursus", "predict", d.file("model.decursus"), d.file("raw.csv"), "--out", fresh(d)
    ),
    lambda d: python(scripts.__file__, "predict", with_peer_model(d), d.file("raw.csv")),
)
case(
    "decursus demo",
    lambda d: python("-m", "decursus", "demo", "--out", fresh(d)),
    lambda d: python(scripts.__file__, "cluster,phenotype", d.folder, *like_the_demo(d)),
    on=(SMALL,),
)
case(
    "cluster_partitions",
    lambda d: dc.cluster_partitions(d.file("raw.parquet"), fresh(d), dc.PathwayClustering(K)),
    lambda d: scripts.cluster(d.file("raw.parquet"), d.folder),
    most=3,  # With no imports to share, and the data read three times.
)
case(
    "predict_partitions",
    lambda d: dc.predict_partitions(d.model, d.file("raw.parquet"), fresh(d)),
    lambda d: scripts.predict(d.file("raw.parquet"), with_peer_model(d)),
    most=3,
)

case = table((FEW_PERIODS, WIDE_PERIODS), "a script", most=1.5)
case(
    "decursus phenotype",
    command("phenotype", "frame.parquet"),
    script("phenotype", "frame.parquet"),
)
case("decursus review", command("review", "frame.parquet"), script("review", "frame.parquet"))
case(
    "phenotype_partitions",
    lambda d: dc.phenotype_partitions(d.file("frame.parquet"), fresh(d)),
    lambda d: scripts.phenotype(d.file("frame.parquet"), d.folder),
    on=(FEW_PERIODS, SHORT_PERIODS),
    most=3,
)
