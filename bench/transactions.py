"""An agent's memory through one transaction that changes every row, under each detector."""

from .agents import own_server
from .databases import Database, Mariadb, Postgres, Sqlite
from .people import People
from .product import onefold, table_source
from .report import Run, check, figure

CAPTURES = ("log", "trigger", "audit")


def follow(name: str, database: Database, captures: tuple[str, ...], people: People) -> None:
    database.fill(people)
    store = Postgres("bench_store")
    with onefold(store, {}) as product:
        for capture in captures:
            if capture == "audit":
                database.run("CREATE INDEX stamp ON customer (updated_at)")
            product.configure({"bank": table_source(database, capture)})
            _, agent, _ = map(product.start, ("transformer", "agent", "subscriber"))
            product.wait()
            mark = f".{capture}@"
            database.run(
                f"UPDATE customer SET email = replace(email, '@', '{mark}'), updated_at = CURRENT_TIMESTAMP"
            )
            product.wait()
            marked = database.value(f"SELECT count(*) FROM customer WHERE email LIKE '%{mark}%'")
            stored = store.value(f"SELECT count(*) FROM onefold_client_records WHERE fields LIKE '%{mark}%'")
            check(stored == marked > 0, "changes have not reached the store")
            figure(f"{name} under `{capture}`: the agent's peak memory", agent.megabytes(), "MB", 100)
            product.stop()
            product.command("detach", "bank")
    database.drop()


def run(run: Run) -> None:
    follow("MariaDB", Mariadb("bench_bank"), CAPTURES, run.people)
    with own_server("mysql8") as url:
        follow("MySQL 8.4", Mariadb("bench_bank", url), CAPTURES, run.people)
    follow("PostgreSQL", Postgres("bench_bank"), CAPTURES, run.people)
    follow("SQLite", Sqlite(run.people.folder / "bank.db"), CAPTURES[1:], run.people)
