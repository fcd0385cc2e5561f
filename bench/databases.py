"""The legacy databases and the store, on the private servers."""

import csv
import os
import sqlite3
import subprocess
import tempfile
from pathlib import Path
from typing import Any
from urllib.parse import unquote, urlsplit

import psycopg
import pymssql
import pymysql

from .people import COLUMNS, FIELDS, People

TABLE = (
    f"CREATE TABLE customer (id BIGINT PRIMARY KEY, {', '.join(f'{name} VARCHAR(100)' for name in FIELDS)}, "
    "visits INT NOT NULL DEFAULT 0, updated_at TIMESTAMP NULL, golden_id BIGINT)"
)


class Database:
    """One connection, which commits each statement."""

    url: str
    connection: Any
    table = TABLE

    def run(self, sql: str) -> list[Any]:
        cursor = self.connection.cursor()
        cursor.execute(sql)
        return list(cursor.fetchall()) if cursor.description else []

    def value(self, sql: str) -> Any:
        return self.run(sql)[0][0]

    def connect(self) -> Any:
        raise NotImplementedError

    @classmethod
    def at(cls, url: str) -> "Database":
        """Another connection to a database that exists."""
        database = cls.__new__(cls)
        database.url = url
        database.connection = database.connect()
        return database

    def append(self, file: Path) -> None:
        raise NotImplementedError

    def drop(self) -> None:
        raise NotImplementedError

    def fill(self, people: People, source: str | None = None) -> None:
        """With one source's people, or with all."""
        self.run(self.table)
        keys = people.keys(source) if source else range(1, people.rows + 1)
        self.append(people.export(keys, people.folder / f"{source or 'all'}.csv"))


def _url(server: str, name: str) -> str:
    return urlsplit(server)._replace(path=f"/{name}").geturl()


class Postgres(Database):
    def __init__(self, name: str) -> None:
        self.name, self.url = name, _url(os.environ["ONEFOLD_TEST_POSTGRES"], name)
        self.drop()
        with self.admin() as admin:
            admin.execute(f"CREATE DATABASE {name}")
        self.connection = self.connect()

    def connect(self) -> Any:
        return psycopg.connect(self.url, autocommit=True)

    def admin(self) -> Any:
        return psycopg.connect(os.environ["ONEFOLD_TEST_POSTGRES"], autocommit=True)

    def drop(self) -> None:
        with self.admin() as admin:
            slots = f"FROM pg_replication_slots WHERE database = '{self.name}'"
            admin.execute(f"SELECT pg_terminate_backend(active_pid, 10000) {slots}")
            admin.execute(f"DROP DATABASE IF EXISTS {self.name} (FORCE)")

    def copy_in(self, target: str, file: Path) -> None:
        with (
            self.connection.cursor().copy(f"COPY {target} FROM STDIN (FORMAT csv)") as stream,
            file.open("rb") as rows,
        ):
            while block := rows.read(1 << 20):
                stream.write(block)

    def copy_out(self, query: str, file: Path) -> Path:
        sql = f"COPY ({query}) TO STDOUT (FORMAT csv, HEADER)"
        with self.connection.cursor().copy(sql) as stream, file.open("wb") as rows:
            rows.writelines(stream)
        return file

    def append(self, file: Path) -> None:
        self.copy_in(f"customer ({COLUMNS})", file)
        self.run("VACUUM ANALYZE customer")
        self.run("CHECKPOINT")


class Mariadb(Database):
    """Or MySQL."""

    def __init__(self, name: str, server: str | None = None) -> None:
        self.name, self.url = name, _url(server or os.environ["ONEFOLD_TEST_MARIADB"], name)
        self.connection = self.connect("mysql")
        self.drop()
        self.run(f"CREATE DATABASE {name}")
        self.connection.select_db(name)

    def connect(self, database: str | None = None) -> Any:
        url = urlsplit(self.url)
        where = {
            "host": url.hostname,
            "port": url.port,
            "user": url.username,
            "database": database or url.path[1:],
        }
        return pymysql.connect(**where, autocommit=True, local_infile=True, ssl_disabled=True)

    def drop(self) -> None:
        self.run(f"DROP DATABASE IF EXISTS {self.name}")

    def append(self, file: Path) -> None:
        self.run("SET sql_log_bin = 0, GLOBAL local_infile = 1")
        self.run(
            f"LOAD DATA LOCAL INFILE '{file}' INTO TABLE customer "
            f"FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' (id, @{', @'.join(FIELDS)}) "
            f"SET {', '.join(f'{name} = nullif(@{name}, space(0))' for name in FIELDS)}"
        )
        self.run("SET sql_log_bin = 1")
        self.run("ANALYZE TABLE customer")


class Sqlserver(Database):
    table = TABLE.replace("TIMESTAMP", "DATETIME2")

    def __init__(self, name: str) -> None:
        self.name, self.url = name, _url(os.environ["ONEFOLD_TEST_SQLSERVER"], name)
        url = urlsplit(self.url)
        login = (url.hostname or "", unquote(url.username or ""), unquote(url.password or ""))
        self.connection = pymssql.connect(*login, port=str(url.port or 1433), autocommit=True)
        self.drop()
        self.run(f"CREATE DATABASE {name}")
        self.run(f"USE {name}")

    def drop(self) -> None:
        self.run("USE master")
        self.run(f"DROP DATABASE IF EXISTS {self.name}")

    def append(self, file: Path) -> None:
        """By a warehouse job, since Babelfish refuses the driver's bulk copy."""
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            (folder / "jobs").mkdir()
            (folder / "rows.csv").write_text(COLUMNS.replace(" ", "") + "\n" + file.read_text())
            (folder / "onefold.toml").write_text(
                "entities.client.fields.email = 'email'\n"
                "sources.rows = { entity = 'client', file = 'rows.csv', key = 'id', fields.email = 'email' }"
            )
            (folder / "jobs" / "fill.toml").write_text(
                "steps.rows.file = 'rows.csv'\n"
                f"steps.fill = {{ export = 'rows', to = '{self.url}', table = 'customer', mode = 'append' }}"
            )
            command = [os.environ["ONEFOLD"], "job", "run", "fill"]
            subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)


class Sqlite(Database):
    def __init__(self, path: Path) -> None:
        self.path, self.url = path, f"sqlite:{path}"
        self.connection = sqlite3.connect(path, isolation_level=None, timeout=60)

    def drop(self) -> None:
        self.connection.close()
        self.path.unlink()

    def append(self, file: Path) -> None:
        insert = f"INSERT INTO customer ({COLUMNS}) VALUES (?{', nullif(?, char())' * len(FIELDS)})"
        self.run("BEGIN")
        with file.open(newline="") as rows:
            self.connection.executemany(insert, csv.reader(rows))
        self.run("COMMIT")


def legacy_pair(people: People) -> tuple[Mariadb, Postgres]:
    bank, lender = Mariadb("bench_bank"), Postgres("bench_lender")
    bank.fill(people, "bank")
    lender.fill(people, "lender")
    return bank, lender
