"""`decursus demo`: both jobs, on simulated patients."""

from pathlib import Path

from decursus.cli import cluster_results, phenotype_results
from decursus.cli.options import Out


def demo(out: Out = Path("decursus-demo")) -> None:
    """Cluster pathways and date a phenotype, in simulated cohorts."""
    from decursus.datasets.pathways import simulate_pathways
    from decursus.datasets.phenotypes import simulate_phenotypes

    print("Which pathways do these simulated lung surgery patients follow?")
    cohort, planted = simulate_pathways()
    cohort = cohort.around("surgery", before=90, after=90)
    cluster_results.fit_and_write(cohort, out, n_clusters=planted.nunique())
    print("\nWhen did these simulated patients have a relapse?")
    phenotype_results.fit_and_write(simulate_phenotypes().periods, out / "phenotype")
