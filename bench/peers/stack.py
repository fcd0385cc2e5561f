"""A first load from separate tools: Debezium's snapshot, Splink, COPY, and batched updates."""

import functools
import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

import duckdb

from ..applications import backlog, sample
from ..databases import Mariadb, Postgres, legacy_pair
from ..people import FIELDS, People
from ..report import check, timed
from . import debezium, splink

BATCH = 5000


@dataclass
class Result:
    """By source, for Debezium."""

    snapshot: dict[str, float]
    latencies: dict[str, list[float]]
    stream: dict[str, float]
    first_load: float


def _store(people: People, links: Path) -> None:
    store, golden, linked = (
        Postgres("bench_store"),
        people.folder / "golden.csv",
        people.folder / "linked.csv",
    )
    values = ", ".join(f"any_value({name})" for name in FIELDS)
    joined = f"'{links}' l join read_csv('{people.file}', all_varchar = true) p on p.id::bigint = l.key"
    duckdb.sql(f"copy (select l.id, {values} from {joined} group by 1) to '{golden}' (header false)")
    duckdb.sql(f"copy (from '{links}') to '{linked}' (header false)")
    store.run(f"CREATE TABLE client (id bigint, {', '.join(f'{name} text' for name in FIELDS)})")
    store.run("CREATE TABLE links (key text, id bigint)")
    store.copy_in("client", golden)
    store.copy_in("links", linked)
    store.run("ALTER TABLE client ADD PRIMARY KEY (id); ALTER TABLE links ADD PRIMARY KEY (key)")
    store.run("CREATE INDEX ON links (id)")


def _write_back(database: Mariadb | Postgres, pairs: list[tuple[int, int]]) -> None:
    for start in range(0, len(pairs), BATCH):
        batch = pairs[start : start + BATCH]
        if isinstance(database, Postgres):
            keys, ids = ([pair[side] for pair in batch] for side in (0, 1))
            given = f"unnest(ARRAY{keys}, ARRAY{ids}) AS given (k, g)"
            database.run(
                f"UPDATE customer SET golden_id = g FROM {given} WHERE id = k AND id BETWEEN {keys[0]} AND {keys[-1]}"
            )
        else:
            given = f"JSON_TABLE('{json.dumps(batch)}', '$[*]' COLUMNS (k BIGINT PATH '$[0]', g BIGINT PATH '$[1]'))"
            database.run(f"UPDATE {given} given STRAIGHT_JOIN customer ON id = k SET golden_id = g")


@functools.cache
def result(people: People) -> Result:
    matched = splink.result(people)
    found = Result({}, {}, {}, matched.seconds + timed(lambda: _store(people, matched.links)))
    sources: dict[str, Mariadb | Postgres] = dict(zip(("bank", "lender"), legacy_pair(people), strict=True))
    for name, database in sources.items():
        keys = people.keys(name)
        among = f"key >= {keys.start} and key < {keys.stop}"
        pairs = duckdb.sql(f"from '{matched.links}' where {among} order by key").fetchall()
        with tempfile.TemporaryDirectory() as folder:
            found.snapshot[name] = debezium.snapshot(database, Path(folder), len(keys))
        found.first_load += found.snapshot[name] + timed(functools.partial(_write_back, database, pairs))
        check(database.value("SELECT count(golden_id) FROM customer") == len(keys), "the peers left ids out")
        if isinstance(database, Postgres):
            database.run("SELECT pg_drop_replication_slot('debezium')")
        with tempfile.TemporaryDirectory() as folder:
            found.latencies[name] = debezium.latencies(database, Path(folder), sample(keys, 500, 1))
            # On MariaDB, Debezium skips the first row after the position that it resumes from.
            backlog(database, keys[:1], "visits = visits + 1")
            backlog(database, keys, "visits = visits + 1")
            found.stream[name] = debezium.stream(database, Path(folder), len(keys))
        database.drop()
    return found
