"""Runs a program to its end, and measures it."""

import subprocess
import time
from dataclasses import dataclass

from .report import check


@dataclass
class Finished:
    seconds: float
    megabytes: float
    output: str


def measure(*command: object) -> Finished:
    start = time.perf_counter()
    # The peak of a direct child would start from this process's own.
    done = subprocess.run(
        ["time", "-f", "%M", *map(str, command)], check=False, capture_output=True, text=True
    )
    seconds = time.perf_counter() - start
    check(done.returncode == 0, f"{command}: {done.stderr[-2000:]}")
    return Finished(seconds, int(done.stderr.split()[-1]) * 1024 / 1e6, done.stdout)
