"""Golden values back into legacy stores: `write` and `create`."""

import random
from functools import partial
from string import ascii_lowercase

from .applications import new_email, sample
from .databases import Postgres
from .loop import Loop, on_servers
from .people import FIELDS
from .product import table_source, until
from .report import Run, check, figure, percentile, timed

SHOP = (
    "CREATE TABLE customer (id BIGINT GENERATED ALWAYS AS IDENTITY PRIMARY KEY, "
    f"{', '.join(f'{name} VARCHAR(100)' for name in FIELDS)}, golden_id BIGINT)"
)
TRIALS = 100


def restart_with(loop: Loop, sources: dict[str, str]) -> float:
    """Gives the seconds from the transformer being ready until all is written."""
    loop.product.stop()
    loop.product.configure(sources)
    loop.product.start("transformer").await_log(" ready ")
    loop.product.start("agent")
    loop.product.start("subscriber")
    return timed(loop.product.wait)


def write(loop: Loop, sources: dict[str, str]) -> None:
    written = {name: f"{settings}\nwrite = {{ email = 'email' }}" for name, settings in sources.items()}
    seconds = restart_with(loop, written)
    rows = loop.store.value("SELECT count(*) FROM onefold_client_journal")
    check(rows > 0, "no value was written")
    figure(f"`write`: turning it on, which corrects {rows:,} rows", seconds, "s")

    # Two rows that agree on name, birth date and phone stay one party under a new email.
    pairs = loop.store.run(
        "SELECT min(key), max(key) FROM client_links JOIN onefold_client_records USING (source, key), "
        "jsonb_array_elements_text(fields::jsonb) WITH ORDINALITY AS f (text, place) "
        "WHERE id < 50000 AND place IN (1, 2, 3, 5) GROUP BY id "
        "HAVING count(*) = 8 AND count(text) = 8 AND count(DISTINCT text) = 4 "
        f"AND count(DISTINCT source) = 2 LIMIT {TRIALS}"
    )

    def correct(keys: list[int]) -> None:
        loop.bank.run(new_email("corrected")(keys[0]))
        corrected = f"SELECT email LIKE '%@corrected.example' FROM customer WHERE id = {keys[1]}"
        until("the other row is corrected", lambda: loop.lender.value(corrected), 0.001)

    times = [1000 * timed(partial(correct, sorted(map(int, pair)))) for pair in pairs]
    figure("An edit in MariaDB to the party's row in PostgreSQL, p50", percentile(times, 0.5), "ms")


def create(loop: Loop, sources: dict[str, str], is_indexed: bool) -> None:
    name, shop = f"shop{is_indexed:d}", Postgres("bench_shop")
    shop.run(SHOP + ("; CREATE INDEX ON customer (golden_id)" if is_indexed else ""))
    seconds = restart_with(loop, {**sources, name: f"{table_source(shop)}\ncreate = true"})
    rows, parties = shop.run("SELECT count(*), count(DISTINCT golden_id) FROM customer")[0]
    check(rows > loop.people.rows / 2 and parties > 0.99 * rows, "the parties do not have a row each")
    figure(
        f"`create`, {'with an' if is_indexed else 'with no'} index: filling a table with {rows:,} rows",
        seconds,
        "s",
    )

    def arrive(key: int) -> None:
        last = shop.value("SELECT max(id) FROM customer")
        given, family = ("".join(random.Random(key + n).choices(ascii_lowercase, k=9)) for n in (0, 1))
        loop.bank.run(
            "INSERT INTO customer (id, first_name, last_name, dob, email, street) "
            f"VALUES ({key}, '{given}', '{family}', '1950-01-01' + INTERVAL {key % 20_000} DAY, "
            f"'{family}@new.example', '{key % 997 + 1} {given} Road')"
        )
        until("its row is made", lambda: shop.value("SELECT max(id) FROM customer") > last, 0.001)

    keys = sample(range(10**9 * (2 + is_indexed), 10**9 * (3 + is_indexed)), TRIALS, 1)
    times = [1000 * timed(partial(arrive, key)) for key in keys]
    figure("A new party in MariaDB to its row there, p50", percentile(times, 0.5), "ms")
    loop.product.stop()
    shop.drop()


def run(run: Run) -> None:
    with on_servers(run.people) as loop:
        loop.load()
        sources = {name: table_source(database) for name, database in loop.sources.items()}
        write(loop, sources)
        for is_indexed in (True, False):
            create(loop, sources, is_indexed)
