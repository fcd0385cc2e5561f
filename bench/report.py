"""What the suites share, and the tables that they print."""

import time
from collections.abc import Callable
from dataclasses import dataclass

from .people import People


@dataclass
class Run:
    people: People
    with_peers: bool


def timed(*steps: Callable[[], object]) -> float:
    start = time.perf_counter()
    for step in steps:
        step()
    return time.perf_counter() - start


def check(holds: object, what: str) -> None:
    if not holds:
        raise SystemExit(f"bench: wrong result: {what}")


def percentile(samples: list[float], share: float) -> float:
    return sorted(samples)[round(share * (len(samples) - 1))]


def heading(title: str) -> None:
    print(f"\n## {title}\n\n| Work | Onefold | Against | Ratio | Target |\n|---|--:|--:|--:|---|", flush=True)


def skipped(work: str, reason: str) -> None:
    print(f"| {work}: skipped, since {reason} | | | | |", flush=True)


def _amount(value: float, unit: str) -> str:
    return f"{value:,.0f} {unit}" if value >= 100 else f"{value:.3g} {unit}"


def figure(work: str, value: float, unit: str, most: float | None = None) -> None:
    target = "" if most is None else f"at most {most:g} {unit}: {'met' if value <= most else 'MISSED'}"
    print(f"| {work} | {_amount(value, unit)} | | | {target} |", flush=True)


def rate(work: str, value: float, unit: str, least: float) -> None:
    target = f"at least {_amount(least, unit)}: {'met' if value >= least else 'MISSED'}"
    print(f"| {work} | {_amount(value, unit)} | | | {target} |", flush=True)


def ratio(work: str, own: float, other: float | None, unit: str, least: float | None = None) -> None:
    """A ratio above 1 is in Onefold's favour. A unit that ends in `/s` is a rate, and any other a cost."""
    if other is None:
        return figure(work, own, unit)
    times = own / other if unit.endswith("/s") else other / own
    target = "" if least is None else f"at least {least:g}: {'met' if times >= least else 'MISSED'}"
    print(f"| {work} | {_amount(own, unit)} | {_amount(other, unit)} | {times:.3g} | {target} |", flush=True)


def growth(work: str, value: float, base: float, unit: str, most: float | None = None) -> None:
    target = "" if most is None else f"at most {most:g}x: {'met' if value <= most * base else 'MISSED'}"
    print(
        f"| {work} | {_amount(value, unit)} | {_amount(base, unit)} | {value / base:.3g}x | {target} |",
        flush=True,
    )
