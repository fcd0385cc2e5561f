"""An agent's first sweep of every row, from each kind of store and each file format."""

import os
import shlex
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from .capture import agent_alone
from .databases import Database, Mariadb, Postgres, Sqlite, Sqlserver
from .formats import deliveries
from .people import People
from .product import onefold, table_source
from .report import Run, figure, rate, skipped

SERVERS = Path(__file__).parents[1] / "scripts" / "servers"


@contextmanager
def own_server(name: str) -> Iterator[str]:
    """Gives its administrator's URL."""
    environment = {**os.environ, "ONEFOLD_TEST_SERVERS": ""}
    exports = subprocess.check_output([SERVERS, "start", name], env=environment, text=True)
    environment.update(word.partition("=")[::2] for word in shlex.split(exports) if "=" in word)
    try:
        yield environment[f"ONEFOLD_TEST_{name.upper()}"]
    finally:
        subprocess.run([SERVERS, "remove"], env=environment, check=True)


def alone(name: str, settings: str, rows: int) -> None:
    with onefold(Postgres("bench_store"), {"bank": settings}) as product:
        sending = agent_alone(product, "bank", rows)
    rate(
        f"{name}, in {sending.seconds_from_start:.2f} s", rows / sending.seconds_from_start, "rows/s", 100_000
    )
    figure("The agent's peak memory", sending.megabytes, "MB", 100)


def table(name: str, database: Database, capture: str, people: People) -> None:
    database.fill(people)
    alone(name, table_source(database, capture), people.rows)
    database.drop()


def run(run: Run) -> None:
    people = run.people
    table("MariaDB", Mariadb("bench_bank"), "log", people)
    for name, server in (("MySQL 8.4", "mysql8"), ("MySQL 9", "mysql9")):
        with own_server(server) as url:
            table(name, Mariadb("bench_bank", url), "log", people)
    table("PostgreSQL", Postgres("bench_bank"), "log", people)
    if "ONEFOLD_TEST_SQLSERVER" in os.environ:
        table("SQL Server", Sqlserver("bench_bank"), "sweep", people)
    else:
        skipped("SQL Server", "ONEFOLD_TEST_SQLSERVER names no server")
    table("SQLite", Sqlite(people.folder / "bank.db"), "sweep", people)
    for name, settings in deliveries(people):
        alone(name, settings + ("" if name == "A command" else "\nsettle = '1ms'"), people.rows)
