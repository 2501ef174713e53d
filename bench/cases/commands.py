"""Whole runs, from a file to a folder of results, against the scripts in scripts.py."""

import subprocess
import sys
import tempfile
from functools import cache
from pathlib import Path

import decursus as dc
from cases import scripts, table
from cases.inputs import FEW_PERIODS, SHORT, SHORT_PERIODS, SMALL, TYPES, WIDE_PERIODS, WINDOW, K

AROUND = "--index", "index", "--after", WINDOW


def python(*arguments):
    subprocess.run([sys.executable, *map(str, arguments)], stdout=subprocess.DEVNULL, check=True)


def fresh(d):
    return Path(tempfile.mkdtemp(dir=d.folder))


def command(name, source, *options):
    """On one thread, like the scripts."""
    line = "-m", "decursus", name, "--jobs", 1, *options
    return lambda d: python(*line, d.file(source), "--out", fresh(d))


def comparing(d):
    tables = "--covariates", d.file("people.csv"), "--survival", d.file("outcomes.csv")
    return *AROUND, *tables, "--adjust", "age"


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
    lambda d: command("predict", "raw.csv", d.file("model.decursus"))(d),
    lambda d: python(scripts.__file__, "predict", with_peer_model(d), d.file("raw.csv")),
)
case(
    "decursus demo",
    lambda d: python("-m", "decursus", "demo", "--out", fresh(d)),
    lambda d: python(scripts.__file__, "cluster,phenotype", d.folder, *like_the_demo(d)),
    on=(SMALL,),
    most=1.8,  # Two jobs share one start-up, which is the part that both sides pay alike.
)
# A large cohort's discrepancy test permutes each covariate 999 times among 4,000 pathways. That is
# 270 billion operations of BLAS here, whatever the patients, and it has a case of its own.
for shape, most in (SMALL, 1.5), (SHORT, 3.5):
    table((shape,), "the same without them", most)(
        "decursus cluster (covariates and outcomes)",
        lambda d: command("cluster", "raw.csv", "-k", K, *comparing(d))(d),
        command("cluster", "raw.csv", "-k", K, *AROUND),
    )
case(
    "decursus cluster (lines of treatment)",
    command("cluster", "raw_spells.csv", "-k", K, "--eras", 30),
    command("cluster", "raw.csv", "-k", K),
    on=(SMALL,),
    against="the same on plain events",
)

case = table((FEW_PERIODS, WIDE_PERIODS), "a script", most=1.5)
case(
    "decursus phenotype",
    command("phenotype", "frame.parquet"),
    script("phenotype", "frame.parquet"),
)
case("decursus review", command("review", "frame.parquet"), script("review", "frame.parquet"))


def in_partitions(name, run, shapes):
    """The commands' cases time the job, so these time what it costs to read the data thrice."""
    case = table(shapes, "the same in memory", most=2)
    case(name, lambda d: run(d, partitioned=True), lambda d: run(d, partitioned=False))


in_partitions(
    "cluster_partitions",
    lambda d, **how: dc.cluster_partitions(
        d.file("raw.parquet"), fresh(d), dc.PathwayClustering(K, n_jobs=1), **how
    ),
    (SMALL, SHORT),
)
in_partitions(
    "predict_partitions",
    lambda d, **how: dc.predict_partitions(d.model, d.file("raw.parquet"), fresh(d), **how),
    (SMALL, SHORT),
)
in_partitions(
    "phenotype_partitions",
    lambda d, **how: dc.phenotype_partitions(
        d.file("frame.parquet"), fresh(d), dc.SAMGEP(n_jobs=1), **how
    ),
    (FEW_PERIODS, SHORT_PERIODS),
)
