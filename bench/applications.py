"""Legacy applications' writes, and the time until each shows somewhere else."""

import random
import threading
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .databases import Database, Mariadb, Postgres
from .product import until

PER_SECOND = 100


@dataclass
class Writes:
    """Times by key."""

    sent: dict[int, float] = field(default_factory=dict)
    answered: dict[int, float] = field(default_factory=dict)
    shown: dict[int, float] = field(default_factory=dict)
    #: Otherwise they come at random moments, which cannot lock onto a poll's phase.
    are_even: bool = False

    def make(self, database: Database, keys: Sequence[int], statement: Callable[[int], str]) -> "Writes":
        due, chance = time.perf_counter(), random.Random(1)
        for key in keys:
            due += 1 / PER_SECOND if self.are_even else chance.expovariate(PER_SECOND)
            time.sleep(max(0, due - time.perf_counter()))
            self.sent[key] = time.perf_counter()
            database.run(statement(key))
            self.answered[key] = time.perf_counter()
        return self

    def show(self, key: int) -> None:
        self.shown.setdefault(key, time.perf_counter())

    def await_shown(self) -> None:
        until("every write has shown", lambda: self.sent.keys() <= self.shown.keys())

    def milliseconds(self, ends: dict[int, float]) -> list[float]:
        """From when each statement was sent. The first tenth only warms up."""
        return [1000 * (ends[key] - sent) for key, sent in self.sent.items()][len(self.sent) // 10 :]


def sample(keys: range, count: int, seed: int) -> list[int]:
    return random.Random(seed).sample(keys, min(count, len(keys)))


def new_email(domain: str) -> Callable[[int], str]:
    def statement(key: int) -> str:
        # Addresses that differed by a digit would be evidence for a match.
        email = f"{random.Random(key).randbytes(6).hex()}.{key}@{domain}.example"
        return f"UPDATE customer SET email = '{email}', updated_at = now() WHERE id = {key}"

    return statement


def to_golden(store: Postgres, database: Database, keys: Sequence[int], domain: str) -> Writes:
    """A trigger on the store's table notifies at the commit, so that no polling adds to the time."""
    store.run(
        "CREATE OR REPLACE FUNCTION tell() RETURNS trigger LANGUAGE plpgsql AS "
        "$$ BEGIN PERFORM pg_notify('golden', NEW.email_t); RETURN NULL; END $$; "
        "CREATE TRIGGER tell AFTER INSERT OR UPDATE ON onefold_client_golden FOR EACH ROW "
        f"WHEN (NEW.email_t LIKE '%@{domain}.example') EXECUTE FUNCTION tell(); LISTEN golden"
    )
    writes, wanted = Writes(), set(keys)

    def listen() -> None:
        for note in store.connection.notifies():
            writes.show(int(note.payload.split("@")[0].split(".")[1]))
            if writes.shown.keys() >= wanted:
                return

    listener = threading.Thread(target=listen, daemon=True)
    listener.start()
    writes.make(database, keys, new_email(domain)).await_shown()
    listener.join()
    store.run("UNLISTEN golden; DROP TRIGGER tell ON onefold_client_golden")
    return writes


def to_backref(database: Mariadb | Postgres, keys: range) -> Writes:
    """Each new row is a copy of an old one. Polling adds up to a millisecond."""
    writes, watcher = Writes(), database.at(database.url)

    def poll() -> None:
        while len(writes.shown) < len(keys):
            time.sleep(0.001)
            if waiting := ", ".join(map(str, writes.answered.copy().keys() - writes.shown.keys())):
                for (key,) in watcher.run(
                    f"SELECT id FROM customer WHERE id IN ({waiting}) AND golden_id > 0"
                ):
                    writes.show(key)

    def insert(key: int) -> str:
        copied = "first_name, last_name, dob, email, street, city"
        return f"INSERT INTO customer (id, {copied}) SELECT {key}, {copied} FROM customer WHERE id = {key % 10**9}"

    threading.Thread(target=poll, daemon=True).start()
    writes.make(database, keys, insert).await_shown()
    return writes


def backlog(database: Database, keys: range, change: str) -> None:
    """In transactions of a thousand rows."""
    for start in keys[::1000]:
        database.run(
            f"UPDATE customer SET {change} WHERE id >= {start} AND id < {min(start + 1000, keys.stop)}"
        )
