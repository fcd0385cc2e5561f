"""Crowds that share a value, added to a running loop, against as many ordinary rows."""

from functools import partial

from .applications import to_golden
from .loop import Loop, on_servers
from .people import COLUMNS, FIELDS, generate
from .report import Run, check, figure, growth, percentile, timed

ONE_PERSON = {
    "first_name": "'Marta'",
    "last_name": "'Quillfeather'",
    "dob": "'1971-04-09'",
    "email": "'marta.q@mail.example'",
    "phone": "'2125550177'",
    "street": "'12 Orchard Lane'",
    "city": "'Millbrook'",
    "postcode": "'12545'",
}
ANOTHER = {
    "first_name": "'Tobias'",
    "last_name": "'Ravenhollow'",
    "dob": "'1958-11-23'",
    "email": "'tr@mail.example'",
}

# Each with its share of the run's rows, the columns that it fixes, and whether it is one party.
CROWDS = [
    ("Ordinary rows", 0.1, {}, False),
    ("One surname and postcode", 0.1, {"last_name": "'Smith'", "postcode": "'10001'"}, False),
    ("One phone", 0.1, {"phone": "'2125550100'"}, False),
    ("Identical rows", 0.01, ONE_PERSON, True),
    ("One party at many addresses", 0.005, ANOTHER, True),
]


def add(loop: Loop, keys: range, fixed: dict[str, str]) -> None:
    values = ", ".join(fixed.get(name, name) for name in FIELDS)
    among = f"id >= {keys.start % 10**9} AND id < {keys.stop % 10**9}"
    loop.lender.run(
        f"INSERT INTO customer ({COLUMNS}) SELECT id + {10**9}, {values} FROM spare WHERE {among}"
    )
    loop.product.wait()


def run(run: Run) -> None:
    spare = generate(run.people.folder / "spare", run.people.rows // 3, run.people.seed + 1)
    with on_servers(run.people) as loop:
        lender, first, usual = loop.lender, 10**9 + 1, 0.0
        lender.run("CREATE TABLE spare (LIKE customer INCLUDING ALL)")
        lender.copy_in(f"spare ({COLUMNS})", spare.export(range(spare.rows + 1), spare.folder / "all.csv"))
        loop.load()
        for number, (name, share, fixed, is_one) in enumerate(CROWDS):
            keys = range(first, first := first + int(share * run.people.rows))
            seconds = timed(partial(add, loop, keys, fixed))
            among = f"FROM customer WHERE id >= {keys.start}"
            parties = lender.value(f"SELECT count(DISTINCT golden_id) {among}")
            check(
                parties <= 1 + len(keys) / 100 if is_one else parties > 0.8 * len(keys),
                f"{name}: {parties} parties",
            )
            figure(f"{name}: {len(keys):,} more, as {parties:,} parties", seconds, "s")
            loop.product.wait()
            each = []
            for turn in range(12):
                writes = to_golden(loop.store, lender, [keys[turn * len(keys) // 12]], f"skew{number}")
                each += writes.milliseconds(writes.shown)
            usual = usual or percentile(each, 0.5)
            growth("An edit of one of them, p50", percentile(each, 0.5), usual, "ms")
        figure("`verify`, which finds no difference", timed(lambda: loop.product.command("verify")), "s")
