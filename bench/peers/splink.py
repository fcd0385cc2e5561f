"""Splink's figures, from one run in a process of its own."""

import functools
import json
import sys
from dataclasses import dataclass
from pathlib import Path

from ..people import People
from ..processes import measure


@dataclass
class Result:
    seconds: float
    megabytes: float
    one_record_ms: float
    links: Path


@functools.cache
def result(people: People) -> Result:
    links = people.folder / "splink.csv"
    finished = measure(sys.executable, "-m", "bench.peers.splink_model", people.file, links)
    return Result(**json.loads(finished.output), links=links)
