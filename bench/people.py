"""Generated customers with a known truth. Names come from Faker's lists, and follow Zipf's law."""

import importlib
import random
from dataclasses import dataclass
from pathlib import Path

import duckdb
import pyarrow

FIELDS = {
    "first_name": "given_name",
    "last_name": "family_name",
    "dob": "birth_date",
    "email": "email",
    "phone": "phone",
    "street": "street",
    "city": "city",
    "postcode": "postcode",
}
COLUMNS = ", ".join(["id", *FIELDS])
LOCALES = ["en_US", "en_GB", "en_IE", "en_NZ", "es_MX", "de_DE", "it_IT", "nl_NL", "fr_FR", "en"]

duckdb.execute("set enable_progress_bar = false")


@dataclass(frozen=True)
class People:
    """Keys count from 1. The bank has the first half, and the lender the rest."""

    folder: Path
    rows: int
    seed: int

    @property
    def file(self) -> Path:
        return self.folder / "people.csv"

    def keys(self, source: str) -> range:
        half = self.rows // 2
        return range(1, half + 1) if source == "bank" else range(half + 1, self.rows + 1)

    def export(self, keys: range, path: Path, options: str = "header false") -> Path:
        duckdb.sql(
            f"copy (select {COLUMNS} from '{self.folder}/people.parquet' "
            f"where id >= {keys.start} and id < {keys.stop}) to '{path}' ({options})"
        )
        return path

    def f1(self, links: Path) -> float:
        """Pairwise, of a CSV file with the columns `key` and `id`."""
        joined = f"'{links}' l join '{self.folder}/people.parquet' p on p.id = l.key"
        found, true, both = (
            duckdb.sql(
                f"select sum(n * (n - 1)) from (select count(*) n from {joined} group by {by})"
            ).fetchall()[0][0]
            for by in ("l.id", "party", "l.id, party")
        )
        return 2 * both / (found + true)


def _names(attribute: str) -> pyarrow.Table:
    names: list[str] = []
    for locale in LOCALES:
        found = getattr(importlib.import_module(f"faker.providers.person.{locale}").Provider, attribute)
        if isinstance(found, dict):
            names += sorted(found, key=lambda name: (-found[name], name))
        else:
            names += random.Random(0).sample(sorted(found), len(found))
    names = list(dict.fromkeys(names))
    return pyarrow.table({"rank": list(range(len(names))), "name": names})


def generate(folder: Path, rows: int, seed: int) -> People:
    folder.mkdir(parents=True)
    given, family, db = _names("first_names"), _names("last_names"), duckdb.connect()
    db.execute("set enable_progress_bar = false")
    db.register("given", given)
    db.register("family", family)
    sql = Path(__file__).with_name("people.sql").read_text()
    db.execute(
        sql.format(rows=rows, parties=rows * 3 // 4, seed=seed, givens=len(given), families=len(family))
    )
    db.execute(f"copy people to '{folder}/people.parquet'")
    people = People(folder, rows, seed)
    people.export(range(1, rows + 1), people.file, "header true")
    return people
