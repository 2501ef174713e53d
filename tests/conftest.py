import os
import uuid
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

from decursus import _core
from decursus.cli import main

os.environ["MPLBACKEND"] = "agg"  # On a desktop, each figure would be a window.
settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("seeded")


def pytest_itemcollected(item):
    if "simd_level" in item.fixturenames or "bindings" in item.path.name:
        item.add_marker("kernel")
    if "database" in item.fixturenames or item.name.count("[database"):
        item.add_marker("database")


@pytest.fixture(params=_core.simd_levels())
def simd_level(request):
    """Run the test once at each instruction level that the machine has."""
    before = _core.simd_level()
    _core.set_simd_level(request.param)
    yield request.param
    _core.set_simd_level(before)


@pytest.fixture
def command(capsys):
    """Run `decursus ARGUMENTS` in this process and return its status, out and err."""

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=stop.value.code, out=out, err=err)

    return run


@pytest.fixture
def database(tmp_path):
    """Load frames into a new database, and return its URL and schema.

    That is SQLite, or a schema of the PostgreSQL whose URL is in DECURSUS_TEST_POSTGRESQL.
    """
    import sqlalchemy as sa

    server = os.environ.get("DECURSUS_TEST_POSTGRESQL")
    schema = f"Test {uuid.uuid4().hex}" if server else "main"
    url = server or f"sqlite:///{tmp_path / 'a database.db'}"
    engine = sa.create_engine(url.replace("postgresql:", "postgresql+psycopg:"))

    def load(tables):
        for name, frame in tables.items():
            dates = {column: sa.Date for column in frame if column.endswith("_date")}
            frame.to_sql(name, engine, schema=schema, index=False, if_exists="replace", dtype=dates)
        return url, schema

    load.engine = engine
    if server:
        with engine.begin() as connection:
            connection.execute(sa.schema.CreateSchema(schema))
    yield load
    if server:
        with engine.begin() as connection:
            connection.execute(sa.schema.DropSchema(schema, cascade=True))
    engine.dispose()


@pytest.fixture(scope="session")
def client():
    """A Dask client of two worker processes on loopback."""
    from distributed import Client, LocalCluster

    options = {"host": "127.0.0.1", "dashboard_address": None, "worker_dashboard_address": None}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster, set_as_default=False) as connected,
    ):
        yield connected
