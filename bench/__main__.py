"""Runs the suites that the command line names."""

import argparse
import signal
import tempfile
from pathlib import Path

from . import agents, capture, dedupe, grow, loop, skew, transactions, values, wide
from .people import generate
from .report import Run, heading

SUITES = {
    "dedupe": dedupe.run,
    "loop": loop.run,
    "capture": capture.run,
    "agents": agents.run,
    "transactions": transactions.run,
    "wide": wide.run,
    "values": values.run,
    "skew": skew.run,
    "grow": grow.run,
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="scripts/bench")
    parser.add_argument("suites", nargs="*", metavar="SUITE", help=f"{', '.join(SUITES)}; by default, all")
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--no-peers", action="store_true", help="leave out Splink and Debezium")
    args = parser.parse_args()
    # So that the services are stopped on the way out.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    for name in set(args.suites) - set(SUITES):
        parser.error(f"there is no suite '{name}'; choose from {', '.join(SUITES)}")

    with tempfile.TemporaryDirectory(prefix="onefold-bench.") as folder:
        run = Run(generate(Path(folder) / "people", args.rows, args.seed), not args.no_peers)
        for name in args.suites or SUITES:
            heading(f"{name}, {args.rows:,} records")
            SUITES[name](run)
