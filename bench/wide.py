"""Every command and capture mode, and the embedded default."""

import json
from functools import partial

from .applications import backlog
from .databases import Sqlite
from .loop import Loop, idle, new_phone, on_servers
from .people import People
from .product import Onefold, onefold, table_source
from .report import Run, check, figure, percentile, timed


def command(product: Onefold, line: str, name: str | None = None) -> None:
    figure(f"`{name or line}`", timed(partial(product.command, *line.split())), "s")


def commands(loop: Loop) -> None:
    product = loop.product
    a, b = 1, 2
    for line in ("status", "wait", "doctor", "failed list", "review", "audit", "token create --role reader"):
        command(product, line)
    command(product, "clean --region US phone 2125550142", "clean")
    command(
        product,
        f"--config new.toml init {' '.join(database.url for database in loop.sources.values())}",
        "init",
    )
    command(product, "profile bank", "profile SOURCE")
    command(product, f"profile {loop.people.file}", "profile FILE")
    command(product, f"explain client {a}", "explain")
    command(product, f"set client {a} phone=2125550142", "set")
    command(product, f"merge client {a} {b}", "merge")
    party, key = loop.store.run(
        "SELECT id, min(source || ':' || key) FROM client_links WHERE id BETWEEN 100 AND 300 "
        "GROUP BY id HAVING count(*) > 1 LIMIT 1"
    )[0]
    command(product, f"split client {party} {key}", "split")
    command(product, f"erase client {min(a, b)}", "erase")
    figure("`resync`, then `wait`", timed(partial(product.command, "resync"), product.wait), "s")
    command(product, "train --dry-run")
    command(product, "train")


def capture_modes(loop: Loop) -> None:
    for seed, mode in enumerate(("trigger", "audit", "sweep"), 5):
        loop.product.stop("agent", "subscriber")
        for name, database in loop.sources.items():
            loop.product.command("detach", name)
            if mode == "audit":
                database.run("CREATE INDEX stamp ON customer (updated_at)")
        loop.product.configure(
            {name: table_source(database, mode) for name, database in loop.sources.items()}
        )
        loop.product.start("agent")
        loop.product.start("subscriber")
        loop.product.wait()
        if mode != "sweep":
            figure(
                f"`{mode}`: commit to golden record, p50",
                percentile(loop.to_golden("lender", 200, seed), 0.5),
                "ms",
            )
            idle(loop.product, f"`{mode}`: the idle services' share of a core")
        for name, database in loop.sources.items():
            backlog(
                database,
                loop.people.keys(name)[: loop.people.rows // 100],
                f"{new_phone(300 + seed)}, updated_at = now()",
            )
        figure(f"`{mode}`: `wait`, after edits to a fiftieth of the rows", timed(loop.product.wait), "s")


def embedded(people: People) -> None:
    sources = {name: Sqlite(people.folder / f"{name}.db") for name in ("bank", "lender")}
    for name, database in sources.items():
        database.fill(people, name)
    with onefold(
        None, {name: table_source(database, "trigger") for name, database in sources.items()}
    ) as product:
        figure("Embedded: first load", timed(partial(product.start, "run"), product.wait), "s")
        product.wait()
        idle(product, "Embedded: the idle share of a core")
        keys = people.keys("bank")[: people.rows // 10]
        change = "phone = '212' || (2000000 + id * 7 % 8000000)"
        seconds = timed(partial(backlog, sources["bank"], keys, change), product.wait)
        figure("Embedded: edits", len(keys) / seconds, "rows/s")
        rows = sum(source["rows"] for source in json.loads(product.command("status", "--json"))["sources"])
        check(rows == people.rows, "the embedded store lacks rows")
        figure("Embedded: peak memory", product.services[0].megabytes(), "MB")
    for database in sources.values():
        database.drop()


def run(run: Run) -> None:
    with on_servers(run.people) as loop:
        loop.load()
        commands(loop)
        capture_modes(loop)
    embedded(run.people)
