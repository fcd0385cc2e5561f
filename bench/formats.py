"""The generated people in each file format."""

import csv
import json
from collections.abc import Iterator
from pathlib import Path
from xml.sax.saxutils import escape

import xlsxwriter

from .people import FIELDS, People
from .report import skipped

WIDTH = 60
ROWS_PER_SHEET = 2**20


def _rows(people: People) -> Iterator[dict[str, str]]:
    with people.file.open(newline="") as file:
        yield from csv.DictReader(file)


def _write(people: People, path: Path) -> None:
    if path.suffix == ".xlsx":
        with xlsxwriter.Workbook(path, {"constant_memory": ".inline" in path.suffixes}) as book:
            sheet = book.add_worksheet()
            sheet.write_row(0, 0, ["id", *FIELDS])
            for number, row in enumerate(_rows(people), 1):
                sheet.write_row(number, 0, row.values())
        return
    with path.open("w") as file:
        file.write("<rows>\n" if path.suffix == ".xml" else "")
        for row in _rows(people):
            if path.suffix == ".xml":
                print(
                    f"<row>{''.join(f'<{name}>{escape(text)}</{name}>' for name, text in row.items())}</row>",
                    file=file,
                )
            elif path.suffix == ".jsonl":
                print(json.dumps(row), file=file)
            else:
                print("".join(text.ljust(WIDTH) for text in row.values()), file=file)
        file.write("</rows>\n" if path.suffix == ".xml" else "")


def deliveries(people: People) -> Iterator[tuple[str, str]]:
    """Each format's name, and the settings of a source that reads it."""
    yield "CSV", f"file = '{people.file}'"
    yield "A command", f"command = ['cat', '{people.file}']"
    places = (f"{name} = [{WIDTH * at + 1}, {WIDTH * (at + 1)}]" for at, name in enumerate(["id", *FIELDS]))
    fixed = f"format = 'fixed'\ncolumns = {{ {', '.join(places)} }}"
    for name, suffix, settings in (
        ("JSON Lines", "jsonl", ""),
        ("XML", "xml", ""),
        ("Fixed width", "txt", fixed),
        ("Excel, as programs stream it", "inline.xlsx", ""),
        ("Excel, as Excel saves it", "shared.xlsx", ""),
    ):
        path = people.file.with_suffix(f".{suffix}")
        if path.suffix == ".xlsx" and people.rows >= ROWS_PER_SHEET:
            skipped(name, "a sheet holds fewer rows")
            continue
        _write(people, path)
        yield name, f"file = '{path}'\n{settings}"
        path.unlink()
