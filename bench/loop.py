"""The whole loop, with a process for each service: MariaDB and PostgreSQL under `log`, RabbitMQ, PostgreSQL."""

import os
import signal
import time
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from . import api
from .applications import Writes, backlog, new_email, sample, to_backref, to_golden
from .databases import Mariadb, Postgres, legacy_pair
from .peers import splink, stack
from .people import People
from .product import Onefold, Service, onefold, table_source
from .report import Run, check, figure, growth, percentile, ratio, timed

SERVERS = {"bank": "MariaDB", "lender": "PostgreSQL"}
NEW_STREET = "street = concat(id % 997 + 1, ' ', last_name, ' Road')"


@dataclass
class Loop:
    people: People
    product: Onefold
    store: Postgres
    bank: Mariadb
    lender: Postgres

    @property
    def sources(self) -> dict[str, Mariadb | Postgres]:
        return {"bank": self.bank, "lender": self.lender}

    def load(self) -> tuple[float, Service]:
        """Gives the seconds until every id is written back, and the transformer."""
        start = time.perf_counter()
        transformer, *_ = map(self.product.start, ("transformer", "agent", "subscriber"))
        self.product.wait()
        seconds = time.perf_counter() - start
        for database in self.sources.values():
            check(database.value("SELECT count(*) = count(golden_id) FROM customer"), "rows have no id")
        # The write-back comes round again as changes.
        self.product.wait()
        return seconds, transformer

    def vacuum(self) -> None:
        """The server would otherwise do this in the middle of the next measurements."""
        for database in (self.store, self.lender):
            database.run("VACUUM ANALYZE")
        self.store.run("CHECKPOINT")
        os.sync()

    def f1(self) -> float:
        return self.people.f1(
            self.store.copy_out("SELECT key, id FROM client_links", self.product.folder / "links.csv")
        )

    def lone_keys(self, name: str, count: int, seed: int) -> list[int]:
        """Of different parties, and none erased, so that each edit is sure to win."""
        keys = ",".join(map(str, sample(self.people.keys(name), count, seed)))
        rows = self.store.run(f"SELECT min(key) FROM client_links WHERE key = ANY('{{{keys}}}') GROUP BY id")
        return [int(key) for (key,) in rows]

    def to_golden(self, name: str, count: int = 600, seed: int = 1) -> list[float]:
        writes = to_golden(self.store, self.sources[name], self.lone_keys(name, count, seed), f"edit{seed}")
        return writes.milliseconds(writes.shown)


@contextmanager
def on_servers(people: People) -> Iterator[Loop]:
    (bank, lender), store = legacy_pair(people), Postgres("bench_store")
    with onefold(store, {"bank": table_source(bank), "lender": table_source(lender)}) as product:
        yield Loop(people, product, store, bank, lender)
    for database in (bank, lender, store):
        database.drop()


def new_phone(area: int) -> str:
    return f"phone = concat({area}, 2000000 + id * 7 % 8000000)"


def run(run: Run) -> None:
    peers = stack.result(run.people) if run.with_peers else None
    with on_servers(run.people) as loop:
        seconds, transformer = loop.load()
        ratio("First load, against the assembled stack", seconds, peers.first_load if peers else None, "s", 2)
        check(loop.f1() > 0.9, "the clusters are far from the truth")
        figure("The transformer's peak memory in it", transformer.megabytes(), "MB", 600)
        loop.vacuum()
        idle(loop.product, "The idle services' share of a core")
        figure("The transformer's memory after it", transformer.megabytes("VmRSS"), "MB", 600)
        for name, server in SERVERS.items():
            times = loop.to_golden(name)
            peer = percentile(peers.latencies[name], 0.5) if peers else None
            ratio(
                f"{server} to golden record, p50, against Debezium's capture",
                percentile(times, 0.5),
                peer,
                "ms",
                1,
            )
            figure("The same, p99", percentile(times, 0.99), "ms", 50)
            first = 10**9 + run.people.keys(name).start
            writes = to_backref(loop.sources[name], range(first, first + min(500, run.people.rows // 2)))
            times = writes.milliseconds(writes.shown)
            figure(f"{server} to back-reference, p50", percentile(times, 0.5), "ms", 20)
            figure("The same, p99", percentile(times, 0.99), "ms", 100)
        legacy_writes(loop, are_even=True)
        legacy_writes(loop, are_even=False)
        bare_rate = edits(loop)
        figure("The transformer's peak memory in them", transformer.megabytes(), "MB", 600)
        restart(loop, transformer)
        api.run(loop.product, run.people, splink.result(run.people).one_record_ms if run.with_peers else None)
        figure("`verify`, which finds no difference", timed(lambda: loop.product.command("verify")), "s")
        least_for_edits(loop, bare_rate)


def idle(product: Onefold, name: str, seconds: float = 20) -> None:
    time.sleep(3)
    before = sum(service.cpu_seconds() for service in product.services)
    time.sleep(seconds)
    spent = sum(service.cpu_seconds() for service in product.services) - before
    figure(name, 100 * spent / seconds, "%", 1)


def legacy_writes(loop: Loop, are_even: bool) -> None:
    """In turns with and without the agent, since a machine's speed drifts."""
    times: dict[tuple[str, bool], list[float]] = {}
    for turn in range(4):
        is_followed = turn % 2 == 0
        if not is_followed:
            loop.product.stop("agent")
        for name, database in loop.sources.items():
            writes = Writes(are_even=are_even).make(
                database, sample(loop.people.keys(name), 200, 10 + turn), new_email(f"own{turn}{are_even:d}")
            )
            times.setdefault((name, is_followed), []).extend(writes.milliseconds(writes.answered))
        if not is_followed:
            loop.product.start("agent")
        loop.product.wait()
    for name, server in SERVERS.items():
        followed, alone = (percentile(times[name, is_followed], 0.5) for is_followed in (True, False))
        growth(
            f"{'Even' if are_even else 'Random'} writes to {server}, p50, against no agent",
            followed,
            alone,
            "ms",
            1.1,
        )


def restart(loop: Loop, transformer: Service) -> None:
    transformer.stop(signal.SIGKILL)
    start = time.perf_counter()
    transformer = loop.product.start("transformer")
    transformer.await_log(" ready ")
    figure("The transformer's restart after `kill -9`", time.perf_counter() - start, "s", 5)
    figure("Its peak memory in that", transformer.megabytes(), "MB", 600)


def edits(loop: Loop) -> float:
    """A quarter of the rows get another phone or street while the agent is stopped. Gives the peer's rate."""
    loop.product.stop("agent")
    changes = 0
    for name, database in loop.sources.items():
        keys = loop.people.keys(name)
        part = len(keys) // 8
        backlog(database, keys[:part], new_phone(212))
        backlog(database, keys[part : 2 * part], NEW_STREET)
        changes += 2 * part
    bare = Postgres("bench_bare")
    bare.fill(loop.people, "bank")
    bare_seconds = timed(lambda: bare.run(f"UPDATE customer SET {new_phone(212)} WHERE id <= {changes}"))
    bare.drop()
    start = time.perf_counter()
    loop.product.start("agent")
    loop.product.wait()
    rate = changes / (time.perf_counter() - start)
    ratio("A backlog of edits, against one bare `UPDATE`", rate, changes / bare_seconds, "rows/s", 0.2)
    return changes / bare_seconds


def least_for_edits(loop: Loop, bare_rate: float) -> None:
    """What the store must do for as many edits, with nothing to capture, match or send. It spoils the store."""
    loop.product.stop()
    loop.vacuum()
    count, golden = loop.people.rows // 4, "onefold_client_golden"
    loop.store.run(f"CREATE TABLE history (LIKE {golden}, PRIMARY KEY (id, version))")
    statements = (
        f"UPDATE onefold_client_records SET hash = ~hash WHERE source = 'bank' AND key::bigint <= {count};"
        f"INSERT INTO history SELECT * FROM {golden} WHERE id <= {count};"
        f"UPDATE {golden} SET version = version + 1 WHERE id <= {count}"
    )
    rate = count / timed(lambda: loop.store.run(statements))
    ratio("Only the store's part of those edits, as three bare statements", rate, bare_rate, "rows/s")
